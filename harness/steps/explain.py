"""What a saved model says when one input at a time is replaced by its typical value."""

import math
from collections import defaultdict
from typing import Any

from harness.contract import Prediction
from harness.execution.step import File, Needs, Values, Work
from harness.steps.fit import open_model
from harness.steps.split_data import SavedModelData, SplitData
from harness.steps.typical import MOST_INPUTS, Typical, input_of, typical_inputs


class Replaced(Values):
    probabilities: dict[str, list[float]]
    """By input, for each held-out sample."""


class StoredModel(SavedModelData):
    clinical: list[str]
    typical: Typical | None
    """Without it, as in a bundle of the first release, a value is replaced by an empty cell."""


class FittedModel(SplitData):
    weights: File
    selected: list[str] | None


@Needs(isolation=True, tasks_a_job=1)
def explain_stored(given: StoredModel, work: Work) -> Replaced:
    predictor, held_out = open_model(given, given.method.context(work))
    samples, typical = [dict(sample) for sample, _ in held_out], given.typical
    inputs = {name: input_of(name, given.clinical) for name in set[str]().union(*samples)}
    names, found = defaultdict[str, set[str]](set), {}
    for name, own in inputs.items():
        names[own].add(name)
    if typical is None:
        few = sorted(set(inputs.values())) if len(set(inputs.values())) <= MOST_INPUTS else []
        typical = {own: {own: math.nan} if own in inputs else {} for own in few}
    for own, values in typical.items():
        said = (predictor(_without(sample | values, names[own] - values.keys())) for sample in samples)
        found[own] = [float(answer.probability if isinstance(answer, Prediction) else answer) for answer in said]
    return Replaced(probabilities=found)


def _without(sample: dict[str, Any], names: set[str]) -> dict[str, Any]:
    for name in names:
        sample.pop(name, None)
    return sample


@Needs(isolation=True, labels=True, tasks_a_job=1)
def explain_fold(given: FittedModel, work: Work) -> Replaced:
    train, _ = given.harmonised()
    typical = typical_inputs(train.samples, train.labels, given.clinical, given.selected)
    stored = StoredModel(**dict(given.frozen(given.weights)), clinical=given.clinical, typical=typical)
    return explain_stored.function(stored, work)
