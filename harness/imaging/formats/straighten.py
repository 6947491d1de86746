"""Puts a volume of any format on the one kind of grid that the rest works on: LPS, even, and at right angles."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from harness.imaging import affines
from harness.imaging.formats.sources import check_size
from harness.imaging.geometry import index_to_physical, placed

ON_A_SLICE = 0.02
TIE_BREAKER_VOXELS = 0.003


def straightened(volume: sitk.Image, levels: np.ndarray | None, *, is_mask: bool) -> sitk.Image:
    """`levels` are the places of unevenly spaced slices."""
    if levels is not None:
        volume = _evened(volume, levels, is_mask)
    volume = _to_lps(volume)
    if affines.lean(index_to_physical(volume)) > affines.MAX_LEAN:
        volume = _upright(volume, 0.0 if is_mask else float(sitk.GetArrayViewFromImage(volume).min()))
    return volume


def turned_back(volume: sitk.Image, stored_affine: ArrayLike) -> sitk.Image:
    """The volume as its file has it, if `straightened` has done no more than turn it."""
    cosines = affines.axis_cosines(index_to_physical(volume), stored_affine)
    order = np.abs(cosines).argmax(axis=0).tolist()
    flips = [bool(cosines[axis, stored_axis] < 0) for stored_axis, axis in enumerate(order)]
    volume = sitk.Flip(sitk.PermuteAxes(volume, order), flips)
    # Flipping twice leaves a rounding error in the origin, which would decide ties in resampling.
    volume.SetOrigin(np.asarray(stored_affine)[:3, 3].tolist())
    return volume


def _to_lps(volume: sitk.Image) -> sitk.Image:
    """The same as `sitk.DICOMOrient`, which holds one more copy of the volume."""
    letters = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(volume.GetDirection())
    order = [next(axis for axis in range(3) if letters[axis] in ends) for ends in ("LR", "PA", "SI")]
    if order != sorted(order):
        volume = sitk.PermuteAxes(volume, order)
    flips = [letters[axis] not in "LPS" for axis in order]
    return sitk.Flip(volume, flips) if any(flips) else volume


def _evened(volume: sitk.Image, levels: np.ndarray, is_mask: bool) -> sitk.Image:
    """Slices at whole levels stay as they are. Between the others an image is interpolated, a mask repeated."""
    source = sitk.GetArrayViewFromImage(volume)
    wanted = np.arange(np.ceil(levels[0] - ON_A_SLICE), np.floor(levels[-1] + ON_A_SLICE) + 1)
    check_size(*source.shape[:0:-1], wanted.size)
    voxels = np.empty((wanted.size, *source.shape[1:]), source.dtype)
    for plane, place in zip(voxels, np.interp(wanted, levels, np.arange(levels.size)), strict=True):
        below, share = int(place), place % 1
        if is_mask or min(share, 1 - share) < ON_A_SLICE:
            plane[:] = source[int(place + 0.5)]
        else:
            between = (1 - share) * source[below] + share * source[below + 1]
            plane[:] = between if source.dtype.kind == "f" else np.rint(between)
    origin = volume.TransformContinuousIndexToPhysicalPoint((0.0, 0.0, float(wanted[0] - levels[0])))
    return placed(sitk.GetImageFromArray(voxels), origin, volume.GetSpacing(), volume.GetDirection())


def _upright(volume: sitk.Image, background: float) -> sitk.Image:
    """Moves each slice sideways by whole voxels. Interpolation would smooth the texture, and some slices more."""
    affine = index_to_physical(volume)
    axes, upper = np.linalg.qr(affine[:3, :3])
    axes, spacing = axes * np.sign(np.diag(upper)), np.abs(np.diag(upper))
    places = affines.apply(affine, affines.corners(volume.GetSize())) @ axes / spacing
    low, high = places.min(axis=0), places.max(axis=0)
    # The new grid is tied to the scanner's origin, so that an image and its cropped mask are moved alike.
    is_moved = high - low - np.subtract(volume.GetSize(), 1) > ON_A_SLICE
    low = np.where(is_moved, np.rint(low - TIE_BREAKER_VOXELS) + TIE_BREAKER_VOXELS, low)
    size = (np.rint(high - low) + 1).astype(int).tolist()
    check_size(*size)
    origin = axes @ (low * spacing)
    grid = origin.tolist(), spacing.tolist(), axes.ravel().tolist()
    return sitk.Resample(volume, size, sitk.Transform(), sitk.sitkNearestNeighbor, *grid, background)
