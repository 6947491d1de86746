"""AUCs with their intervals, and paired differences between two entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from harness.stats.delong import Z95, Placements, placements, two_sided_p

SHARED_TRAINING_FACTOR = 2.0
"""Folds share training data, which DeLong's variance cannot see. scripts/coverage.py checks this value."""
NO_VARIANCE = 1e-15
POWER = 0.8
LEAST_OF_A_CLASS = 5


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
    """On the interval's own scale, so it is under 0.05 exactly when the interval leaves out 0.5."""


@dataclass(frozen=True)
class SubgroupAuc:
    folds: int
    patients: int
    """Of those folds."""
    estimate: Estimate | None


def fold_placements(labels: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> list[Placements]:
    return [placements(labels[folds == fold], scores[folds == fold]) for fold in np.unique(folds)]


def cross_validated_auc(folds: Sequence[Placements], factor: float = SHARED_TRAINING_FACTOR) -> Headline:
    """The headline: the mean of the fold AUCs, with an interval on the logit scale."""
    auc = _mean_auc(folds)
    if not all(fold.has_variance for fold in folds) or sum(fold.variance for fold in folds) < NO_VARIANCE:
        return _score_interval(folds, factor)
    se = _standard_error([fold.variance for fold in folds], factor)
    centre, spread = log(auc / (1 - auc)), se / (auc * (1 - auc))
    low, high = expit([centre - Z95 * spread, centre + Z95 * spread]).tolist()
    return Headline(auc, low, high, se, two_sided_p(centre / spread))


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


def paired_difference(first: Sequence[Placements], second: Sequence[Placements]) -> Estimate:
    """`first` minus `second`, on the same patients and folds."""
    differences = [a - b for a, b in zip(first, second, strict=True)]
    # Where DeLong has nothing to say, the two entries count as independent, which errs on the wide side.
    modelled = [_model_variance(f, _shrunk(first)) + _model_variance(f, _shrunk(second)) for f in first]
    variances = [d.variance if d.has_variance else m for d, m in zip(differences, modelled, strict=True)]
    se = _standard_error(variances if sum(variances) >= NO_VARIANCE else modelled, SHARED_TRAINING_FACTOR)
    value = _mean_auc(differences)
    return Estimate(value, max(value - Z95 * se, -1.0), min(value + Z95 * se, 1.0), se)


def delong_auc(labels: np.ndarray, scores: np.ndarray) -> Estimate:
    """The ordinary interval, as pROC gives it. Too narrow for pooled cross-validated scores."""
    placed = placements(labels, scores)
    if not placed.has_variance or placed.variance < NO_VARIANCE:
        return _score_interval([placed], 1.0)
    return _clipped(placed.auc, sqrt(placed.variance), Z95)


def corrected_t_auc(folds: Sequence[Placements]) -> Estimate | None:
    """Nadeau and Bengio's corrected t interval; None where the fold AUCs are all equal."""
    k = len(folds)
    variance = float(np.var([fold.auc for fold in folds], ddof=1))
    if variance < NO_VARIANCE:
        return None
    return _clipped(_mean_auc(folds), sqrt(variance * (1 / k + 1 / (k - 1))), float(stdtrit(k - 1, 0.975)))


def detectable_difference(se: float, alpha: float) -> float:
    """The true difference that a two-sided z test at `alpha` finds with a chance of `POWER`."""
    return float(ndtri(1 - alpha / 2) + ndtri(POWER)) * se


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def _mean_auc(folds: Sequence[Placements]) -> float:
    return float(np.mean([fold.auc for fold in folds]))


def _standard_error(variances: Sequence[float], factor: float) -> float:
    return sqrt(factor * sum(variances)) / len(variances)


def _clipped(auc: float, se: float, quantile: float) -> Estimate:
    return Estimate(auc, max(auc - quantile * se, 0.0), min(auc + quantile * se, 1.0), se)


def _shrunk(folds: Sequence[Placements]) -> float:
    """The mean AUC with one more patient of the smaller class at chance, so never 0 or 1."""
    smaller = min(sum(f.positives.size for f in folds), sum(f.negatives.size for f in folds))
    return (smaller * _mean_auc(folds) + 0.5) / (smaller + 1)


def _model_variance(fold: Placements, auc: float) -> float:
    """Hanley and McNeil's variance at a supposed AUC, made symmetric in the two classes."""
    m, n = fold.positives.size, fold.negatives.size
    spread = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return auc * (1 - auc) * (1 + ((m + n) / 2 - 1) * spread) / (m * n)


def _score_interval(folds: Sequence[Placements], factor: float) -> Headline:
    """Every true AUC that the observed one would not reject, as Wilson's interval does for a proportion."""
    from scipy.optimize import brentq  # slow to import

    auc = _mean_auc(folds)

    def se_at(supposed: float) -> float:
        return _standard_error([_model_variance(fold, supposed) for fold in folds], factor)

    # At an AUC of 0 or 1 the standard error is 0, which is a root too. So the search starts just inside.
    start = min(max(auc, 1e-12), 1 - 1e-12)
    low, high = (brentq(lambda x: abs(x - auc) - Z95 * se_at(x), start, end) for end in (0.0, 1.0))
    return Headline(auc, low, high, se_at(_shrunk(folds)), two_sided_p((auc - 0.5) / se_at(0.5)))
