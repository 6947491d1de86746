"""Running entries, and reading what a run has stored."""

import sys
import threading
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from harness.commands.report import require_run_folder
from harness.commands.run import is_benchmark_folder, run_benchmarks
from harness.events import Listener, listening
from harness.report import leaderboard
from harness.results.folder import StoredRun
from harness.results.metrics import HEADLINE_METRICS
from harness.results.schema import Difference, Results

LEADERBOARD_FIELDS = [
    *["rank", "auc", "ci_low", "ci_high", "tied_with_best", "rank_low", "rank_high", "above_chance", "repeats"],
    *(metric.key for metric in HEADLINE_METRICS),
    *["tried", "train_seconds_per_fold", "status"],
]
PREDICTION_COLUMNS = ["entry", "patient", "fold", "label", "probability", "repeat"]


def run(
    entries: Sequence[str | Path] | str | Path = (),
    *,
    working_folder: str | Path = ".",
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Does what `mvi-zoo run` does, and returns the content of `results.json`. Jupyter shows it as a table.

    The options are named as on the command line, as in `run("my_method", benchmark="my.toml", set=["c=0.1,1"])`.
    For a folder of benchmarks, it returns the results of each by its name. Bad input raises
    `harness.errors.InputError`; an entry that fails is reported in its row.

    Relative paths, `./zoo` and `./runs` start from `working_folder`. Nothing is printed: `on_event` is called with
    each message, step of progress and finished row. Without it, the command's warnings become Python's warnings.
    Setting `cancel` stops the run with `harness.errors.Cancelled`, and the finished rows are kept.
    """
    with listening(on_event, cancel):
        outcomes = run_benchmarks(entries, working_folder=Path(working_folder), **options)
    by_benchmark = {outcome.results.benchmark: _as_dict(outcome.results) for outcome in outcomes}
    if is_benchmark_folder(options.get("benchmark", "phantom"), working_folder=Path(working_folder)):
        return by_benchmark
    (only_results,) = by_benchmark.values()
    return only_results


def load_results(folder: str | Path) -> "RunResults":
    """Opens a run's folder, such as `runs/my-hospital`. Nothing is trained or written."""
    require_run_folder(Path(folder))
    return RunResults(StoredRun.read(Path(folder)))


class RunResults:
    """A run's results. Every data frame has a column `synthetic`, which is true for simulated patients."""

    def __init__(self, stored_run: StoredRun) -> None:
        self._run = stored_run

    def leaderboard(self) -> pd.DataFrame:
        """A row for each entry, best first, with the field names of `results.json`.

        `optimism` is filled only in the row for the best setting of a sweep.
        """
        rows = []
        for row in self._run.results.entries:
            # A row that failed or was skipped lacks most fields.
            fields = {name: getattr(row, name, None) for name in LEADERBOARD_FIELDS}
            sweep = getattr(row, "best_of", None)
            optimism = sweep.optimism if sweep else None
            rows.append({"entry": row.name, **fields, "optimism": optimism, "notes": leaderboard.notes(row)})
        return self._frame(rows, ["entry", *LEADERBOARD_FIELDS, "optimism", "notes"]).set_index("entry")

    def comparisons(self) -> pd.DataFrame:
        """The AUC of `first` minus that of `second`, for each two entries, with its interval and p-values."""
        rows = [dict(difference) for difference in self._run.results.comparisons]
        return self._frame(rows, list(Difference.model_fields))

    def predictions(self, *, external: bool = False) -> pd.DataFrame:
        """A held-out probability for each entry, repeat and patient, as in `predictions.csv`. This is patient data.

        The leaderboard's AUC is the mean over the folds, so group by `entry`, `repeat` and `fold` to get it.
        With `external`, these are the patients of the external sites.
        """
        return self._frame(list(self._run.prediction_rows(external=external)), PREDICTION_COLUMNS)

    def _frame(self, rows: list[Any], columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=columns).assign(synthetic=self._run.cohort.synthetic)

    def __repr__(self) -> str:
        results = self._run.results
        return f"{leaderboard.title(results)}\n{_ranking_table(results).to_string(index=False)}"

    def _repr_html_(self) -> str:
        return _leaderboard_html(self._run.results)


class _ResultsInJupyter(dict[str, Any]):
    """The content of `results.json`, which Jupyter shows as the leaderboard."""

    def _repr_html_(self) -> str:
        return _leaderboard_html(Results.model_validate(self))


def _as_dict(results: Results) -> dict[str, Any]:
    """The content of `results.json`. Outside Jupyter it is a plain dict, since YAML writers may refuse a subclass."""
    content = results.model_dump(mode="json")
    return _ResultsInJupyter(content) if "IPython" in sys.modules else content


def _ranking_table(results: Results) -> pd.DataFrame:
    """The leaderboard as it is printed, without the columns on time and memory."""
    rows = []
    for row in results.entries:
        ranking_cells = leaderboard.cells(row)[: len(leaderboard.RANKING_COLUMNS)]
        rows.append([*ranking_cells, leaderboard.notes(row)])
    return pd.DataFrame(rows, columns=[*leaderboard.RANKING_COLUMNS, "Notes"])


def _leaderboard_html(results: Results) -> str:
    title = escape(leaderboard.title(results))
    heading = escape(" ".join(leaderboard.heading(results)))
    table = _ranking_table(results).to_html(index=False)
    # These classes keep a notebook from reading text between two $ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><h4>{title}</h4>\n<p>{heading}</p>\n{table}</div>'
