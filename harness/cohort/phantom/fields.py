"""Soft shapes and smooth noise on a grid. Points are (x, y, z) in LPS millimetres; arrays are [z, y, x].

A shape is described by its depth: how many millimetres each point lies below its surface, negative outside.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Float64Array = NDArray[np.float64]
"""The phantom is computed in double precision, since in single precision some voxels differ between processors.

The samples are shuffled by a hash of the voxels, so one different voxel would change the inner folds and the AUCs.
"""
Points = tuple[Float64Array, Float64Array, Float64Array]
"""x, y and z, shaped to broadcast against each other."""
IndexBox = tuple[slice, ...]
"""A part of an array, as slices along z, y and x."""

WHOLE_GRID: IndexBox = (slice(None), slice(None), slice(None))
SMALLEST_WEIGHT = 1e-6
"""Smaller weights of a Gaussian kernel are set to 0, since subnormal numbers are slow."""


@dataclass(frozen=True)
class PhantomGrid:
    """An axial grid centred on the origin. `size` and `spacing` are along x, y and z."""

    size: tuple[int, int, int]
    spacing: tuple[float, float, float]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array on this grid."""
        return self.size[::-1]

    @property
    def origin(self) -> list[float]:
        """The centre of the first voxel."""
        return [-(length - 1) * step / 2 for length, step in zip(self.size, self.spacing, strict=True)]

    def points(self, box: IndexBox = WHOLE_GRID) -> Points:
        """The centres of the voxels in the box."""
        x, y, z = (
            start + step * np.arange(length, dtype=float)
            for start, step, length in zip(self.origin, self.spacing, self.size, strict=True)
        )
        z_slice, y_slice, x_slice = box
        return x[None, None, x_slice], y[None, y_slice, None], z[z_slice, None, None]

    def box(self, low: ArrayLike, high: ArrayLike) -> IndexBox:
        """The voxels between two corners, so that small things are drawn at a small cost."""
        starts = self._first_index_from(low)
        stops = self._first_index_from(high)
        return tuple(slice(start, stop) for start, stop in zip(starts[::-1], stops[::-1], strict=True))

    def _first_index_from(self, point: ArrayLike) -> np.ndarray:
        """Along x, y and z, the index of the first voxel that does not lie before the point."""
        return np.ceil((np.asarray(point) - self.origin) / self.spacing).astype(int).clip(0)


def offsets(points: Points, centre: ArrayLike) -> Points:
    """The points, measured from `centre`."""
    x, y, z = points
    centre_x, centre_y, centre_z = np.asarray(centre, float)
    return x - centre_x, y - centre_y, z - centre_z


def ellipsoid_depth(points: Points, centre: ArrayLike, radii: ArrayLike) -> Float64Array:
    """The approximate depth of the points in an ellipsoid. An infinite radius makes a cylinder."""
    radii_mm = np.asarray(radii, float)
    squares = [
        (offset / radius) ** 2
        for offset, radius in zip(offsets(points, centre), radii_mm, strict=True)
        if np.isfinite(radius)
    ]
    return (1 - np.sqrt(sum(squares))) * radii_mm.min()


def fraction_inside(depth: Float64Array, edge_width: float = 2.0) -> Float64Array:
    """The fraction of each voxel that lies inside a shape. It rises from 0 to 1 over `edge_width` of depth."""
    return np.clip(depth / edge_width + 0.5, 0, 1)


def smooth_noise(random: np.random.Generator, points: Points, scale_mm: float) -> Float64Array:
    """A Gaussian random field of variance 1, with blobs about `scale_mm` across.

    White noise is drawn on a coarse lattice of knots, and is then spread onto the points, one axis at a time.
    """
    x, y, z = points
    kernels = [_knot_weights(coordinates.ravel(), scale_mm) for coordinates in (z, y, x)]
    knot_counts = [kernel.shape[1] for kernel in kernels]
    noise = random.standard_normal(knot_counts, dtype=np.float32).astype(float)
    for kernel in kernels:
        noise = np.tensordot(noise, kernel, axes=(0, 1))  # expands the first axis and moves it last
    return noise


def _knot_weights(coordinates: Float64Array, scale_mm: float) -> Float64Array:
    """Gaussian weights [coordinate, knot] for knots that are `scale_mm` apart. They keep the variance at 1."""
    knots = np.arange(coordinates[0] - scale_mm, coordinates[-1] + 2 * scale_mm, scale_mm)
    weights = np.exp(-(((coordinates[:, None] - knots) / scale_mm) ** 2))
    weights[weights < SMALLEST_WEIGHT] = 0
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def random_directions(random: np.random.Generator, count: int) -> Float64Array:
    """Draws unit vectors uniformly from the sphere, one in each row."""
    vectors = random.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
