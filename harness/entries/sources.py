"""Where entries are found: in the built-in zoo, under ./zoo, and in installed packages."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from harness.contract.manifest import ENTRY_NAME
from harness.events import warn
from harness.files import ROOT

BUILT_IN = ROOT / "zoo"
MANIFEST = "entry.toml"
ENTRY_POINT_GROUP = "mvi_zoo.entries"
COMMIT_CHARACTERS_SHOWN = 12

_reported_broken_entries: set[str] = set()
"""The names of the broken entries that the user was warned of. A command searches several times, but warns once."""


@dataclass(frozen=True)
class EntrySource:
    """The folder of an entry, and how it was found."""

    name: str
    folder: Path
    origin: str = "given by its folder"
    """Where the entry was found, in the words that `mvi-zoo list` shows."""
    package: str | None = None
    """The name and version of the installed package that brings it."""


def entry_sources(working_folder: Path = Path()) -> list[EntrySource]:
    """Every entry that can be named without its path. A folder that is reached in two ways counts once."""
    sources = [
        *_entries_in(BUILT_IN, "built in"),
        *_entries_in(working_folder / "zoo", "under ./zoo"),
        *_installed_entries(),
    ]
    by_folder: dict[Path, EntrySource] = {}
    for source in sources:
        by_folder.setdefault(source.folder, source)
    return list(by_folder.values())


def _entries_in(zoo: Path, origin: str) -> Iterator[EntrySource]:
    for manifest in sorted(zoo.glob(f"*/{MANIFEST}")):
        folder = manifest.parent.resolve()
        yield EntrySource(folder.name, folder, origin)


def _installed_entries() -> Iterator[EntrySource]:
    """The entries that installed packages declare. A broken one must not stop the commands that do not need it."""
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        distribution = entry_point.dist
        package = f"{distribution.name} {distribution.version}" if distribution else entry_point.value
        folder = _folder_with_manifest(entry_point.value)
        if folder and re.fullmatch(ENTRY_NAME, entry_point.name):
            origin = f"the package {package}{_where_installed_from(entry_point)}"
            yield EntrySource(entry_point.name, folder.resolve(), origin, package)
        elif entry_point.name not in _reported_broken_entries:
            _reported_broken_entries.add(entry_point.name)
            warn(
                f"The entry {entry_point.name!r} of the package {package} is left out: it needs a plain name, and "
                f"{entry_point.value!r} must be a package with an {MANIFEST} in its folder.",
            )


def _folder_with_manifest(module: str) -> Path | None:
    """The folder of a package that holds an entry, found without running any of its code."""
    # Python would import a dotted name's parents to find it, so only the first part is looked up.
    top_package, *subpackages = module.split(".")
    spec = find_spec(top_package) if top_package.isidentifier() else None
    if spec is None:
        return None
    for location in spec.submodule_search_locations or ():
        folder = Path(location, *subpackages)
        if (folder / MANIFEST).is_file():
            return folder
    return None


def _where_installed_from(entry_point: EntryPoint) -> str:
    """A text such as `, from URL at commit abc`, for a package that came from a repository or is editable.

    pip records both cases (PEP 610). For any other package, the text is empty.
    """
    record = entry_point.dist.read_text("direct_url.json") if entry_point.dist else None
    direct_url = json.loads(record or "{}")
    if commit := direct_url.get("vcs_info", {}).get("commit_id"):
        return f", from {direct_url['url']} at commit {commit[:COMMIT_CHARACTERS_SHOWN]}"
    if direct_url.get("dir_info", {}).get("editable"):
        return f", editable in {direct_url['url']}"
    return ""
