"""ROC and decision curves."""

from typing import NamedTuple

import numpy as np


class RocCurve(NamedTuple):
    """The corners of a ROC curve, from (0, 0) to (1, 1)."""

    false_positive_rates: np.ndarray
    true_positive_rates: np.ndarray


def roc(labels: np.ndarray, scores: np.ndarray) -> RocCurve:
    """The ROC curve of a score. Tied scores make a diagonal, so its area counts them half, as the AUC does."""
    from sklearn.metrics import roc_curve  # slow to import

    false_positive_rates, true_positive_rates, _ = roc_curve(labels, scores)
    return RocCurve(false_positive_rates, true_positive_rates)


def mean_roc(curves: list[RocCurve]) -> RocCurve:
    """The vertical mean of some curves, taken at every corner of each. So its area is exactly the mean of theirs."""
    corners = np.unique(np.concatenate([x for x, _ in curves]))
    # A curve may rise straight up at a corner, so it has one height on arriving and another on leaving.
    arriving = np.mean([_height_on_arriving(x, y, corners) for x, y in curves], axis=0)
    leaving = np.mean([_height_on_leaving(x, y, corners) for x, y in curves], axis=0)
    return RocCurve(np.repeat(corners, 2), np.column_stack([arriving, leaving]).ravel())


def net_benefit(labels: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's net benefit of treating the patients at or above each threshold, which must be below 1."""
    is_treated = probabilities >= thresholds[:, None]
    treated_rightly = (is_treated & (labels == 1)).mean(axis=1)
    treated_wrongly = (is_treated & (labels == 0)).mean(axis=1)
    return treated_rightly - treated_wrongly * thresholds / (1 - thresholds)


def _height_on_leaving(x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolates the line through the points (x, y). Where several points share an x, it takes the last."""
    before = x.searchsorted(positions, "right") - 1
    after = np.minimum(before + 1, x.size - 1)
    width = x[after] - x[before]
    rise = y[after] - y[before]
    return y[before] + rise * (positions - x[before]) / np.where(width > 0, width, 1)


def _height_on_arriving(x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolates the line through the points (x, y). Where several points share an x, it takes the first."""
    # In the mirror image of the line, the first point is the last.
    return _height_on_leaving(-x[::-1], y[::-1], -positions)
