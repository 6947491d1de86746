"""The grid study: Feng's models on the benchmark's folds, and again inside each fold to choose among them."""

import importlib.util
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from harness.cohort.table import plain
from harness.contract.manifest import Budget
from harness.contract.storage import load_values
from harness.errors import InputError
from harness.execution.group import Group
from harness.execution.local import LocalBackend
from harness.execution.placement import Placement
from harness.execution.steps.studies import blocks
from harness.execution.store import Task
from harness.files import digest
from harness.pipeline.benchmarks import read_benchmark
from harness.pipeline.plan import Fold
from harness.pipeline.studies import grid_page
from harness.pipeline.studies.folder import StudyFolder
from harness.pipeline.studies.grid_design import FUSIONS, PREDICTORS, QUICK, Design, Sizes
from harness.pipeline.studies.grid_scores import Findings, HeldOut, analyse
from harness.pipeline.studies.heat_map import save_heat_map
from harness.pipeline.studies.subject import Subject, run_or_fail, versions
from harness.pipeline.workbench import Workbench

ENTRY = "lasso_spectral_rf"
CONTENTS = ("grid.md", "grid.csv", "selection.csv", "comparisons.csv", "grid.svg", "grid.png")
# One to validate on in an inner fold, and two for LASSO's own folds within that.
MIN_TRAINING_PATIENTS_OF_A_CLASS = 3


def study_grid(
    out: Path,
    placement: Placement,
    *,
    benchmark: str | Path = "phantom",
    data: Path | None = None,
    budget: Budget | None = None,
    umap: bool = True,
    time_limit: float | None = None,
) -> Path:
    """Returns the page that it wrote."""
    if umap and not importlib.util.find_spec("umap"):
        raise InputError("the grid needs UMAP: run `pip install umap-learn`, or give --no-umap to leave out its models")
    folder = StudyFolder(out, "grid", read_benchmark(benchmark).name, CONTENTS)
    folder.check_usable()
    subject = Subject.open(ENTRY, benchmark, data, budget, Workbench.open(out, placement))
    fusions = tuple(name for name in FUSIONS if umap or name != "UMAP")
    run_grid(subject, Design(QUICK if subject.plan.budget == "quick" else Sizes(), fusions), folder, time_limit)
    return out / "grid.md"


def run_grid(subject: Subject, design: Design, folder: StudyFolder, time_limit: float | None = None) -> None:
    outer = subject.splits(subject.fold_of)
    inner = [
        subject.splits(inner_folds(subject, k, design.sizes.inner_folds)) for k in sorted(set(subject.fold_of.values()))
    ]
    # Fold by fold, so that each job gets a like share of the larger, outer splits.
    splits = [
        _Split(subject, design, fold) for own, within in zip(outer, inner, strict=True) for fold in (own, *within)
    ]
    subject.prepare_samples()
    _carry_out(subject, splits, time_limit)

    held_out = {split.fold.task: split.held_out() for split in splits}
    findings = analyse(
        design.models,
        [held_out[fold.task] for fold in outer],
        [[held_out[fold.task] for fold in within] for within in inner],
    )
    narrowed = list(dict.fromkeys(name for split in splits for name in split.narrowed()))
    _write(subject, design, findings, narrowed, folder)


def inner_folds(subject: Subject, outer: int, wanted: int) -> dict[str, int]:
    """Folds of the patients that fold `outer` trains on, dealt by label as the benchmark's are."""
    labels = {patient: subject.labels[patient] for patient, fold in subject.fold_of.items() if fold != outer}
    fewest = min(Counter(labels.values()).values())
    if fewest < MIN_TRAINING_PATIENTS_OF_A_CLASS:
        raise InputError(
            f"fold {outer} trains on {fewest} patients of one class, where the grid's inner cross-validation "
            f"needs at least {MIN_TRAINING_PATIENTS_OF_A_CLASS}"
        )
    deck = sorted(labels, key=lambda p: (labels[p], digest(subject.benchmark.seed, outer, plain(p))))
    return {patient: position % min(wanted, fewest) for position, patient in enumerate(deck)}


class _Split:
    """The tasks of one split. Like the entry's job, they are given its training labels and no others."""

    def __init__(self, subject: Subject, design: Design, fold: Fold) -> None:
        self.subject, self.design, self.fold = subject, design, fold
        bench, sizes, dimensions = subject.plan.bench, design.sizes, list(design.dimensions)
        self.reduce = subject.task("grid_reduce", fold, dimensions=dimensions, ica_iterations=sizes.ica_iterations)
        self.umap: list[Task] = []
        if "UMAP" in design.fusions:
            scaled = {"blocks": self.reduce.output(blocks.FILE)}
            self.umap = [
                bench.task("studies.grid_umap", {"dimensions": dimensions, "epochs": sizes.umap_epochs}, scaled)
            ]
        spec = {name: fold.task.spec[name] for name in ("labels", "patients", "seed")}
        spec |= {"sizes": asdict(sizes), "predictors": PREDICTORS, "feature_sets": design.feature_sets}
        files = {f"blocks/{i}": task.output(blocks.FILE) for i, task in enumerate([self.reduce, *self.umap])}
        self.predict = bench.task("studies.grid_predict", spec, subject.plan.files | files, subject.plan.code)

    def held_out(self) -> HeldOut:
        probabilities = load_values(self.predict.folder / "probabilities.safetensors")
        return HeldOut(*self.subject.by_patient(self.fold, np.array([probabilities[m] for m in self.design.models])))

    def narrowed(self) -> list[str]:
        """The fusions for which these training rows allow fewer dimensions than their name says."""
        columns: Mapping[str, int] = {n: c for t in (self.reduce, *self.umap) for n, c in t.result()["columns"].items()}
        design = self.design
        return [f"{name}-{d}" for name in design.fusions for d in design.dimensions if columns[f"{name}-{d}"] < d]


def _carry_out(subject: Subject, splits: Sequence[_Split], time_limit: float | None) -> None:
    plan = subject.plan
    limit_s = 60 * (time_limit or plan.manifest.time_limit_minutes)
    long = plan.budget == "paper"  # Quick tasks share a process, which saves its start-up.
    for group in (
        Group("Selecting and fusing features", [s.reduce for s in splits], plan.backend, limit_s, job_a_task=long),
        # It runs no entry's code, and the container image has no UMAP.
        Group("Embedding with UMAP", [task for s in splits for task in s.umap], LocalBackend(), limit_s),
        Group("Fitting the predictors", [s.predict for s in splits], plan.backend, limit_s, job_a_task=long),
    ):
        run_or_fail(plan.bench, "grid", group)


def _write(subject: Subject, design: Design, findings: Findings, narrowed: Sequence[str], folder: StudyFolder) -> None:
    plan, marks, umap = subject.plan, subject.marks(), "UMAP" in design.fusions
    steps = [("grid_reduce", plan.code), ("grid_predict", plan.code), *[("grid_umap", None)] * umap]
    facts = {"seed": plan.recipe.seed, "models": len(design.models), **asdict(design)}
    folder.begin(marks | facts | {"settings": plan.manifest.settings, "versions": versions(plan.bench, steps)})
    folder.write_table("grid.csv", findings.models, marks)
    folder.write_table("selection.csv", findings.selection, marks)
    folder.write_table("comparisons.csv", findings.comparisons, marks)
    title = subject.title() + ("" if umap else ", without UMAP")
    save_heat_map(title, design, findings, folder.path / "grid")
    folder.write_page("grid.md", grid_page.page(title, subject.describe(), design, findings, narrowed))
