"""Computes the leaderboard: each row's statistics in cross-validation, its rank, and its differences from others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from harness.names import RowName
from harness.results.differences import compare_all_pairs, differences_from_row
from harness.results.performance import auc_record, probability_fields, threshold_fields
from harness.results.predictions import Scores, scores_by_entry
from harness.results.records import CohortRecord, EntryRecord
from harness.results.schema import BASELINE, Difference, FinishedRow, ScoredRow, Sweep
from harness.stats import auc, ranking
from harness.stats.delong import Placements
from harness.stats.thresholds import design_effect


class RankedRows(NamedTuple):
    """The scored rows, best first, and the difference between every two of them."""

    rows: list[ScoredRow]
    comparisons: list[Difference]


@dataclass(frozen=True)
class _Candidate:
    """A finished row, with all that is known of it before it is compared with the others."""

    row: FinishedRow
    record: EntryRecord
    scores: Scores
    placements: Placements
    estimate: auc.HeadlineAuc

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def family(self) -> str:
        """The entry of which the row is a variant or a setting."""
        return RowName.parse(self.name).family


def rank_rows(cohort: CohortRecord, entries: Iterable[EntryRecord]) -> RankedRows:
    """Scores and ranks the entries that have finished. Rows of equal rank are in the order of their names."""
    candidates = _candidates(cohort, entries)
    standings = _standings(candidates)
    ranked = sorted(candidates, key=lambda candidate: standings[candidate.name].rank)
    comparisons = compare_all_pairs({candidate.name: candidate.placements for candidate in ranked})
    versus_size = differences_from_row(comparisons, BASELINE)

    families: dict[str, list[_Candidate]] = {}
    for candidate in ranked:
        families.setdefault(candidate.family, []).append(candidate)
    tried = {family: max(cohort.tried.get(family, 0), len(members)) for family, members in families.items()}
    corrected_p_values = _corrected_p_chance(ranked, trials=sum(tried.values()))

    rows = []
    for candidate, p_holm in zip(ranked, corrected_p_values, strict=True):
        standing = standings[candidate.name]
        row = ScoredRow(
            **dict(candidate.row),
            **_auc_fields(candidate),
            **_decision_fields(candidate, cohort.target_sensitivity),
            rank=standing.rank,
            rank_low=standing.low,
            rank_high=standing.high,
            tied_with_best=standing.could_be_best,
            versus_size=versus_size.get(candidate.name),
            p_chance_holm=p_holm,
            above_chance=candidate.estimate.value > candidate.scores.chance and p_holm < ranking.ALPHA,
            tried=tried[candidate.family],
            best_of=_sweep(candidate, families[candidate.family]),
        )
        rows.append(row)
    return RankedRows(rows, comparisons)


def _candidates(cohort: CohortRecord, entries: Iterable[EntryRecord]) -> list[_Candidate]:
    """The finished rows, in the order of their names."""
    lesions = np.array([patient.lesions for patient in cohort.select_patients(external=False)])
    candidates = []
    for record in sorted(entries, key=lambda record: record.row.name):
        if isinstance(record.row, FinishedRow):
            scores = _cross_validated_scores(record, lesions)
            placements = scores.placements(fitted=record.row.fitted)
            candidates.append(_Candidate(record.row, record, scores, placements, auc.cross_validated_auc(placements)))
    return candidates


def _cross_validated_scores(record: EntryRecord, lesions: np.ndarray) -> Scores:
    """The entry's scores in the folds. `lesions` has each patient's number of lesions."""
    scores = scores_by_entry(record.predictions)[record.row.name]
    stored_lesions = sum(row.repeat == 0 and not row.is_external for row in record.predictions)
    if stored_lesions < lesions.sum():
        # A record of format 1 has only each patient's highest score. Assume that their lesions had different scores.
        return replace(scores, lesions=lesions)
    return scores


def _standings(candidates: Sequence[_Candidate]) -> dict[str, ranking.Standing]:
    standings = ranking.standings_in_cohort([candidate.placements for candidate in candidates])
    return {candidate.name: standing for candidate, standing in zip(candidates, standings, strict=True)}


def _corrected_p_chance(candidates: Sequence[_Candidate], trials: int) -> list[float]:
    """Each row's p-value against chance, with Holm's correction over all `trials` on these patients.

    `trials` includes the versions of an entry that have since been replaced. Each of those counts with a p-value of 1.
    """
    p_values = [candidate.estimate.p_chance for candidate in candidates]
    replaced_versions = trials - len(candidates)
    corrected = auc.holm(p_values + [1.0] * replaced_versions)
    return corrected[: len(candidates)]


def _auc_fields(candidate: _Candidate) -> dict[str, Any]:
    """The fields of a `ScoredRow` that say how well its scores order the patients."""
    scores = candidate.scores
    fold_aucs = candidate.placements.fold_aucs
    training_folds = fold_aucs.shape[1] - 1
    nadeau_bengio = auc.corrected_t_auc(fold_aucs, test_to_train=1 / training_folds)
    pooled_by_repeat = [auc.delong_auc(scores.labels, probabilities) for probabilities in scores.probabilities]
    # A score that is not fitted has only one AUC, so every repeat gets that AUC.
    repeat_aucs = np.broadcast_to(candidate.placements.reported.repeat_aucs, scores.repeats)
    return {
        **dict(auc_record(candidate.estimate)),
        "se": candidate.estimate.se,
        "chance": scores.chance,
        "p_chance": candidate.estimate.p_chance,
        "repeats": scores.repeats,
        "repeat_aucs": repeat_aucs.tolist(),
        "fold_aucs": fold_aucs.ravel().tolist(),
        "pooled_delong": auc_record(auc.mean_estimate(pooled_by_repeat)),
        "nadeau_bengio": auc_record(nadeau_bengio) if nadeau_bengio else None,
    }


def _decision_fields(candidate: _Candidate, target_sensitivity: float | None) -> dict[str, Any]:
    """The fields of a `ScoredRow` that say how well it classifies the patients, and at which threshold."""
    scores = candidate.scores
    counts = scores.confusion_counts(target_sensitivity, fitted=candidate.row.fitted)
    training_scores = candidate.record.training_scores
    return {
        **threshold_fields(counts, design_effect(scores.repeats)),
        **probability_fields(scores, is_probability=candidate.row.is_probability),
        "threshold": candidate.record.threshold(scores, target_sensitivity),
        "constant_folds": int(scores.is_constant_fold.sum()),
        "constant_model": training_scores is not None and training_scores.is_constant,
    }


def _sweep(candidate: _Candidate, family: Sequence[_Candidate]) -> Sweep | None:
    """Estimates how much the best row of a `family` gained by being chosen. The family is given best first.

    Every other row gets None, and so does an entry's only row.
    """
    if len(family) == 1 or candidate is not family[0]:
        return None
    optimism = ranking.optimism_of_best([member.placements for member in family])
    return Sweep(rows=len(family), optimism=optimism)
