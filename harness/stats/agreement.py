"""How well two readings of the same lesions agree. In each reading, a row is a lesion and a column is a feature."""

from typing import NamedTuple

import numpy as np

from harness.stats.delong import UPPER_QUANTILE

LEAST_LESIONS = 5
"""With fewer lesions that were read twice, no ICC is computed."""


class _MeanSquares(NamedTuple):
    """The parts of a two-way analysis of variance, for each feature."""

    between_lesions: np.ndarray
    between_readers: np.ndarray
    residual: np.ndarray


def icc(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each feature's intraclass correlation, or NaN where nothing varies.

    It is ICC(2,1) of Shrout and Fleiss: the absolute agreement of a single reading.
    """
    between_lesions, between_readers, residual = _mean_squares(first, second)
    lesions = len(first)
    with np.errstate(all="ignore"):
        reader_bias = 2 * (between_readers - residual) / lesions
        return (between_lesions - residual) / (between_lesions + residual + reader_bias)


def icc_interval(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper ends of each `icc`'s 95% interval, with Satterthwaite's degrees of freedom."""
    from scipy.stats import f as f_distribution  # slow to import

    between_lesions, between_readers, residual = _mean_squares(first, second)
    correlation = icc(first, second)
    lesions = len(first)
    with np.errstate(all="ignore"):
        reader_term = 2 * correlation * between_readers
        residual_term = (lesions * (1 - correlation) + 2 * correlation * (lesions - 1)) * residual
        freedom = (reader_term + residual_term) ** 2 / (reader_term**2 + residual_term**2 / (lesions - 1))
        f_low = f_distribution.ppf(UPPER_QUANTILE, lesions - 1, freedom)
        f_high = f_distribution.ppf(UPPER_QUANTILE, freedom, lesions - 1)
        disagreement = 2 * between_readers + (lesions - 2) * residual
        low = lesions * (between_lesions - f_low * residual) / (f_low * disagreement + lesions * between_lesions)
        high = lesions * (f_high * between_lesions - residual) / (disagreement + lesions * f_high * between_lesions)
    is_perfect = correlation == 1
    return np.where(is_perfect, 1, low), np.where(is_perfect, 1, high)


def _mean_squares(first: np.ndarray, second: np.ndarray) -> _MeanSquares:
    difference = first - second
    return _MeanSquares(
        between_lesions=(first + second).var(axis=0, ddof=1) / 2,
        between_readers=len(difference) * difference.mean(axis=0) ** 2 / 2,
        residual=difference.var(axis=0, ddof=1) / 2,
    )
