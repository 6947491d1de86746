"""From the table of predictions to the results."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import combinations

import numpy as np

from harness.results.predictions import Scores, scores_by_entry
from harness.results.records import CohortRecord, EntryRecord
from harness.results.schema import ALPHA, BASELINE, Auc, Difference, External, Performance, Results, Scored, Unscored
from harness.stats import auc
from harness.stats.delong import Placements
from harness.stats.metrics import classification_metrics


def compute_results(cohort: CohortRecord, entries: Sequence[EntryRecord]) -> Results:
    table, patients = [row for entry in entries for row in entry.predictions], cohort.group(external=False)
    rows, scores = {entry.row.name: entry.row for entry in entries}, scores_by_entry(table)
    placed = {name: auc.fold_placements(own.labels, own.probabilities, own.folds) for name, own in scores.items()}
    estimates = {name: auc.cross_validated_auc(folds) for name, folds in placed.items()}
    ranked = sorted(estimates, key=lambda name: (-estimates[name].value, name))
    comparisons = _comparisons({name: placed[name] for name in ranked})
    between = {(pair.first, pair.second): pair for own in comparisons for pair in (own, own.reversed())}
    scored = []
    for name, p_chance_holm in zip(ranked, auc.holm([estimates[name].p_chance for name in ranked]), strict=True):
        own, estimate, corrected = scores[name], estimates[name], auc.corrected_t_auc(placed[name])
        scored.append(
            Scored(
                **dict(rows[name]) | dict(_performance(name, own, estimate)),
                se=estimate.se,
                fold_aucs=[fold.auc for fold in placed[name]],
                pooled_delong=interval(auc.delong_auc(own.labels, own.probabilities)),
                nadeau_bengio=interval(corrected) if corrected else None,
                rank=1 + sum(other.value > estimate.value + 1e-12 for other in estimates.values()),
                tied_with_best=name == ranked[0] or between[name, ranked[0]].p_holm >= ALPHA,
                versus_size=between.get((name, BASELINE)),
                p_chance=estimate.p_chance,
                p_chance_holm=p_chance_holm,
                above_chance=estimate.value > 0.5 and p_chance_holm < ALPHA,
            )
        )
    unscored = sorted((row for row in rows.values() if isinstance(row, Unscored)), key=lambda r: (r.status, r.name))
    labels, folds, risks = np.array([(p.label, p.fold, p.true_risk) for p in patients], dtype=float).T
    ceiling = None if np.isnan(risks).any() else auc.cross_validated_auc(auc.fold_placements(labels, risks, folds))
    external = [patient.label for patient in cohort.group(external=True)]
    return Results(
        **cohort.model_dump(exclude={"patients"}),
        mvi_zoo=version("mvi-zoo"),
        patients=len(patients),
        positives=int(labels.sum()),
        lesions=sum(patient.lesions for patient in patients),
        folds=len(set(folds)),
        true_risk=interval(ceiling) if ceiling else None,
        entries=[*scored, *unscored],
        comparisons=comparisons,
        external=external_results(external, scores_by_entry(table, external=True)) if external else None,
    )


def external_results(labels: Sequence[int], scores: Mapping[str, Scores]) -> External:
    """For `external_sites` and `evaluate` alike. No model saw these patients, so DeLong's own interval is right."""
    rows = [_performance(name, own, auc.delong_auc(own.labels, own.probabilities)) for name, own in scores.items()]
    return External(patients=len(labels), positives=sum(labels), entries=sorted(rows, key=lambda r: (-r.auc, r.name)))


def interval(estimate: auc.Estimate) -> Auc:
    return Auc(auc=estimate.value, ci_low=estimate.low, ci_high=estimate.high)


def _performance(name: str, scores: Scores, estimate: auc.Estimate) -> Performance:
    metrics = classification_metrics(scores.labels, scores.probabilities)
    return Performance.model_validate({"name": name, **dict(interval(estimate)), **metrics})


def _comparisons(placed: Mapping[str, Sequence[Placements]]) -> list[Difference]:
    """Holm's family is every pair, because "the best" is chosen after seeing the results."""
    pairs = {(a, b): auc.paired_difference(placed[a], placed[b]) for a, b in combinations(placed, 2)}
    p_values = [difference.p_against(0) for difference in pairs.values()]
    return [
        Difference(first=a, second=b, difference=own.value, ci_low=own.low, ci_high=own.high, p=p, p_holm=adjusted)
        for ((a, b), own), p, adjusted in zip(pairs.items(), p_values, auc.holm(p_values), strict=True)
    ]
