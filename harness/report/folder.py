"""A run's folder. `cohort.json` and `entries/*/entry.json` are the record; the rest is derived from them."""

import json
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.console import say
from harness.errors import InputError
from harness.files import read_json, write_csv, write_json, write_text
from harness.report import stored as report
from harness.report.markdown import section
from harness.report.results import EXTERNAL, compute_results

FORMAT = 1
CONTENTS = (
    report.ASSOCIATIONS,
    report.EXPORTS,
    report.PAGE,
    "entries",
    "external_predictions.csv",
    "folds.csv",
    "leaderboard.md",
    "patients.csv",
    "predictions.csv",
    "registration.csv",
    "results.json",
    "cohort.json",
)
REGISTRATION_COLUMNS = (
    "patient", "lesion", "image", "improved", "shift_mm", "rotation_degrees", "gave_up", "refinement_failed"
)  # fmt: skip


@dataclass(frozen=True)
class EntryRecord:
    row: dict[str, Any]
    """What may be published."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    fold_records: Sequence[Mapping[str, Any]] = ()
    explanations: Sequence[tuple[str, str, str, Any]] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    feature_sets: Sequence[str] = ()
    """The keys of its features' associations with the label."""


def entry_folder_name(name: str) -> str:
    return name.replace(":", "@")  # Windows drives refuse a colon.


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def check_usable(self) -> None:
        """Before any work: nothing of the user's may be overwritten."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: --out must be a folder")
        taken = [name for name in CONTENTS if (self.path / name).exists()]
        if taken and self._stored_cohort() is None:
            raise InputError(f"{self.path} holds {', '.join(taken)} but is not a run's folder; choose another --out")

    def add(
        self,
        cohort: Mapping[str, Any],
        entries: Sequence[EntryRecord],
        registrations: Sequence[Sequence[Any]],
        is_stale: Callable[[Mapping[str, Any]], bool],
    ) -> dict[str, Any]:
        """Adds or replaces entries, and returns the results of all that the folder then holds.

        `is_stale` says of a row whether today's code or settings differ from those that made it.
        """
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            stored = self._stored_cohort()
            if stored and stored["fingerprint"] != cohort["fingerprint"]:
                self._set_aside()
            write_json(self.path / "cohort.json", {"format": FORMAT, **cohort})
            for entry in entries:
                self._write_entry(entry, cohort["fingerprint"])
            self._mark_stale(is_stale)
            if registrations:
                write_csv(self.path / "registration.csv", REGISTRATION_COLUMNS, registrations)
            if not report.is_current(self.path):
                report.discard(self.path)
            return self._derive()

    def add_associations(self, fingerprint: str, tests: Mapping[str, Callable[[], Mapping[str, Any]]]) -> None:
        """Runs the tests that the folder lacks, unless another run has meanwhile filled it with other data."""
        with FileLock(self.path / ".lock"):
            if (self._stored_cohort() or {}).get("fingerprint") != fingerprint:
                return
            for key, test in tests.items():
                if not (path := report.association_path(self.path, key)).exists():
                    report.discard(self.path)
                    path.parent.mkdir(mode=0o700, exist_ok=True)
                    write_json(path, test())

    def draw_report(self) -> Path:
        with FileLock(self.path / ".lock"):
            report.draw(self.path)
        return self.path / report.PAGE

    def row_of(self, name: str, fingerprint: str) -> dict[str, Any] | None:
        """An entry's published figures, if the folder has them for these very patients and folds."""
        stored = self._stored_cohort()
        if not (stored and stored["fingerprint"] == fingerprint and (self.path / "results.json").exists()):
            return None
        rows = read_json(self.path / "results.json")["entries"]
        return next((row for row in rows if row["name"] == name and row["status"] == "ok"), None)

    def _stored_cohort(self) -> dict[str, Any] | None:
        try:
            stored = read_json(self.path / "cohort.json")
        except (OSError, ValueError):
            return None
        if not (isinstance(stored, dict) and {"format", "fingerprint"} <= stored.keys()):
            return None
        if stored["format"] > FORMAT:
            raise InputError(f"{self.path} was written by a newer mvi-zoo; upgrade, or choose another --out")
        return stored

    def _mark_stale(self, is_stale: Callable[[Mapping[str, Any]], bool]) -> None:
        for path in self.path.glob("entries/*/entry.json"):
            record = read_json(path)
            if (stale := is_stale(record["row"])) != record["row"].get("stale"):
                write_json(path, record | {"row": record["row"] | {"stale": stale}})

    def _set_aside(self) -> None:
        earlier = self.path / "earlier"
        target = earlier / f"{len(list(earlier.glob('*'))) + 1}-{time.strftime('%Y%m%d-%H%M%S')}"
        target.mkdir(mode=0o700, parents=True)
        for name in CONTENTS:
            if (self.path / name).exists():
                (self.path / name).rename(target / name)
        say(f"The data, their alignment or the folds have changed, so the earlier results moved to {target}", "yellow")

    def _write_entry(self, entry: EntryRecord, fingerprint: str) -> None:
        folder = self.path / "entries" / entry_folder_name(entry.row["name"])
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir()
        for name, source in entry.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            if source.exists():  # Logs may have been cleared from the cache.
                shutil.copy(source, folder / name)
        if entry.explanations:
            rows = [(*key, v if isinstance(v, str | int | float) else json.dumps(v)) for *key, v in entry.explanations]
            write_csv(
                folder / "explanations.csv",
                ["patient", "lesion", "name", "value"],
                sorted(rows, key=lambda r: r[:2]),
            )
        record = {"row": entry.row, "probabilities": entry.probabilities, "fold_records": entry.fold_records}
        record["feature_sets"] = entry.feature_sets
        write_json(folder / "entry.json", {"format": FORMAT, "fingerprint": fingerprint, **record})

    def _derive(self) -> dict[str, Any]:
        cohort = read_json(self.path / "cohort.json")
        stored = map(read_json, sorted(self.path.glob("entries/*/entry.json")))
        entries = [entry for entry in stored if entry["fingerprint"] == cohort["fingerprint"]]
        patients = cohort["patients"]
        in_folds = [patient for patient in patients if patient["fold"] != EXTERNAL]
        write_csv(self.path / "folds.csv", ["patient", "fold"], ((p["patient"], p["fold"]) for p in in_folds))
        described = ["patient", "site", "lesions", "volume_ml"]
        write_csv(
            self.path / "patients.csv",
            [
                *described,
                *(f"clinical_{name}" if name in described else name for name in patients[0]["clinical"]),
            ],
            ([*map(p.get, described), *p["clinical"].values()] for p in patients),
        )
        _write_predictions(self.path / "predictions.csv", entries, in_folds)
        if external := [patient for patient in patients if patient["fold"] == EXTERNAL]:
            _write_predictions(self.path / "external_predictions.csv", entries, external)
        results = compute_results(cohort, entries)
        write_json(self.path / "results.json", results, private=False)
        write_text(self.path / "leaderboard.md", section(results), private=False)
        return results


def _write_predictions(path: Path, entries: Sequence[Mapping[str, Any]], patients: Sequence[Mapping[str, Any]]) -> None:
    rows = (
        (entry["row"]["name"], p["patient"], p["fold"], p["label"], entry["probabilities"][p["patient"]])
        for entry in entries
        if entry["probabilities"]
        for p in patients
    )
    write_csv(path, ["entry", "patient", "fold", "label", "probability"], rows)
