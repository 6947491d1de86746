"""NIfTI-1, NIfTI-2 and Analyze. nibabel reads the header, since ITK hides what it cannot represent."""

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
from harness.imaging import affines
from harness.imaging.formats.companions import b_value_file, header_and_voxels
from harness.imaging.formats.sources import StoredImage, check_shape
from harness.imaging.geometry import placed

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MM_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns, in the low three bits of xyzt_units
SCANNER_CODE = 1
QUATERNION = ("quatern_b", "quatern_c", "quatern_d")

Placing = tuple[Sequence[float], Sequence[float], Sequence[float]]
"""Origin, spacing and direction, as SimpleITK takes them."""


def read_nifti(path: Path) -> StoredImage:
    """Reads the header now and the voxels on `load`."""
    header_path, voxels_path = header_and_voxels(path)
    try:
        header = _read_header(header_path)
        signs = np.where(header["pixdim"][1:4] < 0, -1.0, 1.0)
        _mend(header)
        shape = header.get_data_shape()
        check_shape(shape)
        if header.get_data_dtype().kind not in "iuf":
            raise InputError("its voxels are colours or complex numbers; save one grey value for each voxel")
        geometries = _geometries(header, shape[:3], signs)
        _, intercept = header.get_slope_inter()
    except (HeaderDataError, WrapStructError) as error:
        raise ValueError(error) from None
    placing = _placing(next(iter(geometries.values())), header_path, shape[:3])
    count = math.prod(shape[3:])
    load, rivals = partial(_load, voxels_path, header, placing), geometries if len(geometries) > 1 else {}
    return StoredImage(load, count, b_values=_b_values(path, count), blank=intercept or 0.0, geometries=rivals)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    try:
        with igzip.open(path) if is_packed else path.open("rb") as file:
            yield file
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(error) from None


def _read_header(path: Path) -> Any:
    with _open(path) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header, nibabel.Spm2AnalyzeHeader):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise ValueError("it has no NIfTI header")


def _mend(header: Any) -> None:
    """Slips of some writers, which NIfTI's own library forgives and nibabel does not."""
    header["dim"][4:] = np.maximum(header["dim"][4:], 1)
    offset = header.get_data_offset()
    if isinstance(header, nibabel.Nifti1Header):
        header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)
        length = max(1.0, math.hypot(*(float(header[key]) for key in QUATERNION)))
        for key in QUATERNION:
            header[key] = header[key] / length
        if header["magic"] == header.single_magic:
            offset = max(offset, header.sizeof_hdr)
    header["vox_offset"] = 0  # which passes nibabel's check, while an offset just after the header does not
    header.check_fix()
    header["vox_offset"] = offset


def _geometries(header: Any, size: Sequence[int], signs: np.ndarray) -> dict[str, np.ndarray]:
    """The matrices that may be the true one, in LPS millimetres and with the likeliest first."""
    is_nifti = isinstance(header, nibabel.Nifti1Header)
    unit = MM_BY_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0) if is_nifti else 1.0
    to_mm = np.diag([unit, unit, unit, 1.0])
    pixdim = to_mm @ np.diag([*header.get_zooms()[:3], 1.0])
    qform = to_mm @ RAS_TO_LPS @ header.get_qform() if is_nifti and header["qform_code"] else None
    sform = to_mm @ RAS_TO_LPS @ header.get_sform() if is_nifti and header["sform_code"] else None
    if sform is None or not _is_invertible(sform):
        if sform is not None and qform is None:
            raise ValueError("its sform is empty")
        flips = np.diag([*signs, 1.0])  # ITK turns an axis around whose pixdim is below zero.
        return {"pixdim": pixdim @ flips} if qform is None else {"qform": qform @ flips}
    if qform is None:
        rescaled = sform @ np.diag([*(affines.spacing(pixdim) / affines.spacing(sform)), 1.0])
        # A value that is still the default was never filled in, and contradicts nothing.
        if affines.same_spacing(sform, pixdim) or affines.is_bare(pixdim):
            return {"sform": sform}
        return {"pixdim": rescaled} if affines.is_bare(sform) else {"sform": sform, "pixdim": rescaled}
    if affines.same_grid(sform, qform, size) or _differ_by_tilt(sform, qform):
        return {"sform": sform}
    # ITK's order, and so that of the viewers in which masks are drawn.
    both = {"sform": sform, "qform": qform}
    return both if header["sform_code"] == SCANNER_CODE else dict(reversed(both.items()))


def _is_invertible(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def _differ_by_tilt(sform: np.ndarray, qform: np.ndarray) -> bool:
    """A qform cannot lean, so after a gantry tilt it keeps only the first voxel's place and the size of the pixels."""
    kept = np.isclose(affines.spacing(sform), affines.spacing(qform), rtol=affines.SAME_SPACING, atol=0)
    same_origin = np.allclose(sform[:3, 3], qform[:3, 3], rtol=0, atol=0.01)
    return bool(affines.lean(sform) > affines.MAX_LEAN / 10 and same_origin and kept.sum() >= 2)


def _placing(affine: np.ndarray, path: Path, size: Sequence[int]) -> Placing:
    """In ITK's rounding where ITK agrees: a run's folder knows its scans by these very numbers."""
    if not _is_invertible(affine):
        raise ValueError("its header gives the voxels no size")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NiftiImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        origin, spacing = reader.GetOrigin()[:3], reader.GetSpacing()[:3]
        direction = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:3, :3]
        by_itk = nibabel.affines.from_matvec(direction * spacing, origin)
        if affines.lean(affine) <= affines.MAX_LEAN and min(spacing) > 0 and affines.same_grid(affine, by_itk, size):
            return origin, spacing, direction.ravel().tolist()
    except RuntimeError:
        pass  # NIfTI-2, or axes that lean
    steps = affines.spacing(affine)
    return affine[:3, 3].tolist(), steps.astype(np.float32).tolist(), (affine[:3, :3] / steps).ravel().tolist()


def _load(path: Path, header: Any, placing: Placing, numbers: Sequence[int]) -> list[sitk.Image]:
    shape, kind = header.get_data_shape(), header.get_data_dtype()
    offset = header.get_data_offset()
    volumes = []
    with _open(path) as file:
        for number in numbers:
            file.seek(offset + number * math.prod(shape[:3]) * kind.itemsize)
            volumes.append(placed(sitk.GetImageFromArray(_next_volume(file, header)), *placing))
        # Reading to the end also makes gzip compare its checksum.
        if file.seek(0, os.SEEK_END) < offset + math.prod(shape) * kind.itemsize:
            raise EOFError("the file is cut short")
    return volumes


def _next_volume(file: Any, header: Any) -> np.ndarray:
    """Slice by slice, to save memory. Scaled whole numbers become single precision, as in ITK."""
    stored, (slope, intercept) = header.get_data_dtype(), header.get_slope_inter()
    is_scaled = slope is not None and (slope != 1 or bool(intercept))
    kind = np.float32 if is_scaled and stored.kind != "f" else stored.newbyteorder("=")
    voxels = np.empty(header.get_data_shape()[2::-1], kind)
    for plane in voxels:
        raw = file.read(plane.size * stored.itemsize)
        if len(raw) < plane.size * stored.itemsize:
            raise EOFError("the file is cut short")
        plane[:] = np.frombuffer(raw, stored).reshape(plane.shape)
        if is_scaled:
            plane[:] = plane.astype(np.float64) * slope + (intercept or 0.0)
    return voxels


def _b_values(path: Path, count: int) -> list[float]:
    listed = b_value_file(path)
    try:
        values = [float(word) for word in listed.read_bytes().split()] if listed else []
    except ValueError:
        return []
    return values if len(values) == count else []
