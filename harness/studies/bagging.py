"""The bagging study: Xu's vote beside its single networks (Figure 4), and what goes with the label (Table 2)."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import numpy as np
from scipy.stats import spearmanr

from harness.cohort.splits import fold_splits
from harness.contract.manifest import Budget
from harness.contract.storage import load_sample
from harness.events import activity
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.running.entry_run import EntryRun
from harness.privacy import shared_texts
from harness.report.document.charts import overlaid_roc
from harness.report.leaderboard import p_text
from harness.report.markdown import escape, table
from harness.stats.delong import placements
from harness.steps.fit import WEIGHTS
from harness.steps.split_data import SavedModelData
from harness.studies.cohort import StudyCohort, run_or_fail
from harness.studies.folder import CsvRow, StudyFolder
from harness.studies.steps.bagging import single_networks

ENTRY = "bagged_ann"
CONTENTS = ("bagging.md", "networks.csv", "correlations.csv", "roc.svg", "roc.png")
SHAPE = re.compile("shape_(MeshVolume|Sphericity|MajorAxisLength)$")
VOTE = "the vote"


@activity("Working on the study")
def study_bagging(file: BenchmarkFile, out: Path, options: RunOptions, budget: Budget | None) -> Path:
    """Returns the page that it wrote."""
    folder = StudyFolder(out, "bagging", file.spec.name, CONTENTS, file.inputs)
    cohort = StudyCohort.open(ENTRY, file, budget, file.workspace(options, out))
    folds = _held_out(cohort)
    aucs = {name: float(np.mean([placements(*fold).auc for fold in own])) for name, own in folds.items()}
    singles = sorted(aucs.keys() - {VOTE}, key=lambda name: (-aucs[name], name))
    shown, correlations = [VOTE, *singles[:3]], list(_correlations(cohort))
    cells = ([r["variable"], str(r["patients"]), f"{r['rho']:+.2f}", p_text(r["p"])] for r in correlations)
    parts = [
        f"# Bagging study: {escape(cohort.title())}",
        "\n".join(f"- {escape(fact)}" for fact in cohort.describe()),
        table(["Model", "AUC, mean over folds"], ([name, f"{aucs[name]:.3f}"] for name in shown)),
        f"The median of the {len(singles)} single networks is {median(aucs[name] for name in singles):.3f}. As in the "
        "paper, the best three are picked on the held-out patients, which flatters them. A network is known by its "
        "place in each fold's vote. The paper has 0.79 for the vote, and 0.74, 0.73 and 0.71 for its best three.",
        "![ROC curves of the vote and the three best networks](roc.svg)",
        "## What goes with the label",
        table(["Variable", "Patients", "Spearman's rho", "p"], cells),
        "The p-values are not corrected. In the paper, sex and sphericity went with MVI; age, AFP and volume did not.",
        "After Xu et al. 2024, doi:10.4240/wjgs.v16.i8.2546.\n",
    ]
    tables = {"networks.csv": [{"model": name, "auc": aucs[name]} for name in (VOTE, *singles)]}
    roc = cohort.pictures("roc", lambda: overlaid_roc({f"{name}, AUC {aucs[name]:.3f}": folds[name] for name in shown}))
    facts, page = cohort.facts(cohort.plan.step_codes()), "\n\n".join(parts)
    more = {"correlations.csv": correlations} if correlations else {}
    folder.write(cohort.marks(), facts, {**tables, **more}, {"bagging.md": page, **roc})
    return out / "bagging.md"


def _held_out(cohort: StudyCohort) -> dict[str, list[tuple[np.ndarray, np.ndarray]]]:
    """By model, each fold's labels and scores. The fits are those of a run."""
    plan, run = cohort.plan, EntryRun(cohort.plan, fold_splits(cohort.fold_of))
    run.finish_alone()
    frozen = (
        SavedModelData(method=plan.method, weights=j.task.file(WEIGHTS), test=j.task.given.test) for j in run.jobs
    )
    tasks = [plan.workspace.task(single_networks, given, plan.code) for given in frozen]
    run_or_fail(plan.workspace, "bagging", run.group("Single networks", tasks))
    folds: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for job, task in zip(run.jobs, tasks, strict=True):
        lesions = np.vstack([[own.probability for own in job.result.answers], np.transpose(task.result.lesions)])
        labels, scores = cohort.by_patient(job.split, lesions)
        for index, own in enumerate(scores):
            folds.setdefault(f"network {index}" if index else VOTE, []).append((labels, own))
    return folds


def _correlations(cohort: StudyCohort) -> Iterator[CsvRow]:
    """Of clinical values and the tumour's shape, on each patient's largest lesion."""
    staged, samples = cohort.plan.staged, {unit.lesions[0]: unit.file.path for unit in cohort.plan.units}
    lesions = [staged.largest(patient)[0] for patient in cohort.fold_of]
    rows = [{**o.clinical, **{k: v for k, v in load_sample(samples[o]).items() if SHAPE.search(k)}} for o in lesions]
    labels = np.array([cohort.labels[patient] for patient in cohort.fold_of])
    for column in rows[0]:
        for name, values in _as_numbers(column, [row[column] for row in rows]):
            known = ~np.isnan(values)
            if min(len(set(values[known])), len(set(labels[known]))) > 1 and known.sum() > 2:
                rho, p = spearmanr(values[known], labels[known])
                yield {"variable": name, "patients": int(known.sum()), "rho": float(rho), "p": float(p)}


def _as_numbers(column: str, values: Sequence[float | str | None]) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(values[0], float):
        yield column, np.array(values, float)
    for text in shared_texts(values):
        yield f"{column}={text}", np.array([None if value is None else value == text for value in values], float)
