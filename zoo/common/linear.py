"""Logistic models whose weights are plain arrays.

>>> samples = [{"size": size} for size in (1.0, 2.0, 8.0, 9.0)]
>>> predict = linear_predictor(fit_linear(samples, labels=np.array([0, 0, 1, 1]), c=1.0))
>>> predict({"size": 1.5}) < 0.5 < predict({"size": 8.5})
True
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from harness.contract import Context, Prediction, Predictor, Sample, TrainingSet, Weights
from harness.formula import Formula
from zoo.common.splits import RowSplit, patient_splits
from zoo.common.tabular import Scaler

# With more rows than this, `best_penalty` saves time by reducing a wide table to as many columns as it has rows.
SLOW_FROM_ROWS = 500


def fit_logistic(x: np.ndarray, labels: np.ndarray, c: float) -> LogisticRegression:
    """Fits a logistic regression with an L2 penalty to the rows of `x`. A smaller `c` is a stronger penalty."""
    return LogisticRegression(C=c, max_iter=5000).fit(x, labels)


def best_penalty(x: np.ndarray, labels: np.ndarray, splits: Sequence[RowSplit], candidates: Sequence[float]) -> float:
    """Chooses the `c` with the lowest held-out log loss, which is steadier than the AUC on a few patients."""
    row_count, column_count = x.shape
    if column_count > row_count > SLOW_FROM_ROWS:
        x = _square_with_same_inner_products(x)

    def held_out_loss(c: float) -> float:
        probabilities = np.empty(len(labels))
        for training_rows, held_out_rows in splits:
            model = fit_logistic(x[training_rows], labels[training_rows], c)
            probabilities[held_out_rows] = model.predict_proba(x[held_out_rows])[:, 1]
        return log_loss(labels, probabilities)

    return min(candidates, key=held_out_loss)


def _square_with_same_inner_products(features: np.ndarray) -> np.ndarray:
    """Turns a wide table into a square one whose rows have the same inner products with each other.

    A ridge model depends only on these products, so its predictions stay the same.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(features @ features.T)
    return eigenvectors * np.sqrt(eigenvalues.clip(0))


def fit_tuned_logistic(samples: Sequence[Sample], train: TrainingSet, context: Context) -> dict[str, Any]:
    """Fits weights for `linear_predictor`, with the penalty that does best in inner folds of patients.

    It reads the settings `c` (the candidates) and `inner_folds`.
    """
    scaler, features = Scaler.fit(samples, context)
    splits = patient_splits(train.labels, train.patients, context.settings["inner_folds"], context.seed)
    c = best_penalty(features, train.labels, splits, context.settings["c"])
    context.record("c", c)
    return _linear_weights(scaler, fit_logistic(features, train.labels, c))


def fit_linear(samples: Sequence[Sample], labels: np.ndarray, c: float) -> dict[str, Any]:
    """Fits weights for `linear_predictor`, with one given penalty. Put `c` under `[search]` to have it chosen."""
    scaler, features = Scaler.fit(samples)
    return _linear_weights(scaler, fit_logistic(features, labels, c))


def _linear_weights(scaler: Scaler, model: LogisticRegression) -> dict[str, Any]:
    return {**scaler.weights(), "coefficients": model.coef_[0], "intercept": float(model.intercept_[0])}


def formula_predictor(weights: Weights) -> Predictor:
    """Returns the predictor for weights that hold a `Formula`'s values under the name `formula`.

    If a term of the formula is a score, such as the rad-score, each prediction's explanation gives its value.
    """
    formula = Formula.model_validate(weights["formula"])

    def predict(sample: Sample) -> Prediction:
        scores = {term.column: term.value(sample) for term in formula.terms if term.score}
        probability = float(expit(formula.log_odds(sample)))
        return Prediction(probability, explanation=scores)

    return predict


def linear_predictor(weights: Weights) -> Predictor:
    """Returns the predictor for weights from `fit_linear` or `fit_tuned_logistic`."""
    scaler = Scaler.load(weights)

    def predict(sample: Sample) -> float:
        log_odds = scaler(sample) @ weights["coefficients"] + weights["intercept"]
        return float(expit(log_odds))

    return predict
