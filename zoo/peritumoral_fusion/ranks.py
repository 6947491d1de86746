"""Turns matrices into standardised ranks, since the long tails of texture features would dominate a linear model."""

from itertools import pairwise

import numpy as np

from harness.contract import Weights
from zoo.common.tabular import STORED_QUANTILES


def fit_ranks(features: np.ndarray) -> dict[str, np.ndarray]:
    """Learns the weights for `standardised_ranks`. They hold each column's deciles, and no patient's extreme value."""
    knots = np.quantile(features, STORED_QUANTILES, axis=0)
    ranks = _ranks(features, knots)
    return {"knots": knots, "rank_centre": ranks.mean(axis=0), "rank_scale": ranks.std(axis=0).clip(min=1e-9)}


def standardised_ranks(features: np.ndarray, weights: Weights) -> np.ndarray:
    """Ranks one row or a matrix, on a scale where the training rows have mean 0 and standard deviation 1."""
    return (_ranks(features, weights["knots"]) - weights["rank_centre"]) / weights["rank_scale"]


def _ranks(features: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Counts how many of the spans between two deciles lie below each value. The span that holds it counts in part."""
    ranks = np.zeros(features.shape)
    for low, high in pairwise(knots):
        has_width = high > low
        width = np.where(has_width, high - low, 1)
        share_below = ((features - low) / width).clip(0, 1)
        # Where many patients have one value, a span has no width. It counts half for that value.
        share_below_if_tied = (np.sign(features - low) + 1) / 2
        ranks += np.where(has_width, share_below, share_below_if_tied)
    return ranks
