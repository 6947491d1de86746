"""The five texture matrices, from one binning and one walk along each of the 13 directions."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from radiomics import cMatrices, imageoperations
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


class Walk(NamedTuple):
    """A region's voxels, line by line along one direction."""

    order: np.ndarray
    touches_next: np.ndarray
    shares_a_line: bool
    """Whether any line holds two voxels. PyRadiomics counts no runs in a direction where none does."""


class Lines:
    """What depends on the region alone, and so serves all its filtered images."""

    def __init__(self, inside: np.ndarray) -> None:
        self.inside = inside
        self.directions = cMatrices.generate_angles(np.array(inside.shape), np.array([1]), False, False, 0)

    @cached_property
    def walks(self) -> list[Walk]:
        """One for each direction."""
        points = np.nonzero(self.inside)
        width = 3 * max(self.inside.shape)
        strides = np.array([width**2, width, 1])
        flat = strides @ np.array(points)
        walks = []
        for direction in self.directions:
            # A direction's first step is +1, so `points` already runs along it.
            position = points[np.flatnonzero(direction)[0]]
            line = flat - position * (strides @ direction)
            order = np.argsort(line, kind="stable")
            same_line = np.diff(line[order]) == 0
            walks.append(Walk(order, same_line & (np.diff(position[order]) == 1), bool(same_line.any())))
        return walks

    @cached_property
    def neighbours(self) -> np.ndarray:
        """For each voxel, how many of its 26 neighbours are in the region."""
        return self.sum_of_neighbours(np.ones(np.count_nonzero(self.inside), np.int32))

    def sum_of_neighbours(self, values: np.ndarray) -> np.ndarray:
        """For each voxel, the sum of `values` over its neighbours in the region."""
        total = np.zeros(np.add(self.inside.shape, 2), np.int32)
        total[1:-1, 1:-1, 1:-1][self.inside] = values
        total = total[:-2] + total[1:-1] + total[2:]
        total = total[:, :-2] + total[:, 1:-1] + total[:, 2:]
        total = total[:, :, :-2] + total[:, :, 1:-1] + total[:, :, 2:]
        return total[self.inside] - values


class Texture:
    """One image in one region. But for `cooccurrences`, a matrix has a row for each of `levels`."""

    def __init__(self, values: np.ndarray, lines: Lines, settings: Mapping[str, Any]) -> None:
        edges = imageoperations.getBinEdges(np.array([values.min(), values.max()]), **settings)
        self.lines = lines
        self.grey = np.digitize(values, edges).astype(np.int32)
        histogram = np.bincount(self.grey)
        self.levels = np.flatnonzero(histogram)
        self.histogram = histogram[self.levels]
        self.row = (np.cumsum(histogram > 0, dtype=np.int32) - 1)[self.grey]

    def cooccurrences(self) -> np.ndarray:
        """(level, neighbour's level, direction), with a row for every level up to the highest."""
        size = len(self.levels)
        matrix = np.zeros((self.levels[-1], self.levels[-1], len(self.lines.walks)))
        for index, (walk, rows, _) in enumerate(self._steps()):
            pairs = np.bincount((rows[:-1] * size + rows[1:])[walk.touches_next], minlength=size**2)
            matrix[self.levels[:, None] - 1, self.levels - 1, index] = pairs.reshape(size, size)
        return matrix

    def runs(self) -> np.ndarray:
        """(level, length - 1, direction)."""
        longest = max(self.lines.inside.shape)
        matrices = []
        for walk, rows, continues in self._steps():
            if walk.shares_a_line:
                ends = np.flatnonzero(np.append(~continues, True))
                matrices.append(self._tally(rows[ends], np.diff(ends, prepend=-1) - 1, longest))
        return np.stack(matrices, axis=-1) if matrices else np.zeros((len(self.levels), longest, 0))

    def zones(self) -> tuple[np.ndarray, np.ndarray]:
        """(level, size), and the sizes that occur."""
        # The last direction's runs are the graph's nodes, which makes it several times smaller.
        *others, (walk, rows, continues) = self._steps()
        begins = np.insert(~continues, 0, True)
        run = np.empty(len(rows), np.int32)
        run[walk.order] = np.cumsum(begins) - 1
        edges = [np.empty((2, 0), np.int32)]
        for other, _, joined in others:
            at, runs = np.flatnonzero(joined), run[other.order]
            edges.append(np.stack([runs[at], runs[at + 1]]))
        ends, count = np.hstack(edges), int(begins.sum())
        graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
        zones, zone = connected_components(graph, directed=False)
        zone_row = np.empty(zones, np.int32)
        zone_row[zone] = rows[begins]
        sizes, column = np.unique(np.bincount(zone[run]), return_inverse=True)
        return self._tally(zone_row, column, len(sizes)), sizes

    def dependences(self) -> np.ndarray:
        """(level, neighbours of the same level)."""
        dense = np.pad(np.full(self.lines.inside.shape, -1, np.int32), 1, constant_values=-1)
        dense[1:-1, 1:-1, 1:-1][self.lines.inside] = self.row
        flat, equals = dense.ravel(), np.zeros(dense.size, np.uint8)
        for step in self.lines.directions @ (np.array(dense.strides) // dense.itemsize):
            same = (flat[:-step] == flat[step:]).view(np.uint8)
            equals[:-step] += same
            equals[step:] += same
        return self._tally(self.row, equals[flat >= 0], 27)

    def tone_differences(self) -> np.ndarray:
        """(level, [voxels, summed distance from their neighbours' mean, the level])."""
        neighbours = self.lines.neighbours
        mean = self.lines.sum_of_neighbours(self.grey) / np.maximum(neighbours, 1)
        differences = np.bincount(self.row, np.abs(self.grey - mean) * (neighbours > 0))
        return np.column_stack([self.histogram, differences, self.levels])

    def _steps(self) -> Iterator[tuple[Walk, np.ndarray, np.ndarray]]:
        """Each walk, the rows met on it, and where a run goes on into the next voxel."""
        for walk, rows in zip(self.lines.walks, self._rows_met, strict=True):
            yield walk, rows, walk.touches_next & (rows[:-1] == rows[1:])

    @cached_property
    def _rows_met(self) -> list[np.ndarray]:
        return [self.row[walk.order] for walk in self.lines.walks]

    def _tally(self, rows: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
        return np.bincount(rows * width + columns, minlength=len(self.levels) * width).reshape(-1, width).astype(float)
