"""The one definition of the AUC. This module needs only NumPy, so it is quick to import.

A pair of one positive and one negative patient is concordant if the positive patient has the higher score. A tie counts
as half a concordant pair. The AUC is the share of all such pairs that are concordant.
"""

from collections.abc import Iterable

import numpy as np


def count_lower(sorted_scores: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each of `scores`, counts how many of `sorted_scores` are lower. An equal one counts half.

    >>> count_lower(np.array([1, 2, 2, 3]), np.array([2, 4])).tolist()
    [2.0, 4.0]
    """
    lower = sorted_scores.searchsorted(scores, "left")
    lower_or_equal = sorted_scores.searchsorted(scores, "right")
    return (lower + lower_or_equal) / 2


def auc_of_pairs(concordant_pairs: float, *, positives: int, negatives: int) -> float:
    """The AUC from the number of concordant pairs, which is Mann and Whitney's U, and the size of each class."""
    return concordant_pairs / (positives * negatives)


def auc_of_scores(positive_scores: np.ndarray, negative_scores: np.ndarray) -> float:
    """The AUC from the scores of each class. Neither may be empty or hold NaN.

    >>> auc_of_scores(np.array([2, 3]), np.array([1, 2]))
    0.875
    """
    concordant_pairs = float(count_lower(np.sort(negative_scores), positive_scores).sum())
    return auc_of_pairs(concordant_pairs, positives=len(positive_scores), negatives=len(negative_scores))


def auc_of_counts(class_counts: Iterable[tuple[int, int]]) -> float:
    """The AUC from the numbers of negative and of positive patients at each score, from the lowest score up.

    >>> auc_of_counts([(1, 0), (1, 1), (0, 1)])
    0.875
    """
    concordant_pairs = 0.0
    negatives_so_far = 0
    positives_so_far = 0
    for negatives, positives in class_counts:
        concordant_pairs += positives * (negatives_so_far + negatives / 2)
        negatives_so_far += negatives
        positives_so_far += positives
    return auc_of_pairs(concordant_pairs, positives=positives_so_far, negatives=negatives_so_far)
