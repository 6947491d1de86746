"""Lets models score their own training patients, which the threshold for new patients needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.events import warn
from harness.execution.store import Task
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import SplitJob
from harness.pipeline.running.entry_run import EntryRun
from harness.stats.carry_over import ScoreScale, TrainingScores
from harness.stats.metrics import highest_by_patient
from harness.steps.fit import WEIGHTS, Predicted, predict
from harness.steps.split_data import SavedModelData


class _Scoring(NamedTuple):
    """One fitted model on the samples that it was trained on."""

    task: Task[SavedModelData, Predicted]
    patients: Sequence[int]
    """Of each sample."""

    def probabilities(self) -> np.ndarray:
        by_sample = np.array([answer.probability for answer in self.task.result.answers])
        return highest_by_patient(self.patients, by_sample)


def measure(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    """For the runs that have a model for new patients. One that fails here keeps its row."""
    groups = {}
    for run in runs:
        tasks = [scoring.task for scoring in _scorings(run)]
        groups[run] = run.group("Setting the threshold", tasks)
    failures = workspace.run(list(groups.values()))
    for run, group in groups.items():
        if group in failures:
            warn(
                f"{run.name} could not score its own training patients, so its threshold is that of the folds' models "
                f"(log: {failures[group].log})",
            )


def training_scores(run: EntryRun) -> TrainingScores | None:
    """None unless they have been measured."""
    scorings = _scorings(run)
    if not scorings or not all(scoring.task.done for scoring in scorings):
        return None
    saved_model, *fold_models = scorings
    fold_scales = [ScoreScale.of(scoring.probabilities()) for scoring in fold_models]
    return TrainingScores(fold_scales, sorted(saved_model.probabilities().tolist()))


def _scorings(run: EntryRun) -> list[_Scoring]:
    """That of the saved model, and then those of the first repeat's folds."""
    on_all_patients = [job for job in run.jobs if job.split.role != "fold"]
    first_repeat = [job for job in run.jobs if job.split.role == "fold" and job.split.repeat == 0]
    if run.failure or not on_all_patients:
        return []
    return [_scoring(run, job) for job in (on_all_patients[0], *first_repeat)]


def _scoring(run: EntryRun, job: SplitJob) -> _Scoring:
    fitted = job.as_fitted
    on_training = fitted.model_copy(update={"test": fitted.train, "test_sites": fitted.sites})
    frozen = on_training.frozen(job.task.file(WEIGHTS))
    return _Scoring(run.plan.workspace.task(predict, frozen, run.plan.code), fitted.patients)
