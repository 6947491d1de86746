"""The geometry of marching cubes (Lorensen and Cline 1987). A cube's corners are the centres of eight voxels."""

from itertools import combinations, product

import numpy as np

CORNERS = np.array(list(product((0, 1), repeat=3)))
"""As (z, y, x). Corner `n` is bit `n` of a pattern."""
EDGES = [(a, b) for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1]
EDGE_CENTRES = CORNERS[EDGES].mean(axis=1)


def patterns(inside: np.ndarray) -> np.ndarray:
    """For each cube, or each square of a slice, a bit for each corner that is inside."""
    found = inside.view(np.uint8)
    for done, axis in enumerate(reversed(range(inside.ndim))):
        before = (slice(None),) * axis
        found = found[*before, :-1] + found[*before, 1:] * np.uint8(2 ** (2**done))
    return found


def area_and_volume(
    triangles: np.ndarray, spacing: np.ndarray, counts: np.ndarray, summed_places: np.ndarray
) -> tuple[float, float]:
    """Of a mesh in which each of `triangles` occurs `counts` times, in cubes whose indices add up to `summed_places`.

    The volume is the sum of the signed tetrahedra between the triangles and the origin.
    """
    first, second, third = triangles.transpose(1, 0, 2)
    normals = np.cross(second - first, third - first)
    area = counts @ np.linalg.norm(normals / spacing, axis=1) / 2
    volume = (normals * (counts[:, None] * first + summed_places)).sum() / 6
    return area * spacing.prod(), volume * spacing.prod()
