"""Turns an image's values in a region into grey levels."""

from functools import cached_property

import numpy as np

from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.lattice import Lattice
from harness.imaging.radiomics_engine.limits import MAX_BINS, MAX_LEVELS, TooManyLevels
from harness.imaging.radiomics_engine.parameters import ExtractionSettings

_NARROWEST_BIN = 1e-300
"""Prevents a division by zero where two edges are equal."""


class BinnedRegion:
    """One image's voxels in one region, with their grey levels. The lowest bin is level 1.

    A texture matrix has a *row* only for each level that occurs. Row 0 and level 0 mean everything outside the
    region. So where only the levels 1, 2 and 7 occur, `levels` is [0, 1, 2, 7], and a voxel of level 7 has row 3.

    A *grid* is the region's box with an empty border, as one flat array. `lattice.positions` says where the region's
    voxels lie in it.
    """

    def __init__(self, values: np.ndarray, lattice: Lattice, settings: ExtractionSettings) -> None:
        self.lattice = lattice
        self.settings = settings
        self.values = values.astype(np.float64, copy=False)
        """The value of each voxel of the region, in the order of `lattice.positions`."""
        float_type = np.promote_types(values.dtype, np.float32)
        self.sorted_values = np.sort(values.astype(float_type, copy=False))

        extremes = self.sorted_values[[0, -1]].astype(values.dtype)
        edges = _bin_edges(extremes, settings).astype(np.float64)
        level_grid, voxels_by_level = _assign_levels(self.values, edges, lattice.positions, lattice.grid_size)
        self.level_grid = level_grid
        """Each voxel's grey level, on the grid."""
        self.levels = np.concatenate([[0], np.flatnonzero(voxels_by_level)])
        """The grey level of each row."""
        self.histogram = voxels_by_level[self.levels]
        """The number of voxels of each row."""

    @property
    def occurring_levels(self) -> np.ndarray:
        return self.levels[1:]

    @cached_property
    def row_grid(self) -> np.ndarray:
        """Each voxel's row, on the grid."""
        row_grid, _ = self._rows
        return row_grid

    @cached_property
    def voxel_rows(self) -> np.ndarray:
        """Each voxel's row, in the order of `lattice.positions`."""
        _, voxel_rows = self._rows
        return voxel_rows

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        # The limit is checked here because only texture features use the rows. First-order features have no limit.
        level_count = len(self.occurring_levels)
        if level_count > MAX_LEVELS:
            raise TooManyLevels(f"it has {level_count:,} grey levels, and texture features allow {MAX_LEVELS:,}")
        return _assign_rows(self.level_grid, self.levels, self.lattice.positions)


def _bin_edges(extremes: np.ndarray, settings: ExtractionSettings) -> np.ndarray:
    """Gives the edges of the bins from the lowest value to the highest.

    They are computed in the precision of the image's own type, since that decides on which side of an edge a voxel
    falls.
    """
    if not np.isfinite(extremes).all():
        raise ValueError("a filter gives values that are not numbers, as it does on an image of zeros")
    if settings.binCount:
        edges = np.histogram_bin_edges(extremes, settings.binCount)
        edges[-1] += 1  # The last bin includes the highest value.
        return edges

    lowest, highest = extremes
    width = settings.binWidth
    assert width is not None  # `Parameters.read` asks for binWidth or binCount.
    if float(highest) - float(lowest) > MAX_BINS * width:
        raise TooManyLevels(f"it spans more than {MAX_BINS:,} bins")
    edges = np.arange(lowest - lowest % width, highest + 2 * width, width)
    if len(edges) <= 1 or edges[0] > lowest:
        raise TooManyLevels("its values are too large for so small a binWidth")
    return edges


@compiled("(float64[::1], float64[::1], uint32[::1], int64)")
def _assign_levels(
    values: np.ndarray, edges: np.ndarray, positions: np.ndarray, grid_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the grid of grey levels, and the number of voxels at each level.

    A voxel's level is the number of edges at or below its value.
    """
    highest_level = len(edges)
    level_grid = np.zeros(grid_size, np.int32)
    voxels_by_level = np.zeros(highest_level + 1, np.int64)
    first_edge = edges[0]
    bins_per_unit = 1 / max(edges[1] - first_edge, _NARROWEST_BIN)
    for voxel in range(len(values)):
        value = values[voxel]
        # Rounding can make this estimate miss, so the edges themselves correct it.
        level = int(min((value - first_edge) * bins_per_unit + 1, highest_level))
        while level > 1 and value < edges[np.uint64(level - 1)]:
            level -= 1
        while level < highest_level and value >= edges[np.uint64(level)]:
            level += 1
        level_grid[positions[voxel]] = level
        voxels_by_level[np.uint64(level)] += 1
    return level_grid, voxels_by_level


@compiled("(int32[::1], int64[::1], uint32[::1])")
def _assign_rows(level_grid: np.ndarray, levels: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each voxel's row twice: on the grid, and in the order of `positions`."""
    row_of_level = np.zeros(levels[-1] + 1, np.uint16)
    for row in range(len(levels)):
        row_of_level[levels[row]] = row

    row_grid = np.zeros(len(level_grid), np.uint16)
    voxel_rows = np.zeros(len(positions), np.uint16)
    for voxel in range(len(positions)):
        position = positions[voxel]
        voxel_row = row_of_level[np.uint32(level_grid[position])]
        row_grid[position] = voxel_row
        voxel_rows[voxel] = voxel_row
    return row_grid, voxel_rows
