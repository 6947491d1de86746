"""Arithmetic on the 4×4 matrices that lead from (x, y, z) indices to millimetres. It needs no imaging library."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

MAX_LEAN = 0.01
"""The cosine between two axes up to which they count as at right angles."""
SAME_PLACE_VOXELS = 0.5
SAME_SPACING = 0.002


def apply(affine: ArrayLike, points: ArrayLike) -> np.ndarray:
    """Transforms points, given as one (x, y, z) row each."""
    matrix = np.asarray(affine)
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def spacing(affine: ArrayLike) -> np.ndarray:
    """The size of a voxel along x, y and z, in millimetres."""
    return np.linalg.norm(np.asarray(affine)[:3, :3], axis=0)


def spacing_text(affine: ArrayLike) -> str:
    """The spacing for a message, such as `0.7 × 0.7 × 5 mm`."""
    return f"{' × '.join(f'{step:.3g}' for step in spacing(affine))} mm"


def same_spacing(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether the two have voxels of the same size, apart from rounding."""
    return bool(np.allclose(spacing(first), spacing(second), rtol=SAME_SPACING, atol=0))


def lean(affine: ArrayLike) -> float:
    """The largest cosine between two axes: 0 if they are at right angles, more after a gantry tilt."""
    axes = np.asarray(affine)[:3, :3] / spacing(affine)
    return float(np.abs(axes.T @ axes - np.eye(3)).max())


def axis_cosines(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The cosine between each axis of the first (rows) and each axis of the second (columns)."""
    first_axes, second_axes = (np.asarray(affine)[:3, :3] / spacing(affine) for affine in (first, second))
    return first_axes.T @ second_axes


def is_turned(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether an axis of the one is flipped in the other, or has changed places."""
    return bool((np.diag(axis_cosines(first, second)) < np.cos(np.pi / 4)).any())


def corners(size: Sequence[int]) -> np.ndarray:
    """The indices of a volume's eight corner voxels."""
    return np.array(list(product(*((0, n - 1) for n in size))))


def same_grid(first: ArrayLike, second: ArrayLike, size: Sequence[int]) -> bool:
    """Whether the two put every voxel in the same place, but for rounding."""
    moved = apply(np.linalg.solve(np.asarray(first, float), np.asarray(second, float)), corners(size)) - corners(size)
    return same_spacing(first, second) and bool(np.abs(moved).max() < SAME_PLACE_VOXELS)


def is_inside(indices: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """For each row of indices, whether it lies in a volume of this size. Indices may have fractions."""
    return ((indices >= -0.501) & (indices <= np.array(size) - 0.499)).all(axis=1)


def is_at_origin(affine: ArrayLike) -> bool:
    """Whether the first voxel lies at exactly (0, 0, 0)."""
    return not np.asarray(affine)[:3, 3].any()


def is_bare(affine: ArrayLike) -> bool:
    """Voxels of 1 mm at the origin, which an array gets when it is saved without its geometry."""
    return bool(np.allclose(np.abs(np.asarray(affine)), np.eye(4)))
