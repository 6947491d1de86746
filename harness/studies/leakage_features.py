"""Finds which features each pipeline of the leakage study chose most often."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class ChosenFeature(NamedTuple):
    """A feature that a pipeline's ridge regression chose in many of its splits."""

    pipeline: str
    """The pipeline's title."""
    feature: str
    share_of_splits: float
    coefficient: float
    """The mean absolute coefficient, over the splits that chose the feature."""
    sd: float
    """The standard deviation of the absolute coefficient, over the same splits."""


class RegionCounts(NamedTuple):
    """How many of a pipeline's chosen features come from each image and region."""

    pipeline: str
    """The pipeline's title."""
    features_by_region: dict[str, int]


def most_chosen(pipeline_title: str, selections: Sequence[Mapping[str, float]]) -> list[ChosenFeature]:
    """Gives as many features as one split chooses: the most often chosen first, and among equals the strongest.

    Each of the `selections` has the features that one split chose, with their absolute coefficients.
    """
    coefficients_by_feature: dict[str, list[float]] = {}
    for selection in selections:
        for feature, coefficient in selection.items():
            coefficients_by_feature.setdefault(feature, []).append(coefficient)

    candidates = [
        ChosenFeature(
            pipeline_title,
            feature,
            share_of_splits=len(coefficients) / len(selections),
            coefficient=float(np.mean(coefficients)),
            sd=float(np.std(coefficients)),
        )
        for feature, coefficients in coefficients_by_feature.items()
    ]
    candidates.sort(key=lambda candidate: (-candidate.share_of_splits, -candidate.coefficient))
    features_in_a_split = len(selections[0])
    return candidates[:features_in_a_split]


def count_by_region(pipeline_title: str, chosen: Sequence[ChosenFeature], regions: Sequence[str]) -> RegionCounts:
    """Counts the chosen features of each region. A region is a prefix of feature names, such as `ct_portal_zot`."""
    features_by_region = {}
    for region in regions:
        features_by_region[region] = sum(choice.feature.startswith(f"{region}_") for choice in chosen)
    return RegionCounts(pipeline_title, features_by_region)
