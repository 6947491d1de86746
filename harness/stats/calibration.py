"""Whether predicted probabilities match observed rates."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from harness.stats.auc import Estimate
from harness.stats.delong import Z95
from harness.stats.thresholds import wilson

CLIP = 1e-4
"""Probabilities are kept at least this far from 0 and 1, which have no logit."""
CONSTANT_WITHIN = 1e-9
"""Logits that differ by less than this count as constant."""
SLOPE_BOUNDS = 4.0 ** np.arange(1, 8)
"""The slope of the standardised logits is searched between -4 and 4, then between -16 and 16, and so on."""
CERTAIN_LOGIT = 30
"""A logit at which the probability is almost exactly 1."""
MOST_BINS = 10
LEAST_IN_A_BIN = 15
"""A cut between two bins is skipped if it would leave a bin with fewer than this many patients."""


@dataclass(frozen=True)
class Bin:
    """A group of patients with similar probabilities: one point of a calibration curve."""

    patients: float
    predicted: float
    """Their mean probability."""
    observed: float
    """The share of them who are positive. `low` and `high` are its 95% interval."""
    low: float
    high: float


def intercept(labels: np.ndarray, probabilities: np.ndarray) -> Estimate:
    """Calibration in the large: the intercept with the slope held at 1. Below 0, the probabilities are too high."""
    logits = _logits(probabilities)
    value = _best_intercept(labels, logits)
    return _wald_interval(value, information=_label_variances(value + logits).sum())


def slope(labels: np.ndarray, probabilities: np.ndarray) -> Estimate | None:
    """The calibration slope: that of a logistic regression of the label on the logit of the probability.

    Probabilities that are constant, or that separate the classes perfectly, have none.
    """
    logits = _logits(probabilities)
    if np.ptp(logits) < CONSTANT_WITHIN or _separates_classes(labels, logits):
        return None
    spread = float(logits.std())
    standardised = (logits - logits.mean()) / spread

    def fitted_logits(coefficient: float) -> np.ndarray:
        return _best_intercept(labels, coefficient * standardised) + coefficient * standardised

    def likelihood_gradient(coefficient: float) -> float:
        return float(standardised @ (labels - expit(fitted_logits(coefficient))))

    # The gradient falls as the slope grows, so bracketing finds its root where Newton's method may diverge.
    for bound in SLOPE_BOUNDS:
        if likelihood_gradient(-bound) > 0 > likelihood_gradient(bound):
            coefficient = brentq(likelihood_gradient, -bound, bound)
            weights = _label_variances(fitted_logits(coefficient))
            centred = standardised - np.average(standardised, weights=weights)
            return _wald_interval(coefficient / spread, information=spread**2 * weights @ centred**2)
    return None


def bins(labels: np.ndarray, probabilities: np.ndarray) -> list[Bin]:
    """Divides the patients into groups of about equal size, in the order of their probabilities.

    Patients with equal probabilities stay together. Where `probabilities` has a row for each repeat, a patient is
    shared among the groups into which they fall.
    """
    repeats = probabilities.size // labels.size
    bin_count = min(max(labels.size // LEAST_IN_A_BIN, 1), MOST_BINS)
    order = np.argsort(probabilities, axis=None)
    sorted_labels = np.tile(labels, repeats)[order]
    sorted_probabilities = probabilities.ravel()[order]
    cuts = _bin_cuts(sorted_probabilities, bin_count, least_size=LEAST_IN_A_BIN * repeats)
    groups = zip(np.split(sorted_labels, cuts), np.split(sorted_probabilities, cuts), strict=True)
    return [_summarise_bin(bin_labels, bin_probabilities, repeats) for bin_labels, bin_probabilities in groups]


def _bin_cuts(sorted_probabilities: np.ndarray, bin_count: int, least_size: int) -> list[int]:
    """The positions at which the bins after the first begin. A cut that would leave too small a bin is skipped."""
    total = sorted_probabilities.size
    cuts = []
    previous_cut = 0
    for bins_before in range(1, bin_count):
        last_of_bin = sorted_probabilities[bins_before * total // bin_count - 1]
        cut = int(sorted_probabilities.searchsorted(last_of_bin, "right"))
        if cut - previous_cut >= least_size and total - cut >= least_size:
            cuts.append(cut)
            previous_cut = cut
    return cuts


def _summarise_bin(labels: np.ndarray, probabilities: np.ndarray, repeats: int) -> Bin:
    patients = labels.size / repeats
    observed = wilson(int(labels.sum()) / repeats, patients)
    return Bin(patients, float(probabilities.mean()), observed.value, observed.low, observed.high)


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, CLIP, 1 - CLIP))


def _separates_classes(labels: np.ndarray, scores: np.ndarray) -> bool:
    positives = scores[labels == 1]
    negatives = scores[labels == 0]
    return bool(positives.min() >= negatives.max() or negatives.min() >= positives.max())


def _best_intercept(labels: np.ndarray, logits: np.ndarray) -> float:
    """What must be added to the logits so that the probabilities add up to the number of positive patients."""
    bound = np.abs(logits).max() + CERTAIN_LOGIT
    return brentq(lambda shift: (labels - expit(shift + logits)).sum(), -bound, bound)


def _label_variances(logits: np.ndarray) -> np.ndarray:
    """The variance of each patient's label, if these logits were true."""
    return expit(logits) * expit(-logits)


def _wald_interval(value: float, information: float) -> Estimate:
    """The value with its 95% interval, from Fisher's information about it."""
    se = float(information) ** -0.5
    return Estimate(value, value - Z95 * se, value + Z95 * se, se)
