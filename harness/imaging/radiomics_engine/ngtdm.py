"""Features of the neighbouring grey tone difference matrix (Amadasun and King 1989).

They describe how far each voxel's grey level is from the mean level of its neighbours.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.lattice import Lattice
from harness.imaging.radiomics_engine.limits import TooManyLevels

_COARSENESS_OF_FLAT_REGION = 1e6
"""PyRadiomics gives this where the formula would divide by zero."""
_BLOCK_SIZE = 2048
"""This many voxels stay in the processor's fastest cache while all their neighbours are visited."""


class NgtdmFeatures(NamedTuple):
    """The features in the order of `names.FEATURES`."""

    coarseness: float
    contrast: float
    busyness: float
    complexity: float
    strength: float


def features(region: BinnedRegion) -> NgtdmFeatures:
    """Gives the five features of the region."""
    lattice = region.lattice
    most_neighbours = 2 * len(lattice.steps)
    highest_level = region.levels[-1]
    if most_neighbours * highest_level > np.iinfo(np.int32).max:
        raise TooManyLevels("it spans too many bins for these `distances`")
    neighbour_sums = _sum_over_neighbours(region.level_grid, lattice.positions, lattice.steps)
    return _features(neighbour_sums, _count_neighbours(lattice), region.voxel_rows, region.levels, region.histogram)


@lru_cache(maxsize=1)
def _count_neighbours(lattice: Lattice) -> np.ndarray:
    """Counts each voxel's neighbours inside the region. All filtered images of a region share the answer."""
    inside_grid = np.zeros(lattice.grid_size, np.int32)
    inside_grid[lattice.positions] = 1
    return _sum_over_neighbours(inside_grid, lattice.positions, lattice.steps)


@compiled("(int32[::1], uint32[::1], int64[::1])")
def _sum_over_neighbours(grid: np.ndarray, positions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each of the `positions` in the flat `grid`, adds up the values that lie `steps` ahead of it and behind it."""
    sum_grid = np.zeros(len(grid), np.int32)
    end = positions[-1] + 1
    for start in range(positions[0], end, _BLOCK_SIZE):
        block_sums = sum_grid[start : min(start + _BLOCK_SIZE, end)]
        for step in steps:
            ahead = grid[start + step :]
            behind = grid[start - step :]
            for index in range(len(block_sums)):
                block_sums[index] += ahead[index] + behind[index]

    sums = np.zeros(len(positions))
    for voxel in range(len(positions)):
        sums[voxel] = sum_grid[positions[voxel]]
    return sums


@compiled("(float64[::1], float64[::1], uint16[::1], int64[::1], int64[::1])")
def _features(
    neighbour_sums: np.ndarray,
    neighbour_counts: np.ndarray,
    voxel_rows: np.ndarray,
    levels: np.ndarray,
    histogram: np.ndarray,
) -> NgtdmFeatures:
    """Applies the formulas, in which `i` and `j` are rows: one for each of the `levels`. Row 0 is the outside.

    `p_i` is the share of the voxels that have row `i`. `s[i]` is the sum of their absolute differences from the mean
    level of their neighbours.
    """
    voxel_count = len(voxel_rows)
    s = np.zeros(len(levels))
    for voxel in range(voxel_count):
        if neighbour_counts[voxel]:
            row = voxel_rows[voxel]
            neighbour_mean = neighbour_sums[voxel] / neighbour_counts[voxel]
            s[row] += abs(levels[row] - neighbour_mean)

    s_total = s_weighted = contrast_sum = busyness_sum = complexity_sum = strength_sum = 0.0
    for i in range(1, len(levels)):
        p_i = histogram[i] / voxel_count
        s_total += s[i]
        s_weighted += p_i * s[i]
        for j in range(1, len(levels)):
            p_j = histogram[j] / voxel_count
            level_gap = abs(levels[i] - levels[j])
            contrast_sum += p_i * p_j * level_gap**2
            busyness_sum += abs(levels[i] * p_i - levels[j] * p_j)
            complexity_sum += level_gap * (p_i * s[i] + p_j * s[j]) / (p_i + p_j)
            strength_sum += (p_i + p_j) * level_gap**2

    level_count = len(levels) - 1
    level_pairs = level_count * (level_count - 1)
    return NgtdmFeatures(
        coarseness=1 / s_weighted if s_weighted else _COARSENESS_OF_FLAT_REGION,
        contrast=contrast_sum * s_total / voxel_count / level_pairs if level_pairs else 0.0,
        busyness=s_weighted / busyness_sum if busyness_sum else 0.0,
        complexity=complexity_sum / voxel_count,
        strength=strength_sum / s_total if s_total else 0.0,
    )
