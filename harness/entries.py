"""Finding entries and reading their manifests. Their code is never imported here."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from harness.config import did_you_mean, load_toml
from harness.contract.manifest import ENTRY_NAME, Manifest, Scale
from harness.errors import InputError
from harness.files import digest, file_digest

BUILT_IN = Path(__file__).resolve().parents[1] / "zoo"
MANIFEST = "entry.toml"
CLINICAL_MODEL = "clinical_logistic"
"""It brings a row for each of the benchmark's clinical sets."""
MAX_ENTRY_BYTES = 50 << 20
# The manifest counts through its resolved values, so that a new variant reruns no other.
NOT_RUN = {MANIFEST, "README.md", "train.py", "eval.py", "leaderboard.md", "weights", "runs", "__pycache__"}


@dataclass(frozen=True, eq=False)
class Entry:
    folder: Path
    published: Manifest
    variant: str | None = None
    clinical_set: str | None = None
    """Of the benchmark file. The entry gets these columns in place of `clinical`."""

    @property
    def name(self) -> str:
        return row_name(self.folder.name, self.variant, self.clinical_set)

    def with_suffix(self, suffix: str, clinical_sets: Collection[str]) -> "Entry":
        """What stands after the colon: variants and at most one clinical set, joined by `+`."""
        parts, manifest = suffix.split("+") if suffix else [], self.published
        takes_clinical = "clinical" in (*manifest.needs, *manifest.optional)
        known = [*manifest.variants, *(clinical_sets if takes_clinical else ())]
        if unknown := [part for part in parts if part not in known]:
            hint = " (a clinical set must be in every benchmark file that you run)" * takes_clinical
            raise InputError(
                f"{self.folder.name} has no variant {unknown[0]!r}; it has: {', '.join(known) or 'none'}{hint}"
            )
        variants, sets = ([part for part in parts if (part in manifest.variants) == own] for own in (True, False))
        if len(sets) > 1:
            raise InputError(f"{self.folder.name}:{suffix} names two clinical sets; add one with the columns of both")
        return replace(self, variant="+".join(variants) or None, clinical_set=next(iter(sets), None))

    def manifest(self, budget: Scale) -> Manifest:
        return self.published.resolve(budget, self.variant)

    @cached_property
    def paths(self) -> dict[str, Path]:
        """Of what a job may need, by their relative path."""
        found: dict[str, Path] = {}
        for parent, folders, names in os.walk(self.folder, followlinks=True):
            folders[:] = sorted(filter(_can_matter, folders))
            paths = (Path(parent, name) for name in sorted(filter(_can_matter, names)))
            found |= {path.relative_to(self.folder).as_posix(): path for path in paths if path.is_file()}
        return found

    @cached_property
    def files(self) -> dict[str, bytes]:
        """Read once, so that what runs is what was hashed."""
        return {name: path.read_bytes() for name, path in self.paths.items()}

    @cached_property
    def code_digest(self) -> str:
        return digest({name: file_digest(content) for name, content in self.files.items()})

    @cached_property
    def radiomics_params(self) -> Mapping[str, dict[str, Any]]:
        """By modality."""
        named = self.published.radiomics.params
        files = named if isinstance(named, dict) else dict.fromkeys(("ct", "mr", "pet"), named)
        return {kind: read_params(self.folder / file) if file else {} for kind, file in files.items()}


def row_name(entry: str, variant: str | None, clinical_set: str | None) -> str:
    return f"{entry}:{'+'.join(filter(None, [variant, clinical_set]))}".removesuffix(":")


def read_params(path: Path) -> dict[str, Any]:
    """A PyRadiomics parameter file, through the YAML library that PyRadiomics itself uses."""
    try:
        params = YAML(typ="safe").load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(params, dict):
        raise InputError(f"{path}: expected the tables imageType, featureClass or setting")
    return params


def entry_folders() -> list[Path]:
    """The built-in entries, then those under ./zoo."""
    manifests = (path for zoo in (BUILT_IN, Path("zoo")) for path in sorted(zoo.glob(f"*/{MANIFEST}")))
    return list(dict.fromkeys(path.parent.resolve() for path in manifests))


def select_entries(
    names: Sequence[str], *, everything: bool = False, variants: bool = False, clinical_sets: Collection[str] = ()
) -> list[Entry]:
    """A name is an entry's folder in a zoo or a path, with an optional suffix such as `:variant`."""
    chosen: dict[str, Entry] = {}
    problems = []
    for name in [*(map(str, entry_folders()) if everything else ()), *names]:
        try:
            entry = _load(name, clinical_sets)
        except InputError as error:
            problems += error.problems
            continue
        is_plain = entry.name == entry.folder.name
        siblings = [replace(entry, variant=variant) for variant in entry.published.variants if variants and is_plain]
        for own in clinical_sets if entry.name == CLINICAL_MODEL else ():
            siblings.append(replace(entry, clinical_set=own))
            if own in entry.published.variants:
                problems.append(f"[clinical_sets]: {own!r} is a variant of {entry.name}; give the set another name")
        for each in [entry, *siblings]:
            if (twin := chosen.setdefault(each.name, each)).folder != each.folder:
                problems.append(f"two entries are called {each.name!r}: {twin.folder} and {each.folder}; rename one")
    if problems:
        raise InputError(problems)
    return list(chosen.values())


def _load(name: str, clinical_sets: Collection[str]) -> Entry:
    base, colon, variant = name.rpartition(":")
    if not colon or Path(name).is_dir():
        base, variant = name, ""
    folder = _find(base)
    entry = Entry(folder, load_toml(folder / MANIFEST, Manifest)).with_suffix(variant, clinical_sets)
    if not re.fullmatch(ENTRY_NAME, folder.name):
        raise InputError(f"{folder}: the folder names the entry, so use only letters, digits, spaces and . _ -")
    if "method.py" not in entry.paths:
        raise InputError(f"{folder}: no method.py")
    if sum(path.stat().st_size for path in entry.paths.values()) > MAX_ENTRY_BYTES:
        raise InputError(f"{folder}: over {MAX_ENTRY_BYTES >> 20} MB; keep data outside an entry's folder")
    _ = entry.files, entry.radiomics_params  # Read now: a later edit is not this run's, and a fault is listed.
    return entry


def _find(name: str) -> Path:
    folders = entry_folders()
    matches = [folder for folder in folders if folder.name == name]
    if len(matches) > 1:
        raise InputError(f"{name!r} is both built in and under ./zoo; rename yours, or give its path")
    if matches:
        return matches[0]
    if (Path(name) / MANIFEST).is_file():
        return Path(name).resolve()
    hint = did_you_mean(name, [folder.name for folder in folders])
    raise InputError(f"no entry {name!r}{hint}; `python -m harness list` shows them")


def _can_matter(name: str) -> bool:
    return name not in NOT_RUN and not name.startswith(".")
