"""ROC and decision curves."""

import numpy as np

Curve = tuple[np.ndarray, np.ndarray]


def roc(labels: np.ndarray, scores: np.ndarray) -> Curve:
    """False and true positive rates. Tied scores make a diagonal, so the area counts them half, as the AUC does."""
    from sklearn.metrics import roc_curve

    return roc_curve(labels, scores)[:2]


def mean_roc(curves: list[Curve]) -> Curve:
    """The vertical mean, taken at every corner of every curve: its area is exactly the mean of theirs."""
    corners = np.unique(np.concatenate([x for x, _ in curves]))
    # A curve may rise straight up at a corner, so it has one height on arriving and another on leaving.
    arriving = np.mean([_leaving(-x[::-1], y[::-1], -corners) for x, y in curves], axis=0)
    leaving = np.mean([_leaving(x, y, corners) for x, y in curves], axis=0)
    return np.repeat(corners, 2), np.column_stack([arriving, leaving]).ravel()


def net_benefit(labels: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's, of treating the patients at or above each threshold (which must be below 1)."""
    treated = probabilities >= thresholds[:, None]
    true, false = ((treated & (labels == label)).mean(axis=1) for label in (1, 0))
    return true - false * thresholds / (1 - thresholds)


def _leaving(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    before = x.searchsorted(at, "right") - 1
    after = np.minimum(before + 1, x.size - 1)
    run = x[after] - x[before]
    return y[before] + (y[after] - y[before]) * (at - x[before]) / np.where(run > 0, run, 1)
