"""Features of the grey level run length matrix (Galloway 1975). A run is a line of touching voxels of one level."""

import numpy as np

from harness.imaging.radiomics_engine import size_matrices
from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled


def features(region: BinnedRegion, links: np.ndarray) -> np.ndarray:
    """Gives the features in the order of `names.FEATURES`, averaged over the directions.

    Bit `n` of a voxel's number in `links` is set if its neighbour in direction `n` has the same level.
    """
    lattice = region.lattice
    # A run cannot be longer than the box, or than the number of voxels of the most frequent level.
    longest_run = min(max(lattice.inside.shape), region.histogram.max())
    run_counts = _count_runs(
        links,
        region.voxel_rows,
        region.histogram,
        lattice.positions,
        lattice.unit_steps,
        lattice.grid_size,
        longest_run,
    )
    lengths = np.arange(longest_run + 1)
    return size_matrices.features(run_counts[lattice.has_runs], region.levels, lengths, len(links))


@compiled("(uint16[::1], uint16[::1], int64[::1], uint32[::1], int64[::1], int64, int64)")
def _count_runs(
    links: np.ndarray,
    voxel_rows: np.ndarray,
    histogram: np.ndarray,
    positions: np.ndarray,
    steps: np.ndarray,
    grid_size: int,
    longest_run: int,
) -> np.ndarray:
    """Counts the runs by (direction, row, length). There is a row for each grey level that occurs.

    The voxels lie at `positions` of a flat grid, in which a direction is one of the fixed `steps`.
    """
    run_counts = np.zeros((len(steps), len(histogram), longest_run + 1), np.int64)
    linked_voxels = np.zeros(len(positions), np.uint32)
    length_before = np.zeros(grid_size, np.uint16)  # At each position, the number of earlier voxels in its run.
    for direction in range(len(steps)):
        # List the voxels whose run goes on. An `if` here would be a branch that the processor cannot predict.
        linked_count = np.uint64(0)
        for voxel in range(len(positions)):
            linked_voxels[linked_count] = voxel
            linked_count += np.uint64((links[voxel] >> direction) & 1)

        # Count the runs that are at least as long as each length from 2.
        counts = run_counts[direction]
        length_before_neighbour = length_before[steps[direction] :]
        for linked_voxel in linked_voxels[:linked_count]:
            position = positions[linked_voxel]
            length_so_far = np.uint32(length_before[position] + 1)
            length_before_neighbour[position] = length_so_far
            counts[voxel_rows[linked_voxel], np.uint32(length_so_far + 1)] += 1
        for grid_position in range(grid_size):
            length_before[grid_position] = 0

        for row in range(len(histogram)):
            # Each voxel begins a run, unless it continues one.
            counts[row, 1] = histogram[row]
            for length in range(2, longest_run + 1):
                counts[row, 1] -= counts[row, length]
            # Turn "at least this long" into "exactly this long".
            for length in range(1, longest_run):
                counts[row, length] -= counts[row, length + 1]
    return run_counts
