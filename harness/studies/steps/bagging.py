"""What each of bagged_ann's networks says alone."""

from harness.contract.storage import load_sample, load_values
from harness.execution.step import Needs, Values, Work
from harness.steps.split_data import SavedModelData


class Outputs(Values):
    lesions: list[list[float]]
    """For each held-out lesion, the output of each network."""


@Needs(isolation=True)
def single_networks(given: SavedModelData, work: Work) -> Outputs:
    outputs = given.method.load().network_outputs(load_values(given.weights.path), given.method.context(work))
    return Outputs(lesions=[outputs(load_sample(file.path)).tolist() for file in given.test])
