"""The grid study: Feng's models on the benchmark's folds, and again inside each fold to choose among them."""

import importlib.util
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from harness.cohort.splits import Split, fold_splits
from harness.cohort.spreadsheet.rows import normalised_text
from harness.contract.manifest import Budget
from harness.contract.storage import load_values
from harness.errors import InputError
from harness.events import activity
from harness.execution.options import RunOptions
from harness.execution.store import Task
from harness.files import digest
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.problems import Problem
from harness.report.document.charts import overlaid_roc
from harness.stats.folds import stratified_folds
from harness.studies import grid_page
from harness.studies.cohort import StudyCohort, run_or_fail
from harness.studies.folder import StudyFolder, StudyResult
from harness.studies.grid_design import FUSIONS, PAPER_SIZES, PREDICTORS, QUICK_SIZES, UMAP, GridDesign
from harness.studies.grid_scores import LEADER_COUNT, GridFindings, ScoredSplit, analyse
from harness.studies.heat_map import heat_map_files
from harness.studies.held_out import HeldOutPatients
from harness.studies.steps.blocks import BLOCKS_FILE, BlockWidths
from harness.studies.steps.grid_predict import PROBABILITIES_FILE, GridPredictInput, grid_predict
from harness.studies.steps.grid_reduce import GridReduceInput, grid_reduce
from harness.studies.steps.grid_umap import GridUmapInput, grid_umap

TOO_FEW_FOR_INNER_FOLDS = "too few patients for the grid's inner folds"

ENTRY = "lasso_spectral_rf"
PAGE = "grid.md"
FILE_NAMES = (
    PAGE,
    "grid.csv",
    "selection.csv",
    "comparisons.csv",
    "paper_pairs.csv",
    "grid.svg",
    "grid.png",
    "roc.svg",
    "roc.png",
)
MIN_TRAINING_PATIENTS_OF_A_CLASS = 3
"""Each class needs one patient to hold out in an inner fold, and two more for LASSO's own cross-validation."""


@activity("Working on the study")
def run_grid_study(
    file: BenchmarkFile, out: Path, options: RunOptions, budget: Budget | None, umap: bool
) -> StudyResult[GridFindings]:
    """Runs the study on a benchmark, and writes its files into the folder `out`. `umap` includes the UMAP models."""
    if umap and not importlib.util.find_spec("umap"):
        raise InputError("the grid needs UMAP: run `pip install umap-learn`, or give --no-umap to leave out its models")
    folder = StudyFolder(out, "grid", file.benchmark.name, FILE_NAMES, file.input_files)
    cohort = StudyCohort.open(ENTRY, file, budget, file.workspace(options, out))
    sizes = QUICK_SIZES if cohort.budget == "quick" else PAPER_SIZES
    fusions = tuple(fusion for fusion in FUSIONS if umap or fusion != UMAP)
    findings = run_grid(cohort, GridDesign(sizes, fusions), folder)
    return StudyResult(out / PAGE, findings)


class GridSplit:
    """The tasks that fit every model on one split. Like the entry's own job, they get its training labels alone."""

    def __init__(self, cohort: StudyCohort, design: GridDesign, split: Split) -> None:
        self.cohort = cohort
        self.design = design
        self.split = split
        plan = cohort.plan
        split_data = plan.split_data(split)
        dimensions = list(design.dimensions)

        reduce_input = GridReduceInput(
            **dict(split_data), dimensions=dimensions, ica_iterations=design.sizes.ica_iterations
        )
        self.reduce_task = plan.workspace.task(grid_reduce, reduce_input, plan.code)

        self.umap_task: Task[GridUmapInput, BlockWidths] | None = None
        if design.has_umap:
            umap_input = GridUmapInput(
                blocks=self.reduce_task.file(BLOCKS_FILE), dimensions=dimensions, epochs=design.sizes.umap_epochs
            )
            self.umap_task = plan.workspace.task(grid_umap, umap_input)

        predict_input = GridPredictInput(
            method=split_data.method,
            labels=split_data.labels,
            patients=split_data.patients,
            blocks=[task.file(BLOCKS_FILE) for task in self._block_tasks],
            sizes=asdict(design.sizes),
            predictors=list(PREDICTORS),
            feature_sets=design.feature_sets,
        )
        self.predict_task = plan.workspace.task(grid_predict, predict_input, plan.code)

    @property
    def _block_tasks(self) -> list[Task[Any, BlockWidths]]:
        """The tasks that make the blocks of columns, of which the feature sets consist."""
        if self.umap_task is None:
            return [self.reduce_task]
        return [self.reduce_task, self.umap_task]

    def held_out_by_model(self) -> ScoredSplit:
        """Gives the held-out patients with each model's probabilities. The tasks must have run."""
        probabilities_by_model = load_values(self.predict_task.folder / PROBABILITIES_FILE)
        models = self.design.models
        lesion_probabilities = np.array([probabilities_by_model[model] for model in models])
        patients = self.cohort.held_out_patients(self.split, lesion_probabilities)
        return {
            model: HeldOutPatients(patients.labels, probabilities)
            for model, probabilities in zip(models, patients.scores, strict=True)
        }

    def narrowed_blocks(self) -> list[str]:
        """Names the fusions for which this split's training rows allow fewer dimensions than their name says."""
        widths: dict[str, int] = {}
        for task in self._block_tasks:
            widths |= task.result.columns
        return [block for block, dimensions in self.design.fused_blocks.items() if widths[block] < dimensions]


def run_grid(cohort: StudyCohort, design: GridDesign, folder: StudyFolder) -> GridFindings:
    """Fits the design's models on each fold and on its inner folds, and writes the findings."""
    outer_splits = _grid_splits(cohort, design, cohort.fold_of)
    inner_splits_by_fold = [
        _grid_splits(cohort, design, assign_inner_folds(cohort, fold, design.sizes.inner_folds))
        for fold in range(len(outer_splits))
    ]
    all_splits = list(chain(outer_splits, *inner_splits_by_fold))
    _run_tasks(cohort, all_splits)

    scored_folds = _scored(outer_splits)
    findings = analyse(scored_folds, [_scored(inner_splits) for inner_splits in inner_splits_by_fold])
    narrowed_blocks = list(dict.fromkeys(block for split in all_splits for block in split.narrowed_blocks()))

    title = cohort.title()
    if not design.has_umap:
        title += ", without UMAP"
    folder.write(
        origin=cohort.origin(),
        record=_study_record(cohort, design),
        tables={
            "grid.csv": findings.models,
            "selection.csv": findings.selection,
            "comparisons.csv": findings.comparisons,
            "paper_pairs.csv": findings.paper_pairs,
        },
        other_files={
            PAGE: grid_page.page(title, cohort.describe(), design, findings, narrowed_blocks),
            **_roc_files(cohort, findings, scored_folds),
            **heat_map_files(title, design, findings),
        },
    )
    return findings


def assign_inner_folds(cohort: StudyCohort, outer_fold: int, wanted_folds: int) -> dict[str, int]:
    """Assigns the patients that a fold trains on to inner folds, stratified by label.

    There are no more folds than patients of the smaller class.
    """
    training_patients = [patient for patient, fold in cohort.fold_of.items() if fold != outer_fold]
    class_sizes = Counter(cohort.labels[patient] for patient in training_patients)
    smaller_class_size = min(class_sizes.values())
    if smaller_class_size < MIN_TRAINING_PATIENTS_OF_A_CLASS:
        message = (
            f"fold {outer_fold} trains on {smaller_class_size} patients of one class, where the grid's inner "
            f"cross-validation needs at least {MIN_TRAINING_PATIENTS_OF_A_CLASS}"
        )
        raise InputError(Problem(TOO_FEW_FOR_INNER_FOLDS, message))

    def by_label_then_shuffled(patient: str) -> tuple[int, str]:
        return cohort.labels[patient], digest(cohort.benchmark.seed, outer_fold, normalised_text(patient))

    fold_count = min(wanted_folds, smaller_class_size)
    return stratified_folds(training_patients, fold_count, order_by=by_label_then_shuffled)


def _grid_splits(cohort: StudyCohort, design: GridDesign, fold_of: Mapping[str, int]) -> list[GridSplit]:
    """Plans the tasks for each fold of an assignment of patients to folds."""
    return [GridSplit(cohort, design, split) for split in fold_splits(fold_of)]


def _scored(splits: Sequence[GridSplit]) -> list[ScoredSplit]:
    return [split.held_out_by_model() for split in splits]


def _run_tasks(cohort: StudyCohort, splits: Sequence[GridSplit]) -> None:
    """Prepares the samples, and then runs the tasks of all splits, one stage after the other."""
    entry_run = cohort.prepare_samples()

    def run_stage(title: str, tasks: Sequence[Task[Any, Any]], *, job_for_each_task: bool) -> None:
        group = replace(entry_run.group(title, tasks), tasks_per_job=1 if job_for_each_task else None)
        run_or_fail(cohort.plan.workspace, "grid", group)

    # Short tasks share a job, which saves start-up time. UMAP's tasks always do, since each job must compile UMAP anew.
    are_tasks_long = cohort.budget == "paper"
    reduce_tasks = [split.reduce_task for split in splits]
    umap_tasks = [split.umap_task for split in splits if split.umap_task is not None]
    predict_tasks = [split.predict_task for split in splits]
    run_stage("Selecting and fusing features", reduce_tasks, job_for_each_task=are_tasks_long)
    run_stage("Embedding with UMAP", umap_tasks, job_for_each_task=False)
    run_stage("Fitting the predictors", predict_tasks, job_for_each_task=are_tasks_long)


def _study_record(cohort: StudyCohort, design: GridDesign) -> dict[str, Any]:
    """Gives what study.json says about the grid, and about the code that fitted it."""
    workspace = cohort.plan.workspace
    codes = [workspace.code(grid_reduce, cohort.plan.code)]
    if design.has_umap:
        codes.append(workspace.code(grid_umap))
    return {"models": len(design.models), **asdict(design), **cohort.provenance(codes)}


def _roc_files(cohort: StudyCohort, findings: GridFindings, scored_folds: Sequence[ScoredSplit]) -> dict[str, bytes]:
    """Draws the ROC curves of the best models."""
    curves = {}
    for leader in findings.models[:LEADER_COUNT]:
        legend = f"{leader.model}, AUC {leader.performance.metrics.auc:.3f}"
        curves[legend] = [fold[leader.model] for fold in scored_folds]
    return cohort.figure_files("roc", partial(overlaid_roc, curves))
