"""A voxel beside all its neighbours: dependence (Sun and Wee 1983), and tone difference (Amadasun and King 1989)."""

from functools import lru_cache

import numpy as np

from harness.imaging.radiomics_engine import sizes
from harness.imaging.radiomics_engine.binning import Binned
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.lattice import Lattice
from harness.imaging.radiomics_engine.limits import TooManyLevels

FLAT_COARSENESS = 1e6
BLOCK = 2048
"""So many voxels stay in the processor's fastest cache while all their neighbours are visited."""


def dependence_features(image: Binned) -> np.ndarray:
    """Those of the class `gldm`."""
    lattice, tolerance = image.lattice, min(image.settings.gldm_a, image.levels[-1])
    counts = _dependences(image.level_grid, image.rows, lattice.positions, lattice.steps, len(image.levels), tolerance)
    return sizes.features(counts, image.levels, np.arange(1, counts.shape[2] + 1), len(image.rows))


def tone_features(image: Binned) -> tuple[float, ...]:
    """Those of the class `ngtdm`."""
    lattice = image.lattice
    if 2 * len(lattice.steps) * image.levels[-1] > np.iinfo(np.int32).max:
        raise TooManyLevels("it spans too many bins for these `distances`")
    totals = _neighbour_sums(image.level_grid, lattice.positions, lattice.steps)
    return _tone_features(totals, _neighbour_counts(lattice), image.rows, image.levels, image.histogram)


@lru_cache(maxsize=1)
def _neighbour_counts(lattice: Lattice) -> np.ndarray:
    ones = np.zeros(lattice.size, np.int32)
    ones[lattice.positions] = 1
    return _neighbour_sums(ones, lattice.positions, lattice.steps)


@compiled("(int32[::1], uint16[::1], uint32[::1], int64[::1], int64, int32)")
def _dependences(
    grid: np.ndarray, rows: np.ndarray, positions: np.ndarray, steps: np.ndarray, size: int, tolerance: int
) -> np.ndarray:
    """(1, row, neighbours whose level is within `tolerance`)."""
    similar, end = np.zeros(len(grid), np.int32), positions[-1] + 1
    for start in range(positions[0], end, BLOCK):
        own, found = grid[start : min(start + BLOCK, end)], similar[start:]
        for step in steps:
            ahead, behind = grid[start + step :], grid[start - step :]
            for index in range(len(own)):
                low, high = max(np.int32(own[index] - tolerance), np.int32(1)), np.int32(own[index] + tolerance)
                after, before = ahead[index], behind[index]
                found[index] += ((low <= after) & (after <= high)) + ((low <= before) & (before <= high))
    counts = np.zeros((1, size, 2 * len(steps) + 1), np.int64)
    for voxel in range(len(positions)):
        counts[0, rows[voxel], np.uint32(similar[positions[voxel]])] += 1
    return counts


@compiled("(int32[::1], uint32[::1], int64[::1])")
def _neighbour_sums(grid: np.ndarray, positions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    everywhere, end = np.zeros(len(grid), np.int32), positions[-1] + 1
    for start in range(positions[0], end, BLOCK):
        found = everywhere[start : min(start + BLOCK, end)]
        for step in steps:
            ahead, behind = grid[start + step :], grid[start - step :]
            for index in range(len(found)):
                found[index] += ahead[index] + behind[index]
    sums = np.zeros(len(positions))
    for voxel in range(len(positions)):
        sums[voxel] = everywhere[positions[voxel]]
    return sums


@compiled("(float64[::1], float64[::1], uint16[::1], int64[::1], int64[::1])")
def _tone_features(
    totals: np.ndarray, neighbours: np.ndarray, rows: np.ndarray, levels: np.ndarray, histogram: np.ndarray
) -> tuple[float, ...]:
    voxels, present, differences = len(rows), len(levels) - 1, np.zeros(len(levels))
    for voxel in range(voxels):
        if neighbours[voxel]:
            differences[rows[voxel]] += abs(levels[rows[voxel]] - totals[voxel] / neighbours[voxel])
    total = weighted = spread = change = complexity = strength = 0.0
    for i in range(1, len(levels)):
        p_i = histogram[i] / voxels
        total += differences[i]
        weighted += p_i * differences[i]
        for j in range(1, len(levels)):
            p_j, gap = histogram[j] / voxels, abs(levels[i] - levels[j])
            spread += p_i * p_j * gap**2
            change += abs(levels[i] * p_i - levels[j] * p_j)
            complexity += gap * (p_i * differences[i] + p_j * differences[j]) / (p_i + p_j)
            strength += (p_i + p_j) * gap**2
    return (
        1 / weighted if weighted else FLAT_COARSENESS,
        spread * total / voxels / (present * (present - 1)) if present > 1 else 0.0,
        weighted / change if change else 0.0,
        complexity / voxels,
        strength / total if total else 0.0,
    )
