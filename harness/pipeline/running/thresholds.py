"""Lets fitted models score their own training patients. These scores are needed to set a threshold for new patients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.events import warn
from harness.execution.group import Workflow
from harness.execution.store import Task
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import SplitJob
from harness.pipeline.running.entry_run import EntryRun
from harness.stats.carry_over import ScoreScale, TrainingScores
from harness.stats.metrics import highest_by_patient
from harness.steps.fit import WEIGHTS, Predicted, predict
from harness.steps.split_data import SavedModelData


class _Scoring(NamedTuple):
    """The task in which one fitted model predicts the samples that it was trained on."""

    task: Task[SavedModelData, Predicted]
    patients: Sequence[int]
    """For each sample, the index of its patient."""

    def probabilities(self) -> np.ndarray:
        """Gives one probability for each patient: the highest among their lesions."""
        by_sample = np.array([answer.probability for answer in self.task.result.answers])
        return highest_by_patient(self.patients, by_sample)


def workflow(run: EntryRun) -> Workflow:
    """Scores the training patients, if the run has a model for new patients. A run that fails here keeps its row."""
    group = run.group("Setting the threshold", [scoring.task for scoring in _scorings(run)])
    failures = yield [group]
    if failure := failures.get(group):
        warn(
            f"{run.name} could not score its own training patients, so its threshold is that of the folds' models "
            f"(log: {failure.log})",
        )


def measure(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    """Runs the `workflow` of each of these fitted entries, and waits for them."""
    workspace.run_workflows([workflow(run) for run in runs])


def training_scores(run: EntryRun) -> TrainingScores | None:
    """Gives what the run's models said of their training patients, or None unless that has been measured."""
    scorings = _scorings(run)
    if not scorings or not all(scoring.task.done for scoring in scorings):
        return None
    saved_model, *fold_models = scorings
    fold_scales = [ScoreScale.from_probabilities(scoring.probabilities()) for scoring in fold_models]
    return TrainingScores(fold_scales, sorted(saved_model.probabilities().tolist()))


def _scorings(run: EntryRun) -> list[_Scoring]:
    """Plans a scoring for each model: first the one meant for new patients, then those of the first repeat's folds."""
    on_all_patients = [job for job in run.jobs if job.split.role != "fold"]
    if run.failure or not on_all_patients:
        return []
    return [_scoring(run, job) for job in (on_all_patients[0], *run.first_repeat_folds)]


def _scoring(run: EntryRun, job: SplitJob) -> _Scoring:
    split_data = job.fitted_data
    tested_on_training = split_data.model_copy(update={"test": split_data.train, "test_sites": split_data.sites})
    saved_model_data = tested_on_training.with_weights(job.task.file(WEIGHTS))
    return _Scoring(run.plan.workspace.task(predict, saved_model_data, run.plan.code), split_data.patients)
