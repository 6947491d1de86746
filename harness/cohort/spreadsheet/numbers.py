"""Numbers as people type them: decimal commas, thousands marks and laboratory bounds."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from harness.cohort.spreadsheet.rows import WorkbookNumber

Readings = dict[str, float]
"""A cell's value under each decimal mark that makes it a number."""

BOUND_SIGNS = frozenset("<>≤≥＜＞﹤﹥≦≧⩽⩾")
_SIGNS = str.maketrans({"−": "-"} | dict.fromkeys("≤≦⩽", "<=") | dict.fromkeys("≥≧⩾", ">="))
_BOUND = re.compile(r"^([<>]=?)\s*")
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, other in ((".", ","), (",", "."))
}
_USUAL = re.compile(r"-?(?:([1-9][0-9]{0,2}\.[0-9]{3})|[0-9]{1,99}(\.[0-9]+)?)")
"""Most cells, which makes a shortcut worth having."""
_EMPTY = frozenset(("", "NA", "NaN", "nan"))
_SHOWS_THE_POINT, _THOUSANDS = re.compile(r"\.\d{4}|\n-?0\.\d{3}"), re.compile(r"\.\d{3}")
_FLOAT = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_FROM_PYTHON = re.compile(rf"\(?({_FLOAT})(?=[-+])({_FLOAT})[ji]\)?|(?:array|np\.float\d+)\(({_FLOAT})\)")


def readings(cell: str) -> Readings:
    """`>1210` is its bound."""
    if isinstance(cell, WorkbookNumber):
        return dict.fromkeys(_SPELLINGS, float(cell))
    if usual := _USUAL.fullmatch(cell):
        return {".": float(cell)} if usual[2] else {".": float(cell), ",": float(cell.replace(".", ""))}
    if re.search("[⁰¹²³⁴-⁹]", cell):  # Normalising would turn 10³ into 103.
        return {}
    text = _BOUND.sub("", _normal(cell))
    values = {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, "."))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }
    return {mark: value for mark, value in (values or _from_python(text)).items() if math.isfinite(value)}


def plain_column(cells: Sequence[str]) -> np.ndarray | None:
    """The values of a column as programs write it, with a decimal point that cannot be a thousands mark. Else None.

    It gives what `readings` would, for all cells at once. An empty cell is NaN.
    """
    if "N" in (text := "\n".join(["", *cells, ""])) or "n" in text or "\n\n" in text:
        text = "\n".join(["", *(cell for cell in cells if cell not in _EMPTY)])
        cells = ["nan" if cell in _EMPTY else cell for cell in cells]
    if text.encode().translate(None, b"0123456789.+-eE\n"):
        return None
    try:
        values = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return None
    return None if np.isinf(values).any() or (not _SHOWS_THE_POINT.search(text) and _THOUSANDS.search(text)) else values


def bound(cell: str) -> str:
    """`<`, `<=`, `>` or `>=`, and empty for a plain value."""
    found = _BOUND.match(_normal(cell)) if cell[:1] in BOUND_SIGNS else None
    return found[1] if found else ""


def proven_marks(cells: Iterable[Readings]) -> set[str]:
    """The decimal marks of cells that can be read in only one way, such as `2,5` and unlike `1,250`."""
    return {mark for cell in cells if len(cell) == 1 for mark in cell}


def settle(cell: Readings, marks: Iterable[str]) -> float | None:
    """The cell's one value, given the marks its neighbours use; None if that leaves it open."""
    values = set(cell.values())
    if len(values) > 1:
        values = {cell[mark] for mark in marks}
    return values.pop() if len(values) == 1 else None


def may_group_thousands(
    mark: str, typed: Mapping[int, str], read: Mapping[int, Readings], separator: str | None
) -> bool:
    """Whether cells such as `1,250` look like thousands, although other cells make `mark` the decimal mark.

    True decimals seldom come out whole, and they also come as `0,125`. Thousands stand among whole hundreds.
    """
    proofs = [typed[i] for i, cell in read.items() if cell.keys() == {mark}]
    other = "." if mark == "," else ","
    if any(other in cell or re.search(rf"[{mark}]\d{{3}}", cell) for cell in proofs):
        return False
    unsure = [typed[i] for i, cell in read.items() if len(set(cell.values())) > 1 and mark in typed[i]]
    if not unsure:
        return False
    whole = [cell[mark] for cell in read.values() if len(cell) == 2 and cell["."] == cell[","] and cell[mark]]
    among_whole = len(whole) > len(proofs) and max(whole) >= 100
    outnumber = len(unsure) > max(len(proofs), 1)
    if mark == "." and separator != ";":
        return among_whole and outnumber and max(whole) < 1000
    # Nobody who shortens 3,500 to 3,5 leaves the zero on 1,250.
    keep_zeros = bool(proofs) and any(cell.endswith("0") for cell in unsure)
    is_foreign = mark == "." or separator != ";"
    return (among_whole and (outnumber or is_foreign)) or (keep_zeros and len(unsure) > 5 * len(proofs))


def _normal(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).translate(_SIGNS)


def _from_python(text: str) -> Readings:
    """PyRadiomics writes some values as `(0.56+0j)`, with an imaginary part that is only a rounding error."""
    found = _FROM_PYTHON.fullmatch(text)
    try:
        value = complex(float(found[1] or found[3]), float(found[2] or 0)) if found else math.nan
    except ValueError:
        return {}
    return {".": value.real} if abs(value.imag) <= 1e-6 * max(abs(value.real), 1e-6) else {}
