"""Finds the longest distance between two vertices of a mask's surface, without trying every pair."""

import numpy as np

from harness.imaging.radiomics_engine.compiled import compiled


class SurfaceVertices:
    """The centres of the faces between a mask's voxels and the outside. The mask may be a volume or a slice."""

    def __init__(self, padded_mask: np.ndarray, spacing: np.ndarray) -> None:
        """Finds the vertices of `padded_mask`, which must have an empty border."""
        self._dimensions = padded_mask.ndim
        self._indices = _face_centres(padded_mask)
        self._points_mm = self._indices * (spacing / 2)
        self._points_mm -= self._points_mm.mean(axis=0)
        index_limit = 2 * max(padded_mask.shape)
        self._is_end_by_axis = [_is_end_of_line(self._indices, axis, index_limit) for axis in range(self._dimensions)]

    def diameter(self, fixed_axis: int | None = None) -> float:
        """Gives the longest distance in mm. With `fixed_axis`, both vertices must have the same index along it."""
        # A vertex between two others of a line cannot be the end of a diameter.
        is_end_by_axis = [is_end for axis, is_end in enumerate(self._is_end_by_axis) if axis != fixed_axis]
        candidates = np.flatnonzero(np.logical_and.reduce(is_end_by_axis))

        points = np.zeros((len(candidates), 3))  # For a slice, the last coordinate stays 0.
        points[:, : self._dimensions] = self._points_mm[candidates]
        if fixed_axis is None:
            planes = np.zeros(len(candidates), np.int64)
        else:
            planes = self._indices[candidates, fixed_axis]
            points[:, fixed_axis] = 0
        radii = np.sqrt((points**2).sum(axis=1))
        order = np.lexsort((-radii, planes))
        return _longest_distance(points[order], radii[order], planes[order])


def _face_centres(padded_mask: np.ndarray) -> np.ndarray:
    """Gives the vertices' indices in half voxels, so that they are whole numbers."""
    centres_by_axis = []
    for axis in range(padded_mask.ndim):
        voxels_before_a_face = np.argwhere(np.diff(padded_mask, axis=axis))
        centres = 2 * voxels_before_a_face
        centres[:, axis] += 1
        centres_by_axis.append(centres)
    return np.vstack(centres_by_axis)


def _is_end_of_line(indices: np.ndarray, axis: int, index_limit: int) -> np.ndarray:
    """Says for each vertex whether it is the first or the last on its line along `axis`."""
    # A line is numbered by its other indices, which are read as the digits of one number.
    other_indices = np.delete(indices, axis, axis=1)
    line_of_vertex = other_indices @ index_limit ** np.arange(other_indices.shape[1])
    line_count = line_of_vertex.max() + 1

    index_on_line = indices[:, axis]
    first_on_line = np.full(line_count, index_limit)
    last_on_line = np.zeros(line_count, int)
    np.minimum.at(first_on_line, line_of_vertex, index_on_line)
    np.maximum.at(last_on_line, line_of_vertex, index_on_line)
    return (index_on_line == first_on_line[line_of_vertex]) | (index_on_line == last_on_line[line_of_vertex])


@compiled("(float64[:, ::1], float64[::1], int64[::1])")
def _longest_distance(points: np.ndarray, radii: np.ndarray, planes: np.ndarray) -> float:
    """Gives the longest distance between two (z, y, x) points of the same plane.

    The points are sorted by plane, and then by falling radius: their distance from the origin. Two points are no
    farther apart than the sum of their radii, so the search for a point's partner can end early.
    """
    longest = 0.0
    for point in range(len(points)):
        longest_squared = 0.0
        for partner in range(point + 1, len(points)):
            if planes[partner] != planes[point] or radii[point] + radii[partner] < longest:
                break
            z = points[point, 0] - points[partner, 0]
            y = points[point, 1] - points[partner, 1]
            x = points[point, 2] - points[partner, 2]
            longest_squared = max(longest_squared, z * z + y * y + x * x)
        longest = max(longest, longest_squared**0.5)
    return longest
