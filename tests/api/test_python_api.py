"""`import harness`, and the pages whose examples use it."""

import doctest
import importlib
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import harness
from harness.cohort.columns.decimal_marks import NOT_A_NUMBER
from harness.commands.report import NOT_A_RUN
from tests.helpers import (
    clinical_cohort,
    clinical_rows,
    image_cohort,
    image_rows,
    read_rows,
    refused,
    train,
    write_entry,
)

CHECKOUT = Path(__file__).parents[2]
WITH_EXAMPLES = [p for p in CHECKOUT.glob("[hz]*/**/*.py") if ">>> " in p.read_text(encoding="utf-8")]


def test_importing_loads_no_library():
    code = "import sys; before = set(sys.modules); import harness; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"harness"}


def test_results_are_data_frames_with_the_figures_of_the_files_and_show_as_text_in_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython", None)
    cohort = clinical_cohort(tmp_path, keys='folds = 2\noutcome = "<b>MVI</b>"')
    returned = harness.run([write_entry("mine"), "tumour_size"], benchmark=cohort)
    assert returned == json.loads(Path("runs/test/results.json").read_text())
    results = harness.load_results("runs/test")
    assert results.leaderboard().status.to_dict() == {"mine": "ok", "tumour_size": "skipped"}
    assert results.leaderboard().auc["mine"] == returned["entries"][0]["auc"]
    stored = pd.read_csv("runs/test/predictions.csv")
    pd.testing.assert_frame_equal(results.predictions().drop(columns="synthetic"), stored)
    assert results.comparisons().empty and results.predictions(external=True).empty
    assert results._repr_html_() == returned._repr_html_() and "<td>mine</td>" in returned._repr_html_()
    assert "<b>" not in results._repr_html_() and "mine" in repr(results)
    with refused(NOT_A_RUN):
        harness.load_results("runs")


def test_a_released_run_opens():
    board = harness.load_results(CHECKOUT / "tests/released/7f3a067/run-table").leaderboard()
    stored = json.loads((CHECKOUT / "tests/released/7f3a067/run-table/results.json").read_text())["entries"]
    assert board.auc.dropna().to_dict() == pytest.approx({row["name"]: row["auc"] for row in stored if row["auc"]})


def test_a_data_frame_gets_the_answers_of_its_file_row_by_row(tmp_path):
    train(write_entry("zoo/mine"), clinical_cohort(tmp_path), "bundle")
    model = harness.load_model("bundle")
    frame = pd.DataFrame(clinical_rows())
    expected = model.predict("cohort.csv").set_index("patient").probability
    shuffled = frame.sample(frac=1, random_state=0)
    for table in (shuffled, shuffled.set_index("id"), shuffled[["afp", "age"]]):
        answers = model.predict(table)
        assert answers.index.equals(table.index) and answers.probability.tolist() == expected[shuffled.id].tolist()
    with refused(NOT_A_NUMBER, match="the data frame", file=None, row=3, column="age"):
        model.predict(frame.assign(age=frame.age.astype(object).mask(frame.index == 1, "old")))
    new = clinical_cohort(tmp_path / "new", clinical_rows(seed=5))
    auc = roc_auc_score(frame.mvi, model.predict(new).probability)
    assert model.evaluate(new, "validation").auc["mine"] == pytest.approx(auc)


@pytest.mark.thorough
def test_a_cohort_shows_the_cases_and_splits_of_a_run_and_a_frame_may_name_scans(tmp_path):
    file = image_cohort(tmp_path, rows := image_rows(tmp_path))
    cohort = harness.load_cohort(file)
    harness.run("tumour_size", benchmark=file)
    table = cohort.table()
    assert table.fold.tolist() == [int(row["fold"]) for row in read_rows("runs/test/folds.csv")]
    assert cohort.splits[1].test == set(table.patient[table.fold == 1])
    assert cohort.cases[3].clinical["age"] == table.age[3] == rows[3]["age"]
    assert cohort.cases[3].masks["ct_arterial"].GetSize() == cohort.cases[3].images["ct_arterial"].GetSize()
    assert sorted(cohort.fit_inputs("tumour_size")[0].labels) == [0, 0, 1, 1]

    train("tumour_size", file, "bundle")
    said = harness.load_model("bundle").predict(pd.DataFrame([rows[1], rows[2] | {"mask": None}, rows[0]]))
    assert np.isnan(said.probability[1]) and "left out" in said.note[1]
    assert said.probability[0] > said.probability[2]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.name)
def test_the_examples_in_a_docstring_hold(path):
    module = importlib.import_module(".".join(path.relative_to(CHECKOUT).with_suffix("").parts))
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_the_reference_is_that_of_todays_docstrings():
    written = runpy.run_path(str(CHECKOUT / "scripts/reference.py"))["reference"]()
    assert written == (CHECKOUT / "docs/reference.md").read_text(encoding="utf-8"), "run scripts/reference.py"


def test_each_common_leak_gives_the_figures_that_its_page_shows():
    failed, tried = doctest.testfile(str(CHECKOUT / "docs/studies.md"), module_relative=False, encoding="utf-8")
    assert tried > 20 and not failed


def examples(text):
    return re.findall(r"```(sh|toml|python)\n(.*?)```", text, re.DOTALL)


def run_in_shell(commands):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", commands], check=True, env=environment)


@pytest.mark.thorough
def test_the_pages_on_methods_and_python_work_as_written(tmp_path):
    """Its cohort stands for the reader's own."""
    benchmark = image_cohort(tmp_path, image_rows(tmp_path, 16)).rename("my-hospital.toml")
    benchmark.write_text(benchmark.read_text().replace('"test"', '"my-hospital"'))
    methods_page = (CHECKOUT / "docs/methods.md").read_text(encoding="utf-8")
    walk_through = methods_page.partition("## Add your own method")[2].partition("## The entry contract")[0]
    for language, text in examples(walk_through):
        if language == "python":
            Path("zoo/my_method/method.py").write_text(text)
        elif language == "toml":
            with Path("zoo/my_method/entry.toml").open("a") as manifest:
                manifest.write(text)
        else:
            run_in_shell(text)
    row = next(line for line in Path("leaderboard.md").read_text().splitlines() if "| my_method |" in line)
    assert re.search(r"[-+]\d\.\d{3}†? \(", row), "the row has no difference from tumour size"
    assert Path("my_weights/weights.safetensors").is_file()

    notebook = {}
    for language, text in examples((CHECKOUT / "docs/python.md").read_text(encoding="utf-8")):
        if language == "python":
            exec(text, notebook)
        else:
            run_in_shell(text)
    assert notebook["findings"].problems == []
    assert notebook["board"].status.eq("ok").all()
    assert "my_method:features=5" in notebook["board"].index
    assert notebook["new"].probability.between(0, 1).all()
