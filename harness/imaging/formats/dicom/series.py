"""Reads one volume from a DICOM folder or a multi-frame file."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from harness.errors import InputError
from harness.imaging.formats.dicom.files import MASK_MODALITIES, read_header, reporting_damage
from harness.imaging.formats.dicom.frames import Frame, frames_of, heights
from harness.imaging.formats.dicom.pixels import decode_frames
from harness.imaging.formats.dicom.placement import as_volume
from harness.imaging.formats.dicom.selection import select_volume
from harness.imaging.formats.dicom.spacing import slice_spacing
from harness.imaging.formats.sources import SWAPPED_COLUMNS_HINT, VolumeSelector, dicom_files
from harness.imaging.formats.stored_image import Lineage, StoredImage, check_size


def read_series(source: Path, selector: VolumeSelector) -> StoredImage:
    """Reads the volume that `selector` chooses, with its slices sorted by position."""
    with reporting_damage("a file"):
        frames, phase_count = select_volume(_find_frames(source), selector)
        frames = [frames[index] for index in np.argsort(heights(frames), kind="stable")]
        spacing = slice_spacing(frames)
        first = frames[0]
        rows, columns = first.shape
        check_size((columns, rows, len(frames)))

        lineage = Lineage(
            frame_of_reference=str(first.get("FrameOfReferenceUID") or ""),
            series=(str(first.get("SeriesInstanceUID")),),
            phase_count=phase_count,
        )
        image = as_volume(_read_voxels(frames), frames, spacing.step_mm)
        b_value = first.b_value()
        return StoredImage(
            load=lambda _indices: [image],
            lineage=lineage,
            b_values=[] if b_value is None else [b_value],
            slice_positions=spacing.uneven_positions,
        )


def _find_frames(source: Path) -> list[Frame]:
    """The frames of all images in the file or folder. Only their headers are read."""
    paths = dicom_files(source)
    if not paths:
        raise InputError("a folder without DICOM files; name a NIfTI, NRRD or zip file itself")
    frames: list[Frame] = []
    has_masks = False
    for path in paths:
        file_name = "the file" if path == source else str(path.relative_to(source))
        with reporting_damage(file_name):
            header = read_header(path)
            if header.get("Modality") in MASK_MODALITIES:
                has_masks = True
            elif _is_cut_short(header):
                raise EOFError("it is cut short")
            else:
                frames += frames_of(path, file_name, header)
    if has_masks and not frames:
        raise InputError(f"a DICOM segmentation, not an image; {SWAPPED_COLUMNS_HINT}")
    return frames


def _is_cut_short(header: Dataset) -> bool:
    """Whether the header ends before it gives an image's size, although the file is an image or may be one."""
    sop_class = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    return "Rows" not in header and (not sop_class or "Image Storage" in sop_class.name)


def _read_voxels(frames: Sequence[Frame]) -> np.ndarray:
    """The rescaled pixels as a (z, y, x) array: 16-bit integers where that loses nothing, else single precision."""
    voxels = np.empty((len(frames), *frames[0].shape), np.float32)
    z_of_frame = {frame: z for z, frame in enumerate(frames)}
    in_stored_order = sorted(frames, key=lambda frame: (frame.path, frame.index))
    for _, same_file in groupby(in_stored_order, key=lambda frame: frame.path):
        file_frames = list(same_file)
        with reporting_damage(file_frames[0].file_name):
            for frame, stored_pixels in zip(file_frames, decode_frames(file_frames), strict=True):
                voxels[z_of_frame[frame]] = _rescaled(stored_pixels, frame)
    if all(_fits_int16(plane) for plane in voxels):
        return voxels.astype(np.int16)
    return voxels


def _rescaled(stored_pixels: np.ndarray, frame: Frame) -> np.ndarray:
    """Converts stored pixels to real values, such as Hounsfield units. PET and some MRI have a slope for each frame."""
    if frame.header.get("ModalityLUTSequence"):
        # The lookup subtracts the table's first value from the pixels, which cannot overflow in 32 bits.
        return apply_modality_lut(stored_pixels.astype(np.int32), frame.header)
    slope = float(frame.get("RescaleSlope") or 1)
    intercept = float(frame.get("RescaleIntercept") or 0)
    return stored_pixels * slope + intercept


def _fits_int16(plane: np.ndarray) -> bool:
    limits = np.iinfo(np.int16)
    return np.array_equal(plane, np.clip(np.rint(plane), limits.min, limits.max))
