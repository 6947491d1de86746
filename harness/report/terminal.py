"""The leaderboard in a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.report import leaderboard
from harness.report.leaderboard import COLUMNS, Results

WIDE = 160
ENTRY, FIRST_COST = COLUMNS.index("Entry"), COLUMNS.index("Sens.")


def show(results: Results) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(f"\n{leaderboard.title(results)}", style="bold")
    console.print("\n".join(leaderboard.heading(results)))
    everything = range(len(COLUMNS))
    if console.width >= WIDE:
        console.print(_table(results, everything))
    else:  # Two tables, so that no figure is cut off.
        console.print(_table(results, everything[:FIRST_COST]))
        console.print(_table(results, [ENTRY, *everything[FIRST_COST:]]))
    for row in results["entries"]:
        if notes := leaderboard.notes(row):
            console.print(f"{row['name']}: {notes}", style="red" if row["status"] == "failed" else None)
    console.print(f"\n{leaderboard.LEGEND}", style="dim")


def _table(results: Results, columns: Sequence[int]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index in columns:
        table.add_column(COLUMNS[index].replace(" /", "\n/").replace(" with ", " with\n"), overflow="fold")
    for row in results["entries"]:
        cells = leaderboard.cells(row)
        table.add_row(*(Text(cells[index]) for index in columns))
    return table
