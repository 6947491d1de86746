"""ITK's cubic B-spline interpolation (Unser 1999) onto a parallel grid, as one matrix for each axis.

The new grid is given as `indices_by_axis`: its ascending continuous indices in the old grid, along z, y and x.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from harness.imaging.radiomics_engine.boxes import VoxelBox

_POLE = np.sqrt(3) - 2
"""The pole of the recursion that fits the spline. A voxel's effect shrinks by this factor, about 0.27, in each step."""
_GAIN = 6
"""The factor by which that recursion multiplies each voxel."""
_HORIZON = 18
"""ITK starts the recursion from this many voxels."""
_SAFETY_FACTOR = 100
"""`box_of_influence` includes voxels until their effect is this many times smaller than `least_share`."""
_KNOT_OFFSETS = np.arange(-1, 3)
"""A value comes from the coefficients of four voxels: two on each side of it."""
_KNOTS_ON_EACH_SIDE = 2


def box_of_influence(indices_by_axis: Sequence[np.ndarray], shape: Sequence[int], least_share: float) -> VoxelBox:
    """Gives the box of all voxels whose weight in some value on the new grid is more than `least_share`."""
    steps_to_fade = int(np.log(least_share / _SAFETY_FACTOR) / np.log(-_POLE))
    margin = steps_to_fade + _KNOTS_ON_EACH_SIDE
    return tuple(
        slice(max(int(indices[0]) - margin, 0), min(int(indices[-1]) + margin + 1, size))
        for indices, size in zip(indices_by_axis, shape, strict=True)
    )


def interpolate(voxels: np.ndarray, indices_by_axis: Sequence[np.ndarray]) -> np.ndarray:
    """Gives the values on the new grid, in double precision."""

    def growth(axis: int) -> float:
        return len(indices_by_axis[axis]) / voxels.shape[axis]

    values = voxels.astype(np.float64)
    for axis in sorted(range(voxels.ndim), key=growth):  # The axis that shrinks most leaves least work for the others.
        matrix = _interpolation_matrix(indices_by_axis[axis], voxels.shape[axis])
        values = _multiply_along(axis, matrix, values)
    return values


def _multiply_along(axis: int, matrix: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Multiplies each line of voxels along `axis` by `matrix`."""
    depth, height, width = voxels.shape
    if axis == 0:
        return (matrix @ voxels.reshape(depth, -1)).reshape(-1, height, width)
    if axis == 1:
        return matrix @ voxels
    return (voxels.reshape(-1, width) @ matrix.T).reshape(depth, height, -1)


def _interpolation_matrix(indices: np.ndarray, size: int) -> np.ndarray:
    """Gives the matrix that turns a line of `size` voxels into its values at these continuous indices."""
    knots = np.floor(indices).astype(int)[:, None] + _KNOT_OFFSETS
    distances = np.abs(indices[:, None] - knots)
    basis = np.where(distances < 1, 2 / 3 - distances**2 + distances**3 / 2, (2 - distances) ** 3 / 6)

    # Beyond its ends, the line is mirrored.
    period = max(2 * size - 2, 1)
    mirrored_knots = np.minimum(knots % period, -knots % period)
    return (basis[:, None] @ _coefficient_matrix(size)[mirrored_knots])[:, 0]


@lru_cache(maxsize=64)
def _coefficient_matrix(size: int) -> np.ndarray:
    """Gives the matrix that turns a line of voxels into its spline's coefficients.

    It is made by applying the spline's recursion to the rows of an identity matrix, forwards and then backwards.
    """
    if size == 1:
        return np.ones((1, 1))
    matrix = _GAIN * np.eye(size)
    matrix[0] = _first_row(size)
    for row in range(1, size):
        matrix[row] += _POLE * matrix[row - 1]
    matrix[-1] = _POLE / (_POLE**2 - 1) * (_POLE * matrix[-2] + matrix[-1])
    for row in range(size - 2, -1, -1):
        matrix[row] = _POLE * (matrix[row + 1] - matrix[row])
    return matrix


def _first_row(size: int) -> np.ndarray:
    """Gives each voxel's weight in the value from which the forward recursion starts."""
    voxel = np.arange(size)
    if size > _HORIZON:
        return _GAIN * _POLE**voxel * (voxel < _HORIZON)
    # A short line is mirrored for ever. The voxels at its two ends are their own mirror images.
    period = 2 * size - 2
    has_mirror_image = (voxel > 0) & (voxel < size - 1)
    mirrored_weights = _POLE ** (period - voxel) * has_mirror_image
    return _GAIN * (_POLE**voxel + mirrored_weights) / (1 - _POLE**period)
