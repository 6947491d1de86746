"""AUCs within folds, and their variance by the placements of DeLong et al. (Biometrics 1988)."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist, fmean

import numpy as np

from harness.stats.chance import COIN_TOSS
from harness.stats.concordance import count_lower

Z95 = NormalDist().inv_cdf(0.975)
NEAR_CHANCE_WITHIN = 2
"""Standard errors. An AUC so near to chance may come from nothing but the luck of the training patients."""
INSTABILITY_DIVISOR = 3
"""Chosen by simulation, like the constant above; docs/statistics.md has the rule and how well it holds."""


@dataclass(frozen=True)
class Placements:
    """How well a score orders the patients of each fold. Every array has a row for each repeat.

    A patient's placement is the share of the other class, in the same fold, that the score orders correctly against
    them. A fold that lacks a class, as in a small subgroup, takes no part.
    """

    sizes: np.ndarray
    """By fold, its negative and its positive patients."""
    weights: np.ndarray
    """By fold, its share in the mean of its repeat."""
    fold_aucs: np.ndarray
    deviations: np.ndarray
    """By patient, their placement less their fold's AUC, scaled so that the squares add up to DeLong's variance."""
    refitted: bool
    """Whether each fold had its own model, which learned from the other folds' patients."""
    chance: float
    """The AUC that noise would have."""
    nearness_to_chance: float
    """1 near chance, and toward 0 for an AUC far above it."""
    ordinary: "Placements | None"
    """For a score that is not fitted: all its patients as one fold, since its scale is the same in every fold."""

    @property
    def reported(self) -> "Placements":
        """Those whose AUC is shown."""
        return self.ordinary or self

    @property
    def repeats(self) -> int:
        return len(self.sizes)

    @cached_property
    def repeat_aucs(self) -> np.ndarray:
        return (self.weights * self.fold_aucs).sum(axis=1).clip(-1, 1)  # The weights add up to 1 only nearly.

    @cached_property
    def auc(self) -> float:
        return float(self.repeat_aucs.mean())

    @cached_property
    def lone(self) -> np.ndarray:
        """The folds with one patient of a class. DeLong has no variance for them."""
        return self.sizes.min(axis=2) == 1

    @cached_property
    def training_share(self) -> float:
        """How much of the variance of the patients' mean placements is added for training on these same patients.

        Near chance all of it is needed. Far from chance, it is needed only as far as the placements move between
        repeats, which one repeat cannot show.
        """
        repeats, folds = self.weights.shape
        of_mean_placements = float(np.square(self.deviations.mean(axis=0)).sum())
        if repeats == 1 or of_mean_placements == 0:
            return 1.0
        movement = _delong_variance(self.deviations) - of_mean_placements
        instability = folds * repeats / (INSTABILITY_DIVISOR * (repeats - 1)) * movement / of_mean_placements
        return min(1.0, max(self.nearness_to_chance, instability))

    @cached_property
    def errors(self) -> np.ndarray:
        """Terms whose squares add up to the variance, and whose products with another entry's to the covariance."""
        within_repeat = self.deviations.ravel() / self.repeats**0.5
        shared_training = self.deviations.mean(axis=0) * self.training_share**0.5
        between_repeats = (self.repeat_aucs - self.auc) / (self.repeats * max(self.repeats - 1, 1)) ** 0.5
        return np.concatenate([within_repeat, self.refitted * shared_training, self.refitted * between_repeats])

    @cached_property
    def variance(self) -> float:
        """DeLong's, averaged over the repeats. For a refitted model that is too small: see docs/statistics.md."""
        return float(np.square(self.errors).sum())

    def first(self, repeats: int) -> "Placements":
        return replace(
            self,
            sizes=self.sizes[:repeats],
            weights=self.weights[:repeats],
            fold_aucs=self.fold_aucs[:repeats],
            deviations=self.deviations[:repeats],
        )

    def __sub__(self, other: "Placements") -> "Placements":
        """On the repeats that both have. `auc` and `variance` are then those of the difference."""
        repeats = min(self.repeats, other.repeats)
        mine, theirs = self.first(repeats), other.first(repeats)
        nearness_of_fitted = [side.nearness_to_chance for side in (self, other) if side.refitted]
        return replace(
            mine,
            fold_aucs=mine.fold_aucs - theirs.fold_aucs,
            deviations=mine.deviations - theirs.deviations,
            refitted=bool(nearness_of_fitted),
            nearness_to_chance=fmean(nearness_of_fitted or [1.0]),
            ordinary=None,
        )


def placements(
    labels: np.ndarray,
    scores: np.ndarray,
    folds: np.ndarray | None = None,
    *,
    fitted: bool = True,
    chance: float = COIN_TOSS,
) -> Placements:
    """`scores` and `folds` may have a row for each repeat. Without `folds`, one model scored all the patients."""
    scores = np.atleast_2d(scores)
    fold = np.zeros(scores.shape, int) if folds is None else np.atleast_2d(folds).astype(int)
    repeats, number = len(scores), int(fold.max()) + 1
    # Each class of each fold gets a number, so that `group ^ 1` is the fold's other class.
    group = 2 * (number * np.arange(repeats)[:, None] + fold) + labels.astype(int)
    counts = np.bincount(group.ravel(), minlength=2 * repeats * number)
    sizes = counts.reshape(repeats, number, 2)
    usable = sizes.min(axis=2) > 0
    if not usable.any(axis=1).all():
        raise ValueError("an AUC needs patients of both classes")
    below = _others_below(scores, group) / np.maximum(counts[group ^ 1], 1)
    placed = np.where(labels == 1, below, 1 - below)
    means = np.bincount(group.ravel(), placed.ravel(), counts.size) / np.maximum(counts, 1)
    weights = usable / usable.sum(axis=1, keepdims=True)
    scales = (weights * (sizes.min(axis=2) > 1)).repeat(2) / np.sqrt(np.maximum(counts * (counts - 1), 1))
    deviations = (placed - means[group]) * scales[group]
    fold_aucs = means[1::2].reshape(usable.shape)
    lead_over_chance = float((weights * fold_aucs).sum()) / repeats - chance
    has_folds = folds is not None
    return Placements(
        sizes=sizes,
        weights=weights,
        fold_aucs=fold_aucs,
        deviations=deviations,
        refitted=fitted and has_folds,
        chance=chance,
        nearness_to_chance=_nearness_to_chance(lead_over_chance, _delong_variance(deviations)),
        ordinary=placements(labels, scores[0], chance=chance) if has_folds and not fitted else None,
    )


def _delong_variance(deviations: np.ndarray) -> float:
    """As a mean over the repeats."""
    return float(np.square(deviations).sum()) / len(deviations)


def _nearness_to_chance(lead_over_chance: float, variance: float) -> float:
    within_luck = NEAR_CHANCE_WITHIN * variance**0.5
    if lead_over_chance <= within_luck:
        return 1.0
    return (within_luck / lead_over_chance) ** 2


def _others_below(scores: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How many patients of the fold's other class have a lower score. Ties count half."""
    distinct, order = np.unique(scores, return_inverse=True)
    order, others = order.reshape(scores.shape), (group ^ 1) * distinct.size
    keys = np.sort(group * distinct.size + order, axis=None)  # One sort serves all the groups.
    return count_lower(keys, others + order) - keys.searchsorted(others)


def two_sided_p(z: float) -> float:
    return 2 * NormalDist().cdf(-abs(z))
