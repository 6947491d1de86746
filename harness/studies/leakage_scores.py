"""Computes the leakage study's metrics, and lists the values that the paper reports."""

from collections.abc import Sequence
from statistics import mean, stdev
from typing import NamedTuple

import numpy as np

from harness.results.metrics import classification_metrics
from harness.stats.auc import cross_validated_auc
from harness.stats.delong import placements
from harness.studies.steps.leakage import ON_FOLDS, HeldOutScore

PIPELINE_TITLES = {
    "1": "Pipeline 1 (LEAKS: selection and SMOTE before splitting)",
    "2": "Pipeline 2 (LEAKS: SMOTE before splitting)",
    "3": "Pipeline 3 (all inside)",
    ON_FOLDS: "Pipeline 3 on patient folds",
}


class LeakageMetrics(NamedTuple):
    """The metrics that the paper reports. A ratio is None where its denominator is 0."""

    sensitivity: float | None
    specificity: float | None
    precision: float | None
    balanced_accuracy: float | None
    auc: float


METRIC_NAMES = LeakageMetrics._fields

# Tables 1 and 2 of Biondi et al. 2023.
PAPER_ON_PATIENTS = {
    "1": LeakageMetrics(1.00, 0.79, 0.83, 0.90, 0.89),
    "2": LeakageMetrics(0.93, 0.77, 0.80, 0.85, 0.84),
    "3": LeakageMetrics(0.18, 0.79, 0.18, 0.47, 0.61),
}
PAPER_ON_SYNTHETIC_DATA = {
    "1": LeakageMetrics(0.89, 0.79, 0.81, 0.84, 0.89),
    "2": LeakageMetrics(0.89, 0.75, 0.78, 0.82, 0.89),
    "3": LeakageMetrics(0.68, 0.81, 0.46, 0.75, 0.78),
}


class PipelineScore(NamedTuple):
    """How one pipeline did on one data set."""

    pipeline: str
    """The pipeline's title."""
    scored: int
    """The number of held-out rows. Where SMOTE comes before splitting, its made-up rows count too."""
    metrics: LeakageMetrics
    ci_low: float | None
    ci_high: float | None
    """The 95% interval of the AUC. Leaving one out gives none."""


class SeedScore(NamedTuple):
    """How one pipeline did on the simulated patients of one seed."""

    seed: int
    score: PipelineScore


class MetricAcrossSeeds(NamedTuple):
    """How one metric of one pipeline varies from one simulated data set to the next."""

    pipeline: str
    """The pipeline's title."""
    metric: str
    seeds: int
    """The number of seeds for which the metric is defined. Precision is undefined if no row is called positive."""
    mean: float | None
    sd: float | None
    lowest: float | None
    highest: float | None
    paper: float | None
    """The paper's value on its own simulated data."""


def score_pipeline(pipeline: str, held_out: Sequence[HeldOutScore]) -> PipelineScore:
    """Computes the metrics of a pipeline's held-out rows. A row is called positive where the SVC's score is above 0.

    On folds, the AUC is the mean of the folds'. The scores of leave-one-out can only be pooled.
    """
    splits = np.array([row.split for row in held_out])
    labels = np.array([row.label for row in held_out])
    scores = np.array([row.score for row in held_out])
    if pipeline == ON_FOLDS:
        estimate = cross_validated_auc(placements(labels, scores, splits))
        auc = estimate.value
        ci_low: float | None = estimate.low
        ci_high: float | None = estimate.high
    else:
        auc = placements(labels, scores).auc
        ci_low = ci_high = None

    is_called_positive = scores > 0
    rates = classification_metrics(labels, is_called_positive.astype(float))
    metrics = LeakageMetrics(rates["sensitivity"], rates["specificity"], rates["ppv"], rates["balanced_accuracy"], auc)
    return PipelineScore(PIPELINE_TITLES[pipeline], len(held_out), metrics, ci_low, ci_high)


def summarise_seeds(scores: Sequence[PipelineScore]) -> list[MetricAcrossSeeds]:
    """Gives a row for each pipeline and metric, from the scores of all seeds."""
    return [_summarise_metric(pipeline, metric, scores) for pipeline in PIPELINE_TITLES for metric in METRIC_NAMES]


def _summarise_metric(pipeline: str, metric: str, scores: Sequence[PipelineScore]) -> MetricAcrossSeeds:
    title = PIPELINE_TITLES[pipeline]
    value_by_seed = [getattr(score.metrics, metric) for score in scores if score.pipeline == title]
    values = [value for value in value_by_seed if value is not None]
    paper_metrics = PAPER_ON_SYNTHETIC_DATA.get(pipeline)
    return MetricAcrossSeeds(
        pipeline=title,
        metric=metric,
        seeds=len(values),
        mean=mean(values) if values else None,
        sd=stdev(values) if len(values) > 1 else None,
        lowest=min(values, default=None),
        highest=max(values, default=None),
        paper=getattr(paper_metrics, metric) if paper_metrics else None,
    )
