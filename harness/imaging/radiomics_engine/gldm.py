"""Features of the grey level dependence matrix (Sun and Wee 1983).

A voxel's dependence is 1 plus the number of its neighbours whose level differs from its own by at most `gldm_a`.
"""

import numpy as np

from harness.imaging.radiomics_engine import size_matrices
from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled

_BLOCK_SIZE = 2048
"""This many voxels stay in the processor's fastest cache while all their neighbours are visited."""


def features(region: BinnedRegion) -> np.ndarray:
    """Gives the features in the order of `names.FEATURES`."""
    lattice = region.lattice
    highest_level = region.levels[-1]
    tolerance = min(region.settings.gldm_a, highest_level)
    voxel_counts = _count_dependences(
        region.level_grid, region.voxel_rows, lattice.positions, lattice.steps, len(region.levels), tolerance
    )
    dependences = np.arange(1, voxel_counts.shape[-1] + 1)
    return size_matrices.features(voxel_counts, region.levels, dependences, len(region.voxel_rows))


@compiled("(int32[::1], uint16[::1], uint32[::1], int64[::1], int64, int32)")
def _count_dependences(
    level_grid: np.ndarray,
    voxel_rows: np.ndarray,
    positions: np.ndarray,
    steps: np.ndarray,
    row_count: int,
    tolerance: int,
) -> np.ndarray:
    """Counts the voxels in a matrix, by their row and their number of similar neighbours.

    There is a row for each grey level that occurs. The result is a stack of this one matrix, as `size_matrices` needs.
    The voxels lie at `positions` of the flat `level_grid`, which is 0 outside the region. Their neighbours lie
    `steps` ahead of them and behind them.
    """
    similar_neighbours = np.zeros(len(level_grid), np.int32)
    end = positions[-1] + 1
    for start in range(positions[0], end, _BLOCK_SIZE):
        block_levels = level_grid[start : min(start + _BLOCK_SIZE, end)]
        block_counts = similar_neighbours[start:]
        for step in steps:
            levels_ahead = level_grid[start + step :]
            levels_behind = level_grid[start - step :]
            for index in range(len(block_levels)):
                lowest = max(np.int32(block_levels[index] - tolerance), np.int32(1))
                highest = np.int32(block_levels[index] + tolerance)
                # Without branches, this loop can use the processor's vector instructions.
                is_similar_ahead = (lowest <= levels_ahead[index]) & (levels_ahead[index] <= highest)
                is_similar_behind = (lowest <= levels_behind[index]) & (levels_behind[index] <= highest)
                block_counts[index] += is_similar_ahead + is_similar_behind

    most_neighbours = 2 * len(steps)
    voxel_counts = np.zeros((1, row_count, most_neighbours + 1), np.int64)
    for voxel in range(len(positions)):
        column = np.uint32(similar_neighbours[positions[voxel]])
        voxel_counts[0, voxel_rows[voxel], column] += 1
    return voxel_counts
