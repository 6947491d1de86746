"""Loads and checks a benchmark's cohort. The result is a staged cohort with its doubts, or a list of all problems."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from harness.bundles.config import ModelInputs
from harness.bundles.saved_model import SavedModel
from harness.cohort import splits
from harness.cohort.checks.acceptance import mark_accepted, problem_from_doubt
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
from harness.problems import CORRECT_TABLE, Problem

Purpose = Literal["cross-validate", "train", "evaluate", "predict"]
"""What a cohort is loaded for. All but `predict` need labels."""

MAX_WARNINGS_OF_A_KIND = 3
"""A command warns of this many doubts of each kind, and only counts the rest."""

NO_PATIENTS = "no patient left"
ONE_SITE = DoubtKind("one site", "ComBat was not used, since it needs two sites among the development patients")


def load_checked_cohort(
    file: BenchmarkFile, workspace: Workspace, purpose: Purpose, model: SavedModel | None = None
) -> StagedCohort:
    """Stages a cohort and warns of its doubts, or raises `InputError` with all of its problems.

    `model` is the saved model that will score the cohort, if any.
    """
    staged, problems = examine_cohort(file, workspace, purpose, model)
    if problems:
        raise InputError(problems)
    _warn_of_doubts(staged.cohort.doubts)
    return staged


@activity("Reading and checking the cohort")
def examine_cohort(
    file: BenchmarkFile, workspace: Workspace, purpose: Purpose, model: SavedModel | None = None
) -> tuple[StagedCohort, list[Problem]]:
    """Finds all of a cohort's problems and doubts, and stages as much of it as can be read despite them."""
    model_inputs = model.config.inputs if model else None
    cohort, problems = _read_table(file, workspace, purpose, model_inputs)
    if model:
        cohort, mismatches = model.adapt_cohort(cohort)
        problems += mismatches
    elif purpose != "predict":
        cohort = _without_harmonising_one_site(cohort)

    staged, file_problems = stage_cohort(cohort, workspace)
    problems += _class_problems(cohort, purpose)
    problems += file_problems
    problems += scan_problems(staged)

    staged = _with_all_doubts(staged, file.benchmark.accept, model_inputs)
    problems += [problem_from_doubt(doubt, cohort.table) for doubt in staged.cohort.doubts if doubt.stops]
    return staged, problems


def _read_table(
    file: BenchmarkFile, workspace: Workspace, purpose: Purpose, model_inputs: ModelInputs | None
) -> tuple[Cohort, list[Problem]]:
    """Reads the cohort's table. For a saved model, the columns are read as they were in its training."""
    benchmark = file.benchmark
    if purpose not in ("cross-validate", "train"):
        benchmark = benchmark.without_second_masks()
    as_trained = {}
    if model_inputs:  # Maps each column to its categories in training, or to None if it was read as numbers.
        as_trained = dict.fromkeys(model_inputs.columns) | model_inputs.clinical
    cohort, problems = load_cohort(
        benchmark,
        file.table_folder or generate_phantom(workspace),
        labelled=purpose != "predict",
        as_trained=as_trained,
        trained_units=model_inputs.units if model_inputs else {},
    )

    # `predict` answers each row, even if each answer is only the reason why the row was left out.
    may_be_empty = model_inputs is not None and purpose == "predict"
    if not cohort.lesions and not may_be_empty:
        reasons = ", ".join(f"{number} {reason}" for reason, number in cohort.exclusions.items())
        message = f"{cohort.table}: no patient is left ({reasons})"
        problems.append(Problem(NO_PATIENTS, message, file=cohort.table, remedies=(CORRECT_TABLE,)))
    return cohort, problems


def _without_harmonising_one_site(cohort: Cohort) -> Cohort:
    """Turns `harmonise` off where there is only one site, so that no row, report or bundle claims it."""
    if not cohort.benchmark.harmonise:
        return cohort
    patient_sites = [cohort.patients[patient][0].site or None for patient in splits.development_patients(cohort)]
    large_sites = shared_texts(patient_sites)
    if len(large_sites) > 1:
        return cohort
    message = f"`harmonise` does nothing: it needs two sites with {LEAST_PATIENTS} training patients each"
    benchmark = cohort.benchmark.model_copy(update={"harmonise": None})
    return replace(cohort, benchmark=benchmark, doubts=[*cohort.doubts, Doubt(ONE_SITE, message)])


def _class_problems(cohort: Cohort, purpose: Purpose) -> Iterator[Problem]:
    """Checks that there are enough positive and negative patients for the purpose."""
    if purpose == "cross-validate":
        yield from splits.split_problems(cohort)
    elif purpose == "train":
        yield from splits.site_problems(cohort)
        needed = splits.MIN_TRAINING_PATIENTS_OF_A_CLASS
        yield from splits.class_problems(cohort, splits.development_patients(cohort), needed, "training needs")
    elif purpose == "evaluate":
        yield from splits.class_problems(cohort, list(cohort.patients), 1, "an AUC needs")


def _with_all_doubts(staged: StagedCohort, accept: Sequence[str], model_inputs: ModelInputs | None) -> StagedCohort:
    """Adds the doubts about the labels and the scans to those of the table, and marks the accepted ones.

    Some doubts show only after alignment, so this also aligns the images and places the second masks.
    """
    cohort = staged.cohort
    doubts = mark_accepted([*cohort.doubts, *label_doubts(cohort), *scan_doubts(staged)], accept)

    # Patients who are already refused are not aligned. A scan in the wrong units would fail the registration too,
    # and so get a second message for the same fault.
    refused_patients = {doubt.patient for doubt in doubts if doubt.stops}
    usable_lesions = [lesion for lesion in cohort.lesions if lesion.patient not in refused_patients]
    aligned_lesions = staged.align(usable_lesions)
    staged = with_second_masks(staged, aligned_lesions)

    later_doubts = [*outline_doubts(staged, aligned_lesions), *second_mask_doubts(staged)]
    if model_inputs:
        later_doubts += range_doubts(staged, usable_lesions, model_inputs)
    doubts += mark_accepted(later_doubts, accept)
    return replace(staged, cohort=replace(cohort, doubts=doubts))


def _warn_of_doubts(doubts: Sequence[Doubt]) -> None:
    """Warns of the first few doubts of each kind that are not accepted, and says how many were accepted."""
    messages_by_kind: dict[str, list[str]] = {}
    for doubt in doubts:
        if not doubt.accepted:
            messages_by_kind.setdefault(doubt.kind.name, []).append(doubt.message)
    for messages in messages_by_kind.values():
        distinct_messages = list(dict.fromkeys(messages))
        for message in distinct_messages[:MAX_WARNINGS_OF_A_KIND]:
            warn(f"Note: {message}.")
        if len(distinct_messages) > MAX_WARNINGS_OF_A_KIND:
            warn(f"There are {len(distinct_messages) - MAX_WARNINGS_OF_A_KIND} more notes of this kind.")
    for doubt_count in count_doubts(doubt for doubt in doubts if doubt.accepted):
        warn(doubt_count.sentence())
