"""An entry: its folder, its manifest, and the changes that make one row of it."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from harness.config import load_toml
from harness.contract.manifest import ENTRY_NAME, Manifest, RunSize
from harness.entries.settings import read_values, spelled
from harness.entries.sources import MANIFEST, EntrySource
from harness.errors import InputError
from harness.files import digest, file_digest

MAX_ENTRY_BYTES = 50 << 20
# The manifest counts through its resolved values, so that a new variant reruns no other.
NOT_RUN = {MANIFEST, "README.md", "train.py", "eval.py", "leaderboard.md", "weights", "runs", "__pycache__"}


@dataclass(frozen=True, eq=False)
class Entry:
    source: EntrySource
    published: Manifest
    variant: str | None = None
    clinical_set: str | None = None
    """Of the benchmark file. The entry gets these columns in place of `clinical`."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """The settings that the user gave with `--set`."""

    @classmethod
    def load(cls, source: EntrySource) -> "Entry":
        entry, folder = cls(source, load_toml(source.folder / MANIFEST, Manifest)), source.folder
        if not re.fullmatch(ENTRY_NAME, source.name):
            raise InputError(f"{folder}: the folder names the entry, so use only letters, digits, spaces and . _ -")
        if "method.py" not in entry.paths:
            raise InputError(f"{folder}: no method.py")
        if sum(path.stat().st_size for path in entry.paths.values()) > MAX_ENTRY_BYTES:
            raise InputError(f"{folder}: over {MAX_ENTRY_BYTES >> 20} MB; keep data outside an entry's folder")
        _ = entry.files, entry.radiomics_params  # Read now: a later edit is not this run's, and a fault is listed.
        return entry

    @property
    def folder(self) -> Path:
        return self.source.folder

    @property
    def name(self) -> str:
        return row_name(self.source.name, self.variant, self.clinical_set, self.changes)

    def but(self, **fields: Any) -> "Entry":
        """Another row of the same code, which is not read again."""
        other = replace(self, **fields)
        vars(other).update(vars(self) | fields)
        return other

    def with_suffix(self, suffix: str, clinical_sets: Collection[str]) -> "Entry":
        """What stands after the colon: variants, at most one clinical set, and settings, joined by `+`."""
        manifest, name, changes = self.published, self.source.name, {}
        for key, _, text in (part.partition("=") for part in suffix.split("+") if "=" in part):
            changes[key], *more = read_values(name, manifest.settings, key, text)
            if more:
                raise InputError(f"{name}:{suffix} has several values; give those with --set {key}={text}")
        parts = [part for part in suffix.split("+") if suffix and "=" not in part]
        takes_clinical = "clinical" in (*manifest.needs, *manifest.optional)
        known = [*manifest.variants, *(clinical_sets if takes_clinical else ())]
        if unknown := [part for part in parts if part not in known]:
            hint = " (a clinical set must be in every benchmark file that you run)" * takes_clinical
            raise InputError(f"{name} has no variant {unknown[0]!r}; it has: {', '.join(known) or 'none'}{hint}")
        variants, sets = ([part for part in parts if (part in manifest.variants) == own] for own in (True, False))
        if len(sets) > 1:
            raise InputError(f"{name}:{suffix} names two clinical sets; add one with the columns of both")
        return self.but(variant="+".join(variants) or None, clinical_set=next(iter(sets), None), changes=changes)

    def manifest(self, budget: RunSize) -> Manifest:
        return self.published.resolve(budget, self.variant).with_settings(self.changes)

    @property
    def may_prepare(self) -> bool:
        """False where `method.py` cannot have a `prepare`, so that its samples depend on none of its code."""
        return bool(re.search(rb"prepare|import \*|globals\(|__getattr__", self.files["method.py"]))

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


def row_name(entry: str, variant: str | None, clinical_set: str | None, changes: Mapping[str, Any]) -> str:
    settings = (f"{key}={spelled(changes[key])}" for key in sorted(changes))
    return f"{entry}:{'+'.join(filter(None, [variant, clinical_set, *settings]))}".removesuffix(":")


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


def _can_matter(name: str) -> bool:
    return name not in NOT_RUN and not name.startswith(".")
