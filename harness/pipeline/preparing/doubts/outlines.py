"""What is doubtful about a lesion once its mask and its images are brought together."""

from collections.abc import Iterator, Sequence
from itertools import product

from harness.cohort.model import Lesion
from harness.contract import modality
from harness.doubts import Doubt, DoubtKind
from harness.pipeline.preparing.doubts.images import NOT_HOUNSFIELD
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.align import Alignment

SOFT_TISSUE_HU = (-30.0, 300.0)
BRIGHT_TUMOUR_HU = 200.0
"""Few tumours enhance so much. A faint ground-glass nodule of -800 HU has more once 1024 was added."""
LESIONS_TO_COMPARE = 5
LARGE_SHIFT_MM, LARGE_ROTATION_DEGREES = 20.0, 5.0

NOT_REGISTERED = DoubtKind("registration", "registration failed, so the alignment of the headers is used", stops=True)
NOT_REFINED = DoubtKind("refinement", "an image is aligned by the whole liver, without refinement at the lesion")
MOVED_FAR = DoubtKind("large shift", "registration moved an image far")
BLANK = DoubtKind("blank lesion", "the image is blank inside the mask", stops=True)
NOT_SOFT_TISSUE = DoubtKind("not soft tissue", "the lesion does not have the density of soft tissue")
AT_THE_EDGE = DoubtKind("image edge", "the lesion touches the edge of the image")


def outline_doubts(staged: StagedCohort, lesions: Sequence[Lesion]) -> Iterator[Doubt]:
    for name in staged.cohort.benchmark.image_names:
        if modality(name) == "ct":
            yield from _offset_doubts(staged, lesions, name)
    for lesion, name in product(lesions, staged.cohort.benchmark.image_names):
        for kind, cause in _findings(staged.alignment(lesion, name).result, is_ct=modality(name) == "ct"):
            yield staged.cohort.doubt(kind, lesion, f"{lesion.images[name]}: {cause}")


def _offset_doubts(staged: StagedCohort, lesions: Sequence[Lesion], name: str) -> Iterator[Doubt]:
    """With an offset, a crop of lung has the values of enhanced liver. Only the lesion, far too bright, shows it."""
    medians = {
        lesion: staged.alignment(lesion, name).result.median
        for lesion in lesions
        if not staged.image(lesion, name).facts.shows_air
    }
    ordinary = sum(median <= BRIGHT_TUMOUR_HU for median in medians.values())
    has_soft_tissue_crops = 2 * ordinary >= len(lesions)
    # One bright tumour may be true among crops of soft tissue, and where there are too few others to tell.
    limit = SOFT_TISSUE_HU[1] if has_soft_tissue_crops or len(lesions) < LESIONS_TO_COMPARE else BRIGHT_TUMOUR_HU
    for lesion, median in medians.items():
        # An image that was doubted on its own, and accepted, is not asked about twice.
        if median > limit and not staged.image(lesion, name).facts.not_hounsfield:
            cause = (
                f"this CT does not seem to be in Hounsfield units: the lesion's median is {median:.0f} and nothing is "
                "as dark as air, as when an offset such as 1024 was added; export it again from the original DICOM"
            )
            yield staged.cohort.doubt(NOT_HOUNSFIELD, lesion, f"{lesion.images[name]}: {cause}")


def _findings(facts: Alignment, is_ct: bool) -> Iterator[tuple[DoubtKind, str]]:
    if moved := facts.motion:
        if moved.gave_up:
            cause = "registration to the reference image failed, so the mask may lie beside the lesion; look at it with"
            yield NOT_REGISTERED, f"{cause} `mvi-zoo check`, and make sure that both images show the same liver"
        elif moved.refinement_failed:
            yield NOT_REFINED, "registration found the liver, but could not refine the alignment around the lesion"
        if moved.shift_mm > LARGE_SHIFT_MM or moved.rotation_degrees > LARGE_ROTATION_DEGREES:
            yield MOVED_FAR, f"registration moved it by {moved.shift_mm:.0f} mm and {moved.rotation_degrees:.0f}°"
    if facts.is_blank:
        yield BLANK, "the image has one single value inside the mask; make sure that the two belong together"
    elif is_ct and not SOFT_TISSUE_HU[0] <= facts.median <= SOFT_TISSUE_HU[1]:
        yield NOT_SOFT_TISSUE, f"not soft tissue inside the mask (median {facts.median:.0f} HU)"
    if facts.touches_edge:
        yield AT_THE_EDGE, "the lesion touches the edge of the image, so a part of it may be missing"
