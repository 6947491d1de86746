"""A ridge logistic model for each block of inputs, and a cautious weighting of these models.

As in scikit-learn, `c` is the inverse of the penalty: a smaller `c` is a stronger penalty.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from zoo.common.linear import fit_logistic
from zoo.common.splits import RowSplit

LEAST_BLOCK_WEIGHT = 0.01


class BlockModel(NamedTuple):
    """The ridge model of one block."""

    coefficients: np.ndarray
    held_out_evidence: np.ndarray
    """Each lesion's log odds from the inner fold that held it out, relative to the average patient."""


def fit_ridge_models(
    blocks: Mapping[str, np.ndarray], labels: np.ndarray, splits: list[RowSplit], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns each block's `coefficients` and `mean`, one `intercept`, and under `blocks` the weight of each block."""
    block_arrays = {}
    evidence_by_block = []
    for block, features in blocks.items():
        model = _fit_block(features, labels, splits, settings["strength"])
        block_arrays[f"{block}/coefficients"] = model.coefficients
        block_arrays[f"{block}/mean"] = features.mean(axis=0)
        evidence_by_block.append(model.held_out_evidence)
    intercept, block_weights = _weight_blocks(np.column_stack(evidence_by_block), labels, settings["weight_sd"])
    return {**block_arrays, "intercept": intercept, "blocks": dict(zip(blocks, block_weights, strict=True))}


def _fit_block(
    features: np.ndarray, labels: np.ndarray, splits: list[RowSplit], c_times_columns: Sequence[float]
) -> BlockModel:
    """Fits one block, with the penalty that has the lowest held-out log loss. A wider block gets stronger penalties."""
    # A rotation changes no ridge model, and leaves no more columns than there are rows.
    _, _, principal_axes = np.linalg.svd(features, full_matrices=False)
    rotation = principal_axes.T
    rotated = features @ rotation

    column_count = features.shape[1]
    candidates = [product / column_count for product in c_times_columns]
    evidence_by_c = {c: _held_out_evidence(rotated, labels, splits, c) for c in candidates}
    average_log_odds = logit(labels.mean())
    best_c = min(candidates, key=lambda c: log_loss(labels, expit(average_log_odds + evidence_by_c[c])))

    model = fit_logistic(rotated, labels, best_c)
    return BlockModel(rotation @ model.coef_[0], evidence_by_c[best_c])


def _held_out_evidence(features: np.ndarray, labels: np.ndarray, splits: list[RowSplit], c: float) -> np.ndarray:
    """Gives held-out log odds relative to the average patient, so that a block that knows nothing adds nothing."""
    evidence = np.empty(len(labels))
    for training_rows, held_out_rows in splits:
        model = fit_logistic(features[training_rows], labels[training_rows], c)
        centred = features[held_out_rows] - features[training_rows].mean(axis=0)
        evidence[held_out_rows] = centred @ model.coef_[0]
    return evidence


def _weight_blocks(evidence: np.ndarray, labels: np.ndarray, weight_sd: float) -> tuple[float, list[float]]:
    """Fits an intercept, and a weight for each block's column of evidence.

    The weights are positive, and a Gaussian prior keeps them near equal unless the data insist.
    """
    block_count = evidence.shape[1]
    # This lies between averaging the blocks (right if they say the same) and adding them (right if independent).
    prior_weight = block_count**-0.5

    def penalised_log_loss(parameters: np.ndarray) -> float:
        intercept = parameters[0]
        block_weights = parameters[1:]
        log_odds = intercept + evidence @ block_weights
        penalty = np.sum((block_weights - prior_weight) ** 2) / (2 * weight_sd**2)
        return float(np.sum(np.logaddexp(0, log_odds) - labels * log_odds) + penalty)

    start = [0.0] + [prior_weight] * block_count
    bounds = [(None, None)] + [(LEAST_BLOCK_WEIGHT, None)] * block_count
    intercept, *block_weights = minimize(penalised_log_loss, x0=start, bounds=bounds).x.tolist()
    return intercept, block_weights
