"""The threshold that `train` puts into a bundle."""

from typing import NamedTuple

from harness.bundles.config import CrossValidation, Threshold
from harness.events import warn
from harness.pipeline.running import thresholds
from harness.pipeline.running.entry_run import EntryRun
from harness.report.leaderboard import threshold_rule
from harness.results.predictions import Scores

CONSTANT_FOLDS = (
    "No threshold can be chosen, since the model of every fold is constant, so `predict` will give no class; "
    "--threshold sets one."
)


class BundleThreshold(NamedTuple):
    threshold: Threshold | None
    is_constant: bool = False
    """The model gives every patient the same probability, and so has no threshold."""


def choose_bundle_threshold(trained: EntryRun, card: CrossValidation | None) -> BundleThreshold:
    """`trained` has fitted the model and, where the cohort allows it, the first repeat's folds.

    The bundle calls the same share of patients positive as the figures on its `card` do, which may be of more repeats.
    """
    thresholds.measure([trained], trained.plan.workspace)
    training = thresholds.training_scores(trained)
    if training and training.is_constant:
        return BundleThreshold(None, is_constant=True)
    if not (predictions := trained.predictions()):
        return BundleThreshold(None)
    held_out = Scores.of(predictions)
    target = trained.plan.staged.cohort.benchmark.target_sensitivity
    if card and card.sensitivity is not None and card.specificity is not None:
        prevalence = float(held_out.labels.mean())
        share: float | None = prevalence * card.sensitivity + (1 - prevalence) * (1 - card.specificity)
    else:
        share = held_out.share_called_positive(target)
    value = held_out.model_threshold(share, training)
    if value is None:
        warn(CONSTANT_FOLDS)
        return BundleThreshold(None)
    return BundleThreshold(Threshold(value=value, rule=f"{threshold_rule(target)}, on held-out training patients"))
