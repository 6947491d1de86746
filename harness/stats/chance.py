"""What random scores achieve when a patient counts as their highest lesion.

The highest of several random scores grows with their number, and so does the chance that one lesion is positive.
Noise then has an AUC above 0.5.
"""

import numpy as np

COIN_TOSS = 0.5
"""The AUC of noise where each patient has one score."""
CURVE_POINTS = 200
DECIMALS = 12
"""The level is rounded, so that it is exactly 0.5 where the classes have the same numbers of lesions."""


def chance_level(labels: np.ndarray, lesions: np.ndarray) -> float:
    """The AUC of noise, given each patient's number of lesions. Both classes must be present.

    It is never under 0.5: where positive patients have fewer lesions, a score of the whole patient still gets that.
    """
    positive_lesions, positive_patients = np.unique(lesions[labels == 1], return_counts=True)
    negative_lesions, negative_patients = np.unique(lesions[labels == 0], return_counts=True)
    # Among the lesions of two patients, each is equally likely to have the highest score.
    chance_of_concordance = positive_lesions[:, None] / (positive_lesions[:, None] + negative_lesions)
    pairs = np.outer(positive_patients, negative_patients)
    level = np.average(chance_of_concordance, weights=pairs)
    return max(COIN_TOSS, round(float(level), DECIMALS))


def chance_roc(labels: np.ndarray, lesions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates of noise. The area under them is `chance_level`."""
    thresholds = np.linspace(1, 0, CURVE_POINTS)
    chance_of_positive_call = 1 - thresholds[:, None] ** lesions
    false_positive_rates = chance_of_positive_call[:, labels == 0].mean(axis=1)
    true_positive_rates = chance_of_positive_call[:, labels == 1].mean(axis=1)
    return false_positive_rates, true_positive_rates
