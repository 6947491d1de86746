"""Trained weights, on new patients."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from harness.api.frames import write_frame
from harness.bundles.saved_model import SavedModel
from harness.commands.evaluate import evaluate
from harness.commands.predict import LEFT_OUT, Predictions, Request, predictions
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.new_table import benchmark_for

NO_PATIENT = f"{LEFT_OUT}: the row is empty, or a part of the header"


def load_model(
    bundle: str | Path,
    *,
    entry: str | Path | None = None,
    trust_code: bool = False,
    allow_synthetic: bool = False,
    backend: str = "auto",
    jobs: int | None = None,
) -> "Model":
    """Opens a bundle's folder, `zoo/ENTRY` or `hf://ORG/REPO[@REVISION]`. The options are those of `predict`."""
    frozen = SavedModel.open(str(bundle), Path(entry) if entry else None, trust_code=trust_code)
    return Model(frozen, RunOptions(backend, jobs), allow_synthetic)


@dataclass(frozen=True, repr=False)
class Model:
    """Trained weights with their entry. They predict in a job, with the same checks as on the command line."""

    _frozen: SavedModel
    _options: RunOptions
    _allow_synthetic: bool

    @property
    def columns(self) -> list[str]:
        """The clinical, feature and size columns that a table must have."""
        return self._frozen.config.inputs.columns

    @property
    def threshold(self) -> float | None:
        """The class is 1 from this probability."""
        return own.value if (own := self._frozen.config.threshold) else None

    def predict(self, table: pd.DataFrame | str | Path, *, accept: Sequence[str] = ()) -> pd.DataFrame:
        """Gives `patient`, `probability`, `note` and, where there is a threshold, `class`.

        Every row of the table gets a row, in the same order. A data frame's answer also has its index, so
        `frame["p"] = model.predict(frame).probability` is safe. A row that lacks an image or a mask has NaN, and the
        reason in `note`. Each lesion's row has its patient's probability, and where a patient has several,
        `lesion_probability` has the lesion's own.

        Paths in a data frame start from the working folder, and without a column of ids, each row is a patient.
        `accept` names the columns that may lie far from the training values.
        """
        if isinstance(table, pd.DataFrame):
            return self._predict_frame(table, accept)
        is_benchmark = Path(table).suffix.lower() in (".toml", "")
        file = BenchmarkFile.open(table) if is_benchmark else benchmark_for(Path(table), self._frozen.config)
        return _frame(predictions(self._request(file, accept)))

    def evaluate(
        self, benchmark: str | Path, out: str | Path, *, accept: Sequence[str] = (), allow_equal_rows: bool = False
    ) -> pd.DataFrame:
        """Validates on an external cohort, writes the folder `out`, and gives a row for the model and each score."""
        request = self._request(BenchmarkFile.open(benchmark), accept)
        found = evaluate([request], Path(out), allow_equal_rows=allow_equal_rows)
        table = pd.DataFrame([row.model_dump() for row in found.entries]).rename(columns={"name": "entry"})
        shown = ["auc", "ci_low", "ci_high", "sensitivity", "specificity", "brier", "threshold", "notes"]
        return table.set_index("entry")[shown].assign(synthetic=found.synthetic, looks=found.looks)

    def _request(self, file: BenchmarkFile, accept: Sequence[str]) -> Request:
        accepted = [accept] if isinstance(accept, str) else accept
        return Request(self._frozen, file, self._options, self._allow_synthetic, accepted)

    def _predict_frame(self, frame: pd.DataFrame, accept: Sequence[str]) -> pd.DataFrame:
        """It is read as a table, so that it meets the same rules as a file."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "frame.csv")
            numbers = write_frame(frame, self._frozen.config.inputs, path)
            try:
                found = predictions(self._request(benchmark_for(path, self._frozen.config), accept))
            except InputError as error:
                where = f"the data frame (whose first row counts as row {numbers.start})"
                raise InputError(problem.replace(str(path), where) for problem in error.problems) from None
        answers = _frame(found).set_axis([row.number for row in found.cohort.rows])
        return answers.reindex(numbers).fillna({"note": NO_PATIENT}).set_axis(frame.index)

    def __repr__(self) -> str:
        config, training = self._frozen.config, self._frozen.config.training
        patients = f"{training.patients} {'synthetic ' * training.synthetic}patients"
        return f"<{config.name} for {training.outcome}, trained on {training.benchmark} ({patients})>"


def _frame(found: Predictions) -> pd.DataFrame:
    frame = pd.DataFrame({**found.columns, "note": found.columns.get("note", "")})
    return frame.astype({"probability": float})  # Also where no row has one.
