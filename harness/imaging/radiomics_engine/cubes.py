"""The geometry of marching cubes (Lorensen and Cline 1987).

A cube's corners are the centres of eight voxels. Its *pattern* is a number with a bit for each corner that is inside
the mask. The surface cuts each edge between an inside and an outside corner, at its centre.
"""

from itertools import combinations, product

import numpy as np

CORNERS = np.array(list(product((0, 1), repeat=3)))
"""The (z, y, x) offsets of a cube's eight corners. Corner `n` is bit `n` of a pattern."""
EDGES = [(first, second) for first, second in combinations(range(len(CORNERS)), 2) if (first ^ second).bit_count() == 1]
"""The twelve pairs of corners that differ along one axis only."""
EDGE_CENTRES = CORNERS[EDGES].mean(axis=1)

PATTERN_COUNT = 2 ** len(CORNERS)
ALL_OUTSIDE = 0
ALL_INSIDE = PATTERN_COUNT - 1
CUT_PATTERNS = range(ALL_OUTSIDE + 1, ALL_INSIDE)
"""The patterns of the cubes that the surface passes through."""


def patterns(inside: np.ndarray) -> np.ndarray:
    """Gives the pattern of each cube of a volume, or of each square of a slice."""
    # Join neighbours along one axis after another: voxels into edges, edges into squares, and squares into cubes.
    joined = inside.view(np.uint8)
    corner_count = 1
    for axis in reversed(range(inside.ndim)):
        earlier_axes = (slice(None),) * axis
        near_side = joined[*earlier_axes, :-1]
        far_side = joined[*earlier_axes, 1:]
        joined = near_side + far_side * np.uint8(2**corner_count)
        corner_count *= 2
    return joined


def area_and_volume(
    triangles: np.ndarray, spacing: np.ndarray, counts: np.ndarray, summed_cube_indices: np.ndarray
) -> tuple[float, float]:
    """Measures a mesh in which each of the `triangles` occurs in as many cubes as `counts` says.

    `triangles` is indexed by (triangle, corner, axis), and lies in the cube at the origin. `summed_cube_indices` has
    for each triangle the sum of the (z, y, x) indices of its cubes. The volume is the sum of the signed tetrahedra
    between the triangles and the origin.
    """
    first_corners, second_corners, third_corners = triangles.transpose(1, 0, 2)
    normals = np.cross(second_corners - first_corners, third_corners - first_corners)
    summed_first_corners = counts[:, None] * first_corners + summed_cube_indices
    voxel_volume = spacing.prod()
    area = counts @ np.linalg.norm(normals / spacing, axis=1) / 2 * voxel_volume
    volume = (normals * summed_first_corners).sum() / 6 * voxel_volume
    return area, volume
