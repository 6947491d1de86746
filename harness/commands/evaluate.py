"""The `evaluate` command: frozen models, and the benchmark's scores, on an external cohort with labels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import version
from harness.bundles.bundle import WEIGHTS
from harness.cohort.splits import external_split
from harness.commands.predict import Request, describe_gaps
from harness.doubts import count_doubts
from harness.errors import InputError
from harness.events import activity
from harness.files import csv_text, json_text, read_json
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running import records
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.scores import score_records
from harness.pipeline.saved_models.overlap import refuse_training_cases
from harness.report import files as report_files
from harness.report.markdown import evaluation_section
from harness.results.compute import external_results
from harness.results.evaluation_history import EvaluationHistory
from harness.results.folder import EXPORTS, PAGE, RESULTS
from harness.results.output import Output
from harness.results.predictions import ExternalScores, Scores
from harness.results.schema import Evaluated, Evaluation, Finished
from harness.stats.metrics import THRESHOLD
from harness.stats.thresholds import natural_threshold

PREDICTIONS, SUMMARY = "predictions.csv", "evaluation.md"
NO_THRESHOLD = f"the bundle has no threshold, so sensitivity and specificity are at a probability of {THRESHOLD}"


@activity("Validating")
def evaluate(
    requests: Sequence[Request], out: Path, *, allow_equal_rows: bool = False, report: bool | None = None
) -> Evaluation:
    """The requests are for one benchmark. Every model is checked against it before any is run."""
    named = _by_name(requests)
    inputs = [path for request in requests for path in request.inputs]
    names, drawn = (RESULTS, PREDICTIONS, SUMMARY, PAGE, EXPORTS), (PAGE, EXPORTS)
    output = Output(out, names, lambda: _is_earlier(read_json(out / RESULTS), requests), inputs, derived=drawn)
    staged = {name: request.stage("evaluate") for name, request in named.items()}
    notes = {name: _notes(request, staged[name], allow_equal_rows) for name, request in named.items()}
    runs = {name: request.score(staged[name]) for name, request in named.items()}

    first, *others = staged.values()
    entries = {name: _frozen(named[name], run) for name, run in runs.items()}
    for record in score_records(first.cohort, [external_split((), first.cohort.patients)]):
        is_probability = isinstance(record.row, Finished) and record.row.is_probability
        own = Scores.of(record.predictions)  # There are no other patients on whom to choose its threshold.
        entries[record.row.name] = ExternalScores(own, natural_threshold(own.probabilities), is_probability)
    scores, store = {name: own.scores for name, own in entries.items()}, first.workspace.store
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    looks = EvaluationHistory(out, store.root, first.cohort.benchmark.name).note_look(entries)
    doubts = list(dict.fromkeys(doubt for own in (first, *others) for doubt in own.cohort.doubts))
    cohort = records.cohort_record(first, all_external=True)
    cohort = cohort.model_copy(update={"external_looks": looks, "doubts": count_doubts(doubts)})
    found = external_results(cohort, entries)
    more = {name: {"notes": notes[name], **_provenance(named[name], run)} for name, run in runs.items()}
    rows = [Evaluated(**dict(row), **more[row.name]) if row.name in more else row for row in found.entries]
    fields = dict(cohort) | dict(found) | {"entries": rows}
    results = Evaluation.model_validate(fields | {"mvi_zoo": version.release(), "commit": version.commit()})

    lines = ((name, patient, label, p) for name, own in scores.items() for patient, _, label, p in own.rows())
    table = csv_text(["entry", "patient", "label", "probability"], lines)
    files = {RESULTS: json_text(results.model_dump()), PREDICTIONS: table, SUMMARY: evaluation_section(results)}
    output.write(files, public=(RESULTS, SUMMARY))
    report_files.of_evaluation(out, results, cohort, scores, report, store.area("logs") / "report.txt")
    return results


def _by_name(requests: Sequence[Request]) -> dict[str, Request]:
    """Two bundles of one entry are told apart by their place on the command line."""
    times = Counter(request.model.config.name for request in requests)
    names = (request.model.config.name for request in requests)
    if len({request.model.bundle.folder.resolve() for request in requests}) < len(requests):
        raise InputError("a bundle is named twice")
    return {name + f" ({i + 1})" * (times[name] > 1): requests[i] for i, name in enumerate(names)}


def _is_earlier(stored: Any, requests: Sequence[Request]) -> bool:
    """An evaluation on the same benchmark, of none but these entries and weights."""
    rows = (row for row in stored["entries"] if "weights_sha256" in row)
    earlier = {(row["name"].partition(" (")[0], row["weights_sha256"]) for row in rows}
    is_alike = (stored["kind"], stored["benchmark"]) == ("external validation", requests[0].file.spec.name)
    return is_alike and earlier <= {(own.model.config.name, own.model.config.checksums[WEIGHTS]) for own in requests}


def _notes(request: Request, staged: StagedCohort, allow_equal_rows: bool) -> list[str]:
    config = request.model.config
    notes = [*request.standing_notes(), *refuse_training_cases(staged, config, allow_equal_rows)]
    if config.training.outcome != request.file.spec.outcome:
        notes.append(f"the model was trained for another outcome: {config.training.outcome}")
    if gaps := request.model.gaps(staged.cohort):
        notes.append(describe_gaps(gaps))
    return notes if config.threshold or config.constant else [*notes, NO_THRESHOLD]


def _frozen(request: Request, run: EntryRun) -> ExternalScores:
    config, scores = request.model.config, Scores.of(run.predictions())
    if config.constant:
        return ExternalScores(scores, None)
    return ExternalScores(scores, config.threshold.value if config.threshold else THRESHOLD)


def _provenance(request: Request, run: EntryRun) -> dict[str, Any]:
    return {
        "backend": run.jobs[0].task.receipt.backend,
        "trained_on": request.model.config.training.model_dump(),
        "weights_sha256": request.model.config.checksums[WEIGHTS],
        "flags": run.flag_counts(run.jobs),
        "segmentation": run.segmentation(run.jobs),
    }
