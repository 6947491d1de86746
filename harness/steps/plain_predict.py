"""Predicts without a GPU or the newest processor instructions, so that different machines' answers can be compared."""

import os

from harness.execution.step import StepContext, StepRequirements
from harness.steps.fit import Predicted, predict
from harness.steps.split_data import SavedModelData


@StepRequirements(isolation=True, tasks_per_job=1)
def predict_plainly(model: SavedModelData, step_context: StepContext) -> Predicted:
    """Predicts on the processor, and without the half precision that only newer processors offer."""
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # torch's kernels read it at their first use in this job.
    on_processor = model.method.model_copy(update={"gpu": False})
    return predict.function(model.model_copy(update={"method": on_processor}), step_context)
