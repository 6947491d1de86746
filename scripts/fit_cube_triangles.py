"""Writes harness/imaging/radiomics_engine/cube_triangles.py. It needs the extra `pyradiomics`.

Marching cubes leaves open how a polygon is cut into triangles, and the choice changes the area by about 0.1%.
This tries every way for each pattern, and keeps the first with the area and volume that PyRadiomics measures.
"""

import textwrap
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path

import numpy as np
from radiomics import cShape

from harness.imaging.radiomics_engine import cubes

SPACINGS = np.array([[1.0, 1.37, 2.91], [2.3, 0.71, 1.13]])
PLACES = np.vstack([np.zeros(3, int), np.eye(3, dtype=int)])
HEADER = '''"""Written by scripts/fit_cube_triangles.py.

A word for each pattern from 1 to 254. Each digit, in base 12, is one of `cubes.EDGES`, and three make a triangle.
"""
'''
Triangles = list[tuple[int, ...]]


def measured(pattern: int, spacing: np.ndarray, place: np.ndarray) -> np.ndarray:
    """PyRadiomics' area and volume of one cube. To move the cube, its first face is repeated and then taken off."""
    cube = (pattern >> np.arange(8) & 1).reshape(2, 2, 2).astype(bool)
    moved = np.pad(cube, [(step, 0) for step in place], "edge")
    whole = np.array(cShape.calculate_coefficients(moved, spacing)[:2])
    if not place.any():
        return whole
    return whole - cShape.calculate_coefficients(moved[:2, :2, :2].copy(), spacing)[:2]


def ours(triangles: Triangles, spacing: np.ndarray, place: np.ndarray) -> tuple[float, float]:
    return cubes.area_and_volume(cubes.EDGE_CENTRES[triangles], spacing, np.ones(len(triangles)), place)


def polygon_sets(edges: list[int]) -> Iterator[list[list[int]]]:
    """Every way to join the cut edges into closed polygons whose sides lie in the cube's faces."""

    def extended(path: list[int], rest: list[int]) -> Iterator[list[list[int]]]:
        if len(path) > 2 and share_a_face(path[-1], path[0]):
            yield from ([path, *others] for others in polygon_sets(rest))
        for edge in rest:
            if share_a_face(path[-1], edge):
                yield from extended([*path, edge], [other for other in rest if other != edge])

    yield from extended(edges[:1], edges[1:]) if edges else [[]]


def share_a_face(first: int, second: int) -> bool:
    return any(a == b != 0.5 for a, b in zip(cubes.EDGE_CENTRES[first], cubes.EDGE_CENTRES[second], strict=True))


def triangulations(polygon: list[int]) -> Iterator[Triangles]:
    if len(polygon) < 3:
        yield []
    for apex in range(1, len(polygon) - 1):
        for left, right in product(triangulations(polygon[: apex + 1]), triangulations(polygon[apex:])):
            yield [*left, (polygon[0], polygon[apex], polygon[-1]), *right]


def fitted(pattern: int) -> Triangles:
    cut = [index for index, (a, b) in enumerate(cubes.EDGES) if (pattern >> a ^ pattern >> b) & 1]
    trials = [(spacing, place, measured(pattern, spacing, place)) for spacing, place in product(SPACINGS, PLACES)]
    for polygons in polygon_sets(cut):
        if len(cut) - 2 * len(polygons) <= 5:  # No pattern needs more triangles.
            for parts in product(*map(triangulations, polygons)):
                triangles = list(chain(*parts))
                if all(np.abs(ours(triangles, *trial) - wanted).max() < 1e-11 for *trial, wanted in trials):
                    return triangles
    raise SystemExit(f"no triangles give PyRadiomics' values for pattern {pattern}")


if __name__ == "__main__":
    words = ("".join(f"{edge:x}" for edge in chain(*fitted(pattern))) for pattern in range(1, 255))
    table = textwrap.fill(" ".join(words), 120)
    Path(cubes.__file__).with_name("cube_triangles.py").write_text(f'{HEADER}\nTRIANGLES = """\n{table}\n"""\n')
