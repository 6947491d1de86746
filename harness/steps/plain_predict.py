"""Predicting in the way that every machine can, so that answers from different machines can be compared."""

import os

from harness.execution.step import StepContext, StepRequirements
from harness.steps.fit import Predicted, predict
from harness.steps.split_data import SavedModelData


@StepRequirements(isolation=True, tasks_a_job=1)
def predict_plainly(given: SavedModelData, work: StepContext) -> Predicted:
    """Predicts on the processor, and without the half precision that only newer processors offer."""
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # torch's kernels read it at their first use in this job.
    on_processor = given.method.model_copy(update={"gpu": False})
    return predict.function(given.model_copy(update={"method": on_processor}), work)
