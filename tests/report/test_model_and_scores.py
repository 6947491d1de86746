"""The report of a run in which a score leads, and a model is constant in some folds."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import docx
import numpy as np
import pytest

import harness
from harness.names import LESION_COUNT_ROW
from harness.report.document import charts
from harness.report.document.blocks import Chart, Exhibit, TableBlock
from harness.report.document.manuscript import Manuscript
from harness.report.document.sections import models
from harness.report.document.sections.probabilities import calibration_slope
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.records import Importance
from tests.helpers import clinical_rows, write_benchmark, write_entry

CONSTANT_WITH_FEW_PATIENTS = """
import math

def fit(train, context):
    return {"slope": float(len(train.labels) > 20)}

def predictor(weights, context):
    return lambda sample: 1 / (1 + math.exp(weights["slope"] * (9.5 - sample["afp"])))
"""


@pytest.fixture
def run():
    rows = clinical_rows(61)
    for index, row in enumerate(rows):
        row["site"] = "here" if index < 41 else "there"
        row["reader"] = 1 + 2 * row["mvi"] + index % 3
        row["months"] = 1 + index % 17
        row["dead"] = int(index % 3 > 0)
    keys = 'clinical = ["afp"]\nfolds = 2\nsite = "site"\nexternal_sites = ["there"]'
    tables = '[scores]\nreader = "reader"\n[survival]\ntime = "months"\nevent = "dead"'
    entry = write_entry("model", CONSTANT_WITH_FEW_PATIENTS)
    harness.run(entry, benchmark=write_benchmark(".", rows, keys, tables), out="run", jobs=1)
    return StoredRun.read(Path("run"))


def manuscript_text(run, exhibits):
    document = docx.Document(BytesIO(Manuscript(run, exhibits).write()))
    return "\n".join(paragraph.text for paragraph in document.paragraphs)


def with_importance(run, changes):
    importance = [Importance(name, folds=2, change=change, auc_loss=0.0) for name, change in changes.items()]
    record = run.entries["model"].model_copy(update={"importance": importance})
    return replace(run, entries={**run.entries, "model": record})


def test_an_input_that_changed_nothing_is_not_called_important(run):
    exhibits = {"importance.png": Exhibit(TableBlock("importance", "", ["Input"], [["afp"]]))}
    assert "the first were afp." in manuscript_text(with_importance(run, {"afp": 0.1, "age": 0.0}), exhibits)
    blocks = list(models.blocks(with_importance(run, {"afp": 0.0, "age": 0.0})))
    assert "No input that was tested changed a probability of: model." in blocks
    assert not any(isinstance(block, Chart) for block in blocks)


def test_the_manuscript_follows_the_best_model_and_says_which_folds_were_constant(run):
    assert [row.name for row in run.rows] == ["score:reader", "model"]
    text = manuscript_text(run, {})
    assert "There, model had an AUC" in text
    assert "patients whom model called positive" in text
    assert "whom score:reader called" not in text
    assert "model: constant in 1 of 2 folds, which count as guesses." in text
    assert "its patients counted as guesses" in text
    assert "model leaves out 21 of the patients" in text


def test_models_that_are_constant_in_each_fold_have_no_calibration_slope():
    labels = (np.arange(41) < 17).astype(int)
    folds = np.arange(41)[None] % 4
    prevalences = np.array([labels[folds[0] != fold].mean() for fold in range(4)])
    constant = Scores(list(map(str, range(41))), labels, folds, prevalences[folds], np.ones(41, int))
    assert calibration_slope(constant) is None


def test_calibrated_probabilities_have_a_slope_of_one():
    labels = np.tile([1, 0, 0, 0, 1, 1, 1, 0], 5)
    probabilities = np.tile(np.repeat([0.25, 0.75], 4), 5)[None]
    scores = Scores(list(map(str, range(40))), labels, np.arange(40)[None] // 8, probabilities, np.ones(40, int))
    assert calibration_slope(scores).value == pytest.approx(1)


def test_the_row_that_counts_lesions_has_its_name_on_one_line():
    assert charts.panel_title(str(LESION_COUNT_ROW)) == str(LESION_COUNT_ROW)
