"""Reads the settings that users type after `--set`, and writes them as they appear in a row's name."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError

from harness.config import did_you_mean
from harness.errors import InputError

_ONE_WORD = re.compile(r"[\w.-]+")
"""A setting's text must match this, since it becomes part of a row's name, which is published and names a folder."""


def read_values(entry_name: str, defaults: Mapping[str, Any], key: str, text: str) -> list[Any]:
    """The values of one setting in a text such as `0.1,1,10` (three values) or `[8,16]` (one list).

    `defaults` are the entry's settings. Each value must be of the same kind as the default.
    """
    if key not in defaults:
        hint = did_you_mean(key, defaults) or f"; it has: {', '.join(defaults) or 'none'}"
        raise InputError(f"{entry_name} has no setting {key!r}{hint}")
    values = _parse_values(text)
    if not values or not all(_is_allowed_in_a_name(value) for value in values):
        raise InputError(
            f"{key}={text}: a value is a number, true, false, one word, or a list of these in [brackets]; "
            "write any other as a variant in entry.toml"
        )

    default = defaults[key]
    if isinstance(default, list):
        values = [value if isinstance(value, list) else [value] for value in values]
    for value in values:
        if not _is_of_same_kind(value, default):
            raise InputError(
                f"{key}={setting_text(value)}: in {entry_name}, this setting takes a value like {setting_text(default)}"
            )
    return values


def setting_text(value: Any) -> str:
    """A value as the text that `read_values` reads back. A list of one number needs no brackets."""
    is_list_of_one = isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list)
    return _with_all_brackets(value[0] if is_list_of_one else value)


def _parse_values(text: str) -> list[Any]:
    """Reads values that have commas between them. Returns an empty list if the text cannot be read."""
    try:
        values = YAML(typ="safe").load(f"[{text}]")
    except (YAMLError, ValueError):
        return []
    return values if isinstance(values, list) else []


def _with_all_brackets(value: Any) -> str:
    """A value as text, in which even a list of one item has brackets."""
    if isinstance(value, list):
        items = ",".join(_with_all_brackets(item) for item in value)
        return f"[{items}]"
    if isinstance(value, str):
        return value
    return str(value).lower().replace("e+", "e")  # In a row's name, `+` separates the settings.


def _is_allowed_in_a_name(value: Any) -> bool:
    if isinstance(value, list):
        return all(_is_allowed_in_a_name(item) for item in value)
    if isinstance(value, str):
        is_read_back_as_text = _parse_values(value) == [value]
        return bool(_ONE_WORD.fullmatch(value)) and is_read_back_as_text
    return isinstance(value, int | float) and math.isfinite(value)


def _is_of_same_kind(value: Any, default: Any) -> bool:
    if isinstance(default, list):
        return isinstance(value, list) and all(_fits_list(item, default) for item in value)
    if isinstance(default, bool) or isinstance(value, bool):
        # An entry would take a word such as `no` for true.
        return type(default) is type(value)
    if isinstance(default, str):
        # A number may replace a word, as in `gamma = "scale"`.
        return True
    return isinstance(default, int | float) and isinstance(value, int | float)


def _fits_list(item: Any, default_items: list[Any]) -> bool:
    """Whether the item is of the same kind as an item of the default list. An empty default list allows any item."""
    if not default_items:
        return True
    return any(_is_of_same_kind(item, default_item) for default_item in default_items)
