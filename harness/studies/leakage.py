"""The leakage study: Biondi's pipelines on a cohort, or on the paper's synthetic design."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.cohort.splits import Split, all_patients_split, fold_splits
from harness.contract.manifest import Budget
from harness.errors import InputError
from harness.events import activity, inform
from harness.execution.options import RunOptions
from harness.execution.store import Store, Task
from harness.execution.workspace import Workspace
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.steps.method import Method
from harness.steps.split_data import SplitData
from harness.studies import leakage_page
from harness.studies.cohort import StudyCohort, built_in_entry, run_or_fail
from harness.studies.folder import StudyFolder, StudyResult
from harness.studies.leakage_features import ChosenFeature, RegionCounts, count_by_region, most_chosen
from harness.studies.leakage_scores import (
    PIPELINE_TITLES,
    MetricAcrossSeeds,
    PipelineScore,
    SeedScore,
    score_pipeline,
    summarise_seeds,
)
from harness.studies.steps.leakage import (
    ON_FOLDS,
    FoldScores,
    HeldOutScore,
    LeakageInput,
    LeakageOutput,
    leakage,
    leakage_fold,
)

ENTRY = "zot_svc"
PAGE = "leakage.md"
FILE_NAMES = (PAGE, "leakage.csv", "seeds.csv", "selected.csv", "regions.csv", "selected.svg", "selected.png")
PROGRESS_TITLE = "Leakage study"
LEAVE_ONE_OUT_PIPELINES = [pipeline for pipeline in PIPELINE_TITLES if pipeline != ON_FOLDS]
LESIONS_PER_TASK = 50
"""Leaving one out needs a fit for each lesion, so a larger cohort is shared among several tasks."""

SYNTHETIC_DESIGN = {"n_samples": 100, "n_features": 2000, "n_informative": 20, "weights": [0.8, 0.2]}
"""The arguments of scikit-learn's `make_classification`. The paper states no others, so those keep their defaults."""
SYNTHETIC_FOLDS = 5
DEFAULT_SEEDS = 20

_LeakageTask = Task[LeakageInput, LeakageOutput]


@dataclass(frozen=True)
class CohortLeakageFindings:
    """The numbers of the leakage study on a benchmark."""

    scores: list[PipelineScore]
    chosen_features: list[ChosenFeature]
    regions: list[RegionCounts]
    """Empty where the features come from the table, and not from scans."""


@dataclass(frozen=True)
class SyntheticLeakageFindings:
    """The numbers of the leakage study on simulated patients."""

    summary: list[MetricAcrossSeeds]
    seed_scores: list[SeedScore]


@activity("Working on the study")
def run_leakage_study(
    file: BenchmarkFile | None, out: Path, options: RunOptions, budget: Budget | None = None, seeds: int | None = None
) -> StudyResult[CohortLeakageFindings] | StudyResult[SyntheticLeakageFindings]:
    """Runs the study, and writes its files into the folder `out`.

    Without a benchmark's `file`, it runs on as many simulated data sets as `seeds` says.
    """
    if file is None:
        folder = StudyFolder(out, "leakage", None, FILE_NAMES)
        workspace = Workspace(Store.beside(out), options)
        return StudyResult(out / PAGE, _run_on_synthetic_design(workspace, seeds or DEFAULT_SEEDS, folder))
    if seeds:
        raise InputError("--seeds is for the synthetic design, which runs without --benchmark")
    folder = StudyFolder(out, "leakage", file.benchmark.name, FILE_NAMES, file.input_files)
    cohort = StudyCohort.open(ENTRY, file, budget, Workspace(Store.beside(out), options))
    return StudyResult(out / PAGE, _run_on_cohort(cohort, folder))


def _run_on_cohort(cohort: StudyCohort, folder: StudyFolder) -> CohortLeakageFindings:
    """Runs each pipeline by leaving one out, and pipeline 3 on the benchmark's folds too, and writes the findings."""
    plan = cohort.plan
    tasks_by_pipeline = _leave_one_out_tasks(cohort)
    fold_tasks = {
        split: plan.workspace.task(leakage_fold, plan.split_data(split), plan.code)
        for split in fold_splits(cohort.fold_of)
    }
    entry_run = cohort.prepare_samples()
    all_tasks: list[Task[Any, Any]] = [*chain.from_iterable(tasks_by_pipeline.values()), *fold_tasks.values()]
    run_or_fail(plan.workspace, "leakage", entry_run.group(PROGRESS_TITLE, all_tasks))

    findings = CohortLeakageFindings(scores=[], chosen_features=[], regions=[])
    regions = [extraction.prefix for extraction in plan.extractions]
    for pipeline, tasks in tasks_by_pipeline.items():
        held_out = [row for task in tasks for row in task.result.held_out]
        findings.scores.append(score_pipeline(pipeline, held_out))
        selections = [selection for task in tasks for selection in task.result.selections]
        chosen = most_chosen(PIPELINE_TITLES[pipeline], selections)
        findings.chosen_features.extend(chosen)
        if regions:
            findings.regions.append(count_by_region(PIPELINE_TITLES[pipeline], chosen, regions))
    findings.scores.append(score_pipeline(ON_FOLDS, _held_out_on_folds(cohort, fold_tasks)))
    _write_cohort_findings(cohort, findings, folder)
    return findings


def _leave_one_out_tasks(cohort: StudyCohort) -> dict[str, list[_LeakageTask]]:
    """Gives each pipeline's tasks. Each task gets all patients, and leaves out its own share of them in turn."""
    plan = cohort.plan
    all_patients = plan.split_data(all_patients_split(plan.staged.cohort))
    part_count = math.ceil(len(all_patients.train) / LESIONS_PER_TASK)
    tasks_by_pipeline: dict[str, list[_LeakageTask]] = {}
    for pipeline, part in product(LEAVE_ONE_OUT_PIPELINES, range(part_count)):
        task_input = LeakageInput(**dict(all_patients), pipeline=pipeline, part=part, part_count=part_count)
        tasks_by_pipeline.setdefault(pipeline, []).append(plan.workspace.task(leakage, task_input, plan.code))
    return tasks_by_pipeline


def _held_out_on_folds(
    cohort: StudyCohort, fold_tasks: Mapping[Split, Task[SplitData, FoldScores]]
) -> list[HeldOutScore]:
    """Gives a score for each patient, from the tasks' scores of the lesions."""
    held_out = []
    for fold, (split, task) in enumerate(fold_tasks.items()):
        patients = cohort.held_out_patients(split, np.array(task.result.by_lesion))
        for label, score in zip(patients.labels, patients.scores, strict=True):
            held_out.append(HeldOutScore(fold, int(label), float(score)))
    return held_out


def _write_cohort_findings(cohort: StudyCohort, findings: CohortLeakageFindings, folder: StudyFolder) -> None:
    from harness.studies.leakage_figure import draw_chosen_features  # matplotlib is slow to import.

    tables: dict[str, Sequence[NamedTuple]] = {"leakage.csv": findings.scores, "selected.csv": findings.chosen_features}
    if findings.regions:
        tables["regions.csv"] = findings.regions
    code = cohort.plan.workspace.code(leakage, cohort.plan.code)
    folder.write(
        origin=cohort.origin(),
        record=cohort.provenance([code]),
        tables=tables,
        other_files={
            PAGE: leakage_page.cohort_page(cohort.title(), cohort.describe(), findings.scores, findings.regions),
            **cohort.figure_files("selected", partial(draw_chosen_features, findings.chosen_features)),
        },
    )


def _run_on_synthetic_design(workspace: Workspace, seed_count: int, folder: StudyFolder) -> SyntheticLeakageFindings:
    """Runs each pipeline on one simulated data set for each seed, and writes the findings."""
    entry = built_in_entry(ENTRY)
    manifest = entry.manifest("paper")
    entry_code = workspace.store.keep("entries", entry.files)
    settings = manifest.settings | {"study_folds": SYNTHETIC_FOLDS}
    inform(workspace.describe())

    tasks: dict[tuple[int, str], _LeakageTask] = {}
    for seed, pipeline in product(range(seed_count), PIPELINE_TITLES):
        method = Method(folder=entry_code, settings=settings, seed=seed)
        task_input = LeakageInput(
            method=method, train=[], labels=[], patients=[], pipeline=pipeline, synthetic_design=SYNTHETIC_DESIGN
        )
        tasks[seed, pipeline] = workspace.task(leakage, task_input, entry_code)
    group = workspace.group(PROGRESS_TITLE, tasks.values(), entry_code, manifest.time_limit_minutes)
    run_or_fail(workspace, "leakage", group)

    seed_scores = [
        SeedScore(seed, score_pipeline(pipeline, task.result.held_out)) for (seed, pipeline), task in tasks.items()
    ]
    summary = summarise_seeds([seed_score.score for seed_score in seed_scores])
    versions = workspace.code(leakage, entry_code).libraries
    folder.write(
        origin={"data": "synthetic"},
        record={"seeds": seed_count, "design": SYNTHETIC_DESIGN, "settings": settings, "versions": versions},
        tables={"leakage.csv": summary, "seeds.csv": seed_scores},
        other_files={PAGE: leakage_page.synthetic_design_page(seed_count, summary)},
    )
    return SyntheticLeakageFindings(summary, seed_scores)
