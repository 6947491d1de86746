"""The leakage study: Biondi's pipelines on a cohort, or on the paper's synthetic design."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain, product
from pathlib import Path

import numpy as np

from harness.cohort.splits import fold_splits, whole_split
from harness.contract.manifest import Budget
from harness.errors import InputError
from harness.events import activity, inform
from harness.execution.options import RunOptions
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.running.entry_run import EntryRun
from harness.steps.method import Method
from harness.studies import leakage_page
from harness.studies.cohort import StudyCohort, built_in_entry, run_or_fail
from harness.studies.folder import CsvRow, StudyFolder
from harness.studies.leakage_scores import FOLDS, PIPELINES, across_seeds, score
from harness.studies.steps.leakage import LeaveOneOut, leakage, leakage_fold

ENTRY = "zot_svc"
CONTENTS = ("leakage.md", "leakage.csv", "seeds.csv", "selected.csv", "regions.csv", "selected.svg", "selected.png")
TITLE = "Leakage study"
LESIONS_A_TASK = 50
# All that the paper states; the rest is scikit-learn's defaults.
DESIGN = {"n_samples": 100, "n_features": 2000, "n_informative": 20, "weights": [0.8, 0.2]}
SYNTHETIC_FOLDS = 5


@activity("Working on the study")
def study_leakage(
    file: BenchmarkFile | None, out: Path, options: RunOptions, budget: Budget | None = None, seeds: int | None = None
) -> Path:
    """Without a benchmark, on the paper's synthetic design. Returns the page that it wrote."""
    if file and seeds:
        raise InputError("--seeds is for the synthetic design, which runs without --benchmark")
    folder = StudyFolder(out, "leakage", file.spec.name if file else None, CONTENTS, file.inputs if file else ())
    workspace = Workspace(Store.beside(out), options)
    if file:
        _on_cohort(StudyCohort.open(ENTRY, file, budget, workspace), folder)
    else:
        _on_synthetic_design(workspace, seeds or 20, folder)
    return out / "leakage.md"


def _on_cohort(cohort: StudyCohort, folder: StudyFolder) -> None:
    plan, workspace, run = cohort.plan, cohort.plan.workspace, EntryRun(cohort.plan, [])
    everyone = plan.split_data(whole_split(plan.staged.cohort))
    parts = math.ceil(len(everyone.train) / LESIONS_A_TASK)
    how = partial(LeaveOneOut, **dict(everyone), parts=parts)
    shares = (how(pipeline=name, part=part) for name in PIPELINES if name != FOLDS for part in range(parts))
    left_out = [workspace.task(leakage, share, plan.code) for share in shares]
    folds = {own: workspace.task(leakage_fold, plan.split_data(own), plan.code) for own in fold_splits(cohort.fold_of)}
    run.finish_alone()  # Prepares the samples.
    run_or_fail(workspace, "leakage", run.group(TITLE, [*left_out, *folds.values()]))

    scored = {own: [row for t in left_out if t.given.pipeline == own for row in t.result.scored] for own in PIPELINES}
    for k, (split, task) in enumerate(folds.items()):
        labels, scores = cohort.by_patient(split, np.array(task.result.scores))
        scored[FOLDS] += ((k, *patient) for patient in zip(labels, scores, strict=True))
    rows = [score(pipeline, own) for pipeline, own in scored.items()]
    facts = cohort.facts([workspace.code(leakage, plan.code)])
    from harness.studies import leakage_features  # matplotlib is slow to import

    chosen = {}
    for key in dict.fromkeys(task.given.pipeline for task in left_out):
        selections = [own for task in left_out if task.given.pipeline == key for own in task.result.selections]
        chosen[PIPELINES[key]] = leakage_features.most_chosen(PIPELINES[key], selections)
    tables: dict[str, Sequence[CsvRow]] = {"leakage.csv": rows, "selected.csv": [*chain(*chosen.values())]}
    if plan.extractions:
        tables["regions.csv"] = leakage_features.by_region(chosen, [own.prefix for own in plan.extractions])
    page = leakage_page.of_cohort(cohort.title(), cohort.describe(), rows, tables.get("regions.csv", []))
    pictures = cohort.pictures("selected", lambda: leakage_features.figure(chosen))
    folder.write(cohort.marks(), facts, tables, {"leakage.md": page, **pictures})


def _on_synthetic_design(workspace: Workspace, seeds: int, folder: StudyFolder) -> None:
    entry, tasks = built_in_entry(ENTRY), {}
    manifest, code = entry.manifest("paper"), workspace.store.keep("entries", entry.files)
    settings = manifest.settings | {"study_folds": SYNTHETIC_FOLDS}
    inform(workspace.describe())
    for seed, name in product(range(seeds), PIPELINES):
        method = Method(folder=code, settings=settings, seed=seed)
        given = LeaveOneOut(method=method, train=[], labels=[], patients=[], pipeline=name, design=DESIGN)
        tasks[seed, name] = workspace.task(leakage, given, code)
    run_or_fail(workspace, "leakage", workspace.group(TITLE, tasks.values(), code, manifest.time_limit_minutes))

    rows = [{"seed": seed, **score(name, task.result.scored)} for (seed, name), task in tasks.items()]
    summary, versions = across_seeds(rows), workspace.code(leakage, code).libraries
    facts = {"seeds": seeds, "design": DESIGN, "settings": settings, "versions": versions}
    page = leakage_page.of_synthetic_design(seeds, summary)
    folder.write({"data": "synthetic"}, facts, {"leakage.csv": summary, "seeds.csv": rows}, {"leakage.md": page})
