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
from harness.problems import CORRECT_TABLE, Problem, Remedy

CellValue = TypeVar("CellValue")


@dataclass(frozen=True)
class ImageSource:
    """The file or folder of an image, and which of its volumes is meant."""

    path: Path
    selector: VolumeSelector

    def __str__(self) -> str:
        choices = {"series": self.selector.series, "phase": self.selector.phase, "echo": self.selector.echo}
        stated = [f"{name} {choice}" for name, choice in choices.items() if choice]
        if not stated:
            return str(self.path)
        return f"{self.path} ({', '.join(stated)})"


@dataclass(frozen=True)
class MaskSource:
    """The file of a mask, and the image that it was drawn on."""

    path: Path
    segment: str | None
    """Which structure is the lesion, where the file holds several."""
    drawn_on: ImageSource

    def __str__(self) -> str:
        return str(self.path)


class FollowUp(NamedTuple):
    """How long a patient was followed, and whether that time ended with the event or was censored."""

    time: float
    event: bool


@dataclass(frozen=True, eq=False)
class FeatureRow(Mapping[str, float]):
    """A lesion's feature columns. All rows share `positions`, since a dict for each would fill the memory."""

    positions: Mapping[str, int]
    """By title, each feature's position in `array`."""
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
    """One included row of the table."""

    row: int
    """The row's number, as a spreadsheet program shows it."""
    patient: str
    name: str
    """Empty where the table has no column of lesions."""
    label: int | None
    """1 or 0. None where labels are not read, or this one is unknown."""
    site: str
    """In lower case. Empty where the table gives none."""
    images: Mapping[str, ImageSource]
    masks: Mapping[str, MaskSource]
    """By image name; the images that share a mask repeat it."""
    clinical: Mapping[str, float | str | None]
    """By column, a number (NaN if the cell is empty) or a category (None if it is empty)."""
    features: FeatureRow
    pinned_fold: str | None = None
    """The cell of the benchmark's `fold_column`."""
    true_risk: float | None = None
    """Known only in a synthetic cohort."""
    comparator_values: Mapping[str, float] = field(default_factory=dict)
    """The tumour's size and the inputs of the clinical scores, by column. The entries are compared with these."""
    second_masks: Mapping[str, MaskSource] = field(default_factory=dict)
    """By image name, a second reader's outline."""
    survival: Mapping[str, FollowUp] = field(default_factory=dict)
    """By the endpoint's title. An endpoint is absent where the row lacks its time or its event."""

    def value(self, column: str) -> float | str | None:
        """The lesion's value in a feature, a clinical column, the size or an input of a clinical score."""
        if column in self.features.positions:
            return self.features[column]
        if column in self.clinical:
            return self.clinical[column]
        return self.comparator_values[column]

    def lacks(self, column: str) -> bool:
        """Whether the lesion's cell in this column is empty."""
        return is_empty(self.value(column))


@dataclass(frozen=True)
class TableRow:
    """A row under the table's header, whether it became a lesion or not."""

    number: int
    patient: str = ""
    lesion: str = ""
    left_out: str | None = None
    """Why the row was left out of the cohort. None if it became a lesion."""


@dataclass(frozen=True)
class Cohort:
    """The lesions of a benchmark's table, and what was noticed while it was read."""

    benchmark: Benchmark
    table: Path
    lesions: Sequence[Lesion]
    """The lesions of the included patients, sorted by patient and lesion."""
    exclusions: Mapping[str, int]
    """The number of patients left out, by reason."""
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column, how the table usually spells each site or category. Lesions hold them in lower case."""
    doubts: Sequence[Doubt] = ()
    """The doubts about the table. Those about the labels and the scans are added once the scans are staged."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By column, the unit of its numbers, where its cells name one."""
    rows: Sequence[TableRow] = ()
    """All rows from the header to the last filled one, in the table's order."""

    @cached_property
    def patients(self) -> dict[str, list[Lesion]]:
        """Each patient's lesions, by id."""
        lesions_by_patient: dict[str, list[Lesion]] = {}
        for lesion in self.lesions:
            lesions_by_patient.setdefault(lesion.patient, []).append(lesion)
        return lesions_by_patient

    @cached_property
    def labels(self) -> dict[str, int]:
        """Each patient's label, by id. A patient is positive when any lesion is."""
        return {patient: int(any(lesion.label for lesion in lesions)) for patient, lesions in self.patients.items()}

    def usual_spelling(self, column: str | None, value: CellValue) -> CellValue | str:
        """A site or a category as the table usually spells it. Any other value is returned as it is."""
        if column is None or not isinstance(value, str):
            return value
        return self.spellings.get(column, {}).get(value, value)

    def where(self, lesion: Lesion) -> str:
        """The start of a message about the lesion, such as `cohort.csv, row 7`."""
        return f"{self.table}, row {lesion.row}"

    def doubt(
        self, kind: DoubtKind, lesion: Lesion, cause: str, column: str | None = None, remedies: Sequence[Remedy] = ()
    ) -> Doubt:
        """A doubt about one lesion."""
        message = f"{self.where(lesion)}: {cause}"
        return Doubt(kind, message, patient=lesion.patient, column=column, row=lesion.row, remedies=tuple(remedies))

    def problem(
        self,
        kind: str,
        lesion: Lesion,
        cause: str,
        column: str | None = None,
        remedies: Sequence[Remedy] = (CORRECT_TABLE,),
    ) -> Problem:
        """A problem with one lesion's row of the table."""
        return Problem(
            kind,
            f"{self.where(lesion)}: {cause}",
            file=self.table,
            patient=lesion.patient,
            row=lesion.row,
            column=column,
            remedies=tuple(remedies),
        )


def is_empty(value: float | str | None) -> bool:
    """Whether the value stands for an empty cell: NaN among numbers, or None among categories."""
    return value is None or (isinstance(value, float) and math.isnan(value))
