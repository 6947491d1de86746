"""The features of a mask's shape. Its surface passes through the centres of the outer faces of its voxels."""

from functools import cache

import numpy as np

from harness.imaging.radiomics_engine import cubes
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.cube_triangles import TRIANGLES


def of_volume(inside: np.ndarray, spacing: np.ndarray) -> dict[str, float]:
    """The class `shape`. Both arguments are in (z, y, x) order."""
    padded = np.pad(inside, 1)
    area, volume = _area_and_volume(padded, spacing)
    least, minor, major = _axis_lengths(padded, spacing)
    longest, *in_planes = _diameters(padded, spacing, (None, 0, 1, 2))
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
        "Maximum3DDiameter": longest,
        "Maximum2DDiameterSlice": in_planes[0],
        "Maximum2DDiameterColumn": in_planes[1],
        "Maximum2DDiameterRow": in_planes[2],
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "LeastAxisLength": least,
        "Elongation": minor / major,
        "Flatness": least / major,
    }


def of_slice(inside: np.ndarray, spacing: np.ndarray, flat_axis: int) -> dict[str, float]:
    """The class `shape2D`, by marching squares. Pixels that meet only at a corner are not joined."""
    if inside.shape[flat_axis] > 1:
        raise ValueError(f"shape2D needs a mask of one slice, and this one has {inside.shape[flat_axis]}")
    padded, spacing = np.pad(inside.squeeze(flat_axis), 1), np.delete(spacing, flat_axis)
    squares = np.bincount(cubes.patterns(padded).ravel(), minlength=16)
    one, three, diagonal = squares[[1, 2, 4, 8]].sum(), squares[[7, 11, 13, 14]].sum(), squares[[6, 9]].sum()
    along = np.array([squares[[5, 10]].sum(), squares[[3, 12]].sum()])
    perimeter = (one + three + 2 * diagonal) * np.hypot(*spacing) / 2 + along @ spacing
    surface = (one / 8 + diagonal / 4 + along.sum() / 2 + three * 7 / 8 + squares[15]) * spacing.prod()
    minor, major = _axis_lengths(padded, spacing)
    sphericity = 2 * np.sqrt(np.pi * surface) / perimeter
    return {
        "MeshSurface": surface,
        "PixelSurface": np.count_nonzero(inside) * spacing.prod(),
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / surface,
        "Sphericity": sphericity,
        "SphericalDisproportion": 1 / sphericity,
        "MaximumDiameter": _diameters(padded, spacing, (None,))[0],
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "Elongation": minor / major,
    }


def _area_and_volume(padded: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """By marching cubes. Each pattern of eight voxels has fixed triangles, so the patterns need only be counted."""
    patterns = cubes.patterns(padded)
    cut = np.flatnonzero((patterns != 0) & (patterns != 255))
    found, places = patterns.ravel()[cut], np.unravel_index(cut, patterns.shape)
    pattern_of, triangles = _triangles()
    counts = np.bincount(found, minlength=256)[pattern_of]
    summed_places = np.column_stack([np.bincount(found, along, 256)[pattern_of] for along in places])
    return cubes.area_and_volume(triangles, spacing, counts, summed_places)


@cache
def _triangles() -> tuple[np.ndarray, np.ndarray]:
    """The pattern that each triangle belongs to, and its corners."""
    edges = [[int(digit, 12) for digit in word] for word in TRIANGLES.split()]
    pattern_of = np.repeat(np.arange(1, 255), [len(own) // 3 for own in edges])
    return pattern_of, cubes.EDGE_CENTRES[np.concatenate(edges).reshape(-1, 3)]


def _axis_lengths(padded: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Of the ellipsoid with the voxels' covariance, ascending."""
    points = np.argwhere(padded) * spacing
    points = (points - points.mean(axis=0)) / np.sqrt(len(points))
    return 4 * np.sqrt(np.linalg.eigvalsh(points.T @ points).clip(min=0))


def _diameters(padded: np.ndarray, spacing: np.ndarray, across: tuple[int | None, ...]) -> list[float]:
    """For each axis in `across`, the longest distance within a plane across it. None stands for the longest of all."""
    axes, half_steps = range(padded.ndim), np.eye(padded.ndim, dtype=int)
    vertices = np.vstack([2 * np.argwhere(np.diff(padded, axis=axis)) + half_steps[axis] for axis in axes])
    # A vertex between two others of a line ends no diameter.
    ends_line = [_line_ends(vertices, axis, 2 * max(padded.shape)) for axis in axes]
    points = vertices * (spacing / 2)
    points -= points.mean(axis=0)
    found = []
    for plane_axis in across:
        kept = np.flatnonzero(np.logical_and.reduce([ends_line[axis] for axis in axes if axis != plane_axis]))
        planes = np.zeros(len(kept), np.int64) if plane_axis is None else vertices[kept, plane_axis]
        own = np.zeros((len(kept), 3))
        own[:, : padded.ndim] = points[kept]
        if plane_axis is not None:
            own[:, plane_axis] = 0
        radii = np.sqrt((own**2).sum(axis=1))
        order = np.lexsort((-radii, planes))
        found.append(_longest(own[order], radii[order], planes[order]))
    return found


def _line_ends(vertices: np.ndarray, axis: int, size: int) -> np.ndarray:
    lines = np.delete(vertices, axis, axis=1) @ size ** np.arange(vertices.shape[1] - 1)
    along, first, last = vertices[:, axis], np.full(lines.max() + 1, size), np.zeros(lines.max() + 1, int)
    np.minimum.at(first, lines, along)
    np.maximum.at(last, lines, along)
    return (along == first[lines]) | (along == last[lines])


@compiled("(float64[:, ::1], float64[::1], int64[::1])")
def _longest(points: np.ndarray, radii: np.ndarray, planes: np.ndarray) -> float:
    """Between two points of a plane. They are sorted by plane, and then by falling distance from the origin."""
    longest = 0.0
    for i in range(len(points)):
        square = 0.0
        for j in range(i + 1, len(points)):
            if planes[j] != planes[i] or radii[i] + radii[j] < longest:
                break
            z, y, x = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            square = max(square, z * z + y * y + x * x)
        longest = max(longest, square**0.5)
    return longest
