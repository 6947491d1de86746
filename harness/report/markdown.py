"""The leaderboard as Markdown."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock

from harness.files import write_file
from harness.report import leaderboard
from harness.results.schema import Evaluation, Heading, Results

PREAMBLE = f"# Leaderboard\n\nEach section is written by `python -m harness run`. {leaderboard.LEGEND}\n"
# An underscore inside a word is not markup, and a link needs its "://" or "www." whole.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(text.split()))


def section(results: Results, *, legend: bool = True) -> str:
    rows = ([*leaderboard.cells(row), leaderboard.notes(row)] for row in results.entries)
    parts = [_opening(results, leaderboard.heading(results)), table([*leaderboard.COLUMNS, "Notes"], rows)]
    if external := results.external:
        frozen = map(leaderboard.frozen_cells, external.entries)
        parts += [leaderboard.external_heading(external), table(leaderboard.FROZEN_COLUMNS, frozen)]
    return "\n\n".join([*parts, leaderboard.LEGEND] if legend else parts) + "\n"


def evaluation_section(results: Evaluation) -> str:
    figures = table(leaderboard.FROZEN_COLUMNS, map(leaderboard.frozen_cells, results.entries))
    return f"{_opening(results, leaderboard.evaluation_heading(results))}\n\n{figures}\n"


def _opening(results: Heading, lines: Iterable[str]) -> str:
    return f"## {escape(leaderboard.title(results))}\n\n" + "\n".join(f"- {escape(line)}" for line in lines)


def table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(escape, row))} |" for row in (header, ["---"] * len(header), *rows))


def replace_section(path: Path, results: Results, lock: Path) -> None:
    """Changes nothing in the file outside this benchmark's two markers."""
    start, end = (f"<!-- {edge} of {results.benchmark} -->" for edge in ("start", "end"))
    block = f"{start}\n{section(results, legend=False)}\n{end}"
    with FileLock(lock):
        text = path.read_text(encoding="utf-8", errors="surrogateescape") if path.exists() else PREAMBLE
        before, closed, after = text.partition(end)
        text = before.rpartition(start)[0] + block + after if closed and start in before else f"{text}\n{block}\n"
        write_file(path, text, private=False)
