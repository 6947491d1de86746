"""The `compare` command: entries over many cohorts, from the runs' public results alone."""

from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.events import activity
from harness.files import FileContent, json_text, read_json
from harness.report.document.comparison import pictures
from harness.report.markdown import comparison_section
from harness.results.comparison import Comparison, StoredResults, compare_runs
from harness.results.folder import RESULTS
from harness.results.output import Output
from harness.results.schema import RESULTS_FORMAT

NAME = "comparison"
FILES = tuple(f"{NAME}.{ending}" for ending in ("json", "md", "png", "svg"))


@activity("Comparing")
def compare(runs: Sequence[Path], out: Path) -> Comparison:
    files, found, problems = [file for run in runs for file in _results_files(run, out)], [], []
    for file in files:
        try:
            found.append(read_results(file))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(problems)
    output = Output(out, FILES, lambda: read_json(out / FILES[0])["kind"] == NAME, files)
    results = compare_runs(found)
    written: dict[str, FileContent] = {f"{NAME}.{ending}": picture for ending, picture in pictures(results).items()}
    written[f"{NAME}.json"] = json_text(results.model_dump())
    written[f"{NAME}.md"] = f"{comparison_section(results)}\n![Each entry against the best]({NAME}.png)\n"
    output.write(written, public=FILES)
    return results


def read_results(file: Path) -> StoredResults:
    try:
        stored = read_json(file)
        if stored["format"] > RESULTS_FORMAT:
            raise InputError(f"{file} was written by a newer mvi-zoo; upgrade to read it")
        if stored.get("kind") == "external validation":
            raise InputError(f"{file} is from `evaluate`; only the cross-validations of `run` are compared")
        return StoredResults.model_validate(stored)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{file}: not the {RESULTS} of a run, or damaged") from None


def _results_files(run: Path, out: Path) -> list[Path]:
    if not run.is_dir():
        return [run]
    if (run / RESULTS).exists():
        return [run / RESULTS]
    is_own_output = run.resolve() == out.resolve()  # as in `compare runs/* --out runs/all`, the second time
    return sorted(run.glob(f"*/{RESULTS}")) or ([] if is_own_output else [run / RESULTS])
