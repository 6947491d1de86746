"""A cohort as its table describes it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.doubts import Doubt, DoubtKind
from harness.imaging.formats.sources import VolumeSelector

Value = TypeVar("Value")


@dataclass(frozen=True)
class ImageSource:
    path: Path
    pick: VolumeSelector

    def __str__(self) -> str:
        chosen = [f"{key} {value}" for key in ("series", "phase", "echo") if (value := getattr(self.pick, key))]
        return f"{self.path} ({', '.join(chosen)})" if chosen else str(self.path)


@dataclass(frozen=True)
class MaskSource:
    path: Path
    segment: str | None
    drawn_on: ImageSource

    def __str__(self) -> str:
        return str(self.path)


class FollowUp(NamedTuple):
    time: float
    event: bool


@dataclass(frozen=True, eq=False)
class FeatureRow(Mapping[str, float]):
    """A lesion's feature columns. All rows share `positions`, since a dict for each would fill the memory."""

    positions: Mapping[str, int]
    array: np.ndarray

    def __getitem__(self, name: str) -> float:
        return float(self.array[self.positions[name]])

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def as_dict(self) -> dict[str, float]:
        return dict(zip(self.positions, self.array.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Lesion:
    row: int
    patient: str
    name: str
    label: int | None
    site: str
    images: Mapping[str, ImageSource]
    masks: Mapping[str, MaskSource]
    """By image name; the images that share a mask repeat it."""
    clinical: Mapping[str, float | str | None]
    features: FeatureRow
    pinned_fold: str | None = None
    true_risk: float | None = None
    compared: Mapping[str, float] = field(default_factory=dict)
    """By column, the size and the parts of the scores: what clinicians compare the entries with."""
    second_masks: Mapping[str, MaskSource] = field(default_factory=dict)
    survival: Mapping[str, FollowUp] = field(default_factory=dict)
    """By endpoint."""

    def value(self, column: str) -> float | str | None:
        if column in self.features.positions:
            return self.features[column]
        return self.clinical[column] if column in self.clinical else self.compared[column]

    def lacks(self, column: str) -> bool:
        value = self.value(column)
        return value is None or (isinstance(value, float) and math.isnan(value))


@dataclass(frozen=True)
class TableRow:
    """A row under the table's header, whether it became a lesion or not."""

    number: int
    patient: str = ""
    lesion: str = ""
    left_out: str | None = None
    """Why it is no lesion of the cohort."""


@dataclass(frozen=True)
class Cohort:
    benchmark: Benchmark
    table: Path
    lesions: Sequence[Lesion]
    """Of the included patients, sorted by patient and lesion."""
    exclusions: Mapping[str, int]
    """Patients left out, by reason."""
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column, how the table usually spells each site or category. Lesions hold them in lower case."""
    doubts: Sequence[Doubt] = ()
    """Those of the table and, once the cohort is taken in, all others."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By column, the unit of its numbers, where its cells name one."""
    rows: Sequence[TableRow] = ()
    """All rows from the header to the last filled one, in the table's order."""

    @cached_property
    def patients(self) -> dict[str, list[Lesion]]:
        grouped: dict[str, list[Lesion]] = {}
        for lesion in self.lesions:
            grouped.setdefault(lesion.patient, []).append(lesion)
        return grouped

    @cached_property
    def labels(self) -> dict[str, int]:
        """A patient is positive when any lesion is."""
        return {patient: int(any(lesion.label for lesion in own)) for patient, own in self.patients.items()}

    def spelled(self, column: str | None, value: Value) -> Value | str:
        return self.spellings.get(column or "", {}).get(value, value) if isinstance(value, str) else value

    def doubt(self, kind: DoubtKind, lesion: Lesion, cause: str, column: str | None = None) -> Doubt:
        return Doubt(kind, f"{self.where(lesion)}: {cause}", lesion.patient, column, lesion.row)

    def where(self, lesion: Lesion) -> str:
        return f"{self.table}, row {lesion.row}"
