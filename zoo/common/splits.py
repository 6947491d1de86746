"""Inner splits of a training set that keep each patient on one side."""

import numpy as np
from sklearn.model_selection import StratifiedKFold

Split = tuple[np.ndarray, np.ndarray]


def patient_splits(labels: np.ndarray, patients: np.ndarray, folds: int, seed: int) -> list[Split]:
    """(training, validation) row indices with both classes on both sides.

    There are fewer than `folds` where a class has fewer patients; the harness guarantees two. Give the list to
    scikit-learn as `cv`.

    >>> labels, patients = np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 2, 3])
    >>> [set(patients[a]) & set(patients[b]) for a, b in patient_splits(labels, patients, folds=5, seed=0)]
    [set(), set()]
    """
    patient_of_row = np.unique(patients, return_inverse=True)[1]
    positive = np.bincount(patient_of_row, weights=labels) > 0
    folds = min(folds, int(positive.sum()), int((~positive).sum()))
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    held_out = (np.isin(patient_of_row, chosen) for _, chosen in splitter.split(positive, positive))
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]
