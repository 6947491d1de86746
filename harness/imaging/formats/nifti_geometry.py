"""Where the voxels of a NIfTI or Analyze file lie.

A header can say so in three ways, which may contradict each other: `sform` is a full matrix, `qform` is a rotation
with an origin, and `pixdim` is only the size of a voxel.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np

from harness.imaging import affines
from harness.imaging.formats.companions import FileFormat
from harness.imaging.formats.itk_files import itk_header_reader
from harness.imaging.formats.stored_image import SPATIAL_AXES

NibabelHeader = Any
"""A header of NIfTI-1, NIfTI-2 or Analyze. nibabel's classes for them have no type annotations."""

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
SCANNER_CODE = 1
"""The `sform_code` which says that the sform gives the scanner's coordinates."""
SPATIAL_UNIT_BITS = 0b111
"""The bits of `xyzt_units` that hold the code of the unit of length."""
MM_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}
"""The length in millimetres of a metre (code 1) and a micron (code 3). Every other code is read as millimetres."""
MIN_LEAN_OF_A_TILT = affines.MAX_LEAN / 10
"""The sform counts as tilted if the cosine between two of its axes is above this. See `_differ_only_by_tilt`."""
SAME_ORIGIN_MM = 0.01
AXES_IN_A_SLICE = 2


class ItkGeometry(NamedTuple):
    """Where an image lies, as SimpleITK takes it."""

    origin: Sequence[float]
    spacing: Sequence[float]
    direction: Sequence[float]


def candidate_affines(header: NibabelHeader, size: Sequence[int], pixdim_signs: np.ndarray) -> dict[str, np.ndarray]:
    """The matrices that may be the true one, by name, in LPS millimetres and with the likeliest first.

    There are two where the header contradicts itself, and otherwise one.
    """
    is_nifti = isinstance(header, nibabel.Nifti1Header)  # Analyze has only a pixdim.
    unit_mm = MM_BY_UNIT_CODE.get(int(header["xyzt_units"]) & SPATIAL_UNIT_BITS, 1.0) if is_nifti else 1.0
    to_mm = _scaling([unit_mm] * 3)
    pixdim = to_mm @ _scaling(header.get_zooms()[:3])
    qform = to_mm @ RAS_TO_LPS @ header.get_qform() if is_nifti and header["qform_code"] else None
    sform = to_mm @ RAS_TO_LPS @ header.get_sform() if is_nifti and header["sform_code"] else None

    if sform is not None and _is_invertible(sform):
        if qform is None:
            return _sform_or_pixdim(sform, pixdim)
        return _sform_or_qform(sform, qform, size, header["sform_code"])

    flips = _scaling(pixdim_signs)  # ITK flips an axis whose pixdim is below zero.
    if qform is not None:
        return {"qform": qform @ flips}
    if sform is not None:
        raise ValueError("its sform is empty")
    return {"pixdim": pixdim @ flips}


def _sform_or_pixdim(sform: np.ndarray, pixdim: np.ndarray) -> dict[str, np.ndarray]:
    """The candidates of a header without a qform. A value that was left at its default contradicts nothing."""
    if affines.same_spacing(sform, pixdim) or affines.is_default(pixdim):
        return {"sform": sform}
    with_pixdim_spacing = sform @ _scaling(affines.spacing(pixdim) / affines.spacing(sform))
    if affines.is_default(sform):
        return {"pixdim": with_pixdim_spacing}
    return {"sform": sform, "pixdim": with_pixdim_spacing}


def _sform_or_qform(
    sform: np.ndarray, qform: np.ndarray, size: Sequence[int], sform_code: int
) -> dict[str, np.ndarray]:
    """The candidates of a header that has both an sform and a qform.

    The one that ITK prefers comes first, because the viewers in which masks are drawn prefer it too.
    """
    if affines.same_grid(sform, qform, size) or _differ_only_by_tilt(sform, qform):
        return {"sform": sform}
    if sform_code == SCANNER_CODE:
        return {"sform": sform, "qform": qform}
    return {"qform": qform, "sform": sform}


def _differ_only_by_tilt(sform: np.ndarray, qform: np.ndarray) -> bool:
    """Whether the sform is sheared, as after a gantry tilt, and the qform is as close to it as a qform can be.

    A qform cannot hold a shear, so it then keeps only the first voxel's position and the size of the pixels.
    """
    has_same_spacing = np.isclose(
        affines.spacing(sform), affines.spacing(qform), rtol=affines.SPACING_TOLERANCE, atol=0
    )
    same_pixel_size = has_same_spacing.sum() >= AXES_IN_A_SLICE
    same_origin = np.allclose(sform[:3, 3], qform[:3, 3], rtol=0, atol=SAME_ORIGIN_MM)
    return bool(affines.lean(sform) > MIN_LEAN_OF_A_TILT and same_origin and same_pixel_size)


def itk_geometry(affine: np.ndarray, header_path: Path, size: Sequence[int]) -> ItkGeometry:
    """Splits the matrix into origin, spacing and direction.

    Where ITK reads the same grid from the file, ITK's numbers are used. A run recognises its scans by their exact
    geometry, so even the rounding must stay ITK's.
    """
    if not _is_invertible(affine):
        raise ValueError("its header gives the voxels no size")
    geometry_by_itk = _geometry_read_by_itk(header_path)
    if geometry_by_itk is not None and _agrees_with(geometry_by_itk, affine, size):
        return geometry_by_itk
    return ItkGeometry(
        origin=affine[:3, 3].tolist(),
        spacing=affines.spacing(affine).astype(np.float32).tolist(),
        direction=affines.unit_axes(affine).ravel().tolist(),
    )


def _geometry_read_by_itk(header_path: Path) -> ItkGeometry | None:
    """The geometry as ITK reads it, or None if ITK refuses the header, as it does for NIfTI-2 and for sheared axes."""
    try:
        reader = itk_header_reader(header_path, FileFormat.NIFTI)
    except RuntimeError:
        return None
    direction = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:3, :3]
    return ItkGeometry(reader.GetOrigin()[:3], reader.GetSpacing()[:3], direction.ravel().tolist())


def _agrees_with(geometry: ItkGeometry, affine: np.ndarray, size: Sequence[int]) -> bool:
    """Whether the matrix is at right angles, and the geometry puts the voxels where the matrix does."""
    voxel_edges = np.reshape(geometry.direction, (3, 3)) * geometry.spacing
    as_affine = nibabel.affines.from_matvec(voxel_edges, geometry.origin)
    return (
        affines.lean(affine) <= affines.MAX_LEAN
        and min(geometry.spacing) > 0
        and affines.same_grid(affine, as_affine, size)
    )


def _scaling(factors: Sequence[float] | np.ndarray) -> np.ndarray:
    """The 4×4 matrix that multiplies x, y and z by these three factors."""
    return np.diag([*factors, 1.0])


def _is_invertible(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == SPATIAL_AXES)
