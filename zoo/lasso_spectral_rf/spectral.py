"""A spectral embedding that can place a new patient (the Nyström extension).

scikit-learn's cannot, and embedding training and test rows together would leak.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from harness.contract import HOLDS_PATIENT_ROWS, Weights


def fit_embedding(x: np.ndarray, dimensions: int, neighbours: int) -> tuple[dict[str, Any], np.ndarray]:
    """The weights, which hold the training rows, and those rows' coordinates."""
    neighbours, dimensions = min(neighbours, len(x)), min(dimensions, len(x) - 1)
    distances = cdist(x, x)  # exactly symmetric, unlike scikit-learn's, which matters at `reach`
    reach = np.sort(distances, axis=1)[:, neighbours - 1]
    affinity = np.array([_affinity(row, reach, neighbours) for row in distances])
    np.fill_diagonal(affinity, 0)  # as scikit-learn's Laplacian does
    values, vectors = eigh(
        affinity, np.diag(affinity.sum(axis=1)), subset_by_index=[len(x) - dimensions - 1, len(x) - 1]
    )
    values, coordinates = values[-2::-1], vectors[:, -2::-1]  # The largest belongs to the constant vector.
    coordinates = coordinates * np.sign(coordinates[np.abs(coordinates).argmax(axis=0), range(dimensions)])
    # On a handful of patients an eigenvalue can be near 0, and dividing by it would blow up.
    gain = np.divide(1, values, out=np.zeros(dimensions), where=np.abs(values) > 1e-6)
    weights = {
        HOLDS_PATIENT_ROWS: True,
        "training_rows": x,
        "reach": reach,
        "neighbours": neighbours,
        "extension": coordinates * gain,
    }
    return weights, coordinates


def place(weights: Weights, row: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(weights["training_rows"] - row, axis=1)
    # A training row counted itself among its neighbours, so a new one has one fewer.
    affinity = _affinity(distances, weights["reach"], weights["neighbours"] - 1)
    return affinity @ weights["extension"] / affinity.sum()


def _affinity(distances: np.ndarray, reach: np.ndarray, neighbours: int) -> np.ndarray:
    """Half for being among a row's nearest, and half for having it among one's own."""
    nearest = distances <= np.sort(distances)[neighbours - 1]
    return (nearest.astype(float) + (distances <= reach)) / 2
