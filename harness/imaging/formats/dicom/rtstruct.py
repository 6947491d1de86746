"""RTSTRUCT contours, filled on the image they were drawn on."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from matplotlib.path import Path as Polygon
from pydicom import Dataset

from harness.errors import InputError
from harness.imaging import affines
from harness.imaging.formats.sources import MAX_SHARE_OUTSIDE, Lineage, choose_segment
from harness.imaging.geometry import image_like, index_to_physical

MAX_SLICES_OFF_PLANE = 0.2
ON_A_CENTRE_VOXELS = 0.02
ON_A_LINE_VOXELS = 0.05
OTHER_SERIES = "name the series they were drawn on as the mask's image"


@dataclass(frozen=True, eq=False)
class _Area:
    """What one contour encloses on its slice."""

    corners: np.ndarray
    voxels: tuple[np.ndarray, ...]

    def holds(self, other: "_Area") -> bool:
        # Which sign of the radius widens a polygon depends on the direction it was drawn in.
        line = Polygon(np.vstack([self.corners, self.corners[:1]]), closed=True)
        inside = [line.contains_points(other.corners, radius=sign * ON_A_LINE_VOXELS) for sign in (-1, 0, 1)]
        return bool(np.any(inside, axis=0).all())


def read_rtstruct(file: Dataset, segment: int | str | None, grid: sitk.Image) -> tuple[sitk.Image, Lineage]:
    """The structure `segment` as a 0/1 mask on `grid`, and the UIDs of the scan it was drawn on."""
    outlines = {
        int(item.ReferencedROINumber): [
            contour for contour in item.get("ContourSequence") or () if "CLOSED" in contour.ContourGeometricType
        ]
        for item in file.get("ROIContourSequence") or ()
    }
    regions = {int(item.ROINumber): item for item in file.StructureSetROISequence if outlines.get(int(item.ROINumber))}
    number = choose_segment({n: str(item.get("ROIName", "")) for n, item in regions.items()}, segment)
    to_index = np.linalg.inv(index_to_physical(grid))
    contours = []
    for contour in outlines[number]:
        points = np.array(contour.ContourData, float).reshape(int(contour.NumberOfContourPoints), 3)
        contours.append(affines.apply(to_index, points)[:, ::-1])
    series = tuple(
        str(item.SeriesInstanceUID)
        for space in file.get("ReferencedFrameOfReferenceSequence") or ()
        for study in space.get("RTReferencedStudySequence") or ()
        for item in study.get("RTReferencedSeriesSequence") or ()
    )
    lineage = Lineage(str(regions[number].get("ReferencedFrameOfReferenceUID") or ""), series)
    is_xor = any(contour.ContourGeometricType == "CLOSEDPLANAR_XOR" for contour in outlines[number])
    return image_like(_fill(contours, grid.GetSize()[::-1], is_xor), grid), lineage


def _fill(contours: list[np.ndarray], shape: tuple[int, ...], is_xor: bool) -> np.ndarray:
    """The voxels whose centre is inside."""
    axis, levels = _slices_of(contours)
    outlines = [np.delete(contour, axis, axis=1) for contour in contours]
    voxels = np.zeros(shape, np.uint8)
    slices = np.moveaxis(voxels, axis, 0)
    enclosed = outside = 0
    areas: dict[int, list[_Area]] = {}
    for level, corners in zip(levels, outlines, strict=True):
        low, high = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int)
        if (high - low > 2 * np.array(slices.shape[1:])).any():
            raise InputError(f"the contours are far larger than the image; {OTHER_SERIES}")
        centres = np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1).T
        centres = centres[Polygon(corners).contains_points(centres)]
        within = affines.is_inside(centres, slices.shape[1:]) & (0 <= level < len(slices))
        enclosed, outside = enclosed + len(centres), outside + int(np.count_nonzero(~within))
        if within.any():
            areas.setdefault(level, []).append(_Area(corners, tuple(centres[within].T)))
    for level, own in areas.items():
        if is_xor:
            for area in own:
                slices[level][area.voxels] ^= 1
        else:
            _paint(slices[level], own)
    # Exporters such as rt-utils join the centres of a mask's border voxels, which then belong to it.
    if not any(np.abs(corners - corners.round()).max() > ON_A_CENTRE_VOXELS for corners in outlines):
        for level, border in zip(levels, map(_border_voxels, outlines), strict=True):
            if 0 <= level < len(slices):
                slices[level][tuple(border[affines.is_inside(border, slices.shape[1:])].T)] = 1
    if outside > MAX_SHARE_OUTSIDE * enclosed:
        raise InputError(f"{outside / enclosed:.0%} of the contours' area lies outside the image; {OTHER_SERIES}")
    if not voxels.any():
        raise InputError("the mask is empty: its contours enclose no voxel")
    return voxels


def _paint(plane: np.ndarray, areas: list[_Area]) -> None:
    """A contour wholly inside another is a hole, and one inside a hole an island. Others add up, and so do copies."""
    around: dict[_Area, list[_Area]] = {}
    depth: dict[_Area, int] = {}
    for area in sorted(areas, key=lambda area: -area.voxels[0].size):
        around[area] = [other for other in depth if other.holds(area) and not area.holds(other)]
        depth[area] = max((depth[other] + 1 for other in around[area]), default=0)
    for area in (area for area in areas if depth[area] % 2 == 0):
        solid = np.zeros_like(plane)
        solid[area.voxels] = 1
        for hole in (other for other in areas if area in around[other] and depth[other] % 2):
            solid[hole.voxels] = 0
        plane |= solid


def _border_voxels(corners: np.ndarray) -> np.ndarray:
    starts = corners.round().astype(int)
    sides = zip(starts, np.roll(starts, -1, axis=0), strict=True)
    on_sides = [np.linspace(start, end, np.gcd(*(end - start)) + 1) for start, end in sides]
    return np.concatenate(on_sides).round().astype(int)


def _slices_of(contours: list[np.ndarray]) -> tuple[int, list[int]]:
    """The axis across the slices that the contours were drawn on, and each contour's slice."""
    axis = int(np.max([np.ptp(contour, axis=0) for contour in contours], axis=0).argmin())
    levels = [round(contour[:, axis].mean()) for contour in contours]
    if max(np.abs(c[:, axis] - level).max() for c, level in zip(contours, levels, strict=True)) > MAX_SLICES_OFF_PLANE:
        raise InputError(f"the contours do not lie on the image's slices; {OTHER_SERIES}")
    # Filled as they are, contours from a series with thicker slices would give a striped mask.
    gaps = np.diff(np.unique(levels))
    if 2 * np.count_nonzero(gaps > 1) > gaps.size:
        raise InputError(f"the contours skip slices of the image; interpolate them, or {OTHER_SERIES}")
    return axis, levels
