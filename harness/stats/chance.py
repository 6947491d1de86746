"""What random scores achieve when a patient's score is the highest of their lesions' scores.

The highest of several random scores grows with their number, and so does the chance that one lesion is positive.
Noise then has an AUC above 0.5.
"""

import numpy as np

COIN_TOSS = 0.5
"""The AUC of noise where each patient has one score."""
CURVE_POINTS = 200
DECIMALS = 12
"""The level is rounded, so that it is exactly 0.5 where the classes have the same numbers of lesions."""


def chance_level(labels: np.ndarray, lesion_counts: np.ndarray) -> float:
    """The AUC of noise, given each patient's number of lesions. Both classes must be present.

    It is never under 0.5, even if positive patients have fewer lesions: one random score for each patient reaches 0.5.
    """
    # Patients of one class with the same number of lesions form a group.
    lesions_if_positive, positive_group_sizes = np.unique(lesion_counts[labels == 1], return_counts=True)
    lesions_if_negative, negative_group_sizes = np.unique(lesion_counts[labels == 0], return_counts=True)
    # Among the lesions of two patients, each is equally likely to have the highest score.
    chance_of_concordance = lesions_if_positive[:, None] / (lesions_if_positive[:, None] + lesions_if_negative)
    pair_counts = np.outer(positive_group_sizes, negative_group_sizes)
    level = np.average(chance_of_concordance, weights=pair_counts)
    return max(COIN_TOSS, round(float(level), DECIMALS))


def chance_roc(labels: np.ndarray, lesion_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates of noise. The area under them is `chance_level`, unless it is under 0.5."""
    thresholds = np.linspace(1, 0, CURVE_POINTS)
    chance_of_positive_call = 1 - thresholds[:, None] ** lesion_counts
    false_positive_rates = chance_of_positive_call[:, labels == 0].mean(axis=1)
    true_positive_rates = chance_of_positive_call[:, labels == 1].mean(axis=1)
    return false_positive_rates, true_positive_rates
