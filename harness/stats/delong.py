"""AUCs within folds, and their variance by the placements of DeLong et al. (Biometrics 1988)."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist, fmean

import numpy as np

from harness.stats.chance import COIN_TOSS
from harness.stats.concordance import count_lower

UPPER_QUANTILE = 0.975
"""The quantile at which a two-sided 95% interval ends."""
Z95 = NormalDist().inv_cdf(UPPER_QUANTILE)
NEAR_CHANCE_WITHIN = 2
"""An AUC within this many standard errors of chance may come from nothing but the luck of the training patients."""
INSTABILITY_DIVISOR = 3
"""Scales how much the change of placements between repeats counts in `Placements.training_share`.

It was chosen by simulation, like the constant above. docs/statistics.md gives the rule and how well it holds.
"""
CLASSES = 2


@dataclass(frozen=True)
class Placements:
    """How well a score orders the patients of each fold. Every array has a row for each repeat.

    A patient's placement is the share of the other class, in the same fold, that the score orders correctly against
    them. The mean placement of either class is the fold's AUC. A fold that lacks a class, as in a small subgroup, takes
    no part.
    """

    sizes: np.ndarray
    """The numbers of negative and of positive patients in each fold. The axes are repeat, fold and class."""
    weights: np.ndarray
    """The weight of each fold in the mean AUC of its repeat."""
    fold_aucs: np.ndarray
    deviations: np.ndarray
    """By patient, their placement minus their fold's AUC, scaled so that the squares add up to DeLong's variance."""
    refitted: bool
    """Whether each fold had its own model, which learned from the other folds' patients."""
    chance: float
    """The AUC that noise would have."""
    nearness_to_chance: float
    """1 near chance, and toward 0 for an AUC far above it."""
    ordinary: "Placements | None"
    """The placements with all patients as one fold, for a score that is not fitted. Otherwise None.

    Such a score has the same scale in every fold, so the folds can be pooled.
    """

    @property
    def reported(self) -> "Placements":
        """The placements whose AUC is shown: `ordinary` for a score that is not fitted, and otherwise this object."""
        return self.ordinary or self

    @property
    def repeats(self) -> int:
        return len(self.sizes)

    @cached_property
    def repeat_aucs(self) -> np.ndarray:
        """Each repeat's mean of its fold AUCs."""
        return (self.weights * self.fold_aucs).sum(axis=1).clip(-1, 1)  # The weights add up to 1 only nearly.

    @cached_property
    def auc(self) -> float:
        return float(self.repeat_aucs.mean())

    @cached_property
    def has_lone_patient(self) -> np.ndarray:
        """By fold, whether its smaller class has just one patient. DeLong has no variance for such a fold."""
        return self.sizes.min(axis=2) == 1

    @cached_property
    def training_share(self) -> float:
        """The weight, from 0 to 1, of the variance that is added because the models trained on these same patients.

        That variance is the one of each patient's mean placement over the repeats. Near chance all of it is needed.
        Far from chance, it is needed only as far as the placements move between repeats, which one repeat cannot show.
        """
        repeats, folds = self.weights.shape
        variance_of_means = float(np.square(self.deviations.mean(axis=0)).sum())
        if repeats == 1 or variance_of_means == 0:
            return 1.0
        movement = _delong_variance(self.deviations) - variance_of_means
        instability = folds * repeats / (INSTABILITY_DIVISOR * (repeats - 1)) * movement / variance_of_means
        return min(1.0, max(self.nearness_to_chance, instability))

    @cached_property
    def error_terms(self) -> np.ndarray:
        """The terms whose squares add up to the variance of `auc`.

        Their products with another entry's terms add up to the covariance of the two AUCs. There are three kinds: for
        testing on these patients, for training on them, and for the luck of the splits. Without refitting the last two
        kinds are 0, but they keep their places, so that any two entries' terms line up.
        """
        testing = self.deviations.ravel() / self.repeats**0.5
        training = self.deviations.mean(axis=0) * self.training_share**0.5
        splitting = (self.repeat_aucs - self.auc) / (self.repeats * max(self.repeats - 1, 1)) ** 0.5
        refitting_terms = np.concatenate([training, splitting])
        return np.concatenate([testing, refitting_terms if self.refitted else np.zeros_like(refitting_terms)])

    @cached_property
    def variance(self) -> float:
        """The variance of `auc`: DeLong's as a mean over the repeats, plus what refitting adds. See `error_terms`."""
        return float(np.square(self.error_terms).sum())

    def first_repeats(self, repeats: int) -> "Placements":
        """The placements of only the first `repeats` repeats."""
        return replace(
            self,
            sizes=self.sizes[:repeats],
            weights=self.weights[:repeats],
            fold_aucs=self.fold_aucs[:repeats],
            deviations=self.deviations[:repeats],
        )

    def __sub__(self, other: "Placements") -> "Placements":
        """The paired difference on the repeats that both have. Its `auc` and `variance` are those of the difference."""
        repeats = min(self.repeats, other.repeats)
        left = self.first_repeats(repeats)
        right = other.first_repeats(repeats)
        nearness_of_fitted = [side.nearness_to_chance for side in (self, other) if side.refitted]
        return replace(
            left,
            fold_aucs=left.fold_aucs - right.fold_aucs,
            deviations=left.deviations - right.deviations,
            refitted=self.refitted or other.refitted,
            nearness_to_chance=fmean(nearness_of_fitted) if nearness_of_fitted else 1.0,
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
    """Computes the placements of a score within its folds.

    `scores` and `folds` may have a row for each repeat. Without `folds`, one model scored all the patients.
    """
    scores = np.atleast_2d(scores)
    has_folds = folds is not None
    fold_of = np.zeros(scores.shape, int) if folds is None else np.atleast_2d(folds).astype(int)
    repeats = len(scores)
    fold_count = int(fold_of.max()) + 1

    # A group is one class of one fold of one repeat. A fold's negatives get an even number, and its positives the next.
    fold_among_all_repeats = fold_count * np.arange(repeats)[:, None] + fold_of
    group_of = CLASSES * fold_among_all_repeats + labels.astype(int)
    group_sizes = np.bincount(group_of.ravel(), minlength=repeats * fold_count * CLASSES)
    sizes = group_sizes.reshape(repeats, fold_count, CLASSES)
    weights = _fold_weights(sizes)

    share_lower = _share_of_other_class_lower(scores, group_of, group_sizes)
    placement = np.where(labels == 1, share_lower, 1 - share_lower)
    group_sums = np.bincount(group_of.ravel(), weights=placement.ravel(), minlength=group_sizes.size)
    group_means = group_sums / np.maximum(group_sizes, 1)
    fold_aucs = group_means.reshape(sizes.shape)[:, :, 1]
    deviations = (placement - group_means[group_of]) * _deviation_scales(sizes, weights)[group_of]

    lead_over_chance = float((weights * fold_aucs).sum()) / repeats - chance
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


def _fold_weights(sizes: np.ndarray) -> np.ndarray:
    """Gives equal weights to the folds that have both classes, and 0 to the others. A repeat's weights add up to 1."""
    has_both_classes = sizes.min(axis=2) > 0
    if not has_both_classes.any(axis=1).all():
        raise ValueError("an AUC needs patients of both classes")
    return has_both_classes / has_both_classes.sum(axis=1, keepdims=True)


def _share_of_other_class_lower(scores: np.ndarray, group_of: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
    """For each patient, the share of their fold's other class that has a lower score. Ties count half."""
    other_group_of = group_of ^ 1  # The last bit is the class.
    distinct, score_ranks = np.unique(scores, return_inverse=True)
    score_ranks = score_ranks.reshape(scores.shape)
    # These keys order the patients by group, and within it by score, so one sort serves all the groups.
    sorted_keys = np.sort(group_of * distinct.size + score_ranks, axis=None)
    first_key_of_other_group = other_group_of * distinct.size
    in_earlier_groups = sorted_keys.searchsorted(first_key_of_other_group)
    lower = count_lower(sorted_keys, first_key_of_other_group + score_ranks) - in_earlier_groups
    return lower / np.maximum(group_sizes[other_group_of], 1)


def _deviation_scales(sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By group, the factor that makes the squares of its patients' deviations add up to its part of the variance.

    It is 0 in a fold that has only one patient of a class.
    """
    fold_scales = np.where(sizes.min(axis=2) > 1, weights, 0.0)
    group_sizes = sizes.ravel()
    return fold_scales.repeat(CLASSES) / np.sqrt(np.maximum(group_sizes * (group_sizes - 1), 1))


def _delong_variance(deviations: np.ndarray) -> float:
    """DeLong's variance of one repeat, as a mean over the repeats."""
    return float(np.square(deviations).sum()) / len(deviations)


def _nearness_to_chance(lead_over_chance: float, variance: float) -> float:
    """1 for a lead that luck could explain. Beyond that, it falls with the square of the lead."""
    within_luck = NEAR_CHANCE_WITHIN * variance**0.5
    if lead_over_chance <= within_luck:
        return 1.0
    return (within_luck / lead_over_chance) ** 2


def two_sided_p(z_score: float) -> float:
    """The two-sided p-value of a z score, from the standard normal distribution."""
    return 2 * NormalDist().cdf(-abs(z_score))
