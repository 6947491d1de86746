"""A spreadsheet, as people save it, turned into a header and numbered rows of text."""

import csv
import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from harness.config import did_you_mean
from harness.errors import InputError

MAX_ROWS = 100_000
MAX_BYTES = 1 << 30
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


def read_table(path: Path, expected: Iterable[str], sheet: str | None = None) -> Table:
    """The header is the row that holds most of the `expected` column names; titles above it are skipped."""
    wanted = {plain(name) for name in expected}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB")
        if path.suffix.lower() in WORKBOOKS:
            separator, rows = None, _best_sheet(path, wanted, sheet)
        else:
            text = _text(path)
            separator = max(SEPARATORS, key=lambda s: _find_header(_split(path, text, s, False), wanted)[0])
            rows = list(islice(_split(path, text, separator, True), MAX_ROWS + HEADER_WITHIN_ROWS + 1))
    except (OSError, EOFError, zlib.error, CalamineError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    matches, start = _find_header(rows, wanted)
    if not matches:
        raise InputError(f"{path}: no header row with the columns {', '.join(sorted(wanted))}")
    table = Table(path, rows[start].cells, rows[start + 1 :], separator)
    _check_shape(table)
    return table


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
    scores = [len(wanted & set(map(plain, row.cells))) for row in islice(rows, HEADER_WITHIN_ROWS)]
    return (max(scores), scores.index(max(scores))) if scores else (0, 0)


def _text(path: Path) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB once unpacked")
    decoded = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise InputError(f"{path}: not a text table; save it as CSV (UTF-8) or xlsx")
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


def _best_sheet(path: Path, wanted: set[str], sheet: str | None) -> list[Row]:
    book = CalamineWorkbook.from_path(path)
    names = [name for name in book.sheet_names if sheet is None or plain(name) == plain(sheet)]
    if not names:
        raise InputError(f"{path}: no sheet {sheet!r}; it has {', '.join(book.sheet_names)}")
    sheets = {name: list(_sheet_rows(book, name)) for name in names}
    scores = {name: _find_header(rows, wanted)[0] for name, rows in sheets.items()}
    best = [name for name in names if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise InputError(f"{path}: the sheets {', '.join(best)} all fit; name one with `sheet`")
    return sheets[best[0]]


def _sheet_rows(book: CalamineWorkbook, name: str) -> Iterator[Row]:
    for number, values in enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), start=1):
        cells = [
            WorkbookNumber(repr(value).removesuffix(".0")) if isinstance(value, float) else str(value).strip()
            for value in values
        ]
        if any(cells):
            yield Row(number, cells)
