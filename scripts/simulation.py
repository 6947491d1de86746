"""Simulated cohorts and learners whose true performance is known, for coverage.py."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr, ndtri
from sklearn.ensemble import RandomForestClassifier

from harness.stats.delong import placements

FEATURES, FOLDS, REPEATS = 20, 5, 5
NEW_PATIENTS = 3000
CUTS = np.linspace(-4, 5, 900)
"""Thresholds, in standard deviations from the negative patients' mean."""
# The first and last column, and scikit-learn's C. Like a zoo, some learners are alike and some lack the signal.
LINEAR = [(0, 20, 1.0), (0, 20, 0.1), (0, 20, 0.01), (0, 1, 1.0), (0, 3, 1.0), (0, 5, 1.0), (0, 10, 1.0)]
LINEAR += [(1, 10, 1.0), (3, 20, 1.0), (5, 10, 1.0), (10, 20, 1.0)]


@dataclass(frozen=True)
class Cohort:
    """Independent Gaussian features. Each one's shift in positive patients is 0.8 times that of the one before."""

    patients: int
    positives: int
    best_auc: float
    rng: np.random.Generator

    @cached_property
    def shift(self):
        falling = 0.8 ** np.arange(FEATURES)
        return falling * np.sqrt(2) * ndtri(self.best_auc) / np.linalg.norm(falling)

    @cached_property
    def labels(self):
        return (np.arange(self.patients) < self.positives).astype(int)

    @cached_property
    def x(self):
        return self.rng.normal(size=(self.patients, FEATURES)) + np.outer(self.labels, self.shift)

    @cached_property
    def folds(self):
        """A row for each repeat."""
        decks = (np.lexsort((self.rng.random(self.patients), self.labels)) for _ in range(REPEATS))
        return np.array([np.argsort(deck) % FOLDS for deck in decks])

    @cached_property
    def training(self):
        """For each repeat and fold, who is trained on."""
        return self.folds[:, None, :] != np.arange(FOLDS)[:, None]

    def held_out(self, scores):
        """From every model's scores of everyone, each patient's in each repeat."""
        return np.take_along_axis(scores, self.folds[: len(scores), None, :], axis=1)[:, 0]


@dataclass(frozen=True)
class Lines:
    """Logistic models, one for each training set."""

    intercepts: np.ndarray
    slopes: np.ndarray
    cohort: Cohort

    @classmethod
    def fit(cls, cohort, training, start, stop, c):
        """Newton's method on all the training sets at once. scikit-learn would take hours for the millions of fits."""
        x = np.column_stack([np.ones(cohort.patients), cohort.x[:, start:stop]])
        rows, size = training.reshape(-1, cohort.patients), x.shape[1]
        products, penalty = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1), (np.arange(size) > 0) / c
        lines, step = np.zeros((len(rows), size)), np.inf
        while np.abs(step).max() > 0.01:
            risk = expit(lines @ x.T)
            gradient = ((cohort.labels - risk) * rows) @ x - penalty * lines
            curvature = ((risk * (1 - risk) * rows) @ products).reshape(-1, size, size) + np.diag(penalty)
            step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
            lines += step
        slopes = np.zeros((len(rows), FEATURES))
        slopes[:, start:stop] = lines[:, 1:]
        return cls(lines[:, 0].reshape(training.shape[:-1]), slopes.reshape(*training.shape[:-1], -1), cohort)

    @cached_property
    def scores(self):
        return self.intercepts[..., None] + self.slopes @ self.cohort.x.T

    @cached_property
    def true_aucs(self):
        return ndtr(self.slopes @ self.cohort.shift / np.sqrt(2) / np.linalg.norm(self.slopes, axis=-1))

    def true_rates(self, share):
        """The mean sensitivity and specificity on new patients, when each model calls this share of them positive."""
        separations = np.sqrt(2) * ndtri(self.true_aucs)[..., None]
        sensitivities, false_rates = ndtr(separations - CUTS), ndtr(-CUTS)
        prevalence = self.cohort.labels.mean()
        shares = prevalence * sensitivities + (1 - prevalence) * false_rates
        nearest = np.abs(shares - share).argmin(axis=-1)
        return np.take_along_axis(sensitivities, nearest[..., None], axis=-1).mean(), 1 - false_rates[nearest].mean()


def cross_validate(cohort, learn, repeats):
    """Every model's scores of everyone and its true AUC, which here takes many new patients."""
    new = Cohort(NEW_PATIENTS, NEW_PATIENTS // 2, cohort.best_auc, cohort.rng)
    scores, truths = [], []
    for train in cohort.training[:repeats].reshape(-1, cohort.patients):
        predict = learn(cohort.x[train], cohort.labels[train], int(cohort.rng.integers(2**31)))
        scores.append(predict(cohort.x))
        truths.append(placements(new.labels, predict(new.x)).auc if cohort.shift.any() else 0.5)
    return np.reshape(scores, (repeats, FOLDS, -1)), np.reshape(truths, (repeats, FOLDS))


def forest(x, labels, seed):
    model = RandomForestClassifier(25, random_state=seed).fit(x, labels)
    return lambda rows: model.predict_proba(rows)[:, 1]


def tiny_cnn(x, labels, seed):
    """It sees the features as a picture of 4 × 5 pixels."""
    import torch
    from torch import nn

    def pictures(rows):
        return torch.tensor(rows, dtype=torch.float32).reshape(-1, 1, 4, 5)

    torch.manual_seed(seed)
    layers = nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(24, 1)
    network, inputs, targets = nn.Sequential(*layers), pictures(x), torch.tensor(labels, dtype=torch.float32)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(inputs)[:, 0], targets).backward()
        optimiser.step()
    return lambda rows: network(pictures(rows))[:, 0].detach().numpy()
