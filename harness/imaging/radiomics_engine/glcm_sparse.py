"""The co-occurrence matrix of many grey levels. Only its filled cells are kept, and those are fewer than the voxels."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigs

from harness.imaging.radiomics_engine import glcm_formulas
from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.glcm_formulas import EPSILON, GlcmFeatures

_EIGENVALUE_TOLERANCE = 1e-10
_BASIS_VECTORS = 40
"""With ARPACK's usual 20, the close eigenvalues of a smooth image take much longer."""


def count_pairs(region: BinnedRegion, step: int) -> sparse.csr_array:
    """Gives the symmetric matrix of one direction, with a row and a column for each grey level that occurs.

    The region's box is stored as one flat array, its grid. There, the neighbour of the voxel at position `i` is at
    `i + step`. A voxel's row is the matrix row of its grey level.
    """
    row_count = len(region.levels)
    voxel_positions = region.lattice.positions
    neighbour_rows = region.row_grid[step:][voxel_positions]
    ones = np.ones(len(neighbour_rows), np.uint32)
    with_outside = sparse.csr_array((ones, (region.voxel_rows, neighbour_rows)), shape=(row_count, row_count))
    forward_pairs = with_outside[1:, 1:]  # Row 0 stands for the outside of the region.
    return forward_pairs + forward_pairs.T


def features_without_mcc(pair_counts: sparse.csr_array, levels: np.ndarray) -> GlcmFeatures:
    """Gives one direction's features, apart from `mcc`. The matrix is symmetric, so its lower half is enough."""
    lower_half = sparse.tril(pair_counts)
    rows = lower_half.row.astype(np.int64)
    columns = lower_half.col.astype(np.int64)
    counts = lower_half.data.astype(np.int64)
    return glcm_formulas.of_cells(rows, columns, counts, levels).features


def mcc(pair_counts: sparse.csr_array) -> float:
    """Gives the maximal correlation coefficient: the root of the second eigenvalue of Haralick's matrix Q.

    Q itself is never formed. It is the product of two sparse matrices, which are applied one after the other.
    """
    joint = (pair_counts / pair_counts.sum()).tocoo()
    marginal = joint.sum(axis=1)
    if np.count_nonzero(marginal) == 1:
        return 0.0
    joint_over_marginals = joint.copy()
    joint_over_marginals.data /= marginal[joint.row] * marginal[joint.col] + EPSILON

    def apply_q_without_first_eigenvalue(vector: np.ndarray) -> np.ndarray:
        # That eigenvalue is 1, and belongs to a constant vector. An iteration would miss a second 1 beside it.
        return joint_over_marginals @ (joint @ vector) - marginal @ vector

    operator = LinearOperator(joint.shape, apply_q_without_first_eigenvalue, dtype=float)
    start = np.random.default_rng(0).random(len(marginal))  # ARPACK's own start differs from call to call.
    [second_eigenvalue] = eigs(
        operator, k=1, v0=start, ncv=_BASIS_VECTORS, tol=_EIGENVALUE_TOLERANCE, return_eigenvectors=False
    )
    return float(np.sqrt(abs(second_eigenvalue)))
