"""Units that people type after a number, or into a title."""

import re
from fractions import Fraction
from functools import cache

from harness.cohort.spreadsheet.rows import normalised_text

Size = tuple[str, Fraction]
"""What is measured, and the unit's size. Units that measure the same can be converted."""

_PREFIXES = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "μ": -6, "u": -6, "mc": -6, "n": -9, "p": -12}
_NUMBER_AND_UNIT = re.compile(r"([-+−<>≤≥=＜＞\d\s.,'’]*\d)\s*(\D.*)")


def _prefixed(quantity: str, base: str, prefixes: str) -> dict[str, Size]:
    return {prefix + base: (quantity, Fraction(10) ** _PREFIXES[prefix]) for prefix in ("", *prefixes.split())}


def _named(quantity: str, size: Fraction | int, names: str) -> dict[str, Size]:
    return dict.fromkeys(names.split(), (quantity, Fraction(size)))


_VOLUMES = (
    _prefixed("volume", "l", "d m μ u")
    | _named("volume", Fraction(1, 10**3), "cc cm3 毫升 мл")
    | _named("volume", Fraction(1, 10**6), "mm3")
)
_AMOUNTS = (
    _prefixed("mass", "g", "k m μ u mc n p")
    | _prefixed("moles", "mol", "m μ u n p")
    | _prefixed("activity", "u", "k m μ")
    | _prefixed("activity", "iu", "k m μ u")
    | _prefixed("arbitrary units", "au", "m")
    | _named("copies", 1, "copies")
    | _named("count", 1, "x109 ×109 *109")
)
_UNITS: dict[str, Size] = {
    **_VOLUMES,
    **_AMOUNTS,
    **{
        f"{amount}/{volume}": (f"{quantity} in a volume", size / litres)
        for amount, (quantity, size) in _AMOUNTS.items()
        for volume, (_, litres) in _VOLUMES.items()
    },
    **_prefixed("length", "m", "c m"),
    **_named("length", Fraction(1, 100), "厘米 公分 см centimeter centimeters centimetre centimetres"),
    **_named("length", Fraction(1, 1000), "毫米 мм millimeter millimeters millimetre millimetres"),
    **_named("area", 100, "cm2"),
    **_named("area", 1, "mm2"),
    **_named("months", 12, "y yo yr yrs year years 岁 歲 歳 年 세 jahre ans años anos anni lat лет"),
    **_named("months", 1, "mo month months 个月"),
    **_named("days", 7, "wk week weeks 周"),
    **_named("days", 1, "day days 天"),
    **_named("seconds", 60, "min minutes"),
    **_named("seconds", 1, "s sec seconds 秒"),
    **{name: (name, Fraction(1)) for name in ("%", "hu", "kpa", "mmhg", "kg/m2", "ml/min", "m/s", "mm2/s")},
}


def split(cell: str) -> tuple[str, str]:
    """`3.5cm` becomes `3.5` and `cm`. A cell without a known unit, such as the stage `3a`, stays whole."""
    parts = _NUMBER_AND_UNIT.fullmatch(cell)
    return (parts[1], unit) if parts and (unit := _known(parts[2])) else (cell, "")


def in_title(title: str) -> str:
    """`cm` for `Size (cm)`, `size_cm` and `Size, cm`. A single letter counts only in brackets."""
    found = re.search(r"[(\[]([^()\[\]]+)[)\]]$|[ _,]([^ _,()\[\]]{2,})$", normalised_text(title))
    return _known(found[1] or found[2]) if found else ""


def convert(value: float, unit: str, into: str) -> float | None:
    """Exactly as if it had been typed so: 35 mm is 3.5 cm. None where the units measure different things."""
    (quantity, size), (other, other_size) = _UNITS[unit], _UNITS.get(into, ("", Fraction(1)))
    return float(Fraction(repr(value)) * size / other_size) if quantity == other else None


@cache
def _known(text: str) -> str:
    unit = re.sub(r"[ ^]|\.$", "", normalised_text(text))
    return unit if unit in _UNITS else ""
