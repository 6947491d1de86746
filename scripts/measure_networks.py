"""Times the networks at the paper budget beside release 0.1.0, on a GPU where there is one. Run: make speed-networks

Both versions start with an empty cache and take the same steps. The figures are for docs/performance.md.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from safetensors.torch import save_file

from harness.contract import Context
from harness.entries import select_entries
from zoo.common.networks import to_weights
from zoo.mvi_mind import method, networks, segmentation
from zoo.mvi_mind.slices import Intensity, SliceFile

ROOT = Path(__file__).resolve().parents[1]
ENTRIES = ("dual_stream_mil", "multibranch_3dcnn", "slice_resnet")
HAS_GPU = torch.cuda.is_available()
SLICE_SHAPE = (512, 512)
FULL_SEGMENTER_STEPS = 100_000
"""The length of a full training. Its time is estimated from the few steps that are timed."""
SECONDS_PER_HOUR = 3600


class TimedRun(NamedTuple):
    """A whole `run` command: its time from start to leaderboard, and the rows of its results.json."""

    seconds: float
    row_by_entry: dict[str, Any]


class ProgressReport(NamedTuple):
    """The number of steps that a training had taken, and the clock's time at that moment."""

    steps: float
    clock_seconds: float


def time_run(project: Path, epochs: int, options: list[str], hub_variables: dict[str, str]) -> TimedRun:
    """Times `run` on the `ENTRIES`, in an empty folder. `project` is the copy of the project whose code is used."""
    import_paths = [str(project.resolve())]
    if inherited := os.environ.get("PYTHONPATH"):
        import_paths.append(inherited)
    environment = os.environ | hub_variables | {"PYTHONPATH": os.pathsep.join(import_paths), "MVI_ZOO_REPORT": "0"}

    with tempfile.TemporaryDirectory() as scratch:
        entries = [_copy_entry(project / "zoo" / name, Path(scratch, "entries", name), epochs) for name in ENTRIES]
        command = [sys.executable, "-m", "harness", "run", *entries, "--budget=paper", "--backend=local", "--out=run"]
        started = time.perf_counter()
        subprocess.run(command + options, cwd=scratch, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        results = json.loads(Path(scratch, "run", "results.json").read_text())
    return TimedRun(seconds, {row["name"]: row for row in results["entries"]})


def _copy_entry(source: Path, target: Path, epochs: int) -> str:
    """Copies an entry's folder, and puts this number of epochs in place of the paper budget's 100."""
    shutil.copytree(source, target)
    manifest = target / "entry.toml"
    manifest.write_text(manifest.read_text().replace("epochs = 100", f"epochs = {epochs}"))
    return str(target)


def cache_untrained_resnet(hub_cache: Path) -> None:
    """Saves random weights where `slice_resnet` looks for its pretrained ones, so that nothing is downloaded."""
    (entry,) = select_entries(["slice_resnet"])
    pretrained = entry.base_manifest.pretrained["resnet18"]
    assert pretrained.repo and pretrained.file, "these weights come from the hub"
    folder = hub_cache / f"models--{pretrained.repo.replace('/', '--')}" / "snapshots" / str(pretrained.revision)
    folder.mkdir(parents=True)
    save_file(timm.create_model("resnet18").state_dict(), folder / pretrained.file)


def print_comparison(earlier: TimedRun, current: TimedRun) -> None:
    speedup = earlier.seconds / current.seconds
    print(f"From start to leaderboard: {earlier.seconds:.0f} s, now {current.seconds:.0f} s ({speedup:.2f}×)")
    for name in ENTRIES:
        earlier_row = earlier.row_by_entry[name]
        current_row = current.row_by_entry[name]
        earlier_seconds = earlier_row["train_seconds_per_fold"]
        current_seconds = current_row["train_seconds_per_fold"]
        speedup = earlier_seconds / current_seconds
        print(
            f"{name}: {earlier_seconds:.1f} s a fold, now {current_seconds:.1f} s ({speedup:.2f}×); "
            f"AUC {earlier_row['auc']:.3f}, now {current_row['auc']:.3f}; GPU MB: {current_row['gpu_memory_mb']}"
        )


def mvi_mind_context() -> Context:
    """Makes a context with the paper's settings, but without pretrained weights: random ones take the same time."""
    (entry,) = select_entries(["mvi_mind"])
    settings = entry.manifest("paper").settings | {"segmenter_pretrained": False}
    return Context(settings, device="cuda" if HAS_GPU else "cpu", threads=torch.get_num_threads())


def time_mvi_mind_prediction(context: Context, slices: int) -> None:
    """Prints how long untrained networks take to predict a scan of this many slices, in 32 and in 16 bits."""
    weights: dict[str, Any] = {
        **to_weights(networks.build_segmenter(context.settings), "segmenter."),
        **to_weights(networks.build_classifier(context.settings), "classifier."),
        "intensity": [0.5, 0.1],
    }
    volume = np.random.default_rng(0).random((slices, *SLICE_SHAPE)).astype(np.float16)
    warm_up_volume = volume if HAS_GPU else volume[:1]
    for bits, half_precision in ((32, False), (16, True)):
        predict = method.predictor(weights | {"half_precision": half_precision}, context)
        predict({"volume": warm_up_volume})
        started = time.perf_counter()
        predict({"volume": volume})
        print(f"mvi_mind, {slices} slices, {bits} bits: {time.perf_counter() - started:.2f} s")


def time_mvi_mind_training(context: Context, steps: int) -> None:
    """Trains the segmenter for a few steps, and prints how long the whole training would take."""
    reports: list[ProgressReport] = []

    def record_progress(share_done: float) -> None:
        reports.append(ProgressReport(share_done * steps, time.perf_counter()))

    context = replace(context, settings={**context.settings, "segmenter_steps": steps}, progress=record_progress)
    image_and_mask_shape = (2, *SLICE_SHAPE)
    with tempfile.TemporaryFile() as file:
        slices = SliceFile(file, image_and_mask_shape)
        slices.append(torch.rand(16, *image_and_mask_shape), scan=0)
        segmentation.train_segmenter(slices, Intensity(mean=0.5, sd=0.3), context, progress_span=(0, 1))

    first = reports[0]
    last = reports[-2]  # The very last report comes after the training loop.
    timed_steps = last.steps - first.steps
    seconds_per_step = (last.clock_seconds - first.clock_seconds) / timed_steps
    hours = FULL_SEGMENTER_STEPS * seconds_per_step / SECONDS_PER_HOUR
    print(f"mvi_mind, {FULL_SEGMENTER_STEPS:,} segmenter steps, from {timed_steps:.0f} timed ones: {hours:.1f} hours")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a copy of the project at the earlier commit")
    parser.add_argument("--benchmark", default="phantom", help="an absolute path, or a built-in name")
    parser.add_argument("--data", type=Path, help="the folder that holds the benchmark's table")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--segmenter-steps", type=int, default=200 if HAS_GPU else 0, help="0 skips this training")
    parser.add_argument("--slices", type=int, default=40, help="in the scan that mvi_mind predicts")
    parser.add_argument("--offline", action="store_true", help="start slice_resnet from random weights")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    print(torch.cuda.get_device_name() if HAS_GPU else "No GPU: these are the processor's times.")
    options = [f"--benchmark={arguments.benchmark}"]
    if arguments.data:
        options.append(f"--data={arguments.data.resolve()}")

    with tempfile.TemporaryDirectory() as hub_cache:
        hub_variables = {}
        if arguments.offline:
            cache_untrained_resnet(Path(hub_cache))
            hub_variables["HF_HUB_CACHE"] = hub_cache
        earlier = time_run(arguments.earlier, arguments.epochs, options, hub_variables)
        current = time_run(ROOT, arguments.epochs, options, hub_variables)
    print_comparison(earlier, current)

    context = mvi_mind_context()
    time_mvi_mind_prediction(context, arguments.slices)
    if arguments.segmenter_steps:
        time_mvi_mind_training(context, arguments.segmenter_steps)


if __name__ == "__main__":
    main()
