"""The leaderboard as Markdown."""

import re
from collections.abc import Iterable, Sequence

from harness.report import comparison, leaderboard
from harness.results.comparison import Comparison
from harness.results.schema import Evaluation, Heading, Results

ABOUT_SECTIONS = f"Each section is written by `python -m harness run`. {leaderboard.LEGEND}"
PREAMBLE = f"# Leaderboard\n\n{ABOUT_SECTIONS}\n"
# An underscore inside a word is not markup, and a link needs its "://" or "www." whole.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(text.split()))


def section(results: Results, *, legend: bool = True) -> str:
    rows = ([*leaderboard.cells(row), leaderboard.notes(row)] for row in results.entries)
    parts = [_opening(results, leaderboard.heading(results)), table([*leaderboard.COLUMNS, "Notes"], rows)]
    if results.external:
        parts += _parts(leaderboard.external_parts(results.external))
    return "\n\n".join([*parts, leaderboard.LEGEND] if legend else parts) + "\n"


def evaluation_section(results: Evaluation) -> str:
    opening = _opening(results, leaderboard.evaluation_heading(results))
    return "\n\n".join([opening, *_parts(leaderboard.external_parts(results))]) + "\n"


def comparison_section(results: Comparison) -> str:
    return "\n\n".join([f"## {escape(comparison.title(results))}", *_parts(comparison.parts(results))]) + "\n"


def _opening(results: Heading, lines: Iterable[str]) -> str:
    return f"## {escape(leaderboard.title(results))}\n\n" + "\n".join(f"- {escape(line)}" for line in lines)


def _parts(parts: Iterable[str | leaderboard.TextTable]) -> list[str]:
    return [escape(part) if isinstance(part, str) else table(*part) for part in parts]


def table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(escape, row))} |" for row in (header, ["---"] * len(header), *rows))


def marked_section(results: Results) -> str:
    start, end = markers(results.benchmark)
    return f"{start}\n{section(results, legend=False)}\n{end}"


def markers(benchmark: str) -> list[str]:
    return [f"<!-- {edge} of {benchmark} -->" for edge in ("start", "end")]
