"""`dual_stream_mil`, `slice_resnet` and `multibranch_3dcnn`, and the crops that they share."""

import importlib
import json
import math
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import SimpleITK as sitk
import timm
import torch

import zoo
from harness.contract import Case, Context, TrainingSet
from harness.contract.manifest import Manifest
from zoo.common import crops, device, training
from zoo.common.lesion_network import stack
from zoo.dual_stream_mil.network import DualStream, DualStreamMIL, ModalityAttention
from zoo.multibranch_3dcnn.network import build_network
from zoo.slice_resnet.network import SliceResNet

ENTRIES = ["dual_stream_mil", "slice_resnet", "multibranch_3dcnn"]
ZOO = Path(zoo.__file__).parent
MANIFESTS = {name: Manifest(**tomllib.loads((ZOO / name / "entry.toml").read_text())) for name in ENTRIES}
CROP = {"margin_mm": 10, "size": 30, "depth": 8, "max_slices": 64, "ct_window": [-1000, 400]}
ORDINARY = np.s_[4:7, 15:25, 15:25]


def method(entry):
    return importlib.import_module(f"zoo.{entry}.method")


def settings(entry, budget="quick", variant=None, **changes):
    return MANIFESTS[entry].resolve(budget, variant).settings | changes


def volume(array, spacing=(1.0, 1.0, 3.0)):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    return image


def lesion(where=ORDINARY, names=("mr_t2",), shape=(12, 40, 40), spacing=(1.0, 1.0, 3.0), noise=10, seed=0):
    mask = np.zeros(shape, np.uint8)
    mask[where] = 1
    random = np.random.default_rng(seed)
    images = {name: volume(random.normal(100.0 * mask, noise), spacing) for name in names}
    return Case(images, dict.fromkeys(names, volume(mask, spacing)))


def fit(entry, cases, context):
    samples = [method(entry).prepare(case, context) for case in cases]
    rows = np.arange(len(samples))
    return method(entry).fit(TrainingSet(samples, rows % 2, rows), context), samples


def predict(entry, weights, samples, context):
    """As the harness does it: from saved weights, and with no pretrained file."""
    arrays = {name: value for name, value in weights.items() if isinstance(value, np.ndarray)}
    values = json.dumps({name: value for name, value in weights.items() if name not in arrays})
    saved = safetensors.numpy.load(safetensors.numpy.save(arrays)) | json.loads(values)
    return list(map(method(entry).predictor(saved, Context(context.settings)), samples))


def probabilities(predictions):
    return [getattr(prediction, "probability", prediction) for prediction in predictions]


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """A stand-in with the names and shapes of the hub's file."""
    path = tmp_path_factory.mktemp("pretrained") / "model.safetensors"
    safetensors.torch.save_file(timm.create_model("resnet18", zero_init_last=False).state_dict(), path)
    return {"resnet18": path}


def test_the_aggregator_follows_equations_1_to_6():
    aggregator = DualStream(2)
    aggregator.load_state_dict(
        {
            "instance_classifier.weight": torch.tensor([[1.0, 2.0]]),
            "query.weight": torch.tensor([[1.0, 0.0], [1.0, -1.0]]),
            "information.weight": torch.tensor([[2.0, 0.0], [1.0, 1.0]]),
            "bag_classifier.weight": torch.tensor([[1.0, -3.0]]),
        }
    )
    score, critical = aggregator(torch.tensor([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]]))
    # (1) The scores are 1, 4 and 3, so the second instance is critical.
    # (2) q = (1, 1), (0, -2), (1, 0) and v = (2, 1), (0, 2), (2, 2).
    # (3) The inner products with (0, -2) are -2, 4 and 0.
    u = np.array([math.exp(-2), math.exp(4), 1]) / (math.exp(-2) + math.exp(4) + 1)
    bag = (2 * u[0] + 2 * u[2], u[0] + 2 * u[1] + 2 * u[2])  # (4)
    assert critical == 1
    assert score.item() == pytest.approx((4 + bag[0] - 3 * bag[1]) / 2, abs=1e-6)  # (5) and (6)


def test_modality_attention_squeezes_and_excites():
    attention = ModalityAttention(2)
    attention.load_state_dict(
        {
            "excite.0.weight": torch.eye(2),
            "excite.0.bias": torch.zeros(2),
            "excite.2.weight": math.log(3) * torch.eye(2),
            "excite.2.bias": torch.zeros(2),
        }
    )
    features = torch.tensor([[[0.0, 1.0], [1.0, 2.0]], [[-1.0, -1.0], [-2.0, 0.0]]])  # means of 1 and -1
    assert attention(features).tolist() == pytest.approx([0.75, 0.5])


def test_slice_order_moves_the_critical_slice_and_nothing_else():
    torch.manual_seed(0)
    model = DualStreamMIL(2, settings("dual_stream_mil", size=32)).eval()
    bag = torch.randn(2, 5, 32, 32)
    order = [3, 0, 4, 2, 1]
    plain = model.score_bag(bag)
    shuffled = model.score_bag(bag[:, order])
    torch.testing.assert_close(shuffled.logit, plain.logit)
    torch.testing.assert_close(shuffled.modality_weights, plain.modality_weights)
    assert order[shuffled.critical_slice] == plain.critical_slice


def test_a_bag_scores_the_same_in_training_and_prediction():
    model = DualStreamMIL(2, settings("dual_stream_mil", size=32))
    bag = torch.randn(1, 2, 5, 32, 32)
    torch.testing.assert_close(model.train()(bag), model.eval()(bag))


@pytest.mark.parametrize(
    ("variant", "widths", "flattened"),
    [
        (None, [16, 32, 64, 128, 256], 1024),
        ("layers_3", [16, 32, 64], 4096),
        ("layers_7", [16, 32, 64, 128, 256, 512, 1024], 1024),
    ],
)
def test_the_extractor_has_the_published_shape(variant, widths, flattened):
    layers = DualStreamMIL(5, settings("dual_stream_mil", "paper", variant)).extractor
    assert [layer.out_channels for layer in layers if isinstance(layer, torch.nn.Conv2d)] == widths
    assert layers[-2].weight.shape == (128, flattened)


def test_each_resnet_branch_is_a_whole_pretrained_resnet18(pretrained):
    imagenet = safetensors.torch.load_file(pretrained["resnet18"])
    model = SliceResNet(2, settings("slice_resnet", "paper")["stages"])
    model.load_imagenet(imagenet)
    for branch in model.branches:
        state = branch.state_dict()
        assert set(imagenet) - set(state) == {"fc.weight", "fc.bias"}
        assert state["layer4.1.conv2.weight"].equal(imagenet["layer4.1.conv2.weight"])
        torch.testing.assert_close(state["conv1.weight"][:, 0], imagenet["conv1.weight"].sum(dim=1))


@pytest.mark.parametrize("size", [64, 40])
def test_a_resnet_branch_computes_what_timm_does(size):
    plain = timm.create_model("resnet18", in_chans=1, features_only=True, out_indices=[4], zero_init_last=False)
    (ours,) = SliceResNet(1, 4).branches
    slices = torch.randn(2, 1, size, size)
    ours.load_state_dict(plain.state_dict())
    torch.testing.assert_close(ours.eval()(slices), plain.eval()(slices), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("variant", "terms"), [(None, 1), ("late_fusion", 3), ("deep_supervision", 4)])
def test_each_fusion_supervises_its_own_classifiers(variant, terms):
    model = build_network(3, settings("multibranch_3dcnn", variant=variant))
    for parameter in model.parameters():
        torch.nn.init.zeros_(parameter)
    loss = model.loss(torch.randn(2, 3, 8, 8, 8), torch.tensor([0.0, 1.0]))
    assert loss.item() == pytest.approx(terms * math.log(2))


@pytest.mark.parametrize(
    ("entry", "variant"),
    [(entry, variant) for entry in ENTRIES for variant in (None, *MANIFESTS[entry].variants)],
)
def test_every_variant_takes_a_step_at_its_paper_architecture(entry, variant, pretrained):
    manifest = MANIFESTS[entry].resolve("paper", variant)
    changes = {"max_steps": 1, "batch_size": 2, "weight_decay": 0}
    context = Context(manifest.settings | changes, pretrained=pretrained)
    # Two branches show as much as five, in less than half the memory and time.
    names = manifest.images if entry == "dual_stream_mil" else manifest.images[:2]
    cases = [lesion(names=names, seed=seed) for seed in range(2)]
    stepped, samples = fit(entry, cases, context)
    still, _ = fit(entry, cases, Context(context.settings | {"learning_rate": 0}, pretrained=pretrained))

    # Adam's first step moves a weight by the learning rate, and must reach the first convolution.
    first = next(name for name in stepped if name != "images")
    assert np.abs(stepped[first] - still[first]).max() == pytest.approx(1e-4, rel=0.01)
    assert stepped["images"] == names
    assert all(0 < p < 1 for p in probabilities(predict(entry, stepped, samples, context)))


@pytest.mark.parametrize(("entry", "variant"), [*((entry, None) for entry in ENTRIES), (ENTRIES[0], "layers_7")])
def test_awkward_lesions_are_trained_on_and_predicted(entry, variant, pretrained):
    cases = [
        lesion(np.s_[5, 20, 20]),
        lesion(np.s_[5, 15:25, 15:25]),
        lesion(np.s_[:2, :6, -6:]),
        lesion(np.s_[:], spacing=(5.0, 5.0, 10.0)),
        lesion(np.s_[:], shape=(1, 3, 3)),
        lesion(np.s_[:], noise=0),
        lesion(noise=np.nan),
    ]
    context = Context(settings(entry, variant=variant, epochs=1), pretrained=pretrained)
    weights, samples = fit(entry, cases, context)
    assert all(0 < p < 1 for p in probabilities(predict(entry, weights, samples, context)))


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_interrupted_entry_resumes_to_the_same_weights(entry, pretrained, tmp_path, monkeypatch):
    def interrupt(done):
        if done == 0.5:
            raise InterruptedError

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "STEPS_BETWEEN_CHECKS", 1)
    cases = [lesion(seed=seed) for seed in range(3)]
    plain = Context(settings(entry, max_steps=4), pretrained=pretrained)
    with pytest.raises(InterruptedError):
        fit(entry, cases, replace(plain, checkpoint_dir=tmp_path, progress=interrupt))
    seen = []
    resumed, _ = fit(entry, cases, replace(plain, checkpoint_dir=tmp_path, progress=seen.append))
    assert seen[0] == 0.75
    np.testing.assert_equal(resumed, fit(entry, cases, plain)[0])


@pytest.mark.parametrize(
    ("entry", "changes"),
    [
        *((entry, {}) for entry in ENTRIES),
        ("dual_stream_mil", {"layers": 6}),
        ("multibranch_3dcnn", {"depth": 8}),
        ("slice_resnet", {"size": 32}),
    ],
)
def test_each_convolution_that_trains_in_half_precision_gets_the_right_gradient(entry, changes, pretrained):
    """oneDNN's are wrong on the smallest inputs, which the last two cases have."""
    seen = {}

    def note_input(layer, arguments):
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d) and torch.is_autocast_enabled("cpu"):
            seen[layer] = arguments[0].detach().float()

    context = Context(settings(entry, "paper", max_steps=1, batch_size=2, **changes), pretrained=pretrained)
    with torch.nn.modules.module.register_module_forward_pre_hook(note_input):
        fit(entry, [lesion(seed=seed) for seed in range(2)], context)
    assert bool(seen) == bool(device.half_precision("cpu") and changes in ({}, {"layers": 6}))
    for layer, layer_input in seen.items():
        gradients = []
        for precision in (None, torch.bfloat16):
            with device.computing_in(precision, "cpu"):
                gradients += torch.autograd.grad(layer(layer_input).float().square().sum(), layer.weight)
        assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("entry", ENTRIES)
def test_cuda_learns_and_predicts_as_the_processor_does(entry, pretrained):
    cases = [lesion(noise=10 + 90 * (seed % 2), seed=seed) for seed in range(8)]
    context = Context(settings(entry), device="cuda", pretrained=pretrained)
    weights, samples = fit(entry, cases, context)
    on_gpu = probabilities(map(method(entry).predictor(weights, context), samples))
    assert min(on_gpu[1::2]) > max(on_gpu[::2])
    assert on_gpu == pytest.approx(probabilities(predict(entry, weights, samples, context)), abs=0.02)


def test_the_explanation_names_the_images_and_places_the_critical_slice():
    context = Context(settings("dual_stream_mil", epochs=1))
    cases = [lesion(names=("pet", "mr_t1"), seed=seed) for seed in range(2)]
    weights, samples = fit("dual_stream_mil", cases, context)
    predictions = predict("dual_stream_mil", weights, samples, context)
    first, second = (prediction.explanation for prediction in predictions)
    assert first["slices"] == 3
    assert first["critical_slice_z_mm"] == [12, 15, 18][first["critical_slice"]]
    means = {
        name: (first["modality_weights"][name] + second["modality_weights"][name]) / 2
        for name in samples[0]
        if name != "z_mm"
    }
    assert json.loads(json.dumps(context.records["modality_weights"])) == pytest.approx(means, abs=1e-3)


def test_images_reach_the_branches_that_were_trained_on_them():
    sample = {"ct": np.full((1, 1, 1), 1.0), "mr_t2": np.full((1, 1, 1), 2.0)}
    assert stack([sample], ["mr_t2", "mr_t1"], Context({})).flatten().tolist() == [2, 1]
    with pytest.raises(ValueError, match="trained on mr_t2, but this lesion has ct, mr_t2"):
        stack([sample], ["mr_t2"], Context({}))


WITHOUT_SIMPLEITK = """
import importlib, json, sys
sys.modules["SimpleITK"] = None
import numpy as np
from harness.contract import Context, TrainingSet

rows = np.arange(2)
for entry, settings in json.loads(sys.argv[1]).items():
    method = importlib.import_module(f"zoo.{entry}.method")
    shape = (settings.get("depth", 1), settings["size"], settings["size"])
    samples = [{"ct": np.random.default_rng(row).normal(size=shape), "z_mm": np.zeros(1)} for row in rows]
    context = Context(settings, pretrained={"resnet18": sys.argv[2]})
    prediction = method.predictor(method.fit(TrainingSet(samples, rows, rows), context), context)(samples[0])
    print(getattr(prediction, "probability", prediction))
"""


@pytest.mark.thorough
def test_fit_and_predictor_need_no_simpleitk(pretrained):
    recipes = json.dumps({entry: settings(entry, max_steps=1) for entry in ENTRIES})
    command = [sys.executable, "-c", WITHOUT_SIMPLEITK, recipes, pretrained["resnet18"]]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ZOO.parent)
    assert done.returncode == 0, done.stderr
    assert [0 < float(line) < 1 for line in done.stdout.split()] == [True] * 3


def test_a_crop_is_the_tumour_and_its_margin_z_scored():
    sample = crops.tumour_slices(lesion(noise=0), CROP)
    # 10 mm of tumour in 30 mm: a ninth of the slice is bright.
    expected = np.full((3, 30, 30), -1 / math.sqrt(8))
    expected[:, 10:20, 10:20] = math.sqrt(8)
    np.testing.assert_allclose(sample["mr_t2"], expected, atol=2e-3)
    assert sample["z_mm"].tolist() == [12, 15, 18]


def test_too_many_slices_are_thinned_evenly():
    sample = crops.tumour_slices(lesion(np.s_[1:10, 15:25, 15:25]), CROP | {"max_slices": 3})
    assert sample["z_mm"].tolist() == [6, 15, 24]


def test_the_largest_slice_is_chosen():
    mask = np.zeros((5, 40, 40), np.uint8)
    mask[1:4, 18:22, 18:22] = mask[3, 15:25, 15:25] = 1
    sample = crops.largest_slice(Case({"pet": volume(mask)}, {"pet": volume(mask)}), CROP)
    assert np.count_nonzero(sample["pet"] > 0) == 100


def test_the_3d_crop_has_a_margin_above_and_below():
    column = crops.whole_lesion(lesion(noise=0), CROP | {"depth": 29})["mr_t2"][:, 15, 15]
    assert np.flatnonzero(column > column.max() / 2).tolist() == list(range(10, 19))


@pytest.mark.parametrize("own_mask", ["resampled", "elsewhere", "empty"])
def test_images_on_different_grids_show_the_same_tumour(own_mask):
    fine = lesion(np.s_[4:7, 14:26, 14:26], noise=0)
    coarse = sitk.BinShrink(fine.images["mr_t2"], (2, 2, 1))
    if own_mask == "elsewhere":
        coarse.SetOrigin((200, -50, 30))
    mask = coarse > (1000 if own_mask == "empty" else 50)
    sample = crops.tumour_slices(Case({**fine.images, "pet": coarse}, {**fine.masks, "pet": mask}), CROP)
    assert np.corrcoef(sample["mr_t2"].ravel(), sample["pet"].ravel())[0, 1] > 0.97


def test_the_hu_window_applies_to_ct_only():
    case = lesion(names=("ct", "mr_t2"), noise=0)
    bright = Case({name: image + 1000 for name, image in case.images.items()}, case.masks)
    sample = crops.largest_slice(bright, CROP)
    assert not sample["ct"].any()
    assert sample["mr_t2"].max() == pytest.approx(math.sqrt(8), abs=2e-3)
