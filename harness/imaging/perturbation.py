"""Moves a mask's border a little, to imitate the outline that a second reader would draw."""

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt, gaussian_filter

from harness.imaging.geometry import array_box_around, image_like

# The largest move of the border as a whole, and also the standard deviation of its waves.
SHIFT_MM = 1.0
# The sigma of the Gaussian filter that makes waves out of white noise.
WAVE_SMOOTHING_MM = 4.0
# Only voxels within this distance of the mask's bounding box can change.
REACH_MM = 10.0


def perturbed(mask: sitk.Image, seed: int) -> sitk.Image:
    """Returns a copy of the mask whose border is moved at random.

    The border moves in or out as a whole by up to 1 mm, and in smooth waves with a standard deviation of 1 mm.
    If the image's finest spacing is more than 1 mm, that spacing is used in place of 1 mm.
    """
    box = array_box_around(mask, REACH_MM)
    spacing = np.array(mask.GetSpacing()[::-1])
    voxels = sitk.GetArrayFromImage(mask)
    inside = np.pad(voxels[box] > 0, 1)

    # The border lies half a voxel from the centres of the voxels beside it.
    half_voxel = spacing.min() / 2
    depth_inside = distance_transform_edt(inside, sampling=spacing) - half_voxel
    distance_outside = distance_transform_edt(~inside, sampling=spacing) - half_voxel
    signed_depth = np.where(inside, depth_inside, -distance_outside)

    outward_shift = _random_shift_mm(inside.shape, spacing, seed)
    is_deepest = depth_inside == depth_inside.max()  # These always stay, so that the mask is never empty.
    new_inside = (signed_depth + outward_shift > 0) | is_deepest
    voxels[box] = new_inside[1:-1, 1:-1, 1:-1]
    return image_like(voxels, mask)


def _random_shift_mm(shape: tuple[int, ...], spacing: np.ndarray, seed: int) -> np.ndarray:
    """For each voxel, how far a border that passes through it moves outward."""
    random = np.random.default_rng(seed)
    waves = gaussian_filter(random.normal(size=shape), WAVE_SMOOTHING_MM / spacing)
    standardised_waves = (waves - waves.mean()) / waves.std()
    overall_shift = random.uniform(-1, 1)
    return max(SHIFT_MM, spacing.min()) * (overall_shift + standardised_waves)
