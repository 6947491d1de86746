"""Jobs that start as copies of a server are as separate as new processes."""

import json
from pathlib import Path

import psutil
import pytest

import harness
from harness.execution.dependencies import opening_imports
from harness.execution.processes import forking
from tests.helpers import clinical_cohort, read_rows, write_entry

pytestmark = pytest.mark.skipif(not forking.IS_SAFE, reason="no fork server on this system")

LEAVES_A_MARK = """
import numpy as np
import os

np.loaded = getattr(np, "loaded", 0) + 1

def fit(train, context):
    np.fits = getattr(np, "fits", 0) + 1
    context.record("marks", [np.loaded, np.fits, os.environ.get("MARK")])
    os.environ["MARK"] = "left"
    return {"draw": np.random.random()}

def predictor(weights, context):
    return lambda sample: (weights["draw"] + sample["age"]) % 1
"""
KILLS_ITS_SERVER = """
import psutil

def fit(train, context):
    for server in psutil.Process().parents()[1:2]:
        if "harness.execution.processes.fork_server" in server.cmdline():
            server.kill()
            while server.status() != "zombie" or server.num_threads() > 1:
                pass
    return {}

def predictor(weights, context):
    return lambda sample: 0.5
"""


def test_no_job_meets_what_another_left_and_each_predicts_as_a_new_process_would(monkeypatch):
    entry = write_entry("marks", LEAVES_A_MARK)
    benchmark = clinical_cohort(".", keys="folds = 4")
    before = psutil.Process().children()
    harness.run(entry, benchmark=benchmark, out="forked/run", jobs=1)
    assert psutil.Process().children() == before
    records = json.loads(Path("forked/run/entries/marks/entry.json").read_text())["fold_records"]
    assert records == [{"marks": [1, 1, None]}] * 4
    monkeypatch.setattr(forking, "IS_SAFE", False)
    harness.run(entry, benchmark=benchmark, out="started/run", jobs=1)
    assert read_rows("forked/run/predictions.csv") == read_rows("started/run/predictions.csv")


def test_a_server_that_is_killed_is_started_again():
    results = harness.run(write_entry("kills", KILLS_ITS_SERVER), benchmark=clinical_cohort("."), out="run", jobs=1)
    assert results["entries"][0]["status"] == "ok"


def test_only_well_known_modules_from_the_top_of_the_files_are_imported_ahead():
    files = {
        "method.py": b'"Doc."\nimport jax, numpy\nfrom .net import Net\nimport helper\nsetup()\nimport torch\n',
        "net.py": b"from sklearn.svm import SVC\nfrom . import method\ndef later():\n    import timm\n",
        "helper.py": b"import scipy.stats\n",
        "unused.py": b"import SimpleITK\n",
    }
    assert opening_imports(files) == ("numpy", "sklearn.svm.SVC", "scipy.stats")
