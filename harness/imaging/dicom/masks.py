"""Finds the DICOM-SEG or RTSTRUCT that a mask cell names."""

from pathlib import Path

import pydicom
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.dicom.frames import parsing, read_header
from harness.imaging.dicom.rtstruct import read_rtstruct
from harness.imaging.dicom.seg import read_seg
from harness.imaging.sources import SWAPPED, Lineage, dicom_files


def read_dicom_mask(source: Path, segment: int | str | None, grid: sitk.Image | None) -> tuple[sitk.Image, Lineage]:
    with parsing("the file"):
        paths = dicom_files(source)
        kinds = {path: kind for path in paths if (kind := read_header(path).get("Modality")) in ("SEG", "RTSTRUCT")}
        if not paths:
            raise InputError("a folder without DICOM files; name the mask's file itself")
        if not kinds:
            raise InputError(f"DICOM, but neither a SEG nor an RTSTRUCT; {SWAPPED}")
        if len(kinds) > 1:
            names = ", ".join(str(path.relative_to(source)) for path in kinds)
            raise InputError(f"the folder holds several segmentations; name one of the files: {names}")
        [(path, kind)] = kinds.items()
        if kind == "SEG":
            return read_seg(path, segment, grid)
        if grid is None:
            raise InputError("an RTSTRUCT can be read only with the image it was drawn on")
        return read_rtstruct(pydicom.dcmread(path), segment, grid)
