"""A ridge logistic model for each block of inputs, and a cautious weighting of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from zoo.common.linear import fit_logistic
from zoo.common.splits import Split


def fit_blocks(
    blocks: Mapping[str, np.ndarray], labels: np.ndarray, splits: list[Split], settings: Mapping[str, Any]
) -> dict[str, Any]:
    weights, evidence = {}, []
    for block, x in blocks.items():
        # A rotation changes no ridge model, and leaves no more columns than there are rows.
        axes = np.linalg.svd(x, full_matrices=False)[2].T
        turned, penalties = x @ axes, (strength / x.shape[1] for strength in settings["strength"])
        candidates = {c: _held_out_evidence(turned, labels, splits, c) for c in penalties}
        c = min(candidates, key=lambda c: log_loss(labels, expit(logit(labels.mean()) + candidates[c])))
        evidence.append(candidates[c])
        weights[f"{block}/coefficients"] = axes @ fit_logistic(turned, labels, c).coef_[0]
        weights[f"{block}/mean"] = x.mean(axis=0)
    intercept, *shares = _combine(np.column_stack(evidence), labels, settings["weight_sd"]).tolist()
    return {**weights, "intercept": intercept, "blocks": dict(zip(blocks, shares, strict=True))}


def _held_out_evidence(x: np.ndarray, labels: np.ndarray, splits: list[Split], c: float) -> np.ndarray:
    """Log odds relative to the average patient, so that a block that knows nothing adds nothing."""
    evidence = np.empty(len(labels))
    for train, test in splits:
        evidence[test] = (x[test] - x[train].mean(axis=0)) @ fit_logistic(x[train], labels[train], c).coef_[0]
    return evidence


def _combine(evidence: np.ndarray, labels: np.ndarray, weight_sd: float) -> np.ndarray:
    """The intercept, then a weight for each block: never negative, and near equal unless the data insist."""
    blocks = evidence.shape[1]
    # Between averaging the blocks (right if they say the same) and adding them (right if independent).
    equal = blocks**-0.5

    def loss(line: np.ndarray) -> float:
        logits = line[0] + evidence @ line[1:]
        prior = np.sum((line[1:] - equal) ** 2) / (2 * weight_sd**2)
        return float(np.sum(np.logaddexp(0, logits) - labels * logits) + prior)

    return minimize(loss, x0=[0.0, *[equal] * blocks], bounds=[(None, None), *[(0.01, None)] * blocks]).x
