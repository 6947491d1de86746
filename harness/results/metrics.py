"""The table of the metrics that a row reports beside its AUC.

To add a metric, add an entry to `METRICS`, and a field of the same name in `schema.py`: to `Rates` for a
`ThresholdMetric`, and to `Performance` for a `ProbabilityMetric`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.results.schema import Performance
from harness.stats.metrics import THRESHOLD, brier_score
from harness.stats.thresholds import ConfusionCounts, Rate

NOTHING = "–"
"""The dash that is printed where there is no value."""


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How a metric is named and printed. Its two subclasses say what it is computed from."""

    key: str
    """Its name in `results.json` and in data frames."""
    title: str
    abbreviation: str | None = None
    """A short title for a narrow column."""
    decimals: int = 2
    is_headline: bool = False
    """Whether short tables show it too, such as the leaderboard, the manuscript's tables and the data frames."""
    is_in_report: bool = True
    """Whether the report's full tables show it. Otherwise only `results.json` has it."""

    @property
    def short_title(self) -> str:
        return self.abbreviation or self.title

    def value(self, row: Performance) -> float | None:
        value: float | None = getattr(row, self.key)
        return value

    def text(self, row: Performance) -> str:
        """The row's value with its 95% interval, if it has one, as in "0.81 (0.70–0.89)"."""
        value = self.value(row)
        if value is None:
            return NOTHING
        if self.key not in row.intervals:
            return self._rounded(value)
        low, high = row.intervals[self.key]
        return f"{self._rounded(value)} ({self._rounded(low)}–{self._rounded(high)})"

    def _rounded(self, number: float) -> str:
        return f"{number:.{self.decimals}f}"


@dataclass(frozen=True, kw_only=True)
class ThresholdMetric(Metric):
    """A metric that needs a threshold, which calls each patient positive or negative. It has an interval."""

    compute: Callable[[ConfusionCounts], Rate | None]


@dataclass(frozen=True, kw_only=True)
class ProbabilityMetric(Metric):
    """A metric that needs probabilities. A score such as a reader's rating has none."""

    compute: Callable[[np.ndarray, np.ndarray], float]
    """Takes the labels and the probabilities, which may have a row for each repeat."""


METRICS: tuple[Metric, ...] = (
    ThresholdMetric(
        key="sensitivity",
        title="Sensitivity",
        abbreviation="Sens.",
        is_headline=True,
        compute=ConfusionCounts.sensitivity,
    ),
    ThresholdMetric(
        key="specificity",
        title="Specificity",
        abbreviation="Spec.",
        is_headline=True,
        compute=ConfusionCounts.specificity,
    ),
    ThresholdMetric(key="ppv", title="PPV", compute=ConfusionCounts.ppv),
    ThresholdMetric(key="npv", title="NPV", compute=ConfusionCounts.npv),
    ThresholdMetric(key="accuracy", title="Accuracy", compute=ConfusionCounts.accuracy),
    ThresholdMetric(key="f1", title="F1", compute=ConfusionCounts.f1),
    ThresholdMetric(
        key="balanced_accuracy",
        title="Balanced accuracy",
        is_in_report=False,
        compute=ConfusionCounts.balanced_accuracy,
    ),
    ProbabilityMetric(key="brier", title="Brier", is_headline=True, compute=brier_score),
)
"""All metrics, in the order of the tables' columns."""

THRESHOLD_METRICS = tuple(metric for metric in METRICS if isinstance(metric, ThresholdMetric))
PROBABILITY_METRICS = tuple(metric for metric in METRICS if isinstance(metric, ProbabilityMetric))
HEADLINE_METRICS = tuple(metric for metric in METRICS if metric.is_headline)
HEADLINE_RATES = tuple(metric for metric in THRESHOLD_METRICS if metric.is_headline)
REPORT_RATES = tuple(metric for metric in THRESHOLD_METRICS if metric.is_in_report)


def compute_rates(counts: ConfusionCounts, design_effect: float = 1) -> dict[str, Rate | None]:
    """Every threshold metric, by its key. A rate whose denominator is 0 is None.

    `design_effect` multiplies the variance of the rates, and so widens their intervals. Both classes must be present.
    """
    effective_counts = counts.divided_by(design_effect)
    return {metric.key: metric.compute(effective_counts) for metric in THRESHOLD_METRICS}


def classification_metrics(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
    """Every metric, by its key, where a probability of 0.5 or more counts as positive. Both classes must be present."""
    rates = compute_rates(ConfusionCounts.from_calls(labels, probabilities >= THRESHOLD))
    values = {key: rate.value if rate else None for key, rate in rates.items()}
    for metric in PROBABILITY_METRICS:
        values[metric.key] = metric.compute(labels, probabilities)
    return values
