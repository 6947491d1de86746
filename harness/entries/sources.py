"""Where entries are found: in the built-in zoo, under ./zoo, and in installed packages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from json import loads
from pathlib import Path

from harness.contract.manifest import ENTRY_NAME
from harness.events import warn
from harness.files import ROOT

BUILT_IN = ROOT / "zoo"
MANIFEST = "entry.toml"
GROUP = "mvi_zoo.entries"

_warned: set[str] = set()


@dataclass(frozen=True)
class EntrySource:
    name: str
    folder: Path
    origin: str = "given by its folder"
    package: str | None = None
    """With its version."""


def entry_sources() -> list[EntrySource]:
    """A folder that is reached in two ways counts once."""
    zoos = {"built in": BUILT_IN, "under ./zoo": Path("zoo")}
    found = [
        EntrySource(folder.name, folder, origin)
        for origin, zoo in zoos.items()
        for folder in (path.parent.resolve() for path in sorted(zoo.glob(f"*/{MANIFEST}")))
    ]
    by_folder: dict[Path, EntrySource] = {}
    for source in (*found, *_installed()):
        by_folder.setdefault(source.folder, source)
    return list(by_folder.values())


def _installed() -> Iterator[EntrySource]:
    """A broken package must not stop the commands that do not need it."""
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        package = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
        folder = next((own for own in _folders(point.value) if (own / MANIFEST).is_file()), None)
        if folder and re.fullmatch(ENTRY_NAME, point.name):
            yield EntrySource(point.name, folder.resolve(), f"the package {package}{_installed_from(point)}", package)
        elif point.name not in _warned:
            _warned.add(point.name)
            warn(
                f"The entry {point.name!r} of the package {package} is left out: it needs a plain name, and "
                f"{point.value!r} must be a package with an {MANIFEST} in its folder.",
            )


def _folders(module: str) -> list[Path]:
    """Python would import a dotted name's parents to find it, so only the first part is looked up."""
    top, *inner = module.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    return [Path(folder, *inner) for folder in (spec and spec.submodule_search_locations) or ()]


def _installed_from(point: EntryPoint) -> str:
    said = loads((point.dist and point.dist.read_text("direct_url.json")) or "{}")
    if commit := said.get("vcs_info", {}).get("commit_id"):
        return f", from {said['url']} at commit {commit[:12]}"
    return f", editable in {said['url']}" if said.get("dir_info", {}).get("editable") else ""
