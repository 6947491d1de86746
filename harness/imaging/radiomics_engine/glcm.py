"""Features of the grey level co-occurrence matrix (Haralick et al. 1973), averaged over the directions.

The matrix of one direction counts the pairs of neighbouring voxels by their two grey levels. This module counts
them, and chooses how the features are computed. MCC, the maximal correlation coefficient, is the root of the second
eigenvalue of Haralick's matrix Q. All other formulas are in `glcm_formulas`.
"""

import numpy as np

from harness.imaging.radiomics_engine import glcm_formulas, glcm_rounding
from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.glcm_formulas import FEATURE_COUNT, DenseGlcmResult, GlcmFeatures

# Where these features stand in an array of all features.
_INVERSE_VARIANCE = GlcmFeatures._fields.index("inverse_variance")
_IMC2 = GlcmFeatures._fields.index("imc2")
_MCC = GlcmFeatures._fields.index("mcc")

# Below these values of Imc2 and MCC, rounding decides in PyRadiomics whether a direction counts in the mean.
LEAST_IMC2 = 5e-4
LEAST_MCC = 5e-5
LEAST_SHARE = 2e-6
"""If a level has a smaller share of the pairs than this, MCC is computed in PyRadiomics' slower way.

The epsilon that PyRadiomics adds is then too large for the faster, symmetric form of Q.
"""
MAX_DENSE_CELLS = 2**21
"""With more cells in all directions together (400 levels in 13 directions), sparse matrices are smaller and faster."""
FEW_LEVELS = 64
"""With up to this many levels, dense matrices are always used, however many directions there are."""


def features(region: BinnedRegion) -> np.ndarray:
    """Gives the features in the order of `names.FEATURES`."""
    level_count = len(region.occurring_levels)
    if level_count > FEW_LEVELS and len(region.lattice.steps) * level_count**2 > MAX_DENSE_CELLS:
        return _from_sparse_matrices(region)
    return _from_dense_matrices(region)


def _from_sparse_matrices(region: BinnedRegion) -> np.ndarray:
    from harness.imaging.radiomics_engine import glcm_sparse  # scipy.sparse is slow to import, and seldom needed.

    features_by_direction = []
    for step in region.lattice.steps:
        pair_counts = glcm_sparse.count_pairs(region, step)
        if pair_counts.nnz:
            direction_features = glcm_sparse.features_without_mcc(pair_counts, region.occurring_levels)
            features_by_direction.append(direction_features._replace(mcc=glcm_sparse.mcc(pair_counts)))
    if not features_by_direction:
        return _without_pairs(len(region.lattice.steps), is_flat=False)
    return np.mean(features_by_direction, axis=0)


def _from_dense_matrices(region: BinnedRegion) -> np.ndarray:
    lattice = region.lattice
    levels = region.occurring_levels
    is_flat = len(levels) == 1
    pair_counts = _count_pairs(region.row_grid, region.voxel_rows, lattice.positions, lattice.steps, len(region.levels))
    has_pairs = pair_counts.any(axis=(1, 2))
    filled_matrices = pair_counts[has_pairs]
    if not len(filled_matrices):
        return _without_pairs(len(pair_counts), is_flat)

    result = glcm_formulas.of_dense_matrices(filled_matrices, levels)
    means = result.features_by_direction.sum(axis=0) / len(filled_matrices)
    if is_flat:
        means[_MCC] = 1
        return means
    if result.features_by_direction[:, _IMC2].min() < LEAST_IMC2:
        means[_IMC2] = glcm_rounding.imc2(pair_counts, levels)
    means[_MCC] = _mean_mcc(result, pair_counts, levels)
    return means


def _mean_mcc(result: DenseGlcmResult, pair_counts: np.ndarray, levels: np.ndarray) -> float:
    """Averages MCC over the directions. It takes the slower way of PyRadiomics only where that gives another value."""
    # Q is similar to the square of a normalised matrix, so that matrix's eigenvalues are the roots of Q's.
    ascending_roots = np.sort(np.abs(np.linalg.eigvalsh(result.normalised_matrices)))
    mcc_by_direction = ascending_roots[:, -2]
    if mcc_by_direction.min() < LEAST_MCC:
        return glcm_rounding.mcc_of_independent_levels(pair_counts, levels)
    if result.rarest_share < LEAST_SHARE:
        return glcm_rounding.mcc_of_rare_levels(pair_counts)
    return mcc_by_direction.sum() / len(mcc_by_direction)


def _without_pairs(direction_count: int, is_flat: bool) -> np.ndarray:
    """Gives the features of a region in which no two voxels are neighbours. They are NaN, with one exception.

    In a flat region, which has one grey level, PyRadiomics still gives a number for either MCC or InverseVariance.
    """
    undefined = np.full(FEATURE_COUNT, np.nan)
    if is_flat and direction_count > 1:
        undefined[_MCC] = 1
    elif is_flat:
        undefined[_INVERSE_VARIANCE] = 0
    return undefined


@compiled("(uint16[::1], uint16[::1], uint32[::1], int64[::1], int64)")
def _count_pairs(
    row_grid: np.ndarray, voxel_rows: np.ndarray, positions: np.ndarray, steps: np.ndarray, row_count: int
) -> np.ndarray:
    """Gives a symmetric matrix for each direction, with a row and a column for each grey level that occurs.

    The voxels lie at `positions` of the flat `row_grid`, in which a direction is one of the fixed `steps`. Row 0 of
    that grid is the outside of the region, and is left out of the result.
    """
    pair_counts = np.zeros((len(steps), row_count - 1, row_count - 1), np.uint32)
    for direction in range(len(steps)):
        neighbour_rows = row_grid[steps[direction] :]
        forward_pairs = np.zeros((row_count, row_count), np.uint32)
        for voxel in range(len(positions)):
            forward_pairs[voxel_rows[voxel], neighbour_rows[positions[voxel]]] += 1
        for row in range(1, row_count):
            for column in range(1, row_count):
                pair_counts[direction, row - 1, column - 1] = forward_pairs[row, column] + forward_pairs[column, row]
    return pair_counts
