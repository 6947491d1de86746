"""A bundle keeps its model's answers to made-up lesions. If they differ later, something has changed the model."""

from collections.abc import Collection

import numpy as np
from packaging.version import InvalidVersion, Version

from harness.bundles.config import BundleConfig, MadeUpAnswers
from harness.bundles.saved_model import SavedModel
from harness.errors import EntryFailed, InputError
from harness.events import warn
from harness.execution.step import File
from harness.pipeline.planning.plan import Plan
from harness.pipeline.running.entry_run import EntryRun, run_entries
from harness.pipeline.saved_models.made_up import made_up_run
from harness.pipeline.saved_models.made_up_values import invent_lesions
from harness.problems import Problem

TOLERANCE = 1e-4
"""How far a probability may differ from the stored one.

Different processors give different last digits, and a library may compute in single precision.
"""
NETWORK_TOLERANCE = 0.01
"""The tolerance for a model that may be a network.

In a network or an image filter, rounding differences add up, and can move a voxel into or out of a mask.
"""
REPEAT_TOLERANCE = 1e-6
"""How far two answers for the same lesion may differ within one job.

It is far below `TOLERANCE`, since a model that only just met that would fail the later checks now and then.
"""

CHANGED_ANSWERS = "changed answers"


def record_answers(model: SavedModel, plan: Plan, training: Collection[str], weights: File) -> MadeUpAnswers | None:
    """Invents lesions like the `training` patients, and adds the answers of the model that `plan` has just trained.

    Each lesion is asked about twice. If the model fails or gives two answers, this warns and returns None.
    """
    made_up = invent_lesions(plan, training, model.config.inputs)
    positions = range(made_up.lesions)
    run = made_up_run(model, made_up, plan.workspace, weights, [*positions, *positions])
    run_entries([run], plan.workspace)
    if run.failure:
        cause = f"The model cannot predict for made-up patients (log: {run.failure_log})"
    else:
        first_time, second_time = np.reshape(_probabilities(run), (2, made_up.lesions))
        if np.abs(first_time - second_time).max() <= REPEAT_TOLERANCE:
            return made_up.model_copy(update={"probabilities": first_time.tolist()})
        cause = "The model gives one made-up patient two different answers"
    warn(f"{cause}, so the bundle cannot check whether another version of a library changes its answers.")
    return None


def run_and_check_answers(run: EntryRun, model: SavedModel, weights: File) -> None:
    """Runs a saved model's predictions, and raises unless it also still gives the answers that its bundle holds."""
    workspace = run.plan.workspace
    stored = model.config.made_up
    if stored is None:
        _run_or_raise([run], model.config)
        return
    check = made_up_run(model, stored, workspace, weights, range(stored.lesions))
    _run_or_raise([run, check], model.config)

    tolerance = NETWORK_TOLERANCE if _may_be_a_network(model.config, run.plan) else TOLERANCE
    for stored_answer, new_answer in zip(stored.probabilities, _probabilities(check), strict=True):
        if abs(stored_answer - new_answer) > tolerance:
            raise InputError(_changed_answer_problem(model, run.plan, stored_answer, new_answer))


def _run_or_raise(runs: list[EntryRun], config: BundleConfig) -> None:
    """Runs all `runs` together. If any of them fails, it raises `EntryFailed` with the name of the first run."""
    main_run = runs[0]
    run_entries(runs, main_run.plan.workspace)
    for run in runs:
        if run.failure:
            advice = _version_advice(config, main_run.plan)
            reason = f"{run.failure}. {advice}" if advice else run.failure
            raise EntryFailed(main_run.name, reason, run.failure_log)


def _may_be_a_network(config: BundleConfig, plan: Plan) -> bool:
    return "torch" in config.versions or "images" in config.inputs.given or plan.manifest.gpu


def _probabilities(run: EntryRun) -> list[float]:
    return [row.probability for row in run.predictions()]


def _changed_answer_problem(model: SavedModel, plan: Plan, stored_answer: float, new_answer: float) -> Problem:
    advice = _version_advice(model.config, plan)
    if advice is None:
        advice = (
            f"No library that the bundle lists has changed. It was made by {model.config.made_by}; "
            "use that version and the entry's code of that time, or train the model again"
        )
    message = (
        f"{model.bundle.folder}: the model no longer gives the answers that it gave when it was trained: "
        f"a made-up patient gets {new_answer:.4f}, and got {stored_answer:.4f}. {advice}"
    )
    return Problem(CHANGED_ANSWERS, message, file=model.bundle.folder)


def _version_advice(config: BundleConfig, plan: Plan) -> str | None:
    """Says how to get back the libraries of the training. None if the plan's jobs have the same versions."""
    installed: dict[str, str] = {}
    for dependencies in plan.step_dependencies():
        installed |= dependencies.libraries
    trained_with = {}
    for name in sorted(installed.keys() & config.versions.keys()):
        trained_version = _public_version(config.versions[name])
        if trained_version and trained_version != _public_version(installed[name]):
            trained_with[name] = trained_version
    if not trained_with:
        return None

    differences = [f"{name} {version} (here: {installed[name]})" for name, version in trained_with.items()]
    pins = [f'"{name}=={version}"' for name, version in trained_with.items() if name != "python"]
    steps = []
    if "python" in trained_with:
        steps.append(f"use Python {trained_with['python']}")
    if pins:
        steps.append(f"run `pip install {' '.join(pins)}`")
    if plan.workspace.is_contained:
        steps.append("add --backend local")
    return f"It was trained with {', '.join(differences)}; {' and '.join(steps)}, or train the model again"


def _public_version(version: str) -> str | None:
    """Gives a version without its local suffix: "2.1.0" for "2.1.0+cpu".

    Text that is no version gives None: it may come from a stranger's bundle, and must not end up in a command.
    """
    try:
        return Version(version).public
    except InvalidVersion:
        return None
