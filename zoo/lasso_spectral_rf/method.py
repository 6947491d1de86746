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

from .spectral import fit_embedding, place

PAST_THE_BEST, RISEN = 4, 1.1
ROUNDING = 1e-12
"""A copy of a selected feature, as TotalEnergy is of Energy, can get a coefficient of 1e-17 by rounding."""


def fit(train: TrainingSet, context: Context) -> Weights:
    settings = context.settings
    scaler, x = Scaler.fit(train.samples, context)
    selected = select_by_lasso(x, train, context)
    context.record("selected_features", scaler.select(selected).names)
    embedding, embedded = fit_embedding(x, settings["dimensions"], settings["neighbours"])
    forest = RandomForestClassifier(settings["trees"], random_state=context.seed, n_jobs=context.threads)
    forest.fit(np.hstack([x[:, selected], embedded]), train.labels)
    return {**scaler.weights(), "selected": selected, **embedding, **forest_weights(forest)}


def predictor(weights: Weights, context: Context) -> Predictor:
    scaler = Scaler.load(weights)

    def predict(sample: Sample) -> float:
        x = scaler(sample)
        return forest_probability(weights, np.concatenate([x[weights["selected"]], place(weights, x)]))

    return predict


def select_by_lasso(x: np.ndarray, train: TrainingSet, context: Context) -> np.ndarray:
    settings, labels = context.settings, train.labels.astype(float)
    lowest, highest = settings["log2_alpha_range"]
    alphas = np.logspace(lowest, highest, settings["alphas"], base=2)
    splits = patient_splits(train.labels, train.patients, settings["lasso_folds"], context.seed)
    lasso = LassoCV(cv=splits, max_iter=settings["lasso_iterations"], n_jobs=context.threads)
    correlation = np.abs(x.T @ (labels - labels.mean())) / len(x)
    # The smallest penalties interpolate the labels, and take nearly all the time. So the path is followed downward
    # only until its held-out error has clearly risen again. Above the largest correlation, nothing is selected.
    best = floor = correlation.max()
    while True:
        floor = min(best / PAST_THE_BEST, floor / 2)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            lasso.set_params(alphas=alphas[max(alphas.searchsorted(floor) - 1, 0) :]).fit(x, labels)
        errors, best = lasso.mse_path_.reshape(len(lasso.alphas_), -1).mean(axis=1), lasso.alpha_
        if floor <= alphas[0] or (best >= PAST_THE_BEST * floor and errors[-1] > RISEN * errors.min()):
            break
    if (selected := np.flatnonzero(np.abs(lasso.coef_) > ROUNDING)).size:
        return selected
    return np.sort(np.argsort(-correlation, kind="stable")[: settings["min_features"]])
