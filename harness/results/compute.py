"""From the table of predictions to the results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harness import version
from harness.privacy import LEAST_PATIENTS
from harness.results import metrics
from harness.results.predictions import EXTERNAL, ExternalScores, Scores, scores_by_entry
from harness.results.records import CohortRecord, EntryRecord, PatientRecord, by_site
from harness.results.schema import (
    BASELINE,
    Auc,
    Difference,
    External,
    Finished,
    Performance,
    Rates,
    Results,
    ScoredRow,
    SiteResults,
    Sweep,
    UnscoredRow,
    Validation,
    entry_of,
)
from harness.stats import auc, ranking
from harness.stats.delong import Placements, placements
from harness.stats.thresholds import ConfusionCounts, design_effect
from harness.wording import count


def compute_results(cohort: CohortRecord, entries: Sequence[EntryRecord]) -> Results:
    table, patients = [row for entry in entries for row in entry.predictions], cohort.group(external=False)
    rows = sorted((entry.row for entry in entries), key=lambda row: (row.status, row.name))
    finished = {row.name: row for row in rows if isinstance(row, Finished)}
    records = {entry.row.name: entry for entry in entries}
    scores = {
        name: _with_unstored_lesions(found, patients, records[name]) for name, found in scores_by_entry(table).items()
    }
    scored, comparisons = _cross_validation(finished, records, scores, cohort)
    labels, risks = np.array([(p.label, p.true_risk) for p in patients], dtype=float).T
    folds, ceiling = cohort.folds, None
    if not np.isnan(risks).any():
        ceiling = auc.cross_validated_auc(placements(labels, risks))
    frozen = external_scores_by_entry(cohort, entries)
    frozen = {row.name: frozen[row.name] for row in scored if frozen}
    return Results(
        **cohort.model_dump(exclude={"patients"}),
        mvi_zoo=version.release(),
        commit=version.commit(),
        patients=len(patients),
        positives=int(labels.sum()),
        lesions=sum(patient.lesions for patient in patients),
        folds=len(set(folds[0])),
        true_risk=interval(ceiling) if ceiling else None,
        entries=[*scored, *(row for row in rows if isinstance(row, UnscoredRow))],
        comparisons=comparisons,
        external=external_results(cohort, frozen) if cohort.group(external=True) else None,
    )


def external_scores_by_entry(cohort: CohortRecord, entries: Iterable[EntryRecord]) -> dict[str, ExternalScores]:
    """Those with predictions of the external sites."""
    found = {}
    for entry in entries:
        inside, outside = (
            scores_by_entry(entry.predictions, external=own).get(entry.row.name) for own in (False, True)
        )
        if inside and outside and isinstance(entry.row, Finished):
            threshold = entry.threshold(inside, cohort.target_sensitivity)
            found[entry.row.name] = ExternalScores(outside, threshold, entry.row.is_probability)
    return found


def external_results(cohort: CohortRecord, entries: Mapping[str, ExternalScores]) -> External:
    """For `external_sites` and `evaluate` alike. The entries keep their order: a ranking would spend the patients."""
    patients = cohort.group(external=True)
    labels = np.array([patient.label for patient in patients])

    def among(who: list[int]) -> dict[str, Any]:
        have_both = 0 < labels[who].sum() < len(who)
        own = {name: entry._replace(scores=entry.scores.among(who)) for name, entry in entries.items() if have_both}
        return dict(_validation(labels[who], own))

    sites = by_site(patients) if any(patient.site for patient in patients) else {}
    apart = [SiteResults(site=site, **among(who)) for site, who in sites.items() if len(who) >= LEAST_PATIENTS]
    return External(**dict(_validation(labels, entries)), **dict(cohort.external_looks), sites=apart)


def interval(estimate: auc.Estimate) -> Auc:
    return Auc(auc=estimate.value, ci_low=estimate.low, ci_high=estimate.high)


def _cross_validation(
    rows: Mapping[str, Finished], records: Mapping[str, EntryRecord], scores: Mapping[str, Scores], cohort: CohortRecord
) -> tuple[list[ScoredRow], list[Difference]]:
    """The rows, best first, and every pair of them."""
    placed = {name: scores[name].placed(fitted=row.fitted) for name, row in rows.items()}
    standings = dict(zip(placed, ranking.standings_in_cohort(list(placed.values())), strict=True))
    ranked = sorted(placed, key=lambda name: standings[name].rank)
    comparisons = _comparisons({name: placed[name] for name in ranked})
    between = {(pair.first, pair.second): pair for own in comparisons for pair in (own, own.reversed())}
    families: dict[str, list[str]] = {}
    for name in ranked:
        families.setdefault(entry_of(name), []).append(name)
    tried = {entry: max(cohort.tried.get(entry, 0), len(names)) for entry, names in families.items()}
    estimates, scored, sensitivity = [auc.cross_validated_auc(placed[n]) for n in ranked], [], cohort.target_sensitivity
    # A version that was replaced had its chance too.
    p_values = [own.p_chance for own in estimates] + [1.0] * (sum(tried.values()) - len(ranked))
    for name, estimate, p_holm in zip(ranked, estimates, auc.holm(p_values), strict=False):
        own, fold_aucs, standing = scores[name], placed[name].fold_aucs, standings[name]
        rates = _rates(own.counts(sensitivity, fitted=rows[name].fitted), design_effect(own.repeats))
        training = records[name].training_scores
        figures = dict(interval(estimate)) | rates | _as_probabilities(own, rows[name].is_probability)
        corrected = auc.corrected_t_auc(fold_aucs, 1 / (fold_aucs.shape[1] - 1))
        scored.append(
            ScoredRow(
                **dict(rows[name]) | figures,
                chance=own.chance,
                threshold=records[name].threshold(own, sensitivity),
                constant_folds=int(own.is_constant_fold.sum()),
                constant_model=training is not None and training.is_constant,
                se=estimate.se,
                repeats=own.repeats,
                repeat_aucs=np.broadcast_to(placed[name].reported.repeat_aucs, own.repeats).tolist(),
                fold_aucs=fold_aucs.ravel().tolist(),
                pooled_delong=interval(auc.mean_estimate([auc.delong_auc(own.labels, p) for p in own.probabilities])),
                nadeau_bengio=interval(corrected) if corrected else None,
                rank=standing.rank,
                rank_low=standing.low,
                rank_high=standing.high,
                tied_with_best=standing.could_be_best,
                versus_size=between.get((name, BASELINE)),
                p_chance=estimate.p_chance,
                p_chance_holm=p_holm,
                above_chance=estimate.value > own.chance and p_holm < ranking.ALPHA,
                tried=tried[entry_of(name)],
                best_of=_sweep(name, families[entry_of(name)], placed),
            )
        )
    return scored, comparisons


def _with_unstored_lesions(scores: Scores, patients: Sequence[PatientRecord], record: EntryRecord) -> Scores:
    """The first release kept only each patient's highest score, so the lesions' scores are taken to have differed."""
    lesions = np.array([patient.lesions for patient in patients])
    stored_lesions = sum(row.repeat == 0 and row.split != EXTERNAL for row in record.predictions)
    return replace(scores, lesions=lesions) if stored_lesions < lesions.sum() else scores


def _sweep(name: str, family: Sequence[str], placed: Mapping[str, Placements]) -> Sweep | None:
    if len(family) < 2 or name != family[0]:
        return None
    return Sweep(rows=len(family), optimism=ranking.optimism_of_best([placed[own] for own in family]))


def _validation(labels: np.ndarray, entries: Mapping[str, ExternalScores]) -> Validation:
    """No model saw these patients, so DeLong's own interval and test are right."""
    rows = []
    for name, (scores, threshold, is_probability) in entries.items():
        figures = dict(interval(auc.delong_auc(labels, scores.probabilities)))
        figures |= _as_probabilities(scores, is_probability)
        figures |= _rates(None if threshold is None else ConfusionCounts.of(labels, scores.probabilities >= threshold))
        rows.append(Performance(name=name, chance=scores.chance, threshold=threshold, **figures))
    pairs = _comparisons({name: placements(labels, own.scores.probabilities) for name, own in entries.items()})
    return Validation(patients=labels.size, positives=int(labels.sum()), entries=rows, comparisons=pairs)


def _rates(counts: ConfusionCounts | None, effect: float = 1) -> dict[str, Any]:
    computed = metrics.compute_rates(counts, effect) if counts else {}
    rates = {name: rate for name in Rates.model_fields if (rate := computed.get(name))}
    intervals, confusion = {name: rate[1:] for name, rate in rates.items()}, counts._asdict() if counts else None
    return {name: rate.value for name, rate in rates.items()} | {"intervals": intervals, "confusion": confusion}


def _as_probabilities(scores: Scores, is_probability: bool) -> dict[str, Any]:
    keys = [metric.key for metric in metrics.PROBABILITY_METRICS]
    if not is_probability:
        return dict.fromkeys([*keys, "at_half"])
    at_half = metrics.classification_metrics(scores.labels, scores.probabilities)
    return {key: at_half.pop(key) for key in keys} | {"at_half": at_half}


def _comparisons(placed: Mapping[str, Placements]) -> list[Difference]:
    """Holm's family is every pair, because the reader chooses among them after seeing the results."""
    names, pairs = list(placed), ranking.pair_differences(list(placed.values()))
    p_values, found = [difference.p_against(0) for difference in pairs.values()], []
    for ((i, j), own), p, p_holm in zip(pairs.items(), p_values, auc.holm(p_values), strict=True):
        figures = {"difference": own.value, "ci_low": own.low, "ci_high": own.high, "p": p, "p_holm": p_holm}
        first, second = placed[names[i]], placed[names[j]]
        repeats = min(first.repeats, second.repeats)
        note = _why_not_plain(own.value, first, second)
        found.append(Difference(first=names[i], second=names[j], se=own.se, repeats=repeats, note=note, **figures))
    return found


def _why_not_plain(difference: float, first: Placements, second: Placements) -> str | None:
    """Why a paired difference is not the first row's AUC minus the second's."""
    if abs(first.reported.auc - second.reported.auc - difference) < ranking.EQUAL:
        return None
    if first.ordinary or second.ordinary:
        return "taken within the folds, while a score's own AUC is over all patients"
    return f"taken on the {count(min(first.repeats, second.repeats), 'repeat')} that both rows have"
