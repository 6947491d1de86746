"""Doubts that show once a lesion's mask and its images have been aligned."""

from collections.abc import Iterator, Sequence

from harness.cohort.model import Lesion
from harness.contract import modality
from harness.doubts import Doubt, DoubtKind
from harness.pipeline.preparing.doubts.images import NOT_HOUNSFIELD
from harness.pipeline.preparing.findings import Finding
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE, REPLACE_FILE, Action, Remedy
from harness.steps.align import Alignment, MeasuredMotion

LOWEST_SOFT_TISSUE_HU = -30.0
HIGHEST_SOFT_TISSUE_HU = 300.0
BRIGHT_TUMOUR_HU = 200.0
"""A lesion with a higher median suggests that an offset was added to the CT's values.

Few tumours enhance this much, but even a faint ground-glass nodule of -800 HU is brighter once 1024 is added.
"""
LESIONS_TO_COMPARE = 5
"""At least this many lesions are needed to judge whether a bright one is typical of the cohort."""
LARGE_SHIFT_MM = 20.0
LARGE_ROTATION_DEGREES = 5.0

NOT_REGISTERED = DoubtKind("registration", "registration failed, so the alignment of the headers is used", stops=True)
NOT_REFINED = DoubtKind("refinement", "an image is aligned by the whole liver, without refinement at the lesion")
MOVED_FAR = DoubtKind("large shift", "registration moved an image far")
BLANK = DoubtKind("blank lesion", "the image is blank inside the mask", stops=True)
NOT_SOFT_TISSUE = DoubtKind("not soft tissue", "the lesion does not have the density of soft tissue")
AT_THE_EDGE = DoubtKind("image edge", "the lesion touches the edge of the image")


def outline_doubts(staged: StagedCohort, lesions: Sequence[Lesion]) -> Iterator[Doubt]:
    """Checks the registration of each image of these aligned lesions, and what it shows inside the mask."""
    image_names = staged.cohort.benchmark.image_names
    for name in image_names:
        if modality(name) == "ct":
            yield from _offset_doubts(staged, lesions, name)
    for lesion in lesions:
        for name in image_names:
            alignment = staged.alignment(lesion, name).result
            findings = [*_registration_findings(alignment.motion, name), *_inside_mask_findings(alignment, name)]
            for finding in findings:
                yield finding.about(lesion.images[name]).as_doubt(staged.cohort, lesion)


def _offset_doubts(staged: StagedCohort, lesions: Sequence[Lesion], name: str) -> Iterator[Doubt]:
    """Finds the cropped CTs to whose values an offset such as 1024 was added.

    With such an offset, a crop of lung has the values of enhanced liver. The only sign is a far too bright lesion.
    """
    medians_without_air = {
        lesion: staged.alignment(lesion, name).result.median
        for lesion in lesions
        if not staged.image(lesion, name).summary.shows_air
    }
    ordinary_crops = sum(median <= BRIGHT_TUMOUR_HU for median in medians_without_air.values())
    are_most_ordinary = ordinary_crops >= len(lesions) / 2
    # A bright tumour may be real if most other crops look normal, or if there are too few lesions to compare.
    may_be_truly_bright = are_most_ordinary or len(lesions) < LESIONS_TO_COMPARE
    limit_hu = HIGHEST_SOFT_TISSUE_HU if may_be_truly_bright else BRIGHT_TUMOUR_HU

    for lesion, median in medians_without_air.items():
        is_already_doubted = staged.image(lesion, name).summary.not_hounsfield
        if median > limit_hu and not is_already_doubted:
            cause = (
                f"this CT does not seem to be in Hounsfield units: the lesion's median is {median:.0f} and nothing is "
                "as dark as air, as when an offset such as 1024 was added; export it again from the original DICOM"
            )
            yield Finding(NOT_HOUNSFIELD, cause).about(lesion.images[name]).as_doubt(staged.cohort, lesion)


def _registration_findings(motion: MeasuredMotion | None, name: str) -> Iterator[Finding]:
    if motion is None:
        return
    # One remedy is to give the image a mask of its own, since it is then not registered.
    remedies = (CORRECT_TABLE, Remedy(Action.SET_KEY, f"images.{name}.mask"))
    if motion.gave_up:
        cause = (
            "registration to the reference image failed, so the mask may lie beside the lesion; look at it with "
            "`mvi-zoo check`, and make sure that both images show the same liver"
        )
        yield Finding(NOT_REGISTERED, cause, remedies)
    elif motion.refinement_failed:
        cause = "registration found the liver, but could not refine the alignment around the lesion"
        yield Finding(NOT_REFINED, cause, remedies)
    if motion.shift_mm > LARGE_SHIFT_MM or motion.rotation_degrees > LARGE_ROTATION_DEGREES:
        cause = f"registration moved it by {motion.shift_mm:.0f} mm and {motion.rotation_degrees:.0f}°"
        yield Finding(MOVED_FAR, cause, remedies)


def _inside_mask_findings(alignment: Alignment, name: str) -> Iterator[Finding]:
    remedies = (CORRECT_TABLE, REPLACE_FILE)
    is_soft_tissue = LOWEST_SOFT_TISSUE_HU <= alignment.median <= HIGHEST_SOFT_TISSUE_HU
    if alignment.is_blank:
        cause = "the image has one single value inside the mask; make sure that the two belong together"
        yield Finding(BLANK, cause, remedies)
    elif modality(name) == "ct" and not is_soft_tissue:
        yield Finding(NOT_SOFT_TISSUE, f"not soft tissue inside the mask (median {alignment.median:.0f} HU)", remedies)
    if alignment.touches_edge:
        yield Finding(AT_THE_EDGE, "the lesion touches the edge of the image, so a part of it may be missing")
