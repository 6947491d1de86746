"""The leakage study: Biondi's pipelines on a cohort, or on the paper's synthetic design."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness.console import say
from harness.contract.manifest import Budget
from harness.errors import InputError
from harness.execution.group import Group
from harness.execution.placement import Placement
from harness.execution.store import Task
from harness.pipeline.benchmarks import read_benchmark
from harness.pipeline.studies import leakage_page
from harness.pipeline.studies.folder import StudyFolder
from harness.pipeline.studies.leakage_scores import FOLDS, PIPELINES, across_seeds, score
from harness.pipeline.studies.subject import Subject, built_in_entry, run_or_fail, versions
from harness.pipeline.workbench import Workbench

ENTRY = "zot_svc"
CONTENTS = ("leakage.md", "leakage.csv", "seeds.csv")
TITLE = "Leakage study"
LESIONS_A_TASK = 50
# All that the paper states; the rest is scikit-learn's defaults.
DESIGN = {"n_samples": 100, "n_features": 2000, "n_informative": 20, "weights": [0.8, 0.2]}
SYNTHETIC_FOLDS = 5


def study_leakage(
    out: Path,
    placement: Placement,
    *,
    benchmark: str | Path | None = None,
    data: Path | None = None,
    budget: Budget | None = None,
    seeds: int | None = None,
    time_limit: float | None = None,
) -> Path:
    """Returns the page that it wrote."""
    if benchmark is None and data:
        raise InputError("--data has no use without --benchmark")
    if benchmark is not None and seeds:
        raise InputError("--seeds is for the synthetic design, which runs without --benchmark")
    folder = StudyFolder(out, "leakage", None if benchmark is None else read_benchmark(benchmark).name, CONTENTS)
    folder.check_usable()
    bench = Workbench.open(out, placement)
    if benchmark is None:
        _on_synthetic_design(bench, seeds or 20, time_limit, folder)
    else:
        _on_cohort(Subject.open(ENTRY, benchmark, data, budget, bench), time_limit, folder)
    return out / "leakage.md"


def _on_cohort(subject: Subject, time_limit: float | None, folder: StudyFolder) -> None:
    plan, everyone = subject.plan, subject.plan.fit("all", subject.fold_of)
    parts = math.ceil(len(everyone.task.spec["labels"]) / LESIONS_A_TASK)
    left_out = {
        pipeline: [subject.task("leakage", everyone, pipeline=pipeline, part=i, parts=parts) for i in range(parts)]
        for pipeline in PIPELINES
        if pipeline != FOLDS
    }
    folds = [(split, subject.task("leakage_fold", split)) for split in subject.splits(subject.fold_of)]
    subject.prepare_samples()
    # Part by part, so that each job gets its share of the slow Pipeline 3.
    tasks = [*(task for part in zip(*left_out.values(), strict=True) for task in part), *(task for _, task in folds)]
    limit_s = 60 * (time_limit or plan.manifest.time_limit_minutes)
    run_or_fail(plan.bench, "leakage", Group(TITLE, tasks, plan.backend, limit_s))

    scored = {pipeline: _scored(own) for pipeline, own in left_out.items()}
    scored[FOLDS] = [
        (k, label, value)
        for k, (split, task) in enumerate(folds)
        for label, value in zip(*subject.by_patient(split, np.array(task.result()["scores"])), strict=True)
    ]
    rows = [score(pipeline, own) for pipeline, own in scored.items()]
    facts = {"settings": plan.manifest.settings, "versions": versions(plan.bench, [("leakage", plan.code)])}
    folder.begin(subject.marks() | {"seed": plan.recipe.seed} | facts)
    folder.write_table("leakage.csv", rows, subject.marks())
    folder.write_page("leakage.md", leakage_page.of_cohort(subject.title(), subject.describe(), rows))


def _on_synthetic_design(bench: Workbench, seeds: int, time_limit: float | None, folder: StudyFolder) -> None:
    entry = built_in_entry(ENTRY)
    manifest, code = entry.manifest("paper"), bench.store.keep("entries", entry.code_digest, entry.files)
    settings = manifest.settings | {"study_folds": SYNTHETIC_FOLDS}
    spec = {"design": DESIGN, "settings": settings, "gpu": False, "part": 0, "parts": 1}
    say(bench.describe())
    tasks = {
        (seed, name): bench.task("studies.leakage", spec | {"seed": seed, "pipeline": name}, {"entry": code}, code.path)
        for seed in range(seeds)
        for name in PIPELINES
    }
    limit_s = 60 * (time_limit or manifest.time_limit_minutes)
    run_or_fail(bench, "leakage", Group(TITLE, list(tasks.values()), bench.backend(code.path), limit_s))

    rows: list[Mapping[str, Any]] = [{"seed": s, **score(name, _scored([task]))} for (s, name), task in tasks.items()]
    summary, marks = across_seeds(rows), {"data": "synthetic"}
    facts = {"seeds": seeds, "design": DESIGN, "settings": settings}
    folder.begin(marks | facts | {"versions": versions(bench, [("leakage", code.path)])})
    folder.write_table("seeds.csv", rows, marks)
    folder.write_table("leakage.csv", summary, marks)
    folder.write_page("leakage.md", leakage_page.of_synthetic_design(seeds, summary))


def _scored(tasks: Iterable[Task]) -> Sequence[Sequence[float]]:
    return [row for task in tasks for row in task.result()["scored"]]
