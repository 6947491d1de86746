"""Running entries, and reading what a run has stored."""

import sys
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from harness.commands.run import is_folder, run_benchmarks
from harness.errors import InputError
from harness.report import leaderboard
from harness.results.folder import COHORT, StoredRun
from harness.results.schema import Difference, Results

FIGURES = ["rank", "auc", "ci_low", "ci_high", "tied_with_best", "rank_low", "rank_high", "above_chance", "repeats"]
FIGURES += ["sensitivity", "specificity", "brier", "tried", "train_seconds_per_fold", "status"]


def run(entries: Sequence[str | Path] | str | Path = (), **options: Any) -> dict[str, Any]:
    """Does what `python -m harness run` does, and returns the content of `results.json`. Jupyter shows it as a table.

    The options are named as on the command line, as in `run("my_method", benchmark="my.toml", set=["c=0.1,1"])`.
    For a folder of benchmarks, it returns the results of each by its name. Bad input raises
    `harness.errors.InputError`; an entry that fails is reported in its row.
    """
    kind = _Shown if "IPython" in sys.modules else dict  # Some writers, such as YAML's, refuse any other dict.
    found = {
        own.results.benchmark: kind(own.results.model_dump(mode="json")) for own in run_benchmarks(entries, **options)
    }
    return dict(found) if is_folder(options.get("benchmark", "phantom")) else found.popitem()[1]


def load_results(folder: str | Path) -> "RunResults":
    """Opens a run's folder, such as `runs/my-hospital`. Nothing is trained or written."""
    if not Path(folder, COHORT).is_file():
        raise InputError(f"{folder}: not a run's folder, for it has no {COHORT}")
    return RunResults(StoredRun.read(Path(folder)))


class RunResults:
    """A run's results. Every data frame has a column `synthetic`, which is true for simulated patients."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run

    def leaderboard(self) -> pd.DataFrame:
        """A row for each entry, best first, with the names of `results.json`. `optimism` is for the best of a sweep."""
        rows = []
        for row in self._run.results.entries:
            sweep, figures = getattr(row, "best_of", None), {name: getattr(row, name, None) for name in FIGURES}
            rows.append(
                {"entry": row.name, **figures, "optimism": sweep and sweep.optimism, "notes": leaderboard.notes(row)}
            )
        return self._frame(rows, ["entry", *FIGURES, "optimism", "notes"]).set_index("entry")

    def comparisons(self) -> pd.DataFrame:
        """The AUC of `first` minus that of `second`, for each two entries, with its interval and p-values."""
        return self._frame([dict(own) for own in self._run.results.comparisons], list(Difference.model_fields))

    def predictions(self, *, external: bool = False) -> pd.DataFrame:
        """A held-out probability for each entry, repeat and patient, as in `predictions.csv`. This is patient data.

        The leaderboard's AUC is the mean over the folds, so group by `entry`, `repeat` and `fold` to get it.
        With `external`, these are the patients of the external sites.
        """
        columns = ["entry", "patient", "fold", "label", "probability", "repeat"]
        return self._frame(list(self._run.prediction_rows(external=external)), columns)

    def _frame(self, rows: list[Any], columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=columns).assign(synthetic=self._run.cohort.synthetic)

    def __repr__(self) -> str:
        return f"{leaderboard.title(self._run.results)}\n{_table(self._run.results).to_string(index=False)}"

    def _repr_html_(self) -> str:
        return "\n".join(_html(self._run.results))


class _Shown(dict[str, Any]):
    def _repr_html_(self) -> str:
        return "\n".join(_html(Results.model_validate(self)))


def _table(results: Results) -> pd.DataFrame:
    rows = [[*leaderboard.cells(row)[: len(leaderboard.RANKING)], leaderboard.notes(row)] for row in results.entries]
    return pd.DataFrame(rows, columns=[*leaderboard.RANKING, "Notes"])


def _html(results: Results) -> Iterator[str]:
    # These classes keep a notebook from reading text between two $ as a formula.
    yield f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(leaderboard.title(results))}</h4>'
    yield f"<p>{escape(' '.join(leaderboard.heading(results)))}</p>"
    yield _table(results).to_html(index=False) + "</div>"
