"""Finds the touching voxels of equal grey level. Both runs and zones are made of them."""

import numpy as np

from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled


def find_links(region: BinnedRegion) -> np.ndarray:
    """Gives a number for each voxel, whose bit `n` is set if its neighbour in unit direction `n` has the same level."""
    return _find_links(region.row_grid, region.lattice.positions, region.lattice.unit_steps)


@compiled("(uint16[::1], uint32[::1], int64[::1])")
def _find_links(grid: np.ndarray, positions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Does the work of `find_links`.

    `grid` is a flat array, in which the region's voxels lie at `positions` and their neighbours `steps` further on.
    """
    # Comparing the whole grid is faster than comparing chosen voxels.
    link_grid = np.zeros(len(grid), np.uint16)
    for direction in range(len(steps)):
        neighbours = grid[steps[direction] :]
        bit = np.uint16(1 << direction)
        for position in range(len(neighbours)):
            link_grid[position] |= bit if grid[position] == neighbours[position] else np.uint16(0)

    links = np.zeros(len(positions), np.uint16)
    for voxel in range(len(positions)):
        links[voxel] = link_grid[positions[voxel]]
    return links
