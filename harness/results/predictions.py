"""The one long table of predictions, from which every statistic comes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.names import EXTERNAL_SPLIT, SplitName
from harness.stats.carry_over import TrainingScores, carried_threshold
from harness.stats.chance import COIN_TOSS, chance_level
from harness.stats.delong import Placements, placements
from harness.stats.metrics import highest_by_patient
from harness.stats.thresholds import ConfusionCounts, choose_threshold, held_out_calls, is_constant, with_guesses


class PredictionRow(NamedTuple):
    """One entry's held-out prediction for one lesion in one repeat."""

    entry: str
    repeat: int
    split: str
    """A `SplitName` as text."""
    patient: str
    lesion: str
    label: int
    probability: float
    """For a row of the benchmark's [scores], this is the raw score, which need not be a probability."""

    @property
    def is_external(self) -> bool:
        return self.split == EXTERNAL_SPLIT.role


class PatientPrediction(NamedTuple):
    """One patient's held-out prediction in one repeat: the highest probability among their lesions."""

    patient: str
    fold: int
    label: int
    probability: float


@dataclass(frozen=True)
class Scores:
    """One entry's predictions by patient. The patients are in the table's order.

    `folds` and `probabilities` have a row for each repeat, and a column for each patient. Where a method takes a
    `sensitivity`, thresholds are chosen to reach it, and with None they are chosen by Youden's index.
    """

    patients: Sequence[str]
    labels: np.ndarray
    folds: np.ndarray
    probabilities: np.ndarray
    lesions: np.ndarray
    """Each patient's number of lesions. All are 1 if the entry gives all of a patient's lesions one score."""

    @classmethod
    def from_rows(cls, rows: Sequence[PredictionRow]) -> "Scores":
        """Gives each patient the highest label and the highest probability among their lesions.

        Every repeat must list the same lesions in the same order.
        """
        rows = sorted(rows, key=lambda row: row.repeat)
        repeats = len({row.repeat for row in rows})
        first_repeat = rows[: len(rows) // repeats]
        patient_of_lesion = [row.patient for row in first_repeat]
        fold_of_split = {split: SplitName.parse(split).fold for split in {row.split for row in rows}}
        table = np.array([(row.label, fold_of_split[row.split], row.probability) for row in rows], float)
        by_repeat_and_lesion = table.T.reshape(table.shape[1], repeats, -1)
        labels, folds, probabilities = highest_by_patient(patient_of_lesion, by_repeat_and_lesion)
        lesion_counts = Counter(patient_of_lesion)
        if _lesions_differ_in_score(rows):
            lesions = np.array(list(lesion_counts.values()))
        else:
            lesions = np.ones(len(lesion_counts), int)
        return cls(list(lesion_counts), labels[0].astype(int), folds.astype(int), probabilities, lesions)

    @property
    def repeats(self) -> int:
        return len(self.folds)

    @property
    def chance(self) -> float:
        """The AUC that random scores would have on these patients, given their `lesions`."""
        return chance_level(self.labels, self.lesions) if has_both_classes(self.labels) else COIN_TOSS

    @property
    def is_constant_fold(self) -> np.ndarray:
        """By repeat and fold, whether every patient has the same score."""
        by_repeat = []
        for scores, fold_of in zip(self.probabilities, self.folds, strict=True):
            by_repeat.append([is_constant(scores[fold_of == fold]) for fold in np.unique(fold_of)])
        return np.array(by_repeat)

    def placements(self, *, fitted: bool = True) -> Placements:
        """DeLong's placements within the folds, from which the AUC and its variance follow."""
        return placements(self.labels, self.probabilities, self.folds, fitted=fitted, chance=self.chance)

    def subset(self, positions: Sequence[int]) -> "Scores":
        """The scores of only the patients at these positions."""
        return Scores(
            patients=[self.patients[position] for position in positions],
            labels=self.labels[positions],
            folds=self.folds[:, positions],
            probabilities=self.probabilities[:, positions],
            lesions=self.lesions[positions],
        )

    def held_out_calls(self, sensitivity: float | None, *, fitted: bool = True) -> np.ndarray:
        """Each patient's class in each repeat, at a threshold that the other folds chose. NaN where there is none."""
        return held_out_calls(self.labels, self.probabilities, self.folds, sensitivity, fitted=fitted)

    def confusion_counts(self, sensitivity: float | None, *, fitted: bool = True) -> ConfusionCounts | None:
        """How many of the `held_out_calls` are right and wrong. None if the model of every fold is constant."""
        calls = with_guesses(self.held_out_calls(sensitivity, fitted=fitted))
        if calls is None:
            return None
        return ConfusionCounts.from_calls(self.labels, calls)

    def pooled_threshold(self, sensitivity: float | None) -> float | None:
        """A threshold chosen on all patients at once, which suits a score that has one scale in every fold."""
        if is_constant(self.probabilities):
            return None
        return choose_threshold(self.labels, self.probabilities[0], sensitivity)

    def share_called_positive(self, sensitivity: float | None) -> float | None:
        """The share of the patients whom `held_out_calls` calls positive. None if every fold's model is constant."""
        counts = self.confusion_counts(sensitivity)
        return None if counts is None else counts.share_called_positive

    def model_threshold(self, share: float | None, training: TrainingScores | None) -> float | None:
        """The threshold at which this `share` of new patients is called positive.

        With `training`, the threshold is for the saved model. Without it, the threshold is a quantile of the held-out
        probabilities, and so is only typical of the folds' models.
        """
        if share is None:
            return None
        if training is None:
            return float(np.quantile(self.probabilities, 1 - share))
        return carried_threshold(self.probabilities[0], self.folds[0], training, share)

    def patient_predictions(self, repeat: int = 0) -> Iterable[PatientPrediction]:
        """The predictions of one repeat, patient by patient."""
        folds = self.folds[repeat].tolist()
        probabilities = self.probabilities[repeat].tolist()
        columns = zip(self.patients, folds, self.labels.tolist(), probabilities, strict=True)
        return (PatientPrediction(*values) for values in columns)


class ExternalScores(NamedTuple):
    """An entry's predictions for the external patients, with the threshold that was chosen before it saw them."""

    scores: Scores
    threshold: float | None
    is_probability: bool = True


def has_both_classes(labels: np.ndarray) -> bool:
    return bool(0 < labels.sum() < labels.size)


def scores_by_entry(table: Iterable[PredictionRow], *, external: bool = False) -> dict[str, Scores]:
    """Each entry's scores in cross-validation or, with `external`, on the external patients."""
    rows_by_entry: dict[str, list[PredictionRow]] = {}
    for row in table:
        if row.is_external == external:
            rows_by_entry.setdefault(row.entry, []).append(row)
    return {entry: Scores.from_rows(rows) for entry, rows in rows_by_entry.items()}


def _lesions_differ_in_score(rows: Sequence[PredictionRow]) -> bool:
    """Whether any patient has two lesions with different scores in the same repeat."""
    distinct_scores = {(row.repeat, row.patient, row.probability) for row in rows}
    patients_of_repeats = {(row.repeat, row.patient) for row in rows}
    return len(distinct_scores) > len(patients_of_repeats)
