"""The features of a mask's shape. Its surface passes through the centres of the outer faces of its voxels.

`inside` is the mask as booleans, and `padded` is the same with an empty border. These arrays and `spacing` are in
(z, y, x) order.
"""

from functools import cache

import numpy as np

from harness.imaging.radiomics_engine import cubes
from harness.imaging.radiomics_engine.cube_triangles import TRIANGLES
from harness.imaging.radiomics_engine.diameters import SurfaceVertices

_Z_AXIS = 0
_Y_AXIS = 1
_X_AXIS = 2

# The patterns of a square of four pixels, by which of them are inside. The two low bits are its first row.
_SQUARE_PATTERN_COUNT = 16
_ONE_CORNER = [0b0001, 0b0010, 0b0100, 0b1000]
_THREE_CORNERS = [0b0111, 0b1011, 0b1101, 0b1110]
_OPPOSITE_CORNERS = [0b0110, 0b1001]
_ONE_COLUMN = [0b0101, 0b1010]
_ONE_ROW = [0b0011, 0b1100]
_ALL_CORNERS = 0b1111


def of_volume(inside: np.ndarray, spacing: np.ndarray) -> dict[str, float]:
    """Gives the features of the class `shape`."""
    padded = np.pad(inside, 1)
    area, volume = _area_and_volume(padded, spacing)
    least_axis, minor_axis, major_axis = _axis_lengths(padded, spacing)
    vertices = SurfaceVertices(padded, spacing)
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    return {
        "MeshVolume": volume,
        "VoxelVolume": np.count_nonzero(inside) * spacing.prod(),
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "Sphericity": sphericity,
        "Compactness1": volume / np.sqrt(np.pi * area**3),
        "Compactness2": sphericity**3,
        "SphericalDisproportion": 1 / sphericity,
        "Maximum3DDiameter": vertices.diameter(),
        "Maximum2DDiameterSlice": vertices.diameter(fixed_axis=_Z_AXIS),
        "Maximum2DDiameterColumn": vertices.diameter(fixed_axis=_Y_AXIS),
        "Maximum2DDiameterRow": vertices.diameter(fixed_axis=_X_AXIS),
        "MajorAxisLength": major_axis,
        "MinorAxisLength": minor_axis,
        "LeastAxisLength": least_axis,
        "Elongation": minor_axis / major_axis,
        "Flatness": least_axis / major_axis,
    }


def of_slice(inside: np.ndarray, spacing: np.ndarray, flat_axis: int) -> dict[str, float]:
    """Gives the features of the class `shape2D`, for a mask that is one voxel thick along `flat_axis`."""
    if inside.shape[flat_axis] > 1:
        raise ValueError(f"shape2D needs a mask of one slice, and this one has {inside.shape[flat_axis]}")
    padded = np.pad(inside.squeeze(flat_axis), 1)
    pixel_spacing = np.delete(spacing, flat_axis)
    perimeter, surface = _perimeter_and_surface(padded, pixel_spacing)
    minor_axis, major_axis = _axis_lengths(padded, pixel_spacing)
    sphericity = 2 * np.sqrt(np.pi * surface) / perimeter
    return {
        "MeshSurface": surface,
        "PixelSurface": np.count_nonzero(inside) * pixel_spacing.prod(),
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / surface,
        "Sphericity": sphericity,
        "SphericalDisproportion": 1 / sphericity,
        "MaximumDiameter": SurfaceVertices(padded, pixel_spacing).diameter(),
        "MajorAxisLength": major_axis,
        "MinorAxisLength": minor_axis,
        "Elongation": minor_axis / major_axis,
    }


def _perimeter_and_surface(padded: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Measures a slice by marching squares. Pixels that meet only at a corner are not joined."""
    squares_by_pattern = np.bincount(cubes.patterns(padded).ravel(), minlength=_SQUARE_PATTERN_COUNT)
    with_one = squares_by_pattern[_ONE_CORNER].sum()
    with_three = squares_by_pattern[_THREE_CORNERS].sum()
    with_opposite = squares_by_pattern[_OPPOSITE_CORNERS].sum()
    with_all = squares_by_pattern[_ALL_CORNERS]
    halved_along_axis = np.array([squares_by_pattern[_ONE_COLUMN].sum(), squares_by_pattern[_ONE_ROW].sum()])

    # A cut across a corner is half as long as the square's diagonal, and takes off an eighth of its surface.
    corner_cuts = with_one + with_three + 2 * with_opposite
    perimeter = corner_cuts * np.hypot(*spacing) / 2 + halved_along_axis @ spacing
    surface_in_pixels = with_one / 8 + with_opposite / 4 + halved_along_axis.sum() / 2 + with_three * 7 / 8 + with_all
    return perimeter, surface_in_pixels * spacing.prod()


def _area_and_volume(padded: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Measures a volume by marching cubes.

    Each pattern of eight voxels has fixed triangles. So no mesh is built: it is enough to count the cubes of each
    pattern, and to add up where they lie.
    """
    patterns = cubes.patterns(padded)
    cut_cubes = np.flatnonzero((patterns != cubes.ALL_OUTSIDE) & (patterns != cubes.ALL_INSIDE))
    cut_patterns = patterns.ravel()[cut_cubes]
    cubes_by_pattern = np.bincount(cut_patterns, minlength=cubes.PATTERN_COUNT)
    summed_indices_by_pattern = np.column_stack(
        [
            np.bincount(cut_patterns, weights=indices_along_axis, minlength=cubes.PATTERN_COUNT)
            for indices_along_axis in np.unravel_index(cut_cubes, patterns.shape)
        ]
    )
    pattern_of_triangle, triangles = _triangle_table()
    return cubes.area_and_volume(
        triangles, spacing, cubes_by_pattern[pattern_of_triangle], summed_indices_by_pattern[pattern_of_triangle]
    )


@cache
def _triangle_table() -> tuple[np.ndarray, np.ndarray]:
    """Gives the pattern that each triangle belongs to, and the triangle's three corners in its cube."""
    pattern_of_triangle: list[int] = []
    edges: list[int] = []
    for pattern, word in zip(cubes.CUT_PATTERNS, TRIANGLES.split(), strict=True):
        # Each digit is one of the cube's edges, and three make a triangle.
        edges += [int(digit, base=len(cubes.EDGES)) for digit in word]
        pattern_of_triangle += [pattern] * (len(word) // 3)
    return np.array(pattern_of_triangle), cubes.EDGE_CENTRES[np.reshape(edges, (-1, 3))]


def _axis_lengths(padded: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Gives the axes of the ellipsoid that has the covariance of the voxels' positions, shortest first."""
    points = np.argwhere(padded) * spacing
    scaled_offsets = (points - points.mean(axis=0)) / np.sqrt(len(points))
    covariance = scaled_offsets.T @ scaled_offsets
    variances = np.linalg.eigvalsh(covariance).clip(min=0)
    return 4 * np.sqrt(variances)
