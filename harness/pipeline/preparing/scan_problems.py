"""What is wrong between the files of a cohort, although each can be read. Unlike a doubt, it cannot be accepted."""

from collections.abc import Iterator
from statistics import multimode

import numpy as np

from harness.cohort.model import Lesion
from harness.imaging import affines
from harness.imaging.formats.sources import MAX_SHARE_OUTSIDE
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.read import MaskSummary, VolumeSummary


def scan_problems(staged: StagedCohort) -> list[str]:
    return [*_misplaced_masks(staged), *_repeated_scans(staged), *_uneven_phases(staged)]


def _misplaced_masks(staged: StagedCohort) -> Iterator[str]:
    for lesion in staged.cohort.lesions:
        where = staged.cohort.where(lesion)
        for name, source in (*lesion.masks.items(), *lesion.second_masks.items()):
            scan = lesion.images[name]
            image, mask = staged.images.get(scan), staged.masks.get(source)
            if not (image and mask):
                continue
            spaces = {volume.facts.frame_of_reference for volume in (image, mask)} - {None}
            if scan == source.drawn_on and len(spaces) > 1:
                yield (
                    f"{where}: the mask {source} was not drawn on {scan}: their DICOM frames of reference differ; "
                    "check the row, and `reference`"
                )
            elif scan == source.drawn_on and has_lost_its_origin(mask.facts, image.facts):
                yield (
                    f"{where}: the mask {source} has the size of {scan} but no position of its own (its origin "
                    "is 0); save it again with the image's geometry"
                )
            elif (outside := _share_outside(mask.facts, image.facts)) > MAX_SHARE_OUTSIDE:
                yield (
                    f"{where}: {outside:.0%} of the mask {source} lies outside the image "
                    f"{scan}; check that they belong together, or give {name} its own mask"
                )


def has_lost_its_origin(mask: VolumeSummary, image: VolumeSummary) -> bool:
    """As when a script saves a bare array, or copies only the spacing."""
    same_size = sorted(mask.stored_size) == sorted(image.stored_size)
    on_its_grid = affines.same_grid(mask.affine, image.affine, image.size)
    return same_size and affines.is_at_origin(mask.stored_affine) and not on_its_grid


def _share_outside(mask: MaskSummary, image: VolumeSummary) -> float:
    indices = affines.apply(np.linalg.inv(image.affine), mask.points)
    return float((~affines.is_inside(indices, image.size)).mean())


def _repeated_scans(staged: StagedCohort) -> Iterator[str]:
    """By voxel values, so a renamed or converted copy is found too."""
    scans: dict[str, Lesion] = {}
    outlines: dict[tuple[str, str, str], Lesion] = {}
    for lesion in sorted(staged.cohort.lesions, key=lambda lesion: lesion.row):
        where = staged.cohort.where(lesion)
        for name, path in lesion.images.items():
            if not (image := staged.images.get(path)):
                continue
            if (twin := scans.setdefault(image.content, lesion)).patient != lesion.patient:
                yield (
                    f"{where}: the same scan is under two patients, {lesion.patient!r} and {twin.patient!r} "
                    f"(row {twin.row}): {path}"
                )
            elif name in lesion.masks and (mask := staged.masks.get(lesion.masks[name])):
                outline = (image.content, mask.content, repr(np.round(mask.facts.affine, 1) + 0.0))
                if (twin := outlines.setdefault(outline, lesion)) is not lesion:
                    yield f"{where}: duplicate of row {twin.row}: the same mask on the same scan"


def _uneven_phases(staged: StagedCohort) -> Iterator[str]:
    """Where an export lacks a phase, the same number means another one."""
    for name, columns in staged.cohort.benchmark.images.items():
        if columns.phase and columns.phase.value:
            read = (lesion for lesion in staged.cohort.lesions if lesion.images[name] in staged.images)
            counts = {lesion: staged.image(lesion, name).facts.phases for lesion in read}
            usual = max(multimode(counts.values()), default=0)
            yield from (
                f"{staged.cohort.where(lesion)}: {name} is one of {number} phases, where most patients have {usual}; "
                'give each row its own with `phase = { column = "…" }`'
                for lesion, number in counts.items()
                if number != usual
            )
