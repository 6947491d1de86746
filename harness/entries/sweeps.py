"""`--set KEY=VALUES`: a sweep gives an entry one row for each combination of the values of its settings."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from harness.config import did_you_mean
from harness.entries.entry import Entry
from harness.entries.settings import read_values
from harness.errors import InputError
from harness.problems import Problem

MOST_ROWS_OF_A_SWEEP = 100

SettingSweep = dict[str, list[Any]]
"""The values to try, by setting."""


def swept_rows(entries: Sequence[Entry], set_options: Sequence[str]) -> list[Entry]:
    """Makes a row for each combination of the values after `--set`.

    An entry that no option applies to stays one row.
    """
    entry_by_name = {entry.source.name: entry for entry in entries}
    sweep_by_entry: dict[str, SettingSweep] = {name: {} for name in entry_by_name}
    problems: list[Problem] = []
    for option in set_options:
        try:
            _add_option(option, entry_by_name, sweep_by_entry)
        except InputError as error:
            problems += error.details
    if problems:
        raise InputError(problems)

    rows = []
    for entry in entries:
        sweep = sweep_by_entry[entry.source.name]
        for values in product(*sweep.values()):
            settings = dict(zip(sweep, values, strict=True))
            rows.append(entry.with_fields(changes={**entry.changes, **settings}))
    return rows


def _add_option(option: str, entry_by_name: Mapping[str, Entry], sweep_by_entry: Mapping[str, SettingSweep]) -> None:
    """Adds one `[ENTRY.]KEY=VALUES` to the sweep of the entry that it is about."""
    target, equals_sign, values_text = option.partition("=")
    if not equals_sign:
        raise InputError(f"--set {option}: write KEY=VALUE, or ENTRY.KEY=VALUE")
    entry_name, _, key = target.strip().rpartition(".")
    if not entry_name:
        entry_name = _entry_with_setting(key, entry_by_name, option)
    elif entry_name not in entry_by_name:
        hint = did_you_mean(entry_name, entry_by_name)
        raise InputError(f"--set {option}: {entry_name!r} is not among the entries of this command{hint}")

    entry = entry_by_name[entry_name]
    sweep = sweep_by_entry[entry_name]
    if key in sweep or key in entry.changes:
        raise InputError(f"--set {option}: {key} is set twice; give its values in one --set, with commas between them")
    values = read_values(entry_name, entry.base_manifest.settings, key, values_text.strip())
    row_count = len(values) * prod(len(earlier_values) for earlier_values in sweep.values())
    if row_count > MOST_ROWS_OF_A_SWEEP:
        raise InputError(f"--set makes {row_count} rows of {entry_name}, and the limit is {MOST_ROWS_OF_A_SWEEP}")
    sweep[key] = values


def _entry_with_setting(key: str, entry_by_name: Mapping[str, Entry], option: str) -> str:
    """For a `--set` option that names no entry: the name of the only entry, or of the only one that has the setting."""
    if len(entry_by_name) == 1:
        return next(iter(entry_by_name))
    owners = [name for name, entry in entry_by_name.items() if key in entry.base_manifest.settings]
    if len(owners) > 1:
        raise InputError(f"--set {option}: {' and '.join(owners)} have this setting; write --set {owners[0]}.{option}")
    if not owners:
        all_keys = [setting for entry in entry_by_name.values() for setting in entry.base_manifest.settings]
        raise InputError(f"--set {option}: none of these entries has the setting {key!r}{did_you_mean(key, all_keys)}")
    return owners[0]
