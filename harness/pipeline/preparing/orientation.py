"""Which of a cohort's files were turned to LPS. Some radiomics features depend on that."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.cohort.model import ImageSource, Lesion, MaskSource
from harness.errors import InputError
from harness.imaging import affines
from harness.pipeline.preparing.findings import lesion_problem
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.read import VolumeSummary
from harness.wording import count

NOT_MEASURABLE_AS_STORED = "not measurable as stored"


class _LesionVolume(NamedTuple):
    """One of a lesion's images or masks."""

    lesion: Lesion
    source: ImageSource | MaskSource
    summary: VolumeSummary


def orientation_note(staged: StagedCohort, *, as_stored: bool) -> str:
    """Tells the user how many images and masks are not stored in LPS. A DICOM series counts as one file."""
    is_turned_by_path = {
        volume.source.path: affines.is_turned(volume.summary.affine, volume.summary.stored_affine)
        for volume in _all_volumes(staged)
    }
    turned_files = sum(is_turned_by_path.values())
    if not turned_files:
        return "No file was turned: all are stored in LPS orientation."
    share = f"{turned_files} of {count(len(is_turned_by_path), 'file')} (images and masks)"
    if as_stored:
        return (
            f"No file was turned. Not stored in LPS orientation: {share}. "
            "Resampled and wavelet features are comparable only between scans that are stored in the same orientation."
        )
    return (
        f"Turned to LPS orientation: {share}, so that the same anatomy gives the same features. "
        "PyRadiomics does not turn files, so its resampled and wavelet features differ; --as-stored gives its values."
    )


def check_only_turned(staged: StagedCohort) -> None:
    """Raises `InputError` for the files whose voxels were moved or interpolated, which cannot be undone."""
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
            yield _LesionVolume(lesion, lesion.images[name], staged.image(lesion, name).facts)
            yield _LesionVolume(lesion, lesion.masks[name], staged.mask(lesion, name).facts)
