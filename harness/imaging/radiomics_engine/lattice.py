"""Where a region's voxels and their neighbours lie. This depends on the mask alone, so all its images share it."""

from functools import cache, cached_property
from itertools import product

import numpy as np

_SAMPLED_VOXELS = 64
"""`has_runs` first tries about this many voxels. That is nearly always enough, and saves a search of all voxels."""


class Lattice:
    """Lays out the region's box as a *grid*: one flat array, with an empty border as wide as the farthest neighbour.

    The neighbour of any voxel in one direction is then a fixed *step* further on in that array. Of two opposite
    directions only the forward one is listed. A *unit* direction leads to a voxel that touches: there are 13 in 3D.
    """

    def __init__(self, inside: np.ndarray, distances: tuple[int, ...], flat_axis: int | None) -> None:
        """`inside` is the mask, cut to its box. Along `flat_axis`, if there is one, voxels are not neighbours."""
        self.inside = inside
        self._directions = _forward_directions(inside.shape, distances, flat_axis)
        self._unit_directions = _forward_directions(inside.shape, (1,), flat_axis)

        all_directions = np.vstack([self._directions, self._unit_directions])
        border_by_axis = np.abs(all_directions).max(axis=0, initial=0)
        padded = np.pad(inside, border_by_axis[:, None])
        _, height, width = padded.shape
        self._strides = np.array([height * width, width, 1])
        self._inside_grid = padded.ravel()
        self.grid_size = padded.size
        self.positions = np.flatnonzero(padded).astype(np.uint32)
        """Where the region's voxels lie in the grid, ascending. Compiled code is faster with unsigned indices."""

    @cached_property
    def steps(self) -> np.ndarray:
        """The steps to the neighbours at the chosen `distances`."""
        return self._steps_in(self._directions)

    @cached_property
    def unit_steps(self) -> np.ndarray:
        """The steps to the neighbours at a distance of 1, which runs and zones always use."""
        return self._steps_in(self._unit_directions)

    @cached_property
    def touching_neighbours(self) -> np.ndarray:
        """Says which of a voxel's neighbours touch each other.

        In the number for one unit direction, bit `n` is set if direction `n` leads to the same voxel or beside it.
        """
        directions = self._unit_directions
        distances = np.abs(directions[:, None] - directions).max(axis=2)
        bit_of_direction = 1 << np.arange(len(directions))
        return (distances <= 1) @ bit_of_direction

    @cached_property
    def has_runs(self) -> np.ndarray:
        """For each unit direction, whether any line in it holds two of the region's voxels. Only then do runs count."""
        sampled_positions = self.positions[:: 1 + len(self.positions) // _SAMPLED_VOXELS]
        has_runs = self._inside_grid[sampled_positions + self.unit_steps[:, None]].any(axis=1)
        for index in np.flatnonzero(~has_runs):
            has_runs[index] = self._do_two_voxels_share_a_line(self._unit_directions[index])
        return has_runs

    def _do_two_voxels_share_a_line(self, direction: np.ndarray) -> bool:
        voxels = np.argwhere(self.inside)
        first_moving_axis = np.flatnonzero(direction)[0]
        line_starts = voxels - voxels[:, [first_moving_axis]] * direction
        return len(np.unique(line_starts, axis=0)) < len(voxels)

    def _steps_in(self, directions: np.ndarray) -> np.ndarray:
        """Turns (z, y, x) offsets into steps in the flat grid."""
        if not len(directions):
            raise ValueError("it is too small to have neighbouring voxels at these `distances` and `force2D`")
        return directions @ self._strides


def _forward_directions(shape: tuple[int, ...], distances: tuple[int, ...], flat_axis: int | None) -> np.ndarray:
    """Gives the (z, y, x) offsets to the neighbours at these distances, as far as they fit into a box of this shape."""
    reach_by_axis = [min(max(distances), size - 1) for size in shape]
    if flat_axis is not None:
        reach_by_axis[flat_axis] = 0
    return _forward_directions_within(tuple(reach_by_axis), distances)


@cache
def _forward_directions_within(reach_by_axis: tuple[int, ...], distances: tuple[int, ...]) -> np.ndarray:
    """Lists the offsets in PyRadiomics' order. The distance of an offset is its largest component."""
    descending_ranges = [range(reach, -reach - 1, -1) for reach in reach_by_axis]
    directions = []
    for offset in product(*descending_ranges):
        is_forward = offset > (0, 0, 0)
        distance = max(abs(component) for component in offset)
        if is_forward and distance in distances:
            directions.append(offset)
    return np.array(directions, np.int64).reshape(-1, 3)
