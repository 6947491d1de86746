"""A cohort as its table describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.cohort.benchmark import Benchmark
from harness.imaging.sources import Pick


@dataclass(frozen=True)
class ImageSource:
    path: Path
    pick: Pick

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
    features: Mapping[str, float]
    pinned_fold: str | None = None
    true_risk: float | None = None


@dataclass(frozen=True)
class Cohort:
    benchmark: Benchmark
    table: Path
    lesions: Sequence[Lesion]
    """Of the included patients, sorted by patient and lesion."""
    exclusions: Mapping[str, int]
    """Patients left out, by reason."""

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

    def where(self, lesion: Lesion) -> str:
        return f"{self.table}, row {lesion.row}"
