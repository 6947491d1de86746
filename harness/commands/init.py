"""The `init` command: a draft benchmark file beside a table."""

import os
from pathlib import Path
from typing import NamedTuple

from harness.cohort.drafting.draft import Draft
from harness.cohort.spreadsheet.table import read_table
from harness.events import activity
from harness.results.output import OutputClaim

LONGEST_BENCHMARK_NAME = 80


class WrittenDraft(NamedTuple):
    """The new benchmark file, and the guesses and open questions in it."""

    path: Path
    draft: Draft


@activity("Reading the table")
def write_draft(
    table: Path, out: Path | None = None, sheet: str | None = None, encoding: str | None = None
) -> WrittenDraft:
    """Guesses what the table's columns hold, and writes that as a benchmark file for its user to correct."""
    draft = Draft(read_table(table, (), sheet, encoding))
    out = out or table.parent / "benchmark.toml"
    table_from_benchmark = os.path.relpath(table.parent.resolve() / table.name, out.parent.resolve())
    text = draft.text(_benchmark_name(table), table_from_benchmark, encoding)
    # Users edit a benchmark file, so one that is already there is never replaced.
    output = OutputClaim(out.parent, [out.name], holds_earlier_output=lambda: False)
    output.write({out.name: text})
    return WrittenDraft(out, draft)


def _benchmark_name(table: Path) -> str:
    """Makes a benchmark's name from the table's file name, such as `My-study` from `My study.csv.gz`."""
    stem = table.name.partition(".")[0]
    with_dashes = "".join(character if character.isalnum() else "-" for character in stem)
    return with_dashes.strip("-")[:LONGEST_BENCHMARK_NAME] or "cohort"
