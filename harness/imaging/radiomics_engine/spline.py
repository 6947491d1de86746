"""ITK's cubic B-spline interpolation (Unser 1999) onto a parallel grid, as one matrix for each axis."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from harness.imaging.radiomics_engine.boxes import VoxelBox

POLE = np.sqrt(3) - 2
HORIZON = 18
"""ITK starts its recursion from so many voxels."""


def reach(coordinates: Sequence[np.ndarray], shape: Sequence[int], share: float) -> VoxelBox:
    """The voxels with more than that `share` in the values at these continuous indices, which ascend on each axis."""
    halo = int(np.log(share / 100) / np.log(-POLE))  # A voxel's effect shrinks by 0.27 a step.
    return tuple(
        slice(max(int(own[0]) - halo - 2, 0), min(int(own[-1]) + halo + 3, size))
        for own, size in zip(coordinates, shape, strict=True)
    )


def interpolated(voxels: np.ndarray, coordinates: Sequence[np.ndarray]) -> np.ndarray:
    """The values at every combination of the z, y and x `coordinates`, in double precision."""
    values = voxels.astype(np.float64)
    for axis in sorted(range(3), key=lambda axis: len(coordinates[axis]) / voxels.shape[axis]):
        values = _along(axis, _weights(coordinates[axis], voxels.shape[axis]), values)
    return values


def _along(axis: int, matrix: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Multiplies each line of voxels along `axis` by `matrix`."""
    depth, height, width = voxels.shape
    if axis == 0:
        return (matrix @ voxels.reshape(depth, -1)).reshape(-1, height, width)
    return matrix @ voxels if axis == 1 else (voxels.reshape(-1, width) @ matrix.T).reshape(depth, height, -1)


def _weights(coordinates: np.ndarray, size: int) -> np.ndarray:
    knots = np.floor(coordinates).astype(int)[:, None] + np.arange(-1, 3)
    distances = np.abs(coordinates[:, None] - knots)
    basis = np.where(distances < 1, 2 / 3 - distances**2 + distances**3 / 2, (2 - distances) ** 3 / 6)
    period = max(2 * size - 2, 1)
    mirrored = np.minimum(knots % period, -knots % period)
    return (basis[:, None] @ _coefficients(size)[mirrored])[:, 0]


@lru_cache(maxsize=64)
def _coefficients(size: int) -> np.ndarray:
    """From a line's voxels to its spline's coefficients: a recursion forwards, and one backwards."""
    if size == 1:
        return np.ones((1, 1))
    rows, index = 6 * np.eye(size), np.arange(size)
    if size > HORIZON:
        rows[0] = 6 * POLE**index * (index < HORIZON)
    else:
        mirror = POLE ** (2 * size - 2 - index) * (index % (size - 1) > 0)
        rows[0] = 6 * (POLE**index + mirror) / (1 - POLE ** (2 * size - 2))
    for row in range(1, size):
        rows[row] += POLE * rows[row - 1]
    rows[-1] = POLE / (POLE**2 - 1) * (POLE * rows[-2] + rows[-1])
    for row in range(size - 2, -1, -1):
        rows[row] = POLE * (rows[row + 1] - rows[row])
    return rows
