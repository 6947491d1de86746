"""A task's training rows, as `Plan.fit` lays them out."""

import numpy as np

from harness.contract import TrainingSet
from harness.contract.storage import load_values
from harness.execution.steps import Work


def load_training_set(work: Work) -> TrainingSet:
    samples = [load_values(path) for path in work.series("train")]
    return TrainingSet(samples, np.array(work.spec["labels"]), np.array(work.spec["patients"]))
