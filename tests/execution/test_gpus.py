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
    monkeypatch.setattr("harness.execution.local.gpu_problem", lambda: None)
    harness.run(entry, benchmark=clinical_cohort("."), out="run", jobs=2, time_limit=2)
    assert gpus_used() == ["GPU-none-a", "GPU-none-b"]


def test_without_a_usable_gpu_the_paper_budget_says_so_up_front(entry, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-none-a")
    (row,) = harness.run(entry, benchmark=clinical_cohort("."), out="run", jobs=2, time_limit=2)["entries"]
    said = capsys.readouterr().err
    for part in ("torch cannot use this machine's GPU", "likely to take about", "--budget quick"):
        assert said.index(part) < said.index("Preparing samples")
    assert (row["budget"], row["device"], gpus_used()) == ("paper", "cpu", ["", ""])
