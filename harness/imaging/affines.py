"""Arithmetic on the 4×4 matrices that lead from (x, y, z) indices to millimetres. It needs no imaging library."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

MAX_LEAN = 0.01
"""The cosine between two axes up to which they count as at right angles."""
SAME_PLACE_VOXELS = 0.5
"""Two positions that are closer than this count as the same."""
SPACING_TOLERANCE = 0.002
"""Two voxel sizes that differ by no more than this share count as the same."""

# A voxel reaches half a step from its centre. These limits are a little wider, to allow for rounding.
_LOWEST_INDEX_INSIDE = -0.501
_SIZE_MINUS_HIGHEST_INDEX_INSIDE = 0.499


def apply(affine: ArrayLike, points: ArrayLike) -> np.ndarray:
    """Transforms points, given as one (x, y, z) row each."""
    matrix = np.asarray(affine)
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def spacing(affine: ArrayLike) -> np.ndarray:
    """The size of a voxel along x, y and z, in millimetres."""
    return np.linalg.norm(np.asarray(affine)[:3, :3], axis=0)


def spacing_text(affine: ArrayLike) -> str:
    """The spacing for a message, such as `0.7 × 0.7 × 5 mm`."""
    sizes = " × ".join(f"{size_mm:.3g}" for size_mm in spacing(affine))
    return f"{sizes} mm"


def same_spacing(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether the two have voxels of the same size, apart from rounding."""
    return bool(np.allclose(spacing(first), spacing(second), rtol=SPACING_TOLERANCE, atol=0))


def unit_axes(affine: ArrayLike) -> np.ndarray:
    """The directions of the x, y and z axes, as columns of length 1."""
    return np.asarray(affine)[:3, :3] / spacing(affine)


def lean(affine: ArrayLike) -> float:
    """The largest cosine between two axes: 0 if they are at right angles, more after a gantry tilt."""
    axes = unit_axes(affine)
    return float(np.abs(axes.T @ axes - np.eye(3)).max())


def axis_cosines(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The cosine between each axis of the first (rows) and each axis of the second (columns)."""
    return unit_axes(first).T @ unit_axes(second)


def axes_differ(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether an axis differs by over 45° between the two, as it does when axes are flipped or swapped."""
    cosine_of_each_axis = np.diag(axis_cosines(first, second))
    return bool((cosine_of_each_axis < np.cos(np.pi / 4)).any())


def corners(size: Sequence[int]) -> np.ndarray:
    """The indices of a volume's eight corner voxels."""
    first_and_last = [(0, length - 1) for length in size]
    return np.array(list(product(*first_and_last)))


def same_grid(first: ArrayLike, second: ArrayLike, size: Sequence[int]) -> bool:
    """Whether the two put every voxel of a volume of this size in the same place, apart from rounding."""
    second_to_first = np.linalg.solve(np.asarray(first, float), np.asarray(second, float))
    corner_shifts = apply(second_to_first, corners(size)) - corners(size)
    return same_spacing(first, second) and bool(np.abs(corner_shifts).max() < SAME_PLACE_VOXELS)


def is_inside(indices: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """For each row of indices, whether it lies in a volume of this size. Indices may have fractions."""
    highest_index = np.array(size) - _SIZE_MINUS_HIGHEST_INDEX_INSIDE
    return ((indices >= _LOWEST_INDEX_INSIDE) & (indices <= highest_index)).all(axis=1)


def is_at_origin(affine: ArrayLike) -> bool:
    """Whether the first voxel lies at exactly (0, 0, 0)."""
    return not np.asarray(affine)[:3, 3].any()


def is_default(affine: ArrayLike) -> bool:
    """Whether it has voxels of 1 mm at the origin, as an array that was saved without its geometry has."""
    return bool(np.allclose(np.abs(np.asarray(affine)), np.eye(4)))
