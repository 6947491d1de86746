"""Soft shapes and smooth noise on a grid. Points are (x, y, z) in LPS millimetres; arrays are [z, y, x]."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Double precision: in single, each processor's kernels round some voxels their own way. The samples are shuffled by
# a hash of the voxels, so one such voxel gives other inner folds and other AUCs.
Field = NDArray[np.float64]
Points = tuple[Field, Field, Field]  # x, y and z, shaped to broadcast against each other
IndexBox = tuple[slice, ...]


@dataclass(frozen=True)
class PhantomGrid:
    """An axial grid centred on the origin."""

    size: tuple[int, int, int]
    spacing: tuple[float, float, float]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def origin(self) -> list[float]:
        return [-(n - 1) * step / 2 for n, step in zip(self.size, self.spacing, strict=True)]

    def points(self, box: IndexBox = (slice(None),) * 3) -> Points:
        x, y, z = (
            start + step * np.arange(n, dtype=float)
            for start, step, n in zip(self.origin, self.spacing, self.size, strict=True)
        )
        return x[None, None, box[2]], y[None, box[1], None], z[box[0], None, None]

    def box(self, low: ArrayLike, high: ArrayLike) -> IndexBox:
        """The voxels between two corners, so that small things are drawn at a small cost."""
        first, last = (
            np.ceil((np.asarray(corner) - self.origin) / self.spacing).astype(int).clip(0) for corner in (low, high)
        )
        return tuple(slice(a, b) for a, b in zip(first[::-1], last[::-1], strict=True))


def offsets(points: Points, centre: ArrayLike) -> Points:
    x, y, z = (axis - at for axis, at in zip(points, np.asarray(centre, float), strict=True))
    return x, y, z


def ellipsoid(points: Points, centre: ArrayLike, radii: ArrayLike) -> Field:
    """Approximate depth in mm below the surface, negative outside. An infinite radius makes a cylinder."""
    axes = np.asarray(radii, float)
    terms = ((d / r) ** 2 for d, r in zip(offsets(points, centre), axes, strict=True) if np.isfinite(r))
    return (1 - np.sqrt(sum(terms))) * axes.min()


def inside(depth: Field, edge: float = 2.0) -> Field:
    """The fraction of a voxel inside a surface: partial volume over `edge` mm."""
    return np.clip(depth / edge + 0.5, 0, 1)


def smooth_noise(random: np.random.Generator, points: Points, scale: float) -> Field:
    """A Gaussian field of variance 1 with blobs about `scale` mm across."""
    kernels = []
    for axis in points:
        at = axis.ravel()
        knots = np.arange(at[0] - scale, at[-1] + 2 * scale, scale)
        kernel = np.exp(-(((at[:, None] - knots) / scale) ** 2))
        kernel[kernel < 1e-6] = 0  # subnormal numbers are slow
        kernels.append(kernel / np.linalg.norm(kernel, axis=1, keepdims=True))
    field = random.standard_normal([kernel.shape[1] for kernel in kernels[::-1]], dtype=np.float32).astype(float)
    for kernel in kernels[::-1]:
        field = np.tensordot(field, kernel, axes=(0, 1))  # expands the first axis and moves it last
    return field


def directions(random: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Unit vectors, uniform on the sphere."""
    vectors = random.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
