"""Biondi's Pipeline 3 on one of the benchmark's folds: zot_svc's scores before its sigmoid."""

from typing import Any

from harness.contract.storage import load_values
from harness.execution.steps import Work
from harness.execution.steps.method import load_method, make_context
from harness.execution.steps.studies.training import load_training_set


def run(work: Work) -> dict[str, Any]:
    train = load_training_set(work)
    pipeline = load_method(work.files["entry"]).fit_pipeline(train.samples, train.labels, make_context(work))
    return {"scores": pipeline.scores([load_values(path) for path in work.series("test")]).tolist()}
