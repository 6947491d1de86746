"""Parts of images, smoothed and resampled onto a common lattice so that they can be compared.

A box is a 2×3 array here: its lowest and its highest (x, y, z) corner.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from harness.imaging import affines
from harness.imaging.geometry import direction_matrix, image_like, index_to_physical, physical_to_index, placed

SMOOTHING_VOXELS = 0.7
"""The sigma of the Gaussian filter, in voxels of the patch."""
MARGIN_VOXELS = 2
"""The image is smoothed this far beyond the patch, in voxels of the patch."""
MIN_PATCH_LENGTH = 2
"""Interpolation and gradients need two voxels along each axis."""
MIN_BLOCKS_ALONG_AXIS = 8
"""Where voxels are averaged in blocks, the blocks are so small that the whole image has this many along each axis."""
JUST_OVER_ONE = 1.001
"""An array's length minus this is an index just below that of its last voxel."""
BLUR_VARIANCE_DIVISOR = 6
"""The blur that comes from a voxel's size is taken to have a variance of its squared spacing divided by this."""


@dataclass(frozen=True)
class Patch:
    """Part of an image on cubic voxels along the patient's axes. Arrays are indexed (x, y, z), after any channel."""

    voxels: np.ndarray
    scanned: np.ndarray
    """False where the patch reaches past the image."""
    origin: np.ndarray
    spacing: float

    def to_indices(self, points: np.ndarray) -> np.ndarray:
        """Converts millimetres to indices of this patch."""
        return (points - self.origin) / self.spacing

    def to_points(self, indices: np.ndarray) -> np.ndarray:
        """Converts indices of this patch to millimetres."""
        return self.origin + indices * self.spacing

    def coordinates(self) -> tuple[np.ndarray, ...]:
        """The voxels' x, y and z in millimetres, shaped to broadcast."""
        return _PatchGrid(self.origin, np.array(self.scanned.shape), self.spacing).coordinates()

    def voxels_on(self, other: "Patch") -> np.ndarray:
        """Interpolates this patch's voxels linearly at the voxels of another patch, one axis after the other."""
        voxels = self.voxels
        for axis, coordinate in enumerate(other.coordinates()):
            index = clip_for_interpolation((coordinate - self.origin[axis]) / self.spacing, voxels.shape[axis])
            index_below = index.astype(int)
            below = voxels.take(index_below.ravel(), axis)
            above = voxels.take(index_below.ravel() + 1, axis)
            voxels = below + (index - index_below) * (above - below)
        return voxels


class _PatchGrid(NamedTuple):
    """Where the voxels of a patch lie."""

    origin: np.ndarray
    shape: np.ndarray
    spacing: float

    def coordinates(self) -> tuple[np.ndarray, ...]:
        """The voxels' x, y and z in millimetres, shaped to broadcast."""
        starts_and_lengths = zip(self.origin, self.shape, strict=True)
        return np.ix_(*(start + self.spacing * np.arange(length) for start, length in starts_and_lengths))


def clip_for_interpolation(indices: np.ndarray, length: int | np.ndarray) -> np.ndarray:
    """Keeps indices inside an array and just below its last voxel, so that each has a neighbour above it."""
    return np.clip(indices, 0, length - JUST_OVER_ONE)


def bounding_corners(points: np.ndarray) -> np.ndarray:
    """The smallest box that holds these points."""
    return np.array([points.min(axis=0), points.max(axis=0)])


def widened(box: np.ndarray, margin: float) -> np.ndarray:
    """The box with a margin on all sides."""
    low, high = box
    return np.array([low - margin, high + margin])


def smooth_patch(image: sitk.Image, box: np.ndarray, spacing: float, *, no_sharper_than: sitk.Image) -> Patch | None:
    """Smooths and resamples the part of the image that lies in `box`. Returns None if no part of it does.

    Where the voxels of `no_sharper_than` are larger, the patch is smoothed more, so that the two can be compared.
    """
    grid = _grid_covering(box, image, spacing)
    low, high = _image_indices_around(grid, image)
    if (grid.shape < MIN_PATCH_LENGTH).any() or (high <= low).any():
        return None
    cropped = _crop_and_shrink(image, low, high, spacing)
    smoothed = _smoothed(cropped, SMOOTHING_VOXELS * spacing, no_sharper_than)
    voxels = _resampled(smoothed, grid)
    scanned = _scanned_voxels(grid, image)
    if not scanned.any():
        return None
    # Double precision from here on: in single, the result differs between processors by enough to move a mask.
    return Patch(np.ascontiguousarray(voxels, float), scanned, grid.origin, spacing)


def _grid_covering(box: np.ndarray, image: sitk.Image, spacing: float) -> _PatchGrid:
    """The grid of a patch that covers what the box and the image have in common."""
    outer_faces = np.array([np.full(3, -0.5), np.array(image.GetSize()) - 0.5])
    image_box = _transformed_box(outer_faces, index_to_physical(image))
    # Every patch lies on the same lattice, so that a shift by whole voxels compares two of them.
    first = np.floor(np.maximum(box[0], image_box[0]) / spacing)
    last = np.ceil(np.minimum(box[1], image_box[1]) / spacing)
    return _PatchGrid(origin=first * spacing, shape=(last - first + 1).astype(int), spacing=spacing)


def _image_indices_around(grid: _PatchGrid, image: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """The (x, y, z) indices of the image at which the grid and its margin start, and before which they stop."""
    first_point = grid.origin - MARGIN_VOXELS * grid.spacing
    last_point = grid.origin + (grid.shape - 1 + MARGIN_VOXELS) * grid.spacing
    first, last = _transformed_box(np.array([first_point, last_point]), physical_to_index(image))
    low = np.maximum(np.floor(first), 0).astype(int)
    high = np.minimum(np.ceil(last) + 1, image.GetSize()).astype(int)
    return low, high


def _crop_and_shrink(image: sitk.Image, low: np.ndarray, high: np.ndarray, spacing: float) -> sitk.Image:
    """Crops the image to the indices from `low` to `high`, and averages blocks of voxels up to `spacing` wide.

    Averaging first keeps a 512×512 scan quick. The blocks are the same ones wherever the image is cropped.
    """
    size = np.array(image.GetSize())
    largest_block = np.maximum(size // MIN_BLOCKS_ALONG_AXIS, 1)
    block = np.clip((spacing / np.array(image.GetSpacing())).astype(int), 1, largest_block)
    first_block = np.minimum(low // block, size // block - 1)
    start = first_block * block
    stop = np.maximum(high, start + block)

    voxels = sitk.GetArrayViewFromImage(image)[start[2] : stop[2], start[1] : stop[1], start[0] : stop[0]]
    origin = image.TransformIndexToPhysicalPoint(start.tolist())
    cropped = placed(
        sitk.GetImageFromArray(voxels.astype(np.float32)), origin, image.GetSpacing(), image.GetDirection()
    )
    if block.max() > 1:
        return sitk.BinShrink(cropped, block.tolist())
    return cropped


def _smoothed(image: sitk.Image, sigma_mm: float, no_sharper_than: sitk.Image) -> sitk.Image:
    """Applies a Gaussian filter, which is wider along the axes on which the other image has larger voxels."""
    spacing = np.array(image.GetSpacing())
    other_voxel_edges = index_to_physical(no_sharper_than)[:3, :3]
    other_spacing = np.linalg.norm(direction_matrix(image).T @ other_voxel_edges, axis=1)
    # Thick slices blur the edges that cross them, so the sharper image gets that blur too.
    extra_variance = np.maximum(other_spacing**2 - spacing**2, 0) / BLUR_VARIANCE_DIVISOR
    sigma_voxels = np.sqrt(sigma_mm**2 + extra_variance) / spacing
    voxels = np.nan_to_num(sitk.GetArrayViewFromImage(image), posinf=0, neginf=0)
    return image_like(gaussian_filter(voxels, sigma_voxels[::-1], mode="nearest", truncate=3), image)


def _resampled(image: sitk.Image, grid: _PatchGrid) -> np.ndarray:
    """The image's values at the voxels of the grid, as an (x, y, z) array."""
    target = sitk.Image(grid.shape.tolist(), sitk.sitkUInt8)
    target.SetOrigin(grid.origin.tolist())
    target.SetSpacing([grid.spacing] * 3)
    # Repeating the last slice, unlike a fill value, draws no edge where the scan ends.
    return sitk.GetArrayFromImage(sitk.Resample(image, target, useNearestNeighborExtrapolator=True)).T


def _scanned_voxels(grid: _PatchGrid, image: sitk.Image) -> np.ndarray:
    """For each voxel of the grid, whether it lies inside the image."""
    to_index = physical_to_index(image)
    coordinates = grid.coordinates()
    scanned = np.ones(grid.shape, bool)
    for axis, (length, step_mm) in enumerate(zip(image.GetSize(), image.GetSpacing(), strict=True)):
        *factors, offset = to_index[axis]
        # Leaving out the factors that are 0 keeps `index` small, unless the image is oblique.
        terms = [factor * coordinate for factor, coordinate in zip(factors, coordinates, strict=True) if factor]
        index = offset + sum(terms)
        # Even a single thin slice must reach one plane of the lattice.
        half_length = max(length, grid.spacing / step_mm) / 2
        scanned &= np.abs(index - (length - 1) / 2) <= half_length
    return scanned


def _transformed_box(box: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """The smallest box that holds all eight corners of this one after the transform."""
    corners = list(product(*box.T))
    return bounding_corners(affines.apply(affine, corners))
