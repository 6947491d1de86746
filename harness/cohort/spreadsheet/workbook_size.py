"""Refuses a workbook that would fill the memory, before it is opened.

calamine sets memory aside for every cell up to the last filled one, however few of them are filled. So one stray
space far away from the table can take gigabytes.
"""

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from string import ascii_uppercase
from typing import IO, NamedTuple
from xml.parsers import expat

from harness.cohort.spreadsheet import limits

MAX_SHEET_CELLS = 100_000_000
MAX_CELLS_OF_A_SPARSE_SHEET = 20_000_000
MIN_BYTES_OF_A_FILLED_CELL = 10
"""A filled cell takes at least this many bytes of XML. A sheet with fewer bytes per cell is sparse (mostly empty)."""

_BYTES_WITH_THE_STATED_RANGE = 4096
"""An Excel sheet may state its range of cells, such as `A1:K200`. It is looked for in this many of the first bytes."""
_BLOCK_BYTES = 1 << 20
_OVERLAP_BYTES = 200
"""Blocks overlap, so that a cell's tag is not lost where a block ends."""
_STATED_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*><(?!/)')


class _CellAddress(NamedTuple):
    """A cell's place in a sheet, such as `B7`. Both numbers count from 1."""

    column: int
    row: int

    @classmethod
    def parse(cls, letters: bytes, digits: bytes) -> "_CellAddress":
        column = 0
        for letter in letters.decode():
            column = column * len(ascii_uppercase) + ascii_uppercase.index(letter) + 1
        return cls(column, int(digits))

    def __str__(self) -> str:
        letters = ""
        rest = self.column
        while rest > 0:
            rest, letter = divmod(rest - 1, len(ascii_uppercase))
            letters = ascii_uppercase[letter] + letters
        return f"{letters}{self.row}"


def check_workbook_size(path: Path) -> None:
    """Raises InputError if the workbook unpacks to too many bytes, or if a sheet spans too many cells."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(path, sum(member.file_size for member in archive.infolist()), unpacked=True)
        for member in archive.infolist():
            with archive.open(member) as xml:
                _check_sheet_extent(path, member, xml)


def _check_sheet_extent(path: Path, member: zipfile.ZipInfo, xml: IO[bytes]) -> None:
    """Raises InputError if, in one file of the workbook's archive, the filled cells span too large a rectangle."""
    most_filled_cells = member.file_size // MIN_BYTES_OF_A_FILLED_CELL
    max_cells = min(MAX_SHEET_CELLS, max(MAX_CELLS_OF_A_SPARSE_SHEET, most_filled_cells))
    if stated := _STATED_CORNER.search(xml.read(_BYTES_WITH_THE_STATED_RANGE)):
        corner = _CellAddress.parse(*stated.groups())
        if corner.column * corner.row <= max_cells:
            return

    # The stated range may be absent, or count cells that are empty.
    xml.seek(0)
    is_opendocument = member.filename == "content.xml"
    rightmost, lowest = _outermost_cells_of_ods(xml) if is_opendocument else _outermost_cells_of_xlsx(xml)
    if rightmost.column * lowest.row > max_cells:
        cells = str(lowest) if rightmost == lowest else f"{rightmost} and to cell {lowest}"
        raise limits.too_large_error(
            path,
            f"a sheet reaches to cell {cells}, which makes it too large to read; delete what is there "
            "(it may be only a space), or copy the table into a new workbook",
        )


def _outermost_cells_of_xlsx(xml: IO[bytes]) -> tuple[_CellAddress, _CellAddress]:
    """The filled cells of an Excel sheet that lie farthest right and farthest down."""

    # There may be millions of addresses, so they are compared without being parsed into `_CellAddress`.
    def column_order(address: tuple[bytes, bytes]) -> tuple[int, bytes]:
        letters, _ = address
        return len(letters), letters

    def row_order(address: tuple[bytes, bytes]) -> int:
        _, digits = address
        return int(digits)

    rightmost = lowest = (b"A", b"1")
    overlap = b""
    while block := xml.read(_BLOCK_BYTES):
        addresses = _FILLED_CELL.findall(overlap + block)
        rightmost = max([rightmost, *addresses], key=column_order)
        lowest = max([lowest, *addresses], key=row_order)
        overlap = block[-_OVERLAP_BYTES:]
    return _CellAddress.parse(*rightmost), _CellAddress.parse(*lowest)


def _outermost_cells_of_ods(xml: IO[bytes]) -> tuple[_CellAddress, _CellAddress]:
    """The filled cells of an OpenDocument file that lie farthest right and farthest down.

    Its cells have no address, so they are counted. Empty ones are written once, with the number of repeats.
    """
    rightmost = lowest = _CellAddress(1, 1)
    column = row = 0

    def count_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal rightmost, lowest, column, row
        if tag == "table:table":
            row = 0
        elif tag == "table:table-row":
            row += int(attributes.get("table:number-rows-repeated", 1))
            column = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            is_filled = "office:value-type" in attributes
            if is_filled and column > rightmost.column:
                rightmost = _CellAddress(column, row)
            if is_filled and row > lowest.row:
                lowest = _CellAddress(column, row)

    parser = expat.ParserCreate()
    parser.StartElementHandler = count_element
    with suppress(expat.ExpatError, ValueError):  # calamine says what is wrong with a damaged file.
        parser.ParseFile(xml)
    return rightmost, lowest
