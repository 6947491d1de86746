"""Images and masks in physical space."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk

from harness.imaging import affines

MM3_IN_ML = 1000

# With these, a voxel that lies exactly at a margin is treated the same however the header has rounded its spacing.
_MARGIN_TOLERANCE_VOXELS = 1e-4
_MARGIN_TOLERANCE_MM = 1e-3


def image_like(voxels: np.ndarray, grid: sitk.Image) -> sitk.Image:
    """Makes an image of a (z, y, x) array, on another image's grid."""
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


def direction_matrix(image: sitk.Image) -> np.ndarray:
    """The directions of the image's x, y and z axes, as the columns of a 3×3 matrix."""
    return np.reshape(image.GetDirection(), (3, 3))


def index_to_physical(image: sitk.Image) -> np.ndarray:
    """The 4×4 matrix from (x, y, z) indices to millimetres."""
    affine = np.eye(4)
    affine[:3, :3] = direction_matrix(image) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return affine


def physical_to_index(image: sitk.Image) -> np.ndarray:
    """The 4×4 matrix from millimetres to (x, y, z) indices."""
    return np.linalg.inv(index_to_physical(image))


def foreground_points(mask: sitk.Image, at_most: int | None = None) -> np.ndarray:
    """The centres of the mask's voxels in millimetres. With `at_most`, only that many evenly chosen ones are given."""
    voxels = sitk.GetArrayViewFromImage(mask)
    # Only the slices that hold some of the mask are searched, which saves time.
    box = filled_box(voxels)
    filled_slices = box[0] if box else slice(0, 0)
    voxels_before = filled_slices.start * voxels[0].size
    flat_indices = np.flatnonzero(voxels[filled_slices] != 0) + voxels_before
    if at_most and flat_indices.size > at_most:
        kept = np.linspace(0, flat_indices.size - 1, at_most).astype(int)
        flat_indices = flat_indices[kept]
    z, y, x = np.unravel_index(flat_indices, voxels.shape)
    return affines.apply(index_to_physical(mask), np.stack([x, y, z], axis=1))


def volume_ml(mask: sitk.Image) -> float:
    """The volume of the mask's non-zero voxels, in millilitres.

    >>> volume_ml(sitk.GetImageFromArray(np.ones((10, 10, 20), np.uint8)))  # voxels of 1 mm
    2.0
    """
    voxel_count = np.count_nonzero(sitk.GetArrayViewFromImage(mask))
    return float(voxel_count * np.prod(mask.GetSpacing()) / MM3_IN_ML)


def same_grid(image: sitk.Image, other: sitk.Image, tolerance: float = 1e-6) -> bool:
    """Whether two images have the same size and lie in the same place, as ITK judges it.

    For the origin and the spacing, `tolerance` is a share of a voxel.
    """
    tolerance_mm = tolerance * image.GetSpacing()[0]
    return (
        image.GetSize() == other.GetSize()
        and _largest_difference(image.GetOrigin(), other.GetOrigin()) <= tolerance_mm
        and _largest_difference(image.GetSpacing(), other.GetSpacing()) <= tolerance_mm
        and _largest_difference(image.GetDirection(), other.GetDirection()) <= tolerance
    )


def _largest_difference(first: Sequence[float], second: Sequence[float]) -> float:
    return float(np.abs(np.subtract(first, second)).max())


def filled_box(voxels: np.ndarray) -> tuple[slice, ...]:
    """The bounding box of an array's non-zero voxels, as a slice for each axis. Empty if all voxels are 0."""
    # The maximum of bytes is many times faster than `any`.
    filled = voxels.view(np.uint8) if voxels.itemsize == 1 else (voxels != 0).view(np.uint8)
    box = []
    for _ in range(voxels.ndim):
        # Each round measures the first axis, and then collapses it.
        filled_indices = np.flatnonzero(filled.reshape(len(filled), -1).max(axis=1))
        if not filled_indices.size:
            return ()
        span = slice(int(filled_indices[0]), int(filled_indices[-1]) + 1)
        box.append(span)
        filled = filled[span].max(axis=0)
    return tuple(box)


def box_around(mask: sitk.Image, margin_mm: float) -> tuple[slice, ...]:
    """The mask's bounding box plus a margin, kept inside the grid, as (x, y, z) slices that index an image."""
    spans = filled_box(sitk.GetArrayViewFromImage(mask))[::-1]
    box = []
    for span, size, spacing in zip(spans, mask.GetSize(), mask.GetSpacing(), strict=True):
        margin = int(np.ceil(margin_mm / spacing - _MARGIN_TOLERANCE_VOXELS))
        box.append(slice(max(span.start - margin, 0), min(span.stop + margin, size)))
    return tuple(box)


def array_box_around(mask: sitk.Image, margin_mm: float) -> tuple[slice, ...]:
    """The same box as `box_around`, as (z, y, x) slices that index an array."""
    return box_around(mask, margin_mm)[::-1]


def grow(mask: sitk.Image, margin_mm: float) -> sitk.Image:
    """The mask and every voxel within `margin_mm` of it.

    >>> mask = sitk.Image([5, 5, 5], sitk.sitkUInt8)
    >>> mask[2, 2, 2] = 1
    >>> int(sitk.GetArrayFromImage(grow(mask, 1)).sum())
    7
    """
    from scipy.ndimage import distance_transform_edt  # slow to import, and most jobs never grow a mask

    box = array_box_around(mask, margin_mm)
    voxels = sitk.GetArrayFromImage(mask)
    distance_mm = distance_transform_edt(voxels[box] == 0, sampling=mask.GetSpacing()[::-1])
    voxels[box] = distance_mm <= margin_mm + _MARGIN_TOLERANCE_MM
    return image_like(voxels, mask)


def mask_on_grid(mask: sitk.Image, grid: sitk.Image) -> sitk.Image:
    """Resamples a mask by nearest neighbour, so that it marks the same region of space on another image's grid."""
    mask_voxels = sitk.GetArrayViewFromImage(mask)
    voxels = np.zeros(grid.GetSize()[::-1], mask_voxels.dtype)
    mask_box = filled_box(mask_voxels)[::-1]
    if not mask_box:
        return image_like(voxels, grid)

    # To save time, resampling stops after the last slice that the mask can reach.
    # It must still start at the first slice, or ties between two nearest neighbours would be rounded differently.
    depth = _slices_to_cover(mask, mask_box, grid)
    size = (grid.GetWidth(), grid.GetHeight(), depth)
    resampled = sitk.Resample(
        mask, size, sitk.Transform(), sitk.sitkNearestNeighbor, grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    )
    voxels[:depth] = sitk.GetArrayViewFromImage(resampled)

    if not voxels.any():
        # A small lesion can fall between the voxel centres of a coarse grid: take the voxels that it lies in.
        x, y, z = _nearest_voxels(foreground_points(mask), grid).T
        voxels[z, y, x] = 1
    return image_like(voxels, grid)


def _slices_to_cover(mask: sitk.Image, mask_box: Sequence[slice], grid: sitk.Image) -> int:
    """How many slices of `grid`, counted from its first, it takes to cover this (x, y, z) box of the mask."""
    just_outside = [(span.start - 1, span.stop) for span in mask_box]
    mask_to_grid = physical_to_index(grid) @ index_to_physical(mask)
    corners_on_grid = affines.apply(mask_to_grid, list(product(*just_outside)))
    last_slice = np.ceil(corners_on_grid[:, 2].max())
    return int(np.clip(last_slice + 1, 1, grid.GetDepth()))


def _nearest_voxels(points: np.ndarray, grid: sitk.Image) -> np.ndarray:
    """For each point in millimetres, the (x, y, z) index of the grid's nearest voxel."""
    indices = np.rint(affines.apply(physical_to_index(grid), points)).astype(int)
    return np.clip(indices, 0, np.subtract(grid.GetSize(), 1))
