"""The `init` command: a draft benchmark file beside a table."""

import os
from pathlib import Path

from harness.cohort.draft import Draft
from harness.cohort.spreadsheet.table import read_table
from harness.events import activity
from harness.results.output import Output


@activity("Reading the table")
def write_draft(
    table: Path, out: Path | None = None, sheet: str | None = None, encoding: str | None = None
) -> tuple[Path, Draft]:
    draft = Draft(read_table(table, (), sheet, encoding))
    out = out or table.parent / "benchmark.toml"
    name = "".join(c if c.isalnum() else "-" for c in table.name.partition(".")[0]).strip("-")[:80] or "cohort"
    text = draft.text(name, os.path.relpath(table.parent.resolve() / table.name, out.parent.resolve()), encoding)
    Output(out.parent, [out.name], is_own=lambda: False).write({out.name: text})  # Its user edits it.
    return out, draft
