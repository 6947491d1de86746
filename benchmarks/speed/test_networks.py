"""The training of two entries' networks, beside what a researcher would write with the usual libraries."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.neural_network import MLPRegressor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from harness.contract import Context, TrainingSet
from harness.entries import select_entries
from zoo.bagged_ann.method import bootstrap_patients
from zoo.bagged_ann.network import train_network
from zoo.common.lesion_network import fit_network
from zoo.dual_stream_mil.network import DualStreamMIL

PATIENTS = 200
FEATURES = 47
NETWORKS = 50

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
SEQUENCES = ["mr_arterial", "mr_portal", "mr_delayed", "mr_t2", "mr_adc"]
BAGS = 40
AUGMENTATION_PROBABILITY = 0.5


def scikit_learn_network(features, labels, times_drawn, widths, seed, iterations, learning_rate):
    """Does what `train_network` does: every iteration is one step on the whole bootstrap sample."""
    network = MLPRegressor(
        hidden_layer_sizes=widths,
        batch_size=len(features),
        learning_rate_init=learning_rate,
        max_iter=iterations,
        n_iter_no_change=iterations,
        shuffle=False,
        random_state=seed,
    )
    return network.fit(features.repeat(times_drawn, axis=0), labels.repeat(times_drawn))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("train", [train_network, scikit_learn_network], ids=["ours", "scikit-learn"])
def test_bagged_ann(benchmark, train):
    benchmark.group = f"bagged_ann, {NETWORKS} networks, {PATIENTS}×{FEATURES}"
    rng = np.random.default_rng(0)
    features = rng.normal(size=(PATIENTS, FEATURES))
    labels = (features[:, 0] + rng.normal(size=PATIENTS) > 0).astype(int)
    options_by_network = []
    for seed in range(NETWORKS):
        times_drawn = bootstrap_patients(np.arange(PATIENTS), rng)
        widths = rng.integers(20, 51, size=3).tolist()
        options_by_network.append({"times_drawn": times_drawn, "widths": widths, "seed": seed})

    def train_all():
        return [
            train(features, labels, iterations=1000, learning_rate=0.001, **options) for options in options_by_network
        ]

    networks = benchmark.pedantic(train_all, rounds=3)
    assert len(networks) == NETWORKS


def our_epoch(model, bags, context):
    fit_network(model, SEQUENCES, bags, context, batch_size=1)


def plain_epoch(model, bags, context):
    """Takes one sequence at a time, and augments it slice by slice, in torch's default layout."""
    model.to(context.device, memory_format=torch.contiguous_format).train()
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4, weight_decay=5e-3)
    for bag, label in zip(bags.samples, bags.labels, strict=True):
        logit = _plain_logit(model, bag, context.device)
        loss = F.binary_cross_entropy_with_logits(logit, logit.new_tensor(float(label)))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()  # This waits for a GPU, as ours does.


def _plain_logit(model, bag, device):
    slice_count = len(bag[SEQUENCES[0]])
    draws_by_slice = torch.rand(slice_count, 4).tolist()
    features_by_sequence = []
    for name in SEQUENCES:
        planes = torch.tensor(bag[name])[:, None]
        augmented = [_augment(plane, *draws) for plane, draws in zip(planes, draws_by_slice, strict=True)]
        features_by_sequence.append(model.extractor(torch.stack(augmented).to(device)))
    features = torch.stack(features_by_sequence)
    weighted_features = model.attention(features)[:, None, None] * features
    logit, _ = model.aggregator(weighted_features.sum(dim=0))
    return logit


def _augment(plane, horizontal_flip_draw, vertical_flip_draw, rotation_draw, angle_draw):
    """Flips and rotates one slice, as often as ours does. Each draw lies between 0 and 1."""
    if horizontal_flip_draw < AUGMENTATION_PROBABILITY:
        plane = plane.flip(-1)
    if vertical_flip_draw < AUGMENTATION_PROBABILITY:
        plane = plane.flip(-2)
    if rotation_draw < AUGMENTATION_PROBABILITY:
        degrees = 180 * angle_draw - 90
        plane = transforms.rotate(plane, degrees, InterpolationMode.BILINEAR)
    return plane


def random_bags():
    rng = np.random.default_rng(0)
    bags = []
    for slice_count in rng.integers(4, 21, size=BAGS):
        bags.append({name: rng.standard_normal((slice_count, 64, 64), np.float32) for name in SEQUENCES})
    patients = np.arange(BAGS)
    labels = patients % 2
    return TrainingSet(bags, labels, patients)


@pytest.mark.parametrize("epoch", [our_epoch, plain_epoch], ids=["ours", "plain loop"])
@pytest.mark.parametrize("device", DEVICES)
def test_dual_stream_mil(benchmark, device, epoch):
    benchmark.group = f"dual_stream_mil, one epoch of {BAGS} bags of 4 to 20 slices, {device}"
    (entry,) = select_entries(["dual_stream_mil"])
    context = Context(entry.manifest("paper").settings | {"epochs": 1}, device=device)
    model = DualStreamMIL(len(SEQUENCES), context.settings)
    untrained_weights = model.aggregator.query.weight.clone()
    benchmark.pedantic(epoch, (model, random_bags(), context), rounds=3, warmup_rounds=1)
    assert not torch.equal(model.aggregator.query.weight.cpu(), untrained_weights)
