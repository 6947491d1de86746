"""The threshold that `train` puts into a bundle."""

from typing import NamedTuple

from harness.bundles.config import CrossValidation, Threshold
from harness.events import warn
from harness.pipeline.running import thresholds
from harness.pipeline.running.entry_run import EntryRun
from harness.report.leaderboard import threshold_rule
from harness.results.predictions import Scores

CONSTANT_FOLDS_WARNING = (
    "No threshold can be chosen, since the model of every fold is constant, so `predict` will give no class; "
    "--threshold sets one."
)


class BundleThreshold(NamedTuple):
    """A bundle's threshold, or the lack of one."""

    threshold: Threshold | None
    is_constant: bool = False
    """The model gives every patient the same probability, and so has no threshold."""


def choose_bundle_threshold(trained: EntryRun, card: CrossValidation | None) -> BundleThreshold:
    """Chooses the threshold at which the saved model calls as many patients positive as cross-validation did.

    `trained` is the run that fitted the model and, where the cohort allows it, the first repeat's folds. `card` has
    the cross-validated results that the model card will show, which may come from more repeats.
    """
    thresholds.measure([trained], trained.plan.workspace)
    training_scores = thresholds.training_scores(trained)
    if training_scores and training_scores.is_constant:
        return BundleThreshold(None, is_constant=True)
    predictions = trained.predictions()
    if not predictions:
        return BundleThreshold(None)

    held_out = Scores.from_rows(predictions)
    target_sensitivity = trained.plan.staged.cohort.benchmark.target_sensitivity
    share_positive = _share_called_positive(held_out, card, target_sensitivity)
    value = held_out.model_threshold(share_positive, training_scores)
    if value is None:
        warn(CONSTANT_FOLDS_WARNING)
        return BundleThreshold(None)
    rule = f"{threshold_rule(target_sensitivity)}, on held-out training patients"
    return BundleThreshold(Threshold(value=value, rule=rule))


def _share_called_positive(
    held_out: Scores, card: CrossValidation | None, target_sensitivity: float | None
) -> float | None:
    """Gives the share of patients called positive, from the card's rates if it has them, and else from `held_out`."""
    if card is None or card.sensitivity is None or card.specificity is None:
        return held_out.share_called_positive(target_sensitivity)
    prevalence = float(held_out.labels.mean())
    return prevalence * card.sensitivity + (1 - prevalence) * (1 - card.specificity)
