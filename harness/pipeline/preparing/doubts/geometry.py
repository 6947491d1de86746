"""Doubts about masks that can be read, but may not lie where they were drawn."""

from collections.abc import Iterator

import numpy as np

from harness.cohort.model import Lesion
from harness.doubts import DoubtKind
from harness.imaging import affines
from harness.imaging.formats.sources import MAX_SHARE_OUTSIDE
from harness.pipeline.preparing.findings import Finding
from harness.pipeline.preparing.scan_problems import has_lost_its_origin
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE
from harness.steps.read import MaskSummary, VolumeSummary

TWO_GEOMETRIES = DoubtKind("two geometries", "a NIfTI header gives two different geometries", stops=True)
MASK_GEOMETRY = DoubtKind("mask geometry", "a mask seems to have lost part of its image's geometry", stops=True)
SHIFTED_GRID = DoubtKind("shifted grid", "a mask has its image's size but another position")
OTHER_SERIES = DoubtKind("other series", "the mask was drawn on another DICOM series")

_SAME_POINT_MM = 0.01
"""Two points count as the same if they are closer than this along every axis."""


def geometry_findings(staged: StagedCohort, lesion: Lesion) -> Iterator[Finding]:
    """Checks the header of each of the lesion's files, and each mask against the image that it was drawn on."""
    for name, scan in lesion.images.items():
        mask_source = lesion.masks.get(name)
        image = staged.images[scan].summary if scan in staged.images else None
        mask = staged.masks[mask_source].summary if mask_source and mask_source in staged.masks else None

        could_move_mask = bool(image and mask and _would_other_geometry_move_mask(image, mask))
        for source, volume in ((scan, image), (mask_source, mask)):
            if not (volume and volume.geometries):
                continue
            if could_move_mask or not affines.same_spacing(*volume.geometries.values()):
                yield Finding(TWO_GEOMETRIES, _describe_two_geometries(volume)).about(source)

        if image and mask and mask_source and mask_source.drawn_on == scan:
            for finding in _mask_mismatches(image, mask):
                yield finding.about(f"the mask {mask_source} on {scan}")


def _describe_two_geometries(volume: VolumeSummary) -> str:
    """Says how the qform and the sform of a NIfTI header contradict each other."""
    used_name, other_name = volume.geometries
    used, other = volume.geometries.values()
    if affines.same_spacing(used, other):
        corners = affines.corners(volume.stored_size)
        apart_mm = np.linalg.norm(affines.apply(used, corners) - affines.apply(other, corners), axis=1).max()
        fault = f"its {used_name} and its {other_name} put it in places up to {apart_mm:.1f} mm apart"
    else:
        fault = (
            f"its {used_name} gives a spacing of {affines.spacing_text(used)}, "
            f"its {other_name} {affines.spacing_text(other)}"
        )
    return f"{fault}, and the {used_name} would be used; save the file again so that both agree"


def _would_other_geometry_move_mask(image: VolumeSummary, mask: MaskSummary) -> bool:
    """Whether the mask would lie elsewhere inside the image if both files were read by their qform, or by their sform.

    These are the two matrices with which a NIfTI header can give its geometry.
    """
    to_index = np.linalg.inv(image.affine)
    present_indices = affines.apply(to_index, mask.points)
    for geometry in {*image.geometries, *mask.geometries}:
        to_other_index = to_index @ np.linalg.inv(_move_to(geometry, image)) @ _move_to(geometry, mask)
        other_indices = affines.apply(to_other_index, mask.points)
        stays_inside = affines.is_inside(other_indices, image.size).mean() >= 1 - MAX_SHARE_OUTSIDE
        if stays_inside and np.abs(other_indices - present_indices).max() >= affines.SAME_PLACE_VOXELS:
            return True
    return False


def _move_to(geometry: str, volume: VolumeSummary) -> np.ndarray:
    """Gives the affine that moves a volume from where it is to where the geometry of this name would put it."""
    return volume.geometries.get(geometry, volume.stored_affine) @ np.linalg.inv(volume.stored_affine)


def _mask_mismatches(image: VolumeSummary, mask: MaskSummary) -> Iterator[Finding]:
    """Finds the signs that a mask does not fit the image that it is said to be drawn on."""
    if mask.series and image.series and not set(mask.series) & set(image.series):
        yield Finding(OTHER_SERIES, "it was drawn on another DICOM series", remedies=(CORRECT_TABLE,))

    # With as many voxels as the image, the mask was most likely drawn on it, voxel for voxel.
    has_image_size = sorted(mask.stored_size) == sorted(image.stored_size)
    # A DICOM mask (SEG or RTSTRUCT) covers only the original slices, so it is empty on the interpolated ones.
    is_dicom_with_gaps = mask.frame_of_reference and mask.has_empty_slices
    if image.is_uneven and not mask.is_uneven and (has_image_size or is_dicom_with_gaps):
        yield Finding(
            MASK_GEOMETRY,
            "the image's slices are unevenly spaced, and the mask does not follow them; "
            "resample the image to even slices, and draw or resample the mask on that",
        )
    elif has_image_size and not _is_on_the_grid(image, mask) and not has_lost_its_origin(mask, image):
        fault = f"it has as many voxels as the image, but {_describe_difference(image, mask)}"
        if _begins_at_a_corner(image, mask) or affines.is_at_origin(image.stored_affine):
            yield Finding(MASK_GEOMETRY, f"{fault}; save both again with the same origin, spacing and direction")
        else:
            yield Finding(SHIFTED_GRID, f"{fault}; look at its outline on the contact sheet")


def _is_on_the_grid(image: VolumeSummary, mask: VolumeSummary) -> bool:
    """Whether each corner of the mask lies on a corner of the image, in any order and direction of the axes."""
    mask_corners_mm = affines.apply(mask.stored_affine, affines.corners(mask.stored_size))
    mask_corners = affines.apply(np.linalg.inv(image.stored_affine), mask_corners_mm)
    image_corners = affines.corners(image.stored_size)
    voxels_apart = np.abs(mask_corners[:, None] - image_corners).max(axis=2)
    to_nearest_corner = voxels_apart.min(axis=1)
    return bool(to_nearest_corner.max() < affines.SAME_PLACE_VOXELS)


def _begins_at_a_corner(image: VolumeSummary, mask: VolumeSummary) -> bool:
    """Whether the mask's origin is a corner of the image, as when only the origin was copied.

    The signs of the coordinates are ignored, since the origin may have been written in RAS instead of LPS.
    """
    image_corners_mm = affines.apply(image.stored_affine, affines.corners(image.stored_size))
    mask_origin_mm = np.array(mask.stored_affine)[:3, 3]
    apart_mm = np.abs(np.abs(image_corners_mm) - np.abs(mask_origin_mm)).max(axis=1)
    return bool(apart_mm.min() < _SAME_POINT_MM)


def _describe_difference(image: VolumeSummary, mask: VolumeSummary) -> str:
    """Gives the words that follow "the mask has as many voxels as the image, but"."""
    is_image_tilted = affines.lean(image.stored_affine) > affines.MAX_LEAN
    is_mask_upright = affines.lean(mask.stored_affine) <= affines.MAX_LEAN
    if is_image_tilted and is_mask_upright:
        return "not the gantry tilt of its slices"
    if not affines.same_spacing(image.affine, mask.affine):
        return f"a spacing of {affines.spacing_text(mask.affine)} for its {affines.spacing_text(image.affine)}"
    return "another origin or direction"
