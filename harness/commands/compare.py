"""The `compare` command: ranks entries across many cohorts, using only each run's public `results.json`."""

from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.events import activity
from harness.files import FileContent, json_text, read_json
from harness.problems import Problem
from harness.report.document.comparison import comparison_pictures
from harness.report.markdown import comparison_section
from harness.results.comparison import Comparison, StoredResults, compare_runs
from harness.results.folder import RESULTS
from harness.results.output import OutputClaim
from harness.results.schema import RESULTS_FORMAT

UNUSABLE_RESULTS = "unusable results"

COMPARISON = "comparison"
"""The name of the files that the command writes, and the `kind` that its JSON file states."""
COMPARISON_JSON = f"{COMPARISON}.json"
COMPARISON_FILES = (COMPARISON_JSON, f"{COMPARISON}.md", f"{COMPARISON}.png", f"{COMPARISON}.svg")


@activity("Comparing")
def compare(runs: Sequence[Path], out: Path) -> Comparison:
    """Ranks the entries of several runs, and writes the ranking and its figure into the folder `out`.

    Each of `runs` is a run's folder, its `results.json`, or a folder of such runs.
    """
    results_files = [file for run in runs for file in _results_files(run, out)]
    stored_results = _read_all(results_files)
    output = OutputClaim(out, COMPARISON_FILES, lambda: _holds_a_comparison(out), results_files)
    comparison = compare_runs(stored_results)
    output.write(_comparison_files(comparison), public=COMPARISON_FILES)
    return comparison


def read_results(file: Path) -> StoredResults:
    """Reads as much of a run's `results.json` as a comparison needs, whichever release wrote it."""

    def unusable(message: str) -> InputError:
        return InputError(Problem(UNUSABLE_RESULTS, message, file=file))

    try:
        content = read_json(file)
        if content["format"] > RESULTS_FORMAT:
            raise unusable(f"{file} was written by a newer mvi-zoo; upgrade to read it")
        if content.get("kind") == "external validation":
            raise unusable(f"{file} is from `evaluate`; only the cross-validations of `run` are compared")
        return StoredResults.model_validate(content)
    except OSError as error:
        raise unusable(f"{file}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise unusable(f"{file}: not the {RESULTS} of a run, or damaged") from None


def _results_files(run: Path, out: Path) -> list[Path]:
    """Finds the `results.json` files of one argument, which is such a file, a run's folder or a folder of runs."""
    if not run.is_dir():
        return [run]
    if (run / RESULTS).exists():
        return [run / RESULTS]
    if in_subfolders := sorted(run.glob(f"*/{RESULTS}")):
        return in_subfolders
    if run.resolve() == out.resolve():  # A second `compare runs/* --out runs/all` also gets its own output folder.
        return []
    return [run / RESULTS]  # It is missing, and reading it will say so.


def _read_all(files: Sequence[Path]) -> list[StoredResults]:
    """Reads every file. Raises one `InputError` that lists all the files that cannot be used."""
    stored_results = []
    problems: list[Problem] = []
    for file in files:
        try:
            stored_results.append(read_results(file))
        except InputError as error:
            problems += error.details
    if problems:
        raise InputError(problems)
    return stored_results


def _holds_a_comparison(folder: Path) -> bool:
    return read_json(folder / COMPARISON_JSON)["kind"] == COMPARISON


def _comparison_files(comparison: Comparison) -> dict[str, FileContent]:
    files: dict[str, FileContent] = {}
    for ending, picture in comparison_pictures(comparison).items():
        files[f"{COMPARISON}.{ending}"] = picture
    files[COMPARISON_JSON] = json_text(comparison.model_dump())
    files[f"{COMPARISON}.md"] = f"{comparison_section(comparison)}\n![Each entry against the best]({COMPARISON}.png)\n"
    return files
