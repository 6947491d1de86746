"""Numbers as people type them: decimal commas, thousands marks and laboratory bounds."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from harness.cohort.spreadsheet.rows import WorkbookNumber

Readings = dict[str, float]
"""A cell's value under each decimal mark that makes it a number. It is empty for a cell that is no number."""

OTHER_MARK = {".": ",", ",": "."}
"""Where one of these is the decimal mark, the other may be the thousands mark."""
BOUND_SIGNS = frozenset("<>≤≥＜＞﹤﹥≦≧⩽⩾")

_TO_ASCII_SIGNS = str.maketrans({"−": "-"} | dict.fromkeys("≤≦⩽", "<=") | dict.fromkeys("≥≧⩾", ">="))
_LEADING_BOUND = re.compile(r"^([<>]=?)\s*")
_SUPERSCRIPT_DIGIT = re.compile("[⁰¹²³⁴-⁹]")
_COMMON_NUMBER = re.compile(r"-?(?:[1-9][0-9]{0,2}\.[0-9]{3}|[0-9]{1,99}(?P<sure_decimals>\.[0-9]+)?)")
"""Matches the most common cells, which are read faster. `1.250` has no `sure_decimals`, since it may mean 1250."""

_EMPTY_IN_EXPORTS = frozenset(("", "NA", "NaN", "nan"))
_PLAIN_CHARACTERS = b"0123456789.+-eE\n"
_SURE_DECIMAL_POINT = re.compile(r"\.\d{4}|\n-?0\.\d{3}")
"""Finds a point that cannot be a thousands mark, as in `1.2500` and `0.125`, among cells on lines of their own."""
_POSSIBLE_THOUSANDS_POINT = re.compile(r"\.\d{3}")

_FLOAT = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_PYTHON_COMPLEX = re.compile(rf"\(?(?P<real>{_FLOAT})(?=[-+])(?P<imaginary>{_FLOAT})[ji]\)?")
_NUMPY_SCALAR = re.compile(rf"(?:array|np\.float\d+)\((?P<real>{_FLOAT})\)")
_ROUNDING_ERROR = 1e-6


def _number_pattern(decimal_mark: str) -> re.Pattern[str]:
    with_thousands_marks = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[decimal_mark]} '’]\d{{3}})+"
    with_whole_part = rf"(?:\d+|{with_thousands_marks})(?:[{decimal_mark}]\d*)?"
    only_decimals = rf"[{decimal_mark}]\d+"
    exponent = r"[eE][-+]?\d+"
    return re.compile(rf"[-+]?(?:{with_whole_part}|{only_decimals})(?:{exponent})?")


_NUMBER_BY_DECIMAL_MARK = {mark: _number_pattern(mark) for mark in OTHER_MARK}


def readings(cell: str) -> Readings:
    """The numbers that a cell may mean, by decimal mark. A bound such as `>1210` is read as its number.

    >>> readings("1,250")
    {'.': 1250.0, ',': 1.25}
    >>> readings("2,5")
    {',': 2.5}
    """
    if isinstance(cell, WorkbookNumber):
        return dict.fromkeys(_NUMBER_BY_DECIMAL_MARK, float(cell))
    if common := _COMMON_NUMBER.fullmatch(cell):
        if common["sure_decimals"]:
            return {".": float(cell)}
        return {".": float(cell), ",": float(cell.replace(".", ""))}
    if _SUPERSCRIPT_DIGIT.search(cell):  # Normalising would turn 10³ into 103.
        return {}

    text = _LEADING_BOUND.sub("", _with_ascii_signs(cell))
    values = {}
    for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(text):
            without_thousands_marks = re.sub(rf"[^-+\deE{mark}]", "", text)
            values[mark] = float(without_thousands_marks.replace(mark, "."))
    if not values:
        values = _read_python_repr(text)
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def single_value(cell_readings: Readings, decimal_marks: Iterable[str] = ()) -> float | None:
    """The one value that a cell can have, given its column's decimal marks. None if it has several, or none."""
    values = set(cell_readings.values())
    if len(values) > 1:
        values = {cell_readings[mark] for mark in decimal_marks}
    return values.pop() if len(values) == 1 else None


def bound_sign(cell: str) -> str:
    """The sign before a bound such as `≥400`, as `<`, `<=`, `>` or `>=`. It is empty for a plain value."""
    if cell[:1] not in BOUND_SIGNS:
        return ""
    sign = _LEADING_BOUND.match(_with_ascii_signs(cell))
    return sign[1] if sign else ""


def plain_column(cells: Sequence[str]) -> np.ndarray | None:
    """Reads a whole column at once, if it is written as programs write numbers. It gives None for any other column.

    The values are those that `readings` would give, and an empty cell is NaN. It also gives None if the points could
    be thousands marks, as in a column of `1.250` and `2.500`.
    """
    # The cells are joined, so that each test is one search. An N or n may be part of `NA` or `nan`.
    text = "\n".join(["", *cells, ""])
    may_have_empty_cells = "N" in text or "n" in text or "\n\n" in text
    if may_have_empty_cells:
        text = "\n".join(["", *(cell for cell in cells if cell not in _EMPTY_IN_EXPORTS)])
        cells = ["nan" if cell in _EMPTY_IN_EXPORTS else cell for cell in cells]
    other_characters = text.encode().translate(None, delete=_PLAIN_CHARACTERS)
    if other_characters:
        return None
    try:
        values = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return None
    if np.isinf(values).any():
        return None
    if not _SURE_DECIMAL_POINT.search(text) and _POSSIBLE_THOUSANDS_POINT.search(text):
        return None
    return values


def _with_ascii_signs(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).translate(_TO_ASCII_SIGNS)


def _read_python_repr(text: str) -> Readings:
    """Reads a number as Python prints it, such as `array(2.5)`.

    PyRadiomics writes some values as `(0.56+0j)`, with an imaginary part that is only a rounding error.
    """
    match = _PYTHON_COMPLEX.fullmatch(text) or _NUMPY_SCALAR.fullmatch(text)
    if not match:
        return {}
    try:
        real = float(match["real"])
        imaginary = float(match.groupdict().get("imaginary", 0))
    except ValueError:
        return {}
    is_real = abs(imaginary) <= _ROUNDING_ERROR * max(abs(real), _ROUNDING_ERROR)
    return {".": real} if is_real else {}
