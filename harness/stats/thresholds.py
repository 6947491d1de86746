"""Choosing a threshold, and the sensitivity, specificity and other rates that it gives."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from harness.stats.delong import Z95

ROUNDING = 1e-12
MIDDLE = 0.5
"""The position in a fold that half of its patients are above."""
LEAST_FOR_POSITIONS = 6
"""Patients in a fold. Folds hold a fixed share of positives, so among fewer a position hints at the label: the higher
of one positive and one negative patient is positive more often than any threshold could tell."""


class Rate(NamedTuple):
    value: float
    low: float
    high: float


class ConfusionCounts(NamedTuple):
    """Of patients. They are means over the repeats, so each patient counts once."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def of(cls, labels: np.ndarray, called_positive: np.ndarray) -> "ConfusionCounts":
        """`called_positive` may have a row for each repeat, and fractions for patients who were only guessed at."""
        called, truth = np.atleast_2d(called_positive).mean(axis=0), labels == 1
        return cls(*(float(share[who].sum()) for share in (called, 1 - called) for who in (truth, ~truth)))

    @property
    def share_called_positive(self) -> float:
        return (self.tp + self.fp) / sum(self)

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


def is_constant(scores: np.ndarray) -> bool:
    return bool(np.ptp(scores) < ROUNDING)


def natural_threshold(scores: np.ndarray) -> float | None:
    """A score of two values, such as a reader's yes or no, has its own sensitivity and specificity."""
    distinct = np.unique(scores)
    return float(distinct.mean()) if distinct.size == 2 else None


def is_yes_or_no(scores: np.ndarray, fold_of: np.ndarray) -> bool:
    """Whether no fold of a repeat has more than two values, as with a model of one yes-or-no input."""
    return all(np.unique(scores[fold_of == fold]).size <= 2 for fold in np.unique(fold_of))


def has_tiny_folds(folds: np.ndarray) -> bool:
    """A row of `folds` is a repeat."""
    return folds.shape[1] < LEAST_FOR_POSITIONS * np.unique(folds).size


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


def held_out_calls(
    labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, sensitivity: float | None = None, *, fitted: bool = True
) -> np.ndarray:
    """1 for each patient who is called positive and 0 for the others, by the other folds. A row is a repeat.

    The models of different folds differ in scale, so what the other folds choose is a position in the order of a
    fold's patients. In tiny folds they choose a value, as for a score that is not fitted. A fold whose model is
    constant has no order, and its patients get NaN.
    """
    if is_constant(scores):
        return np.full(scores.shape, np.nan)
    if not fitted:
        return (scores >= fold_thresholds(labels, scores, folds, sensitivity)).astype(float)
    positions = np.array([positions_in_folds(*repeat) for repeat in zip(scores, folds, strict=True)])
    if has_tiny_folds(folds):
        is_positive = scores >= fold_thresholds(labels, scores, folds, sensitivity)
    else:
        cuts = [_cuts(labels, *repeat, sensitivity) for repeat in zip(positions, folds, strict=True)]
        is_positive = positions >= np.array(cuts)
    return np.where(np.isnan(positions), np.nan, is_positive)


def with_guesses(calls: np.ndarray) -> np.ndarray | None:
    """Patients without a class count as positive as often as the others do, as a coin would. None if none has one."""
    if np.isnan(calls).all():
        return None
    return np.where(np.isnan(calls), np.nanmean(calls), calls)


def positions_in_folds(scores: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    """The share of each patient's fold that has a lower score, with ties counting half. NaN in a constant fold."""
    positions = np.full(scores.shape, np.nan)
    for fold in np.unique(fold_of):
        in_fold = scores[fold_of == fold]
        if not is_constant(in_fold):
            ordered = np.sort(in_fold)
            below, up_to = ordered.searchsorted(in_fold, "left"), ordered.searchsorted(in_fold, "right")
            positions[fold_of == fold] = (below + up_to) / (2 * in_fold.size)
    return positions


def _cuts(labels: np.ndarray, positions: np.ndarray, fold_of: np.ndarray, sensitivity: float | None) -> np.ndarray:
    """In one repeat, the position from which each patient is positive."""
    is_ordered = ~np.isnan(positions)
    cuts = np.full(positions.shape, MIDDLE)
    if is_yes_or_no(positions[is_ordered], fold_of[is_ordered]):
        return cuts  # The higher of two values lies above the middle.
    for fold in np.unique(fold_of[is_ordered]):
        others = is_ordered & (fold_of != fold)
        if others.any():
            cuts[fold_of == fold] = choose_threshold(labels[others], positions[others], sensitivity)
        elif sensitivity:
            cuts[fold_of == fold] = 1 - sensitivity
    return cuts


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
