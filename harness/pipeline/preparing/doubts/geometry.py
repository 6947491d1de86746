"""Masks that can be read, but may not lie where they were drawn."""

from collections.abc import Iterator

import numpy as np

from harness.cohort.model import Lesion
from harness.doubts import Doubt, DoubtKind
from harness.imaging import affines
from harness.imaging.formats.sources import MAX_SHARE_OUTSIDE
from harness.pipeline.preparing.scan_problems import has_lost_its_origin
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.read import MaskSummary, VolumeSummary

TWO_GEOMETRIES = DoubtKind("two geometries", "a NIfTI header gives two different geometries", stops=True)
MASK_GEOMETRY = DoubtKind("mask geometry", "a mask seems to have lost part of its image's geometry", stops=True)
SHIFTED_GRID = DoubtKind("shifted grid", "a mask has its image's size but another position")
OTHER_SERIES = DoubtKind("other series", "the mask was drawn on another DICOM series")


def geometry_doubts(staged: StagedCohort, lesion: Lesion) -> Iterator[Doubt]:
    for name, scan in lesion.images.items():
        source = lesion.masks.get(name)
        image, mask = staged.images.get(scan), staged.masks.get(source) if source else None
        is_moved = image and mask and _depends_on_the_geometry(image.facts, mask.facts)
        for own, volume in ((scan, image), (source, mask)):
            if volume and (both := volume.facts.geometries) and (is_moved or not affines.same_spacing(*both.values())):
                yield staged.cohort.doubt(TWO_GEOMETRIES, lesion, f"{own}: {_contradiction(volume.facts)}")
        if image and mask and source and source.drawn_on == scan:
            for kind, text in _mismatches(image.facts, mask.facts):
                yield staged.cohort.doubt(kind, lesion, f"the mask {source} on {scan}: {text}")


def _contradiction(facts: VolumeSummary) -> str:
    (used, first), (other, second) = facts.geometries.items()
    if affines.same_spacing(first, second):
        ends = affines.corners(facts.stored_size)
        apart = np.linalg.norm(affines.apply(first, ends) - affines.apply(second, ends), axis=1).max()
        fault = f"its {used} and its {other} put it in places up to {apart:.1f} mm apart"
    else:
        sizes = affines.spacing_text(first), affines.spacing_text(second)
        fault = f"its {used} gives a spacing of {sizes[0]}, its {other} {sizes[1]}"
    return f"{fault}, and the {used} would be used; save the file again so that both agree"


def _depends_on_the_geometry(image: VolumeSummary, mask: MaskSummary) -> bool:
    """Whether going by the qform, or by the sform, in both files would put the mask elsewhere in the image."""
    to_index = np.linalg.inv(image.affine)
    now = affines.apply(to_index, mask.points)
    for name in {*image.geometries, *mask.geometries}:
        then = affines.apply(to_index @ np.linalg.inv(_move(image, name)) @ _move(mask, name), mask.points)
        could_be = affines.is_inside(then, image.size).mean() >= 1 - MAX_SHARE_OUTSIDE
        if could_be and np.abs(then - now).max() >= affines.SAME_PLACE_VOXELS:
            return True
    return False


def _move(facts: VolumeSummary, name: str) -> np.ndarray:
    """From where a volume is to where the geometry of this name would put it."""
    return facts.geometries.get(name, facts.stored_affine) @ np.linalg.inv(facts.stored_affine)


def _mismatches(image: VolumeSummary, mask: MaskSummary) -> Iterator[tuple[DoubtKind, str]]:
    if mask.series and image.series and not set(mask.series) & set(image.series):
        yield OTHER_SERIES, "it was drawn on another DICOM series"
    # As many voxels as the image: the mask was most likely drawn on it, voxel for voxel.
    is_twin = sorted(mask.stored_size) == sorted(image.stored_size)
    # A SEG or an RTSTRUCT says nothing about the slices that were interpolated between its own.
    has_gaps = mask.frame_of_reference and mask.has_empty_slices
    if image.is_uneven and not mask.is_uneven and (is_twin or has_gaps):
        fault = "the image's slices are unevenly spaced, and the mask does not follow them"
        yield MASK_GEOMETRY, f"{fault}; resample the image to even slices, and draw or resample the mask on that"
    elif is_twin and not _is_on_the_grid(image, mask) and not has_lost_its_origin(mask, image):
        fault = f"it has as many voxels as the image, but {_difference(image, mask)}"
        if _shares_only_a_corner(image, mask) or affines.is_at_origin(image.stored_affine):
            yield MASK_GEOMETRY, f"{fault}; save both again with the same origin, spacing and direction"
        else:
            yield SHIFTED_GRID, f"{fault}; look at its outline on the contact sheet"


def _is_on_the_grid(image: VolumeSummary, mask: VolumeSummary) -> bool:
    """In any order and direction of the axes."""
    placed = affines.apply(mask.stored_affine, affines.corners(mask.stored_size))
    indices = affines.apply(np.linalg.inv(image.stored_affine), placed)
    apart = np.abs(indices[:, None] - affines.corners(image.stored_size)).max(axis=2)
    return bool(apart.min(axis=1).max() < affines.SAME_PLACE_VOXELS)


def _shares_only_a_corner(image: VolumeSummary, mask: VolumeSummary) -> bool:
    """The origin was copied and the rest was not. Its signs may be those of RAS in place of LPS."""
    ends = affines.apply(image.stored_affine, affines.corners(image.stored_size))
    origin = np.array(mask.stored_affine)[:3, 3]
    return bool(np.abs(np.abs(ends) - np.abs(origin)).max(axis=1).min() < 0.01)


def _difference(image: VolumeSummary, mask: VolumeSummary) -> str:
    if affines.lean(image.stored_affine) > affines.MAX_LEAN >= affines.lean(mask.stored_affine):
        return "not the gantry tilt of its slices"
    if not affines.same_spacing(image.affine, mask.affine):
        return f"a spacing of {affines.spacing_text(mask.affine)} for its {affines.spacing_text(image.affine)}"
    return "another origin or direction"
