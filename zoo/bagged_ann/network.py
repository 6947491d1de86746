"""A small network, trained to the weights that scikit-learn's `MLPRegressor` reaches with full batches."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

L2_PENALTY, BETA_1, BETA_2, EPSILON = 1e-4, 0.9, 0.999, 1e-8  # scikit-learn's defaults

Layers = list[np.ndarray]
"""A matrix a layer, (inputs + 1, outputs), whose last row is the bias."""


def train_network(
    x: np.ndarray, y: np.ndarray, draws: np.ndarray, widths: Sequence[int], seed: int, iterations: int, rate: float
) -> Layers:
    """`draws` counts each row's copies in the sample. A row is computed once, however often it was drawn."""
    random = np.random.RandomState(seed)
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise([x.shape[1], *widths, 1])]
    values, gradient, penalty, mean, square = np.zeros((5, sum(n * m for n, m in shapes)))
    layers, gradients = _views(values, shapes), _views(gradient, shapes)
    for layer, penalties in zip(layers, _views(penalty, shapes), strict=True):
        bound = (6 / (sum(layer.shape) - 1)) ** 0.5
        layer[:] = random.uniform(-bound, bound, layer.shape)
        penalties[:-1] = L2_PENALTY / draws.sum()

    drawn = draws > 0
    share, target = draws[drawn] / draws.sum(), y[drawn]
    inputs = [np.ones((len(layer), len(target))) for layer in layers]  # The last row feeds the bias.
    inputs[0][:-1] = x[drawn].T
    for step in range(1, iterations + 1):
        for layer, (given, made) in zip(layers, pairwise(inputs), strict=False):
            np.dot(layer.T, given, out=made[:-1])
            np.maximum(made, 0, out=made)
        error = (layers[-1].T @ inputs[-1] - target) * share
        for depth in reversed(range(len(layers))):
            np.dot(inputs[depth], error.T, out=gradients[depth])
            if depth:
                error = np.dot(layers[depth][:-1], error)
                error *= inputs[depth][:-1] > 0
        gradient += penalty * values
        mean += (1 - BETA_1) * (gradient - mean)
        square += (1 - BETA_2) * (gradient**2 - square)
        values -= rate * (1 - BETA_2**step) ** 0.5 / (1 - BETA_1**step) * mean / (np.sqrt(square) + EPSILON)
    return layers


def output(layers: Layers, x: np.ndarray) -> np.ndarray:
    for depth, layer in enumerate(layers):
        x = (np.maximum(x, 0) if depth else x) @ layer[:-1] + layer[-1]
    return x[..., 0]


def _views(flat: np.ndarray, shapes: Sequence[tuple[int, int]]) -> Layers:
    parts = np.split(flat, np.cumsum([n * m for n, m in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
