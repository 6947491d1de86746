"""Numbers as people type them: decimal commas, thousands marks and laboratory bounds."""

import math
import re
import unicodedata
from collections.abc import Iterable

from harness.cohort.table import WorkbookNumber

_BOUND = re.compile(r"^(?:[<>]=?|[≤≥])\s*")
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, other in ((".", ","), (",", "."))
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number. `>1210` is its bound."""
    if isinstance(cell, WorkbookNumber):
        return dict.fromkeys(_SPELLINGS, float(cell))
    if re.search("[⁰¹²³⁴-⁹]", cell):  # Normalising would turn 10³ into 103.
        return {}
    text = _BOUND.sub("", unicodedata.normalize("NFKC", cell).replace("−", "-"))
    values = {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, "."))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def bound(cell: str) -> str:
    """`<` for an upper bound, `>` for a lower one, and empty for a plain value."""
    return {"<": "<", "≤": "<", ">": ">", "≥": ">"}.get(unicodedata.normalize("NFKC", cell[:1]), "")


def proven_marks(cells: Iterable[dict[str, float]]) -> set[str]:
    """The decimal marks of cells that can be read in only one way, such as `2,5` and unlike `1,250`."""
    return {mark for cell in cells if len(cell) == 1 for mark in cell}


def settle(cell: dict[str, float], marks: set[str]) -> float | None:
    """The cell's one value, given the marks its neighbours use; None if that leaves it open."""
    values = set(cell.values())
    if len(values) > 1:
        values = {cell[mark] for mark in marks}
    return values.pop() if len(values) == 1 else None
