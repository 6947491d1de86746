"""The one long table of predictions, from which every statistic comes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.stats.metrics import highest_by_patient

EXTERNAL = "external"
"""The name of the split that holds out other hospitals' patients. The folds are `fold-0` and so on."""


class PredictionRow(NamedTuple):
    entry: str
    repeat: int
    split: str
    patient: str
    lesion: str
    label: int
    probability: float


@dataclass(frozen=True)
class Scores:
    """One entry's predictions with one value for each patient, in the table's order."""

    patients: Sequence[str]
    folds: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[PredictionRow]) -> "Scores":
        folds = {row.patient: int(row.split.partition("-")[2] or 0) for row in rows}
        values = np.array([[row.label for row in rows], [row.probability for row in rows]])
        labels, probabilities = highest_by_patient([row.patient for row in rows], values)
        return cls(list(folds), np.array(list(folds.values())), labels.astype(int), probabilities)

    def rows(self) -> Iterable[tuple[str, int, int, float]]:
        return zip(self.patients, self.folds.tolist(), self.labels.tolist(), self.probabilities.tolist(), strict=True)


def scores_by_entry(table: Iterable[PredictionRow], *, external: bool = False) -> dict[str, Scores]:
    """Of the folds, or else of the external split."""
    rows: dict[str, list[PredictionRow]] = {}
    for row in table:
        if (row.split == EXTERNAL) == external:
            rows.setdefault(row.entry, []).append(row)
    return {entry: Scores.of(own) for entry, own in rows.items()}
