"""Logistic models whose weights are plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from harness.contract import Context, Prediction, Predictor, Sample, TrainingSet, Weights
from harness.formula import Formula
from zoo.common.splits import Split, patient_splits
from zoo.common.tabular import Scaler

SLOW_FROM_ROWS = 500


def fit_logistic(x: np.ndarray, labels: np.ndarray, c: float) -> LogisticRegression:
    """Logistic regression with an L2 penalty. A smaller `c` is a stronger penalty."""
    return LogisticRegression(C=c, max_iter=5000).fit(x, labels)


def best_penalty(x: np.ndarray, labels: np.ndarray, splits: Sequence[Split], candidates: Sequence[float]) -> float:
    """By held-out log loss, which is steadier than the AUC on a few patients."""
    # A ridge model sees only the rows' inner products, and fewer columns give the same ones.
    if x.shape[1] > len(x) > SLOW_FROM_ROWS:
        values, vectors = np.linalg.eigh(x @ x.T)
        x = vectors * np.sqrt(values.clip(0))

    def loss(c: float) -> float:
        held_out = np.empty(len(labels))
        for train, test in splits:
            held_out[test] = fit_logistic(x[train], labels[train], c).predict_proba(x[test])[:, 1]
        return log_loss(labels, held_out)

    return min(candidates, key=loss)


def fit_tuned_logistic(samples: Sequence[Sample], train: TrainingSet, context: Context) -> dict[str, Any]:
    """Weights for `linear_predictor`. Reads the settings `c` (the candidates) and `inner_folds`."""
    scaler, x = Scaler.fit(samples, context)
    splits = patient_splits(train.labels, train.patients, context.settings["inner_folds"], context.seed)
    c = best_penalty(x, train.labels, splits, context.settings["c"])
    context.record("c", c)
    return _linear_weights(scaler, fit_logistic(x, train.labels, c))


def fit_linear(samples: Sequence[Sample], labels: np.ndarray, c: float) -> dict[str, Any]:
    """Weights for `linear_predictor`, with one penalty. Put `c` under `[search]` to have it chosen."""
    scaler, x = Scaler.fit(samples)
    return _linear_weights(scaler, fit_logistic(x, labels, c))


def _linear_weights(scaler: Scaler, model: LogisticRegression) -> dict[str, Any]:
    return {**scaler.weights(), "coefficients": model.coef_[0], "intercept": float(model.intercept_[0])}


def formula_predictor(weights: Weights) -> Predictor:
    """The predictor for weights that hold a `Formula`'s values under the name `formula`. It explains any score."""
    formula = Formula.model_validate(weights["formula"])

    def predict(sample: Sample) -> Prediction:
        scores = {term.column: term.value(sample) for term in formula.terms if term.score}
        return Prediction(float(expit(formula.log_odds(sample))), explanation=scores)

    return predict


def linear_predictor(weights: Weights) -> Predictor:
    """The predictor for weights from `fit_linear` or `fit_tuned_logistic`."""
    scaler = Scaler.load(weights)
    return lambda sample: float(expit(scaler(sample) @ weights["coefficients"] + weights["intercept"]))
