"""The leaderboard as Markdown."""

import re
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from harness.files import write_text
from harness.report import leaderboard
from harness.report.leaderboard import Results

PREAMBLE = f"# Leaderboard\n\nEach section is written by `python -m harness run`. {leaderboard.LEGEND}\n"
# An underscore inside a word is not markup, and a link needs its "://" or "www." whole.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(text.split()))


def section(results: Results, *, legend: bool = True) -> str:
    header = [*leaderboard.COLUMNS, "Notes"]
    lines = [
        f"## {escape(leaderboard.title(results))}",
        "",
        *(f"- {escape(line)}" for line in leaderboard.heading(results)),
        "",
        _table_row(header),
        _table_row(["---"] * len(header)),
        *(_table_row([*leaderboard.cells(row), leaderboard.notes(row)]) for row in results["entries"]),
        *(["", leaderboard.LEGEND] if legend else []),
    ]
    return "\n".join(lines) + "\n"


def replace_section(path: Path, results: Results, lock: Path) -> None:
    """Changes nothing in the file outside this benchmark's two markers."""
    start, end = (f"<!-- {edge} of {results['benchmark']} -->" for edge in ("start", "end"))
    block = f"{start}\n{section(results, legend=False)}\n{end}"
    with FileLock(lock):
        text = path.read_text(encoding="utf-8", errors="surrogateescape") if path.exists() else PREAMBLE
        before, closed, after = text.partition(end)
        text = before.rpartition(start)[0] + block + after if closed and start in before else f"{text}\n{block}\n"
        write_text(path, text, private=False)


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
