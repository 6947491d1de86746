"""The one long table of predictions, from which every statistic comes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.stats.carry_over import TrainingScores, carried_threshold
from harness.stats.chance import COIN_TOSS, chance_level
from harness.stats.delong import Placements, placements
from harness.stats.metrics import highest_by_patient
from harness.stats.thresholds import ConfusionCounts, choose_threshold, held_out_calls, is_constant, with_guesses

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
    lesions: np.ndarray
    """For each patient, of how many scores theirs is the highest. All 1 if a patient's lesions never differ."""

    @classmethod
    def of(cls, rows: Sequence[PredictionRow]) -> "Scores":
        """Every repeat has the same lesions, in the same order."""
        rows, repeats = sorted(rows, key=lambda row: row.repeat), len({row.repeat for row in rows})
        patients = [row.patient for row in rows[: len(rows) // repeats]]
        values = np.array([(row.label, row.split.partition("-")[2] or 0, row.probability) for row in rows], object)
        labels, folds, probabilities = highest_by_patient(patients, values.astype(float).T.reshape(3, repeats, -1))
        lesions = _competing_lesions(rows, Counter(patients))
        return cls(list(dict.fromkeys(patients)), labels[0].astype(int), folds.astype(int), probabilities, lesions)

    @property
    def repeats(self) -> int:
        return len(self.folds)

    @property
    def chance(self) -> float:
        """The AUC that noise would have in this row's place."""
        has_both_classes = 0 < self.labels.sum() < self.labels.size
        return chance_level(self.labels, self.lesions) if has_both_classes else COIN_TOSS

    @property
    def is_constant_fold(self) -> np.ndarray:
        """By repeat and fold, whether every patient has the same score."""
        by_repeat = []
        for scores, fold_of in zip(self.probabilities, self.folds, strict=True):
            by_repeat.append([is_constant(scores[fold_of == fold]) for fold in np.unique(fold_of)])
        return np.array(by_repeat)

    def placed(self, *, fitted: bool = True) -> Placements:
        return placements(self.labels, self.probabilities, self.folds, fitted=fitted, chance=self.chance)

    def among(self, who: Sequence[int]) -> "Scores":
        patients = [self.patients[i] for i in who]
        return Scores(patients, self.labels[who], self.folds[:, who], self.probabilities[:, who], self.lesions[who])

    def calls(self, sensitivity: float | None, *, fitted: bool = True) -> np.ndarray:
        """Each patient's class in each repeat, at a threshold that the other folds chose. NaN where there is none."""
        return held_out_calls(self.labels, self.probabilities, self.folds, sensitivity, fitted=fitted)

    def counts(self, sensitivity: float | None, *, fitted: bool = True) -> ConfusionCounts | None:
        """None if the model of every fold is constant."""
        calls = with_guesses(self.calls(sensitivity, fitted=fitted))
        return None if calls is None else ConfusionCounts.of(self.labels, calls)

    def pooled_threshold(self, sensitivity: float | None) -> float | None:
        """Chosen on all patients at once, which suits a score that has one scale in every fold."""
        if is_constant(self.probabilities):
            return None
        return choose_threshold(self.labels, self.probabilities[0], sensitivity)

    def share_called_positive(self, sensitivity: float | None) -> float | None:
        counts = self.counts(sensitivity)
        return None if counts is None else counts.share_called_positive

    def model_threshold(self, share: float | None, training: TrainingScores | None) -> float | None:
        """The probability that this `share` of new patients reaches.

        With `training` it is for the saved model, and without it is typical of the folds' models.
        """
        if share is None:
            return None
        if training is None:
            return float(np.quantile(self.probabilities, 1 - share))
        return carried_threshold(self.probabilities[0], self.folds[0], training, share)

    def rows(self, repeat: int = 0) -> Iterable[tuple[str, int, int, float]]:
        """Each patient with their fold, label and probability."""
        columns = (own.tolist() for own in (self.folds[repeat], self.labels, self.probabilities[repeat]))
        return zip(self.patients, *columns, strict=True)


def _competing_lesions(rows: Sequence[PredictionRow], lesion_counts: Mapping[str, int]) -> np.ndarray:
    distinct_scores = {(row.repeat, row.patient, row.probability) for row in rows}
    patients_of_repeats = {(row.repeat, row.patient) for row in rows}
    if len(distinct_scores) == len(patients_of_repeats):
        return np.ones(len(lesion_counts), int)
    return np.array(list(lesion_counts.values()))


class ExternalScores(NamedTuple):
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
