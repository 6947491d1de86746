"""Fills the contours of an RTSTRUCT: a voxel belongs to the mask if its centre is inside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.path import Path as Polygon

from harness.errors import InputError
from harness.imaging import affines
from harness.imaging.formats.sources import MAX_SHARE_OUTSIDE

MAX_SLICES_OFF_PLANE = 0.2
"""How far a contour's corner may lie from its slice, in steps between slices."""
MAX_WIDTH_IN_IMAGES = 2
"""A contour that is wider than this many images is refused without being filled."""
ON_A_CENTRE_VOXELS = 0.02
"""A contour's corner that is this close to a voxel's centre counts as lying on the centre."""
ON_A_LINE_VOXELS = 0.05
"""A contour's corner that is this close to another contour counts as lying on that contour."""
OTHER_SERIES_HINT = "name the series they were drawn on as the mask's image"


class _PlanarContour(NamedTuple):
    """A contour on one slice."""

    slice_index: int
    """The index of its slice, which may lie outside the image."""
    corners: np.ndarray
    """One row of two indices within the slice for each corner. The indices need not be whole numbers."""


@dataclass(frozen=True, eq=False)
class _Area:
    """The pixels of a slice that one contour encloses."""

    corners: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    def contains(self, other: "_Area") -> bool:
        """Whether every corner of the other contour lies inside this one, or on it."""
        polygon = Polygon(np.vstack([self.corners, self.corners[:1]]), closed=True)
        # Which sign of the radius widens a polygon depends on the direction that it was drawn in.
        radii = (-ON_A_LINE_VOXELS, 0, ON_A_LINE_VOXELS)
        inside_by_radius = [polygon.contains_points(other.corners, radius=radius) for radius in radii]
        return bool(np.any(inside_by_radius, axis=0).all())


def fill_contours(contours: Sequence[np.ndarray], shape: tuple[int, ...], *, is_xor: bool) -> np.ndarray:
    """Returns a 0/1 array of this shape. Each contour has one row of indices into that array for each corner.

    With `is_xor`, a voxel is inside if an odd number of contours enclose it.
    Raises `InputError` if the contours seem to be drawn on another series.
    """
    slice_axis = _axis_across_slices(contours)
    planar_contours = _put_on_slices(contours, slice_axis)
    voxels = np.zeros(shape, np.uint8)
    slices = np.moveaxis(voxels, slice_axis, 0)  # a view: what is drawn on it changes `voxels`

    for slice_index, areas in _areas_by_slice(planar_contours, slices.shape).items():
        if is_xor:
            _draw_with_xor(slices[slice_index], areas)
        else:
            _draw_with_holes(slices[slice_index], areas)

    # Exporters such as rt-utils join the centres of a mask's border voxels, which then belong to it.
    if all(_runs_through_voxel_centres(contour) for contour in planar_contours):
        for contour in planar_contours:
            _draw_border(slices, contour)

    if not voxels.any():
        raise InputError("the mask is empty: its contours enclose no voxel")
    return voxels


def _axis_across_slices(contours: Sequence[np.ndarray]) -> int:
    """The axis along which the contours are flattest."""
    extents = [np.ptp(contour, axis=0) for contour in contours]
    return int(np.max(extents, axis=0).argmin())


def _put_on_slices(contours: Sequence[np.ndarray], slice_axis: int) -> list[_PlanarContour]:
    """Finds each contour's slice. Raises `InputError` if contours lie between slices, or skip most of them."""
    planar_contours = []
    for contour in contours:
        heights = contour[:, slice_axis]
        slice_index = round(heights.mean())
        if np.abs(heights - slice_index).max() > MAX_SLICES_OFF_PLANE:
            raise InputError(f"the contours do not lie on the image's slices; {OTHER_SERIES_HINT}")
        planar_contours.append(_PlanarContour(slice_index, np.delete(contour, slice_axis, axis=1)))

    # Filled as they are, contours from a series with thicker slices would give a striped mask.
    steps = np.diff(np.unique([contour.slice_index for contour in planar_contours]))
    if np.count_nonzero(steps > 1) > steps.size / 2:
        raise InputError(f"the contours skip slices of the image; interpolate them, or {OTHER_SERIES_HINT}")
    return planar_contours


def _areas_by_slice(contours: Sequence[_PlanarContour], shape: tuple[int, ...]) -> dict[int, list[_Area]]:
    """What the contours enclose within a volume whose first axis runs across the slices.

    Raises `InputError` if too much of it lies outside that volume.
    """
    areas: dict[int, list[_Area]] = {}
    enclosed_count = 0
    outside_count = 0
    for contour in contours:
        pixels = _enclosed_pixels(contour.corners, slice_shape=shape[1:])
        pixels_in_volume = _keep_inside(pixels, contour.slice_index, shape)
        enclosed_count += len(pixels)
        outside_count += len(pixels) - len(pixels_in_volume)
        if len(pixels_in_volume):
            rows, columns = pixels_in_volume.T
            areas.setdefault(contour.slice_index, []).append(_Area(contour.corners, rows, columns))
    if outside_count > MAX_SHARE_OUTSIDE * enclosed_count:
        share_outside = outside_count / enclosed_count
        raise InputError(f"{share_outside:.0%} of the contours' area lies outside the image; {OTHER_SERIES_HINT}")
    return areas


def _enclosed_pixels(corners: np.ndarray, slice_shape: tuple[int, ...]) -> np.ndarray:
    """The (row, column) of each pixel whose centre is inside the polygon, also beyond the edges of the slice."""
    low = np.floor(corners.min(axis=0)).astype(int)
    high = np.ceil(corners.max(axis=0)).astype(int)
    if (high - low > MAX_WIDTH_IN_IMAGES * np.array(slice_shape)).any():
        raise InputError(f"the contours are far larger than the image; {OTHER_SERIES_HINT}")
    pixels_in_box = np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1).T
    return pixels_in_box[Polygon(corners).contains_points(pixels_in_box)]


def _keep_inside(pixels: np.ndarray, slice_index: int, shape: tuple[int, ...]) -> np.ndarray:
    """Of these (row, column) pixels on one slice, those that lie in a volume of this shape."""
    slice_count, *slice_shape = shape
    if not 0 <= slice_index < slice_count:
        return np.empty((0, 2), int)
    return pixels[affines.is_inside(pixels, slice_shape)]


def _draw_with_xor(plane: np.ndarray, areas: Sequence[_Area]) -> None:
    for area in areas:
        plane[area.rows, area.columns] ^= 1


def _draw_with_holes(plane: np.ndarray, areas: Sequence[_Area]) -> None:
    """Draws the areas of one slice. One that lies wholly inside another is a hole, and one inside a hole an island.

    Areas that only overlap add up, and so do copies.
    """
    containers: dict[_Area, list[_Area]] = {}
    depth: dict[_Area, int] = {}
    # An area's depth counts how deeply it is nested: 0 for an outline, 1 for a hole, 2 for an island in a hole.
    for area in sorted(areas, key=lambda area: area.rows.size, reverse=True):
        larger_areas = list(depth)
        containers[area] = [other for other in larger_areas if other.contains(area) and not area.contains(other)]
        depth[area] = max((depth[container] + 1 for container in containers[area]), default=0)
    solids = [area for area in areas if depth[area] % 2 == 0]
    holes = [area for area in areas if depth[area] % 2 == 1]

    for solid in solids:
        pixels = np.zeros_like(plane)
        pixels[solid.rows, solid.columns] = 1
        for hole in holes:
            if solid in containers[hole]:
                pixels[hole.rows, hole.columns] = 0
        plane |= pixels


def _runs_through_voxel_centres(contour: _PlanarContour) -> bool:
    return bool(np.abs(contour.corners - contour.corners.round()).max() <= ON_A_CENTRE_VOXELS)


def _draw_border(slices: np.ndarray, contour: _PlanarContour) -> None:
    """Sets the voxels whose centres lie exactly on a side of the contour."""
    starts = contour.corners.round().astype(int)
    ends = np.roll(starts, -1, axis=0)
    centres_by_side = []
    for start, end in zip(starts, ends, strict=True):
        row_step, column_step = end - start
        centre_count = np.gcd(row_step, column_step) + 1
        centres_by_side.append(np.linspace(start, end, centre_count))
    border = np.concatenate(centres_by_side).round().astype(int)
    rows, columns = _keep_inside(border, contour.slice_index, slices.shape).T
    if rows.size:
        slices[contour.slice_index, rows, columns] = 1
