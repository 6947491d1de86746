"""Turns an image's values in a region into grey levels."""

from functools import cached_property

import numpy as np

from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.lattice import Lattice
from harness.imaging.radiomics_engine.limits import MAX_BINS, MAX_LEVELS, TooManyLevels
from harness.imaging.radiomics_engine.parameters import ExtractionSettings


class Binned:
    """One image in one region. Matrices have a row for each level that occurs, and row 0 for all that is outside."""

    def __init__(self, values: np.ndarray, lattice: Lattice, settings: ExtractionSettings) -> None:
        self.lattice, self.settings = lattice, settings
        self.values = values.astype(np.float64, copy=False)
        """In the order of the lattice's positions."""
        self.ascending = np.sort(values.astype(np.promote_types(values.dtype, np.float32), copy=False))
        edges = _edges(self.ascending[[0, -1]].astype(values.dtype), settings)
        self.level_grid, counts = _binned(self.values, edges.astype(np.float64), lattice.positions, lattice.size)
        self.levels = np.concatenate([[0], np.flatnonzero(counts)])
        """The grey level of each row. The lowest bin is level 1."""
        self.histogram = counts[self.levels]

    @property
    def row_grid(self) -> np.ndarray:
        """Each voxel's row, on the lattice."""
        return self._matrix_rows[0]

    @property
    def rows(self) -> np.ndarray:
        """Each voxel's row, in the order of the lattice's positions."""
        return self._matrix_rows[1]

    @cached_property
    def _matrix_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Every texture feature starts here. First-order features need no matrix, and so have no limit."""
        if (levels := len(self.levels) - 1) > MAX_LEVELS:
            raise TooManyLevels(f"it has {levels:,} grey levels, and texture features allow {MAX_LEVELS:,}")
        return _rows(self.level_grid, self.levels, self.lattice.positions)


def _edges(extremes: np.ndarray, settings: ExtractionSettings) -> np.ndarray:
    """In the precision of the image's own type, since that decides on which side of an edge a voxel falls."""
    lowest, highest = extremes
    if not np.isfinite(extremes).all():
        raise ValueError("a filter gives values that are not numbers, as it does on an image of zeros")
    if settings.binCount:
        edges = np.histogram_bin_edges(extremes, settings.binCount)
        edges[-1] += 1  # The last bin includes the highest value.
        return edges
    width = settings.binWidth
    assert width is not None  # `Parameters.read` asks for one of the two.
    if float(highest) - float(lowest) > MAX_BINS * width:
        raise TooManyLevels(f"it spans more than {MAX_BINS:,} bins")
    edges = np.arange(lowest - lowest % width, highest + 2 * width, width)
    if len(edges) < 2 or edges[0] > lowest:
        raise TooManyLevels("its values are too large for so small a binWidth")
    return edges


@compiled("(float64[::1], float64[::1], uint32[::1], int64)")
def _binned(values: np.ndarray, edges: np.ndarray, positions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's level, which is the number of edges at or below its value; and the voxels at each level."""
    grid, counts = np.zeros(size, np.int32), np.zeros(len(edges) + 1, np.int64)
    last = len(edges)
    first_edge, per_unit = edges[0], 1 / max(edges[1] - edges[0], 1e-300)
    for voxel in range(len(values)):
        value = values[voxel]
        level = int(min((value - first_edge) * per_unit + 1, last))
        while level > 1 and value < edges[np.uint64(level - 1)]:
            level -= 1
        while level < last and value >= edges[np.uint64(level)]:
            level += 1
        grid[positions[voxel]] = level
        counts[np.uint64(level)] += 1
    return grid, counts


@compiled("(int32[::1], int64[::1], uint32[::1])")
def _rows(level_grid: np.ndarray, levels: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's row: on the lattice, and in the order of the positions."""
    row_of = np.zeros(levels[-1] + 1, np.uint16)
    for row in range(len(levels)):
        row_of[levels[row]] = row
    grid, rows = np.zeros(len(level_grid), np.uint16), np.zeros(len(positions), np.uint16)
    for voxel in range(len(positions)):
        grid[positions[voxel]] = rows[voxel] = row_of[np.uint32(level_grid[positions[voxel]])]
    return grid, rows
