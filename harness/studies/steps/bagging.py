"""The bagging study's step, which gets the output of each single network of the entry bagged_ann."""

from harness.contract.storage import load_sample, load_values
from harness.execution.step import StepContext, StepRequirements, Values
from harness.steps.split_data import SavedModelData


class NetworkOutputs(Values):
    """What the networks say before they vote."""

    by_lesion: list[list[float]]
    """For each held-out lesion, the output of each network."""


@StepRequirements(isolation=True)
def single_networks(saved_model: SavedModelData, step_context: StepContext) -> NetworkOutputs:
    """Applies each of a fold's saved networks to each held-out lesion."""
    entry = saved_model.method.load()
    weights = load_values(saved_model.weights.path)
    outputs_for = entry.network_outputs(weights, saved_model.method.context(step_context))
    return NetworkOutputs(by_lesion=[outputs_for(load_sample(file.path)).tolist() for file in saved_model.test])
