"""Finds the liver roughly, without a liver mask. The result is only good enough to say what moves with a lesion."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter, label

from harness.imaging.motion.patches import Patch

BLUR_MM = 6.0
"""The sigma of the Gaussian filter that blurs masks."""
MIN_BLURRED_SHARE = 0.7
"""Tissue is thick where, after blurring, more than this share of a voxel's neighbourhood looks like liver."""
BRIGHTNESS_TOLERANCE = 2.5
"""A voxel looks like liver if its brightness is close to the liver's.

Its difference may be this many times the lower quartile of the differences of all voxels.
"""
LESION_GAIN = 4
"""The factor on the blurred lesion, which makes it reach 1 wherever it has at least a quarter of its peak value."""

LEVEL_WITH_OUTLINE = 0.25
"""The voxels of `liver_region` above this include the liver's outline. A plain scan may show no other edge."""
LEVEL_WITHOUT_RIBS = 0.5
"""The voxels of `liver_region` above this leave out the ribs beside the outline, which do not move with the liver."""


def liver_region(patch: Patch, lesion_points: np.ndarray) -> Patch:
    """Estimates the liver as the thick tissue that joins the lesion and is as bright as the lesion's surroundings.

    The result is a soft mask: 1 inside the liver and the lesion, and falling to 0 about a centimetre outside.
    """
    lesion = np.zeros_like(patch.scanned)
    x, y, z = np.rint(patch.to_indices(lesion_points)).astype(int).T
    lesion[x, y, z] = True
    blurred_lesion = _blurred(lesion, patch.spacing)
    near_lesion = blurred_lesion > 0

    rim = near_lesion & ~lesion & patch.scanned
    like_liver = _as_bright_as(rim if rim.any() else lesion, patch)
    # Blurring removes the thin muscles of the body wall, and closes over vessels.
    thick = _blurred(like_liver | lesion, patch.spacing) > MIN_BLURRED_SHARE
    tissue = (thick & patch.scanned) | lesion
    components, _ = label(tissue)
    liver = np.isin(components, np.unique(components[near_lesion & tissue]))

    # The lesion's own outline counts in full, also where it bulges out of the liver.
    lesion_with_outline = np.minimum(LESION_GAIN * blurred_lesion / blurred_lesion.max(), 1)
    region = np.maximum(_blurred(liver, patch.spacing), lesion_with_outline)
    return replace(patch, voxels=region * patch.scanned)


def _as_bright_as(region: np.ndarray, patch: Patch) -> np.ndarray:
    """For each voxel of the patch, whether it is about as bright as the median of the region."""
    difference = np.abs(patch.voxels - np.median(patch.voxels[region]))
    # MR has no fixed scale. A liver fills about a quarter of the patch, so that quarter sets the tolerance.
    lower_quartile = np.percentile(difference[patch.scanned], 25)
    return difference <= BRIGHTNESS_TOLERANCE * lower_quartile


def _blurred(mask: np.ndarray, spacing: float) -> np.ndarray:
    return gaussian_filter(mask.astype(float), BLUR_MM / spacing, truncate=2)
