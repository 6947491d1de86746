"""The smaller slices of `quick` must not blind `dual_stream_mil`."""

import pytest
import torch

from harness.entries import select_entries
from zoo.dual_stream_mil.network import DualStreamMIL


def tells_bags_apart(settings):
    """Two bags of one image, each of four equal slices, so that only what a bag's slices share can tell them apart."""
    torch.manual_seed(0)
    model = DualStreamMIL(1, settings).double().eval()
    slices = torch.randn(2, 1, 1, settings["size"], settings["size"], dtype=torch.float64)
    with torch.no_grad():
        first, second = (model.extractor(plane.repeat(4, 1, 1, 1)) for plane in slices)
    return not torch.allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("budget", ["quick", "paper"])
def test_the_network_keeps_what_the_slices_of_a_bag_share(budget):
    settings = select_entries(["dual_stream_mil"])[0].manifest(budget).settings
    assert tells_bags_apart(settings)
    # At 24 pixels the last batch norm gets one pixel a slice, and subtracts the bag's mean from it.
    assert not tells_bags_apart(settings | {"size": 24})
