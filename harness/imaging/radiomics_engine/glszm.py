"""Features of the grey level size zone matrix (Thibault et al. 2014). A zone is all touching voxels of one level."""

import numpy as np

from harness.imaging.radiomics_engine import size_matrices
from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled

_MOST_DIRECTIONS = 13
"""A voxel touches 26 others, which lie in 13 pairs of opposite directions."""


def _lowest_set_bit(bits: int) -> int:
    return max((bits & -bits).bit_length() - 1, 0)


_FIRST_DIRECTION = np.array([_lowest_set_bit(links) for links in range(2**_MOST_DIRECTIONS)], np.uint8)
"""For each possible number in `links`, the first direction whose bit is set."""


def features(region: BinnedRegion, links: np.ndarray) -> np.ndarray:
    """Gives the features in the order of `names.FEATURES`.

    Bit `n` of a voxel's number in `links` is set if its neighbour in direction `n` has the same level.
    """
    lattice = region.lattice
    zone_rows, zone_sizes = _find_zones(
        links, region.voxel_rows, lattice.positions, lattice.unit_steps, lattice.touching_neighbours, lattice.grid_size
    )

    # The matrix has a row for each grey level that occurs, and a column for each size that occurs.
    zones_by_size = np.bincount(zone_sizes)
    sizes = np.flatnonzero(zones_by_size)
    column_of_size = np.zeros_like(zones_by_size)
    column_of_size[sizes] = np.arange(len(sizes))
    zone_cells = zone_rows * len(sizes) + column_of_size[zone_sizes]
    zone_counts = np.bincount(zone_cells, minlength=len(region.levels) * len(sizes))
    return size_matrices.features(zone_counts.reshape(1, -1, len(sizes)), region.levels, sizes, len(links))


@compiled("(uint32[::1], uint32)")
def _find_root(parents: np.ndarray, label: int) -> int:
    """Follows a label's parents to the root, which is the label of its whole zone. It shortens the path on the way."""
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@compiled("(uint16[::1], uint16[::1], uint32[::1], int64[::1], int64[::1], int64)")
def _find_zones(
    links: np.ndarray,
    voxel_rows: np.ndarray,
    positions: np.ndarray,
    steps: np.ndarray,
    touching_neighbours: np.ndarray,
    grid_size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each zone's row in the matrix, and its number of voxels.

    The voxels lie at `positions` of a flat grid, in which a direction is one of the fixed `steps`. The method is
    union-find: each voxel gets a label, and where two labels meet, the lower becomes the parent of the higher.
    """
    label_grid = np.zeros(grid_size, np.uint32)
    parents = np.zeros(len(positions), np.uint32)
    rows = np.empty(len(positions), np.int64)
    sizes = np.zeros(len(positions), np.int64)
    label_count = 0
    for voxel in range(len(positions) - 1, -1, -1):  # Backwards, so that a step leads to a voxel with a label.
        position = positions[voxel]
        pending_links = np.int64(links[voxel])
        # Each voxel starts with the next free label. Only a voxel without links keeps it, so only then is it counted.
        voxel_label = np.uint32(label_count)
        parents[voxel_label] = voxel_label
        rows[voxel_label] = voxel_rows[voxel]
        label_count += pending_links == 0
        while pending_links:
            direction = _FIRST_DIRECTION[np.uint64(pending_links)]
            pending_links &= ~touching_neighbours[direction]  # Neighbours that touch each other are joined already.
            neighbour_position = np.uint64(position + steps[direction])
            neighbour_label = np.uint32(_find_root(parents, label_grid[neighbour_position]))
            parents[max(voxel_label, neighbour_label)] = min(voxel_label, neighbour_label)
            voxel_label = min(voxel_label, neighbour_label)
        label_grid[position] = voxel_label
        sizes[voxel_label] += 1

    # A parent's label is lower than its child's, so one pass from the highest label down adds all sizes to the roots.
    for label in range(label_count - 1, -1, -1):
        if parents[label] != label:
            sizes[parents[label]] += sizes[label]

    # Each root is a zone. Move them to the front.
    zone_count = 0
    for label in range(label_count):
        if parents[label] == label:
            rows[zone_count] = rows[label]
            sizes[zone_count] = sizes[label]
            zone_count += 1
    return rows[:zone_count], sizes[:zone_count]
