"""A spreadsheet, as people save it, turned into a header and numbered rows of text."""

import csv
import gzip
import re
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import inf
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError

from harness.cohort.spreadsheet import workbook
from harness.cohort.spreadsheet.header import WITHIN_ROWS, best_row, is_turned, read_header
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.config import did_you_mean
from harness.doubts import Doubt, DoubtKind
from harness.errors import InputError

MAX_ROWS = 100_000
MAX_BYTES = 1 << 30
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb18030"]
_ROWS_TO_READ = MAX_ROWS + 2 * WITHIN_ROWS

GUESSED_ENCODING = DoubtKind("guessed encoding", "the table's encoding was guessed, so some letters may be misread")


@dataclass(frozen=True)
class Spreadsheet:
    path: Path
    header: Sequence[str]
    groups: Sequence[str]
    """For each column, what stands above its title, such as `Postoperative`."""
    rows: Sequence[SheetRow]
    separator: str | None
    sheet: str | None = None
    doubts: Sequence[Doubt] = ()
    header_end: int = 1
    """The number of the header's last row."""

    def column(self, name: str) -> int:
        alike = self._positions.get(normalised_text(name), [])
        found = [i for i in alike if self.header[i] == name] or alike
        if not found:
            titles = zip(self.header, self.groups, strict=True)
            grouped = [
                repr(title) for title, group in titles if normalised_text(title) == normalised_text(f"{group} {name}")
            ]
            hint = f" (did you mean {' or '.join(grouped)}?)" if grouped else did_you_mean(name, self.header)
            raise InputError(f"{self.path}: no column {name!r}{hint}")
        if len(found) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are called {name!r}; rename all but one")
        return found[0]

    def where(self, row: SheetRow, column: int | None = None) -> str:
        place = f"{self.path}, row {row.number}"
        return place if column is None else f"{place}, column {self.header[column]!r}"

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for i, title in enumerate(self.header):
            positions.setdefault(normalised_text(title), []).append(i)
        return positions


def read_table(
    path: Path, expected: Iterable[str], sheet: str | None = None, encoding: str | None = None
) -> Spreadsheet:
    """The header is where most of the `expected` column names are; the first of them is that of the ids."""
    wanted = list(dict.fromkeys(map(normalised_text, expected)))
    doubts: list[Doubt] = []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB")
        if path.suffix.lower() in workbook.SUFFIXES:
            separator, (sheet, rows) = None, _best_sheet(path, wanted, sheet)
        else:
            (lines, doubts), sheet = _lines(path, encoding), None
            separator = max(SEPARATORS, key=lambda s: _fit(_split(path, lines, s, False), wanted))
            taken = (lines.popleft() for _ in range(len(lines)))  # A wide table's text is freed as its cells are made.
            rows = list(islice(_split(path, taken, separator, True), _ROWS_TO_READ))
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    matches, start = best_row(rows, wanted)
    if (not wanted or matches < len(wanted)) and is_turned(rows, wanted, matches):
        raise InputError(
            f"{path}: the patients are in columns, with a row for each feature; turn the table so that each patient "
            "has a row (in Excel: copy, Paste Special, Transpose), under one row of titles"
        )
    if not matches:
        columns = f"the columns {', '.join(sorted(wanted))}" if wanted else "column titles"
        raise InputError([f"{path}: no header row with {columns}", *(doubt.message for doubt in doubts)])
    header, groups, body = read_header(rows, start, wanted)
    header_end = rows[-len(body) - 1].number
    table = Spreadsheet(path, header, groups, body, separator, sheet, doubts, header_end)
    _check_shape(table)
    return table


def _fit(rows: Iterable[SheetRow], wanted: Sequence[str]) -> tuple[int, int]:
    """How well a separator splits the text: by the names it finds, then by how many rows get one width."""
    first = list(islice(rows, WITHIN_ROWS))
    widths = Counter(len(row.cells) for row in first if len(row.cells) > 1)
    names, even = best_row(first, wanted)[0], max(widths.values(), default=0)
    return (names, even) if wanted else (even, names)


def _check_shape(table: Spreadsheet) -> None:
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


def _lines(path: Path, encoding: str | None) -> tuple[deque[str], list[Doubt]]:
    text, doubts = _text(path, encoding)
    return deque(re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)), doubts


def _text(path: Path, encoding: str | None) -> tuple[str, list[Doubt]]:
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
            f"{path}: not a text table in {encoding or 'a known encoding'}; "
            "name the right one with `encoding`, or save it as CSV (UTF-8) or xlsx"
        )
    text = str(decoded)
    word = None if encoding or decoded.encoding.startswith("utf") else re.search(r"\w{0,9}[^\x00-\x7f]\w{0,9}", text)
    if not word:
        return text, []
    message = (
        f"{path}: the encoding was guessed to be {decoded.encoding}, which gives text such as {word[0]!r}; "
        'name the right one with `encoding` in the benchmark file, for example "gbk", "cp1250" or "cp1252"'
    )
    return text, [Doubt(GUESSED_ENCODING, message)]


def _split(path: Path, lines: Iterable[str], separator: str, strict: bool) -> Iterator[SheetRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            stripped = list(map(str.strip, cells))
            if any(stripped):
                yield SheetRow(number, stripped)
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, row {number + 1}: a quotation mark is out of place ({error})") from None


def _best_sheet(path: Path, wanted: Sequence[str], sheet: str | None) -> tuple[str, list[SheetRow]]:
    sheets = workbook.read_sheets(path, sheet, _ROWS_TO_READ, MAX_BYTES)
    scores = {name: best_row(rows, wanted)[0] for name, rows in sheets.items()}
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise InputError(
            f"{path}: the sheets {', '.join(best)} all fit; name one with {'`sheet`' if wanted else '--sheet'}"
        )
    return best[0], sheets[best[0]]
