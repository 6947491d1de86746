"""Which of a cohort's files were turned to LPS. Some radiomics features depend on that."""

from collections.abc import Iterator

from harness.cohort.model import ImageSource, Lesion, MaskSource
from harness.errors import InputError
from harness.imaging import affines
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.read import VolumeSummary
from harness.wording import count


def orientation_note(staged: StagedCohort, *, as_stored: bool) -> str:
    """Counts images and masks alike. A DICOM series counts as one file."""
    is_turned = {
        source.path: affines.is_turned(facts.affine, facts.stored_affine) for _, source, facts in _volumes(staged)
    }
    turned = sum(is_turned.values())
    if not turned:
        return "No file was turned: all are stored in LPS orientation."
    share = f"{turned} of {count(len(is_turned), 'file')} (images and masks)"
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
    problems = [
        f"{staged.cohort.where(lesion)}: {source}: its slices are tilted or unevenly spaced, so it cannot be measured "
        "as it is stored; leave out --as-stored, or this patient"
        for lesion, source, facts in _volumes(staged)
        if facts.is_uneven or affines.lean(facts.stored_affine) > affines.MAX_LEAN
    ]
    if problems:
        raise InputError(problems)


def _volumes(staged: StagedCohort) -> Iterator[tuple[Lesion, ImageSource | MaskSource, VolumeSummary]]:
    for lesion in staged.cohort.lesions:
        for name, image in lesion.images.items():
            yield lesion, image, staged.image(lesion, name).facts
            yield lesion, lesion.masks[name], staged.mask(lesion, name).facts
