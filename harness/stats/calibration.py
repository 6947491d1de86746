"""Whether predicted probabilities match observed rates."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from harness.stats.auc import Estimate
from harness.stats.delong import Z95
from harness.stats.thresholds import wilson

CLIP = 1e-4
"""A probability of exactly 0 or 1 has no logit."""
MOST_BINS, LEAST_IN_A_BIN = 10, 15


@dataclass(frozen=True)
class Bin:
    patients: float
    predicted: float
    observed: float
    low: float
    high: float


def intercept(labels: np.ndarray, probabilities: np.ndarray) -> Estimate:
    """Calibration in the large: the slope is held at 1. Below 0, the probabilities are too high."""
    x = _logits(probabilities)
    value = _best_intercept(labels, x)
    return _wald(value, _weights(value + x).sum())


def slope(labels: np.ndarray, probabilities: np.ndarray) -> Estimate | None:
    """Of the label's logistic regression on the logit. None for constant or separating scores, which have none."""
    x = _logits(probabilities)
    positives, negatives = x[labels == 1], x[labels == 0]
    if np.ptp(x) < 1e-9 or positives.min() >= negatives.max() or negatives.min() >= positives.max():
        return None
    spread = float(x.std())
    x = (x - x.mean()) / spread

    def linear(b: float) -> np.ndarray:
        return _best_intercept(labels, b * x) + b * x

    # The profile score falls as the slope grows, so bracketing finds the root where Newton's method may diverge.
    def score(b: float) -> float:
        return float(x @ (labels - expit(linear(b))))

    bound = next((b for b in 4.0 ** np.arange(1, 8) if score(-b) > 0 > score(b)), None)
    if bound is None:
        return None
    value = brentq(score, -bound, bound)
    weights = _weights(linear(value))
    return _wald(value / spread, spread**2 * weights @ (x - np.average(x, weights=weights)) ** 2)


def bins(labels: np.ndarray, probabilities: np.ndarray) -> list[Bin]:
    """About equal groups in order of probability, with Wilson intervals. Tied patients stay together.

    Where `probabilities` has a row for each repeat, a patient is shared among the groups into which they fall.
    """
    number, repeats = min(max(labels.size // LEAST_IN_A_BIN, 1), MOST_BINS), probabilities.size // labels.size
    order = np.argsort(probabilities, axis=None)
    labels, probabilities = np.tile(labels, repeats)[order], probabilities.ravel()[order]
    cuts = [0]
    for step in range(1, number):
        cut = int(probabilities.searchsorted(probabilities[step * labels.size // number - 1], "right"))
        if min(cut - cuts[-1], labels.size - cut) >= LEAST_IN_A_BIN * repeats:
            cuts.append(cut)
    return [
        Bin(own.size / repeats, float(predicted.mean()), *wilson(int(own.sum()) / repeats, own.size / repeats))
        for own, predicted in zip(np.split(labels, cuts[1:]), np.split(probabilities, cuts[1:]), strict=True)
    ]


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, CLIP, 1 - CLIP))


def _best_intercept(labels: np.ndarray, offset: np.ndarray) -> float:
    bound = np.abs(offset).max() + 30
    return brentq(lambda a: (labels - expit(a + offset)).sum(), -bound, bound)


def _weights(linear: np.ndarray) -> np.ndarray:
    return expit(linear) * expit(-linear)


def _wald(value: float, information: float) -> Estimate:
    se = float(information) ** -0.5
    return Estimate(value, value - Z95 * se, value + Z95 * se, se)
