"""A spectral embedding that can embed a new patient, by the Nyström extension.

scikit-learn's embedding cannot do that, and embedding training and test rows together would leak.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from harness.contract import HOLDS_PATIENT_ROWS, Weights

LEAST_EIGENVALUE = 1e-6
"""A new row's coordinate is 0 where the eigenvalue is this close to 0, since dividing by it would give a huge value.

That can happen with a handful of patients.
"""


def fit_embedding(features: np.ndarray, dimensions: int, neighbours: int) -> tuple[dict[str, Any], np.ndarray]:
    """Embeds the rows by their graph of nearest neighbours.

    Returns the weights for `embed_row`, which hold the training rows, and the coordinates of those rows.
    """
    row_count = len(features)
    neighbours = min(neighbours, row_count)
    dimensions = min(dimensions, row_count - 1)

    # These distances are exactly symmetric, unlike scikit-learn's. That matters where they are compared with `reach`.
    distances = cdist(features, features)
    reach = np.sort(distances, axis=1)[:, neighbours - 1]  # From each row to the farthest of its neighbours.
    affinity = np.array([_affinity(row, reach, neighbours) for row in distances])
    np.fill_diagonal(affinity, 0)  # scikit-learn's Laplacian does the same.

    eigenvalues, coordinates = _leading_eigenvectors(affinity, dimensions)
    is_invertible = np.abs(eigenvalues) > LEAST_EIGENVALUE
    inverse_eigenvalues = np.divide(1, eigenvalues, out=np.zeros(dimensions), where=is_invertible)
    weights = {
        HOLDS_PATIENT_ROWS: True,
        "training_rows": features,
        "reach": reach,
        "neighbours": neighbours,
        "extension": coordinates * inverse_eigenvalues,
    }
    return weights, coordinates


def embed_row(weights: Weights, row: np.ndarray) -> np.ndarray:
    """Returns the coordinates of a new row in a fitted embedding."""
    distances = np.linalg.norm(weights["training_rows"] - row, axis=1)
    # A training row counted itself among its neighbours, so a new one has one fewer.
    affinity = _affinity(distances, weights["reach"], weights["neighbours"] - 1)
    return affinity @ weights["extension"] / affinity.sum()


def _affinity(distances: np.ndarray, reach: np.ndarray, neighbours: int) -> np.ndarray:
    """Gives one row's affinity to each training row, from its distances to them.

    It is 1 where each is among the other's nearest neighbours, one half where only one is, and otherwise 0.
    `reach` is each training row's distance to the farthest of its own neighbours.
    """
    is_neighbour_of_row = distances <= np.sort(distances)[neighbours - 1]
    has_row_as_neighbour = distances <= reach
    return (is_neighbour_of_row.astype(float) + has_row_as_neighbour) / 2


def _leading_eigenvectors(affinity: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `count` largest eigenvalues of the graph's random walk, with an eigenvector in each column.

    The very largest is left out, since its eigenvector is constant.
    """
    degrees = np.diag(affinity.sum(axis=1))
    last_index = len(affinity) - 1
    ascending_values, ascending_vectors = eigh(affinity, degrees, subset_by_index=[last_index - count, last_index])
    eigenvalues = ascending_values[-2::-1]
    eigenvectors = ascending_vectors[:, -2::-1]
    # An eigenvector's sign is arbitrary, so its largest element is made positive.
    largest_elements = eigenvectors[np.abs(eigenvectors).argmax(axis=0), range(count)]
    return eigenvalues, eigenvectors * np.sign(largest_elements)
