"""Metrics of probabilities and of predicted masks. A ratio whose denominator is 0 is None."""

from collections.abc import Hashable, Sequence

import numpy as np

THRESHOLD = 0.5
"""The probability from which a patient counts as positive, where no other threshold was chosen."""
NEARLY_ZERO = 0.001
"""Replaces a probability of exactly 0, which has no log odds. A unanimous vote can give such a probability."""


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """The logit of each probability. It is finite even for 0 and 1."""
    never_certain = np.select([probabilities == 0, probabilities == 1], [NEARLY_ZERO, 1 - NEARLY_ZERO], probabilities)
    return np.log(never_certain / (1 - never_certain))


def brier_score(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean squared error of the probabilities, which may have a row for each repeat."""
    return float(np.mean((probabilities - labels) ** 2))


def highest_by_patient(patients: Sequence[Hashable], values: np.ndarray) -> np.ndarray:
    """Gives each patient the highest value of their lesions. This holds for labels and for scores alike.

    `patients` names the patient of each lesion. The last axis of `values` has the lesions, and that of the result has
    the patients, in the order in which they first appear.
    """
    lesions_by_patient: dict[Hashable, list[int]] = {}
    for lesion, patient in enumerate(patients):
        lesions_by_patient.setdefault(patient, []).append(lesion)
    highest = [values[..., lesions].max(axis=-1) for lesions in lesions_by_patient.values()]
    return np.stack(highest, axis=-1)


def confusion(truth: np.ndarray, predicted: np.ndarray) -> dict[str, int]:
    """Counts the true and false positives and negatives of two boolean arrays, such as masks."""
    tp = int(np.count_nonzero(truth & predicted))
    fp = int(np.count_nonzero(predicted)) - tp
    fn = int(np.count_nonzero(truth)) - tp
    tn = truth.size - tp - fp - fn
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def segmentation_metrics(tp: int, fp: int, fn: int, tn: int) -> dict[str, float | None]:
    """How well a predicted mask agrees with the true one, from the counts of voxels that `confusion` gives.

    `miou` and `dice_mean` average foreground and background, which flatters a small lesion.
    """
    total = tp + fp + fn + tn
    wrong = fp + fn
    dice_foreground = _ratio(2 * tp, 2 * tp + wrong)
    dice_background = _ratio(2 * tn, 2 * tn + wrong)
    iou_foreground = _ratio(tp, tp + wrong)
    iou_background = _ratio(tn, tn + wrong)
    agreement_by_chance = (tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)
    return {
        "dice_foreground": dice_foreground,
        "dice_mean": mean_of_known([dice_foreground, dice_background]),
        "miou": mean_of_known([iou_foreground, iou_background]),
        "accuracy": (tp + tn) / total,
        "kappa": _ratio(total * (tp + tn) - agreement_by_chance, total**2 - agreement_by_chance),
    }


def mean_of_known(values: list[float | None]) -> float | None:
    """The mean of the values that are not None, or None if there are none."""
    numbers = [value for value in values if value is not None]
    return _ratio(sum(numbers), len(numbers))


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
