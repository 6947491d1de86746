"""The commands that get a user's own cohort ready."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options
from harness.errors import InputError


def init(
    table: Annotated[Path, Argument(metavar="TABLE", help="A spreadsheet with one row for each lesion.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: benchmark.toml beside the table.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet. Default: the widest.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of a CSV, such as gbk. Default: guessed.")] = None,
) -> None:
    """Draft a benchmark file from a table's columns."""
    from harness.commands.init import write_draft

    path, draft = write_draft(table, out, sheet, encoding)
    for title, why in draft.left_out.items():
        print(f"Left out {title!r}: {why}.")
    print(f"Wrote {path}. It is a guess: open it and read every line.")
    for question in draft.open_questions:
        print(f"  To do: {question}")
    print(f"Then run: mvi-zoo check --benchmark {shlex.quote(str(path))}")


def check(
    benchmark: options.Benchmark,
    data: options.Data = None,
    out: Annotated[Path | None, Option(metavar="HTML", help="Default: runs/<benchmark>/contact-sheet.html.")] = None,
    jobs: options.Jobs = None,
) -> None:
    """List every problem of a cohort, and draw its outlines. Trains nothing."""
    from harness.commands.check import check_cohort

    found = check_cohort(options.opened(benchmark, data), out, jobs)
    print("\n".join([*found.summary, *(f"Note: {note}" for note in found.notes)]))
    if found.sheet:
        print(f"Look at every outline in {found.sheet}")
    if found.problems:
        sys.stdout.flush()  # In a log of both streams, the summary comes before the problems.
        raise InputError(found.problems)
    print("No problems found.")
