"""Spearman screening, then a vote of small networks, each on its own bootstrap sample of patients."""

import warnings

import numpy as np
from scipy.special import expit
from scipy.stats import pearsonr, rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from harness.contract import Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.tabular import Scaler


def fit(train: TrainingSet, context: Context) -> Weights:
    settings = context.settings
    scaler, x = Scaler.fit(train.samples, context)
    x = x.clip(-settings["clip_sd"], settings["clip_sd"])
    kept = screen(x, train.labels, settings["p_value"], settings["min_features"])
    scaler, x = scaler.select(kept), x[:, kept]
    context.record("selected_features", scaler.names)
    # Clipping shrinks a column with outliers, so it is standardised again.
    weights = {**scaler.weights(), "clipped_mean": x.mean(axis=0), "clipped_sd": x.std(axis=0)}
    x = (x - weights["clipped_mean"]) / weights["clipped_sd"]
    rng = np.random.default_rng(context.seed)
    for index in range(settings["networks"]):
        rows = bootstrap_patients(train.patients, rng) if settings["networks"] > 1 else slice(None)
        network = train_network(x[rows], train.labels[rows], context, rng)
        for layer, (matrix, bias) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
            weights |= {f"{index}.{layer}.weight": matrix, f"{index}.{layer}.bias": bias}
        context.progress((index + 1) / settings["networks"])
    return weights


def predictor(weights: Weights, context: Context) -> Predictor:
    settings, scaler = context.settings, Scaler.load(weights)

    def output(index: int, x: np.ndarray) -> float:
        for layer in range(settings["hidden_layers"] + 1):
            x = (np.maximum(x, 0) if layer else x) @ weights[f"{index}.{layer}.weight"] + weights[
                f"{index}.{layer}.bias"
            ]
        return float(x[0])

    def predict(sample: Sample) -> float:
        clipped = scaler(sample).clip(-settings["clip_sd"], settings["clip_sd"])
        x = (clipped - weights["clipped_mean"]) / weights["clipped_sd"]
        outputs = np.array([output(index, x) for index in range(settings["networks"])])
        if settings["networks"] == 1:
            # Squeezed into 0 to 1 without the ties that clipping would make; slope 1 at the threshold.
            return float(expit(4 * (outputs[0] - 0.5)))
        return float((outputs > 0.5).mean())

    return predict


def screen(x: np.ndarray, labels: np.ndarray, p_value: float, min_features: int) -> np.ndarray:
    """Spearman's test is Pearson's on ranks; `spearmanr` would also correlate every pair of features."""
    p = pearsonr(rankdata(x, axis=0), labels[:, None].astype(float), axis=0).pvalue
    passed = np.flatnonzero(p < p_value)
    return passed if passed.size else np.sort(np.argsort(p, kind="stable")[:min_features])


def bootstrap_patients(patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    ids, patient_of_row = np.unique(patients, return_inverse=True)
    draws = np.bincount(rng.integers(len(ids), size=len(ids)), minlength=len(ids))
    return np.repeat(np.arange(len(patients)), draws[patient_of_row])


def train_network(x: np.ndarray, labels: np.ndarray, context: Context, rng: np.random.Generator) -> MLPRegressor:
    settings = context.settings
    narrowest, widest = settings["width"]
    network = MLPRegressor(
        hidden_layer_sizes=rng.integers(narrowest, widest, size=settings["hidden_layers"], endpoint=True).tolist(),
        batch_size=len(x),
        learning_rate_init=settings["learning_rate"],
        max_iter=settings["iterations"],
        n_iter_no_change=settings["iterations"],
        shuffle=False,
        random_state=int(rng.integers(2**31)),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The count is the recipe.
        return network.fit(x, labels)
