"""A text table, such as a CSV file, as rows of text. Its encoding and its separator are found from its content."""

import csv
import gzip
import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from harness.cohort.spreadsheet import limits
from harness.cohort.spreadsheet.header import ROWS_TO_SEARCH, find_header
from harness.cohort.spreadsheet.rows import SheetRow
from harness.doubts import Doubt, DoubtKind
from harness.errors import InputError
from harness.problems import CORRECT_TABLE, REPLACE_FILE, Action, Problem, Remedy

UNKNOWN_ENCODING = "unknown encoding"
STRAY_QUOTATION_MARK = "stray quotation mark"
GUESSED_ENCODING = DoubtKind("guessed encoding", "the table's encoding was guessed, so some letters may be misread")

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb18030"]

_SET_ENCODING = Remedy(Action.SET_KEY, "encoding")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_WORD_BEYOND_ASCII = re.compile(r"\w{0,9}[^\x00-\x7f]\w{0,9}")


class DelimitedTable(NamedTuple):
    """The filled rows of a text table, and what had to be guessed to read them."""

    rows: list[SheetRow]
    separator: str
    doubts: list[Doubt]


def read_delimited(path: Path, wanted: Sequence[str], encoding: str | None, max_rows: int) -> DelimitedTable:
    """Reads the first `max_rows` filled rows. The `wanted` titles help to find the separator."""
    text, doubts = _decode(path, _read_bytes(path), encoding)
    lines = deque(_LINE.findall(text))
    del text  # A wide table's text is freed line by line, as its cells are made.
    separator = max(SEPARATORS, key=lambda candidate: _score_separator(path, lines, candidate, wanted))
    consumed_lines = (lines.popleft() for _ in range(len(lines)))
    rows = list(islice(_split_lines(path, consumed_lines, separator, strict=True), max_rows))
    return DelimitedTable(rows, separator, doubts)


def _read_bytes(path: Path) -> bytes:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(path, len(content), unpacked=True)
    return content


def _decode(path: Path, content: bytes, stated_encoding: str | None) -> tuple[str, list[Doubt]]:
    """The file's text, with a doubt if some of its letters depend on a guessed encoding."""

    def is_utf8(match: charset_normalizer.CharsetMatch) -> bool:
        # UTF-16 can be valid UTF-8 too, but is full of NULs.
        return match.encoding == "utf_8" and content.count(0) < len(content) / 10

    encodings = [stated_encoding] if stated_encoding else ENCODINGS
    # The library's threshold and its `best()` are not used. They judge how much a text looks like prose, and so
    # prefer "â‰¥1210" to the valid UTF-8 "≥1210".
    matches = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=math.inf)
    best_match = max(matches, key=is_utf8, default=None)
    if best_match is None:
        message = (
            f"{path}: not a text table in {stated_encoding or 'a known encoding'}; "
            "name the right one with `encoding`, or save it as CSV (UTF-8) or xlsx"
        )
        raise InputError(Problem(UNKNOWN_ENCODING, message, file=path, remedies=(_SET_ENCODING, REPLACE_FILE)))

    text = str(best_match)
    is_guessed = not stated_encoding and not best_match.encoding.startswith("utf")
    example = _WORD_BEYOND_ASCII.search(text) if is_guessed else None
    if not example:
        return text, []
    message = (
        f"{path}: the encoding was guessed to be {best_match.encoding}, which gives text such as {example[0]!r}; "
        'name the right one with `encoding` in the benchmark file, for example "gbk", "cp1250" or "cp1252"'
    )
    return text, [Doubt(GUESSED_ENCODING, message, remedies=(_SET_ENCODING,))]


def _score_separator(path: Path, lines: Iterable[str], separator: str, wanted: Sequence[str]) -> tuple[int, int]:
    """How well a separator splits the first lines, as a key to sort by.

    The best separator finds the most `wanted` titles. If no titles are wanted, it gives the most rows of equal width.
    """
    first_rows = list(islice(_split_lines(path, lines, separator, strict=False), ROWS_TO_SEARCH))
    rows_by_width = Counter(len(row.cells) for row in first_rows if len(row.cells) > 1)
    rows_of_equal_width = max(rows_by_width.values(), default=0)
    header_score = find_header(first_rows, wanted).score
    if wanted:
        return header_score, rows_of_equal_width
    return rows_of_equal_width, header_score


def _split_lines(path: Path, lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[SheetRow]:
    """The rows that are not empty. A line that cannot be split is an error if `strict`, and else ends the rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            stripped = list(map(str.strip, cells))
            if any(stripped):
                yield SheetRow(number, stripped)
    except csv.Error as error:
        if strict:
            row = number + 1
            message = f"{path}, row {row}: a quotation mark is out of place ({error})"
            problem = Problem(STRAY_QUOTATION_MARK, message, file=path, row=row, remedies=(CORRECT_TABLE,))
            raise InputError(problem) from None
