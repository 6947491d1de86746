"""Touching voxels of one grey level: runs along a line (Galloway 1975), and zones (Thibault et al. 2014)."""

import numpy as np

from harness.imaging.radiomics_engine import sizes
from harness.imaging.radiomics_engine.binning import Binned
from harness.imaging.radiomics_engine.compiled import compiled

LOWEST_BIT = np.array([max((bits & -bits).bit_length() - 1, 0) for bits in range(2**13)], np.uint8)


def links(image: Binned) -> np.ndarray:
    """For each voxel, a bit for each unit step that leads to the same level."""
    return _links(image.row_grid, image.lattice.positions, image.lattice.unit_steps)


def run_features(image: Binned, linked: np.ndarray) -> np.ndarray:
    """Those of the class `glrlm`."""
    lattice = image.lattice
    longest = min(max(lattice.inside.shape), image.histogram.max())  # No run has more voxels than its level.
    runs = _runs(linked, image.rows, image.histogram, lattice.positions, lattice.unit_steps, lattice.size, longest)
    return sizes.features(runs[lattice.has_lines], image.levels, np.arange(runs.shape[2]), len(linked))


def zone_features(image: Binned, linked: np.ndarray) -> np.ndarray:
    """Those of the class `glszm`."""
    lattice = image.lattice
    rows, voxels = _zones(linked, image.rows, lattice.positions, lattice.unit_steps, lattice.touching, lattice.size)
    columns = np.bincount(voxels)
    found = np.flatnonzero(columns)
    columns[found] = np.arange(len(found))
    cells = rows * len(found) + columns[voxels]
    zones = np.bincount(cells, minlength=len(image.levels) * len(found)).reshape(1, -1, len(found))
    return sizes.features(zones, image.levels, found, len(linked))


@compiled("(uint16[::1], uint32[::1], int64[::1])")
def _links(grid: np.ndarray, positions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    everywhere = np.zeros(len(grid), np.uint16)  # Whole lines are compared faster than chosen voxels.
    for direction in range(len(steps)):
        ahead, bit = grid[steps[direction] :], np.uint16(1 << direction)
        for position in range(len(ahead)):
            everywhere[position] |= bit if grid[position] == ahead[position] else np.uint16(0)
    linked = np.zeros(len(positions), np.uint16)
    for voxel in range(len(positions)):
        linked[voxel] = everywhere[positions[voxel]]
    return linked


@compiled("(uint16[::1], uint16[::1], int64[::1], uint32[::1], int64[::1], int64, int64)")
def _runs(
    linked: np.ndarray,
    rows: np.ndarray,
    histogram: np.ndarray,
    positions: np.ndarray,
    steps: np.ndarray,
    size: int,
    longest: int,
) -> np.ndarray:
    """(direction, row, length)."""
    runs = np.zeros((len(steps), len(histogram), longest + 1), np.int64)
    continued, before = np.zeros(len(positions), np.uint32), np.zeros(size, np.uint16)
    for direction in range(len(steps)):
        # Listing the voxels whose run goes on avoids a branch that the processor cannot predict.
        count = np.uint64(0)
        for voxel in range(len(positions)):
            continued[count] = voxel
            count += np.uint64(linked[voxel] >> direction & 1)
        at_least, before_next = runs[direction], before[steps[direction] :]
        for listed in continued[:count]:
            position = positions[listed]
            passed = np.uint32(before[position] + 1)
            before_next[position] = passed
            at_least[rows[listed], np.uint32(passed + 1)] += 1
        for position in range(size):
            before[position] = 0
        for row in range(len(histogram)):
            at_least[row, 1] = histogram[row]
            for length in range(2, longest + 1):  # A voxel that continues a run begins none.
                at_least[row, 1] -= at_least[row, length]
            for length in range(1, longest):  # From at least that long to exactly that long.
                at_least[row, length] -= at_least[row, length + 1]
    return runs


@compiled("(uint32[::1], uint32)")
def _root(parents: np.ndarray, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@compiled("(uint16[::1], uint16[::1], uint32[::1], int64[::1], int64[::1], int64)")
def _zones(
    linked: np.ndarray, rows: np.ndarray, positions: np.ndarray, steps: np.ndarray, touching: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The row and the size of each zone, by union-find. A label's parent is never above it."""
    labels, parents = np.zeros(size, np.uint32), np.zeros(len(positions), np.uint32)
    zone_rows, voxels, count = np.empty(len(positions), np.int64), np.zeros(len(positions), np.int64), 0
    for voxel in range(len(positions) - 1, -1, -1):  # Backwards, so that a step leads to a voxel with a label.
        position, pending, own = positions[voxel], np.int64(linked[voxel]), np.uint32(count)
        parents[own], zone_rows[own] = own, rows[voxel]
        count += pending == 0
        while pending:
            direction = LOWEST_BIT[np.uint64(pending)]
            pending &= ~touching[direction]  # Neighbours that touch each other are joined already.
            other = np.uint32(_root(parents, labels[np.uint64(position + steps[direction])]))
            parents[max(own, other)] = min(own, other)
            own = min(own, other)
        labels[position] = own
        voxels[own] += 1
    for label in range(count - 1, -1, -1):
        if parents[label] != label:
            voxels[parents[label]] += voxels[label]
    zones = 0
    for label in range(count):
        if parents[label] == label:
            zone_rows[zones], voxels[zones] = zone_rows[label], voxels[label]
            zones += 1
    return zone_rows[:zones], voxels[:zones]
