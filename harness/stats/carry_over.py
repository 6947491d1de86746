"""Carries a threshold from the folds' models to the model that is saved for new patients.

Models differ in the scale of their probabilities: a stronger penalty draws them together. So a threshold cannot be
copied from one model to another, but the share of patients above it can. The saved model's training patients alone
cannot give the threshold for that share, since a model such as a forest has memorised them. The folds show how a
model scores new patients compared with its training patients, and the saved model is assumed to behave the same way.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from harness.stats.metrics import log_odds
from harness.stats.thresholds import is_constant, is_yes_or_no, natural_threshold


class ScoreScale(NamedTuple):
    """The centre and the spread of the log odds that one model gives its own training patients."""

    centre: float
    spread: float
    """The mean distance from the centre, which one outlier moves less than a standard deviation. 0 if constant."""

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray) -> Self:
        """Measures the scale of a model from the probabilities that it gives its training patients."""
        logits = log_odds(probabilities)
        centre = float(logits.mean())
        if is_constant(probabilities):
            return cls(centre, 0.0)
        return cls(centre, float(np.abs(logits - centre).mean()))


class TrainingScores(NamedTuple):
    """How the models score their own training patients. These scores are never used to measure performance."""

    fold_scales: Sequence[ScoreScale]
    """The scales of the first repeat's models, in the order of their folds."""
    saved_model: Sequence[float]
    """The probability that the saved model gives each of its training patients."""

    @property
    def is_constant(self) -> bool:
        """Whether the saved model gives all its training patients the same probability."""
        return is_constant(np.array(self.saved_model))


def carried_threshold(held_out: np.ndarray, folds: np.ndarray, training: TrainingScores, share: float) -> float | None:
    """The probability from which the saved model calls this `share` of new patients positive.

    `held_out` and `folds` are the patients' probabilities and folds in the first repeat. A constant model has no
    threshold.
    """
    if training.is_constant:
        return None
    training_probabilities = np.array(training.saved_model)
    carried = _threshold_on_saved_scale(held_out, folds, training, share)
    between_two_values = natural_threshold(training_probabilities)
    if between_two_values is None:
        return carried
    # The training patients have only two different probabilities. Either the model can give no others, and the middle
    # is the threshold. Or it has memorised its patients, as extremely randomised trees do, and gives new patients
    # values in between, so the carried threshold applies.
    separates_the_two_values = training_probabilities.min() < carried < training_probabilities.max()
    if separates_the_two_values and not is_yes_or_no(held_out, folds):
        return carried
    return between_two_values


def _threshold_on_saved_scale(held_out: np.ndarray, folds: np.ndarray, training: TrainingScores, share: float) -> float:
    """Finds the threshold in units of each fold's own scale, and converts it to a probability of the saved model."""
    training_probabilities = np.array(training.saved_model)
    standardised_by_fold = [
        (log_odds(held_out[folds == fold]) - scale.centre) / scale.spread
        for fold, scale in enumerate(training.fold_scales)
        if scale.spread
    ]
    if not standardised_by_fold:  # Every fold's model was constant, so the saved model can have memorised little.
        return float(np.quantile(training_probabilities, 1 - share))
    saved_scale = ScoreScale.from_probabilities(training_probabilities)
    spreads_from_centre = np.quantile(np.concatenate(standardised_by_fold), 1 - share)
    return float(expit(saved_scale.centre + saved_scale.spread * spreads_from_centre))
