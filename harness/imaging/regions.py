"""The regions around a lesion that features are taken from, on the mask's own grid."""

import SimpleITK as sitk

from harness.contract.manifest import Region
from harness.imaging.geometry import box_around, grow

# The width of the region `rim`.
RIM_MM = 5.0
# How far the region `zot_mm` reaches to each side of the lesion's border.
ZONE_MM = 2.0

_ONE_VOXEL = (1, 1, 1)


def region_mask(tumour: sitk.Image, region: Region) -> sitk.Image:
    """The mask of a region: `tumour` itself, its `rim` (5 mm outside it), or a zone on both sides of its border.

    That zone of transition reaches one voxel to each side in `zot`, and 2 mm in `zot_mm`.
    """
    if region == "zot":
        return _border_zone_of_one_voxel(tumour)
    finest_spacing = min(tumour.GetSpacing())  # On a coarse grid, a margin is widened to one voxel.
    if region == "zot_mm":
        return _border_zone(tumour, max(ZONE_MM, finest_spacing))
    if region == "rim":
        return grow(tumour, max(RIM_MM, finest_spacing)) - tumour
    return tumour


def _border_zone_of_one_voxel(tumour: sitk.Image) -> sitk.Image:
    """The dilated lesion without the eroded lesion. Where the image ends, the lesion is taken to end too."""
    box = box_around(tumour, max(tumour.GetSpacing()))
    eroded = sitk.BinaryErode(tumour[box], _ONE_VOXEL, sitk.sitkBall, boundaryToForeground=False)
    dilated = sitk.BinaryDilate(tumour[box], _ONE_VOXEL, sitk.sitkBall)
    zone = sitk.Image(tumour)
    zone[box] = dilated - eroded
    return zone


def _border_zone(tumour: sitk.Image, reach_mm: float) -> sitk.Image:
    """The voxels within `reach_mm` of both the lesion and its outside. Beyond the image, all counts as outside."""
    zone = grow(tumour, reach_mm)
    box = box_around(tumour, reach_mm + max(tumour.GetSpacing()))
    padded_outside = sitk.ConstantPad(tumour[box] == 0, _ONE_VOXEL, _ONE_VOXEL, constant=1)
    near_outside = grow(padded_outside, reach_mm)[1:-1, 1:-1, 1:-1]
    zone[box] = zone[box] & near_outside
    return zone
