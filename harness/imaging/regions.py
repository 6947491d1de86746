"""The regions around a lesion that features are taken from, on the mask's own grid."""

import SimpleITK as sitk

from harness.contract.manifest import Region
from harness.imaging.geometry import box_around, grow

RIM_MM = 5.0


def region_mask(tumour: sitk.Image, region: Region) -> sitk.Image:
    """`tumour` itself, its `rim` (5 mm outside it), or its `zot` (one voxel on each side of its border)."""
    if region == "zot":
        ball, box = ([1, 1, 1], sitk.sitkBall), box_around(tumour, max(tumour.GetSpacing()))
        # Where the image ends, the lesion is taken to end too.
        core = sitk.BinaryErode(tumour[box], *ball, boundaryToForeground=False)
        zone = sitk.Image(tumour)
        zone[box] = sitk.BinaryDilate(tumour[box], *ball) - core
        return zone
    if region == "rim":
        # On a coarse grid 5 mm can be less than a voxel.
        return grow(tumour, max(RIM_MM, min(tumour.GetSpacing()))) - tumour
    return tumour
