"""How GPUs are handed out. The driver is a script, so no GPU is needed or used."""

import json
import os
from pathlib import Path

import pytest

import harness
from tests.helpers import clinical_cohort, write_entry

MANIFEST = 'needs = ["clinical"]\ngpu = true\ncpu_seconds_per_lesion = 600'
# Each fit waits for the other, so the two certainly overlap.
MEETS = """
import os, pathlib, time
def fit(train, context):
    context.record("gpu", os.environ["CUDA_VISIBLE_DEVICES"])
    folder = pathlib.Path({folder!r})
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.05)
    return {{}}
def predictor(weights, context):
    return lambda sample: 0.5
"""
STAND_IN_TORCH = """
from types import SimpleNamespace
cuda = SimpleNamespace(is_available=lambda: {works}, get_device_name=lambda: "a stand-in")
version, manual_seed = SimpleNamespace(cuda="13.0"), print
"""


def give_jobs_a_gpu(monkeypatch, works):
    Path("site-packages").mkdir()
    Path("site-packages/torch.py").write_text(STAND_IN_TORCH.format(works=works))
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
    monkeypatch.setattr("harness.execution.local.gpu_problem", lambda: None)


@pytest.fixture
def entry(tmp_path, monkeypatch):
    driver = tmp_path / "bin" / "nvidia-smi"
    driver.parent.mkdir()
    driver.write_text("#!/bin/sh\necho GPU-none-a\necho GPU-none-b\n")
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", f"{driver.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    Path("met").mkdir()
    return write_entry("net", MEETS.format(folder=str(tmp_path / "met")), MANIFEST)


def gpus_used():
    return sorted(fold["gpu"] for fold in json.loads(Path("run/entries/net/entry.json").read_text())["fold_records"])


def test_each_job_gets_a_gpu_of_its_own(entry, monkeypatch):
    give_jobs_a_gpu(monkeypatch, works=True)
    harness.run(entry, benchmark=clinical_cohort("."), out="run", jobs=2, time_limit=2)
    assert gpus_used() == ["GPU-none-a", "GPU-none-b"]


def test_a_job_that_cannot_use_its_gpu_fails_and_never_falls_back(entry, monkeypatch):
    give_jobs_a_gpu(monkeypatch, works=False)
    (row,) = harness.run(entry, benchmark=clinical_cohort("."), out="run", jobs=2, time_limit=2)["entries"]
    assert row["status"] == "failed" and "(CUDA version: 13.0)" in row["reason"] and "driver 580" in row["reason"]
    assert not list(Path(".mvi-zoo-cache").glob("fit/*/result.json"))


def test_without_a_usable_gpu_the_paper_budget_says_so_up_front(entry, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-none-a")
    (row,) = harness.run(entry, benchmark=clinical_cohort("."), out="run", jobs=2, time_limit=2)["entries"]
    said = capsys.readouterr().err
    for part in ("torch cannot use this machine's GPU", "likely to take about", "--budget quick"):
        assert said.index(part) < said.index("Preparing samples")
    assert (row["budget"], row["device"], gpus_used()) == ("paper", "cpu", ["", ""])
