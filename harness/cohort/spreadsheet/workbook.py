"""The sheets of an Excel or OpenDocument workbook, as rows of text."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple
from xml.parsers import expat

from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from harness.cohort.spreadsheet.rows import SheetRow, WorkbookNumber, normalised_text
from harness.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_SHEET_CELLS = 100_000_000
MAX_CELLS_OF_A_SPARSE_SHEET = 20_000_000
"""calamine sets memory aside for every cell up to the last filled one, however few of them are filled."""
_STATED_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*><(?!/)')


class _Cell(NamedTuple):
    column: int
    row: int

    def __str__(self) -> str:
        letters, rest = "", self.column
        while rest > 0:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(65 + letter) + letters
        return f"{letters}{self.row}"


def read_sheets(path: Path, only: str | None, max_rows: int, max_bytes: int) -> dict[str, list[SheetRow]]:
    """By name, the first `max_rows` filled rows of each sheet."""
    _check_size(path, max_bytes)
    book = CalamineWorkbook.from_path(path)
    names = [name for name in book.sheet_names if only is None or normalised_text(name) == normalised_text(only)]
    if not names:
        raise InputError(f"{path}: no sheet {only!r}; it has {', '.join(book.sheet_names)}")
    merges = path.suffix.lower() != ".ods"  # calamine does not read those of OpenDocument.
    sheets = ((name, book.get_sheet_by_name(name, load_merged_cells=merges)) for name in names)
    return {name: list(islice(_rows(sheet, merges), max_rows)) for name, sheet in sheets}


def _rows(sheet: CalamineSheet, merges: bool) -> Iterator[SheetRow]:
    if not sheet.start:
        return
    merged: dict[int, list[range]] = {}
    for (top, left), (_, right) in sheet.merged_cell_ranges if merges else ():
        merged.setdefault(top, []).append(range(left, right + 1))
    # `iter_rows` starts at the sheet's first row, but at its first filled column.
    margin = [""] * sheet.start[1]
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(rows):
        if values.count("") < len(values) and any(cells := list(map(_cell_text, values))):
            yield SheetRow(index + 1, margin + cells, merged.get(index, ()))


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return WorkbookNumber(repr(value).removesuffix(".0"))
    return value.value if isinstance(value, CellError) else str(value).strip()


def _check_size(path: Path, max_bytes: int) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(item.file_size for item in archive.infolist()) > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes >> 30} GB once unpacked")
        for item in archive.infolist():
            # A filled cell takes over ten bytes, so a sheet with more cells than that allows is mostly empty.
            limit = min(MAX_SHEET_CELLS, max(MAX_CELLS_OF_A_SPARSE_SHEET, item.file_size // 10))
            with archive.open(item) as part:
                stated = _STATED_CORNER.search(part.read(4096))
                if stated and _column_number(stated[1]) * int(stated[2]) <= limit:
                    continue
                part.seek(0)
                right, lowest = _outermost_ods(part) if item.filename == "content.xml" else _outermost_xlsx(part)
            if right.column * lowest.row > limit:
                cells = " and to cell ".join(map(str, dict.fromkeys((right, lowest))))
                raise InputError(
                    f"{path}: a sheet reaches to cell {cells}, which makes it too large to read; delete what is there "
                    "(it may be only a space), or copy the table into a new workbook"
                )


def _outermost_xlsx(part: IO[bytes]) -> tuple[_Cell, _Cell]:
    """The filled cells farthest right and down. The stated range may be absent, or count cells that are empty."""
    right = lowest = (b"A", b"1")
    carried = b""
    while block := part.read(1 << 20):
        cells = _FILLED_CELL.findall(carried + block)
        right = max([right, *cells], key=lambda cell: (len(cell[0]), cell[0]))
        lowest = max([lowest, *cells], key=lambda cell: int(cell[1]))
        carried = block[-200:]
    return _Cell(_column_number(right[0]), int(right[1])), _Cell(_column_number(lowest[0]), int(lowest[1]))


def _outermost_ods(part: IO[bytes]) -> tuple[_Cell, _Cell]:
    """The same for OpenDocument, whose cells have no address: empty ones are written once, with a count."""
    right = lowest = _Cell(1, 1)
    column = row = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal right, lowest, column, row
        if tag == "table:table":
            row = 0
        elif tag == "table:table-row":
            column, row = 0, row + int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                right = _Cell(column, row) if column > right.column else right
                lowest = _Cell(column, row) if row > lowest.row else lowest

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with suppress(expat.ExpatError, ValueError):  # calamine says what is wrong with a damaged file.
        parser.ParseFile(part)
    return right, lowest


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
