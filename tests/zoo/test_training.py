from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from harness.contract import Context
from harness.execution.store import Store
from zoo.common import augment, device, training
from zoo.common.networks import from_weights, read_pretrained, to_weights
from zoo.common.training import EarlyStopping, TrainingError, balanced, cosine, seed_torch, train

IMAGES = torch.randn(10, 1, 6, 6, generator=torch.Generator().manual_seed(0))
TARGETS = IMAGES.mean(dim=(1, 2, 3))
PLAIN = Context({})


class Interrupted(Exception):
    pass


@pytest.fixture
def every_step(monkeypatch):
    """Makes the loop check the loss, and save, after each step."""
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "STEPS_BETWEEN_CHECKS", 1)


def network():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(64, 1))


def fit(context, optimiser=torch.optim.Adam, interrupt_after=None, **options):
    """A fit with every source of randomness. Returns its weights and the number of steps it took."""
    seed_torch(context)
    model = network()
    batches = []

    def loss(batch, generator):
        if len(batches) == interrupt_after:
            raise Interrupted
        batches.append(batch)
        return (model(augment.rotate(IMAGES[batch], generator))[:, 0] - TARGETS[batch]).square().mean()

    if options.pop("validate", False):
        options["stopping"] = EarlyStopping(lambda: model(IMAGES).square().mean().item(), patience=9)
    train(model, optimiser(model.parameters(), 0.02), loss, context, items=10, batch_size=4, epochs=4, **options)
    return to_weights(model), len(batches)


def descend(context=PLAIN, loss=None, **options):
    """Plain SGD on a weight that starts at 0 and gains the learning rate, 1, at each step."""
    model = nn.Linear(1, 1, bias=False)
    batches = []
    nn.init.zeros_(model.weight)

    def slope(batch, generator):
        batches.append(batch.tolist())
        return -model.weight.sum()

    options = {"items": 5, "batch_size": 2} | options
    reached = train(model, torch.optim.SGD(model.parameters(), 1.0), loss or slope, context, **options)
    return model.weight.item(), batches, reached


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"validate": True, "schedule": cosine, "weights": np.arange(1.0, 11.0)},
        {"optimiser": lambda parameters, rate: torch.optim.SGD(parameters, rate, momentum=0.9)},
        {"optimiser": lambda parameters, rate: torch.optim.Adam(parameters, rate, fused=True)},
    ],
)
def test_a_resumed_fit_equals_an_uninterrupted_one(options, tmp_path, every_step):
    context = Context({}, checkpoint_dir=tmp_path)
    with pytest.raises(Interrupted):
        fit(context, interrupt_after=7, **options)
    resumed, steps = fit(context, **options)
    assert steps == 12 - 7
    uninterrupted = Context({})
    np.testing.assert_equal(resumed, fit(uninterrupted, **options)[0])
    assert context.records == uninterrupted.records


def test_a_finished_stage_is_not_trained_again(tmp_path):
    context = Context({}, checkpoint_dir=tmp_path)
    first, _ = fit(context, stage="segmenter")
    again, steps = fit(context, stage="segmenter")
    assert steps == 0
    np.testing.assert_equal(again, first)
    assert fit(context, stage="classifier")[1] == 12
    assert {path.name for path in tmp_path.iterdir()} == {"segmenter.safetensors", "classifier.safetensors"}


def test_the_seed_changes_the_fit():
    assert not np.allclose(fit(PLAIN)[0]["network.0.weight"], fit(Context({}, seed=1))[0]["network.0.weight"])


def test_each_epoch_shows_every_item_in_full_batches_and_a_new_order():
    _, batches, _ = descend(epochs=2)
    first, second = np.reshape(batches, (2, 6)).tolist()
    assert set(first) == set(second) == set(range(5))
    assert first != second


@pytest.mark.parametrize(("epochs", "steps", "taken"), [(2, None, 6), (None, 4, 4), (2, 4, 4), (1, 4, 3), (2, 0, 6)])
def test_the_earlier_limit_ends_training(epochs, steps, taken):
    assert descend(epochs=epochs, steps=steps)[0] == taken


def test_balanced_weights_draw_the_classes_equally():
    labels = np.array([1] + [0] * 9)
    _, batches, _ = descend(items=10, batch_size=100, steps=20, weights=balanced(labels))
    assert labels[batches].mean() == pytest.approx(0.5, abs=0.04)


def test_the_schedule_scales_the_learning_rate():
    assert descend(steps=4, schedule=lambda done: 1 - done)[0] == 1 + 0.75 + 0.5 + 0.25


def test_early_stopping_restores_the_best_state():
    scores = iter([3.0, 4.0, 1.0, 2.0, 2.0, 0.0])
    weight, _, reached = descend(steps=100, stopping=EarlyStopping(lambda: next(scores), patience=2, every=2))
    assert (weight, reached.best_step, reached.best_loss, reached.step) == (6, 6, 1.0, 10)


def test_progress_covers_the_stages_share(every_step):
    seen = []
    descend(Context({}, progress=seen.append), steps=4, share=(0.5, 0.9))
    assert seen == pytest.approx([0.6, 0.7, 0.8, 0.9, 0.9])


def test_a_nan_loss_is_found_at_the_next_check_and_names_its_own_step():
    values = iter([1.0, 1.0, float("nan"), *[1.0] * training.STEPS_BETWEEN_CHECKS])
    with pytest.raises(TrainingError, match=r"segmenter's loss became NaN at step 3\. Lower the learning rate"):
        descend(loss=lambda *_: torch.tensor(next(values), requires_grad=True), steps=10**4, stage="segmenter")


def test_the_training_loss_is_recorded_by_twentieths():
    context = Context({})
    descend(context, steps=40)
    assert context.records["network_loss"] == [-0.5 - step for step in range(0, 40, 2)]


def test_items_are_read_once_while_there_is_room(monkeypatch):
    monkeypatch.setattr(device, "CPU_CACHE_BYTES", 2 * IMAGES[0].nbytes)
    read = []
    items = device.Resident(lambda index: read.append(index) or IMAGES[index], "cpu")
    assert all(items.batch([0, 1, 2]).equal(IMAGES[:3]) for _ in range(2))
    assert read == [0, 1, 2, 2]


@pytest.mark.parametrize("steps", [1, 3], ids=["last step", "earlier step"])
@pytest.mark.parametrize("ruined", ["weight", "running_var"])
def test_ruined_weights_behind_a_finite_loss_are_neither_returned_nor_saved(ruined, steps, tmp_path, every_step):
    model = nn.BatchNorm1d(1)

    def loss(batch, generator):
        if ruined == "weight":
            return (model.weight - 1).sqrt().sum()  # 0, with an infinite slope
        model.running_var.fill_(float("nan"))
        return model.weight.sum()

    optimiser = torch.optim.SGD(model.parameters(), 1.0)
    context = replace(PLAIN, checkpoint_dir=tmp_path)
    with pytest.raises(TrainingError, match=rf"network's {ruined} became (NaN|infinite) at step 1\. Lower"):
        train(model, optimiser, loss, context, items=2, batch_size=2, steps=steps)
    assert not list(tmp_path.iterdir())


def exhaust_gpu(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.mark.parametrize("loss", [exhaust_gpu, lambda *_: torch.empty(2**60), lambda *_: np.empty(2**58)])
def test_running_out_of_memory_says_what_to_change(loss):
    with pytest.raises(TrainingError, match=r"Out of memory on cpu while training the network.*--budget quick"):
        descend(loss=loss, steps=1)


def test_other_errors_are_not_blamed_on_memory():
    with pytest.raises(RuntimeError, match="must match the size"):
        descend(loss=lambda *_: torch.ones(2) + torch.ones(3), steps=1)


def test_weights_are_contiguous_and_restore_the_network():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Conv2d(2, 2, 3)).to(memory_format=torch.channels_last)
    weights = to_weights(model)
    assert all(array.flags.c_contiguous for array in weights.values())
    restored = from_weights(nn.Sequential(nn.Conv2d(1, 2, 3), nn.Conv2d(2, 2, 3)), weights, PLAIN)
    torch.testing.assert_close(restored(IMAGES), model(IMAGES))


@pytest.mark.parametrize(("save", "name"), [(safetensors.torch.save_file, "a.safetensors"), (torch.save, "a.bin")])
def test_a_pretrained_file_is_read_in_the_format_of_its_name(save, name, tmp_path):
    save({"weight": torch.arange(3)}, tmp_path / "0a1b2c")
    (tmp_path / name).symlink_to(tmp_path / "0a1b2c")  # as in the hub's cache
    kept = Store(tmp_path).keep_file("pretrained", tmp_path / name)
    context = replace(PLAIN, pretrained={"encoder": kept.path})
    assert read_pretrained(context, "encoder")["weight"].tolist() == [0, 1, 2]
    with pytest.raises(FileNotFoundError, match=r"\[pretrained\.decoder\]"):
        read_pretrained(context, "decoder")


@pytest.mark.parametrize("change", [augment.flip, augment.rotate, augment.blur])
def test_augmentation_moves_an_items_channels_together_and_items_apart(change):
    changed = change(IMAGES[:1, :, None].expand(64, 2, 3, 6, 6), torch.Generator().manual_seed(0))
    torch.testing.assert_close(changed[:, 0, 0], changed[:, 1, 2])
    assert len(changed.unique(dim=0)) >= 4


def test_rotation_keeps_distances_in_an_oblong_image():
    images = torch.zeros(8, 1, 21, 41)
    images[..., 10, 26] = 1
    turned = augment.rotate(images, torch.Generator().manual_seed(0))[:, 0]
    y, x = np.unravel_index(turned.flatten(1).argmax(dim=1).numpy(), (21, 41))
    assert np.hypot(y - 10, x - 20) == pytest.approx(6, abs=0.75)
