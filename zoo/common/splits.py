"""Inner splits of a training set that keep each patient on one side."""

import numpy as np
from sklearn.model_selection import StratifiedKFold

RowSplit = tuple[np.ndarray, np.ndarray]  # The indices of the training rows and of the validation rows.


def patient_splits(labels: np.ndarray, patients: np.ndarray, folds: int, seed: int) -> list[RowSplit]:
    """Returns each fold's (training, validation) row indices, with both classes on both sides.

    If a class has fewer than `folds` patients, there are only as many splits as it has patients. The harness guarantees
    two patients in each class. Give the list to scikit-learn as `cv`.

    >>> labels = np.array([0, 0, 0, 1, 1])
    >>> patients = np.array([0, 0, 1, 2, 3])
    >>> for training, validation in patient_splits(labels, patients, folds=5, seed=0):
    ...     print(set(patients[training]) & set(patients[validation]))
    set()
    set()
    """
    _, patient_of_row = np.unique(patients, return_inverse=True)
    patient_is_positive = np.bincount(patient_of_row, weights=labels) > 0
    positives = int(patient_is_positive.sum())
    negatives = len(patient_is_positive) - positives
    splitter = StratifiedKFold(min(folds, positives, negatives), shuffle=True, random_state=seed)

    splits = []
    for _, held_out_patients in splitter.split(X=patient_is_positive, y=patient_is_positive):
        is_held_out = np.isin(patient_of_row, held_out_patients)
        splits.append((np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)))
    return splits


def in_batches(rows: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Cuts row indices into batches, in their order. The last batch may be smaller.

    >>> [batch.tolist() for batch in in_batches(np.arange(5), batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """
    return np.split(rows, range(batch_size, len(rows), batch_size))
