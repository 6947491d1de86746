"""A small ReLU network. Its training gives the same weights as scikit-learn's `MLPRegressor` with full batches."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

# These are scikit-learn's defaults.
L2_PENALTY = 1e-4
ADAM_BETA_1 = 0.9
ADAM_BETA_2 = 0.999
ADAM_EPSILON = 1e-8

Layers = list[np.ndarray]
"""A matrix for each layer, shaped (inputs + 1, outputs). Its last row is the bias."""


def train_network(
    features: np.ndarray,
    labels: np.ndarray,
    times_drawn: np.ndarray,
    widths: Sequence[int],
    seed: int,
    iterations: int,
    learning_rate: float,
) -> Layers:
    """Minimises the squared error with Adam. `widths` are those of the hidden layers.

    `times_drawn` counts each row's copies in the bootstrap sample. A row is computed once, and weighted by that count.
    """
    # All parameters lie in one vector, so that Adam updates them at once. Each layer is a view of a part of it.
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise([features.shape[1], *widths, 1])]
    parameters, layers = _vector_with_layer_views(shapes)
    gradient, layer_gradients = _vector_with_layer_views(shapes)
    penalties, layer_penalties = _vector_with_layer_views(shapes)
    _initialise(layers, seed)
    for layer_penalty in layer_penalties:
        layer_penalty[:-1] = L2_PENALTY / times_drawn.sum()  # The bias is not penalised.

    is_drawn = times_drawn > 0
    row_weights = times_drawn[is_drawn] / times_drawn.sum()
    targets = labels[is_drawn]
    # The input of each layer has a column for each lesion. Its last row stays 1, and multiplies the bias.
    layer_inputs = [np.ones((len(layer), len(targets))) for layer in layers]
    layer_inputs[0][:-1] = features[is_drawn].T

    gradient_mean = np.zeros_like(parameters)
    gradient_mean_square = np.zeros_like(parameters)
    for step in range(1, iterations + 1):
        outputs = _forward(layers, layer_inputs)
        _backward((outputs - targets) * row_weights, layers, layer_inputs, layer_gradients)
        gradient += penalties * parameters

        gradient_mean += (1 - ADAM_BETA_1) * (gradient - gradient_mean)
        gradient_mean_square += (1 - ADAM_BETA_2) * (gradient**2 - gradient_mean_square)
        step_size = learning_rate * (1 - ADAM_BETA_2**step) ** 0.5 / (1 - ADAM_BETA_1**step)
        parameters -= step_size * gradient_mean / (np.sqrt(gradient_mean_square) + ADAM_EPSILON)
    return layers


def network_output(layers: Layers, features: np.ndarray) -> np.ndarray:
    """Applies a trained network to one row of features, or to each row of a matrix."""
    *hidden_layers, output_layer = layers
    activations = features
    for layer in hidden_layers:
        activations = np.maximum(activations @ layer[:-1] + layer[-1], 0)
    outputs = activations @ output_layer[:-1] + output_layer[-1]
    return outputs[..., 0]


def _vector_with_layer_views(shapes: Sequence[tuple[int, int]]) -> tuple[np.ndarray, Layers]:
    """Returns a vector of zeros, and matrices of these shapes that share its memory."""
    sizes = [rows * columns for rows, columns in shapes]
    vector = np.zeros(sum(sizes))
    parts = np.split(vector, np.cumsum(sizes)[:-1])
    return vector, [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _initialise(layers: Layers, seed: int) -> None:
    """Draws the first weights as scikit-learn does, by Glorot's uniform rule."""
    rng = np.random.RandomState(seed)
    for layer in layers:
        inputs, outputs = layer[:-1].shape
        bound = (6 / (inputs + outputs)) ** 0.5
        layer[:] = rng.uniform(-bound, bound, layer.shape)


def _forward(layers: Layers, layer_inputs: list[np.ndarray]) -> np.ndarray:
    """Overwrites the inputs of all layers after the first, and returns the network's output for each lesion."""
    for depth, layer in enumerate(layers[:-1]):
        activations = layer_inputs[depth + 1][:-1]
        np.dot(layer.T, layer_inputs[depth], out=activations)
        np.maximum(activations, 0, out=activations)
    return layers[-1].T @ layer_inputs[-1]


def _backward(error: np.ndarray, layers: Layers, layer_inputs: list[np.ndarray], layer_gradients: Layers) -> None:
    """Propagates the output's error back through the layers, and overwrites `layer_gradients`."""
    for depth in reversed(range(len(layers))):
        np.dot(layer_inputs[depth], error.T, out=layer_gradients[depth])
        if depth > 0:
            error = np.dot(layers[depth][:-1], error)
            was_active = layer_inputs[depth][:-1] > 0
            error *= was_active
