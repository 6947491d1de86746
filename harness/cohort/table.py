"""A spreadsheet, as people save it, turned into a header and numbered rows of text."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook, CellError

from harness.config import did_you_mean
from harness.errors import InputError

MAX_ROWS = 100_000
MAX_BYTES = 1 << 30
MAX_SHEET_CELLS = 100_000_000
HEADER_WITHIN_ROWS = 50
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb18030"]


class WorkbookNumber(str):
    """A cell that a workbook stores as a number, so its point is known to be a decimal point."""


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet or an editor shows it."""
    cells: Sequence[str]


@dataclass(frozen=True)
class Table:
    path: Path
    header: Sequence[str]
    rows: Sequence[Row]
    separator: str | None
    sheet: str | None = None

    def column(self, name: str) -> int:
        found = [i for i, title in enumerate(self.header) if title == name] or [
            i for i, title in enumerate(self.header) if plain(title) == plain(name)
        ]
        if not found:
            raise InputError(f"{self.path}: no column {name!r}{did_you_mean(name, self.header)}")
        if len(found) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are called {name!r}; rename all but one")
        return found[0]

    def where(self, row: Row | int, column: int | None = None) -> str:
        place = f"{self.path}, row {row.number if isinstance(row, Row) else row}"
        return place if column is None else f"{place}, column {self.header[column]!r}"


def plain(text: str) -> str:
    """Text without the differences that people do not mean: case, width and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: Path, expected: Iterable[str], sheet: str | None = None, encoding: str | None = None) -> Table:
    """The header is the row that holds most of the `expected` column names; titles above it are skipped.

    With no names to go by, it is the first row that is about as full as the widest.
    """
    wanted = {plain(name) for name in expected}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB")
        if path.suffix.lower() in WORKBOOKS:
            separator, (sheet, rows) = None, _best_sheet(path, wanted, sheet)
        else:
            text, sheet = _text(path, encoding), None
            separator = max(SEPARATORS, key=lambda s: _fit(_split(path, text, s, False), wanted))
            rows = list(islice(_split(path, text, separator, True), MAX_ROWS + HEADER_WITHIN_ROWS + 1))
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    matches, start = _find_header(rows, wanted)
    if not matches:
        raise InputError(
            f"{path}: no header row with {f'the columns {_listed(wanted)}' if wanted else 'column titles'}"
        )
    table = Table(path, rows[start].cells, rows[start + 1 :], separator, sheet)
    _check_shape(table)
    return table


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def _fit(rows: Iterable[Row], wanted: set[str]) -> tuple[int, int]:
    """How well a separator splits the text: by the names it finds, then by how many rows get one width."""
    first = list(islice(rows, HEADER_WITHIN_ROWS))
    widths = Counter(len(row.cells) for row in first if len(row.cells) > 1)
    names, even = _find_header(first, wanted)[0], max(widths.values(), default=0)
    return (names, even) if wanted else (even, names)


def _check_shape(table: Table) -> None:
    if not table.rows:
        raise InputError(f"{table.path}: no rows under the header")
    if len(table.rows) > MAX_ROWS:
        raise InputError(f"{table.path}: more than the limit of {MAX_ROWS:,} rows")
    # A stray or lost separator would move every later value into the wrong column.
    width = len(table.header)
    named = max(i for i, title in enumerate(table.header) if title) + 1
    ragged = [row for row in table.rows if len(row.cells) < named or any(row.cells[width:])]
    if ragged:
        raise InputError(
            f"{table.where(row)}: {len(row.cells)} cells under a header of {width}; "
            f"look for a stray or missing {table.separator!r}, or a note that is not a patient"
            for row in ragged
        )


def _find_header(rows: Iterable[Row], wanted: set[str]) -> tuple[int, int]:
    """How many wanted names the best row holds, and its position."""
    first = list(islice(rows, HEADER_WITHIN_ROWS))
    if wanted:
        scores = [len(wanted & set(map(plain, row.cells))) for row in first]
        return (max(scores), scores.index(max(scores))) if scores else (0, 0)
    filled = [sum(map(bool, row.cells)) for row in first]
    return next(((n, i) for i, n in enumerate(filled) if n > 1 and n >= 0.75 * max(filled)), (0, 0))


def _text(path: Path, encoding: str | None) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB once unpacked")
    # The threshold and `best()` judge likeness to prose, and so prefer "â‰¥1210" to the valid UTF-8 "≥1210".
    matches = charset_normalizer.from_bytes(data, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=inf)
    # UTF-16 can be valid UTF-8 too, but is full of NULs.
    decoded = max(matches, key=lambda m: m.encoding == "utf_8" and data.count(0) < len(data) / 10, default=None)
    if decoded is None:
        raise InputError(
            f"{path}: not a text table in {encoding or 'a known encoding'}; save it as CSV (UTF-8) or xlsx"
        )
    return str(decoded)


def _split(path: Path, text: str, separator: str, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield Row(number, stripped)
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, row {number + 1}: a quotation mark is out of place ({error})") from None


def _best_sheet(path: Path, wanted: set[str], sheet: str | None) -> tuple[str, list[Row]]:
    _check_workbook_size(path)
    book = CalamineWorkbook.from_path(path)
    names = [name for name in book.sheet_names if sheet is None or plain(name) == plain(sheet)]
    if not names:
        raise InputError(f"{path}: no sheet {sheet!r}; it has {', '.join(book.sheet_names)}")
    sheets = {name: list(_sheet_rows(path, book, name)) for name in names}
    scores = {name: _find_header(rows, wanted)[0] for name, rows in sheets.items()}
    best = [name for name in names if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise InputError(
            f"{path}: the sheets {', '.join(best)} all fit; name one with {'`sheet`' if wanted else '--sheet'}"
        )
    return best[0], sheets[best[0]]


def _check_workbook_size(path: Path) -> None:
    """From the archive's index and each sheet's stated range: calamine allocates a whole sheet at once."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(item.file_size for item in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB once unpacked")
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            columns = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1])) if corner else 0
            if corner and columns * int(corner[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches to cell {b''.join(corner.groups()).decode()}, over the limit of "
                    f"{MAX_SHEET_CELLS:,} cells; copy the table into a new workbook"
                )


def _sheet_rows(path: Path, book: CalamineWorkbook, name: str) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.height > MAX_ROWS + HEADER_WITHIN_ROWS:
        raise InputError(f"{path}: the sheet {name!r} has more than the limit of {MAX_ROWS:,} rows")
    rows: Sequence[Sequence[object]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for number, values in enumerate(rows, start=1):
        if any(cells := list(map(_cell_text, values))):
            yield Row(number, cells)


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return WorkbookNumber(repr(value).removesuffix(".0"))
    return value.value if isinstance(value, CellError) else str(value).strip()
