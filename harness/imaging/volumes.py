"""Reading users' images and masks into one orientation, without their header text."""

import gzip
import math
import os
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.geometry import image_like
from harness.imaging.labelmaps import is_slicer, plain_structure, slicer_structure
from harness.imaging.sources import SWAPPED, Lineage, Pick, check_size, is_dicom_source

# Formats with a separate data file are left out: their header alone would stand for the content.
READERS = {".nii": "NiftiImageIO", ".nii.gz": "NiftiImageIO", ".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}


@dataclass(frozen=True)
class Reading:
    volume: sitk.Image
    lineage: Lineage = field(default_factory=Lineage)


def read_image(path: Path, pick: Pick | None = None) -> sitk.Image:
    return open_image(path, pick or Pick()).volume


def read_mask(path: Path, segment: int | str | None = None, grid: sitk.Image | None = None) -> sitk.Image:
    """0/1, from a mask of one structure or from the structure `segment`. An RTSTRUCT needs its image as `grid`."""
    return open_mask(path, segment, grid).volume


def open_image(path: Path, pick: Pick) -> Reading:
    if is_dicom_source(path):
        from harness.imaging.dicom.series import read_series

        image, lineage = read_series(path, pick)
    else:
        image, header = _read_file(path)
        if is_slicer(header):
            raise InputError(f"a 3D Slicer segmentation, not an image; {SWAPPED}")
        lineage = Lineage(phases=math.prod(image.GetSize()[3:]))
        image = _one_volume(image, pick)
    image = _standard(image)
    voxels = sitk.GetArrayViewFromImage(image)
    low, high = voxels.min(), voxels.max()
    if low == high:
        raise InputError("the image is blank: every voxel has the same value")
    if low == 0 and high in (1, 255) and np.count_nonzero(voxels) == np.count_nonzero(voxels == high):
        raise InputError(f"the image holds only 0 and {high:g}, like a mask; {SWAPPED}")
    return Reading(image, lineage)


def open_mask(path: Path, segment: int | str | None, grid: sitk.Image | None) -> Reading:
    reading = _open_any_mask(path, segment, grid)
    for steps in slice_steps(reading.volume):
        if steps.size >= 3 and 2 * np.count_nonzero(steps > 1) > steps.size:
            raise InputError("the mask is drawn on some slices and skips those between; interpolate it")
    return reading


def slice_steps(mask: sitk.Image) -> list[np.ndarray]:
    """Along each axis, the distance from each slice that holds some of the mask to the next."""
    voxels = sitk.GetArrayViewFromImage(mask)
    return [np.diff(np.flatnonzero(voxels.any(axis=others))) for others in ((1, 2), (0, 2), (0, 1))]


def _open_any_mask(path: Path, segment: int | str | None, grid: sitk.Image | None) -> Reading:
    if is_dicom_source(path):
        from harness.imaging.dicom.masks import read_dicom_mask

        mask, lineage = read_dicom_mask(path, segment, grid)
        return Reading(_standard(mask), lineage)
    mask, header = _read_file(path)
    if is_slicer(header) and mask.GetDimension() == 3:
        chosen = slicer_structure(sitk.GetArrayViewFromImage(mask), header, segment)
        return Reading(_standard(image_like(chosen.astype(np.uint8), mask)))
    if mask.GetSize()[3:] not in ((), (1,)) or mask.GetNumberOfComponentsPerPixel() != 1:
        raise InputError("the mask is not one 3D volume; save one structure, or a 3D Slicer .seg.nrrd")
    mask = _standard(_one_volume(mask, Pick()))
    return Reading(image_like(plain_structure(sitk.GetArrayViewFromImage(mask), segment).astype(np.uint8), mask))


def _read_file(path: Path) -> tuple[sitk.Image, dict[str, str]]:
    kind = next((reader for ending, reader in READERS.items() if path.name.lower().endswith(ending)), None)
    if kind is None:
        raise InputError(f"not a supported format (DICOM, {', '.join(READERS)})")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path))
    try:
        _check_self_contained(path)
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        if len(size) not in (3, 4):
            raise InputError(f"not a 3D volume: {'×'.join(map(str, size))} voxels")
        check_size(*size, *([channels] if channels > 1 else []))
        if kind == "NiftiImageIO":
            _check_nifti_length(path, reader)
        return reader.Execute(), {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        cause = str(error).strip().splitlines()[-1].replace(str(path), "the file")
        raise InputError(f"damaged, or not what its name says ({cause})") from None


def _one_volume(image: sitk.Image, pick: Pick) -> sitk.Image:
    if (channels := image.GetNumberOfComponentsPerPixel()) != 1:
        raise InputError(f"not one 3D volume: each voxel has {channels} channels")
    volumes = math.prod(image.GetSize()[3:])
    if pick.echo not in (None, 1):
        raise InputError("only DICOM has an `echo`; the volumes of a 4D file are chosen with `phase`")
    if pick.phase is None and volumes > 1:
        raise InputError(f"not one 3D volume but {volumes}; choose one with `phase`")
    if (pick.phase or 1) > volumes:
        raise InputError(f"no phase {pick.phase}: the file holds {volumes} volume(s)")
    return image[:, :, :, (pick.phase or 1) - 1] if image.GetDimension() == 4 else image


def _standard(volume: sitk.Image) -> sitk.Image:
    axes = np.reshape(volume.GetDirection(), (3, 3))
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise InputError("its axes are not at right angles, as after a gantry tilt; resample it in 3D Slicer")
    volume = sitk.DICOMOrient(volume, "LPS")
    voxels = sitk.GetArrayViewFromImage(volume)
    if not np.isfinite(voxels).all():
        raise InputError("some voxels are NaN or infinite; replace them with a background value")
    return image_like(voxels, volume)


def _check_self_contained(path: Path) -> None:
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n|ElementDataFile *= *LOCAL", file.read(1 << 20), maxsplit=1)[0]
    if re.search(rb"^(data ?file:|ElementDataFile *=)", header, re.MULTILINE):
        raise InputError("a header whose voxels are in another file; save the image as one file")


def _check_nifti_length(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills a cut-off NIfTI file with zeros and reports nothing."""
    voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    expected = int(float(reader.GetMetaData("vox_offset"))) + voxel_bytes
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(0, os.SEEK_END) < expected:
            raise EOFError("the file is cut short")
