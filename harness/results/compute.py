"""Computes a run's results from its records: the leaderboard of the folds, and the validation on external patients."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from harness import version
from harness.privacy import LEAST_PATIENTS
from harness.results.cross_validation import rank_rows
from harness.results.differences import compare_all_pairs
from harness.results.performance import auc_record, probability_fields, threshold_fields
from harness.results.predictions import ExternalScores, has_both_classes, scores_by_entry
from harness.results.records import CohortRecord, EntryRecord, PatientRecord, positions_by_site
from harness.results.schema import (
    Auc,
    ExternalValidation,
    FinishedRow,
    Performance,
    Results,
    SiteResults,
    UnscoredRow,
    Validation,
)
from harness.stats import auc
from harness.stats.delong import placements
from harness.stats.thresholds import ConfusionCounts


def compute_results(cohort: CohortRecord, entries: Sequence[EntryRecord]) -> Results:
    """All that `results.json` holds. The scored rows come first, best first, and then the failed and skipped ones."""
    patients = cohort.select_patients(external=False)
    ranked = rank_rows(cohort, entries)
    unscored = [entry.row for entry in entries if isinstance(entry.row, UnscoredRow)]
    unscored.sort(key=lambda row: (row.status, row.name))
    external = None
    if cohort.select_patients(external=True):
        external_scores = external_scores_by_entry(cohort, entries)
        best_first = {row.name: external_scores[row.name] for row in ranked.rows} if external_scores else {}
        external = external_results(cohort, best_first)
    return Results(
        **cohort.model_dump(exclude={"patients"}),
        mvi_zoo=version.release(),
        commit=version.commit(),
        patients=len(patients),
        positives=sum(patient.label for patient in patients),
        lesions=sum(patient.lesions for patient in patients),
        folds=len({patient.fold for patient in patients}),
        true_risk=_auc_of_true_risk(patients),
        entries=[*ranked.rows, *unscored],
        comparisons=ranked.comparisons,
        external=external,
    )


def _auc_of_true_risk(patients: Sequence[PatientRecord]) -> Auc | None:
    """The AUC that no method can beat but by luck. None unless every patient's true risk is known."""
    risks = np.array([patient.true_risk for patient in patients], dtype=float)
    if np.isnan(risks).any():
        return None
    labels = np.array([patient.label for patient in patients])
    return auc_record(auc.cross_validated_auc(placements(labels, risks)))


def external_scores_by_entry(cohort: CohortRecord, entries: Iterable[EntryRecord]) -> dict[str, ExternalScores]:
    """The scores of each entry that has predicted the external patients, with its threshold from cross-validation."""
    external_scores = {}
    for entry in entries:
        name = entry.row.name
        on_external_patients = scores_by_entry(entry.predictions, external=True).get(name)
        if not on_external_patients or not isinstance(entry.row, FinishedRow):
            continue
        if in_folds := scores_by_entry(entry.predictions).get(name):
            threshold = entry.threshold(in_folds, cohort.target_sensitivity)
            external_scores[name] = ExternalScores(on_external_patients, threshold, entry.row.is_probability)
    return external_scores


def external_results(cohort: CohortRecord, entries: Mapping[str, ExternalScores]) -> ExternalValidation:
    """Validates the entries on the cohort's external patients, for `run` and for `evaluate` alike.

    The entries keep their order. They are not ranked, since external patients must not be used to choose a model.
    """
    patients = cohort.select_patients(external=True)
    labels = np.array([patient.label for patient in patients])
    sites = []
    if any(patient.site for patient in patients):
        for site, positions in positions_by_site(patients).items():
            if len(positions) >= LEAST_PATIENTS:
                sites.append(_validate_at_site(site, positions, labels, entries))
    return ExternalValidation(**dict(_validate(labels, entries)), **dict(cohort.external_looks), sites=sites)


def _validate_at_site(
    site: str, positions: list[int], labels: np.ndarray, entries: Mapping[str, ExternalScores]
) -> SiteResults:
    """Validates the entries on the external patients at these positions."""
    site_labels = labels[positions]
    site_entries = {}
    if has_both_classes(site_labels):
        site_entries = {name: entry._replace(scores=entry.scores.subset(positions)) for name, entry in entries.items()}
    return SiteResults(site=site, **dict(_validate(site_labels, site_entries)))


def _validate(labels: np.ndarray, entries: Mapping[str, ExternalScores]) -> Validation:
    """Scores and compares models on patients that none of them saw, where DeLong's own interval and test are right."""
    rows = [_external_performance(name, labels, entry) for name, entry in entries.items()]
    placements_by_row = {name: placements(labels, entry.scores.probabilities) for name, entry in entries.items()}
    comparisons = compare_all_pairs(placements_by_row)
    return Validation(patients=labels.size, positives=int(labels.sum()), entries=rows, comparisons=comparisons)


def _external_performance(name: str, labels: np.ndarray, entry: ExternalScores) -> Performance:
    probabilities = entry.scores.probabilities
    counts = None
    if entry.threshold is not None:
        counts = ConfusionCounts.from_calls(labels, probabilities >= entry.threshold)
    return Performance(
        name=name,
        chance=entry.scores.chance,
        threshold=entry.threshold,
        **dict(auc_record(auc.delong_auc(labels, probabilities))),
        **threshold_fields(counts),
        **probability_fields(entry.scores, is_probability=entry.is_probability),
    )
