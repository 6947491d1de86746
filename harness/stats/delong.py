"""The AUC of one set of patients and its DeLong variance (DeLong et al., Biometrics 1988)."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Placements:
    """For each patient, the share of the other class that the score orders correctly against them."""

    positives: np.ndarray
    negatives: np.ndarray

    @property
    def auc(self) -> float:
        return float(self.positives.mean())

    @property
    def has_variance(self) -> bool:
        return min(self.positives.size, self.negatives.size) >= 2

    @property
    def variance(self) -> float:
        return float(sum(side.var(ddof=1) / side.size for side in (self.positives, self.negatives)))

    def __sub__(self, other: "Placements") -> "Placements":
        """Two scores of the same patients: `auc` and `variance` are then those of the difference."""
        return Placements(self.positives - other.positives, self.negatives - other.negatives)


def placements(labels: np.ndarray, scores: np.ndarray) -> Placements:
    positives, negatives = scores[labels == 1], scores[labels == 0]
    if not (positives.size and negatives.size):
        raise ValueError("an AUC needs patients of both classes")
    return Placements(_share_below(positives, negatives), 1 - _share_below(negatives, positives))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Ties count half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * others.size)


def two_sided_p(z: float) -> float:
    return 2 * NormalDist().cdf(-abs(z))
