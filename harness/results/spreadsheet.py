"""A table for people, as CSV or as an Excel workbook, by the ending of its name."""

import io
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.files import FileContent, csv_text
from harness.results.output import Output


def claim_table(path: Path, header: re.Pattern[str], inputs: Collection[Path]) -> Output:
    """An earlier one is known by its first row."""
    if path.suffix.lower() in (".xls", ".xlsm", ".ods"):
        raise InputError(f"{path}: the output is a .csv or an .xlsx file")
    if not _is_workbook(path):
        return Output.file(path, header, inputs)

    def has_own_header() -> bool:
        from python_calamine import CalamineError, load_workbook

        try:
            book = load_workbook(path)
            first = book.get_sheet_by_index(0, load_merged_cells=False).to_python(nrows=1)[0]
        except CalamineError:
            return False
        return len(book.sheet_names) == 1 and bool(header.fullmatch(",".join(map(str, first))))

    return Output(path.parent, [path.name], has_own_header, inputs)


def table_content(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> FileContent:
    if not _is_workbook(path):
        return csv_text(header, rows)
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # Equal results give equal files.
        sheet = book.add_worksheet()
        for row, cells in enumerate([header, *rows]):
            for column, cell in enumerate(cells):  # `write` would take some text for a formula or a link.
                if not isinstance(cell, str):
                    sheet.write_number(row, column, cell)
                elif cell:  # To Excel, an empty text is no empty cell: it is greater than any number.
                    sheet.write_string(row, column, cell)
        sheet.autofit()
    return file.getvalue()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"
