"""How GPUs are handed out. The driver is a script and torch a stand-in, so no GPU is needed or used."""

import json
from pathlib import Path

import pytest

import harness
from harness import events
from harness.commands.doctor import findings
from harness.execution.gpu_pool import GpuPool
from harness.execution.gpus import DriverFailure, Gpu, gpu_advice, visible_gpus, why_unfit
from tests.execution.stand_in_gpu import install_driver, install_nvidia_smi, install_torch
from tests.helpers import cli, clinical_cohort, write_entry

MANIFEST = 'needs = ["clinical"]\ngpu = true\ncpu_seconds_per_lesion = 600\ngpu_memory_gb = 4'
# Each fit waits for the other, or until it is clear that none will come.
MEETS = """
import os, pathlib, time
def fit(train, context):
    folder, deadline = pathlib.Path({folder!r}), time.monotonic() + {patience}
    marker = folder / str(os.getpid())
    marker.touch()
    while len(list(folder.glob("[0-9]*"))) < 2 and time.monotonic() < deadline and not (folder / "failed").exists():
        time.sleep(0.02)
    company = len(list(folder.glob("[0-9]*"))) > 1
    if company and {greedy}:
        (folder / "failed").touch()
        time.sleep(0.3)
        marker.unlink()
        raise RuntimeError("CUDA error: out of memory")
    if not company:
        marker.unlink()
    context.record("gpu", [os.environ["CUDA_VISIBLE_DEVICES"], company])
    return {{}}
def predictor(weights, context):
    return lambda sample: 0.5
"""


def run(patience=60, greedy=False):
    """The entry's row, and for each fold its GPU and whether the other fold ran at the same time."""
    folder = Path("met").absolute()
    folder.mkdir()
    entry = write_entry("net", MEETS.format(folder=str(folder), patience=patience, greedy=greedy), MANIFEST)
    (row,) = harness.run(entry, benchmark=clinical_cohort("."), out="run", jobs=2, time_limit=2)["entries"]
    folds = json.loads(Path("run/entries/net/entry.json").read_text())["fold_records"]
    return row, sorted(tuple(fold["gpu"]) for fold in folds)


def run_with_transcript():
    """As `run`, and then the text of all events, progress included."""
    received = []
    with events.listening(received.append):
        row, folds = run()
    return row, folds, " ".join(str(event) for event in received)


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        ({"gpus": 2}, [("GPU-a", True), ("GPU-b", True)]),
        ({"gpus": 2, "free_mb": [1500, 80_000]}, [("GPU-b", True)] * 2),
        ({"free_mb": 8192}, [("GPU-a", True)] * 2),
        ({"free_mb": 8191}, [("GPU-a", False)] * 2),
        ({"free_mb": 1000}, [("GPU-a", False)] * 2),
        ({"mode": "Exclusive_Process"}, [("GPU-a", False)] * 2),
    ],
)
def test_jobs_share_a_gpu_while_its_free_memory_holds_them(driver, expected, monkeypatch):
    install_driver(monkeypatch, **driver)
    install_torch(monkeypatch)
    row, folds = run(patience=60 if expected[0][1] else 0.5)
    assert folds == expected
    assert (row["device"], row["processor"], row["gpu_memory_mb"]) == ("cuda", "A stand-in", 300)
    assert "A stand-in, 300 MB of its memory" in Path("run/leaderboard.md").read_text()


def test_a_job_that_runs_out_of_memory_on_a_shared_gpu_is_tried_again_alone(monkeypatch, messages):
    install_driver(monkeypatch)
    install_torch(monkeypatch)
    assert run(greedy=True)[1] == [("GPU-a", False)] * 2
    assert " ".join(messages).count("Each now gets a GPU alone") == 1


def test_a_job_that_cannot_use_its_gpu_fails_and_never_falls_back(monkeypatch):
    install_driver(monkeypatch)
    install_torch(monkeypatch, works=False)
    monkeypatch.setattr("harness.execution.processes.local.gpu_problem", lambda: None)
    row, _ = run()
    assert row["status"] == "failed"
    log = Path("run/entries/net/log.txt").read_text()
    assert all(part in log for part in ("(CUDA version: 13.0)", "driver 580", "--cuda 12"))
    assert not list(Path(".mvi-zoo-cache").glob("fit/*/.contents.json"))


def test_without_a_usable_gpu_the_paper_budget_says_so_up_front_and_so_does_doctor(monkeypatch):
    install_driver(monkeypatch, driver="535.54.03")
    install_torch(monkeypatch, works=False)
    row, folds, transcript = run_with_transcript()
    doctor = cli("doctor").stdout
    for part in ("torch cannot use this machine's GPU", "driver 580", "likely to take about", "--budget quick"):
        assert transcript.index(part) < transcript.index("Preparing samples")
    assert (row["budget"], row["device"], folds) == ("paper", "cpu", [("", True)] * 2)
    assert "A stand-in, driver 535" in doctor and "driver 580 or later" in doctor and "--cuda 12" in doctor


@pytest.mark.parametrize(
    ("allowed", "ids"),
    [("1", ["GPU-b"]), ("1,0", ["GPU-b", "GPU-a"]), ("GPU-a", ["GPU-a"]), ("MIG-7", ["MIG-7"]), ("", []), ("-1", [])],
)
def test_a_gpu_is_known_by_its_uuid(allowed, ids, monkeypatch):
    install_driver(monkeypatch, gpus=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert [gpu.id for gpu in visible_gpus()] == ids


@pytest.mark.parametrize(
    ("driver", "capability", "fit"),
    [
        ("580.65.06", "7.5", [12, 13]),
        ("579.1", "9.0", [12]),
        ("580.1", "6.1", [12]),
        ("470.57.02", None, []),
        ("580.1", "10.0", [13]),
        ("570.1", "12.0", []),
    ],
)
def test_each_cuda_needs_its_driver_and_card(driver, capability, fit, monkeypatch):
    install_driver(monkeypatch, driver=driver, capability=capability)
    (gpu,) = visible_gpus()
    assert [cuda for cuda in (12, 13) if not gpu.unfit_for(cuda)] == fit


@pytest.mark.parametrize(
    ("capability", "named"), [("3.7", []), ("6.1", [12]), ("9.0", [12, 13]), ("10.0", [13]), ("12.0", [13])]
)
def test_the_advice_names_only_a_torch_that_runs_on_the_card(capability, named, monkeypatch):
    install_driver(monkeypatch, driver="570.86.10", capability=capability)
    for text in (gpu_advice(), why_unfit(visible_gpus(), {"nvidia-cudnn-cu13": "9.24"})):
        assert [cuda for cuda in (12, 13) if f"--cuda {cuda}" in text] == named
        assert ("2.7.1" in text) == (12 in named)


@pytest.mark.parametrize(("runtime", "is_refused"), [("12.6.77", True), ("12.8.90", False)])
def test_a_blackwell_card_needs_cuda_12_8_or_later(runtime, is_refused):
    libraries = {"nvidia_cudnn_cu12": "9.5", "nvidia_cuda_runtime_cu12": runtime}
    assert bool(why_unfit([Gpu("GPU-a", driver=580, capability=12.0)], libraries)) == is_refused


def test_a_job_waits_for_the_card_that_has_room():
    full = Gpu("full", free_gb=1.5, is_shareable=True)
    roomy = Gpu("roomy", free_gb=80, is_shareable=True)
    pool = GpuPool([full, roomy])
    assert pool.with_room(100) == roomy
    for job in range(2):
        assert pool.with_room(40) == roomy
        pool.take(roomy, job, 40)
    assert pool.with_room(40) is None
    assert pool.with_room(1) == full
    pool.release(0)
    assert (pool.with_room(4), pool.with_room(4, alone=True)) == (roomy, None)


MISMATCH = "echo Failed to initialize NVML: Driver/library version mismatch; exit 18"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (MISMATCH, "version mismatch"),
        ("exit 9", "exit code 9"),
        ("true", "lists no GPU"),
        ("exec sleep 60", "no answer"),
    ],
)
def test_a_failing_nvidia_smi_is_not_taken_for_a_machine_without_a_gpu(script, reason, monkeypatch):
    install_nvidia_smi(monkeypatch, script)
    if reason == "no answer":
        monkeypatch.setattr("harness.execution.gpus.TIMEOUT_S", 0.1)
    with pytest.raises(DriverFailure, match=reason):
        visible_gpus()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert visible_gpus() == ()


def test_a_run_and_doctor_say_that_nvidia_smi_fails(monkeypatch):
    install_nvidia_smi(monkeypatch, MISMATCH)
    row, _, transcript = run_with_transcript()
    assert row["device"] == "cpu"
    places = [transcript.index(part) for part in ("version mismatch", "train on the processor", "Preparing samples")]
    assert places == sorted(places)
    assert "version mismatch" in dict(findings())["GPU"]


UNREPEATABLE = """
import os
def fit(train, context):
    return {{"noise": int.from_bytes(os.urandom(4)) / 2**32 / 100 if context.device in {devices} else 0.0}}
def predictor(weights, context):
    return lambda sample: 0.5 + weights["noise"]
"""


@pytest.mark.thorough
@pytest.mark.parametrize(("devices", "repeats"), [(["cuda"], True), (["cuda", "cpu"], False)])
def test_verify_allows_for_a_gpus_noise_but_not_for_a_forgotten_seed(devices, repeats, monkeypatch):
    install_driver(monkeypatch)
    install_torch(monkeypatch)
    entry = write_entry("net", UNREPEATABLE.format(devices=devices), MANIFEST)
    passed = {check.name: check.passed for check in harness.verify(entry)}
    assert (passed["determinism"], passed["weight round trip"], passed["runs on the GPU"]) == (repeats, True, True)


READS_TF32 = """
import os
def fit(train, context):
    return {}
def predictor(weights, context):
    assert (context.device, os.environ["NVIDIA_TF32_OVERRIDE"]) == ("cuda", "0")
    return lambda sample: 0.5
"""


def test_tf32_is_off_in_a_job_whatever_the_users_environment_says(monkeypatch):
    install_driver(monkeypatch)
    install_torch(monkeypatch)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    results = harness.run(write_entry("net", READS_TF32, MANIFEST), benchmark=clinical_cohort("."), out="run")
    assert results["entries"][0]["status"] == "ok"
