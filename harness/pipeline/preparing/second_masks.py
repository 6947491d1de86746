"""Which lesions have a second mask, be it a reader's or a perturbed one, and what is doubtful about it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.cohort.model import Lesion
from harness.cohort.splits import development_patients
from harness.cohort.spreadsheet.rows import normalised_text
from harness.doubts import Doubt, DoubtKind
from harness.files import digest
from harness.pipeline.preparing.staging import StagedCohort
from harness.stats.agreement import LEAST_LESIONS
from harness.steps.second_mask import SecondMask, second_mask

PERTURBED_PATIENTS = 40
LEAST_DICE = 0.3
ELSEWHERE = DoubtKind("second mask", "the second reader's mask hardly overlaps the first", stops=True)
SAME_MASK = DoubtKind("same mask", "the second reader's mask is a copy of the first", stops=True)
TOO_FEW = DoubtKind("few second masks", "too few lesions have a second mask, so features are not tested for stability")


def with_second_masks(staged: StagedCohort, aligned: Sequence[Lesion]) -> StagedCohort:
    """Those of the development patients."""
    benchmark, patients = staged.cohort.benchmark, development_patients(staged.cohort)
    if benchmark.perturb_masks:
        patients = sorted(patients, key=lambda who: digest(benchmark.seed, "perturb", normalised_text(who)))[
            :PERTURBED_PATIENTS
        ]
    chosen, tasks = set(patients), {}
    for lesion in (own for own in aligned if own.patient in chosen):
        for name in lesion.masks if benchmark.perturb_masks else lesion.second_masks:
            drawn = staged.masks[lesion.second_masks[name]].file if lesion.second_masks else None
            seed = int(staged.mask(lesion, name).content[:8], 16)
            given = SecondMask(first=staged.outline(lesion, name), drawn=drawn, seed=seed)
            tasks[lesion, name] = staged.workspace.task(second_mask, given)
    staged.workspace.require("Placing second masks", tasks.values())
    return replace(staged, second_masks=tasks)


def second_mask_doubts(staged: StagedCohort) -> Iterator[Doubt]:
    benchmark, lesions = staged.cohort.benchmark, {lesion for lesion, _ in staged.second_masks}
    if any(map(benchmark.second_mask_of, benchmark.images)) and len(lesions) < LEAST_LESIONS:
        yield Doubt(TOO_FEW, f"an ICC needs {LEAST_LESIONS} lesions with a second mask, and there are {len(lesions)}")
    for (lesion, name), task in staged.second_masks.items():
        if (source := lesion.second_masks.get(name)) and source.drawn_on == lesion.images[name]:
            if task.result.dice < LEAST_DICE:
                cause = f"{source} hardly overlaps the first mask (Dice {task.result.dice:.2f}); is it the same lesion?"
                yield staged.cohort.doubt(ELSEWHERE, lesion, cause)
            elif task.result.dice == 1:
                yield staged.cohort.doubt(
                    SAME_MASK, lesion, f"{source} equals the first mask, which flatters every ICC"
                )
