"""Tests of the features for the report: against the label, the second mask and the site. No entry ever sees them."""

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

FeatureValues = Callable[[Lesion], Mapping[str, float | None]]
FeatureSets = dict[str, Callable[[], dict[str, Any]]]
"""By a key that changes with the features, what would test them: a rerun need not read them again."""


def feature_sets(staged: StagedCohort, extractions: Sequence[ExtractionPlan] = ()) -> FeatureSets:
    """Those of the extractions or, in a cohort without masks, the table's own."""
    sets: dict[str, FeatureValues] = {key(extraction): extraction.features for extraction in extractions}
    if staged.cohort.benchmark.features and not staged.cohort.benchmark.has_masks:
        sets["table"] = lambda lesion: lesion.features.as_dict()
    return {name: partial(_test, staged, features) for name, features in sets.items()}


def key(extraction: ExtractionPlan) -> str:
    """Labels and folds need no part in it: when they change, the run's folder starts afresh."""
    return digest(extraction.prefix, [task.key for task in extraction.tasks.values()])


def agreements(extractions: Sequence[ExtractionPlan]) -> FeatureSets:
    """Those of the extractions that have enough second masks."""
    twice = (own for own in extractions if len(own.second) >= agreement.LEAST_LESIONS)
    return {digest(key(own), [task.key for task in own.second.values()]): partial(_agreement, own) for own in twice}


def site_effect(staged: StagedCohort, extractions: Sequence[ExtractionPlan]) -> FeatureSets:
    """Of all the features of an entry that is harmonised: those of its extractions, or else the table's."""

    def features(lesion: Lesion) -> Mapping[str, float]:
        return {name: v for own in extractions for name, v in own.features(lesion).items()} or lesion.features.as_dict()

    sites = [lesion.site for lesion in staged.cohort.lesions]
    rule_for_ties = [combat.ONE_VALUE_PATIENTS, combat.ONE_VALUE_SHARE, combat.TIED_SHARE]
    name = digest([*map(key, extractions)], sites, rule_for_ties)
    return {name: partial(_site_effect, staged, features)}


def _by_patient(staged: StagedCohort, features: FeatureValues) -> tuple[list[str], np.ndarray]:
    """One value a patient, or those with many lesions would count many times. External patients stay unseen."""
    names, rows = list(features(staged.cohort.lesions[0])), []
    for patient in development_patients(staged.cohort):
        values = np.array([[*map(own.get, names)] for own in map(features, staged.largest(patient))], float)
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            rows.append(values.sum(axis=0, where=known) / known.sum(axis=0))
    return names, np.array(rows)


def _test(staged: StagedCohort, features: FeatureValues) -> dict[str, Any]:
    from harness.stats.groups import associations  # scipy.stats is slow to import

    names, values = _by_patient(staged, features)
    labels = np.array([staged.cohort.labels[patient] for patient in development_patients(staged.cohort)])
    return {names[column]: test for column, test in associations(labels, values).items()}


def _agreement(extraction: ExtractionPlan) -> dict[str, Any]:
    """By feature: the ICC, its interval, and the number of lesions."""
    both = [[extraction.features(lesion, second=own) for lesion in extraction.second] for own in (False, True)]
    names = list(both[0][0])
    first, second = np.array([[[lesion[name] for name in names] for lesion in own] for own in both])
    rows = np.transpose([agreement.icc(first, second), *agreement.icc_interval(first, second)]).tolist()
    return {name: [*(v if v == v else None for v in row), len(first)] for name, row in zip(names, rows, strict=True)}


def _site_effect(staged: StagedCohort, features: FeatureValues) -> dict[str, Any]:
    from harness.stats.site_effect import site_effects  # scikit-learn is slow to import

    (names, values), fold_of = _by_patient(staged, features), assign_folds(staged.cohort)
    sites, folds = np.array([staged.cohort.patients[p][0].site for p in fold_of]), np.array(list(fold_of.values()))
    who = np.isin(sites, known := shared_texts(filter(None, sites.tolist())))
    effects = list(site_effects(values[who], sites[who], folds[who]))
    return {
        "features": len(names),
        "unharmonised": combat.fit_combat(values[who], sites[who].tolist()).unchanged_features(),
        "sites": len(known),
        "patients": int(who.sum()),
        "effects": effects,
    }
