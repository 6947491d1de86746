"""Puts a volume on the grid that all later steps expect: LPS orientation, even spacing, and axes at right angles.

A volume is said to lean if its axes are not at right angles, as after a gantry tilt.
"""

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from harness.imaging import affines
from harness.imaging.formats.stored_image import check_size
from harness.imaging.geometry import index_to_physical, placed

NEGLIGIBLE_VOXELS = 0.02
"""A distance below this share of a voxel counts as none."""
TIE_BREAKER_VOXELS = 0.003
"""Moves a new grid a little, so that rounding does not decide between two nearest neighbours."""


def straightened(volume: sitk.Image, slice_positions: np.ndarray | None, *, is_mask: bool) -> sitk.Image:
    """Returns the volume with evenly spaced slices, in LPS orientation, and with axes at right angles.

    `slice_positions` is None where slices are evenly spaced. Otherwise it has their places, in units of the spacing.
    """
    if slice_positions is not None:
        volume = _with_even_slices(volume, slice_positions, is_mask=is_mask)
    volume = _to_lps(volume)
    if affines.lean(index_to_physical(volume)) > affines.MAX_LEAN:
        background = 0.0 if is_mask else float(sitk.GetArrayViewFromImage(volume).min())
        volume = _without_lean(volume, background)
    return volume


def in_stored_orientation(volume: sitk.Image, stored_affine: ArrayLike) -> sitk.Image:
    """Turns the volume back to the orientation of its file.

    This undoes `straightened`, if that function only swapped and flipped the volume's axes.
    """
    cosines = affines.axis_cosines(index_to_physical(volume), stored_affine)
    axis_order = np.abs(cosines).argmax(axis=0).tolist()
    flips = [bool(cosines[axis, stored_axis] < 0) for stored_axis, axis in enumerate(axis_order)]
    volume = sitk.Flip(sitk.PermuteAxes(volume, axis_order), flips)
    # Flipping twice leaves a rounding error in the origin, which would decide ties in resampling.
    volume.SetOrigin(np.asarray(stored_affine)[:3, 3].tolist())
    return volume


def _to_lps(volume: sitk.Image) -> sitk.Image:
    """Swaps and flips axes into LPS orientation, like `sitk.DICOMOrient` but with one copy fewer in memory."""
    orientation = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(volume.GetDirection())
    axis_order = [_axis_along(ends, orientation) for ends in ("LR", "PA", "SI")]
    if axis_order != [0, 1, 2]:
        volume = sitk.PermuteAxes(volume, axis_order)
    flips = [orientation[axis] not in "LPS" for axis in axis_order]
    return sitk.Flip(volume, flips) if any(flips) else volume


def _axis_along(ends: str, orientation: str) -> int:
    """Which axis of an orientation such as "RAI" points to one of these two ends, such as "LR"."""
    return next(axis for axis, letter in enumerate(orientation) if letter in ends)


def _with_even_slices(volume: sitk.Image, slice_positions: np.ndarray, *, is_mask: bool) -> sitk.Image:
    """Resamples the volume to one slice at each whole position. A slice that already lies at one stays as it is."""
    stored_voxels = sitk.GetArrayViewFromImage(volume)
    first_position = np.ceil(slice_positions[0] - NEGLIGIBLE_VOXELS)
    last_position = np.floor(slice_positions[-1] + NEGLIGIBLE_VOXELS)
    even_positions = np.arange(first_position, last_position + 1)
    check_size((volume.GetWidth(), volume.GetHeight(), even_positions.size))

    stored_indices = np.interp(even_positions, slice_positions, np.arange(slice_positions.size))
    voxels = np.empty((even_positions.size, volume.GetHeight(), volume.GetWidth()), stored_voxels.dtype)
    for z, stored_index in enumerate(stored_indices):
        voxels[z] = _slice_at(stored_voxels, stored_index, is_mask=is_mask)
    origin = volume.TransformContinuousIndexToPhysicalPoint((0.0, 0.0, float(even_positions[0] - slice_positions[0])))
    return placed(sitk.GetImageFromArray(voxels), origin, volume.GetSpacing(), volume.GetDirection())


def _slice_at(voxels: np.ndarray, index: np.float64, *, is_mask: bool) -> np.ndarray:
    """The slice at an index with a fraction. An image is interpolated linearly, and a mask gives its nearest slice."""
    below = int(index)
    share_above = index % 1
    is_on_a_slice = share_above < NEGLIGIBLE_VOXELS or 1 - share_above < NEGLIGIBLE_VOXELS
    if is_mask or is_on_a_slice:
        return voxels[int(index + 0.5)]
    interpolated = (1 - share_above) * voxels[below] + share_above * voxels[below + 1]
    return interpolated if voxels.dtype.kind == "f" else np.rint(interpolated)


def _without_lean(volume: sitk.Image, background: float) -> sitk.Image:
    """Puts the axes at right angles, by moving each slice sideways by whole voxels.

    Interpolation would smooth the texture, and that of some slices more than that of others.
    """
    affine = index_to_physical(volume)
    axes, spacing = _orthogonal_axes_and_spacing(affine)
    # The volume's corners in voxels of the new grid, counted from the scanner's origin.
    corners = affines.apply(affine, affines.corners(volume.GetSize())) @ axes / spacing
    low = corners.min(axis=0)
    high = corners.max(axis=0)
    # Along the axes on which slices move, the new grid is tied to the scanner's origin. So the slices of an image and
    # of its cropped mask are moved by the same distance.
    added_length = high - low - np.subtract(volume.GetSize(), 1)
    tied_low = np.rint(low - TIE_BREAKER_VOXELS) + TIE_BREAKER_VOXELS
    low = np.where(added_length > NEGLIGIBLE_VOXELS, tied_low, low)

    size = (np.rint(high - low) + 1).astype(int).tolist()
    check_size(size)
    origin = axes @ (low * spacing)
    return sitk.Resample(
        volume,
        size,
        sitk.Transform(),
        sitk.sitkNearestNeighbor,
        origin.tolist(),
        spacing.tolist(),
        axes.ravel().tolist(),
        background,
    )


def _orthogonal_axes_and_spacing(affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes at right angles (as columns) that keep the x axis and the plane of x and y, and the spacing along them."""
    axes, upper_triangle = np.linalg.qr(affine[:3, :3])
    signed_spacing = np.diag(upper_triangle)
    return axes * np.sign(signed_spacing), np.abs(signed_spacing)
