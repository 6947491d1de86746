"""From a benchmark to a staged cohort with its doubts, or to one list of everything that is wrong with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.cohort import folds
from harness.cohort.acceptance import mark_accepted, with_remedy
from harness.cohort.benchmark import Benchmark
from harness.cohort.giveaway import label_doubts
from harness.cohort.load import load_cohort
from harness.cohort.model import Cohort
from harness.console import say
from harness.doubts import Doubt, count_doubts
from harness.errors import InputError
from harness.pipeline.frozen import FrozenModel
from harness.pipeline.outline_doubts import outline_doubts
from harness.pipeline.scan_doubts import scan_doubts
from harness.pipeline.staging import Staged, stage
from harness.pipeline.training_ranges import range_doubts
from harness.pipeline.workbench import Workbench

Purpose = Literal["cross-validate", "train", "evaluate", "predict"]
"""All but `predict` need labels."""
SHOWN_OF_A_KIND = 3


def take_in(
    benchmark: Benchmark, folder: Path, bench: Workbench, purpose: Purpose, model: FrozenModel | None = None
) -> Staged:
    """`folder` is what the table's path is relative to, and `model` the one that will score the cohort."""
    staged, problems = examine(benchmark, folder, bench, purpose, model)
    if problems:
        raise InputError(problems)
    _warn(staged.cohort.doubts)
    return staged


def examine(
    benchmark: Benchmark, folder: Path, bench: Workbench, purpose: Purpose, model: FrozenModel | None = None
) -> tuple[Staged, list[str]]:
    """The problems, and as much of the cohort as could be staged despite them. Every doubt is found here."""
    inputs = model.config.inputs if model else None
    as_trained, units = (dict.fromkeys(inputs.features) | inputs.clinical, inputs.units) if inputs else ({}, {})
    labelled = purpose != "predict"
    cohort, problems = load_cohort(benchmark, folder, labelled=labelled, as_trained=as_trained, trained_units=units)
    if model:
        cohort, misfits = model.fit_cohort(cohort)
        problems += misfits
    staged, image_problems = stage(cohort, bench)
    problems += [*_class_problems(cohort, purpose), *image_problems]

    doubts = mark_accepted([*cohort.doubts, *label_doubts(cohort), *scan_doubts(staged)], benchmark.accept)
    # A scan in the wrong units would only add a failed registration to its own message.
    refused = {doubt.patient for doubt in doubts if doubt.stops}
    sound = [lesion for lesion in cohort.lesions if lesion.patient not in refused]
    later = [*outline_doubts(staged, sound), *(range_doubts(staged, sound, inputs) if inputs else ())]
    doubts += mark_accepted(later, benchmark.accept)
    problems += [with_remedy(doubt) for doubt in doubts if doubt.stops]
    return replace(staged, cohort=replace(cohort, doubts=doubts)), problems


def _class_problems(cohort: Cohort, purpose: Purpose) -> Iterator[str]:
    if purpose == "cross-validate":
        yield from folds.fold_problems(cohort)
    elif purpose == "train":
        yield from folds.site_problems(cohort)
        needed = folds.MIN_TRAINING_PATIENTS_OF_A_CLASS
        yield from folds.class_problems(cohort, folds.development_patients(cohort), needed, "training needs")
    elif purpose == "evaluate":
        yield from folds.class_problems(cohort, list(cohort.patients), 1, "an AUC needs")


def _warn(doubts: Sequence[Doubt]) -> None:
    messages: dict[str, dict[str, None]] = {}
    for doubt in doubts:
        if not doubt.accepted:
            messages.setdefault(doubt.kind.name, {})[doubt.message] = None
    for own in messages.values():
        for message in list(own)[:SHOWN_OF_A_KIND]:
            say(f"Note: {message}.", "yellow")
        if len(own) > SHOWN_OF_A_KIND:
            say(f"There are {len(own) - SHOWN_OF_A_KIND} more notes of this kind.", "yellow")
    for counted in count_doubts(doubt for doubt in doubts if doubt.accepted):
        say(counted.sentence(), "yellow")
