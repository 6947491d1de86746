"""Which way an image's edges run. Unlike brightness, that is the same in every phase, and on CT and MR."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from harness.imaging import affines
from harness.imaging.geometry import image_like, index_to_physical, placed


@dataclass(frozen=True)
class Patch:
    """Part of an image on cubic voxels along the patient's axes. Arrays are indexed (x, y, z), after any channel."""

    voxels: np.ndarray
    scanned: np.ndarray
    """False where the patch reaches past the image."""
    origin: np.ndarray
    spacing: float

    def indices(self, points: np.ndarray) -> np.ndarray:
        """From millimetres to indices of this patch."""
        return (points - self.origin) / self.spacing

    def points(self, indices: np.ndarray) -> np.ndarray:
        """From indices of this patch to millimetres."""
        return self.origin + indices * self.spacing

    def axes(self) -> tuple[np.ndarray, ...]:
        """The voxels' x, y and z in millimetres, shaped to broadcast."""
        return _axes(self.origin, self.scanned.shape, self.spacing)

    def voxels_on(self, other: "Patch") -> np.ndarray:
        """Interpolated onto another patch's lattice."""
        voxels = self.voxels
        for axis, along in enumerate(other.axes()):
            count = voxels.shape[axis]
            index = np.clip((along - self.origin[axis]) / self.spacing, 0, count - 1.001)
            below = index.astype(int)
            low, high = (voxels.take(below.ravel() + step, axis) for step in (0, 1))
            voxels = low + (index - below) * (high - low)
        return voxels


def smooth_patch(image: sitk.Image, box: np.ndarray, spacing: float, partner: sitk.Image) -> Patch | None:
    """The image between the two corners in `box`, no sharper than `partner`. None if it lies outside the box."""
    affine, size = index_to_physical(image), np.array(image.GetSize())
    extent = _bounds(np.array([np.full(3, -0.5), size - 0.5]), affine)
    # Every patch lies on the same lattice, so that a shift by whole voxels compares two of them.
    first = np.floor(np.maximum(box[0], extent[0]) / spacing)
    shape = (np.ceil(np.minimum(box[1], extent[1]) / spacing) - first + 1).astype(int)
    origin = first * spacing
    with_margin = np.array([origin - 2 * spacing, origin + (shape + 1) * spacing])
    low, high = _bounds(with_margin, np.linalg.inv(affine))
    low, high = np.maximum(np.floor(low), 0).astype(int), np.minimum(np.ceil(high) + 1, size).astype(int)
    if (shape < 2).any() or (high <= low).any():
        return None
    # Averaging whole blocks first keeps a 512×512 scan quick. They are the same blocks whatever the box.
    blocks = np.clip((spacing / np.array(image.GetSpacing())).astype(int), 1, np.maximum(size // 8, 1))
    low = np.minimum(low // blocks, size // blocks - 1) * blocks
    cut = tuple(map(slice, low.tolist(), np.maximum(high, low + blocks).tolist()))[::-1]
    part = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(image)[cut].astype(np.float32))
    part = placed(part, image.TransformIndexToPhysicalPoint(low.tolist()), image.GetSpacing(), image.GetDirection())
    smooth = _smoothed(sitk.BinShrink(part, blocks.tolist()) if blocks.max() > 1 else part, 0.7 * spacing, partner)
    grid = sitk.Image(shape.tolist(), sitk.sitkUInt8)
    grid.SetOrigin(origin.tolist())
    grid.SetSpacing([spacing] * 3)
    # Repeating the last slice, unlike a fill value, draws no edge where the scan ends.
    voxels = sitk.GetArrayFromImage(sitk.Resample(smooth, grid, useNearestNeighborExtrapolator=True)).T
    scanned = np.ones(shape, bool)
    axes = _axes(origin, scanned.shape, spacing)
    for row, count, step in zip(np.linalg.inv(affine), size, image.GetSpacing(), strict=False):
        index = row[3] + sum(factor * along for factor, along in zip(row, axes, strict=False) if factor)
        # Even a single thin slice must reach one plane of the lattice.
        scanned &= np.abs(index - (count - 1) / 2) <= max(count, spacing / step) / 2
    # Double precision from here on: in single, the result differs between processors by enough to move a mask.
    return Patch(np.ascontiguousarray(voxels, float), scanned, origin, spacing) if scanned.any() else None


def edges_of(patch: Patch) -> Patch:
    """Five channels, whose dot product is largest for parallel edges, whichever side of each is the brighter.

    They are the traceless part of the outer product of the normalised gradient with itself.
    """
    gradient = np.array(np.gradient(patch.voxels))
    length = np.sqrt((gradient**2).sum(axis=0))
    sloping = length[patch.scanned & (length > 0)]
    # Slopes at the level of the noise count little, and all clear ones alike: a rib does not outvote a vein.
    faint = max(2 * np.percentile(sloping, 25), sloping.max() / 1000) if sloping.size else 1
    x, y, z = gradient * (patch.scanned / np.hypot(length, faint))
    channels = [x * y, x * z, y * z, (x * x - y * y) / 2, (x * x + y * y - 2 * z * z) / 12**0.5]
    return replace(patch, voxels=np.array(channels))


def _smoothed(image: sitk.Image, sigma_mm: float, partner: sitk.Image) -> sitk.Image:
    steps = np.array(image.GetSpacing())
    axes = np.reshape(image.GetDirection(), (3, 3))
    partner_steps = np.linalg.norm(axes.T @ index_to_physical(partner)[:3, :3], axis=1)
    # Thick slices blur the edges that cross them, so the sharper image gets that blur too.
    sigma = np.sqrt(sigma_mm**2 + np.maximum(partner_steps**2 - steps**2, 0) / 6)
    voxels = np.nan_to_num(sitk.GetArrayViewFromImage(image), posinf=0, neginf=0)
    return image_like(gaussian_filter(voxels, (sigma / steps)[::-1], mode="nearest", truncate=3), image)


def _bounds(box: np.ndarray, affine: np.ndarray) -> np.ndarray:
    corners = affines.apply(affine, list(product(*box.T)))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _axes(origin: np.ndarray, shape: tuple[int, ...], spacing: float) -> tuple[np.ndarray, ...]:
    return np.ix_(*(start + spacing * np.arange(count) for start, count in zip(origin, shape, strict=True)))
