"""What a saved model says when one input at a time is replaced by its typical value."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.contract import Sample
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.steps.fit import as_prediction, open_model
from harness.steps.split_data import SavedModelData, SplitData
from harness.steps.typical import MOST_INPUTS, Typical, input_of, typical_inputs


class AnswersWithReplacedInputs(Values):
    """The model's answers with one input replaced."""

    probabilities: dict[str, list[float]]
    """For each replaced input, by its name, the probability of each held-out sample."""


class ModelToExplain(SavedModelData):
    """A saved model with the typical values of its training."""

    clinical: list[str]
    """The titles of the clinical columns."""
    typical: Typical | None
    """None in a bundle of the first release. Each input is then replaced as if its cell were empty."""


class FoldToExplain(SplitData):
    """A fold with the weights that were fitted on it."""

    weights: File
    selected: list[str] | None
    """The features that the entry says it has selected."""


@StepRequirements(isolation=True, tasks_per_job=1)
def explain_stored(model: ModelToExplain, step_context: StepContext) -> AnswersWithReplacedInputs:
    """Predicts all samples once for each input, with that input replaced."""
    predictor, held_out = open_model(model, model.method.context(step_context))
    samples = [sample for sample, _ in held_out]
    names_by_input = _names_by_input(samples, model.clinical)
    typical = _empty_cells(names_by_input) if model.typical is None else model.typical

    probabilities = {}
    for input_name, typical_values in typical.items():
        names = names_by_input.get(input_name, set())
        predictions = (as_prediction(predictor(_replaced(sample, names, typical_values))) for sample in samples)
        probabilities[input_name] = [float(prediction.probability) for prediction in predictions]
    return AnswersWithReplacedInputs(probabilities=probabilities)


@StepRequirements(isolation=True, labels=True, tasks_per_job=1)
def explain_fold(fold: FoldToExplain, step_context: StepContext) -> AnswersWithReplacedInputs:
    """Runs `explain_stored` on a fold's model, with the typical values of that fold's training samples."""
    train, _ = fold.harmonised_training_set()
    typical = typical_inputs(train.samples, train.labels, fold.clinical, fold.selected)
    model = ModelToExplain(**dict(fold.with_weights(fold.weights)), clinical=fold.clinical, typical=typical)
    return explain_stored.function(model, step_context)


def _names_by_input(samples: Sequence[Sample], clinical: Sequence[str]) -> dict[str, set[str]]:
    """Groups the samples' names by input. For example, `sex=f` and `sex=m` both belong to the input `sex`."""
    all_names = set[str]().union(*samples)
    names_by_input: dict[str, set[str]] = {}
    for name in all_names:
        names_by_input.setdefault(input_of(name, clinical), set()).add(name)
    return names_by_input


def _empty_cells(names_by_input: Mapping[str, set[str]]) -> Typical:
    """Gives replacements that act like an empty cell: NaN for a number, and no name at all for a category.

    With more than `MOST_INPUTS` inputs the result is empty, since there are no training samples by which to choose
    among them.
    """
    if len(names_by_input) > MOST_INPUTS:
        return {}
    empty_cells: Typical = {}
    for input_name in sorted(names_by_input):
        is_number = input_name in names_by_input[input_name]
        empty_cells[input_name] = {input_name: math.nan} if is_number else {}
    return empty_cells


def _replaced(sample: Sample, names: Collection[str], typical_values: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a copy of the sample in which the `names` of one input have their typical values, or are left out."""
    changed = {**sample, **typical_values}
    for name in names:
        if name not in typical_values:
            changed.pop(name, None)
    return changed
