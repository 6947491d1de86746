"""Simulated cohorts, and learners whose true performance on new patients is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, ndtr, ndtri
from sklearn.ensemble import RandomForestClassifier

from harness.stats.chance import COIN_TOSS
from harness.stats.delong import placements
from harness.stats.folds import stratified_folds

FEATURES = 20
FOLDS = 5
REPEATS = 5
SIGNAL_DECAY = 0.8
"""Each feature's shift in positive patients is this many times that of the feature before it."""
NEW_PATIENTS = 3000
"""A model's true AUC is measured on this many patients, where no formula gives it."""
CANDIDATE_THRESHOLDS = np.linspace(-4, 5, 900)
"""The thresholds that `true_rates` tries, in standard deviations from the negative patients' mean score."""
CONVERGED_STEP = 0.01
"""Newton's method stops when no coefficient moves by more than this."""

ScoringFunction = Callable[[np.ndarray], np.ndarray]
"""A fitted model. It takes a row of features for each patient, and gives their scores."""
SeededLearner = Callable[[np.ndarray, np.ndarray, int], ScoringFunction]
"""Fits a model to features and labels, with a seed."""


def shift_of_positives(feature_count: int, best_auc: float) -> np.ndarray:
    """Each feature's mean in positive patients, scaled so that the best possible model has this AUC."""
    decaying = SIGNAL_DECAY ** np.arange(feature_count)
    return decaying * np.sqrt(2) * ndtri(best_auc) / np.linalg.norm(decaying)


def positives_first(patients: int, positives: int) -> np.ndarray:
    """Labels that are 1 for the first `positives` patients, and 0 for the others."""
    return (np.arange(patients) < positives).astype(int)


def draw_features(rng: np.random.Generator, labels: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Independent standard normal features, with a row for each patient. Positive patients' are moved by `shift`."""
    return rng.normal(size=(len(labels), len(shift))) + np.outer(labels, shift)


@dataclass(frozen=True)
class SimulatedCohort:
    """Patients with Gaussian features, and their folds.

    The features and the folds are drawn from `rng` when they are first used. So the order of use decides the numbers.
    """

    patients: int
    positives: int
    best_auc: float
    rng: np.random.Generator

    @cached_property
    def shift(self) -> np.ndarray:
        return shift_of_positives(FEATURES, self.best_auc)

    @cached_property
    def labels(self) -> np.ndarray:
        return positives_first(self.patients, self.positives)

    @cached_property
    def features(self) -> np.ndarray:
        return draw_features(self.rng, self.labels, self.shift)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each patient's fold, with a row for each repeat."""
        return np.array([self._draw_folds() for _ in range(REPEATS)])

    @cached_property
    def is_training(self) -> np.ndarray:
        """Whether each patient is in each fold's training set, shaped (repeat, fold, patient)."""
        return self.folds[:, None, :] != np.arange(FOLDS)[:, None]

    def held_out_scores(self, scores: np.ndarray) -> np.ndarray:
        """Picks each patient's score from the model that held them out. `scores` is shaped (repeat, fold, patient)."""
        repeats = len(scores)
        return np.take_along_axis(scores, self.folds[:repeats, None, :], axis=1)[:, 0]

    def _draw_folds(self) -> list[int]:
        tie_breakers = self.rng.random(self.patients)
        sort_keys = list(zip(self.labels.tolist(), tie_breakers.tolist(), strict=True))
        fold_of = stratified_folds(range(self.patients), FOLDS, order_by=lambda patient: sort_keys[patient])
        return list(fold_of.values())


@dataclass(frozen=True)
class SimulatedEntry:
    """The cross-validated scores of one learner, and the true AUCs of its models."""

    scores: np.ndarray
    """The held-out scores, shaped (repeat, patient)."""
    true_aucs: np.ndarray
    """The AUC of each model on new patients, shaped (repeat, fold)."""

    @property
    def repeats(self) -> int:
        return len(self.scores)

    @property
    def true_auc(self) -> float:
        return self.true_aucs.mean()

    def first_repeats(self, repeats: int) -> "SimulatedEntry":
        return SimulatedEntry(self.scores[:repeats], self.true_aucs[:repeats])


class LinearLearner(NamedTuple):
    """A logistic regression with a ridge penalty, on some of the features."""

    columns: slice
    inverse_penalty: float = 1.0
    """What scikit-learn calls C."""


ON_ALL_FEATURES = LinearLearner(slice(0, FEATURES))
LINEAR_LEARNERS = (
    ON_ALL_FEATURES,
    LinearLearner(slice(0, FEATURES), inverse_penalty=0.1),
    LinearLearner(slice(0, FEATURES), inverse_penalty=0.01),
    LinearLearner(slice(0, 1)),
    LinearLearner(slice(0, 3)),
    LinearLearner(slice(0, 5)),
    LinearLearner(slice(0, 10)),
    LinearLearner(slice(1, 10)),
    LinearLearner(slice(3, FEATURES)),
    LinearLearner(slice(5, 10)),
    LinearLearner(slice(10, FEATURES)),
)
"""As in a real zoo, some learners are alike, and some lack the signal."""


class TrueRates(NamedTuple):
    """The sensitivity and the specificity that models have on new patients."""

    sensitivity: float
    specificity: float


@dataclass(frozen=True)
class LogisticModels:
    """Fitted logistic models, one for each training set. The arrays' first axes are those of the training sets."""

    intercepts: np.ndarray
    slopes: np.ndarray
    """The last axis has all the features. Those that the learner does not use have a slope of 0."""
    cohort: SimulatedCohort

    @classmethod
    def fit(cls, cohort: SimulatedCohort, is_training: np.ndarray, learner: LinearLearner) -> Self:
        """Fits a model to each training set. The last axis of `is_training` says which patients are in the set."""
        design = np.column_stack([np.ones(cohort.patients), cohort.features[:, learner.columns]])
        training_sets = is_training.reshape(-1, cohort.patients)
        coefficients = _fit_by_newton(design, cohort.labels, training_sets, learner.inverse_penalty)

        intercepts = coefficients[:, 0]
        slopes = np.zeros((len(training_sets), FEATURES))
        slopes[:, learner.columns] = coefficients[:, 1:]
        shape_of_sets = is_training.shape[:-1]
        return cls(intercepts.reshape(shape_of_sets), slopes.reshape(*shape_of_sets, FEATURES), cohort)

    @cached_property
    def scores(self) -> np.ndarray:
        """Every model's log odds for every patient."""
        return self.intercepts[..., None] + self.slopes @ self.cohort.features.T

    @cached_property
    def true_aucs(self) -> np.ndarray:
        """Every model's AUC on new patients. It has a formula, since a linear score of Gaussians is Gaussian."""
        return ndtr(self.slopes @ self.cohort.shift / np.sqrt(2) / np.linalg.norm(self.slopes, axis=-1))

    def true_rates(self, share_called_positive: float) -> TrueRates:
        """The models' mean rates on new patients, when each model calls this share of them positive."""
        distance_of_classes = np.sqrt(2) * ndtri(self.true_aucs)[..., None]
        sensitivities = ndtr(distance_of_classes - CANDIDATE_THRESHOLDS)
        false_positive_rates = ndtr(-CANDIDATE_THRESHOLDS)
        prevalence = self.cohort.labels.mean()
        shares = prevalence * sensitivities + (1 - prevalence) * false_positive_rates
        nearest = np.abs(shares - share_called_positive).argmin(axis=-1)
        return TrueRates(
            sensitivity=np.take_along_axis(sensitivities, nearest[..., None], axis=-1).mean(),
            specificity=1 - false_positive_rates[nearest].mean(),
        )

    def first_repeat(self) -> "LogisticModels":
        return LogisticModels(self.intercepts[:1], self.slopes[:1], self.cohort)

    def as_entry(self) -> SimulatedEntry:
        """Gives the held-out scores and the true AUCs. The models must have been fitted to the cohort's own folds."""
        return SimulatedEntry(self.cohort.held_out_scores(self.scores), self.true_aucs)


def _fit_by_newton(
    design: np.ndarray, labels: np.ndarray, training_sets: np.ndarray, inverse_penalty: float
) -> np.ndarray:
    """The coefficients of a logistic regression, with a row for each training set. The intercept comes first.

    All the sets are fitted at once. scikit-learn would take hours for the millions of fits.
    """
    patients, terms = design.shape
    outer_products = (design[:, :, None] * design[:, None, :]).reshape(patients, -1)
    penalties = np.full(terms, 1 / inverse_penalty)
    penalties[0] = 0  # The intercept is not penalised.

    coefficients = np.zeros((len(training_sets), terms))
    largest_step = np.inf
    while largest_step > CONVERGED_STEP:
        risks = expit(coefficients @ design.T)
        gradients = ((labels - risks) * training_sets) @ design - penalties * coefficients
        patient_weights = risks * (1 - risks) * training_sets
        hessians = (patient_weights @ outer_products).reshape(-1, terms, terms) + np.diag(penalties)
        steps = np.linalg.solve(hessians, gradients[..., None])[..., 0]
        coefficients += steps
        largest_step = np.abs(steps).max()
    return coefficients


def cross_validate(cohort: SimulatedCohort, learner: SeededLearner, repeats: int) -> SimulatedEntry:
    """Fits a model for each fold of the first `repeats` repeats, and measures its true AUC on many new patients."""
    new_cohort = SimulatedCohort(NEW_PATIENTS, NEW_PATIENTS // 2, cohort.best_auc, cohort.rng)
    has_signal = cohort.shift.any()
    scores = []
    true_aucs = []
    for is_training in cohort.is_training[:repeats].reshape(-1, cohort.patients):
        features = cohort.features[is_training]
        seed = int(cohort.rng.integers(2**31))
        model = learner(features, cohort.labels[is_training], seed)
        scores.append(model(cohort.features))
        if has_signal:
            true_aucs.append(placements(new_cohort.labels, model(new_cohort.features)).auc)
        else:
            true_aucs.append(COIN_TOSS)
    held_out_scores = cohort.held_out_scores(np.reshape(scores, (repeats, FOLDS, cohort.patients)))
    return SimulatedEntry(held_out_scores, np.reshape(true_aucs, (repeats, FOLDS)))


def fit_forest(features: np.ndarray, labels: np.ndarray, seed: int, trees: int = 25) -> ScoringFunction:
    forest = RandomForestClassifier(trees, random_state=seed).fit(features, labels)
    return lambda new_features: forest.predict_proba(new_features)[:, 1]


def fit_tiny_cnn(features: np.ndarray, labels: np.ndarray, seed: int, epochs: int = 40) -> ScoringFunction:
    """Trains a network that sees a patient's features as a picture of 4 × 5 pixels."""
    import torch
    from torch import nn

    def as_pictures(rows: np.ndarray) -> torch.Tensor:
        return torch.tensor(rows, dtype=torch.float32).reshape(-1, 1, 4, 5)

    torch.manual_seed(seed)
    network = nn.Sequential(
        nn.Conv2d(1, 4, kernel_size=3, padding=1),
        nn.ReLU(),
        nn.Conv2d(4, 4, kernel_size=3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(4 * 2 * 3, 1),
    )
    pictures = as_pictures(features)
    targets = torch.tensor(labels, dtype=torch.float32)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(epochs):
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(network(pictures)[:, 0], targets)
        loss.backward()
        optimiser.step()
    return lambda new_features: network(as_pictures(new_features))[:, 0].detach().numpy()
