"""AUCs with their intervals, and paired differences between two entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from harness.stats.chance import COIN_TOSS
from harness.stats.delong import Z95, Placements, placements, two_sided_p

NO_VARIANCE = 1e-15
POWER = 0.8
LEAST_OF_A_CLASS = 5
LEAST_FOR_DELONG_ALONE = 10
"""Patients of each class. With fewer, DeLong's interval of a score that is not fitted covers too seldom."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    se: float

    def p_against(self, null: float) -> float:
        return two_sided_p((self.value - null) / self.se)


@dataclass(frozen=True)
class Headline(Estimate):
    p_chance: float
    """On the interval's own scale, so it is under 0.05 exactly when the interval leaves out the level of chance."""


@dataclass(frozen=True)
class SubgroupAuc:
    folds: float
    patients: float
    """Of those folds. Both are means over the repeats."""
    estimate: Estimate | None


def cross_validated_auc(placed: Placements) -> Headline:
    """The headline: the mean of the fold AUCs, or a score's ordinary AUC. Its interval is on the logit scale."""
    placed = placed.reported
    is_small_score = not placed.refitted and _class_sizes(placed).min() < LEAST_FOR_DELONG_ALONE
    if is_small_score or not _has_variance(placed):
        return _score_interval(placed)
    auc, se = placed.auc, sqrt(placed.variance)
    centre, spread = log(auc / (1 - auc)), se / (auc * (1 - auc))
    low, high = expit([centre - Z95 * spread, centre + Z95 * spread]).tolist()
    lead_over_chance = centre - float(logit(placed.chance))
    return Headline(auc, low, high, se, two_sided_p(lead_over_chance / spread))


def subgroup_auc(
    labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, *, fitted: bool = True, chance: float = COIN_TOSS
) -> SubgroupAuc:
    """The headline's rule, over the folds in which these patients are of both classes. A row is a repeat.

    Pooling would use every patient, but would compare the scores of different models. A score that is not fitted has
    one scale, so its patients count as one fold.
    """
    scores, folds = np.atleast_2d(scores, folds)
    if not fitted:
        folds = np.zeros_like(folds)
    usable = [np.intersect1d(own[labels == 1], own[labels == 0]).size > 0 for own in folds]
    if not any(usable):
        return SubgroupAuc(0, 0, None)
    placed = placements(labels, scores[usable], folds[usable], fitted=fitted, chance=chance)
    classes = _class_sizes(placed)
    estimate = cross_validated_auc(placed) if classes.min() >= LEAST_OF_A_CLASS else None
    return SubgroupAuc(np.count_nonzero(placed.weights) / placed.repeats, float(classes.sum()), estimate)


def paired_difference(first: Placements, second: Placements) -> Estimate:
    """`first` minus `second`, on the same patients and on the repeats that both have.

    Where either is fitted, they are compared within the folds. Two scores are compared by DeLong's ordinary test.
    """
    if first.ordinary and second.ordinary:
        first, second = first.ordinary, second.ordinary
    difference = first - second
    variance = difference.variance
    if not _has_variance(difference):
        # Where DeLong has nothing to say, the two entries count as independent, which errs on the wide side.
        both, folds = (own.first(difference.repeats) for own in (first, second)), difference.lone
        variance += sum(_model_variance(own, _shrunk(own), folds if variance >= NO_VARIANCE else True) for own in both)
    value, se = difference.auc, sqrt(variance)
    return Estimate(value, max(value - Z95 * se, -1.0), min(value + Z95 * se, 1.0), se)


def delong_auc(labels: np.ndarray, scores: np.ndarray) -> Estimate:
    """The ordinary interval, as pROC gives it. Too narrow for pooled cross-validated scores."""
    placed = placements(labels, scores)
    return _clipped(placed.auc, sqrt(placed.variance), Z95) if _has_variance(placed) else _score_interval(placed)


def corrected_t_auc(aucs: np.ndarray, test_to_train: float) -> Estimate | None:
    """Nadeau and Bengio's interval, from each split's AUC and the ratio of its patients. None where all are equal."""
    if (variance := float(aucs.var(ddof=1))) < NO_VARIANCE:
        return None
    se = sqrt(variance * (1 / aucs.size + test_to_train))
    return _clipped(float(aucs.mean()), se, float(stdtrit(aucs.size - 1, 0.975)))


def mean_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """Over repeats. They have the same patients, so the interval must not narrow."""
    return Estimate(*np.mean([(own.value, own.low, own.high, own.se) for own in estimates], axis=0).tolist())


def detectable_difference(se: float, alpha: float) -> float:
    """The true difference that a two-sided z test at `alpha` finds with a chance of `POWER`."""
    return float(ndtri(1 - alpha / 2) + ndtri(POWER)) * se


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def _has_variance(placed: Placements) -> bool:
    return not placed.lone.any() and np.square(placed.deviations).sum() >= NO_VARIANCE and placed.variance > NO_VARIANCE


def _clipped(auc: float, se: float, quantile: float) -> Estimate:
    return Estimate(auc, max(auc - quantile * se, 0.0), min(auc + quantile * se, 1.0), se)


def _class_sizes(placed: Placements) -> np.ndarray:
    """The negative and positive patients that take part in a repeat."""
    return placed.sizes[placed.weights > 0].sum(axis=0) / placed.repeats


def _shrunk(placed: Placements) -> float:
    """The AUC with one more patient of the smaller class at chance, so never 0 or 1."""
    smaller = float(_class_sizes(placed).min())
    return (smaller * placed.auc + 0.5) / (smaller + 1)


def _model_variance(placed: Placements, auc: float, folds: np.ndarray | bool = True) -> float:
    """Hanley and McNeil's variance at a supposed AUC, made symmetric in the two classes. Refitting doubles it."""
    spread = (1 - auc) / (2 - auc) + auc / (1 + auc)
    by_fold = auc * (1 - auc) * (1 + (placed.sizes.mean(axis=2) - 1) * spread) / placed.sizes.prod(axis=2).clip(1)
    return (1 + placed.refitted) * float((by_fold * placed.weights**2 * folds).sum()) / placed.repeats


def _score_interval(placed: Placements) -> Headline:
    """Every true AUC that the observed one would not reject, as Wilson's interval does for a proportion."""
    from scipy.optimize import brentq  # slow to import

    auc = placed.auc

    def se_at(supposed: float) -> float:
        return sqrt(_model_variance(placed, supposed))

    # At an AUC of 0 or 1 the standard error is 0, which is a root too. So the search starts just inside.
    start = min(max(auc, 1e-12), 1 - 1e-12)
    low, high = (brentq(lambda x: abs(x - auc) - Z95 * se_at(x), start, end) for end in (0.0, 1.0))
    p_chance = two_sided_p((auc - placed.chance) / se_at(placed.chance))
    return Headline(auc, low, high, se_at(_shrunk(placed)), p_chance)
