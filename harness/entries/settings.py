"""Settings as users type them after `--set`, and as they stand in a row's name."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError

from harness.config import did_you_mean
from harness.errors import InputError

WORD = re.compile(r"[\w.-]+")
"""A row's name is published, and names a folder, so it holds no other text."""


def read_values(entry: str, settings: Mapping[str, Any], key: str, text: str) -> list[Any]:
    """Commas part the values, and brackets make one list. Each must be of the kind that the setting has."""
    if key not in settings:
        hint = did_you_mean(key, settings) or f"; it has: {', '.join(settings) or 'none'}"
        raise InputError(f"{entry} has no setting {key!r}{hint}")
    try:
        values = YAML(typ="safe").load(f"[{text}]")
    except (YAMLError, ValueError):
        values = None
    if not (isinstance(values, list) and values and all(map(_fits_a_name, values))):
        raise InputError(
            f"{key}={text}: a value is a number, true, false, one word, or a list of these in [brackets]; "
            "write any other as a variant in entry.toml"
        )
    usual = settings[key]
    values = [[value] if isinstance(usual, list) and not isinstance(value, list) else value for value in values]
    if odd := [value for value in values if not _is_like(value, usual)]:
        raise InputError(f"{key}={spelled(odd[0])}: in {entry}, this setting takes a value like {spelled(usual)}")
    return values


def spelled(value: Any) -> str:
    """`read_values` reads it back. A list of one number needs no brackets."""
    is_single = isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list)
    return _in_full(value[0] if is_single else value)


def _in_full(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_in_full, value))}]"
    return value if isinstance(value, str) else str(value).lower().replace("e+", "e")


def _fits_a_name(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_fits_a_name, value))
    if isinstance(value, str):
        return bool(WORD.fullmatch(value)) and YAML(typ="safe").load(f"[{value}]") == [value]
    return isinstance(value, int | float) and math.isfinite(value)


def _is_like(value: Any, usual: Any) -> bool:
    """A word such as `no` would count as true. A number may replace a word, as in `gamma = "scale"`."""
    if isinstance(usual, list):
        return isinstance(value, list) and all(not usual or any(_is_like(v, own) for own in usual) for v in value)
    if isinstance(usual, bool) or isinstance(value, bool):
        return type(usual) is type(value)
    return isinstance(usual, str) or (isinstance(usual, int | float) and isinstance(value, int | float))
