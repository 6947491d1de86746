"""An entry: its folder, its manifest, and the changes that make one leaderboard row of it."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from harness.config import load_toml
from harness.contract.manifest import ENTRY_NAME, Manifest, RunSize
from harness.entries.settings import read_values, setting_text
from harness.entries.sources import MANIFEST, EntrySource
from harness.errors import InputError
from harness.files import digest, file_digest
from harness.names import RowName
from harness.problems import Problem

BROKEN_ENTRY = "broken entry"
UNKNOWN_VARIANT = "unknown variant"
UNREADABLE_PARAMETERS = "unreadable radiomics parameters"

LARGEST_ENTRY_MB = 50
"""The limit for an entry's folder, since every job gets a copy of it."""
_BYTES_IN_MB = 1 << 20
NOT_CODE = {MANIFEST, "README.md", "train.py", "eval.py", "leaderboard.md", "weights", "runs", "__pycache__"}
"""The files and folders that jobs do not get, and that are not part of the code's digest.

Only the manifest's resolved values are hashed, not its file, so adding a variant does not rerun the other variants.
"""
_WAYS_TO_DEFINE_PREPARE = re.compile(rb"prepare|import \*|globals\(|__getattr__")


@dataclass(frozen=True, eq=False)
class Entry:
    """One leaderboard row of an entry: its code, with the variants, clinical set and settings that the user chose."""

    source: EntrySource
    base_manifest: Manifest
    """`entry.toml` as it is written, before a budget, a variant or `--set` changes it."""
    variant: str | None = None
    """Several variants are joined by `+`."""
    clinical_set: str | None = None
    """The name of a set of columns in the benchmark file. The entry gets those in place of `clinical`."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """The settings that the user gave with `--set`."""

    @classmethod
    def load(cls, source: EntrySource) -> "Entry":
        """Reads the entry's folder. Raises `InputError` if that is no usable entry."""
        entry = cls(source, load_toml(source.folder / MANIFEST, Manifest))
        if fault := entry._fault_of_folder():
            raise InputError(Problem(BROKEN_ENTRY, f"{source.folder}: {fault}", file=source.folder))
        # These cached properties are read now, so that a later edit of the files does not affect this command,
        # and so that a fault in them is listed with the other problems.
        _ = entry.files
        _ = entry.radiomics_params
        return entry

    def _fault_of_folder(self) -> str | None:
        if not re.fullmatch(ENTRY_NAME, self.source.name):
            return "the folder names the entry, so use only letters, digits, spaces and . _ -"
        if "method.py" not in self.paths:
            return "no method.py"
        size_bytes = sum(path.stat().st_size for path in self.paths.values())
        if size_bytes > LARGEST_ENTRY_MB * _BYTES_IN_MB:
            return f"over {LARGEST_ENTRY_MB} MB; keep data outside an entry's folder"
        return None

    @property
    def folder(self) -> Path:
        return self.source.folder

    @property
    def name(self) -> str:
        """The name of its row, such as `dual_stream_mil:no_attention+epochs=5`."""
        return row_name(self.source.name, self.variant, self.clinical_set, self.changes)

    def with_fields(self, **fields: Any) -> "Entry":
        """Another row of the same code, with these fields changed."""
        other_row = replace(self, **fields)
        # `replace` drops the cached properties, and the files must not be read a second time.
        vars(other_row).update(vars(self) | fields)
        return other_row

    def with_suffix(self, suffix: str, clinical_sets: Collection[str]) -> "Entry":
        """Gives the row that the part of a name after `:` describes, such as `no_attention+epochs=5`.

        The suffix joins variants, at most one clinical set, and settings with `+`.
        """
        parts = suffix.split("+") if suffix else []
        changes = self._read_settings([part for part in parts if "=" in part], suffix)
        names = [part for part in parts if "=" not in part]
        self._refuse_unknown_variants(names, clinical_sets)

        variants = [name for name in names if name in self.base_manifest.variants]
        chosen_sets = [name for name in names if name not in self.base_manifest.variants]
        if len(chosen_sets) > 1:
            raise InputError(f"{self.source.name}:{suffix} names two clinical sets; add one with the columns of both")
        clinical_set = chosen_sets[0] if chosen_sets else None
        return self.with_fields(variant="+".join(variants) or None, clinical_set=clinical_set, changes=changes)

    def _read_settings(self, assignments: Sequence[str], suffix: str) -> dict[str, Any]:
        """Reads each `KEY=VALUE` of a suffix. A name describes a single row, so a key may have only one value."""
        settings = {}
        for assignment in assignments:
            key, _, text = assignment.partition("=")
            values = read_values(self.source.name, self.base_manifest.settings, key, text)
            if len(values) > 1:
                raise InputError(f"{self.source.name}:{suffix} has several values; give those with --set {key}={text}")
            settings[key] = values[0]
        return settings

    def _refuse_unknown_variants(self, names: Sequence[str], clinical_sets: Collection[str]) -> None:
        allowed_names = list(self.base_manifest.variants)
        hint = ""
        if "clinical" in (*self.base_manifest.needs, *self.base_manifest.optional):
            allowed_names += clinical_sets
            hint = " (a clinical set must be in every benchmark file that you run)"
        for name in names:
            if name not in allowed_names:
                listed = ", ".join(allowed_names) or "none"
                message = f"{self.source.name} has no variant {name!r}; it has: {listed}{hint}"
                raise InputError(Problem(UNKNOWN_VARIANT, message))

    def manifest(self, budget: RunSize) -> Manifest:
        """The manifest that this row runs with: after the budget, the variants and the user's settings."""
        return self.base_manifest.resolve(budget, self.variant).with_settings(self.changes)

    @property
    def may_prepare(self) -> bool:
        """Whether `method.py` may define `prepare`, judging by its text. If not, no sample depends on its code."""
        return bool(_WAYS_TO_DEFINE_PREPARE.search(self.files["method.py"]))

    @cached_property
    def paths(self) -> dict[str, Path]:
        """The files that a job may need, by their path within the entry's folder."""
        paths = {}
        for parent, subfolders, file_names in os.walk(self.folder, followlinks=True):
            subfolders[:] = sorted(filter(_may_be_code, subfolders))  # `os.walk` enters only those that stay.
            for file_name in sorted(filter(_may_be_code, file_names)):
                path = Path(parent, file_name)
                if path.is_file():
                    paths[path.relative_to(self.folder).as_posix()] = path
        return paths

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The content of each of `paths`. It is read once, so that what runs is what was hashed."""
        return {name: path.read_bytes() for name, path in self.paths.items()}

    @cached_property
    def code_digest(self) -> str:
        return digest({name: file_digest(content) for name, content in self.files.items()})

    @cached_property
    def radiomics_params(self) -> Mapping[str, dict[str, Any]]:
        """The content of the entry's parameter file for each modality. It is empty where the entry names none."""
        params = self.base_manifest.radiomics.params
        file_by_modality = params if isinstance(params, dict) else dict.fromkeys(("ct", "mr", "pet"), params)
        return {
            modality: read_params(self.folder / file) if file else {} for modality, file in file_by_modality.items()
        }


def row_name(entry: str, variant: str | None, clinical_set: str | None, changes: Mapping[str, Any]) -> str:
    """The name that `Entry.with_suffix` reads back. The settings are sorted, so that one row has one name."""
    parts = [name for name in (variant, clinical_set) if name]
    parts += [f"{key}={setting_text(changes[key])}" for key in sorted(changes)]
    return str(RowName(entry, "+".join(parts)))


def read_params(path: Path) -> dict[str, Any]:
    """Reads a PyRadiomics parameter file, through the YAML library that PyRadiomics itself uses."""

    def unreadable(cause: str | None) -> InputError:
        return InputError(Problem(UNREADABLE_PARAMETERS, f"{path}: {cause}", file=path))

    try:
        params = YAML(typ="safe").load(path.read_bytes())
    except OSError as error:
        raise unreadable(error.strerror) from None
    except YAMLError as error:
        in_one_line = " ".join(str(error).split())
        raise unreadable(f"not valid YAML: {in_one_line}") from None
    if not isinstance(params, dict):
        raise unreadable("expected the tables imageType, featureClass or setting")
    return params


def _may_be_code(name: str) -> bool:
    return name not in NOT_CODE and not name.startswith(".")
