"""From a benchmark to a staged cohort, or to one list of everything that is wrong with it."""

from collections.abc import Iterator
from pathlib import Path
from statistics import multimode
from typing import Literal

from harness.cohort import folds, titles
from harness.cohort.benchmark import Benchmark
from harness.cohort.giveaway import giveaway_problems
from harness.cohort.load import load_cohort
from harness.cohort.table import plain
from harness.console import say
from harness.errors import InputError
from harness.pipeline.scan_doubts import scan_doubts
from harness.pipeline.staging import Staged, stage
from harness.pipeline.workbench import Workbench

Purpose = Literal["cross-validate", "train", "evaluate", "predict"]
"""All but `predict` need labels."""


def take_in(benchmark: Benchmark, folder: Path, bench: Workbench, purpose: Purpose) -> Staged:
    """`folder` is what the table's path is relative to."""
    staged, problems = examine(benchmark, folder, bench, purpose)
    if problems:
        raise InputError(problems)
    if purpose in ("cross-validate", "train"):
        for warning in doubts(staged):
            say(warning, "yellow")
    return staged


def examine(benchmark: Benchmark, folder: Path, bench: Workbench, purpose: Purpose) -> tuple[Staged, list[str]]:
    """The problems, and as much of the cohort as could be staged despite them."""
    cohort, problems = load_cohort(benchmark, folder, labelled=purpose != "predict")
    if purpose == "cross-validate":
        problems += folds.fold_problems(cohort)
    elif purpose == "train":
        problems += folds.site_problems(cohort)
        needed = folds.MIN_TRAINING_PATIENTS_OF_A_CLASS
        problems += folds.class_problems(cohort, folds.development_patients(cohort), needed, "training needs")
    elif purpose == "evaluate":
        problems += folds.class_problems(cohort, list(cohort.patients), 1, "an AUC needs")
    if purpose in ("cross-validate", "train"):
        problems += giveaway_problems(cohort)
    staged, image_problems = stage(cohort, bench)
    problems += [doubt.message for doubt in (*cohort.doubts, *scan_doubts(staged)) if doubt.kind.stops]
    return staged, [*problems, *image_problems, *_uneven_phases(staged)]


def _uneven_phases(staged: Staged) -> Iterator[str]:
    """Where an export lacks a phase, the same number means another one."""
    for name, columns in staged.cohort.benchmark.images.items():
        if columns.phase and columns.phase.value:
            read = (lesion for lesion in staged.cohort.lesions if lesion.images[name] in staged.volumes)
            counts = {lesion: staged.image(lesion, name).facts["phases"] for lesion in read}
            usual = max(multimode(counts.values()), default=0)
            yield from (
                f"{staged.cohort.where(lesion)}: {name} is one of {number} phases, where most patients have {usual}; "
                'give each row its own with `phase = { column = "…" }`'
                for lesion, number in counts.items()
                if number != usual
            )


def doubts(staged: Staged) -> Iterator[str]:
    """What is allowed, but more often a mistake than not."""
    benchmark = staged.cohort.benchmark
    accepted = set(map(plain, benchmark.accept))
    yield from (doubt.message for doubt in (*staged.cohort.doubts, *scan_doubts(staged)) if not doubt.kind.stops)
    for name in benchmark.clinical:
        if (why := titles.postoperative(name)) and plain(name) not in accepted:
            yield f"The column {name!r} looks postoperative ({why}). Leave it out, or list it under `accept`."
