"""The `predict` and `evaluate` commands: a frozen model on new patients."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.cohort.benchmark import Benchmark
from harness.console import count, say, some_of
from harness.doubts import Doubt, count_doubts
from harness.errors import InputError
from harness.execution.placement import Placement
from harness.execution.store import Input
from harness.files import write_csv
from harness.hub.bundle import WEIGHTS
from harness.pipeline import explain
from harness.pipeline.attempt import Attempt
from harness.pipeline.benchmarks import check_output_table, data_folder, read_benchmark
from harness.pipeline.cases import trained_on
from harness.pipeline.extraction import Extractions
from harness.pipeline.frozen import FrozenModel
from harness.pipeline.intake import Purpose, take_in
from harness.pipeline.plan import Plan
from harness.pipeline.predictions import gather, segmentation
from harness.pipeline.staging import Staged
from harness.pipeline.training_ranges import OTHER_UNITS
from harness.pipeline.workbench import Workbench
from harness.report import evaluation

SYNTHETIC_NOTE = "synthetic weights: not for real patients"
SYNTHETIC_DATA = "synthetic data"
NO_VALUE = "empty, or a category that the model never met"


@dataclass(frozen=True)
class Request:
    model: FrozenModel
    benchmark: str | Path
    placement: Placement
    data: Path | None = None
    allow_synthetic: bool = False
    accept: Sequence[str] = ()
    """The columns and images that may lie far from the training values."""

    def read_benchmark(self) -> Benchmark:
        spec = self.model.fit_benchmark(read_benchmark(self.benchmark), allow_synthetic=self.allow_synthetic)
        return spec.model_copy(update={"accept": [*spec.accept, *(f"{OTHER_UNITS.name}: {c}" for c in self.accept)]})

    def stage(self, spec: Benchmark, purpose: Purpose) -> Staged:
        bench = Workbench.open(Path("runs") / spec.name, self.placement)
        return take_in(spec, data_folder(self.benchmark, self.data, bench), bench, purpose, self.model)


def predict(request: Request, out: Path, explain_in: Path | None = None) -> Staged:
    if explain_in:
        explain.check_target(explain_in, out)
    staged = request.stage(request.model.narrowed(request.read_benchmark()), "predict")
    check_output_table(out, staged.cohort, request.benchmark)
    attempt = _score(request.model, staged)
    found = gather(attempt.folds)
    standing = [SYNTHETIC_NOTE] if request.model.config.training.synthetic else []
    gaps, notes = request.model.gaps(staged.cohort), {}
    doubts: dict[str | None, list[Doubt]] = {}
    for doubt in staged.cohort.doubts:
        doubts.setdefault(doubt.patient, []).append(replace(doubt, patient=None))
    for_all = [*standing, *_training_doubts(request.model), *map(str, count_doubts(doubts.get(None, ())))]
    for patient in staged.cohort.patients:
        lacking = [column for column, who in gaps.items() if patient in who]
        own = [flag for flag, who in found.flagged.items() if patient in who]
        own += map(str, count_doubts(doubts.get(patient, ())))
        notes[patient] = "; ".join([*for_all, *own, *([f"{NO_VALUE}: {some_of(lacking)}"] if lacking else [])])
    if gaps:
        say(f"Note: {_describe(gaps)}.", "yellow")
    columns = ["patient", "probability", "note"] if any(notes.values()) else ["patient", "probability"]
    out.parent.mkdir(parents=True, exist_ok=True)
    write_csv(out, columns, ((p, found.probabilities[p], note)[: len(columns)] for p, note in notes.items()))
    if explain_in:
        explain.write(explain_in, attempt, standing + [SYNTHETIC_DATA] * staged.cohort.benchmark.synthetic)
    return staged


def evaluate(request: Request, out: Path, *, allow_equal_rows: bool = False) -> dict[str, Any]:
    config, spec = request.model.config, request.read_benchmark()
    evaluation.check_target(out, config.name, config.checksums[WEIGHTS], spec.name)
    staged = request.stage(spec, "evaluate")
    notes = _refuse_training_cases(request.model, staged, allow_equal_rows)
    if config.training.synthetic:
        notes.insert(0, SYNTHETIC_NOTE)
    notes += _training_doubts(request.model)
    if config.training.outcome != spec.outcome:
        notes.append(f"the model was trained for another outcome: {config.training.outcome}")
    if gaps := request.model.gaps(staged.cohort):
        notes.append(_describe(gaps))
    attempt = _score(request.model, staged)
    found = gather(attempt.folds)
    cohort: dict[str, Any] = {"benchmark": spec.name, "outcome": spec.outcome, "synthetic": spec.synthetic}
    row = {
        "name": config.name,
        "status": "ok",
        "backend": attempt.folds[0].task.result()["backend"],
        "trained_on": config.training.model_dump(),
        "weights_sha256": config.checksums[WEIGHTS],
        "notes": notes,
        "flags": found.flag_counts(staged.cohort),
        "segmentation": segmentation(attempt),
    }
    cohort |= {"exclusions": staged.cohort.exclusions}
    cohort |= {"doubts": [counted.model_dump() for counted in count_doubts(staged.cohort.doubts)]}
    return evaluation.write(out, cohort, row, staged.cohort.labels, found.probabilities)


def _training_doubts(model: FrozenModel) -> list[str]:
    """Those that concern every prediction: what was accepted, and what is doubtful about a column or the cohort."""
    return [f"in training, {own}" for own in model.config.training.doubts if own.accepted or not own.patients]


def _describe(gaps: Mapping[str, Collection[str]]) -> str:
    worst = sorted(gaps, key=lambda column: -len(gaps[column]))
    return f"{NO_VALUE}: " + some_of([f"{column} ({count(len(gaps[column]), 'patient')})" for column in worst])


def _score(model: FrozenModel, staged: Staged) -> Attempt:
    say(staged.bench.describe())
    plan = Plan(model.recipe(staged.cohort.benchmark), Extractions(staged), trains=False)
    for name, checksum in plan.pretrained_checksums().items():
        if model.config.checksums.get(name) != checksum:
            raise InputError(
                f"{name} in {model.entry.name}'s entry.toml is not the file these weights were trained with"
            )
    kept = staged.bench.store.keep("weights", model.config.checksums[WEIGHTS], {WEIGHTS: model.bundle.weights})
    attempt = Attempt(plan, [plan.predict(Input(kept.path / WEIGHTS, kept.identity), staged.cohort.patients)])
    attempt.finish_alone()
    return attempt


def _refuse_training_cases(model: FrozenModel, staged: Staged, allow_equal_rows: bool) -> list[str]:
    """Returns what the results must say about this check."""
    config, where = model.config, staged.cohort.where
    same_scan, same_values = trained_on(staged, config.cases, config.inputs, salt=config.checksums[WEIGHTS])
    problems = [f"{where(lesion)}: the model was trained on this scan; remove the patient" for lesion in same_scan]
    if not allow_equal_rows:
        if config.cases.rows is None:
            problems.append(
                "this bundle cannot check that none of these patients was in its training, for its fingerprints "
                "were not uploaded; if you know that none was, add --allow-equal-rows"
            )
        problems += [
            f"{where(lesion)}: the model was trained on a patient with these very values; remove the row, "
            "or add --allow-equal-rows if it is another person"
            for lesion in same_values
        ]
    if problems:
        raise InputError(problems)
    if config.cases.rows is None:
        return ["overlap with the training patients was not checked: the bundle has no fingerprints of its rows"]
    return [f"{count(len(same_values), 'row')} equal to a training row, accepted by the user"] if same_values else []
