"""Images that can be read, but cannot be what their name says."""

import math
from collections.abc import Iterator, Sequence
from statistics import multimode

import numpy as np

from harness.cohort.model import ImageSource, Lesion
from harness.contract import modality
from harness.doubts import Doubt, DoubtKind
from harness.imaging import affines
from harness.pipeline.preparing.staging import StagedCohort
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

# The side of a cube as large as a voxel. The lower limits lie between the finest scans and the coarsest ones in cm.
VOXEL_SIDE_MM = {"ct": (0.25, 8.0), "mr": (0.45, 12.0), "pet": (0.58, 20.0)}
CT_MATRIX = 512  # pixels, which cover at most 500 mm, so resampling to 1 mm leaves fewer

Scans = Sequence[tuple[Lesion, ImageSummary]]
"""Lesions, each with the facts of one of its images."""


def image_doubts(staged: StagedCohort) -> Iterator[Doubt]:
    for name in staged.cohort.benchmark.image_names:
        # A scan with several lesions counts once, at its first row.
        first: dict[ImageSource, Lesion] = {}
        for lesion in sorted(staged.cohort.lesions, key=lambda lesion: lesion.row):
            first.setdefault(lesion.images[name], lesion)
        scans = [(lesion, staged.images[scan].facts) for scan, lesion in first.items() if scan in staged.images]
        found = [(lesion, *doubt) for lesion, facts in scans for doubt in _on_its_own(facts, modality(name))]
        lost = list(_lost_spacings(scans, modality(name)))
        for lesion, kind, text in (*found, *lost, *_other_b_values(scans, name)):
            yield staged.cohort.doubt(kind, lesion, f"{lesion.images[name]}: {text}")
        asked_about = {lesion for lesion, _, _ in lost}
        if bare := sum(_is_bare(facts) for lesion, facts in scans if lesion not in asked_about):
            yield Doubt(
                NO_GEOMETRY,
                f"{staged.cohort.table}: {bare} of {len(scans)} {name} images have voxels of 1 mm at the origin, as "
                "when an array is saved without its geometry. Every size and shape would then be wrong. Unless they "
                "were resampled to 1 mm, save the images and their masks again with the scans' spacing",
            )


def _on_its_own(facts: ImageSummary, kind_of_scan: str) -> Iterator[tuple[DoubtKind, str]]:
    if kind_of_scan == "ct" and (problem := facts.not_hounsfield):
        yield NOT_HOUNSFIELD, f"this CT is not in Hounsfield units: {problem}; export it again from the original DICOM"
    smallest, largest = VOXEL_SIDE_MM[kind_of_scan]
    side = np.cbrt(affines.spacing(facts.affine).prod())
    if not smallest <= side <= largest:
        unit = "in centimetres or metres" if side < smallest else "in a smaller unit than millimetres"
        text = f"its spacing of {affines.spacing_text(facts.affine)} seems to be {unit}"
        yield ODD_SPACING, f"{text}; save the image and its mask again with their geometry in millimetres"
    if affines.lean(facts.stored_affine) > affines.MAX_LEAN:
        degrees = np.degrees(np.arcsin(affines.lean(facts.stored_affine)))
        yield TILTED, f"its slices lean by {degrees:.0f}°, as after a gantry tilt, and were moved onto an upright grid"
    if facts.is_uneven:
        yield UNEVEN, "its slices are unevenly spaced, and the thicker ones were interpolated to the finest spacing"


def _lost_spacings(scans: Scans, kind_of_scan: str) -> Iterator[tuple[Lesion, DoubtKind, str]]:
    """1 mm at the origin is honest where the whole cohort was resampled."""
    other = next((facts.affine for _, facts in scans if not _is_1_mm(facts)), None)
    for lesion, facts in scans:
        if other and _is_bare(facts):
            sign = f"its origin is 0 and other patients have {affines.spacing_text(other)}"
        elif kind_of_scan == "ct" and _is_1_mm(facts) and list(facts.stored_size).count(CT_MATRIX) == 2:
            sign = f"it still has the scanner's {CT_MATRIX} × {CT_MATRIX} pixels"
        else:
            continue
        fault = f"its spacing is 1 mm, as when an array is saved without its geometry: {sign}"
        yield lesion, LOST_SPACING, f"{fault}; save the image and its mask again with the scan's spacing"


def _is_bare(facts: ImageSummary) -> bool:
    """With the axes in any order, and the first voxel at 0 or, where a program counts from 1, at 1."""
    origin = np.abs(np.array(facts.stored_affine)[:3, 3])
    return _is_1_mm(facts) and bool(np.isin(origin.round(6), (0, 1)).all())


def _is_1_mm(facts: ImageSummary) -> bool:
    return affines.same_spacing(facts.affine, np.eye(4))


def _other_b_values(scans: Scans, name: str) -> Iterator[tuple[Lesion, DoubtKind, str]]:
    """An ADC map is made from several b-values, and carries any one of them."""
    known = [(lesion, facts.b_value) for lesion, facts in scans if facts.b_value is not None]
    if not known or "adc" in name.split("_"):
        return
    usual = max(multimode(b for _, b in known))
    for lesion, b in known:
        if not math.isclose(b, usual, rel_tol=0.05, abs_tol=5):  # Scanners note what they reached: 795 for 800.
            fault = f"its b-value is {b:g}, where most patients have {usual:g}"
            remedy = 'choose the right volume for each row with `phase = { column = "…" }` or `series`'
            yield lesion, OTHER_B_VALUE, f"{fault}; {remedy}"
