"""Second masks show how much a feature depends on the outline. They are a second reader's, or perturbed copies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import development_patients
from harness.cohort.spreadsheet.rows import normalised_text
from harness.doubts import Doubt, DoubtKind
from harness.files import digest
from harness.pipeline.preparing.findings import Finding
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE, REPLACE_FILE
from harness.stats.agreement import LEAST_LESIONS
from harness.steps.second_mask import SecondMask, second_mask

PERTURBED_PATIENTS = 40
"""With `perturb_masks`, this many patients get a second mask."""
LEAST_DICE = 0.3
"""Below this overlap, the two readers may have outlined different lesions."""
_SEED_DIGITS = 8
"""This many hexadecimal digits of a mask's digest seed its perturbation."""

LITTLE_OVERLAP = DoubtKind("second mask", "the second reader's mask hardly overlaps the first", stops=True)
SAME_MASK = DoubtKind("same mask", "the second reader's mask is a copy of the first", stops=True)
FEW_SECOND_MASKS = DoubtKind(
    "few second masks", "too few lesions have a second mask, so features are not tested for stability"
)


def with_second_masks(staged: StagedCohort, aligned_lesions: Sequence[Lesion]) -> StagedCohort:
    """Puts the second masks of the development patients on their aligned images, and adds them to the cohort."""
    patients = _patients_for_second_masks(staged.cohort)
    tasks = {}
    for lesion in aligned_lesions:
        if lesion.patient not in patients:
            continue
        image_names = lesion.masks if staged.cohort.benchmark.perturb_masks else lesion.second_masks
        for name in image_names:
            step_input = SecondMask(
                first=staged.aligned_mask(lesion, name),
                drawn=staged.masks[lesion.second_masks[name]].file if lesion.second_masks else None,
                seed=int(staged.mask(lesion, name).content[:_SEED_DIGITS], base=16),
            )
            tasks[lesion, name] = staged.workspace.task(second_mask, step_input)
    staged.workspace.require("Placing second masks", tasks.values())
    return replace(staged, second_masks=tasks)


def _patients_for_second_masks(cohort: Cohort) -> set[str]:
    """Gives all development patients or, where masks are perturbed, a random choice of them."""
    patients = development_patients(cohort)
    if not cohort.benchmark.perturb_masks:
        return set(patients)
    seed = cohort.benchmark.seed
    shuffled = sorted(patients, key=lambda patient: digest(seed, "perturb", normalised_text(patient)))
    return set(shuffled[:PERTURBED_PATIENTS])


def second_mask_doubts(staged: StagedCohort) -> Iterator[Doubt]:
    """Doubts a second reader's masks that are too few, too far from the first masks, or equal to them."""
    has_second_reader = bool(staged.cohort.benchmark.second_mask_columns)
    lesion_count = len({lesion for lesion, _ in staged.second_masks})
    if has_second_reader and lesion_count < LEAST_LESIONS:
        message = f"an ICC needs {LEAST_LESIONS} lesions with a second mask, and there are {lesion_count}"
        yield Doubt(FEW_SECOND_MASKS, message, remedies=(CORRECT_TABLE,))

    remedies = (CORRECT_TABLE, REPLACE_FILE)
    for (lesion, name), task in staged.second_masks.items():
        source = lesion.second_masks.get(name)
        if source is None or source.drawn_on != lesion.images[name]:
            continue
        dice = task.result.dice
        if dice < LEAST_DICE:
            cause = f"{source} hardly overlaps the first mask (Dice {dice:.2f}); is it the same lesion?"
            yield Finding(LITTLE_OVERLAP, cause, remedies).as_doubt(staged.cohort, lesion)
        elif dice == 1:
            cause = f"{source} equals the first mask, which flatters every ICC"
            yield Finding(SAME_MASK, cause, remedies).as_doubt(staged.cohort, lesion)
