"""LASSO's features and a spectral embedding of all features, side by side in a random forest."""

import warnings

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

from harness.contract import Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.forest import forest_probability, forest_weights
from zoo.common.splits import patient_splits
from zoo.common.tabular import Scaler

from .spectral import embed_row, fit_embedding

FACTOR_BELOW_BEST = 4
"""The LASSO's path is followed at least until the penalty is this many times smaller than the best one."""
RISEN_ERROR_FACTOR = 1.1
"""The held-out error has clearly risen once it is this many times the lowest."""
ROUNDING_ERROR = 1e-12
"""A coefficient up to this size counts as 0.

A copy of a selected feature, as TotalEnergy is of Energy, can get a coefficient of 1e-17 by rounding.
"""


def fit(train: TrainingSet, context: Context) -> Weights:
    settings = context.settings
    scaler, features = Scaler.fit(train.samples, context)
    selected = select_by_lasso(features, train, context)
    context.record("selected_features", scaler.select(selected).names)
    embedding_weights, coordinates = fit_embedding(features, settings["dimensions"], settings["neighbours"])

    forest = RandomForestClassifier(settings["trees"], random_state=context.seed, n_jobs=context.threads)
    forest.fit(np.hstack([features[:, selected], coordinates]), train.labels)
    return {**scaler.weights(), "selected": selected, **embedding_weights, **forest_weights(forest)}


def predictor(weights: Weights, context: Context) -> Predictor:
    scaler = Scaler.load(weights)

    def predict(sample: Sample) -> float:
        features = scaler(sample)
        coordinates = embed_row(weights, features)
        return forest_probability(weights, np.concatenate([features[weights["selected"]], coordinates]))

    return predict


def select_by_lasso(features: np.ndarray, train: TrainingSet, context: Context) -> np.ndarray:
    """Returns the indices of the columns that the LASSO keeps or, if it keeps none, of the few most correlated."""
    labels = train.labels.astype(float)
    # The columns are standardised, so this ranks them as their correlation with the label does.
    covariances = np.abs(features.T @ (labels - labels.mean())) / len(features)
    # With a penalty above the largest covariance, the LASSO selects nothing.
    lasso = _cross_validate_lasso(features, train, context, start_alpha=covariances.max())

    selected = np.flatnonzero(np.abs(lasso.coef_) > ROUNDING_ERROR)
    if selected.size:
        return selected
    most_correlated_first = np.argsort(-covariances, kind="stable")
    return np.sort(most_correlated_first[: context.settings["min_features"]])


def _cross_validate_lasso(features: np.ndarray, train: TrainingSet, context: Context, start_alpha: float) -> LassoCV:
    """Fits a LASSO whose penalty, alpha, is chosen in inner folds of patients.

    The smallest penalties fit the training labels exactly, and take nearly all the time. So ever smaller penalties are
    tried, from `start_alpha` down, only until the held-out error has clearly risen again.
    """
    settings = context.settings
    lowest_power, highest_power = settings["log2_alpha_range"]
    alphas = np.logspace(lowest_power, highest_power, settings["alphas"], base=2)
    splits = patient_splits(train.labels, train.patients, settings["lasso_folds"], context.seed)
    lasso = LassoCV(cv=splits, max_iter=settings["lasso_iterations"], n_jobs=context.threads)

    best_alpha = start_alpha
    lowest_alpha = start_alpha
    while True:
        lowest_alpha = min(best_alpha / FACTOR_BELOW_BEST, lowest_alpha / 2)
        first_index = max(alphas.searchsorted(lowest_alpha) - 1, 0)
        lasso.set_params(alphas=alphas[first_index:])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            lasso.fit(features, train.labels.astype(float))
        best_alpha = lasso.alpha_

        errors = lasso.mse_path_.reshape(len(lasso.alphas_), -1).mean(axis=1)  # From the largest alpha down.
        has_tried_all = lowest_alpha <= alphas[0]
        is_far_below_best = best_alpha >= FACTOR_BELOW_BEST * lowest_alpha
        error_has_risen = errors[-1] > RISEN_ERROR_FACTOR * errors.min()
        if has_tried_all or (is_far_below_best and error_has_risen):
            return lasso
