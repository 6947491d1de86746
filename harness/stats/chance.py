"""What random scores achieve when a patient counts as their highest lesion.

The highest of several random scores grows with their number, and so does the chance that one lesion is positive.
Noise then has an AUC above 0.5.
"""

import numpy as np

COIN_TOSS = 0.5
CURVE_POINTS = 200


def chance_level(labels: np.ndarray, lesions: np.ndarray) -> float:
    """The AUC of noise, given each patient's number of lesions. Both classes must be present.

    It is never under 0.5: where positive patients have fewer lesions, a score of the whole patient still gets that.
    """
    of_positives, positive_patients = np.unique(lesions[labels == 1], return_counts=True)
    of_negatives, negative_patients = np.unique(lesions[labels == 0], return_counts=True)
    # Among the lesions of two patients, each is equally likely to have the highest score.
    positive_wins = of_positives[:, None] / (of_positives[:, None] + of_negatives)
    level = np.average(positive_wins, weights=np.outer(positive_patients, negative_patients))
    return max(COIN_TOSS, round(float(level), 12))


def chance_roc(labels: np.ndarray, lesions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates of noise. The area under them is `chance_level`."""
    thresholds = np.linspace(1, 0, CURVE_POINTS)
    called_positive = 1 - thresholds[:, None] ** lesions
    return called_positive[:, labels == 0].mean(axis=1), called_positive[:, labels == 1].mean(axis=1)
