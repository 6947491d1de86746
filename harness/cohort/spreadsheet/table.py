"""A spreadsheet, as people save it, turned into a header and numbered rows of text."""

import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from python_calamine import CalamineError

from harness.cohort.spreadsheet import limits, workbook
from harness.cohort.spreadsheet.delimited import read_delimited
from harness.cohort.spreadsheet.header import ROWS_TO_SEARCH, find_header, is_transposed, read_header
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.config import did_you_mean
from harness.doubts import Doubt
from harness.errors import InputError
from harness.problems import CORRECT_TABLE, REPLACE_FILE, Action, Problem, Remedy

UNREADABLE_TABLE = "unreadable table"
TRANSPOSED_TABLE = "transposed table"
NO_HEADER = "no header"
NO_ROWS = "no rows"
RAGGED_ROW = "ragged row"
UNKNOWN_COLUMN = "unknown column"
REPEATED_TITLE = "repeated title"

_ROWS_TO_READ = limits.MAX_ROWS + 2 * ROWS_TO_SEARCH
"""Enough to see that a table has too many rows, wherever its header is."""


@dataclass(frozen=True)
class Spreadsheet:
    """A table whose cells are still text."""

    path: Path
    header: Sequence[str]
    """Each column's title."""
    groups: Sequence[str]
    """For each column, what stands above its title, such as `Postoperative`."""
    rows: Sequence[SheetRow]
    """The rows under the header that are not empty."""
    separator: str | None
    """None for a workbook."""
    sheet: str | None = None
    doubts: Sequence[Doubt] = ()
    header_end: int = 1
    """The number of the header's last row."""

    def column(self, name: str) -> int:
        """The position of the column with this title. Case and spacing count only where two titles differ by them."""
        alike = self._positions_by_title.get(normalised_text(name), [])
        exact = [position for position in alike if self.header[position] == name]
        positions = exact or alike
        if not positions:
            cause = f"no column {name!r}{self._hint_at_title(name)}"
            raise InputError(self.problem(UNKNOWN_COLUMN, cause, column=name))
        if len(positions) > 1:
            cause = f"{len(positions)} columns are called {name!r}; rename all but one"
            raise InputError(self.problem(REPEATED_TITLE, cause, column=name))
        return positions[0]

    def title_with_group(self, column: int) -> str:
        return f"{self.groups[column]} {self.header[column]}".strip()

    def where(self, row: SheetRow, column: int | None = None) -> str:
        """The start of a message about a row or a cell, such as `cohort.csv, row 7, column 'AFP'`."""
        place = f"{self.path}, row {row.number}"
        if column is None:
            return place
        return f"{place}, column {self.header[column]!r}"

    def problem(
        self, kind: str, cause: str, *, column: str | None = None, remedies: Sequence[Remedy] = (CORRECT_TABLE,)
    ) -> Problem:
        """A problem with the whole table, or with the whole of the column that has this title."""
        return Problem(kind, f"{self.path}: {cause}", file=self.path, column=column, remedies=tuple(remedies))

    def row_problem(
        self,
        kind: str,
        row: SheetRow,
        cause: str,
        *,
        column: int | None = None,
        patient: str | None = None,
        remedies: Sequence[Remedy] = (CORRECT_TABLE,),
    ) -> Problem:
        """A problem with one row or, given the position of a column, with one cell."""
        return Problem(
            kind,
            f"{self.where(row, column)}: {cause}",
            file=self.path,
            patient=patient or None,
            row=row.number,
            column=None if column is None else self.header[column],
            remedies=tuple(remedies),
        )

    def _hint_at_title(self, name: str) -> str:
        """Suggests `name` with its group in front, such as `Preoperative AFP` for `AFP`, or else a similar title."""
        grouped_titles = [
            repr(title)
            for title, group in zip(self.header, self.groups, strict=True)
            if normalised_text(title) == normalised_text(f"{group} {name}")
        ]
        if grouped_titles:
            return f" (did you mean {' or '.join(grouped_titles)}?)"
        return did_you_mean(name, self.header)

    @cached_property
    def _positions_by_title(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, title in enumerate(self.header):
            positions.setdefault(normalised_text(title), []).append(position)
        return positions


def read_table(
    path: Path, expected: Iterable[str], sheet: str | None = None, encoding: str | None = None
) -> Spreadsheet:
    """Reads a text table or a workbook. Raises InputError unless it has a header with rows of its width under it.

    The header is where most of the `expected` titles are. The first must be the title of the patient ids.
    """
    wanted = list(dict.fromkeys(map(normalised_text, expected)))
    separator = None
    doubts: list[Doubt] = []
    try:
        limits.check_bytes(path, path.stat().st_size)
        if path.suffix.lower() in workbook.SUFFIXES:
            sheet, rows = workbook.read_best_sheet(path, wanted, sheet, _ROWS_TO_READ)
        else:
            sheet = None
            rows, separator, doubts = read_delimited(path, wanted, encoding, _ROWS_TO_READ)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, CalamineError) as error:
        message = f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}"
        remedies = (REPLACE_FILE, Remedy(Action.SET_KEY, "table"))
        raise InputError(Problem(UNREADABLE_TABLE, message, file=path, remedies=remedies)) from None

    header = read_header(rows, _header_position(path, rows, wanted, doubts), wanted)
    table = Spreadsheet(
        path,
        header=header.titles,
        groups=header.groups,
        rows=rows[header.last_position + 1 :],
        separator=separator,
        sheet=sheet,
        doubts=doubts,
        header_end=rows[header.last_position].number,
    )
    _check_shape(table)
    return table


def _header_position(path: Path, rows: Sequence[SheetRow], wanted: Sequence[str], doubts: Sequence[Doubt]) -> int:
    """The position of the header among the rows.

    If there is no header, the error also lists the `doubts` about the encoding, since that may be the reason.
    """
    candidate = find_header(rows, wanted)
    has_every_wanted_title = bool(wanted) and candidate.score == len(wanted)
    if not has_every_wanted_title and is_transposed(rows, wanted, candidate.score):
        message = (
            f"{path}: the patients are in columns, with a row for each feature; turn the table so that each patient "
            "has a row (in Excel: copy, Paste Special, Transpose), under one row of titles"
        )
        raise InputError(Problem(TRANSPOSED_TABLE, message, file=path, remedies=(CORRECT_TABLE,)))
    if candidate.score == 0:
        titles = f"the columns {', '.join(sorted(wanted))}" if wanted else "column titles"
        problems = [Problem(NO_HEADER, f"{path}: no header row with {titles}", file=path, remedies=(CORRECT_TABLE,))]
        problems += [Problem(doubt.kind.name, doubt.message, file=path, remedies=doubt.remedies) for doubt in doubts]
        raise InputError(problems)
    return candidate.position


def _check_shape(table: Spreadsheet) -> None:
    """Raises InputError if the table has no rows, too many, or rows of another width than the header."""
    if not table.rows:
        raise InputError(table.problem(NO_ROWS, "no rows under the header"))
    if len(table.rows) > limits.MAX_ROWS:
        raise limits.too_large_error(table.path, f"more than the limit of {limits.MAX_ROWS:,} rows")

    # A stray or lost separator would move every later value into the wrong column.
    width = len(table.header)
    last_titled_column = max(position for position, title in enumerate(table.header) if title)
    problems = []
    for row in table.rows:
        if len(row.cells) <= last_titled_column or any(row.cells[width:]):
            cause = (
                f"{len(row.cells)} cells under a header of {width}; "
                f"look for a stray or missing {table.separator!r}, or a note that is not a patient"
            )
            problems.append(table.row_problem(RAGGED_ROW, row, cause))
    if problems:
        raise InputError(problems)
