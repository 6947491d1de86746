"""`run` for a caller that is no terminal: rows as they finish, cancelling, and a working folder of its own."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import harness
from harness import events
from harness.commands.report import report
from harness.commands.run import REPEATED_BENCHMARK_NAME, run_benchmarks
from harness.errors import Cancelled, InputError
from harness.events import RowFinished
from harness.pipeline.running import run_writer
from tests.helpers import MEAN_DIFFERENCE, clinical_cohort, clinical_rows, write_benchmark, write_entry

PATIENCE_S = 120
WAITS_FOR_GATE = """
import os, pathlib, time
learn = fit

def fit(train, context):
    gate = pathlib.Path({gate!r})
    gate.with_name(f"waiting-{{os.getpid()}}").touch()
    while not gate.exists():
        time.sleep(0.02)
    return learn(train, context)
"""
REVERSED = MEAN_DIFFERENCE.replace("exp(-", "exp(+")


def gated_entry(name, code=MEAN_DIFFERENCE):
    """A costly entry whose fits wait until there is a file called `gate`."""
    manifest = 'needs = ["clinical"]\ncpu_seconds_per_lesion = 0.1\ntime_limit_minutes = 2'
    return write_entry(name, code + WAITS_FOR_GATE.format(gate=str(Path("gate").absolute())), manifest)


def waiting_jobs():
    return [int(path.name.removeprefix("waiting-")) for path in Path().glob("waiting-*")]


def stored_names(folder="run"):
    return sorted(harness.load_results(folder).leaderboard().index)


def run_in_two_batches(entries, benchmark, **options):
    """Opens the gate only when the first row has been stored. Returns the outcome and the rows' events."""
    finished_rows = []

    def open_gate_after_first_row(event):
        if isinstance(event, RowFinished):
            finished_rows.append(event)
            Path("gate").touch()

    Path("gate").unlink(missing_ok=True)
    with events.listening(open_gate_after_first_row):
        (outcome,) = run_benchmarks(entries, benchmark=benchmark, out="run", jobs=2, **options)
    return outcome, finished_rows


def test_a_cheap_row_is_stored_and_announced_while_a_costly_entry_runs(capfd):
    outcome, (first, second) = run_in_two_batches([gated_entry("a_slow"), write_entry("quick")], clinical_cohort("."))
    assert (first.benchmark, first.row.name, first.folder) == ("test", "quick", Path("run"))
    assert [row.name for row in first.results.entries] == ["quick"]
    assert str(first) == f"quick: AUC {first.row.auc:.3f} ({first.row.ci_low:.2f}–{first.row.ci_high:.2f}) on test"
    assert (second.row.name, second.results) == ("a_slow", outcome.results)
    assert capfd.readouterr() == ("", "")


def test_events_come_in_order_and_mark_synthetic_data(capfd):
    entries = [write_entry("good"), write_entry("broken", "def fit(:")]
    benchmark = clinical_cohort(".", keys="folds = 2\nsynthetic = true")
    received = []
    with events.listening(received.append):
        (outcome,) = run_benchmarks(entries, benchmark=benchmark, out="run", jobs=1)
    assert received[0] == events.ActivityStarted("Planning the run")
    assert received[-1] == events.ActivityEnded("Planning the run")
    broken, good = (event for event in received if isinstance(event, RowFinished))
    fits = [event for event in received if isinstance(event, events.Progress) and event.title == "good"]
    assert (fits[0].state, fits[-1].state) == (events.JobState.WAITING, events.JobState.DONE)
    assert received.index(fits[-1]) < received.index(good)
    assert str(good).endswith("(synthetic data)")
    assert (broken.row.status, outcome.failed) == ("failed", ["broken"])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("in_worker_thread", [False, True])
def test_a_cancelled_run_stops_its_jobs_keeps_its_rows_and_goes_on_later(in_worker_thread, capfd):
    entries = [gated_entry("slow"), write_entry("quick")]
    benchmark = clinical_cohort(".")
    cancel = threading.Event()
    finished_rows = []
    children_before = set(psutil.Process().children(recursive=True))

    def cancel_once_a_row_is_stored_and_a_job_waits(event):
        if isinstance(event, RowFinished):
            finished_rows.append(event.row.name)
            for _ in range(PATIENCE_S * 50):
                if waiting_jobs() or cancel.wait(0.02):
                    break
            cancel.set()

    def run_until_cancelled():
        with events.listening(cancel_once_a_row_is_stored_and_a_job_waits, cancel), pytest.raises(Cancelled) as raised:
            run_benchmarks(entries, benchmark=benchmark, jobs=2)
        return raised  # Its traceback keeps the workspace alive, as a notebook would.

    if in_worker_thread:
        with ThreadPoolExecutor() as pool:
            raised = pool.submit(run_until_cancelled).result(PATIENCE_S)
    else:
        raised = run_until_cancelled()
    assert raised.type is Cancelled
    assert waiting_jobs()
    assert not any(psutil.pid_exists(job) for job in waiting_jobs())
    assert set(psutil.Process().children(recursive=True)) <= children_before
    assert finished_rows == stored_names("runs/test") == ["quick"]
    assert "| quick |" in Path("leaderboard.md").read_text()
    assert capfd.readouterr() == ("", "")

    Path("gate").touch()
    received = []
    with events.listening(received.append):
        run_benchmarks(entries, benchmark=benchmark, jobs=2)
    assert {event.title for event in received if isinstance(event, events.Progress)} == {"slow"}
    assert stored_names("runs/test") == ["quick", "slow"]


def test_a_run_that_is_cancelled_before_it_starts_writes_no_folder():
    cancel = threading.Event()
    cancel.set()
    with events.listening(None, cancel), pytest.raises(Cancelled):
        run_benchmarks(write_entry("quick"), benchmark=clinical_cohort("."), out="run")
    assert not Path("run").exists()


def test_ctrl_c_keeps_a_finished_row_that_was_waiting_for_its_batch(monkeypatch):
    monkeypatch.setattr(run_writer.RunWriter, "store_if_due", lambda writer: None)

    def interrupt_once_the_costly_entry_runs(event):
        if isinstance(event, events.Progress) and (event.title, event.state) == ("slow", events.JobState.RUNNING):
            raise KeyboardInterrupt

    entries = [gated_entry("slow"), write_entry("quick")]
    with events.listening(interrupt_once_the_costly_entry_runs), pytest.raises(KeyboardInterrupt):
        run_benchmarks(entries, benchmark=clinical_cohort("."), out="run", jobs=1)
    assert stored_names() == ["quick"]


def test_no_old_report_stays_beside_a_new_row_and_a_cancelled_run_can_be_reported():
    benchmark = clinical_cohort(".")
    (outcome,) = run_benchmarks(write_entry("first"), benchmark=benchmark, out="run", report=True)
    assert outcome.report.exists()
    cancel = threading.Event()

    def cancel_after_first_row(event):
        if isinstance(event, RowFinished):
            assert not outcome.report.exists()
            cancel.set()

    entries = [gated_entry("slow"), write_entry("second", REVERSED)]
    with events.listening(cancel_after_first_row, cancel), pytest.raises(Cancelled):
        run_benchmarks(entries, benchmark=benchmark, out="run", jobs=1, report=True)
    assert stored_names() == ["first", "second"]
    report(Path("run"))
    assert "second" in outcome.report.read_text()


@pytest.mark.parametrize("changed", [["slow"], ["quick", "slow"]])
def test_earlier_gets_the_figures_from_before_the_run_once(changed):
    benchmark = clinical_cohort(".")
    run_in_two_batches([gated_entry("slow"), write_entry("quick")], benchmark)
    figures_before = {name: Path("run", name).read_bytes() for name in ("results.json", "predictions.csv")}

    quick = write_entry("quick", REVERSED if "quick" in changed else f"{MEAN_DIFFERENCE}# Only a comment is new.")
    outcome, _ = run_in_two_batches([gated_entry("slow", REVERSED), quick], benchmark)
    (earlier,) = Path("run/earlier").iterdir()
    assert sorted(path.name for path in (earlier / "entries").iterdir()) == changed
    assert {name: (earlier / name).read_bytes() for name in figures_before} == figures_before
    assert {row.name: row.tried for row in outcome.results.entries} == {"quick": len(changed), "slow": 2}
    assert not any(row.stale for row in outcome.results.entries)


def test_one_run_is_one_look_at_the_external_patients():
    rows = [row | {"site": "here" if index < 24 else "there"} for index, row in enumerate(clinical_rows(36))]
    benchmark = clinical_cohort(".", rows, 'folds = 2\nsite = "site"\nexternal_sites = ["there"]')
    outcome, _ = run_in_two_batches([write_entry("quick"), gated_entry("slow", REVERSED)], benchmark)
    assert (outcome.results.external.looks, outcome.results.external.models_scored) == (1, 2)
    (outcome,) = run_benchmarks(write_entry("later"), benchmark=benchmark, out="run")
    assert (outcome.results.external.looks, outcome.results.external.models_scored) == (2, 3)


def test_all_problems_are_listed_at_once_with_their_kinds():
    for folder in ("cohorts/a", "cohorts/b"):
        clinical_cohort(folder)
    Path("cohorts/c.toml").write_text("name = ")
    with pytest.raises(InputError) as raised:
        run_benchmarks("absent", benchmark="cohorts", budget="huge")
    budget, entry, repeated_name, damaged_file = raised.value.details
    assert (repeated_name.kind, repeated_name.file) == (REPEATED_BENCHMARK_NAME, Path("cohorts/b/benchmark.toml"))
    assert "'huge'" in budget.message
    assert "'absent'" in entry.message
    assert "c.toml" in damaged_file.message


def test_relative_paths_start_from_the_working_folder(tmp_path):
    project = tmp_path / "project"
    write_entry(project / "zoo" / "listed")
    write_entry(project / "methods" / "by_path", REVERSED)
    write_benchmark(project / "cohorts" / "one", clinical_rows(), 'clinical = ["age", "afp"]\nfolds = 2')
    entries = ["listed", "methods/by_path"]
    run_benchmarks(entries, benchmark="cohorts", working_folder=project)
    assert stored_names(project / "runs" / "test") == ["by_path", "listed"]
    assert "| listed |" in (project / "leaderboard.md").read_text()

    (project / "cohorts/one/benchmark.toml").rename(project / "moved.toml")
    options = {"benchmark": "moved.toml", "data": "cohorts/one", "out": "runs/test", "working_folder": project}
    write_entry(project / "zoo" / "listed", REVERSED)
    (outcome,) = run_benchmarks("methods/by_path", **options)
    assert outcome.folder == project / "runs" / "test"
    stored_rows = json.loads((outcome.folder / "results.json").read_text())["entries"]
    assert {row["name"]: row["stale"] for row in stored_rows} == {"listed": True, "by_path": False}
    assert [path.name for path in tmp_path.iterdir() if path.name != "user-cache"] == ["project"]
