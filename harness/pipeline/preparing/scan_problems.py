"""Finds files of a cohort that can each be read, but do not fit together, such as a mask outside its image.

These are problems: unlike doubts, the user cannot accept them.
"""

from collections.abc import Iterator
from statistics import multimode
from typing import NamedTuple

import numpy as np

from harness.cohort.model import Lesion, MaskSource
from harness.imaging import affines
from harness.imaging.formats.sources import MAX_SHARE_OUTSIDE
from harness.pipeline.preparing.findings import lesion_problem
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE, REPLACE_FILE, Action, Problem, Remedy
from harness.steps.read import MaskSummary, VolumeSummary

MASK_OF_OTHER_SCAN = "mask of another scan"
MASK_WITHOUT_ORIGIN = "mask without origin"
MASK_OUTSIDE_IMAGE = "mask outside image"
SCAN_OF_TWO_PATIENTS = "scan of two patients"
DUPLICATE_LESION = "duplicate lesion"
OTHER_NUMBER_OF_PHASES = "other number of phases"


class _MaskOnScan(NamedTuple):
    """Equal for two lesions when they have the same mask, in the same place, on the same scan."""

    image_content: str
    mask_content: str
    mask_position: str


def scan_problems(staged: StagedCohort) -> list[Problem]:
    """Checks the files that could be read against each other."""
    return [*_misplaced_masks(staged), *_repeated_scans(staged), *_unequal_phase_counts(staged)]


def has_lost_its_origin(mask: VolumeSummary, image: VolumeSummary) -> bool:
    """Whether a mask has its image's size but lies at the origin, as when a script has saved a bare array."""
    has_same_size = sorted(mask.stored_size) == sorted(image.stored_size)
    is_on_image_grid = affines.same_grid(mask.affine, image.affine, image.size)
    return has_same_size and affines.is_at_origin(mask.stored_affine) and not is_on_image_grid


def _misplaced_masks(staged: StagedCohort) -> Iterator[Problem]:
    for lesion in staged.cohort.lesions:
        for name, mask_source in (*lesion.masks.items(), *lesion.second_masks.items()):
            were_both_read = lesion.images[name] in staged.images and mask_source in staged.masks
            if were_both_read and (problem := _placement_problem(staged, lesion, name, mask_source)):
                yield problem


def _placement_problem(staged: StagedCohort, lesion: Lesion, name: str, mask_source: MaskSource) -> Problem | None:
    """Says why the mask cannot belong to the lesion's image of this name, if it cannot."""
    scan = lesion.images[name]
    image = staged.images[scan].summary
    mask = staged.masks[mask_source].summary
    should_be_drawn_on_scan = scan == mask_source.drawn_on
    frames_of_reference = {image.frame_of_reference, mask.frame_of_reference} - {None}

    def problem(kind: str, cause: str, *remedies: Remedy) -> Problem:
        return lesion_problem(staged.cohort, lesion, kind, cause, source=mask_source, remedies=remedies)

    if should_be_drawn_on_scan and len(frames_of_reference) > 1:
        cause = (
            f"the mask {mask_source} was not drawn on {scan}: their DICOM frames of reference differ; "
            "check the row, and `reference`"
        )
        return problem(MASK_OF_OTHER_SCAN, cause, CORRECT_TABLE, Remedy(Action.SET_KEY, "reference"))
    if should_be_drawn_on_scan and has_lost_its_origin(mask, image):
        cause = (
            f"the mask {mask_source} has the size of {scan} but no position of its own (its origin "
            "is 0); save it again with the image's geometry"
        )
        return problem(MASK_WITHOUT_ORIGIN, cause, REPLACE_FILE)
    share_outside = _share_outside(mask, image)
    if share_outside > MAX_SHARE_OUTSIDE:
        cause = (
            f"{share_outside:.0%} of the mask {mask_source} lies outside the image "
            f"{scan}; check that they belong together, or give {name} its own mask"
        )
        return problem(MASK_OUTSIDE_IMAGE, cause, CORRECT_TABLE, Remedy(Action.SET_KEY, f"images.{name}.mask"))
    return None


def _share_outside(mask: MaskSummary, image: VolumeSummary) -> float:
    indices = affines.apply(np.linalg.inv(image.affine), mask.points)
    is_outside = ~affines.is_inside(indices, image.size)
    return float(is_outside.mean())


def _repeated_scans(staged: StagedCohort) -> Iterator[Problem]:
    """Finds a scan under two patients, and a lesion in two rows.

    Files are compared by their voxel values, so a renamed or converted copy is found too.
    """
    cohort = staged.cohort
    first_with_scan: dict[str, Lesion] = {}
    first_with_mask: dict[_MaskOnScan, Lesion] = {}
    for lesion in sorted(cohort.lesions, key=lambda lesion: lesion.row):
        for name, scan in lesion.images.items():
            if scan not in staged.images:
                continue
            first = first_with_scan.setdefault(staged.images[scan].content, lesion)
            if first.patient != lesion.patient:
                cause = (
                    f"the same scan is under two patients, {lesion.patient!r} and {first.patient!r} "
                    f"(row {first.row}): {scan}"
                )
                yield lesion_problem(
                    cohort, lesion, SCAN_OF_TWO_PATIENTS, cause, source=scan, remedies=(CORRECT_TABLE,)
                )
            elif lesion.masks.get(name) in staged.masks:
                first = first_with_mask.setdefault(_mask_on_scan(staged, lesion, name), lesion)
                if first is not lesion:
                    cause = f"duplicate of row {first.row}: the same mask on the same scan"
                    yield lesion_problem(
                        cohort, lesion, DUPLICATE_LESION, cause, source=lesion.masks[name], remedies=(CORRECT_TABLE,)
                    )


def _mask_on_scan(staged: StagedCohort, lesion: Lesion, name: str) -> _MaskOnScan:
    mask = staged.mask(lesion, name)
    rounded_affine = np.round(mask.summary.affine, 1) + 0.0  # Adding 0.0 turns -0 into 0.
    return _MaskOnScan(staged.image(lesion, name).content, mask.content, repr(rounded_affine))


def _unequal_phase_counts(staged: StagedCohort) -> Iterator[Problem]:
    """Checks the images for which the benchmark file gives one `phase` number for all rows.

    If one patient's export lacks a phase, that number would pick a different phase than for the other patients.
    """
    cohort = staged.cohort
    for name, columns in cohort.benchmark.images.items():
        if not (columns.phase and columns.phase.value):
            continue
        phase_counts = {
            lesion: staged.image(lesion, name).summary.phases
            for lesion in cohort.lesions
            if lesion.images[name] in staged.images
        }
        usual_count = max(multimode(phase_counts.values()), default=0)
        remedies = (Remedy(Action.SET_KEY, f"images.{name}.phase"),)
        for lesion, phase_count in phase_counts.items():
            if phase_count != usual_count:
                cause = (
                    f"{name} is one of {phase_count} phases, where most patients have {usual_count}; "
                    'give each row its own with `phase = { column = "…" }`'
                )
                yield lesion_problem(
                    cohort, lesion, OTHER_NUMBER_OF_PHASES, cause, source=lesion.images[name], remedies=remedies
                )
