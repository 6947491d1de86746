"""A rough liver, found without a mask: good enough to say what moves with a lesion, and for nothing else."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter, label

from harness.imaging.motion.edges import Patch

BLUR_MM = 6.0
WITH_OUTLINE, WITHOUT_RIBS = 0.25, 0.5
"""Two levels at which to cut the region. A plain scan may show only the outline, but the ribs beside it stay behind."""


def liver_region(patch: Patch, lesion_points: np.ndarray) -> Patch:
    """The thick tissue that joins the lesion and is as bright as its surroundings.

    The values fall from 1 inside it and in the lesion to 0 about a centimetre outside.
    """

    def blurred(mask: np.ndarray) -> np.ndarray:
        return gaussian_filter(mask.astype(float), BLUR_MM / patch.spacing, truncate=2)

    lesion = np.zeros_like(patch.scanned)
    lesion[tuple(np.rint(patch.indices(lesion_points)).astype(int).T)] = True
    near_lesion = blurred(lesion)
    around = near_lesion > 0
    rim = around & ~lesion & patch.scanned
    difference = np.abs(patch.voxels - np.median(patch.voxels[rim if rim.any() else lesion]))
    # MR has no fixed scale. A liver fills about a quarter of the patch, so that quarter sets the tolerance.
    alike = difference <= 2.5 * np.percentile(difference[patch.scanned], 25)
    # Blurring removes the thin muscles of the body wall, and closes over vessels.
    thick = (blurred(alike | lesion) > 0.7) & patch.scanned | lesion
    parts, _ = label(thick)
    liver = np.isin(parts, np.unique(parts[around & thick]))
    # The lesion's own outline counts in full, also where it bulges out of the liver.
    with_lesion = np.minimum(4 * near_lesion / near_lesion.max(), 1)
    return replace(patch, voxels=np.maximum(blurred(liver), with_lesion) * patch.scanned)
