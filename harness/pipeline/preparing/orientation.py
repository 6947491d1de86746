"""Which of a cohort's files were turned to LPS, DICOM's order of the axes. Some features depend on that."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.cohort.model import ImageSource, Lesion, MaskSource
from harness.errors import InputError
from harness.imaging import affines
from harness.pipeline.preparing.findings import lesion_problem
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.read import VolumeSummary

NOT_MEASURABLE_AS_STORED = "not measurable as stored"


class _LesionVolume(NamedTuple):
    """One of a lesion's images or masks."""

    lesion: Lesion
    source: ImageSource | MaskSource
    summary: VolumeSummary


class OrientationCounts(NamedTuple):
    """How a cohort's images and masks are stored. A DICOM series counts as one file."""

    files: int
    not_in_lps: int


def count_orientations(staged: StagedCohort) -> OrientationCounts:
    """Counts the cohort's images and masks, and those that had to be turned to LPS when they were read."""
    is_turned_by_path = {
        volume.source.path: affines.axes_differ(volume.summary.affine, volume.summary.stored_affine)
        for volume in _all_volumes(staged)
    }
    return OrientationCounts(files=len(is_turned_by_path), not_in_lps=sum(is_turned_by_path.values()))


def check_measurable_as_stored(staged: StagedCohort) -> None:
    """Raises `InputError` for files with tilted or uneven slices. Reading changes their voxels irreversibly."""
    problems = []
    for lesion, source, summary in _all_volumes(staged):
        if summary.is_uneven or affines.lean(summary.stored_affine) > affines.MAX_LEAN:
            cause = (
                f"{source}: its slices are tilted or unevenly spaced, so it cannot be measured "
                "as it is stored; leave out --as-stored, or this patient"
            )
            problems.append(lesion_problem(staged.cohort, lesion, NOT_MEASURABLE_AS_STORED, cause, source=source))
    if problems:
        raise InputError(problems)


def _all_volumes(staged: StagedCohort) -> Iterator[_LesionVolume]:
    for lesion in staged.cohort.lesions:
        for name in lesion.images:
            yield _LesionVolume(lesion, lesion.images[name], staged.image(lesion, name).summary)
            yield _LesionVolume(lesion, lesion.masks[name], staged.mask(lesion, name).summary)
