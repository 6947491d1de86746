"""The leakage study's metrics, and the paper's own."""

from collections.abc import Mapping, Sequence
from statistics import mean, stdev
from typing import Any

import numpy as np

from harness.stats.auc import cross_validated_auc
from harness.stats.delong import placements
from harness.stats.metrics import classification_metrics

FOLDS = "folds"
PIPELINES = {
    "1": "Pipeline 1 (LEAKS: selection and SMOTE before splitting)",
    "2": "Pipeline 2 (LEAKS: SMOTE before splitting)",
    "3": "Pipeline 3 (all inside)",
    FOLDS: "Pipeline 3 on patient folds",
}
METRICS = ("sensitivity", "specificity", "precision", "balanced_accuracy", "auc")

# Tables 1 and 2 of Biondi et al. 2023, in the order of METRICS.
PAPER_PATIENTS = {
    "1": (1.00, 0.79, 0.83, 0.90, 0.89),
    "2": (0.93, 0.77, 0.80, 0.85, 0.84),
    "3": (0.18, 0.79, 0.18, 0.47, 0.61),
}
PAPER_SYNTHETIC = {
    "1": (0.89, 0.79, 0.81, 0.84, 0.89),
    "2": (0.89, 0.75, 0.78, 0.82, 0.89),
    "3": (0.68, 0.81, 0.46, 0.75, 0.78),
}


def score(pipeline: str, scored: Sequence[Sequence[float]]) -> dict[str, Any]:
    """From (split, label, SVC score) rows. Leave-one-out can only be pooled, and gets no interval."""
    splits, labels, scores = np.array(scored).T
    metrics = classification_metrics(labels, (scores > 0).astype(float))
    metrics |= {"precision": metrics["ppv"], "auc": placements(labels, scores).auc, "ci_low": None, "ci_high": None}
    if pipeline == FOLDS:
        estimate = cross_validated_auc(placements(labels, scores, splits))
        metrics |= {"auc": estimate.value, "ci_low": estimate.low, "ci_high": estimate.high}
    shown = {name: metrics[name] for name in (*METRICS, "ci_low", "ci_high")}
    return {"pipeline": PIPELINES[pipeline], "scored": len(labels), **shown}


def across_seeds(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A row for each pipeline and metric. `seeds` counts those where the metric exists: precision may not."""
    summary = []
    for pipeline, name in PIPELINES.items():
        for index, metric in enumerate(METRICS):
            values = [row[metric] for row in rows if row["pipeline"] == name and row[metric] is not None]
            row: dict[str, Any] = {"pipeline": name, "metric": metric, "seeds": len(values)}
            row |= {"mean": mean(values) if values else None, "sd": stdev(values) if len(values) > 1 else None}
            row |= {"lowest": min(values, default=None), "highest": max(values, default=None)}
            summary.append(row | {"paper": PAPER_SYNTHETIC[pipeline][index] if pipeline in PAPER_SYNTHETIC else None})
    return summary
