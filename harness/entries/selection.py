"""Turns the entries' names and the `--set` options of a command into leaderboard rows."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from harness.config import did_you_mean
from harness.entries.entry import Entry
from harness.entries.sources import MANIFEST, EntrySource, entry_sources
from harness.entries.sweeps import swept_rows
from harness.errors import InputError
from harness.problems import Action, Problem, Remedy

UNKNOWN_ENTRY = "unknown entry"
NAME_TAKEN = "name taken"
NAME_TOO_LONG = "name too long"

CLINICAL_MODEL = "clinical_logistic"
"""This entry gets a row for each of the benchmark's clinical sets."""
LONGEST_NAME_BYTES = 200
"""The limit on a row's name. The name is also used for a folder, and file systems allow 255 bytes."""


def select_entries(
    names: Sequence[str],
    *,
    everything: bool = False,
    variants: bool = False,
    clinical_sets: Collection[str] = (),
    sets: Sequence[str] = (),
    working_folder: Path = Path(),
) -> list[Entry]:
    """One `Entry` for each row that a command asks for. Raises `InputError` with every problem.

    Each of `names` is an entry's name or its folder, with an optional suffix such as `:variant`. `everything` adds
    all the entries that can be found, and `variants` adds each entry's variants. `sets` are the texts after `--set`.
    """
    sources = entry_sources(working_folder)
    wanted_entries: list[EntrySource | str] = [*sources, *names] if everything else list(names)
    entries: list[Entry] = []
    problems: list[Problem] = []
    for wanted in wanted_entries:
        try:
            entry = _load(wanted, sources, clinical_sets, working_folder)
            entries += _with_related_rows(entry, clinical_sets, variants=variants)
        except InputError as error:
            problems += error.details
    if problems:
        raise InputError([*problems, *_name_problems(entries)])

    rows = swept_rows(entries, sets)
    if problems := _name_problems(rows):
        raise InputError(problems)
    return list(_first_of_each_name(rows).values())


def _load(
    wanted: EntrySource | str, sources: Sequence[EntrySource], clinical_sets: Collection[str], working_folder: Path
) -> Entry:
    """The row for one entry's name or folder, with the variants and settings of its suffix."""
    if isinstance(wanted, EntrySource):
        return Entry.load(wanted)
    # A path may hold a colon of its own, so the whole text is tried first.
    if source := _find_source(wanted, sources, working_folder):
        return Entry.load(source)
    name, _, suffix = wanted.rpartition(":")
    if source := _find_source(name, sources, working_folder):
        return Entry.load(source).with_suffix(suffix, clinical_sets)
    name = name or wanted
    hint = did_you_mean(name, [source.name for source in sources])
    raise InputError(Problem(UNKNOWN_ENTRY, f"no entry {name!r}{hint}; `mvi-zoo list` shows them"))


def _find_source(name_or_path: str, sources: Sequence[EntrySource], working_folder: Path) -> EntrySource | None:
    """Finds an entry by its name, or else by its folder. Raises `InputError` if two entries have the name."""
    of_that_name = [source for source in sources if source.name == name_or_path]
    if len(of_that_name) > 1:
        origins = " and ".join(source.origin for source in of_that_name)
        raise InputError(Problem(NAME_TAKEN, f"{name_or_path!r} is both {origins}; rename yours, or give its path"))
    if of_that_name:
        return of_that_name[0]

    if not (name_or_path and (working_folder / name_or_path / MANIFEST).is_file()):
        return None
    folder = (working_folder / name_or_path).resolve()
    for source in sources:
        if source.folder == folder:
            return source
    return EntrySource(folder.name, folder)


def _with_related_rows(entry: Entry, clinical_sets: Collection[str], *, variants: bool) -> list[Entry]:
    """The entry, its variants if they are wanted, and for the clinical model a row for each clinical set."""
    if entry.variant or entry.clinical_set:
        return [entry]
    rows = [entry]
    if variants:
        rows += [entry.with_fields(variant=variant) for variant in entry.base_manifest.variants]
    if entry.source.name == CLINICAL_MODEL:
        _refuse_sets_named_as_variants(entry, clinical_sets)
        rows += [entry.with_fields(clinical_set=clinical_set) for clinical_set in clinical_sets]
    return rows


def _refuse_sets_named_as_variants(entry: Entry, clinical_sets: Collection[str]) -> None:
    for name in clinical_sets:
        if name in entry.base_manifest.variants:
            message = f"[clinical_sets]: {name!r} is a variant of {CLINICAL_MODEL}; give the set another name"
            raise InputError(Problem(NAME_TAKEN, message, remedies=(Remedy(Action.SET_KEY, "clinical_sets"),)))


def _first_of_each_name(rows: Iterable[Entry]) -> dict[str, Entry]:
    by_name: dict[str, Entry] = {}
    for row in rows:
        by_name.setdefault(row.name, row)
    return by_name


def _name_problems(rows: Sequence[Entry]) -> list[Problem]:
    """A problem for each name that is too long, or that entries from different folders share."""
    first_of_name = _first_of_each_name(rows)
    problems = []
    for row in rows:
        first_folder = first_of_name[row.name].folder
        if first_folder != row.folder:
            message = f"two entries are called {row.name!r}: {first_folder} and {row.folder}; rename one"
            problems.append(Problem(NAME_TAKEN, message, file=row.folder))
        if len(row.name.encode()) > LONGEST_NAME_BYTES:
            message = f"{row.source.name}: so many settings make too long a name; write them as a variant"
            problems.append(Problem(NAME_TOO_LONG, message))
    return problems
