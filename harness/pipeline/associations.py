"""Each feature's association with the label, for the report. No entry ever sees it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from harness.cohort.model import Lesion
from harness.cohort.splits import development_patients
from harness.files import digest
from harness.pipeline.extraction import Extraction
from harness.pipeline.staging import Staged

Features = Callable[[Lesion], Mapping[str, float | None]]
FeatureSets = dict[str, Callable[[], dict[str, Any]]]
"""By a key that changes with the features, what would test them: a rerun need not read them again."""


def feature_sets(staged: Staged, extractions: Sequence[Extraction] = ()) -> FeatureSets:
    """Those of the extractions or, in a cohort without masks, the table's own."""
    sets: dict[str, Features] = {key(extraction): extraction.features for extraction in extractions}
    if staged.cohort.benchmark.features and not staged.cohort.benchmark.has_masks:
        sets["table"] = lambda lesion: lesion.features
    return {name: partial(_test, staged, features) for name, features in sets.items()}


def key(extraction: Extraction) -> str:
    """Labels and folds need no part in it: when they change, the run's folder starts afresh."""
    return digest(extraction.prefix, [task.key for task in extraction.tasks.values()])


def _test(staged: Staged, features: Features) -> dict[str, Any]:
    """One value a patient, or those with many lesions would count many times. External patients stay unseen."""
    from harness.stats.groups import associations  # scipy.stats is slow to import

    patients = development_patients(staged.cohort)
    names = list(features(staged.cohort.lesions[0]))
    rows = []
    for patient in patients:
        values = np.array([[own.get(name) for name in names] for own in map(features, staged.largest(patient))], float)
        rows.append(np.ma.masked_invalid(values).mean(axis=0).filled(np.nan))
    found = associations(np.array([staged.cohort.labels[patient] for patient in patients]), np.array(rows))
    return {names[column]: test for column, test in found.items()}
