"""Compares predicted masks with the true ones, which the predicting job never had."""

from typing import Any

from harness.contract.storage import load_mask
from harness.execution.steps import Work
from harness.stats.metrics import confusion


def run(work: Work) -> dict[str, Any]:
    counts = []
    for true_path, predicted_path in zip(work.series("true"), work.series("predicted"), strict=True):
        truth, predicted = load_mask(true_path), load_mask(predicted_path)
        if truth.shape != predicted.shape:
            raise ValueError(f"a predicted mask has the shape {predicted.shape}, its image {truth.shape}")
        counts.append(confusion(truth, predicted))
    return {"counts": counts}
