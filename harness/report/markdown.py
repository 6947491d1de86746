"""The results of a run, an evaluation or a comparison as Markdown."""

import re
from collections.abc import Iterable, Sequence

from harness.report import comparison, leaderboard
from harness.results.comparison import Comparison
from harness.results.schema import CohortHeading, Evaluation, Results

ABOUT_SECTIONS = f"Each section is written by `mvi-zoo run`. {leaderboard.LEGEND}"
PREAMBLE = f"# Leaderboard\n\n{ABOUT_SECTIONS}\n"
MARKUP = re.compile(
    r"""
    [\\`*\[\]<>|&~$@]           # These may be markup anywhere.
    | (?<![^\W_])_ | _(?![^\W_])  # An underscore is markup, except between two letters or digits.
    | :(?=//) | (?<=www)\.        # A link needs its "://" or "www." whole.
    """,
    re.VERBOSE,
)


def escape(text: str) -> str:
    """The text on one line, with a backslash before each character that Markdown could take for markup."""
    one_line = " ".join(text.split())
    return MARKUP.sub(lambda match: f"\\{match.group()}", one_line)


def table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """A Markdown table, in which every cell is escaped."""
    rule = ["---"] * len(header)
    return "\n".join(_table_line(cells) for cells in (header, rule, *rows))


def section(results: Results, *, legend: bool = True) -> str:
    """A run's leaderboard, with its heading and its external validation."""
    rows = [[*leaderboard.cells(row), leaderboard.notes(row)] for row in results.entries]
    blocks = [_opening(results, leaderboard.heading(results)), table([*leaderboard.COLUMNS, "Notes"], rows)]
    if results.external:
        blocks += _as_markdown(leaderboard.external_parts(results.external))
    if legend:
        blocks.append(leaderboard.LEGEND)
    return _joined(blocks)


def evaluation_section(results: Evaluation) -> str:
    opening = _opening(results, leaderboard.evaluation_heading(results))
    return _joined([opening, *_as_markdown(leaderboard.external_parts(results))])


def comparison_section(results: Comparison) -> str:
    title = f"## {escape(comparison.title(results))}"
    return _joined([title, *_as_markdown(comparison.parts(results))])


def marked_section(results: Results) -> str:
    """A run's section between its `markers`, for a file that several benchmarks share."""
    start, end = markers(results.benchmark)
    return f"{start}\n{section(results, legend=False)}\n{end}"


def markers(benchmark: str) -> tuple[str, str]:
    """The invisible comments at the start and at the end of a benchmark's section."""
    return f"<!-- start of {benchmark} -->", f"<!-- end of {benchmark} -->"


def _opening(results: CohortHeading, lines: Iterable[str]) -> str:
    """The section's title, and under it the lines as a list."""
    bullets = "\n".join(f"- {escape(line)}" for line in lines)
    return f"## {escape(leaderboard.title(results))}\n\n{bullets}"


def _as_markdown(parts: Iterable[str | leaderboard.TextTable]) -> list[str]:
    return [escape(part) if isinstance(part, str) else table(part.header, part.rows) for part in parts]


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(escape(cell) for cell in cells)} |"


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(blocks) + "\n"
