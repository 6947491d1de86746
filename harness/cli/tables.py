"""Leaderboards and comparisons as tables in a terminal."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.report import comparison, leaderboard
from harness.results.comparison import Comparison
from harness.results.schema import Evaluation, Results

WIDTH_FOR_ONE_TABLE = 190
"""In a narrower terminal the leaderboard is split in two, so that no number is cut off."""
WIDTH_OF_A_LOG_FILE = 200
BREAK_IN_A_TITLE = re.compile(r" (?=/|best|rank)")
"""Titles such as "Train /fold" and "Tied with best" take two lines, which keeps their columns narrow."""


def show_results(results: Results, *, legend: bool = True) -> None:
    console = _start_output(leaderboard.title(results), leaderboard.heading(results))
    header = list(leaderboard.COLUMNS)
    rows = [leaderboard.cells(row) for row in results.entries]
    if console.width >= WIDTH_FOR_ONE_TABLE:
        console.print(_table(header, rows))
    else:
        console.print(_table(_ranking_cells(header), [_ranking_cells(row) for row in rows]))
        console.print(_table(_cost_cells(header), [_cost_cells(row) for row in rows]))

    for row in results.entries:
        if notes := leaderboard.notes(row):
            console.print(f"{row.name}: {notes}", style="red" if row.status == "failed" else None)
    if results.external:
        console.print()
        _print_parts(console, leaderboard.external_parts(results.external))
    if legend:
        console.print(f"\n{leaderboard.LEGEND}", style="dim")


def show_evaluation(results: Evaluation) -> None:
    console = _start_output(leaderboard.title(results), leaderboard.evaluation_heading(results))
    _print_parts(console, leaderboard.external_parts(results))


def show_comparison(results: Comparison) -> None:
    console = _start_output(comparison.title(results), heading=[])
    _print_parts(console, comparison.parts(results))


def _ranking_cells(cells: Sequence[str]) -> Sequence[str]:
    return cells[: len(leaderboard.RANKING_COLUMNS)]


def _cost_cells(cells: Sequence[str]) -> Sequence[str]:
    """The entry's name, with its times and memory."""
    entry = cells[leaderboard.COLUMNS.index("Entry")]
    return [entry, *cells[len(leaderboard.RANKING_COLUMNS) :]]


def _start_output(title: str, heading: Sequence[str]) -> Console:
    """Prints the title and the lines under it, and returns the console. It prints text as it is, not as Rich markup."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = WIDTH_OF_A_LOG_FILE
    console.print(f"\n{title}", style="bold")
    console.print("\n".join(heading))
    return console


def _print_parts(console: Console, parts: Iterable[str | leaderboard.TextTable]) -> None:
    for part in parts:
        if isinstance(part, str):
            console.print(part)
        else:
            header, rows = part
            console.print(_table(header, rows))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(BREAK_IN_A_TITLE.sub("\n", title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell) for cell in row))
    return table
