"""Finds the DICOM-SEG, RTSTRUCT or series of label images that a mask cell names."""

from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import parsing, read_file, read_header
from harness.imaging.formats.dicom.rtstruct import read_rtstruct
from harness.imaging.formats.dicom.seg import read_seg
from harness.imaging.formats.dicom.series import read_series
from harness.imaging.formats.sources import Lineage, StoredImage, VolumeSelector, dicom_files

Segment = int | str | None


def read_dicom_mask(source: Path, segment: Segment, grid: sitk.Image | None) -> tuple[StoredImage, Segment]:
    """The mask, and the segment that is still to be chosen among its values."""
    with parsing("the file"):
        paths = dicom_files(source)
        kinds = {path: kind for path in paths if (kind := read_header(path).get("Modality")) in ("SEG", "RTSTRUCT")}
        if not paths:
            raise InputError("a folder without DICOM files; name the mask's file itself")
        if not kinds:
            # Tools that write labels as plain images make up new UIDs, which then say nothing about the scan.
            return replace(read_series(source, VolumeSelector()), lineage=Lineage()), segment
        if len(kinds) > 1:
            names = ", ".join(str(path.relative_to(source)) for path in kinds)
            raise InputError(f"the folder holds several segmentations; name one of the files: {names}")
        [(path, kind)] = kinds.items()
        if kind == "SEG":
            mask, lineage = read_seg(path, segment, grid)
        elif grid is None:
            raise InputError("an RTSTRUCT can be read only with the image it was drawn on")
        else:
            mask, lineage = read_rtstruct(read_file(path), segment, grid)
        return StoredImage(lambda _: [mask], lineage=lineage), None
