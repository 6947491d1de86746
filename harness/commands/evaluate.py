"""The `evaluate` command: saved models, and the benchmark's scores, on an external cohort with labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import version
from harness.bundles.bundle import WEIGHTS
from harness.cohort.model import Cohort
from harness.cohort.splits import external_split
from harness.commands.request import ScoringRequest, describe_missing_values
from harness.doubts import count_doubts
from harness.errors import InputError
from harness.events import activity
from harness.files import PRIVATE_FOLDER_MODE, csv_text, json_text, read_json
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running import cohort_records
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.scores import score_records
from harness.pipeline.saved_models.overlap import refuse_training_cases
from harness.report import files as report_files
from harness.report.markdown import evaluation_section
from harness.results.compute import external_results
from harness.results.evaluation_history import EvaluationHistory
from harness.results.folder import EXPORTS, PAGE, RESULTS
from harness.results.output import OutputClaim
from harness.results.predictions import ExternalScores, Scores
from harness.results.records import CohortRecord
from harness.results.schema import EvaluatedModel, Evaluation, FinishedRow
from harness.stats.metrics import THRESHOLD
from harness.stats.thresholds import natural_threshold

PREDICTIONS = "predictions.csv"
SUMMARY = "evaluation.md"
NO_THRESHOLD = f"the bundle has no threshold, so sensitivity and specificity are at a probability of {THRESHOLD}"


@activity("Validating")
def evaluate(
    requests: Sequence[ScoringRequest], out: Path, *, allow_equal_rows: bool = False, report: bool | None = None
) -> Evaluation:
    """Scores one benchmark's patients with each request's model, and writes the results into the folder `out`.

    Every model is checked against the benchmark before any is run. A patient who was among a model's training
    patients stops the command, unless `allow_equal_rows` says that equal values belong to other people.
    """
    request_by_row = _by_row_name(requests)
    output = _claim_folder(out, requests)
    staged_by_row = {row: request.load_cohort("evaluate") for row, request in request_by_row.items()}
    notes_by_row = {row: _notes(request_by_row[row], staged, allow_equal_rows) for row, staged in staged_by_row.items()}

    scores_by_row = {}
    model_fields_by_row = {}
    for row, request in request_by_row.items():
        entry_run = request.score(staged_by_row[row])
        scores_by_row[row] = _model_scores(request, entry_run)
        model_fields_by_row[row] = {"notes": notes_by_row[row], **_provenance(request, entry_run)}
    staged_cohorts = list(staged_by_row.values())
    scores_by_row |= _benchmark_scores(staged_cohorts[0].cohort)

    out.mkdir(mode=PRIVATE_FOLDER_MODE, parents=True, exist_ok=True)
    cohort = _record_in_history(staged_cohorts, scores_by_row, out)
    evaluation = _evaluation(cohort, scores_by_row, model_fields_by_row)
    patient_scores = {row: external.scores for row, external in scores_by_row.items()}
    files = {
        RESULTS: json_text(evaluation.model_dump()),
        PREDICTIONS: _predictions_table(patient_scores),
        SUMMARY: evaluation_section(evaluation),
    }
    output.write(files, public=(RESULTS, SUMMARY))
    report_log = staged_cohorts[0].workspace.store.area("logs") / "report.txt"
    report_files.refresh_evaluation_report(out, evaluation, cohort, patient_scores, report, report_log)
    return evaluation


def _by_row_name(requests: Sequence[ScoringRequest]) -> dict[str, ScoringRequest]:
    """Gives each request under the name of its row in the results, which is the name of its model.

    If two models have the same name, their positions on the command line are added, as in `zot_svc (2)`.
    """
    folders = {request.model.bundle.folder.resolve() for request in requests}
    if len(folders) < len(requests):
        raise InputError("a bundle is named twice")
    bundles_of_name = Counter(request.model.config.name for request in requests)
    request_by_row = {}
    for place, request in enumerate(requests, start=1):
        name = request.model.config.name
        row = name if bundles_of_name[name] == 1 else f"{name} ({place})"
        request_by_row[row] = request
    return request_by_row


def _claim_folder(out: Path, requests: Sequence[ScoringRequest]) -> OutputClaim:
    inputs = [path for request in requests for path in request.input_files]
    names = (RESULTS, PREDICTIONS, SUMMARY, PAGE, EXPORTS)
    return OutputClaim(out, names, lambda: _holds_same_evaluation(out, requests), inputs, derived=(PAGE, EXPORTS))


def _holds_same_evaluation(folder: Path, requests: Sequence[ScoringRequest]) -> bool:
    """Whether the folder holds an evaluation on the same benchmark, with no model other than the requested ones."""
    stored = read_json(folder / RESULTS)
    if stored["kind"] != "external validation" or stored["benchmark"] != requests[0].file.benchmark.name:
        return False
    stored_models = set()
    for row in stored["entries"]:
        if "weights_sha256" in row:  # A score of the benchmark has no weights.
            name_without_place = row["name"].partition(" (")[0]
            stored_models.add((name_without_place, row["weights_sha256"]))
    configs = [request.model.config for request in requests]
    return stored_models <= {(config.name, config.checksums[WEIGHTS]) for config in configs}


def _notes(request: ScoringRequest, staged: StagedCohort, allow_equal_rows: bool) -> list[str]:
    """What a reader of this model's row should know. Raises `InputError` if it was trained on these patients."""
    config = request.model.config
    notes = request.notes_on_the_model()
    notes += refuse_training_cases(staged, config, allow_equal_rows)
    if config.training.outcome != request.file.benchmark.outcome:
        notes.append(f"the model was trained for another outcome: {config.training.outcome}")
    if gaps := request.model.patients_without_values(staged.cohort):
        notes.append(describe_missing_values(gaps))
    if not (config.threshold or config.constant):
        notes.append(NO_THRESHOLD)
    return notes


def _model_scores(request: ScoringRequest, entry_run: EntryRun) -> ExternalScores:
    """A model's probabilities, with the threshold at which its sensitivity and specificity are measured."""
    config = request.model.config
    scores = Scores.from_rows(entry_run.predictions())
    if config.constant:
        return ExternalScores(scores, threshold=None)
    return ExternalScores(scores, config.threshold.value if config.threshold else THRESHOLD)


def _benchmark_scores(cohort: Cohort) -> dict[str, ExternalScores]:
    """The values of the benchmark's scores that need no training, such as a reader's rating, by row name."""
    scores_by_row = {}
    for record in score_records(cohort, [external_split((), cohort.patients)]):
        scores = Scores.from_rows(record.predictions)
        threshold = natural_threshold(scores.probabilities)  # There are no other patients on whom to choose one.
        is_probability = isinstance(record.row, FinishedRow) and record.row.is_probability
        scores_by_row[record.row.name] = ExternalScores(scores, threshold, is_probability)
    return scores_by_row


def _provenance(request: ScoringRequest, entry_run: EntryRun) -> dict[str, Any]:
    """The fields that only a model's row has."""
    return {
        "backend": entry_run.jobs[0].task.receipt.backend,
        "trained_on": request.model.config.training.model_dump(),
        "weights_sha256": request.model.config.checksums[WEIGHTS],
        "flags": entry_run.flag_counts(entry_run.jobs),
        "segmentation": entry_run.segmentation(entry_run.jobs),
    }


def _record_in_history(
    staged_cohorts: Sequence[StagedCohort], scores_by_row: Mapping[str, ExternalScores], out: Path
) -> CohortRecord:
    """Records that these patients were scored, and returns the cohort's record.

    The record says how often the patients have been scored so far, and has the doubts of all `staged_cohorts`. There
    is one of those for each model, since each model has its own columns and training ranges.
    """
    first = staged_cohorts[0]
    history = EvaluationHistory(out, first.workspace.store.root, first.cohort.benchmark.name)
    evaluation_counts = history.record_external_scoring(scores_by_row)
    distinct_doubts = dict.fromkeys(doubt for staged in staged_cohorts for doubt in staged.cohort.doubts)
    cohort = cohort_records.cohort_record(first, all_external=True)
    return cohort.model_copy(update={"external_looks": evaluation_counts, "doubts": count_doubts(distinct_doubts)})


def _evaluation(
    cohort: CohortRecord, scores_by_row: Mapping[str, ExternalScores], model_fields_by_row: Mapping[str, dict[str, Any]]
) -> Evaluation:
    """The content of `results.json`: the cohort, each row's statistics, and where each model came from."""
    statistics = external_results(cohort, scores_by_row)
    rows = []
    for row in statistics.entries:
        model_fields = model_fields_by_row.get(row.name)
        rows.append(EvaluatedModel(**dict(row), **model_fields) if model_fields else row)
    software = {"mvi_zoo": version.release(), "commit": version.commit()}
    return Evaluation.model_validate(dict(cohort) | dict(statistics) | {"entries": rows} | software)


def _predictions_table(scores_by_row: Mapping[str, Scores]) -> str:
    lines = []
    for row, scores in scores_by_row.items():
        for patient, _fold, label, probability in scores.patient_predictions():
            lines.append((row, patient, label, probability))
    return csv_text(["entry", "patient", "label", "probability"], lines)
