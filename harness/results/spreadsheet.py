"""Writes a table for people, as CSV or as an Excel workbook, according to the ending of the file's name."""

import io
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.files import FileContent, csv_text
from harness.problems import Problem
from harness.results.output import OutputClaim

UNSUPPORTED_ENDINGS = (".xls", ".xlsm", ".ods")
UNSUPPORTED_OUTPUT = "unsupported output format"
FIXED_CREATION_DATE = datetime(2000, 1, 1)
"""Every workbook has this date, so that equal results give equal files."""


def claim_table(path: Path, header: re.Pattern[str], inputs: Collection[Path]) -> OutputClaim:
    """Claims `path` for a table. A file that is there counts as an earlier output if its first row matches `header`."""
    if path.suffix.lower() in UNSUPPORTED_ENDINGS:
        raise InputError(Problem(UNSUPPORTED_OUTPUT, f"{path}: the output is a .csv or an .xlsx file", file=path))
    if not _is_workbook(path):
        return OutputClaim.for_file(path, header, inputs)
    return OutputClaim(
        path.parent, [path.name], holds_earlier_output=lambda: _is_one_sheet_with_header(path, header), inputs=inputs
    )


def table_content(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> FileContent:
    """The table in the format that the ending of `path` asks for. Nothing is written."""
    if _is_workbook(path):
        return _workbook_bytes([header, *rows])
    return csv_text(header, rows)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _is_one_sheet_with_header(path: Path, header: re.Pattern[str]) -> bool:
    from python_calamine import CalamineError, load_workbook

    try:
        book = load_workbook(path)
        sheet = book.get_sheet_by_index(0, load_merged_cells=False)
        first_row = sheet.to_python(nrows=1)[0]
    except CalamineError:
        return False
    first_line = ",".join(str(cell) for cell in first_row)
    return len(book.sheet_names) == 1 and bool(header.fullmatch(first_line))


def _workbook_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    import xlsxwriter

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": FIXED_CREATION_DATE})
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                # The general `sheet.write` would take some text for a formula or a link.
                if not isinstance(cell, str):
                    sheet.write_number(row, column, cell)
                elif cell:  # An empty text is not written, since Excel takes it as greater than any number.
                    sheet.write_string(row, column, cell)
        sheet.autofit()
    return file.getvalue()
