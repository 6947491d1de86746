"""Writes harness/imaging/radiomics_engine/cube_triangles.py. It needs the extra `pyradiomics`.

In marching cubes, the surface cuts some of a cube's twelve edges, and those cuts form polygons. The method leaves open
how a polygon is divided into triangles, and the choice changes the area by about 0.1%. This script tries every way
for each pattern of inside corners, and keeps the first with the area and volume that PyRadiomics measures.
"""

import textwrap
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from radiomics import cShape

from harness.imaging.radiomics_engine import cubes

SPACINGS = np.array([[1.0, 1.37, 2.91], [2.3, 0.71, 1.13]])
CUBE_INDICES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
"""Each cube is measured at the origin, and one step from it along each axis."""
TOLERANCE = 1e-11
MOST_TRIANGLES = 5
"""No pattern needs more."""
TRIANGLE_CORNERS = 3
LINE_WIDTH = 120
HEADER = '''"""The triangles of marching cubes. This file is written by scripts/fit_cube_triangles.py.

There is a word for each pattern from 1 to 254. Each digit, in base 12, is one of `cubes.EDGES`. The centres of three
edges are the corners of a triangle.
"""
'''

EdgePolygon = list[int]
"""Its corners in order, each as the number of the cube's edge on which it lies."""
EdgeTriangles = list[tuple[int, int, int]]


class CubeMeasurement(NamedTuple):
    """What PyRadiomics measures for one cube, with one spacing and at one place."""

    spacing: np.ndarray
    cube_index: np.ndarray
    area_and_volume: np.ndarray


def measure_with_pyradiomics(pattern: int, spacing: np.ndarray, cube_index: np.ndarray) -> CubeMeasurement:
    """Measures one cube. To move it from the origin, a cube of its first face is put before it, and then subtracted."""
    corner_bits = (pattern >> np.arange(len(cubes.CORNERS))) & 1
    cube = corner_bits.reshape(2, 2, 2).astype(bool)
    moved = np.pad(cube, [(steps, 0) for steps in cube_index], "edge")
    area_and_volume = mesh_area_and_volume(moved, spacing)
    if cube_index.any():
        added_cube = moved[:2, :2, :2].copy()
        area_and_volume -= mesh_area_and_volume(added_cube, spacing)
    return CubeMeasurement(spacing, cube_index, area_and_volume)


def mesh_area_and_volume(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    area, volume, _ = cShape.calculate_coefficients(mask, spacing)
    return np.array([area, volume])


def agrees_with(measurement: CubeMeasurement, triangles: EdgeTriangles) -> bool:
    once_each = np.ones(len(triangles))
    ours = cubes.area_and_volume(cubes.EDGE_CENTRES[triangles], measurement.spacing, once_each, measurement.cube_index)
    return np.abs(ours - measurement.area_and_volume).max() < TOLERANCE


def cut_edges(pattern: int) -> list[int]:
    """Gives the edges that have one corner inside and one outside."""
    is_inside = [bool(pattern & (1 << corner)) for corner in range(len(cubes.CORNERS))]
    return [edge for edge, (start, end) in enumerate(cubes.EDGES) if is_inside[start] != is_inside[end]]


def polygon_sets(edges: list[int]) -> Iterator[list[EdgePolygon]]:
    """Yields every way to join the cut edges into closed polygons whose sides lie in the cube's faces."""
    if edges:
        yield from polygon_sets_starting_with(path=edges[:1], unused_edges=edges[1:])
    else:
        yield []


def polygon_sets_starting_with(path: EdgePolygon, unused_edges: list[int]) -> Iterator[list[EdgePolygon]]:
    """Yields the sets whose first polygon begins with `path`: first by closing it, and then by making it longer."""
    if len(path) >= TRIANGLE_CORNERS and share_a_face(path[-1], path[0]):
        for other_polygons in polygon_sets(unused_edges):
            yield [path, *other_polygons]
    for edge in unused_edges:
        if share_a_face(path[-1], edge):
            still_unused = [other for other in unused_edges if other != edge]
            yield from polygon_sets_starting_with([*path, edge], still_unused)


def share_a_face(first_edge: int, second_edge: int) -> bool:
    """Two edges lie in one face if, along some axis, both their centres are at 0 or both are at 1."""
    coordinate_pairs = zip(cubes.EDGE_CENTRES[first_edge], cubes.EDGE_CENTRES[second_edge], strict=True)
    return any(first == second and first in (0, 1) for first, second in coordinate_pairs)


def triangulations(polygon: EdgePolygon) -> Iterator[EdgeTriangles]:
    """Yields every way to divide a polygon. Its closing side makes a triangle with each other corner in turn."""
    if len(polygon) < TRIANGLE_CORNERS:
        yield []
    for apex in range(1, len(polygon) - 1):
        triangle = (polygon[0], polygon[apex], polygon[-1])
        for before, after in product(triangulations(polygon[: apex + 1]), triangulations(polygon[apex:])):
            yield [*before, triangle, *after]


def candidate_triangles(pattern: int) -> Iterator[EdgeTriangles]:
    edges = cut_edges(pattern)
    for polygons in polygon_sets(edges):
        triangle_count = len(edges) - 2 * len(polygons)  # A polygon has two triangles fewer than corners.
        if triangle_count > MOST_TRIANGLES:
            continue
        ways_by_polygon = [triangulations(polygon) for polygon in polygons]
        for triangles_by_polygon in product(*ways_by_polygon):
            yield list(chain.from_iterable(triangles_by_polygon))


def fit_triangles(pattern: int) -> EdgeTriangles:
    measurements = [
        measure_with_pyradiomics(pattern, spacing, cube_index)
        for spacing, cube_index in product(SPACINGS, CUBE_INDICES)
    ]
    for triangles in candidate_triangles(pattern):
        if all(agrees_with(measurement, triangles) for measurement in measurements):
            return triangles
    raise SystemExit(f"no triangles give PyRadiomics' values for pattern {pattern}")


def as_word(triangles: EdgeTriangles) -> str:
    """Writes each corner's edge as one digit: 0 to 9, a or b."""
    return "".join(f"{edge:x}" for edge in chain.from_iterable(triangles))


def main() -> None:
    words = [as_word(fit_triangles(pattern)) for pattern in cubes.CUT_PATTERNS]
    table = textwrap.fill(" ".join(words), LINE_WIDTH)
    target = Path(cubes.__file__).with_name("cube_triangles.py")
    target.write_text(f'{HEADER}\nTRIANGLES = """\n{table}\n"""\n')


if __name__ == "__main__":
    main()
