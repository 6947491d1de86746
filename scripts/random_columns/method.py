"""A method that picks its columns at random, so that a sweep over `draw` gives many unrelated rows."""

import numpy as np

from harness.contract import Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.tabular import Scaler

COLUMNS = 3


def fit(train: TrainingSet, context: Context) -> Weights:
    """Draws `COLUMNS` columns, and weights each by the difference between its means in the two classes."""
    scaler, scaled = Scaler.fit(train.samples)
    rng = np.random.default_rng(context.settings["draw"])
    columns = rng.choice(scaled.shape[1], COLUMNS, replace=False)
    direction = scaled[train.labels == 1].mean(axis=0) - scaled[train.labels == 0].mean(axis=0)
    return scaler.select(columns).weights() | {"direction": direction[columns]}


def predictor(weights: Weights, context: Context) -> Predictor:
    scaler = Scaler.load(weights)

    def predict(sample: Sample) -> float:
        log_odds = scaler(sample) @ weights["direction"]
        return float(1 / (1 + np.exp(-log_odds)))

    return predict
