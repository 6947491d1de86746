"""LASSO's features and a spectral embedding of all features, side by side in a random forest."""

import warnings

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

from harness.contract import Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.splits import patient_splits
from zoo.common.tabular import Scaler

from .forest import forest_probability, forest_weights
from .spectral import fit_embedding, place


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
    settings = context.settings
    lowest, highest = settings["log2_alpha_range"]
    lasso = LassoCV(
        alphas=np.logspace(lowest, highest, settings["alphas"], base=2),
        cv=patient_splits(train.labels, train.patients, settings["lasso_folds"], context.seed),
        max_iter=settings["lasso_iterations"],
        n_jobs=context.threads,
    )
    # The smallest penalties interpolate the labels and converge slowly; cross-validation passes them over.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        selected = np.flatnonzero(lasso.fit(x, train.labels.astype(float)).coef_)
    if selected.size:
        return selected
    correlation = np.abs(x.T @ (train.labels - train.labels.mean()))
    return np.sort(np.argsort(-correlation, kind="stable")[: settings["min_features"]])
