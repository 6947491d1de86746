import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import SimpleITK as sitk
import timm
import torch
from safetensors.numpy import load, save

import harness
from harness.config import load_toml
from harness.contract import Case, Context, TrainingSet
from harness.contract.manifest import Manifest
from zoo.common.training import TrainingError
from zoo.mvi_mind import classification, method, networks, segmentation
from zoo.mvi_mind.slices import Intensity, SliceFile, choose_slices, store_training_slices

MANIFEST = load_toml(Path(method.__file__).with_name("entry.toml"), Manifest)
TINY = {"size": 32, "segmenter_steps": 80, "classifier_steps": 100, "classifier_batch": 16}


def context_for(budget, variant=None, **changes):
    return Context(MANIFEST.resolve(budget, variant).settings | changes)


def scan(label, corner=(8, 8), depth=5, slices=slice(1, 4)):
    """A square lesion, brighter when positive, and its mask."""
    mask = np.zeros((depth, 36, 40), bool)
    mask[slices, corner[0] : corner[0] + 16, corner[1] : corner[1] + 16] = True
    volume = np.random.default_rng(corner).normal(0.3 + mask * (0.3 + 0.2 * label), 0.02)
    return {"volume": volume.astype(np.float16)}, mask


def cohort(patients=60):
    labels = np.arange(patients) % 2
    corners = np.random.default_rng(0).integers(0, 21, (patients, 2))
    samples, masks = zip(*map(scan, labels, corners), strict=True)
    partial_masks = [mask if index < 50 else None for index, mask in enumerate(masks)]
    return TrainingSet(samples, labels, np.arange(patients), partial_masks)


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture(scope="module")
def weights():
    fitted = dict(method.fit(cohort(), context_for("quick", **TINY)))
    return {name: fitted.pop(name) for name in ("intensity", "half_precision")} | {**load(save(fitted))}


@pytest.fixture(scope="module")
def predict(weights):
    return method.predictor(weights, context_for("quick", **TINY))


def test_it_segments_and_classifies_new_scans(predict):
    negative, _ = scan(0, (5, 13))
    positive, mask = scan(1, (5, 13))
    prediction = predict(positive)
    assert dice(prediction.mask, mask) > 0.8
    assert prediction.probability > 0.5 > predict(negative).probability
    assert prediction.explanation["slices_classified"] == 3
    assert not prediction.flags


def test_a_trimmed_scan_is_segmented_only_on_its_slices(predict):
    sample, mask = scan(1)
    prediction = predict(sample | {"slices": np.array([2, 3])})
    assert prediction.mask.any(axis=(1, 2)).tolist() == [False, False, True, True, False]
    assert dice(prediction.mask[2:], mask[2:]) > 0.8
    assert prediction.explanation["deciding_slice"] in (2, 3)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_half_precision_finds_the_same_lesion(device, weights, predict):
    sample = scan(1)[0]
    context = replace(context_for("quick", **TINY), device=device)
    half = method.predictor(weights | {"half_precision": True}, context)(sample)
    exact = predict(sample)
    assert dice(half.mask, exact.mask) > 0.98
    assert half.probability == pytest.approx(exact.probability, abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_both_stages_train_on_cuda(predict):
    context = replace(context_for("quick", **TINY), device="cuda")
    sample, mask = scan(1, (5, 13))
    prediction = method.predictor(method.fit(cohort(), context), context)(sample)
    assert dice(prediction.mask, mask) > 0.8 and prediction.probability > 0.5


def test_the_segmenter_learns_from_every_phase_with_its_own_mask(tmp_path):
    first, mask = scan(0)
    second, moved = scan(1, (15, 20), depth=7)
    train = TrainingSet(
        [first | {"ct_portal": second["volume"]}], np.zeros(1), np.zeros(1), [mask], {"ct_portal": [moved]}
    )
    with (tmp_path / "slices").open("w+b") as file:
        slices = SliceFile(file, (2, 32, 32))
        store_training_slices(train, slices, size=32, limit=0)
        pairs = torch.stack([slices.read(row) for row in range(len(slices))])
    inside = [pair[0][pair[1] == 1].mean().item() for pair in pairs if pair[1].any()]
    assert inside == pytest.approx([0.6] * 3 + [0.8] * 3, abs=0.01)


def test_the_highest_slice_decides(predict):
    sample, _ = scan(0)
    sample["volume"][3] = scan(1)[0]["volume"][3]
    prediction = predict(sample)
    assert prediction.explanation["deciding_slice"] == 3
    alone = predict({"volume": sample["volume"][3:4]})
    assert prediction.probability == pytest.approx(alone.probability, abs=1e-5)


@pytest.mark.parametrize(
    "where",
    [{"depth": 1, "slices": slice(1)}, {"corner": (20, 0), "slices": slice(2)}],
    ids=["one slice", "at the edge"],
)
def test_awkward_lesions_are_found(predict, where):
    sample, mask = scan(1, **where)
    prediction = predict(sample)
    assert dice(prediction.mask, mask) > 0.7
    assert prediction.probability > 0.5


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 5), (3, 200, 90)])
def test_the_mask_has_the_shape_of_the_volume(predict, shape):
    prediction = predict({"volume": np.full(shape, 0.8, np.float16)})
    assert (prediction.mask.shape, prediction.mask.dtype) == (shape, bool)
    assert 0 <= prediction.probability <= 1


def test_an_empty_segmentation_is_flagged_and_uses_the_likeliest_slice(weights):
    bias = {"segmenter.segmentation_head.0.bias": np.array([15, -15], np.float32)}
    sample, _ = scan(1, slices=slice(3, 4))
    prediction = method.predictor(weights | bias, context_for("quick", **TINY))(sample)
    assert not prediction.mask.any()
    assert prediction.flags == ("nothing segmented",)
    assert prediction.explanation == {"deciding_slice": 3, "slices_classified": 1}
    assert 0 < prediction.probability < 1


def test_a_segmenter_that_overflows_is_not_taken_for_one_that_finds_nothing(weights):
    huge = {name: np.full_like(w, 1e30) for name, w in weights.items() if re.fullmatch(r"segmenter.*weight", name)}
    with pytest.raises(TrainingError, match="segmenter's output is NaN"):
        method.predictor(weights | huge, context_for("quick", **TINY))(scan(1)[0])


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.common.training.STEPS_BETWEEN_CHECKS", 1)
    context = context_for("quick", size=32, segmenter_steps=2, classifier_steps=2)

    def interrupt(done):
        if done > method.SEGMENTER_SHARE:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        method.fit(cohort(4), replace(context, checkpoint_dir=tmp_path, progress=interrupt))
    assert [path.name for path in tmp_path.iterdir()] == ["segmenter.safetensors"]
    resumed = method.fit(cohort(4), replace(context, checkpoint_dir=tmp_path))
    np.testing.assert_equal(resumed, method.fit(cohort(4), context))


@pytest.mark.parametrize(
    ("name", "voxels", "expected"),
    [
        ("ct_portal", [-2000, -1000, -300, 400, 3000, np.nan], [0, 0, 0.5, 1, 1, 0]),
        ("mr_t1", [0] * 100 + [2000] + [4000] * 100 + [1e6], [0] * 100 + [0.5] + [1] * 101),
        ("pet", [0] * 999 + [7], [0] * 999 + [1]),
        ("mr_t2", [5, 5], [0, 0]),
    ],
)
def test_only_ct_is_windowed(name, voxels, expected):
    case = Case(images={name: sitk.GetImageFromArray(np.array([[voxels]], np.float32))})
    assert method.prepare(case, context_for("paper"))["volume"].tolist() == [[expected]]


def test_a_quota_spreads_over_the_mask_and_keeps_empty_slices():
    in_mask = (np.arange(60) >= 10) & (np.arange(60) < 30)
    chosen = choose_slices(in_mask, 6, np.random.default_rng(0))
    assert chosen[in_mask[chosen]].tolist() == [12, 17, 22, 27]
    assert len(chosen) == 6
    everything = choose_slices(in_mask, None, np.random.default_rng(0))
    assert (in_mask[everything].sum(), len(set(everything))) == (20, 30)


@pytest.fixture
def first_layer(monkeypatch):
    """The first parameter of the next network to be built, before training."""
    before = []
    for module, name in [(segmentation, "build_segmenter"), (classification, "build_classifier")]:

        def build(settings, name=name):
            model = getattr(networks, name)(settings)
            before.append(next(model.parameters()).detach().clone())
            return model

        monkeypatch.setattr(module, name, build)
    return before


@pytest.mark.parametrize(
    ("variant", "count"),
    # The first two are the paper's. Swin's windows, and so its position tables, shrink with the slice.
    [(None, 84_596_418), ("unet", 13_404_354), ("swin", 119_952_570), ("deeplab", 45_779_506)],
)
def test_paper_segmenters_have_their_size_and_take_a_step(variant, count, first_layer, tmp_path):
    context = context_for("paper", variant, size=64, segmenter_steps=1, segmenter_pretrained=False)
    with (tmp_path / "slices").open("w+b") as file:
        slices = SliceFile(file, (2, 64, 64))
        slices.append(torch.rand(2, 2, 64, 64), scan=0)
        model = segmentation.train_segmenter(slices, Intensity(0.5, 0.3), context, (0, 1))
    # The paper's figures include batch-norm means and variances.
    assert sum(tensor.numel() for tensor in model.state_dict().values() if tensor.is_floating_point()) == count
    assert 0 < (next(model.parameters()) - first_layer[0]).abs().max() < np.inf


@pytest.mark.parametrize(("variant", "size"), [(None, 512), ("resnet34", 64), ("inception_v3", 64)])
def test_paper_classifiers_take_a_step(variant, size, first_layer, tmp_path):
    changes = {"size": size, "classifier_steps": 1, "classifier_batch": 2, "classifier_pretrained": False}
    with (tmp_path / "regions").open("w+b") as file:
        regions = SliceFile(file, (1, size, size))
        for number in range(4):
            regions.append(torch.rand(1, size, size), number)
        context = context_for("paper", variant, **changes)
        model = classification.train_classifier(regions, cohort(4), context, (0, 1))
    # Adam's first step moves each weight by the learning rate.
    assert (next(model.parameters()) - first_layer[0]).abs().max().item() == pytest.approx(1e-6, rel=0.1)


def test_the_other_variants_change_only_the_phase():
    assert set(MANIFEST.variants) == {
        "swin",
        "deeplab",
        "unet",
        "resnet34",
        "inception_v3",
        "portal",
        "delayed",
        "trimmed",
        "three_phases",
    }
    for phase in ("portal", "delayed"):
        assert MANIFEST.resolve("paper", phase) == MANIFEST.resolve("paper").model_copy(
            update={"images": [f"ct_{phase}"]}
        )


@pytest.mark.parametrize("variant", [None, *MANIFEST.variants])
def test_paper_lists_the_pretrained_files_it_uses_and_quick_needs_none(variant):
    for budget in ("paper", "quick"):
        manifest = MANIFEST.resolve(budget, variant)
        used = {stage for stage in ("segmenter", "classifier") if manifest.settings[f"{stage}_pretrained"]}
        assert used == set(manifest.pretrained)
        assert bool(used) == (budget == "paper" and variant != "unet")


def test_missing_pretrained_weights_are_an_error():
    with pytest.raises(FileNotFoundError, match="never starts from random weights"):
        method.fit(cohort(4), context_for("quick", segmenter_pretrained=True))


def imagenet_mit():
    return smp.encoders.get_encoder("mit_b0").state_dict() | {"head.weight": torch.zeros(1000, 256)}


def imagenet_swin():
    return timm.create_model("swin_tiny_patch4_window7_224", embed_dim=24).state_dict()


def imagenet_resnet():
    return timm.create_model("resnet18").state_dict()


@pytest.mark.parametrize(
    ("variant", "source", "build", "load_into"),
    [
        (None, imagenet_mit, networks.build_segmenter, networks.load_encoder),
        ("swin", imagenet_swin, networks.build_segmenter, networks.load_encoder),
        ("deeplab", imagenet_resnet, networks.build_segmenter, networks.load_encoder),
        (None, imagenet_resnet, networks.build_classifier, networks.load_backbone),
    ],
)
def test_pretrained_weights_load_whole_or_not_at_all(variant, source, build, load_into):
    state = source()
    model = build(context_for("quick", variant, size=512, classifier="resnet18").settings)
    load_into(model, dict(state))
    first = next(iter(state))
    assert torch.equal(next(model.parameters()), state.pop(first))
    with pytest.raises(RuntimeError, match="Missing key"):
        load_into(model, state)


WITHOUT_SIMPLEITK = """
import sys
sys.modules["SimpleITK"] = None

import tomllib
import numpy as np
from harness.contract import Context, TrainingSet
from zoo.mvi_mind import method

with open("zoo/mvi_mind/entry.toml", "rb") as file:
    entry = tomllib.load(file)
one_step = {"segmenter_steps": 1, "classifier_steps": 1}
context = Context(entry["settings"] | entry["budget"]["quick"] | one_step)
volumes = np.random.default_rng(0).random((4, 2, 9, 7))
samples = [{"volume": volume} for volume in volumes]
weights = method.fit(TrainingSet(samples, np.arange(4) % 2, np.arange(4), volumes > 0.5), context)
print(method.predictor(weights, context)(samples[0]).mask.shape)
"""


@pytest.mark.thorough
def test_fit_and_predictor_run_without_simpleitk():
    root = Path(method.__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", WITHOUT_SIMPLEITK], cwd=root, capture_output=True, text=True)
    assert done.stdout.strip() == "(2, 9, 7)", done.stderr


@pytest.mark.slow
def test_the_segmenter_finds_held_out_phantom_lesions(tmp_path):
    results = harness.run(["mvi_mind"], benchmark="phantom", out=tmp_path)
    entry = next(entry for entry in results["entries"] if entry["name"] == "mvi_mind")
    assert entry["status"] == "ok", entry["reason"]
    assert entry["segmentation"]["dice_foreground"] >= 0.7
