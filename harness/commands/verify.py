"""The `verify` command: the checks that every entry must pass."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.cohort.splits import benchmark_splits
from harness.entries import Entry, select_entries
from harness.errors import EntryFailed
from harness.events import report_failure
from harness.execution.options import RunOptions
from harness.execution.step import File, Values
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.files import csv_text, write_file
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.entry_run import EntryRun
from harness.results.predictions import Scores
from harness.steps.fit import WEIGHTS
from harness.steps.synthetic import TOY_PATIENTS, toy_scans

TOLERANCE = 1e-6
MIN_CARD_WORDS = 20
# With 12 patients of each class, one honest entry in a thousand or so goes beyond this.
MAX_CHANCE_AUC = 0.87


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def verify(name: str | Path, *, in_process: bool = False, backend: str = "local") -> list[Check]:
    """Checks an entry, by its name or folder, on a small synthetic cohort. A check has `name`, `passed` and `detail`.

    A broken manifest raises `InputError`. With `in_process`, a debugger works, and the entry's own errors are raised.
    """
    (entry,) = select_entries([str(name)])
    checks = [Check("manifest", True, "entry.toml is valid"), _card(entry)]
    with tempfile.TemporaryDirectory() as scratch:
        options = RunOptions("local", jobs=1, in_process=True) if in_process else RunOptions(backend)
        staged = _toy_cohort(entry, Workspace(Store(Path(scratch) / "cache"), options))
        try:
            checks += _behaviour(Recipe.of(entry, "verify", staged.cohort.benchmark), staged)
        except EntryFailed as failure:
            if failure.log:  # It goes with the scratch folder.
                report_failure(failure.log.read_text(errors="replace"))
            checks.append(Check("runs", False, f"{failure.reason}; --in-process lets a debugger in"))
    return checks


def _card(entry: Entry) -> Check:
    card = entry.folder / "README.md"
    words = len(card.read_text(encoding="utf-8", errors="replace").split()) if card.is_file() else 0
    return Check("model card", words >= MIN_CARD_WORDS, f"README.md has {words} words ({MIN_CARD_WORDS} are needed)")


def _toy_cohort(entry: Entry, workspace: Workspace) -> StagedCohort:
    """One image, and labels shuffled so that nothing predicts them."""
    scans = workspace.task(toy_scans, Values())
    workspace.require("Generating a synthetic cohort", [scans])
    rng = np.random.default_rng(0)
    rows = [
        (i, label, f"scan-{i}.mha", f"mask-{i}.mha", rng.integers(40, 80), rng.choice(["f", "m"]), rng.lognormal(3, 2))
        for i, label in enumerate(rng.permutation(TOY_PATIENTS) % 2)
    ]
    write_file(scans.folder / "cohort.csv", csv_text(["patient", "label", "scan", "mask", "age", "sex", "afp"], rows))
    params = entry.radiomics_params
    image = next(iter(entry.manifest("verify").images), "ct_arterial" if "ct" in params else next(iter(params)))
    benchmark = Benchmark.model_validate(
        {"name": "verify", "table": "cohort.csv", "patient": "patient", "mask": "mask", "folds": 2, "synthetic": True}
        | {"clinical": ["age", "sex", "afp"], "label": {"column": "label"}, "images": {image: "scan"}}
    )
    return load_checked_cohort(BenchmarkFile(Path(), benchmark, scans.folder), workspace, "cross-validate")


def _plan(recipe: Recipe, staged: StagedCohort, weights: File | None = None) -> Plan:
    plan = Plan(recipe, staged, weights)
    if staged.workspace.options.in_process:  # Breakpoints are set in the user's files, not in the store's copy.
        folder = File(path=recipe.entry.folder, identity=recipe.entry.code_digest, outside_store=True)
        plan.method = plan.method.model_copy(update={"folder": folder})
    return plan


def _behaviour(recipe: Recipe, staged: StagedCohort) -> Iterator[Check]:
    """Predictions are compared on the processor alone.

    On a GPU, the gradients of pooling and interpolation are summed in any order, and training magnifies the last
    digits. A tolerance that allowed for this would also let a forgotten seed pass.
    """
    on_processor = replace(recipe, manifest=recipe.manifest.model_copy(update={"gpu": False}))
    yield from _on_the_processor(on_processor, staged)
    if (plan := _plan(recipe, staged)).uses_gpu:
        scores = _scores(EntryRun(plan, benchmark_splits(staged.cohort)))
        yield Check("runs on the GPU", True, f"gave a probability for each of {TOY_PATIENTS} synthetic patients")
        yield _at_chance("chance on the GPU", scores)


def _on_the_processor(recipe: Recipe, staged: StagedCohort) -> Iterator[Check]:
    splits, plan = benchmark_splits(staged.cohort), _plan(recipe, staged)
    scores = _scores(run := EntryRun(plan, splits))
    yield Check("runs", True, f"gave a probability for each of {TOY_PATIENTS} synthetic patients")
    again = _scores(EntryRun(plan, [replace(splits[0], repeat=1)]))
    yield _same("determinism", "between two fits", again, scores, "draw from context.seed")
    as_chosen = replace(recipe, manifest=recipe.manifest.with_settings(run.jobs[0].chosen))
    frozen, remedy = (
        _plan(as_chosen, staged, run.jobs[0].task.file(WEIGHTS)),
        "return all that the predictor needs from fit",
    )
    yield _same("weight round trip", "with saved weights alone", _scores(EntryRun(frozen, splits[:1])), scores, remedy)
    yield _at_chance("chance on shuffled labels", scores)


def _at_chance(name: str, scores: Scores) -> Check:
    auc = scores.placed().auc
    return Check(name, auc < MAX_CHANCE_AUC, f"AUC {auc:.2f} (must be under {MAX_CHANCE_AUC})")


def _scores(run: EntryRun) -> Scores:
    run.finish_alone()
    return Scores.of(run.predictions())


def _same(name: str, when: str, first_fold: Scores, expected: Scores, remedy: str) -> Check:
    gap = float(np.abs(first_fold.probabilities - expected.probabilities[expected.folds == 0]).max())
    return Check(name, gap <= TOLERANCE, f"predictions differ by {gap:.2g} {when}" + f"; {remedy}" * (gap > TOLERANCE))
