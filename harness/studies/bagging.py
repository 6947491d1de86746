"""The bagging study, after Xu et al. 2024.

It compares the vote of all networks with each single network (the paper's Figure 4), and correlates clinical values and
the tumour's shape with the label (Table 2).
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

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
from harness.studies.folder import StudyFolder, StudyResult
from harness.studies.held_out import HeldOutPatients
from harness.studies.pages import bullet_list, join_paragraphs
from harness.studies.steps.bagging import single_networks

ENTRY = "bagged_ann"
PAGE = "bagging.md"
FILE_NAMES = (PAGE, "networks.csv", "correlations.csv", "roc.svg", "roc.png")
VOTE = "the vote"
SHOWN_NETWORKS = 3
"""The number of best single networks that are shown, as in the paper."""
SHAPE_FEATURES = re.compile("shape_(MeshVolume|Sphericity|MajorAxisLength)$")
"""The radiomics features that are correlated with the label, beside the clinical values."""
LEAST_PATIENTS_TO_CORRELATE = 3


class ModelAuc(NamedTuple):
    """The mean over the folds of the AUC of the vote, or of one network."""

    model: str
    auc: float


class LabelCorrelation(NamedTuple):
    """Spearman's correlation of one variable with the label, among the patients who have a value."""

    variable: str
    patients: int
    rho: float
    p: float


@dataclass(frozen=True)
class BaggingFindings:
    """The numbers of the bagging study."""

    vote: ModelAuc
    networks: list[ModelAuc]
    """The best comes first."""
    correlations: list[LabelCorrelation]

    @property
    def shown_models(self) -> list[ModelAuc]:
        return [self.vote, *self.networks[:SHOWN_NETWORKS]]


@activity("Working on the study")
def run_bagging_study(
    file: BenchmarkFile, out: Path, options: RunOptions, budget: Budget | None
) -> StudyResult[BaggingFindings]:
    """Runs the study on a benchmark, and writes its files into the folder `out`."""
    folder = StudyFolder(out, "bagging", file.benchmark.name, FILE_NAMES, file.input_files)
    cohort = StudyCohort.open(ENTRY, file, budget, file.workspace(options, out))
    folds_by_model = _cross_validate(cohort)
    vote, *networks = [ModelAuc(model, _mean_auc(folds)) for model, folds in folds_by_model.items()]
    networks.sort(key=lambda network: (-network.auc, network.model))
    findings = BaggingFindings(vote, networks, _correlations_with_label(cohort))

    tables: dict[str, Sequence[NamedTuple]] = {"networks.csv": [vote, *networks]}
    if findings.correlations:
        tables["correlations.csv"] = findings.correlations
    curves = {f"{model}, AUC {auc:.3f}": folds_by_model[model] for model, auc in findings.shown_models}
    folder.write(
        origin=cohort.origin(),
        record=cohort.provenance(cohort.plan.step_dependencies()),
        tables=tables,
        other_files={PAGE: _page(cohort, findings), **cohort.figure_files("roc", partial(overlaid_roc, curves))},
    )
    return StudyResult(out / PAGE, findings)


def _cross_validate(cohort: StudyCohort) -> dict[str, list[HeldOutPatients]]:
    """Gives each fold's held-out patients, as scored by the vote and then by each network.

    The models are fitted by the same tasks as in a run of the entry.
    """
    plan = cohort.plan
    run = EntryRun(plan, fold_splits(cohort.fold_of))
    run.run_or_raise()

    network_tasks = []
    for job in run.jobs:
        saved_model = SavedModelData(method=plan.method, weights=job.task.file(WEIGHTS), test=job.task.step_input.test)
        network_tasks.append(plan.workspace.task(single_networks, saved_model, plan.code))
    run_or_fail(plan.workspace, "bagging", run.group("Single networks", network_tasks))

    folds_by_model: dict[str, list[HeldOutPatients]] = {}
    for job, network_task in zip(run.jobs, network_tasks, strict=True):
        lesion_scores_by_model = {VOTE: np.array([answer.probability for answer in job.result.answers])}
        for number, outputs in enumerate(np.transpose(network_task.result.by_lesion), start=1):
            lesion_scores_by_model[f"network {number}"] = outputs
        for model, lesion_scores in lesion_scores_by_model.items():
            folds_by_model.setdefault(model, []).append(cohort.held_out_patients(job.split, lesion_scores))
    return folds_by_model


def _mean_auc(folds: Sequence[HeldOutPatients]) -> float:
    return float(np.mean([placements(fold.labels, fold.scores).auc for fold in folds]))


def _correlations_with_label(cohort: StudyCohort) -> list[LabelCorrelation]:
    """Correlates each clinical value, and the tumour's shape, with the label. Constant variables are left out."""
    patient_rows = _values_of_largest_lesions(cohort)
    all_labels = np.array([cohort.labels[patient] for patient in cohort.fold_of])
    correlations = []
    for column in patient_rows[0]:
        for variable, all_values in _as_numeric_variables(column, [row[column] for row in patient_rows]):
            has_value = ~np.isnan(all_values)
            values = all_values[has_value]
            labels = all_labels[has_value]
            both_vary = len(set(values)) > 1 and len(set(labels)) > 1
            if both_vary and len(values) >= LEAST_PATIENTS_TO_CORRELATE:
                rho, p_value = spearmanr(values, labels)
                correlations.append(LabelCorrelation(variable, len(values), float(rho), float(p_value)))
    return correlations


def _values_of_largest_lesions(cohort: StudyCohort) -> list[Mapping[str, float | str | None]]:
    """Gives a row for each patient, with the clinical values and the shape features of their largest lesion."""
    sample_path_of_lesion = {unit.lesions[0]: unit.file.path for unit in cohort.plan.units}
    rows: list[Mapping[str, float | str | None]] = []
    for patient in cohort.fold_of:
        lesion = cohort.plan.staged.largest_lesions(patient)[0]
        sample = load_sample(sample_path_of_lesion[lesion])
        shape_features = {name: value for name, value in sample.items() if SHAPE_FEATURES.search(name)}
        rows.append({**lesion.clinical, **shape_features})
    return rows


def _as_numeric_variables(column: str, cells: Sequence[float | str | None]) -> Iterator[tuple[str, np.ndarray]]:
    """Yields a column of numbers as it is, and a column of text as a 0/1 variable for each text, such as `sex=f`.

    A text that too few patients share gets no variable, since it could identify them. A missing value is NaN.
    """
    if isinstance(cells[0], float):
        yield column, np.array(cells, float)
    for text in shared_texts(cells):
        has_text = [np.nan if cell is None else cell == text for cell in cells]
        yield f"{column}={text}", np.array(has_text, float)


def _page(cohort: StudyCohort, findings: BaggingFindings) -> str:
    auc_rows = [[model, f"{auc:.3f}"] for model, auc in findings.shown_models]
    median_auc = median(network.auc for network in findings.networks)
    about_networks = (
        f"The median of the {len(findings.networks)} single networks is {median_auc:.3f}. As in the paper, the best "
        "three are picked on the held-out patients, which flatters them. A network is known by its place in each "
        "fold's vote. The paper has 0.79 for the vote, and 0.74, 0.73 and 0.71 for its best three."
    )
    correlation_rows = [
        [correlation.variable, str(correlation.patients), f"{correlation.rho:+.2f}", p_text(correlation.p)]
        for correlation in findings.correlations
    ]
    paragraphs = [
        f"# Bagging study: {escape(cohort.title())}",
        bullet_list(cohort.describe()),
        table(["Model", "AUC, mean over folds"], auc_rows),
        about_networks,
        "![ROC curves of the vote and the three best networks](roc.svg)",
        "## What goes with the label",
        table(["Variable", "Patients", "Spearman's rho", "p"], correlation_rows),
        "The p-values are not corrected. In the paper, sex and sphericity went with MVI; age, AFP and volume did not.",
        "After Xu et al. 2024, doi:10.4240/wjgs.v16.i8.2546.",
    ]
    return join_paragraphs(paragraphs)
