"""The one long table of predictions, from which every statistic comes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.stats.delong import Placements, placements
from harness.stats.metrics import highest_by_patient
from harness.stats.thresholds import choose_threshold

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
    """For a row of the benchmark's [scores], the score as it is."""


@dataclass(frozen=True)
class Scores:
    """One entry's predictions, with a column for each patient in the table's order, and a row for each repeat."""

    patients: Sequence[str]
    labels: np.ndarray
    folds: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[PredictionRow]) -> "Scores":
        """Every repeat has the same lesions, in the same order."""
        rows, repeats = sorted(rows, key=lambda row: row.repeat), len({row.repeat for row in rows})
        patients = [row.patient for row in rows[: len(rows) // repeats]]
        values = np.array([(row.label, row.split.partition("-")[2] or 0, row.probability) for row in rows], object)
        labels, folds, probabilities = highest_by_patient(patients, values.astype(float).T.reshape(3, repeats, -1))
        return cls(list(dict.fromkeys(patients)), labels[0].astype(int), folds.astype(int), probabilities)

    @property
    def repeats(self) -> int:
        return len(self.folds)

    def placed(self, *, fitted: bool = True) -> Placements:
        return placements(self.labels, self.probabilities, self.folds, fitted=fitted)

    def among(self, who: Sequence[int]) -> "Scores":
        return Scores([self.patients[i] for i in who], self.labels[who], self.folds[:, who], self.probabilities[:, who])

    def threshold(self, sensitivity: float | None) -> float:
        """For new patients. It is from the first repeat, so that it is the same however many there are."""
        return choose_threshold(self.labels, self.probabilities[0], sensitivity)

    def rows(self, repeat: int = 0) -> Iterable[tuple[str, int, int, float]]:
        """Each patient with their fold, label and probability."""
        columns = (own.tolist() for own in (self.folds[repeat], self.labels, self.probabilities[repeat]))
        return zip(self.patients, *columns, strict=True)


class Frozen(NamedTuple):
    """An entry on the external patients, with the threshold that it brought along."""

    scores: Scores
    threshold: float | None
    is_probability: bool = True


def scores_by_entry(table: Iterable[PredictionRow], *, external: bool = False) -> dict[str, Scores]:
    """Of the folds, or else of the external split."""
    rows: dict[str, list[PredictionRow]] = {}
    for row in table:
        if (row.split == EXTERNAL) == external:
            rows.setdefault(row.entry, []).append(row)
    return {entry: Scores.of(own) for entry, own in rows.items()}
