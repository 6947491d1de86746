"""The `verify` command: the checks that every entry must pass."""

import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.cohort.folds import assign_folds
from harness.console import without_live_display
from harness.entries import Entry, select_entries
from harness.errors import EntryFailed
from harness.execution.backend import Backend
from harness.execution.group import Group
from harness.execution.hardware import Capacity, capacity
from harness.execution.in_process import InProcessBackend
from harness.execution.placement import Placement
from harness.execution.scheduler import Scheduler
from harness.execution.store import Input, Store, Task
from harness.execution.venue import Venue
from harness.files import write_csv
from harness.pipeline.attempt import Attempt
from harness.pipeline.extraction import Extractions
from harness.pipeline.intake import take_in
from harness.pipeline.plan import Plan
from harness.pipeline.predictions import gather
from harness.pipeline.recipe import Recipe
from harness.pipeline.staging import Staged
from harness.pipeline.workbench import Workbench
from harness.stats.auc import cross_validated_auc, fold_placements

PATIENTS = 24
TOLERANCE = 1e-6
MIN_CARD_WORDS = 20
# With 12 patients of each class, one honest entry in a thousand or so goes beyond this.
MAX_CHANCE_AUC = 0.87


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


class _DebugBench(Workbench):
    def backend(self, entry: Path | None = None) -> Backend:
        return InProcessBackend()

    def run_here(self, title: str, tasks: Iterable[Task]) -> None:
        self.scheduler.run([Group(title, list(tasks), InProcessBackend())])


def verify(name: str, *, in_process: bool = False, backend: str = "local") -> list[Check]:
    """A broken manifest raises InputError. In process, the entry's own errors are raised too."""
    (entry,) = select_entries([name])
    checks = [Check("manifest", True, "entry.toml is valid"), _card(entry)]
    with tempfile.TemporaryDirectory() as scratch, without_live_display():
        store, room = Store(Path(scratch) / "cache"), Capacity(1, 1) if in_process else capacity()
        venue = Venue(Placement("local" if in_process else backend), store, room)
        bench = (_DebugBench if in_process else Workbench)(Scheduler(store, room), venue)
        staged = _toy_cohort(entry, bench)
        plan = Plan(Recipe.of(entry, "verify", staged.cohort.benchmark), Extractions(staged))
        if in_process:  # Breakpoints are set in the user's files, not in the store's copy.
            plan.files["entry"] = Input(entry.folder, entry.code_digest, outside_store=True)
        try:
            checks += _behaviour(plan)
        except EntryFailed as failure:
            if failure.log:  # It goes with the scratch folder.
                print(failure.log.read_text(errors="replace"), file=sys.stderr)
            checks.append(Check("runs", False, f"{failure.reason}; --in-process lets a debugger in"))
    return checks


def _card(entry: Entry) -> Check:
    card = entry.folder / "README.md"
    words = len(card.read_text(encoding="utf-8", errors="replace").split()) if card.is_file() else 0
    return Check("model card", words >= MIN_CARD_WORDS, f"README.md has {words} words ({MIN_CARD_WORDS} are needed)")


def _toy_cohort(entry: Entry, bench: Workbench) -> Staged:
    """One image, and labels shuffled so that nothing predicts them."""
    scans = bench.task("toy", {"patients": PATIENTS}, {})
    bench.run_here("Generating a synthetic cohort", [scans])
    rng = np.random.default_rng(0)
    rows = [
        (i, label, f"scan-{i}.mha", f"mask-{i}.mha", rng.integers(40, 80), rng.choice(["f", "m"]), rng.lognormal(3, 2))
        for i, label in enumerate(rng.permutation(PATIENTS) % 2)
    ]
    write_csv(scans.folder / "cohort.csv", ["patient", "label", "scan", "mask", "age", "sex", "afp"], rows)
    params = entry.radiomics_params
    image = next(iter(entry.manifest("verify").images), "ct_arterial" if "ct" in params else next(iter(params)))
    benchmark = Benchmark.model_validate(
        {"name": "verify", "table": "cohort.csv", "patient": "patient", "mask": "mask", "folds": 2, "synthetic": True}
        | {"clinical": ["age", "sex", "afp"], "label": {"column": "label"}, "images": {image: "scan"}}
    )
    return take_in(benchmark, scans.folder, bench, "cross-validate")


def _behaviour(plan: Plan) -> Iterator[Check]:
    cohort = plan.staged.cohort
    fold_of = assign_folds(cohort)
    held_out = {patient for patient, fold in fold_of.items() if fold == 0}
    folds = plan.folds(fold_of)
    again = plan.fit("again", fold_of.keys() - held_out, held_out, repeat=1)
    Attempt(plan, [*folds, again]).finish_alone()
    scores = gather(folds).probabilities
    yield Check("runs", True, f"gave a probability for each of {PATIENTS} synthetic patients")
    yield _same("determinism", "between two fits", gather([again]).probabilities, scores, "draw from context.seed")

    frozen = plan.predict(folds[0].task.output("weights.safetensors"), held_out)
    Attempt(plan, [frozen]).finish_alone()
    remedy = "return all that the predictor needs from fit"
    yield _same("weight round trip", "with saved weights alone", gather([frozen]).probabilities, scores, remedy)

    labels, values, numbers = (np.array([by[p] for p in fold_of]) for by in (cohort.labels, scores, fold_of))
    auc = cross_validated_auc(fold_placements(labels, values, numbers)).value
    yield Check("chance on shuffled labels", auc < MAX_CHANCE_AUC, f"AUC {auc:.2f} (must be under {MAX_CHANCE_AUC})")


def _same(name: str, when: str, found: Mapping[str, float], expected: Mapping[str, float], remedy: str) -> Check:
    gap = max(abs(value - expected[patient]) for patient, value in found.items())
    return Check(name, gap <= TOLERANCE, f"predictions differ by {gap:.2g} {when}" + f"; {remedy}" * (gap > TOLERANCE))
