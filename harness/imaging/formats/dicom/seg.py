"""DICOM-SEG. Frames come in any order and empty ones are often left out, so only their positions count."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from harness.errors import InputError
from harness.imaging.formats.dicom.files import read_header, sequence_items
from harness.imaging.formats.dicom.frames import SAME_PLACE_MM, Frame, frames_of, heights
from harness.imaging.formats.dicom.pixels import decode_frames
from harness.imaging.formats.dicom.placement import as_volume
from harness.imaging.formats.segments import SegmentChoice, choose_segment
from harness.imaging.formats.stored_image import Lineage, check_size
from harness.imaging.geometry import direction_matrix, mask_on_grid, volume_ml

MAX_STEPS_BETWEEN_NEIGHBOURS = 1.5
"""Two frames that are over this many steps apart are not neighbours."""
MAX_SLICES_OFF_GRID = 0.2
"""How far a frame may lie from the nearest of the evenly spaced slices, in steps between slices."""


def read_seg(path: Path, segment: SegmentChoice, grid: sitk.Image | None) -> tuple[sitk.Image, Lineage]:
    """Reads one segment as a 0/1 mask, and the UIDs of the scan that it was drawn on.

    The mask is put on `grid` where that loses nothing, and otherwise stays on the file's own grid.
    """
    header = read_header(path)
    frames = frames_of(path, "the file", header)
    if not frames or not all(frames[0].stacks_with(frame) for frame in frames):
        raise InputError("the segmentation's frames are not one stack with positions in the patient")
    number = choose_segment(_segment_names(header, frames), segment)

    z_of_frame, step_mm = _assign_slices(frames, grid)
    voxels = _read_segment(header, frames, z_of_frame, number)
    if not voxels.any():
        raise InputError("the mask is empty")
    mask = as_volume(voxels, frames, step_mm)
    if grid is not None:
        mask = _on_grid_if_lossless(mask, grid)

    series = tuple(str(item.SeriesInstanceUID) for item in sequence_items(header, "ReferencedSeriesSequence"))
    return mask, Lineage(str(header.get("FrameOfReferenceUID") or ""), series)


def _is_label_map(header: Dataset) -> bool:
    """Whether each pixel holds a segment's number. In the other types, each frame belongs to one segment."""
    return header.SegmentationType == "LABELMAP"


def _segment_names(header: Dataset, frames: Sequence[Frame]) -> dict[int, str]:
    """The segments that can be chosen, by number: all but a label map's background, or all that have a frame."""
    names = {int(item.SegmentNumber): str(item.get("SegmentLabel", "")) for item in header.SegmentSequence}
    if _is_label_map(header):
        background = header.get("PixelPaddingValue", 0)
        return {number: name for number, name in names.items() if number != background}
    numbers_with_a_frame = {frame.get("ReferencedSegmentNumber") for frame in frames}
    return {number: name for number, name in names.items() if number in numbers_with_a_frame}


def _read_segment(header: Dataset, frames: Sequence[Frame], z_of_frame: np.ndarray, number: int) -> np.ndarray:
    """The (z, y, x) voxels of the segment with this number, as 0 and 1.

    In a fractional segmentation, a voxel is inside if its value is above half of the maximum.
    """
    rows, columns = frames[0].shape
    slice_count = int(z_of_frame.max()) + 1
    check_size((columns, rows, slice_count))
    voxels = np.zeros((slice_count, rows, columns), np.uint8)

    is_label_map = _is_label_map(header)
    if not is_label_map:
        frames = [frame for frame in frames if frame.get("ReferencedSegmentNumber") == number]
    threshold = header.MaximumFractionalValue / 2 if header.SegmentationType == "FRACTIONAL" else 0
    for frame, pixels in zip(frames, decode_frames(frames), strict=True):
        inside = pixels == number if is_label_map else pixels > threshold
        voxels[z_of_frame[frame.index]] |= inside
    return voxels


def _on_grid_if_lossless(mask: sitk.Image, grid: sitk.Image) -> sitk.Image:
    """The mask on `grid` if it keeps every voxel and its volume there, and otherwise the mask as it is."""
    on_grid = mask_on_grid(mask, grid)
    back_again = sitk.Resample(on_grid, mask, sitk.Transform(), sitk.sitkNearestNeighbor)
    voxels = sitk.GetArrayViewFromImage(mask)
    is_lossless = (
        np.count_nonzero(sitk.GetArrayViewFromImage(on_grid)) == np.count_nonzero(voxels)
        and np.array_equal(sitk.GetArrayViewFromImage(back_again), voxels)
        and np.isclose(volume_ml(on_grid), volume_ml(mask), rtol=0.01)
    )
    return on_grid if is_lossless else mask


def _assign_slices(frames: Sequence[Frame], grid: sitk.Image | None) -> tuple[np.ndarray, float]:
    """Puts the frames on evenly spaced slices. Returns the index of each frame's slice, and the step in millimetres."""
    heights_mm = heights(frames)
    stated_step = float(frames[0].get("SpacingBetweenSlices", "SliceThickness") or 0)
    expected_step = stated_step if grid is None else _spacing_along(frames[0].normal, grid)
    gaps = np.diff(np.sort(heights_mm))
    gaps = gaps[gaps > SAME_PLACE_MM]
    if not gaps.size:
        if not expected_step:
            raise InputError("a segmentation of one slice that does not say how thick it is")
        return np.zeros(len(frames), int), expected_step

    # The smallest gap is usually one step. But empty slices may lie between all frames, so a finer step is used
    # where the file and the image agree on it.
    rough_step = gaps.min()
    is_stated_step_confirmed = stated_step != 0 and np.isclose(stated_step, expected_step, rtol=0.02)
    if is_stated_step_confirmed and rough_step > MAX_STEPS_BETWEEN_NEIGHBOURS * stated_step:
        rough_step = stated_step
    step_count = np.rint(gaps / rough_step).sum()
    step_mm = gaps.sum() / step_count

    positions = (heights_mm - heights_mm.min()) / step_mm
    nearest_slices = np.rint(positions)
    if np.abs(positions - nearest_slices).max() > MAX_SLICES_OFF_GRID:
        raise InputError("the segmentation's frames are unevenly spaced; export it again from a complete series")
    return nearest_slices.astype(int), float(step_mm)


def _spacing_along(direction: np.ndarray, grid: sitk.Image) -> float:
    """The grid's spacing along that one of its axes which is closest to this direction."""
    closest_axis = np.abs(direction @ direction_matrix(grid)).argmax()
    return grid.GetSpacing()[closest_axis]
