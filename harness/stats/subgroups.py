"""The cross-validated AUC of part of a cohort."""

from dataclasses import dataclass

import numpy as np

from harness.stats.auc import Estimate, cross_validated_auc, fold_placements

LEAST_OF_A_CLASS = 5


@dataclass(frozen=True)
class SubgroupAuc:
    folds: int
    patients: int
    """Of those folds."""
    estimate: Estimate | None


def subgroup_auc(labels: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> SubgroupAuc:
    """The headline's rule, over the folds in which these patients are of both classes.

    Pooling would use every patient, but would compare the scores of different models.
    """
    usable = np.intersect1d(folds[labels == 1], folds[labels == 0])
    used = np.isin(folds, usable)
    labels, scores, folds = labels[used], scores[used], folds[used]
    enough = min(labels.sum(), labels.size - labels.sum()) >= LEAST_OF_A_CLASS
    estimate = cross_validated_auc(fold_placements(labels, scores, folds)) if enough else None
    return SubgroupAuc(usable.size, labels.size, estimate)
