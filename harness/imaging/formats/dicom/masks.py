"""Finds the DICOM-SEG, RTSTRUCT or series of label images that the table names as a mask."""

from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.formats.dicom.files import MASK_MODALITIES, read_dataset, read_header, reporting_damage
from harness.imaging.formats.dicom.rtstruct import read_rtstruct
from harness.imaging.formats.dicom.seg import read_seg
from harness.imaging.formats.dicom.series import read_series
from harness.imaging.formats.segments import SegmentChoice
from harness.imaging.formats.sources import VolumeSelector, dicom_files
from harness.imaging.formats.stored_image import Lineage, StoredImage


def read_dicom_mask(source: Path, segment: SegmentChoice, grid: sitk.Image | None) -> tuple[StoredImage, SegmentChoice]:
    """Reads a mask from a DICOM file or folder, and returns it with the segment that the caller must still select.

    For a series of label images, that is `segment` itself. For a SEG or an RTSTRUCT it is None, since only the chosen
    structure is read.
    """
    with reporting_damage("the file"):
        paths = dicom_files(source)
        if not paths:
            raise InputError("a folder without DICOM files; name the mask's file itself")
        modalities = {path: read_header(path).get("Modality") for path in paths}
        mask_paths = [path for path in paths if modalities[path] in MASK_MODALITIES]
        if not mask_paths:
            label_images = read_series(source, VolumeSelector())
            # Tools that write labels as plain images make up new UIDs, which then say nothing about the scan.
            return replace(label_images, lineage=Lineage()), segment
        if len(mask_paths) > 1:
            names = ", ".join(str(path.relative_to(source)) for path in mask_paths)
            raise InputError(f"the folder holds several segmentations; name one of the files: {names}")

        [path] = mask_paths
        if modalities[path] == "SEG":
            mask, lineage = read_seg(path, segment, grid)
        elif grid is None:
            raise InputError("an RTSTRUCT can be read only with the image it was drawn on")
        else:
            mask, lineage = read_rtstruct(read_dataset(path), segment, grid)
        return StoredImage(load=lambda _indices: [mask], lineage=lineage), None
