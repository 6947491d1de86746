"""Choosing a threshold, and the sensitivity, specificity and other rates that it gives."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from harness.stats.delong import Z95


class Rate(NamedTuple):
    value: float
    low: float
    high: float


class Counts(NamedTuple):
    """Of patients. They are means over the repeats, so each patient counts once."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def of(cls, labels: np.ndarray, called_positive: np.ndarray) -> "Counts":
        """`called_positive` may have a row for each repeat."""
        called, truth = np.atleast_2d(called_positive).mean(axis=0), labels == 1
        return cls(*(float(share[who].sum()) for share in (called, 1 - called) for who in (truth, ~truth)))

    def rates(self, effect: float = 1) -> dict[str, Rate | None]:
        """`effect` multiplies their variance. Both classes must be present; a rate with nothing under it is None."""
        tp, fp, fn, tn = (count / effect for count in self)
        sensitivity, specificity, overlap = wilson(tp, tp + fn), wilson(tn, tn + fp), wilson(tp, tp + fp + fn)
        return {
            "accuracy": wilson(tp + tn, tp + fp + fn + tn),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": wilson(tp, tp + fp) if tp + fp else None,
            "npv": wilson(tn, tn + fn) if tn + fn else None,
            "f1": Rate(*(2 * share / (1 + share) for share in overlap)),
            "balanced_accuracy": _mean_of(sensitivity, specificity),
        }


def design_effect(repeats: int) -> float:
    """In cross-validation, models and thresholds vary with the split. More repeats average that away."""
    return 1 + 1 / repeats


def natural_threshold(scores: np.ndarray) -> float | None:
    """A score of two values, such as a reader's yes or no, has its own sensitivity and specificity."""
    distinct = np.unique(scores)
    return float(distinct.mean()) if distinct.size == 2 else None


def choose_threshold(labels: np.ndarray, scores: np.ndarray, sensitivity: float | None = None) -> float:
    """Youden's or, with a wanted `sensitivity`, the highest that reaches it. A score at or above it is positive.

    It lies halfway between two patients' scores, where it carries over best to other patients.
    """
    if (natural := natural_threshold(scores)) is not None:
        return natural
    distinct = np.unique(scores)
    cuts = np.concatenate([distinct[:1], (distinct[:-1] + distinct[1:]) / 2])
    missed, cleared = (np.sort(own := scores[labels == label]).searchsorted(distinct) / own.size for label in (1, 0))
    if sensitivity is not None:
        return float(cuts[missed <= 1 - sensitivity + 1e-12][-1])
    best = np.flatnonzero(cleared - missed >= (cleared - missed).max() - 1e-12)
    return float(cuts[best[best.size // 2]])


def fold_thresholds(
    labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, sensitivity: float | None = None
) -> np.ndarray:
    """Each patient's threshold, chosen on the other folds of the same repeat. A row is a repeat."""
    thresholds = np.empty(scores.shape)
    for own, fold_of, chosen in zip(scores, folds, thresholds, strict=True):
        for others in (fold_of != fold for fold in np.unique(fold_of)):
            chosen[~others] = choose_threshold(labels[others], own[others], sensitivity)
    return thresholds


def wilson(hits: float, patients: float) -> Rate:
    """SciPy's takes whole counts only."""
    centre, total = hits + Z95**2 / 2, patients + Z95**2
    margin, share = Z95 * sqrt(hits * (patients - hits) / patients + Z95**2 / 4), hits / patients
    return Rate(share, min(max((centre - margin) / total, 0.0), share), max(min((centre + margin) / total, 1.0), share))


def _mean_of(first: Rate, second: Rate) -> Rate:
    """Of two independent rates, with Newcombe's square-and-add interval."""
    value = (first.value + second.value) / 2
    below, above = (np.hypot(first[end] - first.value, second[end] - second.value) / 2 for end in (1, 2))
    return Rate(value, value - float(below), value + float(above))
