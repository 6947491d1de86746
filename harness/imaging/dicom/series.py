"""One volume from a DICOM folder or a multi-frame file."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread
from pydicom.pixels import iter_pixels

from harness.errors import InputError
from harness.imaging.dicom.frames import (
    ROUNDING_MM,
    SAME_PLACE_MM,
    Frame,
    check_upright,
    frames_of,
    heights,
    parsing,
    place,
    read_header,
)
from harness.imaging.dicom.selection import select
from harness.imaging.sources import SWAPPED, Lineage, Pick, check_size, dicom_files


def read_series(source: Path, pick: Pick) -> tuple[sitk.Image, Lineage]:
    with parsing("a file"):
        frames, phases = select(_scan(source), pick)
        frames = [frames[i] for i in np.argsort(heights(frames), kind="stable")]
        step = _even_step(frames)
        check_upright(frames)
        check_size(*frames[0].shape[::-1], len(frames))
        lineage = Lineage(
            str(frames[0].get("FrameOfReferenceUID") or ""), (str(frames[0].get("SeriesInstanceUID")),), phases
        )
        return place(_voxels(frames), frames[0], step), lineage


def _scan(source: Path) -> list[Frame]:
    frames: list[Frame] = []
    has_masks = False
    paths = dicom_files(source)
    if not paths:
        raise InputError("a folder without DICOM files; unpack archives first, and name a NIfTI or NRRD file itself")
    for path in paths:
        name = "the file" if path == source else str(path.relative_to(source))
        with parsing(name):
            header = read_header(path)
            kind = header.file_meta.get("MediaStorageSOPClassUID")
            if header.get("Modality") in ("SEG", "RTSTRUCT"):
                has_masks = True
            elif "Rows" not in header and (not kind or "Image Storage" in kind.name):
                raise EOFError("it is cut short")
            else:
                frames += frames_of(path, name, header)
    if has_masks and not frames:
        raise InputError(f"a DICOM segmentation, not an image; {SWAPPED}")
    return frames


def _even_step(frames: Sequence[Frame]) -> float:
    """From the slices' positions: the spacing tags are often wrong."""
    along = heights(frames)
    steps = np.diff(along)
    if (twins := np.flatnonzero(steps < SAME_PLACE_MM)).size:
        i = twins[0]
        raise InputError(
            f"duplicate slices at {twins.size} position(s), first at {along[i]:.1f} mm: "
            f"{frames[i].name} and {frames[i + 1].name}; remove the copies"
        )
    usual = np.sort(steps)[(steps.size - 1) // 2]
    odd = np.flatnonzero(np.abs(steps - usual) > max(ROUNDING_MM, 0.02 * usual))
    drift = np.abs(along - np.linspace(along[0], along[-1], along.size))
    if odd.size or drift.max() > max(ROUNDING_MM, usual / 4):
        i = odd[0] if odd.size else min(int(drift.argmax()), steps.size - 1)
        raise InputError(
            f"missing or unevenly spaced slices: {steps[i]:.2f} mm between {frames[i].name} at {along[i]:.1f} mm and "
            f"{frames[i + 1].name} at {along[i + 1]:.1f} mm, where the usual step is {usual:.2f} mm "
            f"({max(odd.size, 1)} such place(s)); export the series again"
        )
    return float(steps.mean())


def _voxels(frames: Sequence[Frame]) -> np.ndarray:
    """Rescaled frame by frame: PET and some MRI have a slope for each."""
    voxels = np.empty((len(frames), *frames[0].shape), np.float32)
    level = {frame: z for z, frame in enumerate(frames)}
    for path, group in groupby(sorted(frames, key=lambda f: (f.path, f.index)), key=lambda f: f.path):
        own = list(group)
        if "ModalityLUTSequence" in own[0].header:
            raise InputError(f"{own[0].name} maps its values through a look-up table; convert the series to NIfTI")
        with parsing(own[0].name):
            deflated = own[0].header.file_meta.TransferSyntaxUID.is_deflated  # which cannot be read in place
            planes = iter_pixels(dcmread(path) if deflated else path, indices=[frame.index for frame in own])
            for frame, stored in zip(own, planes, strict=True):
                slope, intercept = frame.get("RescaleSlope") or 1, frame.get("RescaleIntercept") or 0
                voxels[level[frame]] = stored * float(slope) + float(intercept)
    fits = all(np.array_equal(plane, np.clip(np.rint(plane), -(2**15), 2**15 - 1)) for plane in voxels)
    return voxels.astype(np.int16) if fits else voxels
