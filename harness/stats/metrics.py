"""Metrics at a fixed threshold, and of predicted masks. A ratio with nothing under it is None."""

from collections.abc import Hashable, Sequence

import numpy as np

from harness.stats.thresholds import ConfusionCounts

THRESHOLD = 0.5
UNANIMOUS = 0.001
"""Stands for a probability of exactly 0, as of a vote, which has no log odds."""


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    finite = np.select([probabilities == 0, probabilities == 1], [UNANIMOUS, 1 - UNANIMOUS], probabilities)
    return np.log(finite / (1 - finite))


def highest_by_patient(patients: Sequence[Hashable], values: np.ndarray) -> np.ndarray:
    """A patient counts as their highest lesion, for the label and the score alike.

    The last axis of `values` has the lesions, and that of the answer the patients, in the order of first appearance.
    """
    lesions: dict[Hashable, list[int]] = {}
    for position, patient in enumerate(patients):
        lesions.setdefault(patient, []).append(position)
    return np.stack([values[..., own].max(axis=-1) for own in lesions.values()], axis=-1)


def confusion(truth: np.ndarray, predicted: np.ndarray) -> dict[str, int]:
    """Counts from two boolean arrays."""
    tp = int(np.count_nonzero(truth & predicted))
    fp, fn = int(np.count_nonzero(predicted)) - tp, int(np.count_nonzero(truth)) - tp
    return {"tp": tp, "fp": fp, "fn": fn, "tn": truth.size - tp - fp - fn}


def classification_metrics(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
    """A probability of 0.5 or more counts as positive. Both classes must be present."""
    rates, brier = (
        ConfusionCounts.of(labels, probabilities >= THRESHOLD).rates(),
        float(np.mean((probabilities - labels) ** 2)),
    )
    return {name: rate.value if rate else None for name, rate in rates.items()} | {"brier": brier}


def segmentation_metrics(tp: int, fp: int, fn: int, tn: int) -> dict[str, float | None]:
    """`miou` and `dice_mean` average foreground and background, which flatters a small lesion."""
    total, wrong = tp + fp + fn + tn, fp + fn
    chance = (tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)
    return {
        "dice_foreground": _ratio(2 * tp, 2 * tp + wrong),
        "dice_mean": mean_of_known([_ratio(2 * right, 2 * right + wrong) for right in (tp, tn)]),
        "miou": mean_of_known([_ratio(right, right + wrong) for right in (tp, tn)]),
        "accuracy": (tp + tn) / total,
        "kappa": _ratio(total * (tp + tn) - chance, total**2 - chance),
    }


def mean_of_known(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return _ratio(sum(known), len(known))


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None
