"""Spearman screening, then a vote of small networks, each trained on its own bootstrap sample of patients."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit
from scipy.stats import pearsonr, rankdata

from harness.contract import Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.tabular import Scaler

from .network import Layers, network_output, train_network

VOTE_THRESHOLD = 0.5
"""A network votes for MVI if its output is higher than this."""


def fit(train: TrainingSet, context: Context) -> Weights:
    settings = context.settings
    scaler, features = Scaler.fit(train.samples, context)
    features = features.clip(-settings["clip_sd"], settings["clip_sd"])

    selected = screen(features, train.labels, settings["p_value"], settings["min_features"])
    scaler = scaler.select(selected)
    features = features[:, selected]
    context.record("selected_features", scaler.names)

    # Clipping shrinks a column with outliers, so it is standardised again.
    clipped_mean = features.mean(axis=0)
    clipped_sd = features.std(axis=0)
    features = (features - clipped_mean) / clipped_sd

    weights = {**scaler.weights(), "clipped_mean": clipped_mean, "clipped_sd": clipped_sd}
    rng = np.random.default_rng(context.seed)
    for network in range(settings["networks"]):
        layers = _train_random_network(features, train, context, rng)
        for depth, layer in enumerate(layers):
            weights[f"{network}.{depth}"] = layer
        context.progress((network + 1) / settings["networks"])
    return weights


def predictor(weights: Weights, context: Context) -> Predictor:
    outputs_of = network_outputs(weights, context)

    def predict(sample: Sample) -> float:
        outputs = outputs_of(sample)
        if not np.isfinite(outputs).all():  # NaN would count as a vote against.
            raise ValueError("a network's output is not finite; check learning_rate and clip_sd in entry.toml")
        if len(outputs) == 1:
            # A single network does not vote. A sigmoid squeezes its output into 0 to 1, without the ties that clipping
            # would make. The factor 4 gives the sigmoid a slope of 1 at the threshold.
            return float(expit(4 * (outputs[0] - VOTE_THRESHOLD)))
        votes = outputs > VOTE_THRESHOLD
        return float(votes.mean())

    return predict


def network_outputs(weights: Weights, context: Context) -> Callable[[Sample], np.ndarray]:
    """Returns a function that gives each network's output for a sample, before the vote."""
    settings = context.settings
    scaler = Scaler.load(weights)
    depths = range(settings["hidden_layers"] + 1)
    networks = [[weights[f"{network}.{depth}"] for depth in depths] for network in range(settings["networks"])]

    def outputs_of(sample: Sample) -> np.ndarray:
        clipped = scaler(sample).clip(-settings["clip_sd"], settings["clip_sd"])
        features = (clipped - weights["clipped_mean"]) / weights["clipped_sd"]
        return np.array([network_output(layers, features) for layers in networks])

    return outputs_of


def screen(features: np.ndarray, labels: np.ndarray, p_value: float, min_features: int) -> np.ndarray:
    """Selects the columns that correlate with the label by Spearman's test or, if none does, the best few."""
    # Spearman's test is Pearson's on ranks. SciPy's `spearmanr` would also correlate every pair of features.
    p_values = pearsonr(rankdata(features, axis=0), labels[:, None].astype(float), axis=0).pvalue
    significant = np.flatnonzero(p_values < p_value)
    if significant.size:
        return significant
    best_first = np.argsort(p_values, kind="stable")
    return np.sort(best_first[:min_features])


def bootstrap_patients(patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws as many patients as there are, with replacement, and returns how often each row was drawn."""
    distinct_patients, patient_of_row = np.unique(patients, return_inverse=True)
    patient_count = len(distinct_patients)
    drawn_patients = rng.integers(patient_count, size=patient_count)
    times_drawn = np.bincount(drawn_patients, minlength=patient_count)
    return times_drawn[patient_of_row]


def _train_random_network(
    features: np.ndarray, train: TrainingSet, context: Context, rng: np.random.Generator
) -> Layers:
    """Trains a network with layers of random widths on a bootstrap sample. A single network gets every row once."""
    settings = context.settings
    times_drawn = bootstrap_patients(train.patients, rng) if settings["networks"] > 1 else np.ones(len(features), int)
    narrowest, widest = settings["width"]
    widths = rng.integers(narrowest, widest, size=settings["hidden_layers"], endpoint=True).tolist()
    seed = int(rng.integers(2**31))
    return train_network(
        features, train.labels, times_drawn, widths, seed, settings["iterations"], settings["learning_rate"]
    )
