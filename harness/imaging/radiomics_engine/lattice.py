"""Where a region's voxels and their neighbours lie. This depends on the mask alone, so all its images share it."""

from functools import cache, cached_property
from itertools import product

import numpy as np


class Lattice:
    """The region's box as one flat array, with an empty border. A direction is then a fixed step in that array."""

    def __init__(self, inside: np.ndarray, distances: tuple[int, ...], flat_axis: int | None) -> None:
        self.inside = inside
        self._far, self._near = (_directions(inside.shape, own, flat_axis) for own in (distances, (1,)))
        padded = np.pad(inside, np.abs(np.vstack([self._far, self._near])).max(axis=0, initial=0)[:, None])
        self._strides = np.array([padded[0].size, padded.shape[2], 1])
        self._occupied = padded.ravel()
        self.size = padded.size
        self.positions = np.flatnonzero(padded).astype(np.uint32)
        """Of the region's voxels, ascending. Unsigned indices spare compiled code the check for negative ones."""

    @cached_property
    def steps(self) -> np.ndarray:
        """To the neighbours at the chosen distances: one step for each pair of opposite directions."""
        return self._steps_of(self._far)

    @cached_property
    def unit_steps(self) -> np.ndarray:
        """The same for a distance of 1, which runs and zones always use."""
        return self._steps_of(self._near)

    @cached_property
    def touching(self) -> np.ndarray:
        """For each unit step, a bit for each unit step that ends on or beside its own end."""
        touches = np.abs(self._near[:, None] - self._near).max(axis=2) <= 1
        return touches @ (1 << np.arange(len(self._near)))

    @cached_property
    def has_lines(self) -> np.ndarray:
        """For each unit step, whether a line in its direction holds two voxels. Only such directions have runs."""
        sample = self.positions[:: 1 + len(self.positions) // 64]
        found = self._occupied[sample + self.unit_steps[:, None]].any(axis=1)
        for index in np.flatnonzero(~found):
            points, direction = np.argwhere(self.inside), self._near[index]
            starts = points - points[:, [np.flatnonzero(direction)[0]]] * direction
            found[index] = len(np.unique(starts, axis=0)) < len(points)
        return found

    def _steps_of(self, directions: np.ndarray) -> np.ndarray:
        if not len(directions):
            raise ValueError("it is too small to have neighbouring voxels at these `distances` and `force2D`")
        return directions @ self._strides


def _directions(shape: tuple[int, ...], distances: tuple[int, ...], flat_axis: int | None) -> np.ndarray:
    reach = tuple(0 if axis == flat_axis else min(max(distances), size - 1) for axis, size in enumerate(shape))
    return _directions_within(reach, distances)


@cache
def _directions_within(reach: tuple[int, ...], distances: tuple[int, ...]) -> np.ndarray:
    """As (z, y, x), in PyRadiomics' order. The distance of an offset is its largest component."""
    offsets = product(*(range(own, -own - 1, -1) for own in reach))
    forward = [offset for offset in offsets if offset > (0, 0, 0) and max(map(abs, offset)) in distances]
    return np.array(forward, np.int64).reshape(-1, 3)
