"""The commands that get a user's own cohort ready, and measure it."""

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from harness.cli import options
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.wording import count

if TYPE_CHECKING:
    from harness.pipeline.preparing.orientation import OrientationCounts

# This repeats `harness.contract.manifest.Region`, which is slow to import. It is an enum because older versions of
# typer take no list of `Literal`s. "zot" is the zone of transition, on both sides of the tumour's border.
RegionChoice = StrEnum("RegionChoice", ["tumour", "zot", "zot_mm", "rim"])


def init(
    table: Annotated[Path, Argument(metavar="TABLE", help="A spreadsheet with one row for each lesion.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: benchmark.toml beside the table.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet. Default: the widest.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of a CSV, such as gbk. Default: guessed.")] = None,
) -> None:
    """Draft a benchmark file from a table's columns."""
    from harness.commands.init import write_draft

    path, draft = write_draft(table, out, sheet, encoding)
    for title, reason in draft.left_out.items():
        print(f"Left out {title!r}: {reason}.")
    print(f"Wrote {path}. It is a guess: open it and read every line.")
    for question in draft.open_questions:
        print(f"  To do: {question}")
    print(f"Then run: mvi-zoo check --benchmark {shlex.quote(str(path))}")


def check(
    benchmark: options.BenchmarkOption,
    data: options.DataOption = None,
    out: Annotated[Path | None, Option(metavar="HTML", help="Default: runs/<benchmark>/contact-sheet.html.")] = None,
    jobs: options.JobsOption = None,
) -> None:
    """List every problem of a cohort, and draw its outlines. Trains nothing."""
    from harness.cli.findings import findings_lines
    from harness.commands.check import check_cohort

    findings = check_cohort(options.open_benchmark(benchmark, data), out, jobs)
    for line in findings_lines(findings):
        print(line)
    if findings.problems:
        sys.stdout.flush()  # In a log of both streams, the summary comes before the problems.
        raise InputError(findings.problems)
    print("No problems found.")


def features(
    out: Annotated[Path, Option(metavar="CSV", help="The table to write.")],
    benchmark: options.BenchmarkOption = "phantom",
    params: Annotated[
        Path | None,
        Option(metavar="YAML", help="A PyRadiomics parameter file. Default: the entries' standard settings."),
    ] = None,
    region: Annotated[list[RegionChoice] | None, Option(help="May be repeated. Default: tumour.")] = None,
    engine: Annotated[
        Literal["mvi-zoo", "pyradiomics"], Option(help="With pyradiomics, PyRadiomics itself computes the features.")
    ] = "mvi-zoo",
    as_stored: Annotated[
        bool, Option("--as-stored", help="Do not turn the files to LPS. With --params, this gives PyRadiomics' values.")
    ] = False,
    data: options.DataOption = None,
    budget: options.BudgetOption = None,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
) -> None:
    """Write a cohort's radiomics as a table. Needs no labels."""
    from harness.commands.features import write_features

    regions: list[Any] = list(dict.fromkeys(str(choice) for choice in region or ())) or ["tumour"]
    benchmark_file = options.open_benchmark(benchmark, data)
    table = write_features(
        benchmark_file, out, RunOptions(backend, jobs), params, regions, budget, engine, as_stored=as_stored
    )
    written = f"{len(table.features)} features of {table.lesions} lesion(s)"
    if table.engine == "pyradiomics":
        written += ", computed by PyRadiomics"
    print(f"{table.path}: {written}; {table.patients_left_out} patient(s) left out")
    print(_orientation_note(table.orientations, as_stored=as_stored))


def _orientation_note(orientations: "OrientationCounts", *, as_stored: bool) -> str:
    if not orientations.not_in_lps:
        return "No file was turned: all are stored in LPS orientation."
    files_not_in_lps = f"{orientations.not_in_lps} of {count(orientations.files, 'file')} (images and masks)"
    if as_stored:
        return (
            f"No file was turned. Not stored in LPS orientation: {files_not_in_lps}. "
            "Resampled and wavelet features are comparable only between scans that are stored in the same orientation."
        )
    return (
        f"Turned to LPS orientation: {files_not_in_lps}, so that the same anatomy gives the same features. "
        "PyRadiomics does not turn files, so its resampled and wavelet features differ; --as-stored gives its values."
    )
