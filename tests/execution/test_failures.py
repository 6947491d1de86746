"""An entry fails alone, and an interrupted run loses only the jobs in flight."""

import json
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import harness
from tests.helpers import COMMAND, MEAN_DIFFERENCE, cli, clinical_cohort, heed_ctrl_c, read_rows, write_entry

FIT = "import os, sys, time, ctypes\ndef fit(train, context):\n    {}\ndef predictor(w, c):\n    return lambda s: 0.5\n"
PREDICT = "def fit(train, context):\n    return {{}}\ndef predictor(w, c):\n    return lambda s: {}\n"
BROKEN = {
    "raises": (FIT.format("raise ValueError('no | <b>good</b>')"), "ValueError: no | <b>good</b>"),
    "exits": (FIT.format("sys.exit(0)"), "SystemExit"),
    "vanishes": (FIT.format("os._exit(0)"), "without a result"),
    "killed": (FIT.format("os.kill(os.getpid(), 9)"), "SIGKILL"),
    "segfault": (FIT.format("ctypes.string_at(0)"), "signal 11"),
    "memory": (FIT.format("bytearray(1 << 50)"), "out of memory"),
    "pickles": (FIT.format("return {'model': object()}"), "cannot be saved"),
    "forges": (FIT.format("open('0/result.json', 'w').write('{}'); os._exit(0)"), "malformed"),
    "syntax": ("def fit(:", "SyntaxError"),
    "incomplete": ("def fit(train, context): return {}", "no `predictor`"),
    "nan": (PREDICT.format("float('nan')"), "returned nan, not a probability"),
    "logit": (PREDICT.format("1.7"), "returned 1.7"),
    "text": (PREDICT.format("'0.5'"), "returned a str"),
    "pair": (PREDICT.format("[0.4, 0.6]"), "returned a list"),
}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_broken_entry_fails_alone_with_its_cause(tmp_path):
    entries = [write_entry(name, code) for name, (code, _) in BROKEN.items()]
    hangs = write_entry("hangs", FIT.format("time.sleep(600)"), 'needs = ["clinical"]\ntime_limit_minutes = 0.05')
    done = cli(
        "run", *entries, hangs, write_entry("good"), "--benchmark", clinical_cohort("."), "--out", "run", "--jobs", 1
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    rows = {row["name"]: row for row in json.loads(Path("run/results.json").read_text())["entries"]}
    for name, (_, cause) in {**BROKEN, "hangs": ("", "time limit")}.items():
        assert (rows[name]["status"], rows[name]["auc"]) == ("failed", None)
        (message,) = (line for line in done.stderr.splitlines() if line.startswith(f"{name} failed on test: "))
        assert cause in message
        assert str(tmp_path) not in rows[name]["reason"]
    assert {row["entry"] for row in read_rows("run/predictions.csv")} == {"good"}
    assert "Traceback" in Path("run/entries/raises/log.txt").read_text()
    assert rows["raises"]["reason"] == "ValueError (in the fit step; the message is in entries/raises/log.txt)"
    for name, cause in (("killed", "SIGKILL"), ("memory", "out of memory"), ("hangs", "time limit")):
        assert cause in rows[name]["reason"]
    # The earlier failures stay on the board, but are not this run's.
    assert cli("run", "good", "--benchmark", "benchmark.toml", "--out", "run").returncode == 0


def test_an_unreachable_hub_fails_only_the_entry_that_needs_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    needy = write_entry("needy", manifest='needs = ["clinical"]\n[pretrained.encoder]\nrepo = "timm/resnet18.a1_in1k"')
    done = cli("run", needy, write_entry("good"), "--benchmark", clinical_cohort("."), "--out", "run")
    good, failed = json.loads(Path("run/results.json").read_text())["entries"]
    assert (done.returncode, good["status"], failed["status"]) == (1, "ok", "failed")
    assert "hf download timm/resnet18.a1_in1k" in failed["reason"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_worker_and_resumes(tmp_path, how):
    # The second fit starts a child, saves a checkpoint and then hangs while holding the interpreter's lock.
    stall = f"""
    import pathlib, subprocess, re
    log = pathlib.Path({str(tmp_path / "fits")!r})
    with log.open("a") as file:
        file.write("resumed\\n" if (context.checkpoint_dir / "half").exists() else "fresh\\n")
    if log.read_text() == "fresh\\nfresh\\n":
        subprocess.Popen(["sleep", "600"])
        (context.checkpoint_dir / "half").touch()
        log.with_name("stalled").touch()
        re.match("(a+)+$", "a" * 99 + "b")
    x = """
    entry = write_entry("stalls", MEAN_DIFFERENCE.replace("\n    x = ", stall))
    arguments = ["run", str(entry), "--benchmark", str(clinical_cohort(".")), "--out", "run", "--jobs", "1"]
    coordinator = subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_ctrl_c,
    )
    wait_for(Path("stalled").exists)
    workers = psutil.Process(coordinator.pid).children(recursive=True)
    assert len(workers) >= 2
    coordinator.send_signal(how)
    assert "Traceback" not in coordinator.communicate()[1]
    wait_for(lambda: not any(map(alive, workers)))
    assert cli(*arguments).returncode == 0
    assert Path("fits").read_text().split() == ["fresh", "fresh", "resumed"]


def test_two_runs_at_once_share_the_work_and_the_folder(tmp_path):
    counted = MEAN_DIFFERENCE.replace(
        "    x = ", f"    print(1, file=open({str(tmp_path / 'fits')!r}, 'a'), flush=True)\n    x = "
    )
    shared = write_entry("shared", counted)
    benchmark = clinical_cohort(".", keys="folds = 4")
    runs = [
        subprocess.Popen(
            [*COMMAND, "run", str(shared), str(write_entry(name)), "--benchmark", str(benchmark), "--out", "run"]
        )
        for name in ("first", "second")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(Path("fits").read_text().split()) == 4
    together = json.loads(Path("run/results.json").read_text())["entries"]
    (alone,) = harness.run("first", benchmark=benchmark, out="elsewhere/run")["entries"]
    assert {row["name"]: row["auc"] for row in together} == dict.fromkeys(("first", "second", "shared"), alone["auc"])
