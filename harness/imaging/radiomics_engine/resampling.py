"""Resamples onto PyRadiomics' grid, which starts at the corner of the volume and is cut to the region.

ITK fits its B-spline to the whole volume, which is slow. Two faster ways are tried first. Each of them gives up where
its tiny difference from ITK could move a voxel into another bin.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import array_box_around, image_like, same_grid
from harness.imaging.radiomics_engine import spline
from harness.imaging.radiomics_engine.boxes import VoxelBox, grown
from harness.imaging.radiomics_engine.parameters import ExtractionSettings

INDEX_NOISE = 1e-6
"""How far, in voxels, the rounding in a header can move a point at which the image is read."""
_MATRIX_SPLINE_NOISE = 1e-11
"""How far our spline can be from ITK's, as a share of the largest voxel."""
_CROPPED_SPLINE_NOISE = 1e-16
"""How far ITK's spline on a crop can be from that on the whole volume, as a share of the largest voxel."""
_SINGLE_PRECISION_BYTES = np.dtype(np.float32).itemsize

# The labels of a resampled mask. The rest is 0.
_INSIDE_REGION = 1
_OUTSIDE_VOLUME = 2


@dataclass(frozen=True)
class _SamplingGrid:
    """The new grid. Its axes are parallel to those of `source`, and its fields are in (x, y, z) order."""

    source: sitk.Image
    first_index: np.ndarray
    """The centre of its first voxel, as a continuous index of `source`."""
    spacing: np.ndarray
    size: list[int]

    def sample(self, image: sitk.Image, interpolator: int, outside_value: float = 0) -> sitk.Image:
        """Resamples an image onto this grid with ITK."""
        origin = self.source.TransformContinuousIndexToPhysicalPoint(self.first_index.tolist())
        spacing = self.spacing.tolist()
        direction = self.source.GetDirection()
        return sitk.Resample(
            image, self.size, sitk.Transform(), interpolator, origin, spacing, direction, outside_value
        )

    def indices_xyz(self) -> list[np.ndarray]:
        """Gives the centres of its voxels along each axis, as continuous indices of `source`."""
        steps = self.spacing / self.source.GetSpacing()
        return [self.first_index[axis] + steps[axis] * np.arange(size) for axis, size in enumerate(self.size)]

    def indices_zyx(self) -> list[np.ndarray]:
        return self.indices_xyz()[::-1]


def resample(
    image: sitk.Image, mask: sitk.Image, box: VoxelBox, settings: ExtractionSettings
) -> tuple[sitk.Image, sitk.Image]:
    """Gives the image and the mask on the new grid, with `padDistance` voxels around the mask's `box`."""
    grid = _new_grid(image, mask, box, settings)
    if grid is None:
        return _crop(image, mask, box, settings.padDistance)

    labels = grid.sample(mask, sitk.sitkNearestNeighbor, outside_value=_OUTSIDE_VOLUME)
    interpolator = _interpolator(settings)
    new_image = None
    if interpolator == sitk.sitkBSpline and same_grid(image, mask, tolerance=0):
        new_image = _spline_by_matrices(image, grid, labels)
        if new_image is None:
            new_image = _spline_on_crop(image, grid, labels)
    if new_image is None:
        new_image = grid.sample(image, interpolator)
    return new_image, labels == _INSIDE_REGION


def uses_a_spline(settings: ExtractionSettings) -> bool:
    """Whether an image of another spacing is resampled with a B-spline."""
    return settings.resamples and _interpolator(settings) == sitk.sitkBSpline


def last_spline_samples(image: sitk.Image, mask: sitk.Image, box: VoxelBox, settings: ExtractionSettings) -> np.ndarray:
    """Gives the highest continuous index along x, y and z at which a B-spline samples the image, or 0 if none runs."""
    if not uses_a_spline(settings):
        return np.zeros(3)
    grid = _new_grid(image, mask, box, settings)
    if grid is None:
        return np.zeros(3)
    far_edges = np.subtract(image.GetSize(), 0.5)
    if not same_grid(image, mask):  # The new grid follows the mask, and so may lie anywhere in the image.
        return far_edges

    last_samples = []
    for indices, far_edge in zip(grid.indices_xyz(), far_edges, strict=True):
        indices_in_image = indices[indices < far_edge + INDEX_NOISE]
        last_samples.append(indices_in_image.max(initial=0))
    return np.array(last_samples)


def _interpolator(settings: ExtractionSettings) -> int:
    """Gives SimpleITK's number for the interpolator, which the settings have as a name or as that number."""
    interpolator = settings.interpolator
    assert interpolator is not None  # Without one, nothing is resampled.
    return getattr(sitk, interpolator) if isinstance(interpolator, str) else interpolator


def _new_grid(image: sitk.Image, mask: sitk.Image, box: VoxelBox, settings: ExtractionSettings) -> _SamplingGrid | None:
    """Lays out the grid as PyRadiomics does. It gives None where the image has the wanted spacing already."""
    box_start = np.array([span.start for span in reversed(box)])
    box_stop = np.array([span.stop for span in reversed(box)])
    old_spacing = np.array(mask.GetSpacing())
    wanted_spacing = np.array(settings.resampledPixelSpacing)
    keeps_its_spacing = (wanted_spacing == 0) | (box_stop - box_start == 1)
    new_spacing = np.where(keeps_its_spacing, old_spacing, wanted_spacing)
    if np.allclose(image.GetSpacing(), new_spacing):
        return None

    # The indices below are those of a new grid that covers the whole volume.
    new_per_old_voxel = old_spacing / new_spacing
    last_in_volume = np.ceil(mask.GetSize() * new_per_old_voxel) - 1
    first_voxel = np.floor((box_start - 0.5) * new_per_old_voxel - settings.padDistance).clip(min=0)
    last_voxel = np.minimum(np.ceil((box_stop - 0.5) * new_per_old_voxel + settings.padDistance), last_in_volume)

    # The two grids share the corner of the volume, and not the centre of its first voxel.
    first_index = 0.5 * (new_spacing - old_spacing) / old_spacing + first_voxel / new_per_old_voxel
    size = (last_voxel - first_voxel + 1).astype(int).tolist()
    return _SamplingGrid(mask, first_index, new_spacing, size)


def _crop(image: sitk.Image, mask: sitk.Image, box: VoxelBox, margin: int) -> tuple[sitk.Image, sitk.Image]:
    """Cuts both volumes to the mask's box and a margin of voxels, on the image's own grid."""
    if not same_grid(image, mask):
        mask = sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)
        box = array_box_around(mask, 0)
    crop_box_xyz = grown(box, [margin] * 3, mask.GetSize()[::-1])[::-1]
    return image[crop_box_xyz], mask[crop_box_xyz]


def _spline_by_matrices(image: sitk.Image, grid: _SamplingGrid, labels: sitk.Image) -> sitk.Image | None:
    """Resamples with our own spline, which is fastest. It gives None where its last digits could change a voxel.

    `labels` is the mask on the new grid, in which the voxels beyond the volume have a label of their own.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    if voxels.dtype.itemsize > _SINGLE_PRECISION_BYTES:
        return None
    indices_by_axis = grid.indices_zyx()
    crop_box = spline.box_of_influence(indices_by_axis, voxels.shape, _MATRIX_SPLINE_NOISE)
    crop = voxels[crop_box]
    indices_in_crop = [indices - span.start for indices, span in zip(indices_by_axis, crop_box, strict=True)]
    values = spline.interpolate(crop, indices_in_crop)

    noise = _MATRIX_SPLINE_NOISE * max(float(crop.max()), -float(crop.min()))
    if np.issubdtype(voxels.dtype, np.floating):
        # Rounding to single precision removes the noise, except for values near 0.
        is_uncertain = np.abs(values) <= noise
    else:
        # ITK cuts the fraction off, so 7 ± noise is 6 or 7, while 0 ± noise is 0.
        nearest_integers = np.rint(values)
        is_uncertain = (np.abs(values - nearest_integers) <= noise) & (nearest_integers != 0)
        type_limits = np.iinfo(voxels.dtype)
        values = values.clip(type_limits.min, type_limits.max)
    is_outside_volume = sitk.GetArrayViewFromImage(labels) == _OUTSIDE_VOLUME
    if (is_uncertain & ~is_outside_volume).any():
        return None
    values[is_outside_volume] = 0
    return image_like(values.astype(voxels.dtype), labels)


def _spline_on_crop(image: sitk.Image, grid: _SamplingGrid, labels: sitk.Image) -> sitk.Image | None:
    """Resamples with ITK's spline, fitted only to a crop around the grid.

    It gives None if the voxels outside the crop could move a voxel of the region into another bin.
    """
    crop_box_xyz = spline.box_of_influence(grid.indices_zyx(), image.GetSize()[::-1], _CROPPED_SPLINE_NOISE / 10)[::-1]
    crop = sitk.Cast(image[crop_box_xyz], sitk.sitkFloat64)

    # The coefficients keep the image's origin. With another one, rounding would decide ties the other way.
    coefficients = sitk.Image([span.stop for span in crop_box_xyz], sitk.sitkFloat64)
    coefficients.SetOrigin(image.GetOrigin())
    coefficients.SetSpacing(image.GetSpacing())
    coefficients.SetDirection(image.GetDirection())
    coefficients[crop_box_xyz] = sitk.BSplineDecomposition(crop)
    new_image = grid.sample(coefficients, sitk.sitkBSplineResampler)

    # In a background of zeros, even the tiny effect of tissue outside the crop decides the bin.
    region_values = sitk.GetArrayViewFromImage(new_image)[sitk.GetArrayViewFromImage(labels) == _INSIDE_REGION]
    noise = _CROPPED_SPLINE_NOISE * np.abs(sitk.GetArrayViewFromImage(crop)).max()
    if (np.abs(region_values) <= noise).any():
        return None
    return sitk.Clamp(new_image, image.GetPixelID())
