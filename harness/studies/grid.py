"""The grid study: Feng's models on the benchmark's folds, and again inside each fold to choose among them."""

import importlib.util
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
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
from harness.pipeline.running.entry_run import EntryRun
from harness.report.document.charts import overlaid_roc
from harness.studies import grid_page
from harness.studies.cohort import StudyCohort, run_or_fail
from harness.studies.folder import StudyFolder
from harness.studies.grid_design import FUSIONS, PREDICTORS, QUICK, Design, Sizes
from harness.studies.grid_scores import COMPARED, GridFindings, HeldOut, analyse
from harness.studies.heat_map import heat_map_files
from harness.studies.steps import blocks
from harness.studies.steps.grid_predict import FILE, GridInput, grid_predict
from harness.studies.steps.grid_reduce import Reduction, grid_reduce
from harness.studies.steps.grid_umap import Embedding, grid_umap

ENTRY = "lasso_spectral_rf"
CONTENTS: tuple[str, ...] = ("grid.md", "grid.csv", "selection.csv", "comparisons.csv", "paper_pairs.csv")
CONTENTS += ("grid.svg", "grid.png", "roc.svg", "roc.png")
# One to validate on in an inner fold, and two for LASSO's own folds within that.
MIN_TRAINING_PATIENTS_OF_A_CLASS = 3


@activity("Working on the study")
def study_grid(file: BenchmarkFile, out: Path, options: RunOptions, budget: Budget | None, umap: bool) -> Path:
    """Returns the page that it wrote."""
    if umap and not importlib.util.find_spec("umap"):
        raise InputError("the grid needs UMAP: run `pip install umap-learn`, or give --no-umap to leave out its models")
    folder = StudyFolder(out, "grid", file.spec.name, CONTENTS, file.inputs)
    cohort = StudyCohort.open(ENTRY, file, budget, file.workspace(options, out))
    fusions = tuple(name for name in FUSIONS if umap or name != "UMAP")
    run_grid(cohort, Design(QUICK if cohort.plan.recipe.budget == "quick" else Sizes(), fusions), folder)
    return out / "grid.md"


def run_grid(cohort: StudyCohort, design: Design, folder: StudyFolder) -> None:
    def tasks_of(fold_of: Mapping[str, int]) -> list[SplitTasks]:
        return [SplitTasks(cohort, design, split) for split in fold_splits(fold_of)]

    outer = tasks_of(cohort.fold_of)
    inner = [tasks_of(inner_folds(cohort, k, design.sizes.inner_folds)) for k in range(len(outer))]
    splits, run = [*outer, *(split for within in inner for split in within)], EntryRun(cohort.plan, [])
    run.finish_alone()  # Prepares the samples.
    stages: dict[str, Sequence[Task[Any, Any]]] = {
        "Selecting and fusing features": [split.reduce for split in splits],
        "Embedding with UMAP": [task for split in splits for task in split.umap],
        "Fitting the predictors": [split.predict for split in splits],
    }
    for title, tasks in stages.items():
        # Quick tasks share a process, which saves its start-up, and so does UMAP, which is slow to compile.
        is_long = cohort.plan.recipe.budget == "paper" and "UMAP" not in title
        run_or_fail(cohort.plan.workspace, "grid", replace(run.group(title, tasks), tasks_a_job=1 if is_long else None))
    held_out = [split.held_out() for split in outer]
    findings = analyse(design.models, held_out, [[split.held_out() for split in own] for own in inner])
    curves = {
        f"{row['model']}, AUC {row['auc']:.3f}": [
            (fold.labels, fold.probabilities[design.models.index(row["model"])]) for fold in held_out
        ]
        for row in findings.models[:COMPARED]
    }
    narrowed = list(dict.fromkeys(name for own in splits for name in own.narrowed()))
    _write(cohort, design, findings, narrowed, folder, cohort.pictures("roc", lambda: overlaid_roc(curves)))


def inner_folds(cohort: StudyCohort, outer: int, wanted: int) -> dict[str, int]:
    """Folds of the patients that fold `outer` trains on, dealt by label as the benchmark's are."""
    labels = {patient: cohort.labels[patient] for patient, fold in cohort.fold_of.items() if fold != outer}
    fewest = min(Counter(labels.values()).values())
    if fewest < MIN_TRAINING_PATIENTS_OF_A_CLASS:
        raise InputError(
            f"fold {outer} trains on {fewest} patients of one class, where the grid's inner cross-validation "
            f"needs at least {MIN_TRAINING_PATIENTS_OF_A_CLASS}"
        )
    deck = sorted(labels, key=lambda p: (labels[p], digest(cohort.benchmark.seed, outer, normalised_text(p))))
    return {patient: position % min(wanted, fewest) for position, patient in enumerate(deck)}


class SplitTasks:
    """Like the entry's own job, they are given the split's training labels and no others."""

    def __init__(self, cohort: StudyCohort, design: Design, split: Split) -> None:
        self.cohort, self.design, self.split = cohort, design, split
        plan, sizes, dimensions = cohort.plan, design.sizes, list(design.dimensions)
        data = plan.split_data(split)
        reduction = Reduction(**dict(data), dimensions=dimensions, ica_iterations=sizes.ica_iterations)
        self.reduce = plan.workspace.task(grid_reduce, reduction, plan.code)
        embedding = Embedding(blocks=self.reduce.file(blocks.FILE), dimensions=dimensions, epochs=sizes.umap_epochs)
        self.umap = [plan.workspace.task(grid_umap, embedding)] if "UMAP" in design.fusions else []
        grid = GridInput(
            **dict(data),
            blocks=[self.reduce.file(blocks.FILE), *(task.file(blocks.FILE) for task in self.umap)],
            sizes=asdict(sizes),
            predictors=list(PREDICTORS),
            feature_sets=list(map(list, design.feature_sets)),
        )
        self.predict = plan.workspace.task(grid_predict, grid, plan.code)

    def held_out(self) -> HeldOut:
        probabilities = load_values(self.predict.folder / FILE)
        return HeldOut(*self.cohort.by_patient(self.split, np.array([probabilities[m] for m in self.design.models])))

    def narrowed(self) -> list[str]:
        """The fusions for which these training rows allow fewer dimensions than their name says."""
        columns = self.reduce.result.columns | (self.umap[0].result.columns if self.umap else {})
        design = self.design
        return [f"{name}-{d}" for name in design.fusions for d in design.dimensions if columns[f"{name}-{d}"] < d]


def _write(
    cohort: StudyCohort,
    design: Design,
    found: GridFindings,
    narrowed: Sequence[str],
    folder: StudyFolder,
    roc: Mapping[str, bytes],
) -> None:
    plan, umap = cohort.plan, "UMAP" in design.fusions
    codes = [plan.workspace.code(grid_reduce, plan.code), *([plan.workspace.code(grid_umap)] if umap else [])]
    facts = {"models": len(design.models), **asdict(design), **cohort.facts(codes)}
    tables = {"grid.csv": found.models, "selection.csv": found.selection, "comparisons.csv": found.comparisons}
    tables["paper_pairs.csv"] = found.paper_pairs
    title = cohort.title() + ("" if umap else ", without UMAP")
    page = grid_page.page(title, cohort.describe(), design, found, narrowed)
    folder.write(cohort.marks(), facts, tables, {"grid.md": page, **roc, **heat_map_files(title, design, found)})
