"""Computes the fields of a row's `Performance`, for cross-validation and for external validation alike."""

from typing import Any

from harness.results import metrics
from harness.results.predictions import Scores
from harness.results.schema import Auc, Rates
from harness.stats.auc import Estimate
from harness.stats.thresholds import ConfusionCounts


def auc_record(estimate: Estimate) -> Auc:
    return Auc(auc=estimate.value, ci_low=estimate.low, ci_high=estimate.high)


def threshold_fields(counts: ConfusionCounts | None, design_effect: float = 1) -> dict[str, Any]:
    """The fields that need a threshold: each rate, their `intervals` and the `confusion` counts.

    `counts` is None for a row without a threshold. `design_effect` multiplies the variance of the rates.
    """
    if counts is None:
        return {"intervals": {}, "confusion": None}
    rates = metrics.compute_rates(counts, design_effect)
    values = {}
    intervals = {}
    for key in Rates.model_fields:  # The intervals are stored in the order of the fields.
        if rate := rates[key]:
            values[key] = rate.value
            intervals[key] = (rate.low, rate.high)
    return {**values, "intervals": intervals, "confusion": counts._asdict()}


def probability_fields(scores: Scores, *, is_probability: bool) -> dict[str, Any]:
    """The fields that need probabilities: each such metric, and the rates `at_half`. All are None for other scores."""
    keys = [metric.key for metric in metrics.PROBABILITY_METRICS]
    if not is_probability:
        return dict.fromkeys([*keys, "at_half"])
    values = metrics.classification_metrics(scores.labels, scores.probabilities)
    rates_at_half = {metric.key: values[metric.key] for metric in metrics.THRESHOLD_METRICS}
    return {key: values[key] for key in keys} | {"at_half": rates_at_half}
