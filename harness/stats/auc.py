"""AUCs with their intervals, and paired differences between two entries. docs/statistics.md gives the rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from harness.stats import delong
from harness.stats.chance import COIN_TOSS
from harness.stats.delong import UPPER_QUANTILE, Z95, Placements, two_sided_p

NO_VARIANCE = 1e-15
"""A variance below this is only rounding error, and counts as 0."""
JUST_INSIDE = 1e-12
"""How near to 0 or 1 the search for the ends of an interval may start."""
POWER = 0.8
"""The probability with which a test must find a difference, for that to count as detectable."""
LEAST_OF_A_CLASS = 5
"""A subgroup gets an AUC only with at least this many patients of each class."""
LEAST_FOR_DELONG_ALONE = 10
"""A score that is not fitted gets DeLong's interval only with at least this many patients in each class.

With fewer, that interval covers the true AUC too seldom.
"""
ALL_FOLDS = True
"""A mask that marks every fold, whatever their number."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval and its standard error."""

    value: float
    low: float
    high: float
    se: float

    def p_against(self, null: float) -> float:
        """The two-sided p-value of a z test of whether the true value is `null`."""
        return two_sided_p((self.value - null) / self.se)


@dataclass(frozen=True)
class HeadlineAuc(Estimate):
    """The AUC that the leaderboard shows for a row."""

    p_chance: float
    """The p-value against chance. It is under 0.05 exactly when the interval leaves out the level of chance."""


@dataclass(frozen=True)
class SubgroupAuc:
    """The AUC in a subgroup of patients, and how much of the subgroup it rests on."""

    folds: float
    """How many folds have both classes in the subgroup, as a mean over the repeats."""
    patients: float
    """How many of its patients are in those folds, as a mean over the repeats."""
    estimate: Estimate | None
    """None where a class has too few patients."""


def cross_validated_auc(placements: Placements) -> HeadlineAuc:
    """The mean of the fold AUCs or, for a score that is not fitted, the AUC over all patients.

    The interval is made on the logit scale, so it stays between 0 and 1.
    """
    placements = placements.reported
    is_score_of_few_patients = not placements.refitted and _class_sizes(placements).min() < LEAST_FOR_DELONG_ALONE
    if is_score_of_few_patients or not _has_delong_variance(placements):
        return _hanley_mcneil_interval(placements)
    auc = placements.auc
    se = sqrt(placements.variance)
    logit_auc = log(auc / (1 - auc))
    logit_se = se / (auc * (1 - auc))
    low, high = expit([logit_auc - Z95 * logit_se, logit_auc + Z95 * logit_se]).tolist()
    lead_over_chance = logit_auc - float(logit(placements.chance))
    return HeadlineAuc(auc, low, high, se, p_chance=two_sided_p(lead_over_chance / logit_se))


def subgroup_auc(
    labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, *, fitted: bool = True, chance: float = COIN_TOSS
) -> SubgroupAuc:
    """The `cross_validated_auc` of some patients, over the folds in which both classes occur among them.

    `scores` and `folds` may have a row for each repeat. Pooling the folds would use every patient, but would compare
    the scores of different models. A score that is not fitted has one scale, so its patients count as one fold.
    """
    scores, folds = np.atleast_2d(scores, folds)
    if not fitted:
        folds = np.zeros_like(folds)
    is_usable_repeat = [_has_fold_with_both_classes(labels, fold_of) for fold_of in folds]
    if not any(is_usable_repeat):
        return SubgroupAuc(folds=0, patients=0, estimate=None)
    placements = delong.placements(
        labels, scores[is_usable_repeat], folds[is_usable_repeat], fitted=fitted, chance=chance
    )
    class_sizes = _class_sizes(placements)
    return SubgroupAuc(
        folds=np.count_nonzero(placements.weights) / placements.repeats,
        patients=float(class_sizes.sum()),
        estimate=cross_validated_auc(placements) if class_sizes.min() >= LEAST_OF_A_CLASS else None,
    )


def paired_difference(first: Placements, second: Placements) -> Estimate:
    """The AUC of `first` minus that of `second`, on the same patients and on the repeats that both have.

    Where either is fitted, they are compared within the folds. Two scores are compared by DeLong's ordinary test.
    """
    if first.ordinary and second.ordinary:
        first = first.ordinary
        second = second.ordinary
    difference = first - second
    variance = difference.variance
    if not _has_delong_variance(difference):
        # In folds without a DeLong variance, the two AUCs count as independent, so the interval tends to be too wide.
        in_folds = difference.has_lone_patient if variance >= NO_VARIANCE else ALL_FOLDS
        sides = [side.first_repeats(difference.repeats) for side in (first, second)]
        variance += sum(_hanley_mcneil_variance(side, _shrunken_auc(side), in_folds) for side in sides)
    se = sqrt(variance)
    return _symmetric_interval(difference.auc, se, Z95, lowest=-1.0)


def delong_auc(labels: np.ndarray, scores: np.ndarray) -> Estimate:
    """The AUC with DeLong's ordinary interval, as pROC gives it. That is too narrow for cross-validated scores."""
    placements = delong.placements(labels, scores)
    if not _has_delong_variance(placements):
        return _hanley_mcneil_interval(placements)
    return _symmetric_interval(placements.auc, sqrt(placements.variance), Z95)


def corrected_t_auc(aucs: np.ndarray, test_to_train: float) -> Estimate | None:
    """The mean of the splits' AUCs with Nadeau and Bengio's interval, or None where all the AUCs are equal.

    `test_to_train` is the number of a split's held-out patients divided by that of its training patients.
    """
    variance = float(aucs.var(ddof=1))
    if variance < NO_VARIANCE:
        return None
    se = sqrt(variance * (1 / aucs.size + test_to_train))
    t_quantile = float(stdtrit(aucs.size - 1, UPPER_QUANTILE))
    return _symmetric_interval(float(aucs.mean()), se, t_quantile)


def mean_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of the repeats' estimates. Repeats have the same patients, so the interval does not narrow."""
    table = [(estimate.value, estimate.low, estimate.high, estimate.se) for estimate in estimates]
    return Estimate(*np.mean(table, axis=0).tolist())


def detectable_difference(se: float, alpha: float) -> float:
    """The true difference that a two-sided z test at `alpha` finds with a probability of `POWER`."""
    return float(ndtri(1 - alpha / 2) + ndtri(POWER)) * se


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values with Holm's correction for multiple tests, in the order in which they were given."""
    order = np.argsort(p_values)
    tests_left = np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * tests_left)
    return [min(float(p_value), 1.0) for p_value in corrected]


def _has_fold_with_both_classes(labels: np.ndarray, fold_of: np.ndarray) -> bool:
    return np.intersect1d(fold_of[labels == 1], fold_of[labels == 0]).size > 0


def _has_delong_variance(placements: Placements) -> bool:
    """Whether DeLong's variance can be used: no fold has only one patient of a class, and the placements vary."""
    if placements.has_lone_patient.any():
        return False
    return np.square(placements.deviations).sum() >= NO_VARIANCE and placements.variance > NO_VARIANCE


def _symmetric_interval(value: float, se: float, quantile: float, lowest: float = 0.0) -> Estimate:
    """The value with `quantile` standard errors on either side, cut off at `lowest` and at 1."""
    margin = quantile * se
    return Estimate(value, max(value - margin, lowest), min(value + margin, 1.0), se)


def _class_sizes(placements: Placements) -> np.ndarray:
    """The numbers of negative and of positive patients that take part in a repeat."""
    return placements.sizes[placements.weights > 0].sum(axis=0) / placements.repeats


def _shrunken_auc(placements: Placements) -> float:
    """The AUC as if the smaller class had one more patient, who is ordered at random. So it is never 0 or 1."""
    smaller_class = float(_class_sizes(placements).min())
    return (smaller_class * placements.auc + COIN_TOSS) / (smaller_class + 1)


def _hanley_mcneil_variance(placements: Placements, auc: float, in_folds: np.ndarray | bool = ALL_FOLDS) -> float:
    """Hanley and McNeil's variance if the true AUC were `auc`, made symmetric in the two classes.

    It needs only the sizes of the classes. `in_folds` marks, by repeat and fold, the folds that count. The variance is
    doubled where each fold had its own model.
    """
    shared_patient_term = (1 - auc) / (2 - auc) + auc / (1 + auc)
    mean_class_size = placements.sizes.mean(axis=2)
    pairs = placements.sizes.prod(axis=2).clip(1)
    fold_variances = auc * (1 - auc) * (1 + (mean_class_size - 1) * shared_patient_term) / pairs
    variance = float((fold_variances * placements.weights**2 * in_folds).sum())
    if placements.refitted:
        variance *= 2
    return variance / placements.repeats


def _hanley_mcneil_interval(placements: Placements) -> HeadlineAuc:
    """The AUC with an interval from Hanley and McNeil's variance, for where DeLong's cannot be used.

    It holds every true AUC that the observed one would not reject, as Wilson's interval does for a proportion.
    """
    from scipy.optimize import brentq  # slow to import

    auc = placements.auc

    def se_at(true_auc: float) -> float:
        return sqrt(_hanley_mcneil_variance(placements, true_auc))

    def distance_beyond_margin(true_auc: float) -> float:
        return abs(true_auc - auc) - Z95 * se_at(true_auc)

    # At an AUC of 0 or 1 the standard error is 0, which is a root too. So the search starts just inside.
    start = min(max(auc, JUST_INSIDE), 1 - JUST_INSIDE)
    low = brentq(distance_beyond_margin, start, 0.0)
    high = brentq(distance_beyond_margin, start, 1.0)
    p_chance = two_sided_p((auc - placements.chance) / se_at(placements.chance))
    return HeadlineAuc(auc, low, high, se_at(_shrunken_auc(placements)), p_chance)
