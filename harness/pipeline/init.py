"""The `init` command: a draft benchmark file beside a table."""

import os
from pathlib import Path

from harness.cohort.draft import Draft
from harness.cohort.table import read_table
from harness.errors import InputError


def write_draft(
    table: Path, out: Path | None = None, sheet: str | None = None, encoding: str | None = None
) -> tuple[Path, Draft]:
    draft = Draft(read_table(table, (), sheet, encoding))
    out = out or table.parent / "benchmark.toml"
    name = "".join(c if c.isalnum() else "-" for c in table.name.partition(".")[0]).strip("-")[:80] or "cohort"
    text = draft.text(name, os.path.relpath(table.parent.resolve() / table.name, out.parent.resolve()), encoding)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        handle = os.open(out, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(f"{out} exists already; name a new file with --out") from None
    with os.fdopen(handle, "w", encoding="utf-8") as file:
        file.write(text)
    return out, draft
