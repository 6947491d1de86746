"""Doubts about images that can be read, but whose values, spacing or b-value are not plausible for their kind."""

import math
from collections.abc import Iterator, Mapping
from statistics import multimode

import numpy as np

from harness.cohort.model import ImageSource, Lesion
from harness.contract import modality
from harness.doubts import Doubt, DoubtKind
from harness.imaging import affines
from harness.pipeline.preparing.findings import Finding
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import REPLACE_FILE, Action, Remedy
from harness.steps.read import ImageSummary

NOT_HOUNSFIELD = DoubtKind("not hounsfield", "a CT does not seem to be in Hounsfield units", stops=True)
ODD_SPACING = DoubtKind("odd spacing", "the voxel spacing does not seem to be in millimetres", stops=True)
LOST_SPACING = DoubtKind("lost spacing", "an image seems to have lost its voxel spacing", stops=True)
OTHER_B_VALUE = DoubtKind("other b-value", "a diffusion image has another b-value than the rest", stops=True)
NO_GEOMETRY = DoubtKind(
    "no geometry", "images have voxels of 1 mm at the origin, which may not be their true size", stops=True
)
TILTED = DoubtKind("tilted slices", "slices from a tilted gantry were moved onto an upright grid")
UNEVEN = DoubtKind("uneven slices", "unevenly spaced slices were interpolated")

VOXEL_SIDE_MM = {"ct": (0.25, 8.0), "mr": (0.45, 12.0), "pet": (0.58, 20.0)}
"""By modality, the smallest and the largest plausible side of a cube with the volume of one voxel.

The lower limits lie between the finest real scans and the coarsest scans whose spacing is given in centimetres.
"""
CT_MATRIX = 512
"""The number of pixels along one side of a CT slice, as the scanner writes it.

A slice is at most 500 mm wide, so one that was really resampled to 1 mm has fewer pixels.
"""
_AXES_OF_A_SLICE = 2

# B-values this close count as equal, since scanners record the value that they reached, such as 795 for 800.
B_VALUE_TOLERANCE = 5
B_VALUE_RELATIVE_TOLERANCE = 0.05

_ScansByLesion = Mapping[Lesion, ImageSummary]


def image_doubts(staged: StagedCohort) -> Iterator[Doubt]:
    """Checks each scan on its own, and against the other patients' scans of the same image name."""
    cohort = staged.cohort
    for name in cohort.benchmark.image_names:
        scans = _distinct_scans(staged, name)
        findings = []
        for lesion, image in scans.items():
            findings += [(lesion, finding) for finding in _single_image_findings(image, modality(name))]
        lost_spacings = _lost_spacings(scans, modality(name))
        findings += lost_spacings.items()
        findings += _other_b_values(scans, name).items()
        for lesion, finding in findings:
            yield finding.about(lesion.images[name]).as_doubt(cohort, lesion)

        other_scans = [image for lesion, image in scans.items() if lesion not in lost_spacings]
        bare_count = sum(map(_is_bare_array, other_scans))
        if bare_count:
            message = (
                f"{cohort.table}: {bare_count} of {len(scans)} {name} images have voxels of 1 mm at the origin, as "
                "when an array is saved without its geometry. Every size and shape would then be wrong. Unless they "
                "were resampled to 1 mm, save the images and their masks again with the scans' spacing"
            )
            yield Doubt(NO_GEOMETRY, message, remedies=(REPLACE_FILE,))


def has_one_b_value(image_name: str) -> bool:
    """Whether the image's b-value is meaningful. An ADC map is made from several, and its header may give any one."""
    return "adc" not in image_name.split("_")


def _distinct_scans(staged: StagedCohort, name: str) -> _ScansByLesion:
    """Gives the readable scans of this image name. A scan with several lesions counts once, at its first row."""
    first_lesion_of: dict[ImageSource, Lesion] = {}
    for lesion in sorted(staged.cohort.lesions, key=lambda lesion: lesion.row):
        first_lesion_of.setdefault(lesion.images[name], lesion)
    return {lesion: staged.images[scan].summary for scan, lesion in first_lesion_of.items() if scan in staged.images}


def _single_image_findings(image: ImageSummary, image_modality: str) -> Iterator[Finding]:
    if image_modality == "ct" and image.not_hounsfield:
        yield Finding(
            NOT_HOUNSFIELD,
            f"this CT is not in Hounsfield units: {image.not_hounsfield}; export it again from the original DICOM",
        )

    smallest_mm, largest_mm = VOXEL_SIDE_MM[image_modality]
    side_mm = np.cbrt(affines.spacing(image.affine).prod())
    if not smallest_mm <= side_mm <= largest_mm:
        unit = "in centimetres or metres" if side_mm < smallest_mm else "in a smaller unit than millimetres"
        yield Finding(
            ODD_SPACING,
            f"its spacing of {affines.spacing_text(image.affine)} seems to be {unit}; "
            "save the image and its mask again with their geometry in millimetres",
        )

    lean = affines.lean(image.stored_affine)
    if lean > affines.MAX_LEAN:
        degrees = np.degrees(np.arcsin(lean))
        cause = f"its slices lean by {degrees:.0f}°, as after a gantry tilt, and were moved onto an upright grid"
        yield Finding(TILTED, cause, remedies=())
    if image.is_uneven:
        cause = "its slices are unevenly spaced, and the thicker ones were interpolated to the finest spacing"
        yield Finding(UNEVEN, cause, remedies=())


def _lost_spacings(scans: _ScansByLesion, image_modality: str) -> dict[Lesion, Finding]:
    """Finds the scans whose spacing of 1 mm is most likely not their own.

    That spacing alone proves nothing, since the whole cohort may have been resampled. So the scan must also lie at
    the origin while other scans have another spacing, or be a CT that still has the scanner's number of pixels.
    """
    other_affine = next((image.affine for image in scans.values() if not _has_1_mm_voxels(image)), None)
    findings = {}
    for lesion, image in scans.items():
        has_ct_matrix = image_modality == "ct" and image.stored_size.count(CT_MATRIX) == _AXES_OF_A_SLICE
        if other_affine and _is_bare_array(image):
            sign = f"its origin is 0 and other patients have {affines.spacing_text(other_affine)}"
        elif has_ct_matrix and _has_1_mm_voxels(image):
            sign = f"it still has the scanner's {CT_MATRIX} × {CT_MATRIX} pixels"
        else:
            continue
        findings[lesion] = Finding(
            LOST_SPACING,
            f"its spacing is 1 mm, as when an array is saved without its geometry: {sign}; "
            "save the image and its mask again with the scan's spacing",
        )
    return findings


def _is_bare_array(image: ImageSummary) -> bool:
    """Whether the image looks like an array that was saved without its geometry.

    Such an array has voxels of 1 mm, and its first voxel at 0 or, where a program counts from 1, at 1.
    """
    origin = np.abs(np.array(image.stored_affine)[:3, 3])
    return _has_1_mm_voxels(image) and bool(np.isin(origin.round(6), (0, 1)).all())


def _has_1_mm_voxels(image: ImageSummary) -> bool:
    return affines.same_spacing(image.affine, np.eye(4))


def _other_b_values(scans: _ScansByLesion, name: str) -> dict[Lesion, Finding]:
    """Finds the diffusion images whose b-value is not the one that most patients have."""
    b_values = {lesion: image.b_value for lesion, image in scans.items() if image.b_value is not None}
    if not b_values or not has_one_b_value(name):
        return {}
    usual = max(multimode(b_values.values()))
    remedies = (Remedy(Action.SET_KEY, f"images.{name}.phase"), Remedy(Action.SET_KEY, f"images.{name}.series"))
    findings = {}
    for lesion, b_value in b_values.items():
        if not math.isclose(b_value, usual, rel_tol=B_VALUE_RELATIVE_TOLERANCE, abs_tol=B_VALUE_TOLERANCE):
            cause = (
                f"its b-value is {b_value:g}, where most patients have {usual:g}; "
                'choose the right volume for each row with `phase = { column = "…" }` or `series`'
            )
            findings[lesion] = Finding(OTHER_B_VALUE, cause, remedies)
    return findings
