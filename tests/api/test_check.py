"""`harness.check` gives typed findings, prints nothing, and can be cancelled."""

import threading
from pathlib import Path

import pytest

import harness
from harness import events
from harness.errors import Cancelled
from harness.problems import Action, Remedy
from tests.helpers import clinical_cohort, clinical_rows, image_cohort


def test_a_problem_keeps_its_kind_place_and_remedies(capfd):
    rows = clinical_rows()
    rows[3]["mvi"] = "perhaps"
    findings = harness.check(clinical_cohort(".", rows))

    (problem,) = findings.problems
    assert (problem.kind, problem.patient, problem.row, problem.column) == ("unknown label", "case-003", 5, "mvi")
    assert Remedy(Action.ADD_TO_KEY, "label.positive", "perhaps") in problem.remedies
    assert capfd.readouterr() == ("", "")


def test_the_summary_says_how_each_column_was_read():
    rows = clinical_rows()
    rows[0]["afp"] = ""
    summary = harness.check(clinical_cohort(".", rows)).summary

    assert (summary.patients, summary.positives, summary.lesions) == (24, 12, 24)
    afp = {column.title: column for column in summary.columns}["afp"]
    filled_cells = [row["afp"] for row in rows[1:]]
    assert (afp.missing, afp.numbers) == (1, (min(filled_cells), max(filled_cells)))


def test_it_works_in_the_given_folder_and_reports_progress_without_printing(capfd):
    image_cohort("study")
    received = []
    findings = harness.check("benchmark.toml", working_folder="study", on_event=received.append)

    assert findings.contact_sheet == Path("study/runs/test/contact-sheet.html")
    assert findings.contact_sheet.is_file()
    assert not Path("runs").exists()
    assert (received[0], received[-1]) == (events.ActivityStarted("Checking"), events.ActivityEnded("Checking"))
    assert events.Progress("Drawing outlines", 8, 8, events.JobState.DONE) in received
    assert capfd.readouterr() == ("", "")


def test_it_can_be_cancelled_while_the_scans_are_read():
    cancel = threading.Event()

    def cancel_at_first_progress(event):
        if isinstance(event, events.Progress):
            cancel.set()

    with pytest.raises(Cancelled):
        harness.check(image_cohort("."), on_event=cancel_at_first_progress, cancel=cancel)
    assert not Path("runs/test/contact-sheet.html").exists()
