"""Figures are drawn in a process of their own, so that matplotlib's settings are shared with nobody."""

import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import matplotlib
import pytest

from harness.report import files
from harness.report.document import charts
from harness.report.document.drawing_process import DrawingProcessDied, in_drawing_process
from tests.report.folders import drawn, patients, unscored, write_run

USERS_SETTINGS = {"font.size": 30.0, "svg.fonttype": "path", "savefig.facecolor": "red"}


def run_without_entries(folder):
    """Its report has one figure, the patient flow."""
    return write_run(folder, patients(), [unscored("broken", "failed", "KeyError")])


def flow_pictures(folder):
    return [(folder / "report_files" / name).read_bytes() for name in ("flow.svg", "flow.png")]


@pytest.mark.thorough
def test_reports_in_two_threads_neither_change_nor_follow_the_users_settings(tmp_path, monkeypatch):
    expected = flow_pictures(drawn(run_without_entries(tmp_path / "plain")))
    runs = [run_without_entries(tmp_path / name) for name in ("first", "second")]
    settings_file = tmp_path / "users-matplotlibrc"
    settings_file.write_text("".join(f"{key}: {value}\n" for key, value in USERS_SETTINGS.items()))
    monkeypatch.setenv("MATPLOTLIBRC", str(settings_file))

    with matplotlib.rc_context(USERS_SETTINGS), ThreadPoolExecutor(2) as threads:
        reports = [threads.submit(drawn, run) for run in runs]
        while not all(report.done() for report in reports):
            assert {key: matplotlib.rcParams[key] for key in USERS_SETTINGS} == USERS_SETTINGS
            time.sleep(0.005)
    for report in reports:
        assert flow_pictures(report.result()) == expected


def test_an_error_is_raised_in_the_caller_with_its_traceback():
    with pytest.raises(ZeroDivisionError) as raised:
        in_drawing_process(divmod, 1, 0)
    assert "Traceback" in raised.value.__notes__[0]


def test_a_process_that_dies_is_an_error():
    with pytest.raises(DrawingProcessDied, match="status 3"):
        in_drawing_process(os._exit, 3)


def test_a_fault_while_drawing_costs_only_the_report(tmp_path, messages):
    run = run_without_entries(tmp_path / "run")
    run.cohort.patients.clear()
    log = tmp_path / "log.txt"
    assert files.refresh_run_report(run, {}, True, log) is None
    assert any("could not be drawn" in message for message in messages)
    assert "In the drawing process" in log.read_text()
    assert not (run.path / "report.html").exists()


def test_warnings_reach_the_caller():
    with pytest.warns(UserWarning, match="too narrow"):
        in_drawing_process(warnings.warn, "the figure is too narrow")


@pytest.mark.filterwarnings("ignore:There are no gridspecs")  # The figure is empty.
def test_letters_that_no_font_has_give_one_message(messages):
    unassigned_letters = "\u0378\u0379"
    pictures = charts.draw_pictures(partial(charts.blank_figure, 1), unassigned_letters, synthetic=False)
    assert unassigned_letters in pictures["svg"].decode()
    assert sum("lack some letters" in message for message in messages) == 1
