"""A bundle keeps what its model said of made-up lesions. Where it says otherwise later, something has changed it."""

from collections.abc import Collection

import numpy as np
from packaging.version import InvalidVersion, Version

from harness.bundles.config import Config, MadeUp
from harness.bundles.saved_model import SavedModel
from harness.errors import EntryFailed, InputError
from harness.events import warn
from harness.execution.step import File
from harness.pipeline.planning.plan import Plan
from harness.pipeline.running.entry_run import EntryRun, run_entries
from harness.pipeline.saved_models.made_up import invent, made_up_run

TOLERANCE = 1e-4
"""Of a probability. Processors differ in the last digits, also in a library that has only single precision."""
NETWORK_TOLERANCE = 0.01
"""In a network or an image filter, such differences add up, and can move a voxel into or out of a mask."""
REPEAT_TOLERANCE = 1e-6
"""Within one job. A model that passed only narrowly would fail the later checks now and then."""


def first_answers(model: SavedModel, plan: Plan, training: Collection[str], weights: File) -> MadeUp | None:
    """For a model that `plan` has just trained on these patients. None if its answers cannot be checked."""
    made_up = invent(plan, training, model.config.inputs)
    run = made_up_run(model, made_up, plan.workspace, weights, [*range(made_up.lesions), *range(made_up.lesions)])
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


def finish_checked(run: EntryRun, model: SavedModel, weights: File) -> None:
    """Carries out a frozen model's run. Raises unless the model still gives the answers that its bundle holds."""
    config, workspace = model.config, run.plan.workspace
    stored = config.made_up
    checks = [made_up_run(model, stored, workspace, weights, range(stored.lesions))] if stored else []
    run_entries([run, *checks], workspace)
    for finished in (run, *checks):
        if finished.failure:
            reason = ". ".join(filter(None, [finished.failure, _advice(config, run.plan)]))
            raise EntryFailed(run.name, reason, finished.failure_log)
    if not stored:
        return
    is_network = "torch" in config.versions or "images" in config.inputs.given or run.plan.manifest.gpu
    for then, now in zip(stored.probabilities, _probabilities(checks[0]), strict=True):
        if abs(then - now) > (NETWORK_TOLERANCE if is_network else TOLERANCE):
            advice = _advice(config, run.plan) or (
                f"No library that the bundle lists has changed. It was made by {config.made_by}; "
                "use that version and the entry's code of that time, or train the model again"
            )
            raise InputError(
                f"{model.bundle.folder}: the model no longer gives the answers that it gave when it was trained: "
                f"a made-up patient gets {now:.4f}, and got {then:.4f}. {advice}"
            )


def _probabilities(run: EntryRun) -> list[float]:
    return [row.probability for row in run.predictions()]


def _advice(config: Config, plan: Plan) -> str | None:
    """How to get back the versions of the training, if any differ from those that the plan's jobs have."""
    installed = {name: version for code in plan.step_codes() for name, version in code.libraries.items()}
    changed = {}
    for name in sorted(installed.keys() & config.versions.keys()):
        trained = _release(config.versions[name])
        if trained and trained != _release(installed[name]):
            changed[name] = trained
    if not changed:
        return None
    differences = ", ".join(f"{name} {trained} (here: {installed[name]})" for name, trained in changed.items())
    steps = []
    if python := changed.pop("python", None):
        steps.append(f"use Python {python}")
    if changed:
        pins = [f'"{name}=={trained}"' for name, trained in changed.items()]
        steps.append(f"run `pip install {' '.join(pins)}`")
    if plan.workspace.is_contained:
        steps.append("add --backend local")
    return f"It was trained with {differences}; {' and '.join(steps)}, or train the model again"


def _release(version: str) -> str | None:
    """Without a build's mark, such as `+cpu`. A stranger's text that is no version must not become a command."""
    try:
        return Version(version).public
    except InvalidVersion:
        return None
