"""From the names and `--set` options on a command line to the rows that they stand for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from harness.config import did_you_mean
from harness.entries.entry import Entry
from harness.entries.settings import read_values
from harness.entries.sources import MANIFEST, EntrySource, entry_sources
from harness.errors import InputError, noting

CLINICAL_MODEL = "clinical_logistic"
"""It brings a row for each of the benchmark's clinical sets."""
MOST_ROWS_OF_A_SWEEP = 100
LONGEST_NAME = 200
"""In bytes, since it also names a folder."""

SettingSweep = dict[str, list[Any]]
"""The values of each setting."""


def select_entries(
    names: Sequence[str],
    *,
    everything: bool = False,
    variants: bool = False,
    clinical_sets: Collection[str] = (),
    sets: Sequence[str] = (),
) -> list[Entry]:
    """A name is an entry's, or a folder, with an optional suffix such as `:variant`. `sets` are those of `--set`."""
    sources, problems, entries = entry_sources(), list[str](), list[Entry]()
    for wanted in [*(sources if everything else ()), *names]:
        with noting(problems):
            source, suffix = (wanted, "") if isinstance(wanted, EntrySource) else _find(wanted, sources)
            entries += _with_siblings(Entry.load(source).with_suffix(suffix, clinical_sets), variants, clinical_sets)
    sweeps: dict[str, SettingSweep] = {}
    for text in sets if not problems else ():
        with noting(problems):
            _add_to_sweep(sweeps, text, {entry.source.name: entry for entry in entries})
    chosen: dict[str, Entry] = {}
    for row in (row for entry in entries for row in _swept(entry, sweeps.get(entry.source.name, {}))):
        if (twin := chosen.setdefault(row.name, row)).folder != row.folder:
            problems.append(f"two entries are called {row.name!r}: {twin.folder} and {row.folder}; rename one")
        if len(row.name.encode()) > LONGEST_NAME:
            problems.append(f"{row.source.name}: so many settings make too long a name; write them as a variant")
    if problems:
        raise InputError(problems)
    return list(chosen.values())


def _find(name: str, sources: Sequence[EntrySource]) -> tuple[EntrySource, str]:
    """With the suffix. A path may hold a colon of its own."""
    for base, suffix in ((name, ""), name.rpartition(":")[::2]):
        matches = [source for source in sources if source.name == base]
        if len(matches) > 1:
            where = " and ".join(source.origin for source in matches)
            raise InputError(f"{base!r} is both {where}; rename yours, or give its path")
        if matches:
            return matches[0], suffix
        if base and (Path(base) / MANIFEST).is_file():
            folder = Path(base).resolve()
            return next((own for own in sources if own.folder == folder), EntrySource(folder.name, folder)), suffix
    hint = did_you_mean(base or name, [source.name for source in sources])
    raise InputError(f"no entry {base or name!r}{hint}; `python -m harness list` shows them")


def _with_siblings(entry: Entry, variants: bool, clinical_sets: Collection[str]) -> list[Entry]:
    if entry.variant or entry.clinical_set:
        return [entry]
    sets = clinical_sets if entry.source.name == CLINICAL_MODEL else ()
    if taken := [own for own in sets if own in entry.published.variants]:
        raise InputError(f"[clinical_sets]: {taken[0]!r} is a variant of {CLINICAL_MODEL}; give the set another name")
    others = [entry.but(variant=variant) for variant in entry.published.variants if variants]
    return [entry, *others, *(entry.but(clinical_set=own) for own in sets)]


def _add_to_sweep(sweeps: dict[str, SettingSweep], text: str, entries: Mapping[str, Entry]) -> None:
    """A key without an entry's name is for the one entry that has it."""
    target, equals, values = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set {text}: write KEY=VALUE, or ENTRY.KEY=VALUE")
    name, _, key = target.rpartition(".")
    owners = [own for own, entry in entries.items() if key in entry.published.settings]
    if name and name not in entries:
        raise InputError(
            f"--set {text}: {name!r} is not among the entries of this command{did_you_mean(name, entries)}"
        )
    if not name and len(owners) > 1:
        raise InputError(f"--set {text}: {' and '.join(owners)} have this setting; write --set {owners[0]}.{text}")
    if not name and not owners and len(entries) > 1:
        known = (own for entry in entries.values() for own in entry.published.settings)
        raise InputError(f"--set {text}: none of these entries has the setting {key!r}{did_you_mean(key, known)}")
    entry = entries[name or next(iter(owners or entries))]
    sweep = sweeps.setdefault(entry.source.name, {})
    if key in sweep or key in entry.changes:
        raise InputError(f"--set {text}: {key} is set twice; give its values in one --set, with commas between them")
    added = {key: read_values(entry.source.name, entry.published.settings, key, values)}
    if (rows := prod(map(len, (sweep | added).values()))) > MOST_ROWS_OF_A_SWEEP:
        raise InputError(f"--set makes {rows} rows of {entry.source.name}, and the limit is {MOST_ROWS_OF_A_SWEEP}")
    sweep |= added


def _swept(entry: Entry, sweep: SettingSweep) -> Iterator[Entry]:
    for values in product(*sweep.values()):
        yield entry.but(changes={**entry.changes, **dict(zip(sweep, values, strict=True))})
