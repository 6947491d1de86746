"""Choosing a threshold, and the sensitivity, specificity and other rates that it gives.

`scores` and `folds` have a column for each patient. Where a function takes `folds`, both have a row for each repeat.
Where it takes `fold_of`, that is each patient's fold in one repeat. To "call" a patient is to classify them.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from harness.stats.concordance import count_lower
from harness.stats.delong import Z95

ROUNDING = 1e-12
"""Numbers that differ by less than this count as equal."""
YES_OR_NO_VALUES = 2
"""The number of distinct values in a score that only says yes or no."""
MIDDLE_POSITION = 0.5
"""The position in a fold that half of its patients are above."""
LEAST_FOR_POSITIONS = 6
"""The fewest patients that a fold needs for a threshold on positions (see `positions_in_folds`).

Folds hold a fixed share of positives, so in a smaller fold the position hints at the label. For example, in a fold of
one positive and one negative patient, calling the higher one positive is right more often than any threshold on the
scores would be.
"""


class Rate(NamedTuple):
    """A share of patients, such as the sensitivity, with its 95% interval."""

    value: float
    low: float
    high: float


class ConfusionCounts(NamedTuple):
    """The numbers of true and false positive and negative patients, and the rates that follow from them.

    The numbers are means over the repeats, so each patient counts once. The rates need patients of both classes.
    """

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def from_calls(cls, labels: np.ndarray, called_positive: np.ndarray) -> "ConfusionCounts":
        """Counts right and wrong calls. They may have a row for each repeat, and fractions for guessed classes."""
        share_positive = np.atleast_2d(called_positive).mean(axis=0)
        share_negative = 1 - share_positive
        is_positive = labels == 1
        return cls(
            tp=float(share_positive[is_positive].sum()),
            fp=float(share_positive[~is_positive].sum()),
            fn=float(share_negative[is_positive].sum()),
            tn=float(share_negative[~is_positive].sum()),
        )

    @property
    def share_called_positive(self) -> float:
        return (self.tp + self.fp) / sum(self)

    def divided_by(self, effect: float) -> "ConfusionCounts":
        """The counts of a smaller cohort, whose rates are the same but have `effect` times the variance."""
        return ConfusionCounts(self.tp / effect, self.fp / effect, self.fn / effect, self.tn / effect)

    def accuracy(self) -> Rate:
        return wilson(self.tp + self.tn, self.tp + self.fp + self.fn + self.tn)

    def sensitivity(self) -> Rate:
        return wilson(self.tp, self.tp + self.fn)

    def specificity(self) -> Rate:
        return wilson(self.tn, self.tn + self.fp)

    def ppv(self) -> Rate | None:
        """The positive predictive value, or None if no patient is called positive."""
        called_positive = self.tp + self.fp
        return wilson(self.tp, called_positive) if called_positive else None

    def npv(self) -> Rate | None:
        """The negative predictive value, or None if no patient is called negative."""
        called_negative = self.tn + self.fn
        return wilson(self.tn, called_negative) if called_negative else None

    def f1(self) -> Rate:
        """F1, with an interval from Jaccard's index. That is a share of patients, and F1 rises with it."""
        jaccard = wilson(self.tp, self.tp + self.fp + self.fn)
        value, low, high = (2 * share / (1 + share) for share in jaccard)
        return Rate(value, low, high)

    def balanced_accuracy(self) -> Rate:
        """The mean of sensitivity and specificity, with Newcombe's square-and-add interval."""
        sensitivity = self.sensitivity()
        specificity = self.specificity()
        value = (sensitivity.value + specificity.value) / 2
        margin_below = np.hypot(sensitivity.low - sensitivity.value, specificity.low - specificity.value) / 2
        margin_above = np.hypot(sensitivity.high - sensitivity.value, specificity.high - specificity.value) / 2
        return Rate(value, value - float(margin_below), value + float(margin_above))


def wilson(hits: float, patients: float) -> Rate:
    """The share `hits / patients` with Wilson's interval. Unlike SciPy's, it takes counts that are not whole."""
    share = hits / patients
    centre = hits + Z95**2 / 2
    margin = Z95 * sqrt(hits * (patients - hits) / patients + Z95**2 / 4)
    total = patients + Z95**2
    low = max((centre - margin) / total, 0.0)
    high = min((centre + margin) / total, 1.0)
    return Rate(share, min(low, share), max(high, share))


def design_effect(repeats: int) -> float:
    """The factor by which cross-validation raises the variance of a rate.

    Models and thresholds vary with the split. More repeats average that away.
    """
    return 1 + 1 / repeats


def is_constant(scores: np.ndarray) -> bool:
    return bool(np.ptp(scores) < ROUNDING)


def natural_threshold(scores: np.ndarray) -> float | None:
    """The middle between the values of a score that has only two, such as a reader's yes or no. Otherwise None."""
    distinct = np.unique(scores)
    return float(distinct.mean()) if distinct.size == YES_OR_NO_VALUES else None


def is_yes_or_no(scores: np.ndarray, fold_of: np.ndarray) -> bool:
    """Whether no fold has more than two values, as with a model of one yes-or-no input."""
    return all(np.unique(scores[fold_of == fold]).size <= YES_OR_NO_VALUES for fold in np.unique(fold_of))


def has_tiny_folds(folds: np.ndarray) -> bool:
    """Whether the folds have, on average, too few patients to set a threshold on the position in a fold."""
    patients = folds.shape[1]
    return patients < LEAST_FOR_POSITIONS * np.unique(folds).size


def choose_threshold(labels: np.ndarray, scores: np.ndarray, sensitivity: float | None = None) -> float:
    """The threshold with the highest Youden index or, given a `sensitivity`, the highest threshold that reaches it.

    A score at or above it is positive. It lies halfway between two patients' scores, where it works best for new
    patients.
    """
    natural = natural_threshold(scores)
    if natural is not None:
        return natural
    distinct = np.unique(scores)
    midpoints = (distinct[:-1] + distinct[1:]) / 2
    # Each candidate calls a patient positive whose score is at least the matching value of `distinct`.
    candidates = np.concatenate([distinct[:1], midpoints])
    miss_rates = _share_below(scores[labels == 1], distinct)
    if sensitivity is not None:
        sensitive_enough = candidates[miss_rates <= 1 - sensitivity + ROUNDING]
        return float(sensitive_enough[-1])
    specificities = _share_below(scores[labels == 0], distinct)
    youden = specificities - miss_rates
    best = candidates[youden >= youden.max() - ROUNDING]
    return float(best[best.size // 2])


def _share_below(scores: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each of the `limits`, the share of the scores that are below it."""
    return np.sort(scores).searchsorted(limits) / scores.size


def fold_thresholds(
    labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, sensitivity: float | None = None
) -> np.ndarray:
    """Each patient's threshold in each repeat, chosen on the other folds of that repeat."""
    thresholds = np.empty(scores.shape)
    for repeat, (repeat_scores, fold_of) in enumerate(zip(scores, folds, strict=True)):
        for fold in np.unique(fold_of):
            in_fold = fold_of == fold
            thresholds[repeat, in_fold] = choose_threshold(labels[~in_fold], repeat_scores[~in_fold], sensitivity)
    return thresholds


def held_out_calls(
    labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, sensitivity: float | None = None, *, fitted: bool = True
) -> np.ndarray:
    """Calls each patient positive (1) or negative (0) in each repeat, at a threshold that the other folds chose.

    The models of different folds differ in scale, so what the other folds choose is a position in the order of a
    fold's patients. In tiny folds they choose a value, as for a score that is not fitted. A fold whose model is
    constant has no order, and its patients get NaN.
    """
    if is_constant(scores):
        return np.full(scores.shape, np.nan)
    if not fitted:
        return (scores >= fold_thresholds(labels, scores, folds, sensitivity)).astype(float)
    repeats = range(len(folds))
    positions = np.array([positions_in_folds(scores[repeat], folds[repeat]) for repeat in repeats])
    if has_tiny_folds(folds):
        is_positive = scores >= fold_thresholds(labels, scores, folds, sensitivity)
    else:
        thresholds = [_position_thresholds(labels, positions[repeat], folds[repeat], sensitivity) for repeat in repeats]
        is_positive = positions >= np.array(thresholds)
    return np.where(np.isnan(positions), np.nan, is_positive)


def with_guesses(calls: np.ndarray) -> np.ndarray | None:
    """Fills each missing call (NaN) with the share of positive calls, as a guess would. None if all are missing."""
    is_missing = np.isnan(calls)
    if is_missing.all():
        return None
    return np.where(is_missing, np.nanmean(calls), calls)


def positions_in_folds(scores: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    """The share of each patient's fold that has a lower score, with ties counting half. NaN in a constant fold."""
    positions = np.full(scores.shape, np.nan)
    for fold in np.unique(fold_of):
        in_fold = fold_of == fold
        fold_scores = scores[in_fold]
        if not is_constant(fold_scores):
            positions[in_fold] = count_lower(np.sort(fold_scores), fold_scores) / fold_scores.size
    return positions


def _position_thresholds(
    labels: np.ndarray, positions: np.ndarray, fold_of: np.ndarray, sensitivity: float | None
) -> np.ndarray:
    """The position in their fold from which each patient is positive, chosen on the other folds."""
    has_position = ~np.isnan(positions)
    thresholds = np.full(positions.shape, MIDDLE_POSITION)
    if is_yes_or_no(positions[has_position], fold_of[has_position]):
        return thresholds  # The higher of two values lies above the middle.
    for fold in np.unique(fold_of[has_position]):
        in_fold = fold_of == fold
        others = has_position & ~in_fold
        if others.any():
            thresholds[in_fold] = choose_threshold(labels[others], positions[others], sensitivity)
        elif sensitivity:
            thresholds[in_fold] = 1 - sensitivity
    return thresholds
