"""A run's folder, read for the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from harness.files import read_json
from harness.report.results import EXTERNAL

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Patients:
    records: Sequence[Record]

    def __len__(self) -> int:
        return len(self.records)

    def column(self, key: str) -> list[Any]:
        return [patient.get(key) for patient in self.records]

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array(self.column("label"))

    @cached_property
    def folds(self) -> np.ndarray:
        return np.array(self.column("fold"))

    def scores(self, entry: Record) -> np.ndarray:
        return np.array([entry["probabilities"][patient] for patient in self.column("patient")])


@dataclass(frozen=True)
class Run:
    path: Path
    results: Record
    cohort: Record
    entries: Mapping[str, Record]
    """The records of the entries that were scored, best first."""

    @classmethod
    def read(cls, path: Path) -> "Run":
        results, cohort = read_json(path / "results.json"), read_json(path / "cohort.json")
        stored = map(read_json, path.glob("entries/*/entry.json"))
        own = {entry["row"]["name"]: entry for entry in stored if entry["fingerprint"] == cohort["fingerprint"]}
        return cls(
            path, results, cohort, {r["name"]: own[r["name"]] for r in results["entries"] if r["status"] == "ok"}
        )

    @cached_property
    def rows(self) -> list[Record]:
        return [row for row in self.results["entries"] if row["status"] == "ok"]

    @cached_property
    def everyone(self) -> Patients:
        return Patients(self.cohort["patients"])

    @cached_property
    def internal(self) -> Patients:
        return Patients([patient for patient in self.cohort["patients"] if patient["fold"] != EXTERNAL])

    @cached_property
    def external(self) -> Patients:
        return Patients([patient for patient in self.cohort["patients"] if patient["fold"] == EXTERNAL])

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Of the cross-validated patients."""
        return {name: self.internal.scores(entry) for name, entry in self.entries.items()}
