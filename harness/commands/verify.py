"""The `verify` command: the checks that every entry must pass."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.cohort.splits import benchmark_splits
from harness.commands.toy_cohort import stage_toy_cohort
from harness.entries import Entry, select_entries
from harness.errors import EntryFailed
from harness.events import report_failure
from harness.execution.options import RunOptions
from harness.execution.step import File
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running.entry_run import EntryRun
from harness.results.predictions import Scores
from harness.steps.fit import WEIGHTS
from harness.steps.synthetic import TOY_PATIENTS

PROBABILITY_TOLERANCE = 1e-6
MIN_CARD_WORDS = 20
MAX_CHANCE_AUC = 0.87
"""The limit for the AUC on shuffled labels. With 12 patients of each class, chance exceeds it about once in 1000."""
ANSWERED_EVERY_PATIENT = f"gave a probability for each of {TOY_PATIENTS} synthetic patients"


@dataclass(frozen=True)
class Check:
    """One of the checks of `verify`: its `name`, whether it `passed`, and what was measured in `detail`."""

    name: str
    passed: bool
    detail: str


def verify(
    name: str | Path, *, in_process: bool = False, backend: str = "local", working_folder: str | Path = "."
) -> list[Check]:
    """Checks an entry, by its name or folder, on a small synthetic cohort.

    A broken manifest raises `InputError`. With `in_process`, a debugger works, and the entry's own errors are raised.
    """
    (entry,) = select_entries([str(name)], working_folder=Path(working_folder))
    checks = [Check("manifest", True, "entry.toml is valid"), _check_card(entry)]
    options = RunOptions("local", jobs=1, in_process=True) if in_process else RunOptions(backend)
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Store(Path(scratch) / "cache"), options)
        staged = stage_toy_cohort(entry, workspace)
        recipe = Recipe.for_training(entry, "verify", staged.cohort.benchmark)
        try:
            checks.extend(_checks_on_the_processor(recipe, staged))
            checks.extend(_checks_on_the_gpu(recipe, staged))
        except EntryFailed as failure:
            if failure.log:  # It will be deleted with the scratch folder.
                report_failure(failure.log.read_text(errors="replace"))
            checks.append(Check("runs", False, f"{failure.reason}; --in-process lets a debugger in"))
    return checks


def _check_card(entry: Entry) -> Check:
    card = entry.folder / "README.md"
    text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
    words = len(text.split())
    return Check("model card", words >= MIN_CARD_WORDS, f"README.md has {words} words ({MIN_CARD_WORDS} are needed)")


def _checks_on_the_processor(recipe: Recipe, staged: StagedCohort) -> Iterator[Check]:
    """Checks that the entry runs, repeats its answers (also from saved weights), and cannot predict shuffled labels.

    Predictions are compared on the processor alone. On a GPU, the gradients of pooling and interpolation are summed
    in any order, and training magnifies the last digits. A tolerance for that would also let a forgotten seed pass.
    """
    recipe = replace(recipe, manifest=recipe.manifest.model_copy(update={"gpu": False}))
    plan = _plan(recipe, staged)
    splits = benchmark_splits(staged.cohort)
    first_run = EntryRun(plan, splits)
    scores = _run_and_score(first_run)
    yield Check("runs", True, ANSWERED_EVERY_PATIENT)

    # Under another repeat's number the same patients are fitted again, and not taken from the cache.
    first_fold_again = replace(splits[0], repeat=1)
    refitted = _run_and_score(EntryRun(plan, [first_fold_again]))
    yield _check_first_fold("determinism", refitted, scores, when="between two fits", advice="draw from context.seed")

    first_fit = first_run.jobs[0]
    with_chosen_settings = replace(recipe, manifest=recipe.manifest.with_settings(first_fit.chosen_settings))
    from_weights = _plan(with_chosen_settings, staged, first_fit.task.file(WEIGHTS))
    reloaded = _run_and_score(EntryRun(from_weights, splits[:1]))
    advice = "return all that the predictor needs from fit"
    yield _check_first_fold("weight round trip", reloaded, scores, when="with saved weights alone", advice=advice)

    yield _check_at_chance("chance on shuffled labels", scores)


def _checks_on_the_gpu(recipe: Recipe, staged: StagedCohort) -> Iterator[Check]:
    """Checks that the entry runs on the GPU and cannot predict shuffled labels there, if it would use a GPU here."""
    plan = _plan(recipe, staged)
    if plan.uses_gpu:
        scores = _run_and_score(EntryRun(plan, benchmark_splits(staged.cohort)))
        yield Check("runs on the GPU", True, ANSWERED_EVERY_PATIENT)
        yield _check_at_chance("chance on the GPU", scores)


def _plan(recipe: Recipe, staged: StagedCohort, weights: File | None = None) -> Plan:
    plan = Plan(recipe, staged, weights)
    if staged.workspace.options.in_process:  # Breakpoints are set in the user's files, not in the cache's copy.
        users_folder = File(path=recipe.entry.folder, identity=recipe.entry.code_digest, outside_store=True)
        plan.method = plan.method.model_copy(update={"folder": users_folder})
    return plan


def _run_and_score(entry_run: EntryRun) -> Scores:
    entry_run.run_or_raise()
    return Scores.from_rows(entry_run.predictions())


def _check_at_chance(name: str, scores: Scores) -> Check:
    auc = scores.placements().auc
    return Check(name, auc < MAX_CHANCE_AUC, f"AUC {auc:.2f} (must be under {MAX_CHANCE_AUC})")


def _check_first_fold(name: str, first_fold: Scores, all_folds: Scores, *, when: str, advice: str) -> Check:
    """Passes if `first_fold` repeats the probabilities that `all_folds` has for those patients."""
    expected = all_folds.probabilities[all_folds.folds == 0]
    largest_difference = float(np.abs(first_fold.probabilities - expected).max())
    detail = f"predictions differ by {largest_difference:.2g} {when}"
    if largest_difference <= PROBABILITY_TOLERANCE:
        return Check(name, True, detail)
    return Check(name, False, f"{detail}; {advice}")
