"""Reading users' images and masks into one orientation, without their header text."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.geometry import image_like

MAX_VOXELS = 1 << 30
# Formats with a separate data file are left out: their header alone would stand for the content.
READERS = {".nii": "NiftiImageIO", ".nii.gz": "NiftiImageIO", ".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}


def read_image(path: Path) -> sitk.Image:
    image = _read_volume(path)
    voxels = sitk.GetArrayViewFromImage(image)
    if voxels.min() == voxels.max():
        raise InputError("the image is blank: every voxel has the same value")
    return image


def read_mask(path: Path, segment: int | None = None) -> sitk.Image:
    """0/1, from a mask with one foreground value or from the value `segment`."""
    mask = _read_volume(path)
    voxels = sitk.GetArrayViewFromImage(mask)
    values = np.unique(voxels[voxels != 0])
    listed = ", ".join(f"{value:g}" for value in values[:20])
    if not values.size:
        raise InputError("the mask is empty")
    if segment is not None and segment not in values:
        raise InputError(f"the mask has no segment {segment}; it holds {listed}")
    if segment is None and values.size > 20:
        raise InputError(f"the mask holds {values.size} different values; are image and mask swapped?")
    if segment is None and values.size > 1:
        raise InputError(f"the mask holds several structures ({listed}); choose one with `segment`")
    return image_like((voxels == (segment or values[0])).astype(np.uint8), mask)


def _read_volume(path: Path) -> sitk.Image:
    kind = next((reader for ending, reader in READERS.items() if path.name.lower().endswith(ending)), None)
    if kind is None:
        raise InputError(f"not a supported format ({', '.join(READERS)})")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        _check_header(reader)
        if kind == "NiftiImageIO":
            _check_nifti_length(path, reader)
        volume = reader.Execute()
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        cause = str(error).strip().splitlines()[-1].replace(str(path), "the file")
        raise InputError(f"damaged, or not what its name says ({cause})") from None
    if volume.GetDimension() == 4:
        volume = volume[:, :, :, 0]
    volume = sitk.DICOMOrient(volume, "LPS")
    voxels = sitk.GetArrayViewFromImage(volume)
    if not np.isfinite(voxels).all():
        raise InputError("some voxels are NaN or infinite; replace them with a background value")
    return image_like(voxels, volume)


def _check_header(reader: sitk.ImageFileReader) -> None:
    size = reader.GetSize()
    shape = "×".join(map(str, size))
    if len(size) < 3 or size[3:] not in ((), (1,)) or reader.GetNumberOfComponents() != 1:
        raise InputError(f"not one 3D volume: {shape} voxels of {reader.GetNumberOfComponents()} channel(s)")
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{shape} voxels is over the limit of {MAX_VOXELS:,}")


def _check_nifti_length(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills a cut-off NIfTI file with zeros and reports nothing."""
    voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    expected = int(float(reader.GetMetaData("vox_offset"))) + voxel_bytes
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(0, os.SEEK_END) < expected:
            raise EOFError("the file is cut short")
