"""A sheet of an Excel or OpenDocument workbook, as rows of text."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from harness.cohort.spreadsheet.header import find_header
from harness.cohort.spreadsheet.rows import SheetRow, WorkbookNumber, normalised_text
from harness.cohort.spreadsheet.workbook_size import check_workbook_size
from harness.errors import InputError
from harness.problems import Action, Problem, Remedy

UNKNOWN_SHEET = "unknown sheet"
AMBIGUOUS_SHEET = "ambiguous sheet"

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def read_best_sheet(
    path: Path, wanted: Sequence[str], stated_sheet: str | None, max_rows: int
) -> tuple[str, list[SheetRow]]:
    """The name and the first filled rows of the stated sheet, or else of the one with the most `wanted` titles.

    Where no titles are wanted, the widest sheet is taken.
    """
    rows_by_sheet = _read_sheets(path, stated_sheet, max_rows)
    scores = {name: find_header(rows, wanted).score for name, rows in rows_by_sheet.items()}
    best_score = max(scores.values())
    best_sheets = [name for name, score in scores.items() if score == best_score]
    if len(best_sheets) > 1 and best_score > 0:
        setting = "`sheet`" if wanted else "--sheet"
        message = f"{path}: the sheets {', '.join(best_sheets)} all fit; name one with {setting}"
        raise InputError(Problem(AMBIGUOUS_SHEET, message, file=path, remedies=_choose_one_of(best_sheets)))
    return best_sheets[0], rows_by_sheet[best_sheets[0]]


def _choose_one_of(sheets: Sequence[str]) -> tuple[Remedy, ...]:
    return tuple(Remedy(Action.SET_KEY, "sheet", name) for name in sheets)


def _read_sheets(path: Path, stated_sheet: str | None, max_rows: int) -> dict[str, list[SheetRow]]:
    """By name, the first filled rows of the stated sheet, or else of every sheet."""
    check_workbook_size(path)
    book = CalamineWorkbook.from_path(path)
    names = book.sheet_names
    if stated_sheet is not None:
        names = [name for name in names if normalised_text(name) == normalised_text(stated_sheet)]
    if not names:
        message = f"{path}: no sheet {stated_sheet!r}; it has {', '.join(book.sheet_names)}"
        raise InputError(Problem(UNKNOWN_SHEET, message, file=path, remedies=_choose_one_of(book.sheet_names)))

    knows_merged_cells = path.suffix.lower() != ".ods"  # calamine does not read OpenDocument's merged cells.
    rows_by_sheet = {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merged_cells)
        rows_by_sheet[name] = list(islice(_filled_rows(sheet, knows_merged_cells), max_rows))
    return rows_by_sheet


def _filled_rows(sheet: CalamineSheet, knows_merged_cells: bool) -> Iterator[SheetRow]:
    if not sheet.start:
        return
    merged_by_row: dict[int, list[range]] = {}
    if knows_merged_cells:
        for (top, left), (_, right) in sheet.merged_cell_ranges:
            merged_by_row.setdefault(top, []).append(range(left, right + 1))

    # `iter_rows` starts at the sheet's first row, but at its first filled column.
    _, first_filled_column = sheet.start
    left_margin = [""] * first_filled_column
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(rows):
        if values.count("") == len(values):  # A quick test first, since a sheet may have very many empty rows.
            continue
        cells = list(map(_cell_text, values))
        if any(cells):
            yield SheetRow(index + 1, left_margin + cells, merged_by_row.get(index, ()))


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return WorkbookNumber(repr(value).removesuffix(".0"))
    if isinstance(value, CellError):
        return value.value
    return str(value).strip()
