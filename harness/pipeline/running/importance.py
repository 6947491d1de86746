"""Which inputs mattered: what a model says when one input at a time is replaced by its typical value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.events import warn
from harness.execution.group import Workflow
from harness.execution.store import Task
from harness.pipeline.planning.plan import SplitJob
from harness.pipeline.running.entry_run import EntryRun
from harness.results.records import Importance
from harness.stats.delong import placements
from harness.stats.metrics import highest_by_patient, log_odds
from harness.steps.explain import AnswersWithReplacedInputs, FoldToExplain, ModelToExplain, explain_fold, explain_stored
from harness.steps.fit import WEIGHTS
from harness.steps.typical import Typical


class _FoldTest(NamedTuple):
    """A fold's fit, and the task that asks its model again with each input replaced."""

    job: SplitJob
    task: Task[FoldToExplain, AnswersWithReplacedInputs]


class _Effect(NamedTuple):
    """What replacing one input does to the held-out patients of one fold."""

    probability_change: float
    """The mean absolute change of the patients' probabilities."""
    auc_loss: float


def workflow(run: EntryRun) -> Workflow:
    """Measures the importance of a fitted entry's inputs.

    An entry that cannot take a changed sample keeps its row, and is only left out of the table of importance.
    """
    group = run.group("Testing which inputs matter", [test.task for test in _fold_tests(run)])
    failures = yield [group]
    if failure := failures.get(group):
        warn(f"The importance of {run.name}'s inputs could not be measured (log: {failure.log})")


def held_out_importance(run: EntryRun) -> list[Importance]:
    """Gives each input's mean effect over the folds of the first repeat, the most important first.

    The list is empty unless the effects have been measured.
    """
    tests = _fold_tests(run)
    if not all(test.task.done for test in tests):
        return []
    effects_by_input: dict[str, list[_Effect]] = {}
    for test in tests:
        for name, effect in _effects_in_fold(test):
            effects_by_input.setdefault(name, []).append(effect)

    def total_change(name: str) -> float:
        return sum(effect.probability_change for effect in effects_by_input[name])

    importances = []
    for name in sorted(effects_by_input, key=lambda name: -total_change(name)):
        effects = effects_by_input[name]
        mean_change, mean_auc_loss = np.mean(effects, axis=0).tolist()
        importances.append(Importance(name, len(effects), mean_change, mean_auc_loss))
    return importances


def contributions(run: EntryRun, typical: Typical | None) -> list[dict[str, float]]:
    """For each lesion that a saved model has scored: the log odds that each input adds, against its typical value."""
    (job,) = run.jobs
    if not _has_replaceable_inputs(run):
        return [{} for _ in job.held_out]
    replaced = _probabilities_with_inputs_replaced(run, job, typical)
    unchanged, *changed = log_odds(np.array([_probabilities(job), *replaced.values()]))
    added_by_input = {name: unchanged - without_input for name, without_input in zip(replaced, changed, strict=True)}
    return [{name: float(added[index]) for name, added in added_by_input.items()} for index in range(len(unchanged))]


def _probabilities_with_inputs_replaced(
    run: EntryRun, job: SplitJob, typical: Typical | None
) -> dict[str, list[float]]:
    """Runs a saved model once for each input. Where that is not possible, it warns and returns nothing."""
    plan = run.plan
    model = ModelToExplain(**dict(job.task.step_input), clinical=list(plan.inputs.clinical), typical=typical)
    task = plan.workspace.task(explain_stored, model, plan.code)
    failures = plan.workspace.run([run.group("Explaining", [task])])
    probabilities = {} if failures else task.result.probabilities
    if not probabilities and typical is None:
        warn("This bundle is too old to give each input's contribution; train it again for that.")
    for failure in failures.values():
        warn(f"The inputs' contributions could not be computed (log: {failure.log})")
    return probabilities


def _effects_in_fold(test: _FoldTest) -> Iterator[tuple[str, _Effect]]:
    """Gives each input's name with its effect. A patient's probability is the highest among their lesions."""
    held_out = test.job.held_out
    replaced = test.task.result.probabilities
    by_unit = np.array([[unit.label for unit in held_out], _probabilities(test.job), *replaced.values()])
    labels, unchanged, *changed = highest_by_patient([unit.patient for unit in held_out], by_unit)
    for name, without_input in zip(replaced, changed, strict=True):
        probability_change = np.abs(without_input - unchanged).mean()
        auc_loss = placements(labels, unchanged).auc - placements(labels, without_input).auc
        yield name, _Effect(probability_change, auc_loss)


def _fold_tests(run: EntryRun) -> list[_FoldTest]:
    """Plans a test for each fold of the first repeat."""
    if run.failure or not _has_replaceable_inputs(run):
        return []
    tests = []
    for job in run.first_repeat_folds:
        model = FoldToExplain(**dict(job.fitted_data), weights=job.task.file(WEIGHTS), selected=_selected_features(job))
        tests.append(_FoldTest(job, run.plan.workspace.task(explain_fold, model, run.plan.code)))
    return tests


def _selected_features(job: SplitJob) -> list[str] | None:
    """The features that the fit says it uses, if it has recorded a list of them."""
    recorded = job.task.result.records.get("selected_features")
    if not isinstance(recorded, list):
        return None
    return [str(name) for name in recorded]


def _has_replaceable_inputs(run: EntryRun) -> bool:
    """Whether the entry gets radiomics or clinical columns, and is not a network. No other inputs are replaced."""
    has_columns = bool(run.plan.inputs.given & {"radiomics", "clinical"})
    return has_columns and not run.plan.manifest.gpu


def _probabilities(job: SplitJob) -> list[float]:
    return [answer.probability for answer in job.result.answers]
