"""The leaderboard in a terminal."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.report import comparison, leaderboard
from harness.report.leaderboard import COLUMNS
from harness.results.comparison import Comparison
from harness.results.schema import Evaluation, Results

WIDE = 190
ENTRY, FIRST_COST = COLUMNS.index("Entry"), len(leaderboard.RANKING)


def show(results: Results, *, legend: bool = True) -> None:
    console = _opened(leaderboard.title(results), leaderboard.heading(results))
    rows = [COLUMNS, *map(leaderboard.cells, results.entries)]
    if console.width >= WIDE:
        console.print(_table(*rows))
    else:  # Two tables, so that no figure is cut off.
        console.print(_table(*(row[:FIRST_COST] for row in rows)))
        console.print(_table(*([row[ENTRY], *row[FIRST_COST:]] for row in rows)))
    for row in results.entries:
        if notes := leaderboard.notes(row):
            console.print(f"{row.name}: {notes}", style="red" if row.status == "failed" else None)
    if results.external:
        _print(console, ["", *leaderboard.external_parts(results.external)])
    if legend:
        console.print(f"\n{leaderboard.LEGEND}", style="dim")


def show_evaluation(results: Evaluation) -> None:
    console = _opened(leaderboard.title(results), leaderboard.evaluation_heading(results))
    _print(console, leaderboard.external_parts(results))


def show_comparison(results: Comparison) -> None:
    _print(_opened(comparison.title(results), []), comparison.parts(results))


def _print(console: Console, parts: Iterable[str | leaderboard.TextTable]) -> None:
    for part in parts:
        console.print(part if isinstance(part, str) else _table(part[0], *part[1]))


def _opened(title: str, heading: Sequence[str]) -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(f"\n{title}", style="bold")
    console.print("\n".join(heading))
    return console


def _table(header: Sequence[str], *rows: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(re.sub(r" (?=/|best|rank)", "\n", title), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table
