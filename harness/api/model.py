"""Predicting and evaluating with trained weights, from Python."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from harness.api.frames import write_frame
from harness.bundles.saved_model import SavedModel
from harness.commands.evaluate import evaluate
from harness.commands.predict import LEFT_OUT, Predictions, compute_predictions
from harness.commands.request import ScoringRequest
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.new_table import benchmark_for
from harness.problems import Problem
from harness.results.metrics import HEADLINE_METRICS

NOTE_FOR_A_ROW_WITHOUT_PATIENT = f"{LEFT_OUT}: the row is empty, or a part of the header"
EVALUATION_COLUMNS = ["auc", "ci_low", "ci_high", *(metric.key for metric in HEADLINE_METRICS), "threshold", "notes"]


def load_model(
    bundle: str | Path,
    *,
    entry: str | Path | None = None,
    trust_code: bool = False,
    allow_synthetic: bool = False,
    backend: str = "auto",
    jobs: int | None = None,
    working_folder: str | Path = ".",
) -> "Model":
    """Opens a bundle's folder, `zoo/ENTRY` or `hf://ORG/REPO[@REVISION]`. The options are those of `predict`.

    Relative paths, here and in the model's methods, start from `working_folder`.
    """
    entry_folder = Path(entry) if entry else None
    saved = SavedModel.open(str(bundle), entry_folder, trust_code=trust_code, working_folder=Path(working_folder))
    return Model(saved, RunOptions(backend, jobs), allow_synthetic, Path(working_folder))


@dataclass(frozen=True, repr=False)
class Model:
    """Trained weights with their entry. They predict in a job, with the same checks as on the command line."""

    _saved: SavedModel
    _options: RunOptions
    _allow_synthetic: bool
    _working_folder: Path

    @property
    def columns(self) -> list[str]:
        """The clinical, feature and size columns that a table must have."""
        return self._saved.config.inputs.columns

    @property
    def threshold(self) -> float | None:
        """A probability at or above this gives class 1. None if the model has no threshold."""
        threshold = self._saved.config.threshold
        return threshold.value if threshold else None

    def predict(self, table: pd.DataFrame | str | Path, *, accept: Sequence[str] = ()) -> pd.DataFrame:
        """Gives `patient`, `probability`, `note` and, where there is a threshold, `class`.

        Every row of the table gets a row, in the same order. For a data frame, the result has its index, so
        `frame["p"] = model.predict(frame).probability` is safe. A row that lacks an image or a mask has NaN, and the
        reason in `note`. Each lesion's row has its patient's probability, and where a patient has several
        lesions, `lesion_probability` has the lesion's own.

        Paths in a data frame start from the working folder, and without a column of ids, each row is a patient.
        `accept` names the columns that may lie far from the training values.
        """
        if isinstance(table, pd.DataFrame):
            return self._predict_frame(table, accept)
        is_benchmark = Path(table).suffix.lower() in (".toml", "")  # `phantom` has no ending.
        file = self._open_benchmark(table) if is_benchmark else self._benchmark_for_table(Path(table))
        return _as_frame(compute_predictions(self._request(file, accept)))

    def evaluate(
        self, benchmark: str | Path, out: str | Path, *, accept: Sequence[str] = (), allow_equal_rows: bool = False
    ) -> pd.DataFrame:
        """Validates on an external cohort, writes the folder `out`, and gives a row for the model and each score."""
        request = self._request(self._open_benchmark(benchmark), accept)
        evaluation = evaluate([request], self._working_folder / out, allow_equal_rows=allow_equal_rows)
        table = pd.DataFrame([row.model_dump() for row in evaluation.entries])
        table = table.rename(columns={"name": "entry"}).set_index("entry")
        return table[EVALUATION_COLUMNS].assign(synthetic=evaluation.synthetic, looks=evaluation.looks)

    def _open_benchmark(self, source: str | Path) -> BenchmarkFile:
        return BenchmarkFile.open(source, working_folder=self._working_folder)

    def _benchmark_for_table(self, table: Path) -> BenchmarkFile:
        return benchmark_for(table, self._saved.config, working_folder=self._working_folder)

    def _request(self, file: BenchmarkFile, accept: Sequence[str]) -> ScoringRequest:
        accepted_columns = [accept] if isinstance(accept, str) else accept
        return ScoringRequest(self._saved, file, self._options, self._allow_synthetic, accepted_columns)

    def _predict_frame(self, frame: pd.DataFrame, accept: Sequence[str]) -> pd.DataFrame:
        """The frame is written and read as a table, so that it meets the same rules as a file."""
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(scratch, "frame.csv")
            row_numbers = write_frame(frame, self._saved.config.inputs, table, self._working_folder)
            try:
                predictions = compute_predictions(self._request(self._benchmark_for_table(table), accept))
            except InputError as error:
                raise InputError(_problem_for_frame(problem, table, row_numbers) for problem in error.details) from None
        answers = _as_frame(predictions).set_axis([row.number for row in predictions.cohort.rows])
        answer_for_every_row = answers.reindex(row_numbers).fillna({"note": NOTE_FOR_A_ROW_WITHOUT_PATIENT})
        return answer_for_every_row.set_axis(frame.index)

    def __repr__(self) -> str:
        config = self._saved.config
        training = config.training
        patients = "synthetic patients" if training.synthetic else "patients"
        return (
            f"<{config.name} for {training.outcome}, trained on {training.benchmark} ({training.patients} {patients})>"
        )


def _as_frame(predictions: Predictions) -> pd.DataFrame:
    """The predictions as a data frame. It always has `note`, and `probability` holds floats even if all are empty."""
    columns = {**predictions.columns, "note": predictions.columns.get("note", "")}
    return pd.DataFrame(columns).astype({"probability": float})


def _problem_for_frame(problem: Problem, temporary_table: Path, row_numbers: range) -> Problem:
    """Rewrites a problem to name the data frame in place of the temporary file, which the user never saw."""
    place = f"the data frame (whose first row counts as row {row_numbers.start})"
    message = problem.message.replace(str(temporary_table), place)
    return replace(problem, message=message, file=None if problem.file == temporary_table else problem.file)
