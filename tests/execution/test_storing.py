"""Rows are stored while other jobs run, so Ctrl-C, another entry or another command can come in between."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

import harness
from harness import events
from harness.execution.job import Job
from harness.pipeline.running.run_writer import RunWriter
from harness.results.folder import RunFolder
from tests.helpers import clinical_cohort, clinical_rows, write_benchmark, write_entry

FAILS_WITH_ITS_ATTEMPT = """
def fit(train, context):
    with open({attempts!r}, "a") as file:
        file.write("x")
        raise ValueError(f"attempt {{file.tell()}}")

def predictor(weights, context):
    return lambda sample: 0.5
"""


@contextmanager
def ctrl_c_heeded():
    """A test that was started in the background ignores Ctrl-C."""
    usual_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual_handler)


def test_ctrl_c_while_the_last_row_is_written_leaves_nothing_half_stored(monkeypatch):
    add = RunFolder.add

    def add_and_press_ctrl_c(folder, *arguments):
        signal.raise_signal(signal.SIGINT)
        return add(folder, *arguments)

    monkeypatch.setattr(RunFolder, "add", add_and_press_ctrl_c)
    benchmark = write_benchmark(".", clinical_rows(), 'features = ["a*"]\nfolds = 2')
    with ctrl_c_heeded(), pytest.raises(KeyboardInterrupt):
        harness.run(write_entry("mean", manifest='needs = ["radiomics"]'), benchmark=benchmark)
    assert Path("runs/test/associations/table.json").exists()
    assert "| mean |" in Path("leaderboard.md").read_text()


def test_the_shared_leaderboard_keeps_a_row_that_another_command_stored_meanwhile():
    benchmark = clinical_cohort(".")

    def run_another_entry(event):
        if isinstance(event, events.RowFinished) and event.row.name == "first":
            harness.run(write_entry("second"), benchmark=benchmark)

    harness.run(write_entry("first"), benchmark=benchmark, on_event=run_another_entry)
    shared_leaderboard = Path("leaderboard.md").read_text()
    assert "| first |" in shared_leaderboard
    assert "| second |" in shared_leaderboard


def test_a_failed_entry_keeps_its_log_when_an_equal_entry_tries_the_same_job(tmp_path, monkeypatch):
    monkeypatch.setattr(RunWriter, "store_if_due", lambda writer: None)
    code = FAILS_WITH_ITS_ATTEMPT.format(attempts=str(tmp_path / "attempts"))
    harness.run([write_entry("a", code), write_entry("b", code)], benchmark=clinical_cohort("."), out="run", jobs=1)
    assert "ValueError: attempt 1" in Path("run/entries/a/log.txt").read_text()
    assert "ValueError: attempt 2" in Path("run/entries/b/log.txt").read_text()


def test_ctrl_c_just_before_a_job_starts_leaves_it_free_for_the_next_run(monkeypatch):
    interrupted_jobs = []  # A notebook keeps them alive too, through the last traceback.

    def interrupt(job, **how):
        interrupted_jobs.append(job)
        raise KeyboardInterrupt

    monkeypatch.setattr(Job, "write_inputs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        harness.run(write_entry("mean"), benchmark=clinical_cohort("."), out="run")
    (job,) = interrupted_jobs
    assert Job(job.store, job.tasks).claim()
