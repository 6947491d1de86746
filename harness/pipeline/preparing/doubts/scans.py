"""What is doubtful about a cohort's images and masks, from the facts noted when they were read."""

from collections.abc import Iterator, Mapping

from harness.cohort.model import Lesion
from harness.doubts import Doubt, DoubtKind
from harness.imaging import affines
from harness.pipeline.preparing.doubts.geometry import geometry_doubts
from harness.pipeline.preparing.doubts.images import image_doubts
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.read import MISSING, MaskSummary, MissingVoxels, locate_missing

FAR_SPECK = DoubtKind("far speck", "the mask has a speck far from the lesion", stops=True)
NAN_AT_LESION = DoubtKind("nan at lesion", "voxels in or near the lesion have no value (NaN)", stops=True)
NAN_ELSEWHERE = DoubtKind("nan elsewhere", "voxels away from the lesion have no value (NaN), and were read as 0")
SEPARATE_PARTS = DoubtKind("separate parts", "the mask has separate parts")
UNUSUAL_DIAMETER = DoubtKind("unusual diameter", "the lesion has an unusual diameter")
SOFT_MASK = DoubtKind("soft mask", "a mask with blurred edges was cut at half")
SKIPPED_SLICE = DoubtKind("skipped slice", "the mask skips a slice")
SAME_SCAN = DoubtKind("same scan", "one scan stands for several images")

USUAL_DIAMETER_MM = (5.0, 250.0)
FAR_SPECK_MM = 10.0  # Radiologists' outlines of lung nodules and sarcomas have loose voxels up to 7 mm away.
# Features use up to 10 mm around a lesion. An image that is registered may yet be moved by a breath-hold.
NEAR_MM, NEAR_BEFORE_REGISTRATION_MM = 10.0, 25.0

Distances = Mapping[tuple[Lesion, str], float | None]
"""By lesion and image name: how close NaN voxels come, where they are near."""


def scan_doubts(staged: StagedCohort) -> Iterator[Doubt]:
    """Each doubt once, also where several images share a mask."""
    doubts, nearest = list(image_doubts(staged)), _missing_near_lesions(staged)
    for lesion in staged.cohort.lesions:
        doubts += geometry_doubts(staged, lesion)
        found = [*_same_scans(staged, lesion), *_missing_voxels(staged, lesion, nearest)]
        for mask in (source for source in lesion.masks.values() if source in staged.masks):
            found += ((kind, f"{text} ({mask})") for kind, text in _odd_shapes(staged.masks[mask].facts))
        doubts += (staged.cohort.doubt(kind, lesion, text) for kind, text in found)
    yield from dict.fromkeys(doubts)


def _same_scans(staged: StagedCohort, lesion: Lesion) -> Iterator[tuple[DoubtKind, str]]:
    names: dict[str, str] = {}
    for name, source in lesion.images.items():
        if source in staged.images and (twin := names.setdefault(staged.images[source].content, name)) != name:
            yield SAME_SCAN, f"{twin} and {name} are the same scan"


def _missing_near_lesions(staged: StagedCohort) -> Distances:
    tasks = {}
    for lesion in staged.cohort.lesions:
        for name, source in lesion.masks.items():
            image, mask = staged.images.get(lesion.images[name]), staged.masks.get(source)
            if image and mask and image.facts.missing_voxels:
                reach = NEAR_MM if lesion.images[name] == source.drawn_on else NEAR_BEFORE_REGISTRATION_MM
                given = MissingVoxels(missing=image.task.file(MISSING), mask=mask.file, reach_mm=reach)
                tasks[lesion, name] = staged.workspace.task(locate_missing, given)
    staged.workspace.require("Locating voxels without a value", tasks.values())
    return {pair: task.result.distance_mm for pair, task in tasks.items()}


def _missing_voxels(staged: StagedCohort, lesion: Lesion, nearest: Distances) -> Iterator[tuple[DoubtKind, str]]:
    for name, source in lesion.images.items():
        if source in staged.images and (count := staged.images[source].facts.missing_voxels):
            distance = nearest.get((lesion, name))
            if distance is None:
                yield NAN_ELSEWHERE, f"{source}: {count:,} voxels are NaN or infinite, and are read as 0"
            else:
                place = f"{distance:.1f} mm from the lesion" if distance else "inside the lesion"
                fault = f"voxels {place} are NaN or infinite, and would be read as 0"
                yield NAN_AT_LESION, f"{source}: {fault}; save the image again with its true values there"


def _odd_shapes(mask: MaskSummary) -> Iterator[tuple[DoubtKind, str]]:
    if mask.speck_distance_mm > max(FAR_SPECK_MM, 2 * affines.spacing(mask.affine).max()):
        fault = f"the mask has a speck {mask.speck_distance_mm:.0f} mm from the lesion"
        yield FAR_SPECK, f"{fault}, which changes its diameter and shape features; erase the speck"
    elif mask.parts > 1:
        specks = f", {mask.specks} of them specks" if mask.specks else ""
        yield SEPARATE_PARTS, f"the mask has {mask.parts} separate parts{specks}"
    if not USUAL_DIAMETER_MM[0] <= mask.diameter_mm <= USUAL_DIAMETER_MM[1]:
        yield UNUSUAL_DIAMETER, f"the lesion has an unusual diameter of {mask.diameter_mm:.0f} mm"
    if mask.skips_a_slice:
        yield SKIPPED_SLICE, "the mask is empty on one slice between two others"
    if mask.is_soft:
        yield SOFT_MASK, "the mask has blurred edges, and the voxels above half of its full value are used"
