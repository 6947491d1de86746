"""The table of metrics agrees with the stored schema, which would silently drop a metric that has no field."""

from harness.results.metrics import PROBABILITY_METRICS, THRESHOLD_METRICS
from harness.results.schema import Performance, Rates


def test_every_metric_has_its_field_and_every_rate_its_metric():
    assert {metric.key for metric in THRESHOLD_METRICS} == set(Rates.model_fields)
    assert {metric.key for metric in PROBABILITY_METRICS} <= set(Performance.model_fields)
