"""One volume from a DICOM folder or a multi-frame file."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom.pixels import apply_modality_lut

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import Frame, as_volume, frames_of, heights, parsing, read_header
from harness.imaging.formats.dicom.pixels import planes
from harness.imaging.formats.dicom.selection import select
from harness.imaging.formats.dicom.spacing import step_and_levels
from harness.imaging.formats.sources import SWAPPED, Lineage, StoredImage, VolumeSelector, check_size, dicom_files


def read_series(source: Path, pick: VolumeSelector) -> StoredImage:
    """Reads the volume that `pick` chooses, with its slices sorted by position."""
    with parsing("a file"):
        frames, phases = select(_scan(source), pick)
        frames = [frames[i] for i in np.argsort(heights(frames), kind="stable")]
        step, levels = step_and_levels(frames)
        check_size(*frames[0].shape[::-1], len(frames))
        lineage = Lineage(
            str(frames[0].get("FrameOfReferenceUID") or ""), (str(frames[0].get("SeriesInstanceUID")),), phases
        )
        image, b = as_volume(_voxels(frames), frames, step), frames[0].b_value()
        return StoredImage(lambda _: [image], lineage=lineage, b_values=[] if b is None else [b], levels=levels)


def _scan(source: Path) -> list[Frame]:
    frames: list[Frame] = []
    has_masks = False
    paths = dicom_files(source)
    if not paths:
        raise InputError("a folder without DICOM files; name a NIfTI, NRRD or zip file itself")
    for path in paths:
        name = "the file" if path == source else str(path.relative_to(source))
        with parsing(name):
            header = read_header(path)
            kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
            if header.get("Modality") in ("SEG", "RTSTRUCT"):
                has_masks = True
            elif "Rows" not in header and (not kind or "Image Storage" in kind.name):
                raise EOFError("it is cut short")
            else:
                frames += frames_of(path, name, header)
    if has_masks and not frames:
        raise InputError(f"a DICOM segmentation, not an image; {SWAPPED}")
    return frames


def _voxels(frames: Sequence[Frame]) -> np.ndarray:
    """Rescaled frame by frame: PET and some MRI have a slope for each."""
    voxels = np.empty((len(frames), *frames[0].shape), np.float32)
    level = {frame: z for z, frame in enumerate(frames)}
    for _, group in groupby(sorted(frames, key=lambda f: (f.path, f.index)), key=lambda f: f.path):
        own = list(group)
        with parsing(own[0].name):
            for frame, stored in zip(own, planes(own), strict=True):
                voxels[level[frame]] = _real_values(frame, stored)
    fits = all(np.array_equal(plane, np.clip(np.rint(plane), -(2**15), 2**15 - 1)) for plane in voxels)
    return voxels.astype(np.int16) if fits else voxels


def _real_values(frame: Frame, stored: np.ndarray) -> np.ndarray:
    if frame.header.get("ModalityLUTSequence"):
        return apply_modality_lut(stored.astype(np.int32), frame.header)  # wide enough to subtract the table's start
    return stored * float(frame.get("RescaleSlope") or 1) + float(frame.get("RescaleIntercept") or 0)
