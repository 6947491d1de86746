"""From a benchmark to a staged cohort with its doubts, or to one list of everything that is wrong with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from harness.bundles.saved_model import SavedModel
from harness.cohort import splits
from harness.cohort.checks.acceptance import mark_accepted, with_remedy
from harness.cohort.checks.label_leaks import label_doubts
from harness.cohort.load import load_cohort
from harness.cohort.model import Cohort
from harness.doubts import Doubt, DoubtKind, count_doubts
from harness.errors import InputError
from harness.events import activity, warn
from harness.execution.workspace import Workspace
from harness.pipeline.preparing.benchmark_file import BenchmarkFile, generate_phantom
from harness.pipeline.preparing.doubts.outlines import outline_doubts
from harness.pipeline.preparing.doubts.scans import scan_doubts
from harness.pipeline.preparing.doubts.training_ranges import range_doubts
from harness.pipeline.preparing.scan_problems import scan_problems
from harness.pipeline.preparing.second_masks import second_mask_doubts, with_second_masks
from harness.pipeline.preparing.staging import StagedCohort, stage_cohort
from harness.privacy import LEAST_PATIENTS, shared_texts

Purpose = Literal["cross-validate", "train", "evaluate", "predict"]
"""All but `predict` need labels."""
SHOWN_OF_A_KIND = 3
ONE_SITE = DoubtKind("one site", "ComBat was not used, since it needs two sites among the development patients")


def load_checked_cohort(
    file: BenchmarkFile, workspace: Workspace, purpose: Purpose, model: SavedModel | None = None
) -> StagedCohort:
    """`model` is the frozen one that will score the cohort, if any."""
    staged, problems = examine_cohort(file, workspace, purpose, model)
    if problems:
        raise InputError(problems)
    _warn(staged.cohort.doubts)
    return staged


@activity("Reading and checking the cohort")
def examine_cohort(
    file: BenchmarkFile, workspace: Workspace, purpose: Purpose, model: SavedModel | None = None
) -> tuple[StagedCohort, list[str]]:
    """The problems, and as much of the cohort as could be staged despite them. Every doubt is found here."""
    benchmark, folder = file.spec, file.folder or generate_phantom(workspace)
    benchmark = benchmark if purpose in ("cross-validate", "train") else benchmark.without_second_masks()
    inputs = model.config.inputs if model else None
    as_trained, units = (dict.fromkeys(inputs.columns) | inputs.clinical, inputs.units) if inputs else ({}, {})
    labelled = purpose != "predict"
    cohort, problems = load_cohort(benchmark, folder, labelled=labelled, as_trained=as_trained, trained_units=units)
    answers_each_row = model is not None and purpose == "predict"  # Even if each answer is only a reason.
    if not (cohort.lesions or answers_each_row):
        reasons = ", ".join(f"{number} {reason}" for reason, number in cohort.exclusions.items())
        problems.append(f"{cohort.table}: no patient is left ({reasons})")
    if model:
        cohort, misfits = model.fit_cohort(cohort)
        problems += misfits
    elif purpose != "predict":
        cohort = _without_idle_combat(cohort)
    staged, image_problems = stage_cohort(cohort, workspace)
    problems += [*_class_problems(cohort, purpose), *image_problems, *scan_problems(staged)]

    doubts = mark_accepted([*cohort.doubts, *label_doubts(cohort), *scan_doubts(staged)], benchmark.accept)
    # A scan in the wrong units would only add a failed registration to its own message.
    refused = {doubt.patient for doubt in doubts if doubt.stops}
    sound = [lesion for lesion in cohort.lesions if lesion.patient not in refused]
    aligned = staged.align(sound)
    staged = with_second_masks(staged, aligned)
    later = [*outline_doubts(staged, aligned), *second_mask_doubts(staged)]
    later += range_doubts(staged, sound, inputs) if inputs else ()
    doubts += mark_accepted(later, benchmark.accept)
    problems += [with_remedy(doubt) for doubt in doubts if doubt.stops]
    return replace(staged, cohort=replace(cohort, doubts=doubts)), problems


def _without_idle_combat(cohort: Cohort) -> Cohort:
    """So that no row, report or bundle claims a harmonisation that changed nothing."""
    if not cohort.benchmark.harmonise:
        return cohort
    sites = shared_texts(cohort.patients[who][0].site or None for who in splits.development_patients(cohort))
    if len(sites) > 1:
        return cohort
    doubt = Doubt(
        ONE_SITE, f"`harmonise` does nothing: it needs two sites with {LEAST_PATIENTS} training patients each"
    )
    benchmark = cohort.benchmark.model_copy(update={"harmonise": None})
    return replace(cohort, benchmark=benchmark, doubts=[*cohort.doubts, doubt])


def _class_problems(cohort: Cohort, purpose: Purpose) -> Iterator[str]:
    if purpose == "cross-validate":
        yield from splits.split_problems(cohort)
    elif purpose == "train":
        yield from splits.site_problems(cohort)
        needed = splits.MIN_TRAINING_PATIENTS_OF_A_CLASS
        yield from splits.class_problems(cohort, splits.development_patients(cohort), needed, "training needs")
    elif purpose == "evaluate":
        yield from splits.class_problems(cohort, list(cohort.patients), 1, "an AUC needs")


def _warn(doubts: Sequence[Doubt]) -> None:
    messages: dict[str, dict[str, None]] = {}
    for doubt in doubts:
        if not doubt.accepted:
            messages.setdefault(doubt.kind.name, {})[doubt.message] = None
    for own in messages.values():
        for message in list(own)[:SHOWN_OF_A_KIND]:
            warn(f"Note: {message}.")
        if len(own) > SHOWN_OF_A_KIND:
            warn(f"There are {len(own) - SHOWN_OF_A_KIND} more notes of this kind.")
    for counted in count_doubts(doubt for doubt in doubts if doubt.accepted):
        warn(counted.sentence())
