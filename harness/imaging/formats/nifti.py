"""Reads NIfTI-1, NIfTI-2 and Analyze files. nibabel reads the header, since ITK hides what it cannot represent."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from harness.errors import InputError
from harness.imaging.formats.companions import b_value_file, header_and_voxels
from harness.imaging.formats.nifti_geometry import ItkGeometry, NibabelHeader, candidate_affines, itk_geometry
from harness.imaging.formats.stored_image import StoredImage, check_is_a_volume
from harness.imaging.geometry import placed

_GZIP_MAGIC = b"\x1f\x8b"
_QUATERNION_FIELDS = ("quatern_b", "quatern_c", "quatern_d")
_REAL_NUMBER_KINDS = "iuf"
"""NumPy's letters for signed integers, unsigned integers and floats."""


def read_nifti(path: Path) -> StoredImage:
    """Reads the header now, and the voxels when `load` is called. Raises `ValueError` for a damaged header."""
    files = header_and_voxels(path)
    try:
        header = _read_header(files.header)
        # The signs are noted first, because the repair makes every pixdim positive.
        pixdim_signs = np.where(header["pixdim"][1:4] < 0, -1.0, 1.0)
        _repair_header(header)
        shape = header.get_data_shape()
        check_is_a_volume(shape)
        if header.get_data_dtype().kind not in _REAL_NUMBER_KINDS:
            raise InputError("its voxels are colours or complex numbers; save one grey value for each voxel")
        size = shape[:3]
        candidates = candidate_affines(header, size, pixdim_signs)
        _, intercept = header.get_slope_inter()
    except (HeaderDataError, WrapStructError) as error:
        raise ValueError(error) from None

    likeliest_affine = next(iter(candidates.values()))
    geometry = itk_geometry(likeliest_affine, files.header, size)
    volume_count = math.prod(shape[3:])
    return StoredImage(
        load=partial(_load_volumes, files.voxels, header, geometry),
        volume_count=volume_count,
        b_values=_read_b_values(path, volume_count),
        fill_value=intercept or 0.0,
        geometries=candidates if len(candidates) > 1 else {},
    )


@contextmanager
def _open_decompressed(path: Path) -> Iterator[Any]:
    """Opens a file for reading, through gzip if its content is compressed, whatever its name says."""
    with path.open("rb") as file:
        is_compressed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    try:
        with igzip.open(path) if is_compressed else path.open("rb") as file:
            yield file
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(error) from None


def _read_header(path: Path) -> NibabelHeader:
    """Parses the header without checking it."""
    with _open_decompressed(path) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for header_class in (nibabel.Nifti2Header, nibabel.Nifti1Header, nibabel.Spm2AnalyzeHeader):
        if header_class.may_contain_header(start):
            return header_class(start[: header_class.sizeof_hdr], check=False)
    raise ValueError("it has no NIfTI header")


def _repair_header(header: NibabelHeader) -> None:
    """Corrects the faults in a header that NIfTI's own library accepts and nibabel refuses, and then checks it."""
    header["dim"][4:] = np.maximum(header["dim"][4:], 1)  # An unused axis may have the length 0.
    data_offset = header.get_data_offset()
    if isinstance(header, nibabel.Nifti1Header):
        header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)
        _shorten_quaternion(header)
        is_single_file = header["magic"] == header.single_magic
        if is_single_file:
            data_offset = max(data_offset, header.sizeof_hdr)
    # nibabel's check refuses an offset that points just after the header, so the offset is 0 during the check.
    header["vox_offset"] = 0
    header.check_fix()
    header["vox_offset"] = data_offset


def _shorten_quaternion(header: NibabelHeader) -> None:
    """Scales a quaternion back to the length 1, if rounding has made it longer."""
    length = math.hypot(*(float(header[field]) for field in _QUATERNION_FIELDS))
    for field in _QUATERNION_FIELDS:
        header[field] = header[field] / max(1.0, length)


def _load_volumes(path: Path, header: NibabelHeader, geometry: ItkGeometry, indices: Sequence[int]) -> list[sitk.Image]:
    shape = header.get_data_shape()
    voxel_bytes = header.get_data_dtype().itemsize
    volume_bytes = math.prod(shape[:3]) * voxel_bytes
    data_offset = header.get_data_offset()
    volumes = []
    with _open_decompressed(path) as file:
        for index in indices:
            file.seek(data_offset + index * volume_bytes)
            volume = sitk.GetImageFromArray(_read_next_volume(file, header))
            volumes.append(placed(volume, geometry.origin, geometry.spacing, geometry.direction))
        # Reading to the end also makes gzip compare its checksum.
        file_bytes = file.seek(0, os.SEEK_END)
        if file_bytes < data_offset + math.prod(shape) * voxel_bytes:
            raise EOFError("the file is cut short")
    return volumes


def _read_next_volume(file: Any, header: NibabelHeader) -> np.ndarray:
    """Reads one (z, y, x) array, slice by slice to save memory, and applies the header's slope and intercept."""
    stored_type = header.get_data_dtype()
    slope, intercept = header.get_slope_inter()
    is_scaled = slope is not None and (slope != 1 or bool(intercept))
    # Scaled whole numbers become single precision, as in ITK.
    voxel_type = np.float32 if is_scaled and stored_type.kind != "f" else stored_type.newbyteorder("=")
    size_x, size_y, size_z = header.get_data_shape()[:3]
    voxels = np.empty((size_z, size_y, size_x), voxel_type)
    slice_bytes = size_x * size_y * stored_type.itemsize
    for plane in voxels:
        raw = file.read(slice_bytes)
        if len(raw) < slice_bytes:
            raise EOFError("the file is cut short")
        plane[:] = np.frombuffer(raw, stored_type).reshape(plane.shape)
        if is_scaled:
            plane[:] = plane.astype(np.float64) * slope + (intercept or 0.0)
    return voxels


def _read_b_values(path: Path, volume_count: int) -> list[float]:
    """The b-values from the `.bval` file beside the image. Empty unless it has one number for each volume."""
    file = b_value_file(path)
    if file is None:
        return []
    try:
        b_values = [float(word) for word in file.read_bytes().split()]
    except ValueError:
        return []
    return b_values if len(b_values) == volume_count else []
