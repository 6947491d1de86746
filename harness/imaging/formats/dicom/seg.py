"""DICOM-SEG. Frames come in any order and empty ones are often left out, so only their positions count."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import (
    SAME_PLACE_MM,
    Frame,
    as_volume,
    frames_of,
    heights,
    read_header,
    same_plane,
)
from harness.imaging.formats.dicom.pixels import planes
from harness.imaging.formats.sources import Lineage, check_size, choose_segment
from harness.imaging.geometry import mask_on_grid, volume_ml


def read_seg(path: Path, segment: int | str | None, grid: sitk.Image | None) -> tuple[sitk.Image, Lineage]:
    """On `grid` where that loses nothing, else on the file's own."""
    header = read_header(path)
    frames = frames_of(path, "the file", header)
    if not frames or not all(same_plane(frames[0].plane, frame.plane) for frame in frames):
        raise InputError("the segmentation's frames are not one stack with positions in the patient")
    is_map = header.SegmentationType == "LABELMAP"
    drawn = {frame.get("ReferencedSegmentNumber") for frame in frames}
    background = header.get("PixelPaddingValue", 0)
    names = {int(item.SegmentNumber): str(item.get("SegmentLabel", "")) for item in header.SegmentSequence}
    number = choose_segment(
        {n: name for n, name in names.items() if (n != background if is_map else n in drawn)}, segment
    )

    along = heights(frames)
    levels, step = _levels(along, frames[0], grid)
    check_size(*frames[0].shape[::-1], int(levels.max()) + 1)
    voxels = np.zeros((levels.max() + 1, *frames[0].shape), np.uint8)
    own = [frame for frame in frames if is_map or frame.get("ReferencedSegmentNumber") == number]
    half = header.MaximumFractionalValue / 2 if header.SegmentationType == "FRACTIONAL" else 0
    for frame, plane in zip(own, planes(own), strict=True):
        voxels[levels[frame.index]] |= plane == number if is_map else plane > half
    if not voxels.any():
        raise InputError("the mask is empty")

    mask = as_volume(voxels, frames, step)
    if grid is not None:
        moved = mask_on_grid(mask, grid)
        kept = np.count_nonzero(sitk.GetArrayViewFromImage(moved)) == np.count_nonzero(voxels)
        inside = sitk.GetArrayFromImage(sitk.Resample(moved, mask, sitk.Transform(), sitk.sitkNearestNeighbor))
        if kept and np.array_equal(inside, voxels) and np.isclose(volume_ml(moved), volume_ml(mask), rtol=0.01):
            mask = moved
    series = tuple(str(item.SeriesInstanceUID) for item in header.get("ReferencedSeriesSequence") or ())
    return mask, Lineage(str(header.get("FrameOfReferenceUID") or ""), series)


def _levels(along: np.ndarray, frame: Frame, grid: sitk.Image | None) -> tuple[np.ndarray, float]:
    """Each frame's slice, and the step between slices."""
    stated = float(frame.get("SpacingBetweenSlices", "SliceThickness") or 0)
    expected = stated
    if grid is not None:
        expected = grid.GetSpacing()[np.abs(frame.axes[2] @ np.reshape(grid.GetDirection(), (3, 3))).argmax()]
    gaps = np.diff(np.sort(along))
    gaps = gaps[gaps > SAME_PLACE_MM]
    if not gaps.size:
        if not expected:
            raise InputError("a segmentation of one slice that does not say how thick it is")
        return np.zeros(along.size, int), expected
    step = gaps.min()
    # No two frames need be neighbours: a finer step is believed where the file and the image agree on it.
    if stated and step > 1.5 * stated and np.isclose(stated, expected, rtol=0.02):
        step = stated
    step = gaps.sum() / np.rint(gaps / step).sum()
    levels = (along - along.min()) / step
    if np.abs(levels - np.rint(levels)).max() > 0.2:
        raise InputError("the segmentation's frames are unevenly spaced; export it again from a complete series")
    return np.rint(levels).astype(int), float(step)
