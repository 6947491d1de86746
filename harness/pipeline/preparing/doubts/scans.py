"""The doubts about a cohort's images and masks that need no alignment."""

from collections.abc import Iterator, Mapping

from harness.cohort.model import Lesion
from harness.doubts import Doubt, DoubtKind
from harness.imaging import affines
from harness.pipeline.preparing.doubts.geometry import geometry_findings
from harness.pipeline.preparing.doubts.images import image_doubts
from harness.pipeline.preparing.findings import Finding
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE
from harness.steps.read import MISSING, MaskSummary, MissingVoxels, locate_missing

FAR_SPECK = DoubtKind("far speck", "the mask has a speck far from the lesion", stops=True)
NAN_AT_LESION = DoubtKind("nan at lesion", "voxels in or near the lesion have no value (NaN)", stops=True)
NAN_ELSEWHERE = DoubtKind("nan elsewhere", "voxels away from the lesion have no value (NaN), and were read as 0")
SEPARATE_PARTS = DoubtKind("separate parts", "the mask has separate parts")
UNUSUAL_DIAMETER = DoubtKind("unusual diameter", "the lesion has an unusual diameter")
SOFT_MASK = DoubtKind("soft mask", "a mask with blurred edges was cut at half")
SKIPPED_SLICE = DoubtKind("skipped slice", "the mask skips a slice")
SAME_SCAN = DoubtKind("same scan", "one scan stands for several images")

SMALLEST_USUAL_DIAMETER_MM = 5.0
LARGEST_USUAL_DIAMETER_MM = 250.0
FAR_SPECK_MM = 10.0
"""A speck of the mask that is further than this from the lesion is doubted.

Nearer ones are normal: radiologists' outlines of lung nodules and sarcomas have loose voxels up to 7 mm away.
"""
FAR_SPECK_VOXELS = 2
"""The speck must also be further away than this many times a voxel's longest side. This matters on a coarse grid."""
NEAR_MM = 10.0
"""Features use the image up to this distance around a lesion."""
NEAR_BEFORE_REGISTRATION_MM = 25.0
"""Replaces `NEAR_MM` for an image that will be registered, which may move it by the shift between two breath-holds."""

_NanDistances = Mapping[tuple[Lesion, str], float | None]
"""By lesion and image name, the distance in millimetres to the nearest NaN voxel. None where none is near."""


def scan_doubts(staged: StagedCohort) -> Iterator[Doubt]:
    """Gives the doubts about all files that could be read. Each comes once, even where images share a mask."""
    doubts = list(image_doubts(staged))
    nan_distances = _measure_nan_distances(staged)
    for lesion in staged.cohort.lesions:
        findings = [
            *geometry_findings(staged, lesion),
            *_same_scan_findings(staged, lesion),
            *_nan_findings(staged, lesion, nan_distances),
            *_mask_findings(staged, lesion),
        ]
        doubts += [finding.as_doubt(staged.cohort, lesion) for finding in findings]
    yield from dict.fromkeys(doubts)


def _same_scan_findings(staged: StagedCohort, lesion: Lesion) -> Iterator[Finding]:
    """Finds two of the lesion's images, such as two phases, that have the same voxels."""
    name_by_content: dict[str, str] = {}
    for name, scan in lesion.images.items():
        if scan not in staged.images:
            continue
        first_name = name_by_content.setdefault(staged.images[scan].content, name)
        if first_name != name:
            yield Finding(SAME_SCAN, f"{first_name} and {name} are the same scan", remedies=(CORRECT_TABLE,))


def _measure_nan_distances(staged: StagedCohort) -> _NanDistances:
    """Measures, in each image that has NaN voxels, how close they come to the lesion."""
    tasks = {}
    for lesion in staged.cohort.lesions:
        for name, mask_source in lesion.masks.items():
            image = staged.images.get(lesion.images[name])
            mask = staged.masks.get(mask_source)
            if not (image and mask and image.summary.missing_voxels):
                continue
            reach_mm = NEAR_MM if lesion.images[name] == mask_source.drawn_on else NEAR_BEFORE_REGISTRATION_MM
            missing_voxels = MissingVoxels(missing=image.task.file(MISSING), mask=mask.file, reach_mm=reach_mm)
            tasks[lesion, name] = staged.workspace.task(locate_missing, missing_voxels)
    staged.workspace.require("Locating voxels without a value", tasks.values())
    return {lesion_and_name: task.result.distance_mm for lesion_and_name, task in tasks.items()}


def _nan_findings(staged: StagedCohort, lesion: Lesion, nan_distances: _NanDistances) -> Iterator[Finding]:
    for name, scan in lesion.images.items():
        nan_count = staged.images[scan].summary.missing_voxels if scan in staged.images else 0
        if not nan_count:
            continue
        distance_mm = nan_distances.get((lesion, name))
        if distance_mm is None:
            yield Finding(NAN_ELSEWHERE, f"{scan}: {nan_count:,} voxels are NaN or infinite, and are read as 0")
        else:
            place = f"{distance_mm:.1f} mm from the lesion" if distance_mm else "inside the lesion"
            yield Finding(
                NAN_AT_LESION,
                f"{scan}: voxels {place} are NaN or infinite, and would be read as 0; "
                "save the image again with its true values there",
            )


def _mask_findings(staged: StagedCohort, lesion: Lesion) -> Iterator[Finding]:
    for source in lesion.masks.values():
        if source in staged.masks:
            for finding in _shape_findings(staged.masks[source].summary):
                yield finding._replace(cause=f"{finding.cause} ({source})")


def _shape_findings(mask: MaskSummary) -> Iterator[Finding]:
    longest_voxel_side_mm = affines.spacing(mask.affine).max()
    if mask.speck_distance_mm > max(FAR_SPECK_MM, FAR_SPECK_VOXELS * longest_voxel_side_mm):
        yield Finding(
            FAR_SPECK,
            f"the mask has a speck {mask.speck_distance_mm:.0f} mm from the lesion, "
            "which changes its diameter and shape features; erase the speck",
        )
    elif mask.parts > 1:
        specks = f", {mask.specks} of them specks" if mask.specks else ""
        yield Finding(SEPARATE_PARTS, f"the mask has {mask.parts} separate parts{specks}")
    if not SMALLEST_USUAL_DIAMETER_MM <= mask.diameter_mm <= LARGEST_USUAL_DIAMETER_MM:
        yield Finding(UNUSUAL_DIAMETER, f"the lesion has an unusual diameter of {mask.diameter_mm:.0f} mm")
    if mask.skips_a_slice:
        yield Finding(SKIPPED_SLICE, "the mask is empty on one slice between two others")
    if mask.is_soft:
        yield Finding(SOFT_MASK, "the mask has blurred edges, and the voxels above half of its full value are used")
