"""The co-occurrence matrix of many grey levels. Only its filled cells are kept, and those are fewer than the voxels."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigs

from harness.imaging.radiomics_engine.binning import Binned
from harness.imaging.radiomics_engine.glcm_rounding import EPSILON

TOLERANCE = 1e-10
"""Of the eigenvalue behind MCC."""
BASIS_VECTORS = 40
"""With ARPACK's usual 20, the close eigenvalues of a smooth image take much longer."""


def cooccurrences(image: Binned, step: int) -> sparse.csr_array:
    """(level, level) in one direction, symmetric, and without the row for the outside."""
    size = len(image.levels)
    neighbours = image.row_grid[step:][image.lattice.positions]
    ones = np.ones(len(neighbours), np.uint32)
    pairs = sparse.csr_array((ones, (image.rows, neighbours)), shape=(size, size))[1:, 1:]
    return pairs + pairs.T


def mcc(counts: sparse.csr_array) -> float:
    """The root of the second eigenvalue of Haralick's matrix Q, found without forming Q."""
    joint = (counts / counts.sum()).tocoo()
    marginal = joint.sum(axis=1)
    if np.count_nonzero(marginal) == 1:
        return 0.0
    scaled = joint.copy()
    scaled.data /= marginal[joint.row] * marginal[joint.col] + EPSILON

    def without_first_eigenvalue(vector: np.ndarray) -> np.ndarray:
        """That eigenvalue is 1, and belongs to a constant vector. An iteration would miss a second 1 beside it."""
        return scaled @ (joint @ vector) - marginal @ vector

    operator = LinearOperator(joint.shape, without_first_eigenvalue, dtype=float)
    start = np.random.default_rng(0).random(len(marginal))  # ARPACK's own start differs from call to call.
    [second] = eigs(operator, k=1, v0=start, ncv=BASIS_VECTORS, tol=TOLERANCE, return_eigenvectors=False)
    return float(np.sqrt(abs(second)))
