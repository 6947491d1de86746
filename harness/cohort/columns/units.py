"""Units that people type after a number, or into a title."""

import re
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from harness.cohort.spreadsheet.rows import normalised_text


class UnitSize(NamedTuple):
    """What a unit measures, and how large it is. Units of the same quantity can be converted into each other."""

    quantity: str
    size: Fraction


class NumberAndUnit(NamedTuple):
    """The two parts of a cell such as `3.5 cm`."""

    number: str
    unit: str
    """Empty where the cell has none."""


_EXPONENT_OF_PREFIX = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "μ": -6, "u": -6, "mc": -6, "n": -9, "p": -12}
_NUMBER_AND_UNIT = re.compile(r"(?P<number>[-+−<>≤≥=＜＞\d\s.,'’]*\d)\s*(?P<unit>\D.*)")
_END_OF_TITLE = re.compile(r"[(\[](?P<in_brackets>[^()\[\]]+)[)\]]$|[ _,](?P<last_word>[^ _,()\[\]]{2,})$")


def _metric_units(quantity: str, base_unit: str, prefixes: str) -> dict[str, UnitSize]:
    """The base unit by itself, and with each of the prefixes, which are separated by spaces."""
    return {
        prefix + base_unit: UnitSize(quantity, Fraction(10) ** _EXPONENT_OF_PREFIX[prefix])
        for prefix in ("", *prefixes.split())
    }


def _names_of_unit(quantity: str, size: Fraction | int, names: str) -> dict[str, UnitSize]:
    """One unit under each of its names, which are separated by spaces."""
    return dict.fromkeys(names.split(), UnitSize(quantity, Fraction(size)))


_VOLUMES = {
    **_metric_units("volume", "l", prefixes="d m μ u"),
    **_names_of_unit("volume", Fraction(1, 10**3), "cc cm3 毫升 мл"),
    **_names_of_unit("volume", Fraction(1, 10**6), "mm3"),
}
_AMOUNTS = {
    **_metric_units("mass", "g", prefixes="k m μ u mc n p"),
    **_metric_units("moles", "mol", prefixes="m μ u n p"),
    **_metric_units("activity", "u", prefixes="k m μ"),
    **_metric_units("activity", "iu", prefixes="k m μ u"),
    **_metric_units("arbitrary units", "au", prefixes="m"),
    **_names_of_unit("copies", 1, "copies"),
    **_names_of_unit("count", 1, "x109 ×109 *109"),  # ×10⁹ and x10^9, once they are normalised
}
_CONCENTRATIONS = {
    f"{amount_name}/{volume_name}": UnitSize(f"{amount.quantity} in a volume", amount.size / volume.size)
    for amount_name, amount in _AMOUNTS.items()
    for volume_name, volume in _VOLUMES.items()
}
_NEVER_CONVERTED = ("%", "hu", "kpa", "mmhg", "kg/m2", "ml/min", "m/s", "mm2/s")
_UNITS: dict[str, UnitSize] = {
    **_VOLUMES,
    **_AMOUNTS,
    **_CONCENTRATIONS,
    **_metric_units("length", "m", prefixes="c m"),
    **_names_of_unit("length", Fraction(1, 100), "厘米 公分 см centimeter centimeters centimetre centimetres"),
    **_names_of_unit("length", Fraction(1, 1000), "毫米 мм millimeter millimeters millimetre millimetres"),
    **_names_of_unit("area", 100, "cm2"),
    **_names_of_unit("area", 1, "mm2"),
    **_names_of_unit("months", 12, "y yo yr yrs year years 岁 歲 歳 年 세 jahre ans años anos anni lat лет"),
    **_names_of_unit("months", 1, "mo month months 个月"),
    **_names_of_unit("days", 7, "wk week weeks 周"),
    **_names_of_unit("days", 1, "day days 天"),
    **_names_of_unit("seconds", 60, "min minutes"),
    **_names_of_unit("seconds", 1, "s sec seconds 秒"),
    **{name: UnitSize(quantity=name, size=Fraction(1)) for name in _NEVER_CONVERTED},
}


def split_off_unit(cell: str) -> NumberAndUnit:
    """Splits `3.5cm` into `3.5` and `cm`. A cell without a known unit, such as the stage `3a`, stays whole."""
    if parts := _NUMBER_AND_UNIT.fullmatch(cell):
        unit = _unit_name(parts["unit"])
        if unit:
            return NumberAndUnit(parts["number"], unit)
    return NumberAndUnit(cell, "")


def unit_in_title(title: str) -> str:
    """The unit at the end of a title such as `Size (cm)`, `size_cm` or `Size, cm`. It is empty if there is none.

    A single letter counts only in brackets.
    """
    end = _END_OF_TITLE.search(normalised_text(title))
    if not end:
        return ""
    return _unit_name(end["in_brackets"] or end["last_word"])


def convert(value: float, unit: str, target_unit: str) -> float | None:
    """The value in another unit, exactly as if it had been typed so: 35 mm is 3.5 cm.

    It is None where the units measure different quantities.
    """
    source = _UNITS[unit]
    target = _UNITS.get(target_unit)
    if target is None or target.quantity != source.quantity:
        return None
    return float(Fraction(repr(value)) * source.size / target.size)


@cache
def _unit_name(text: str) -> str:
    """The normalised name of the unit that this text spells. It is empty if the text is no known unit."""
    name = re.sub(r"[ ^]|\.$", "", normalised_text(text))
    return name if name in _UNITS else ""
