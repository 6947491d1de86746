"""Resampling onto PyRadiomics' grid, which starts at the corner of the volume and is cut to the region."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import box_around, image_like, same_grid
from harness.imaging.radiomics_engine import spline
from harness.imaging.radiomics_engine.boxes import VoxelBox, grown
from harness.imaging.radiomics_engine.parameters import ExtractionSettings

BEYOND_THE_VOLUME = 2
# As shares of the largest voxel: how far our spline can be from ITK's, and how far ITK's on a crop can be.
OWN_NOISE, CROP_NOISE = 1e-11, 1e-16
INDEX_NOISE = 1e-6
"""In voxels: how far rounding in a header can move a sample."""


@dataclass(frozen=True)
class _Grid:
    """Its sequences are in (x, y, z) order."""

    source: sitk.Image
    first: np.ndarray
    """The centre of its first voxel, as a continuous index of `source`."""
    spacing: np.ndarray
    size: list[int]

    def sampled(self, image: sitk.Image, interpolator: int, beyond: float = 0) -> sitk.Image:
        origin = self.source.TransformContinuousIndexToPhysicalPoint(self.first.tolist())
        place = origin, self.spacing.tolist(), self.source.GetDirection()
        return sitk.Resample(image, self.size, sitk.Transform(), interpolator, *place, beyond)

    def coordinates(self) -> list[np.ndarray]:
        """Of its voxels in `source`, along z, y and x."""
        steps = self.spacing / self.source.GetSpacing()
        return [self.first[axis] + steps[axis] * np.arange(self.size[axis]) for axis in (2, 1, 0)]


def resampled(
    image: sitk.Image, mask: sitk.Image, box: VoxelBox, settings: ExtractionSettings
) -> tuple[sitk.Image, sitk.Image]:
    """The image and the mask, which lies in `box`, with `padDistance` new voxels around it."""
    grid = _new_grid(image, mask, box, settings)
    if grid is None:
        if not same_grid(image, mask):
            mask = sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)
            box = box_around(mask, 0)[::-1]
        around = grown(box, [settings.padDistance] * 3, mask.GetSize()[::-1])[::-1]
        return image[around], mask[around]

    marked = grid.sampled(mask, sitk.sitkNearestNeighbor, BEYOND_THE_VOLUME)
    interpolator = _interpolator(settings)
    if interpolator == sitk.sitkBSpline and same_grid(image, mask, tolerance=0):
        values = _by_matrices(image, grid, marked)
        values = _from_crop(image, grid, marked) if values is None else values
        if values is not None:
            return values, marked == 1
    return grid.sampled(image, interpolator), marked == 1


def uses_a_spline(settings: ExtractionSettings) -> bool:
    """Whether an image of another spacing is resampled with a B-spline."""
    return settings.resamples and _interpolator(settings) == sitk.sitkBSpline


def last_spline_samples(image: sitk.Image, mask: sitk.Image, box: VoxelBox, settings: ExtractionSettings) -> np.ndarray:
    """Along x, y and z, the highest index at which a B-spline samples the image. It is 0 where none runs."""
    if not uses_a_spline(settings):
        return np.zeros(3)
    grid = _new_grid(image, mask, box, settings)
    if grid is None:
        return np.zeros(3)
    far_edges = np.subtract(image.GetSize(), 0.5)
    if not same_grid(image, mask):  # The new grid follows the mask, and so may lie anywhere in the image.
        return far_edges
    axes = zip(grid.coordinates()[::-1], far_edges, strict=True)
    return np.array([indices[indices < edge + INDEX_NOISE].max(initial=0) for indices, edge in axes])


def _interpolator(settings: ExtractionSettings) -> Any:
    name = settings.interpolator
    return getattr(sitk, name) if isinstance(name, str) else name


def _new_grid(image: sitk.Image, mask: sitk.Image, box: VoxelBox, settings: ExtractionSettings) -> _Grid | None:
    """None where the image has the wanted spacing already."""
    spacing, wanted = np.array(mask.GetSpacing()), np.array(settings.resampledPixelSpacing)
    start, stop = np.array([(span.start, span.stop) for span in box[::-1]]).T
    step = np.where((wanted == 0) | (stop - start == 1), spacing, wanted)  # An axis of one voxel is left alone.
    if np.allclose(image.GetSpacing(), step):
        return None
    ratio = spacing / step
    lowest = np.floor((start - 0.5) * ratio - settings.padDistance).clip(min=0)
    highest = np.minimum(np.ceil((stop - 0.5) * ratio + settings.padDistance), np.ceil(mask.GetSize() * ratio) - 1)
    first = 0.5 * (step - spacing) / spacing + lowest / ratio
    return _Grid(mask, first, step, (highest - lowest + 1).astype(int).tolist())


def _by_matrices(image: sitk.Image, grid: _Grid, marked: sitk.Image) -> sitk.Image | None:
    """The fastest way. It gives None where the spline's last digits could survive into a voxel's bin."""
    voxels, coordinates = sitk.GetArrayViewFromImage(image), grid.coordinates()
    if voxels.dtype.itemsize > 4:
        return None
    around = spline.reach(coordinates, voxels.shape, OWN_NOISE)
    near = voxels[around]
    values = spline.interpolated(near, [own - span.start for own, span in zip(coordinates, around, strict=True)])
    noise = OWN_NOISE * max(float(near.max()), -float(near.min()))
    is_beyond = sitk.GetArrayViewFromImage(marked) == BEYOND_THE_VOLUME
    if voxels.dtype.kind == "f":
        is_open = np.abs(values) <= noise  # Single precision absorbs the noise, except around 0.
    else:
        nearest = np.rint(values)  # ITK cuts the fraction off, so 7 ± noise is 6 or 7, while 0 ± noise is 0.
        is_open = (np.abs(values - nearest) <= noise) & (nearest != 0)
        values = values.clip(np.iinfo(voxels.dtype).min, np.iinfo(voxels.dtype).max)
    if (is_open & ~is_beyond).any():
        return None
    values[is_beyond] = 0
    return image_like(values.astype(voxels.dtype), marked)


def _from_crop(image: sitk.Image, grid: _Grid, marked: sitk.Image) -> sitk.Image | None:
    """ITK's own spline, fitted around the grid. It gives None where even the rest of the volume could pick a bin."""
    around = spline.reach(grid.coordinates(), image.GetSize()[::-1], CROP_NOISE / 10)[::-1]
    near = sitk.Cast(image[around], sitk.sitkFloat64)
    # Only the far side is cut off: with another origin, rounding would decide ties the other way.
    coefficients = sitk.Image([span.stop for span in around], sitk.sitkFloat64)
    coefficients.SetOrigin(image.GetOrigin())
    coefficients.SetSpacing(image.GetSpacing())
    coefficients.SetDirection(image.GetDirection())
    coefficients[around] = sitk.BSplineDecomposition(near)
    values = grid.sampled(coefficients, sitk.sitkBSplineResampler)
    # In a background of zeros, the faint tails of distant tissue decide.
    magnitudes = np.abs(sitk.GetArrayViewFromImage(values)[sitk.GetArrayViewFromImage(marked) == 1])
    if (magnitudes <= CROP_NOISE * np.abs(sitk.GetArrayViewFromImage(near)).max()).any():
        return None
    return sitk.Clamp(values, image.GetPixelID())
