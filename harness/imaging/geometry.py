"""Images and masks in physical space."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk

from harness.imaging import affines


def image_like(voxels: np.ndarray, grid: sitk.Image) -> sitk.Image:
    """A (z, y, x) array on another image's grid."""
    image = sitk.GetImageFromArray(voxels)
    image.CopyInformation(grid)
    return image


def placed(
    image: sitk.Image, origin: Sequence[float], spacing: Sequence[float], direction: Sequence[float]
) -> sitk.Image:
    """Sets where the image lies, and returns the same image."""
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def index_to_physical(image: sitk.Image) -> np.ndarray:
    """The 4×4 matrix from (x, y, z) indices to millimetres."""
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return affine


def foreground_points(mask: sitk.Image, at_most: int | None = None) -> np.ndarray:
    """The centres of the mask's voxels in millimetres, evenly thinned to `at_most`."""
    voxels = sitk.GetArrayViewFromImage(mask)
    slices = filled_planes(mask)[2]
    first, last = (slices[0], slices[-1]) if slices.size else (0, 0)
    flat = np.flatnonzero(voxels[first : last + 1] != 0) + first * voxels[0].size
    if at_most and flat.size > at_most:
        flat = flat[np.linspace(0, flat.size - 1, at_most).astype(int)]
    return affines.apply(index_to_physical(mask), np.stack(np.unravel_index(flat, voxels.shape)[::-1], axis=1))


def volume_ml(mask: sitk.Image) -> float:
    """The volume of the mask's non-zero voxels, in millilitres.

    >>> volume_ml(sitk.GetImageFromArray(np.ones((10, 10, 20), np.uint8)))  # voxels of 1 mm
    2.0
    """
    return float(np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()) / 1000)


def box_around(mask: sitk.Image, margin_mm: float) -> tuple[slice, ...]:
    """(x, y, z) slices of the mask's bounding box plus a margin, kept inside the grid."""
    box = []
    for filled, size, spacing in zip(filled_planes(mask), mask.GetSize(), mask.GetSpacing(), strict=True):
        margin = int(np.ceil(margin_mm / spacing - 1e-4))
        box.append(slice(max(int(filled[0]) - margin, 0), min(int(filled[-1]) + 1 + margin, size)))
    return tuple(box)


def filled_planes(mask: sitk.Image) -> list[np.ndarray]:
    """Along x, y and z, the indices at which the mask has a voxel."""
    voxels = sitk.GetArrayViewFromImage(mask)
    slices = np.flatnonzero([np.count_nonzero(plane) for plane in voxels])
    shadow = voxels[slices].any(axis=0)
    return [np.flatnonzero(shadow.any(axis=0)), np.flatnonzero(shadow.any(axis=1)), slices]


def grow(mask: sitk.Image, margin_mm: float) -> sitk.Image:
    """The mask and every voxel within `margin_mm` of it.

    >>> mask = sitk.Image([5, 5, 5], sitk.sitkUInt8)
    >>> mask[2, 2, 2] = 1
    >>> int(sitk.GetArrayFromImage(grow(mask, 1)).sum())
    7
    """
    from scipy.ndimage import distance_transform_edt  # slow to import, and most jobs never grow a mask

    box = box_around(mask, margin_mm)[::-1]
    voxels = sitk.GetArrayFromImage(mask)
    # The tolerance keeps a header's rounding from deciding about voxels exactly at the margin.
    voxels[box] = distance_transform_edt(voxels[box] == 0, sampling=mask.GetSpacing()[::-1]) <= margin_mm + 1e-3
    return image_like(voxels, mask)


def mask_on_grid(mask: sitk.Image, grid: sitk.Image) -> sitk.Image:
    """The same region of physical space on another image's grid."""
    voxels, filled = np.zeros(grid.GetSize()[::-1], sitk.GetArrayViewFromImage(mask).dtype), filled_planes(mask)
    if not filled[0].size:
        return image_like(voxels, grid)
    # Only the slices that the mask's box can reach, since a lesion fills little of a scan.
    corners = list(product(*((own[0] - 1, own[-1] + 1) for own in filled)))
    reached = affines.apply(np.linalg.inv(index_to_physical(grid)) @ index_to_physical(mask), corners)[:, 2]
    first, last = np.clip([np.floor(reached.min()), np.ceil(reached.max())], 0, len(voxels) - 1).astype(int).tolist()
    origin, size = grid.TransformIndexToPhysicalPoint((0, 0, first)), (*grid.GetSize()[:2], last - first + 1)
    part = sitk.Resample(
        mask, size, sitk.Transform(), sitk.sitkNearestNeighbor, origin, grid.GetSpacing(), grid.GetDirection()
    )
    voxels[first : last + 1] = sitk.GetArrayViewFromImage(part)
    if voxels[first : last + 1].any():
        return image_like(voxels, grid)
    # A small lesion can fall between the voxel centres of a coarse grid: take the voxels it lies in.
    indices = np.rint(affines.apply(np.linalg.inv(index_to_physical(grid)), foreground_points(mask))).astype(int)
    voxels[tuple(np.clip(indices, 0, np.subtract(grid.GetSize(), 1)).T[::-1])] = 1
    return image_like(voxels, grid)
