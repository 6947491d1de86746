import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import events
from harness.commands.run import run_benchmarks
from harness.errors import Cancelled
from tests.execution.containers.runs import WAITS, let_go, predictions, rows, run, started, wait_until, waiting, workers
from tests.execution.stand_in_gpu import install_driver, install_torch
from tests.helpers import MEAN_DIFFERENCE, clinical_cohort, write_entry

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("slurm")]


def queue():
    return subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i"], text=True).split()


def fold_jobs(folder=Path()):
    results = (json.loads(path.read_text())["receipt"] for path in folder.glob(".mvi-zoo-cache/fit/*/.contents.json"))
    return sorted(result["slurm_job"] for result in results)


@pytest.mark.parametrize("inner", ["local", "docker"])
def test_two_entries_run_as_arrays_and_match_local_runs(inner, tmp_path, request):
    if inner == "docker":
        request.getfixturevalue("docker")
    folder = tmp_path / "a b, c: it's $d 肝癌"
    entries = [write_entry("first"), write_entry("second", MEAN_DIFFERENCE.replace("/ 10", "/ 3"))]
    benchmark = clinical_cohort("data")
    run(entries, benchmark, "here", "--backend", "local")
    found = run(entries, benchmark, folder / "out", "--backend", inner, "--slurm", "--partition", "main", "--memory", 1)

    assert {row["backend"] for row in found.values()} == {inner}
    assert len(predictions("here")) == 48
    assert predictions(folder / "out") == pytest.approx(predictions("here"), abs=1e-12)
    arrays, places = zip(*(job.split("_") for job in fold_jobs(folder)), strict=True)
    assert (len(set(arrays)), places) == (2, ("0", "1", "0", "1"))


def test_a_rerun_picks_up_finished_running_and_queued_jobs():
    command = [write_entry("waits", WAITS)], clinical_cohort("data", keys="folds = 3"), "out", "--slurm", "--jobs", 1
    with started(*command) as process:
        wait_until(waiting, process)
        submitted = sorted(queue())
        process.kill()
    let_go()  # The first fold ends with no coordinator alive.
    wait_until(lambda: len(queue()) == 2 and waiting())
    with started(*command) as process:
        assert any(line.startswith("Picked up 2 Slurm jobs") for line in process.stderr)
        wait_until(lambda: let_go() or process.poll() is not None)
    assert process.returncode == 0
    assert fold_jobs() == submitted


def test_ctrl_c_empties_the_queue_and_a_cancelled_job_says_so():
    command = [write_entry("waits", WAITS)], clinical_cohort("data"), "out", "--slurm", "--jobs", 1
    with started(*command) as process:
        wait_until(waiting, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(90) == 130
    assert (queue(), workers()) == ([], [])
    with started(*command) as process:
        wait_until(workers, process)
        subprocess.run(["scancel", min(queue())], check=True)
        assert process.wait(90) == 1
    assert rows("out")["waits"]["reason"] == "its Slurm job was cancelled"
    assert queue() == []
    with started(*command) as process:
        wait_until(lambda: let_go() or process.poll() is not None)
    assert rows("out")["waits"]["resumed"]


def test_cancelling_from_another_thread_empties_the_queue_and_keeps_the_finished_row():
    slow = write_entry("waits", WAITS, 'needs = ["clinical"]\ncpu_seconds_per_lesion = 0.1')
    entries = [slow, write_entry("quick")]
    benchmark = clinical_cohort("data")
    cancel = threading.Event()

    def run_until_cancelled():
        with events.listening(None, cancel):
            run_benchmarks(entries, benchmark=benchmark, out="out", backend="local", slurm=True)

    with ThreadPoolExecutor() as pool:
        command = pool.submit(run_until_cancelled)
        try:
            wait_until(lambda: waiting() and Path("out/results.json").exists())
        finally:
            cancel.set()
        with pytest.raises(Cancelled):
            command.result(90)
    assert (queue(), workers()) == ([], [])
    assert list(rows("out")) == ["quick"]


def test_only_the_jobs_with_a_gpu_go_to_the_gpu_partition_and_know_it_by_its_uuid(monkeypatch):
    install_driver(monkeypatch, gpus=2)
    install_torch(monkeypatch)
    code = """
        import os
        def prepare(case, context):
            return {"partition": os.environ["SLURM_JOB_PARTITION"]}
        def fit(train, context):
            place = (os.environ[name] for name in ("SLURM_JOB_PARTITION", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"))
            context.record("where", [train.samples[0]["partition"], *place])
            return {}
        def predictor(weights, context):
            return lambda sample: 0.5
    """
    entry = write_entry("net", code, 'needs = ["clinical"]\ngpu = true')
    run([entry], clinical_cohort("data"), "out", "--slurm", "--partition", "gpu", "--gpus", 1)
    folds = json.loads(Path("out/entries/net/entry.json").read_text())["fold_records"]
    assert {tuple(fold["where"]) for fold in folds} <= {("main", "gpu", "0", "GPU-a"), ("main", "gpu", "1", "GPU-b")}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ((), "ValueError"),
        (("--partition", "absent"), "Slurm refused its jobs: invalid partition specified: absent"),
        # Slurm gives the limit as PartitionConfig or as PartitionTimeLimit, depending on when it is asked.
        (("--partition", "brief"), "it asks for more than the Slurm partition, account or QOS allows (Partition"),
        (("--partition", "wide"), "it asks for more than the Slurm partition, account or QOS allows (Partition"),
    ],
)
def test_a_failure_names_its_cause(options, reason, tmp_path):
    entry = write_entry("fails", "def prepare(case, context):\n    raise ValueError('no good')\n")
    found = run([entry], clinical_cohort("data"), "out", "--slurm", *options, status=1)
    assert found["fails"]["reason"].startswith(reason)
    assert str(tmp_path) not in next(Path("out").rglob("log.txt")).read_text()
    assert queue() == []
