"""Whole matrices as standardised ranks. Texture features have long tails, which would rule a linear model."""

from itertools import pairwise

import numpy as np

from harness.contract import Weights
from zoo.common.tabular import QUANTILES


def fit_ranks(x: np.ndarray) -> dict[str, np.ndarray]:
    """Only the deciles are kept, and not a patient's extreme value."""
    knots = np.quantile(x, QUANTILES.clip(0.02, 0.98), axis=0)
    ranks = _ranks(x, knots)
    return {"knots": knots, "rank_centre": ranks.mean(axis=0), "rank_scale": ranks.std(axis=0).clip(1e-9)}


def ranked(x: np.ndarray, weights: Weights) -> np.ndarray:
    return (_ranks(x, weights["knots"]) - weights["rank_centre"]) / weights["rank_scale"]


def _ranks(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How many of the spans between deciles lie below each value. A value that fills whole spans is in their middle."""
    ranks = np.zeros(x.shape)
    for low, high in pairwise(knots):
        is_wide = high > low
        ranks += np.where(
            is_wide, ((x - low) / np.where(is_wide, high - low, 1)).clip(0, 1), (np.sign(x - low) + 1) / 2
        )
    return ranks
