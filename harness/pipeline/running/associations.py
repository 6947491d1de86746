"""Tests of the features for the report: against the label, the second mask and the site. No entry ever sees them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from harness.cohort.model import Lesion
from harness.cohort.splits import assign_folds, development_patients
from harness.files import digest
from harness.pipeline.planning.extraction import ExtractionPlan
from harness.pipeline.preparing.staging import StagedCohort
from harness.privacy import shared_texts
from harness.stats import agreement, combat

FeatureReader = Callable[[Lesion], Mapping[str, float | None]]
"""Gives a lesion's features by name."""
FeatureTests = dict[str, Callable[[], dict[str, Any]]]
"""Tests that have not been computed yet, each under a key that changes when its features do.

A run's folder stores each result under its key, so a rerun need not read the features again.
"""


def label_tests(staged: StagedCohort, extractions: Sequence[ExtractionPlan] = ()) -> FeatureTests:
    """Tests each extraction's features against the label. In a cohort without masks, it tests the table's own."""
    readers: dict[str, FeatureReader] = {extraction_key(extraction): extraction.features for extraction in extractions}
    benchmark = staged.cohort.benchmark
    if benchmark.features and not benchmark.has_masks:
        readers["table"] = lambda lesion: lesion.features.as_dict()
    return {key: partial(_test_against_label, staged, read_features) for key, read_features in readers.items()}


def agreement_tests(extractions: Sequence[ExtractionPlan]) -> FeatureTests:
    """Tests how well the features from two masks agree, for each extraction that has enough second masks."""
    tests: FeatureTests = {}
    for extraction in extractions:
        if len(extraction.second_mask_tasks) >= agreement.LEAST_LESIONS:
            key = digest(extraction_key(extraction), [task.key for task in extraction.second_mask_tasks.values()])
            tests[key] = partial(_test_agreement, extraction)
    return tests


def site_effect_tests(staged: StagedCohort, extractions: Sequence[ExtractionPlan]) -> FeatureTests:
    """Gives one test of how much all of a harmonised entry's features depend on the site.

    Those are the features of its extractions or, where it has none, the table's.
    """

    def read_features(lesion: Lesion) -> Mapping[str, float]:
        extracted: dict[str, float] = {}
        for extraction in extractions:
            extracted |= extraction.features(lesion)
        return extracted or lesion.features.as_dict()

    extraction_keys = [extraction_key(extraction) for extraction in extractions]
    sites = [lesion.site for lesion in staged.cohort.lesions]
    combat_tie_limits = [combat.ONE_VALUE_PATIENTS, combat.ONE_VALUE_SHARE, combat.TIED_SHARE]
    return {digest(extraction_keys, sites, combat_tie_limits): partial(_test_site_effect, staged, read_features)}


def extraction_key(extraction: ExtractionPlan) -> str:
    """Gives a key that changes whenever the extraction's features do.

    The key need not cover labels and folds: when they change, the run's folder starts afresh.
    """
    return digest(extraction.prefix, [task.key for task in extraction.tasks.values()])


def _features_by_patient(staged: StagedCohort, read_features: FeatureReader) -> tuple[list[str], np.ndarray]:
    """Gives the features' names, and their values with a row for each development patient.

    A patient has the values of their largest lesion, or the mean where several count as the largest. With a row for
    each lesion, some patients would count many times. External patients stay unseen.
    """
    names = list(read_features(staged.cohort.lesions[0]))
    patient_rows = []
    for patient in development_patients(staged.cohort):
        by_lesion = [read_features(lesion) for lesion in staged.largest_lesions(patient)]
        values = np.array([[features.get(name) for name in names] for features in by_lesion], float)
        is_known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            patient_rows.append(values.sum(axis=0, where=is_known) / is_known.sum(axis=0))
    return names, np.array(patient_rows)


def _test_against_label(staged: StagedCohort, read_features: FeatureReader) -> dict[str, Any]:
    from harness.stats.groups import associations  # scipy.stats is slow to import

    names, values = _features_by_patient(staged, read_features)
    labels = np.array([staged.cohort.labels[patient] for patient in development_patients(staged.cohort)])
    return {names[column]: test for column, test in associations(labels, values).items()}


def _test_agreement(extraction: ExtractionPlan) -> dict[str, Any]:
    """Gives for each feature: the ICC, the two ends of its interval, and the number of lesions."""
    from_first_masks = [extraction.features(lesion) for lesion in extraction.second_mask_tasks]
    from_second_masks = [extraction.features(lesion, second=True) for lesion in extraction.second_mask_tasks]
    names = list(from_first_masks[0])
    first = np.array([[features[name] for name in names] for features in from_first_masks])
    second = np.array([[features[name] for name in names] for features in from_second_masks])
    estimates = np.transpose([agreement.icc(first, second), *agreement.icc_interval(first, second)]).tolist()
    by_feature = {}
    for name, icc_and_interval in zip(names, estimates, strict=True):
        without_nan = [None if math.isnan(value) else value for value in icc_and_interval]
        by_feature[name] = [*without_nan, len(first)]
    return by_feature


def _test_site_effect(staged: StagedCohort, read_features: FeatureReader) -> dict[str, Any]:
    """Tests how much the features depend on the site, in the sites that are large enough to be named in a report."""
    from harness.stats.site_effect import site_effects  # scikit-learn is slow to import

    names, values = _features_by_patient(staged, read_features)
    fold_by_patient = assign_folds(staged.cohort)
    folds = np.array(list(fold_by_patient.values()))
    sites = np.array([staged.cohort.patients[patient][0].site for patient in fold_by_patient])
    large_sites = shared_texts(site for site in sites.tolist() if site)
    is_included = np.isin(sites, large_sites)
    effects = list(site_effects(values[is_included], sites[is_included], folds[is_included]))
    harmonisation = combat.fit_combat(values[is_included], sites[is_included].tolist())
    return {
        "features": len(names),
        "unharmonised": harmonisation.unchanged_features(),
        "sites": len(large_sites),
        "patients": int(is_included.sum()),
        "effects": effects,
    }
