"""Says when a volume of few slices must be padded before it is measured, and how far. Sizes are in (x, y, z) order."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine import masks, names
from harness.imaging.radiomics_engine.parameters import ExtractionSettings, Parameters
from harness.imaging.radiomics_engine.resampling import INDEX_NOISE, last_spline_samples, uses_a_spline

_THIN_AXIS_VOXELS = 2
"""Along an axis of two voxels, ITK's B-spline reads memory outside the image, from the second voxel onwards."""
_SECOND_VOXEL_INDEX = 1
LEAST_VOXELS_FOR_LOG = 4
"""ITK's Laplacian of Gaussian (LoG) needs this many voxels along each axis."""


class PaddedSizes(NamedTuple):
    """The least sizes that an image and its mask must be padded to."""

    image: list[int]
    mask: list[int]


def sizes_for_safe_spline(image: sitk.Image, mask: sitk.Image, settings: ExtractionSettings) -> PaddedSizes | None:
    """Gives the least padding that keeps ITK's B-spline inside the image, or None if it needs none.

    Along an axis of two voxels, it depends on the last point at which resampling reads the image:

    - Exactly on the second voxel, the memory outside is multiplied by zero, and does harm only if it holds NaN. Only
      the image is padded. The resampling grid follows the mask, so the features still equal those of PyRadiomics.
    - Beyond the second voxel, PyRadiomics gives different values on every run. The mask is padded too.
    """
    is_thin = np.equal(image.GetSize(), _THIN_AXIS_VOXELS)
    if not is_thin.any():
        return None
    binary_mask, box = masks.binarise(mask)
    last_sampled_index = last_spline_samples(image, binary_mask, box, settings)
    reaches_second_voxel = is_thin & (last_sampled_index > _SECOND_VOXEL_INDEX - INDEX_NOISE)
    passes_second_voxel = is_thin & (last_sampled_index > _SECOND_VOXEL_INDEX + INDEX_NOISE)
    if not reaches_second_voxel.any():
        return None
    return PaddedSizes(_one_voxel_larger(image, reaches_second_voxel), _one_voxel_larger(mask, passes_second_voxel))


def sizes_with_third_slice(image: sitk.Image, settings: ExtractionSettings) -> PaddedSizes | None:
    """Gives the sizes in which each axis of two voxels has three. None if there is no such axis, or no B-spline."""
    is_thin = np.equal(image.GetSize(), _THIN_AXIS_VOXELS)
    if not is_thin.any() or not uses_a_spline(settings):
        return None
    size = _one_voxel_larger(image, is_thin)
    return PaddedSizes(image=size, mask=size)


def missing_sigmas(parameters: Parameters, feature_names: Collection[str]) -> list[float]:
    """Gives the sigmas that have no LoG features. Both engines skip a sigma for which the volume is too thin."""
    if "LoG" not in parameters.measured_types:
        return []
    measured_images = {names.image_of(name) for name in feature_names if name.startswith(names.LOG_PREFIX)}
    return [sigma for sigma in parameters.settings_of("LoG").sigma if names.of_log_image(sigma) not in measured_images]


def sizes_for_log(image: sitk.Image, parameters: Parameters) -> PaddedSizes:
    """Gives a size that is enough for the largest sigma, even after resampling."""
    spacing = np.array(image.GetSpacing())
    coarser_spacing = np.maximum(spacing, parameters.setting.resampledPixelSpacing or spacing)
    needed_mm = max(parameters.settings_of("LoG").sigma) + LEAST_VOXELS_FOR_LOG * coarser_spacing
    size = np.ceil(needed_mm / spacing).astype(int).tolist()
    return PaddedSizes(image=size, mask=size)


def pad(image: sitk.Image, mask: sitk.Image, sizes: PaddedSizes) -> tuple[sitk.Image, sitk.Image]:
    """Pads the image with copies of its last voxels, and the mask with zeros.

    Only the far sides are padded, which leaves the resampling grid where it was.
    """
    near_sides = [0, 0, 0]
    padded_image = sitk.ZeroFluxNeumannPad(image, near_sides, _missing_voxels(image, sizes.image))
    padded_mask = sitk.ConstantPad(mask, near_sides, _missing_voxels(mask, sizes.mask))
    return padded_image, padded_mask


def _one_voxel_larger(volume: sitk.Image, axis_grows: np.ndarray) -> list[int]:
    size = np.array(volume.GetSize())
    size[axis_grows] += 1
    return size.tolist()


def _missing_voxels(volume: sitk.Image, least_size: list[int]) -> list[int]:
    return np.maximum(np.subtract(least_size, volume.GetSize()), 0).tolist()
