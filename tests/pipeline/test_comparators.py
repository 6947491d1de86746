"""The rows that clinicians compare with: size, ratings, published scores and sets of clinical columns."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import harness
from harness.bundles.suitability import MODEL_INPUT_LACKING
from harness.cohort.columns.comparators import INCOMPLETE_SCORE, NOT_A_PROBABILITY, SIZE_NOT_POSITIVE
from harness.cohort.columns.decimal_marks import NOT_A_NUMBER
from harness.cohort.columns.missing_codes import MISSING_CODE
from harness.cohort.columns.roles import FORBIDDEN_COLUMN
from harness.cohort.spreadsheet.table import UNKNOWN_COLUMN
from harness.commands.predict import predict
from harness.config import WRONG_KEY
from harness.entries.selection import NAME_TAKEN
from harness.pipeline.preparing.doubts.training_ranges import OTHER_UNITS
from harness.pipeline.saved_models.overlap import TRAINING_ROW
from tests.cohort.support import raised_kinds, raised_problems, sole_message
from tests.helpers import (
    cli,
    evaluate,
    image_cohort,
    image_rows,
    read_rows,
    request,
    train,
    write_benchmark,
    write_entry,
    write_rows,
)

SCORES = '[scores]\nradiologist = "reader"\njiang = { margin = 1.48, artery = 1.10 }\nmodel = "risk"'
SEES = """
def fit(train, context):
    context.record("names", list(train.samples[0]))
    return {}
def predictor(weights, context):
    return lambda sample: 0.5
"""


def table(seed=0, patients=40):
    rng = np.random.default_rng(seed)
    return [
        {
            "id": f"p{seed}-{i}",
            "mvi": i % 2,
            "diameter_cm": round(rng.lognormal(1 + i % 2 / 2, 0.5), 2),
            "reader": rng.integers(1, 5) + i % 2,
            "margin": rng.choice(["present", "Absent"]),
            "artery": rng.integers(2),
            "risk": round(rng.uniform(0, 0.7) + 0.3 * (i % 2), 3),
            "afp": round(rng.normal(9 + i % 2), 3),
            "age": round(rng.normal(60, 5), 2),
            "texture": rng.normal(),
        }
        for i in range(patients)
    ]


def by_name(results):
    return {row["name"]: row for row in results["entries"]}


def seen(entry="sees"):
    return json.loads(Path(f"run/entries/{entry}/entry.json").read_text())["fold_records"][0]["names"]


def predicted(entry):
    return [float(row["probability"]) for row in read_rows("run/predictions.csv") if row["entry"] == entry]


def test_size_and_scores_are_rows_and_never_features():
    rows = sorted(table(), key=lambda row: row["id"])
    keys = 'size = "Diameter_CM"\nfeatures = ["*"]\nfolds = 2\nprobabilities = ["model"]'
    entries = ["tumour_size", write_entry("sees", SEES, 'needs = ["radiomics"]')]
    results = harness.run(entries, benchmark=write_benchmark(".", rows, keys, SCORES), out="run", report=True)
    row_by_name = by_name(results)
    folds = np.array([int(row["fold"]) for row in read_rows("run/folds.csv")])
    assert seen() == ["afp", "age", "texture"]
    for name, column in (("tumour_size", "diameter_cm"), ("score:radiologist", "reader")):
        labels, values = np.array([(row["mvi"], row[column]) for row in rows]).T
        assert row_by_name[name]["fold_aucs"] == pytest.approx(
            [roc_auc_score(labels[folds == k], values[folds == k]) for k in (0, 1)]
        )
    assert predicted("score:jiang") == pytest.approx(
        [1.48 * (r["margin"] == "present") + 1.1 * r["artery"] for r in rows]
    )
    assert len(results["comparisons"]) == 10 and row_by_name["score:jiang"]["versus_size"]
    assert {name for name, row in row_by_name.items() if row["brier"] is None} == {"score:radiologist", "score:jiang"}
    assert {row["Entry"] for row in read_rows("run/report_files/calibration.csv")} == {
        "tumour_size",
        "sees",
        "score:model",
    }
    assert row_by_name["score:radiologist"]["threshold"] % 1 == 0.5


def test_a_score_that_leaves_the_file_stays_as_a_stale_row_and_so_does_a_changed_size():
    rows = table()
    keys = 'size = "diameter_cm"\nclinical = ["afp"]\nfolds = 2'
    harness.run("tumour_size", benchmark=write_benchmark(".", rows, keys, '[scores]\na = "reader"'), out="run")
    assert not by_name(harness.run(write_entry("own"), benchmark="benchmark.toml", out="run"))["tumour_size"]["stale"]
    rows[0]["diameter_cm"] = 9
    row_by_name = by_name(
        harness.run("own", benchmark=write_benchmark(".", rows, keys, '[scores]\nb = "reader"'), out="run")
    )
    assert {name for name, row in row_by_name.items() if row["stale"]} == {"tumour_size", "score:a"}


def test_the_size_column_comes_before_the_masks_and_an_empty_cell_is_counted():
    rows = [row | {"mm": "" if i == 0 else 20 + i * 7 % 8} for i, row in enumerate(image_rows("."))]
    (row,) = harness.run("tumour_size", benchmark=image_cohort(".", rows, 'size = "mm"'), out="run")["entries"]
    assert row["auc"] < 1  # The masks separate the classes.
    assert (row["adapted"], list(row["flags"].values())) == ("the table's own size", [1])


@pytest.mark.parametrize(
    ("change", "keys", "tables", "expected", "hint"),
    [
        ({"reader": ""}, "", SCORES, (INCOMPLETE_SCORE, 5, "reader"), "'radiologist'"),
        ({"reader": "LR-4"}, "", SCORES, (NOT_A_NUMBER, 5, "reader"), "'LR-4'"),
        ({"reader": 999}, "", SCORES, (MISSING_CODE.name, 5, "reader"), "999"),
        ({"risk": 45}, 'probabilities = ["model"]', SCORES, (NOT_A_PROBABILITY, 5, "risk"), "not 45"),
        ({"diameter_cm": 0}, 'size = "diameter_cm"', "", (SIZE_NOT_POSITIVE, 5, "diameter_cm"), "above 0"),
        ({}, 'size = "diameter"', "", (UNKNOWN_COLUMN, None, "diameter"), "did you mean 'diameter_cm'"),
        ({}, 'probabilities = ["modle"]', SCORES, (WRONG_KEY, None, None), "'modle' is not in [scores]"),
        ({}, "", '[scores]\noracle = "MVI"', (FORBIDDEN_COLUMN, None, "MVI"), "[scores]"),
        ({}, "", '[scores]\n"../up" = "reader"', (WRONG_KEY, None, None), "names a row"),
        ({}, "", "[scores]\nsum = { reader = nan }", (WRONG_KEY, None, None), "finite"),
        ({}, "", '[clinical_sets]\nlab = ["mvi"]', (FORBIDDEN_COLUMN, None, "mvi"), "`clinical`"),
        ({}, "", "[clinical_sets]\nlab = []", (WRONG_KEY, None, None), "at least 1"),
        ({}, "", '[clinical_sets]\nwith_size = ["afp"]', (NAME_TAKEN, None, None), "'with_size'"),
    ],
)
def test_a_wrong_cell_or_key_is_named(change, keys, tables, expected, hint):
    rows = table()
    rows[3] |= change
    benchmark = write_benchmark(".", rows, f'clinical = ["age"]\n{keys}', tables)
    problems = raised_problems(harness.run, "clinical_logistic", benchmark=benchmark)
    messages = {(problem.kind, problem.row, problem.column): problem.message for problem in problems}
    assert hint in messages[expected]


@pytest.mark.thorough
def test_a_clinical_set_is_the_model_of_those_columns_alone():
    sets = '[clinical_sets]\nlab = ["AFP", "artery"]'
    benchmark = write_benchmark(".", table(), 'clinical = ["age", "afp"]\nfolds = 2', sets)
    entries = ["clinical_logistic", write_entry("sees", SEES), "sees:lab"]
    row_by_name = by_name(harness.run(entries, benchmark=benchmark, out="run"))
    assert (seen(), seen("sees@lab")) == (["afp", "age"], ["afp", "artery"])
    assert not any(row["stale"] for row in row_by_name.values())
    alone = write_benchmark("alone", table(), 'clinical = ["afp", "artery"]\nfolds = 2')
    (expected,) = harness.run("clinical_logistic", benchmark=alone, out="alone/run")["entries"]
    assert (
        row_by_name["clinical_logistic:lab"]["brier"] == expected["brier"] != row_by_name["clinical_logistic"]["brier"]
    )

    assert train("clinical_logistic:lab", benchmark, "bundle").config.inputs.numbers == ["afp", "artery"]
    new = write_benchmark("new", table(1), 'clinical = ["afp", "artery"]')
    assert evaluate(request(new), "evaluation").entries[0].name == "clinical_logistic:lab"


def test_a_bundle_of_the_size_column_checks_its_unit():
    train("tumour_size", write_benchmark(".", table(), 'size = "diameter_cm"\nfolds = 2'), "bundle")
    rows = sorted(table(1), key=lambda row: row["id"])
    predict(request(write_benchmark("new", rows, 'size = "diameter_cm"', '[scores]\ngone = "absent"')), Path("p.csv"))
    risks = [float(row["probability"]) for row in read_rows("p.csv")]
    assert (np.argsort(risks, kind="stable") == np.argsort([row["diameter_cm"] for row in rows], kind="stable")).all()
    in_mm = [row | {"diameter_cm": 10 * row["diameter_cm"]} for row in rows]
    problems = raised_problems(predict, request(write_benchmark("mm", in_mm, 'size = "diameter_cm"')), Path("p.csv"))
    assert {(problem.kind, problem.column) for problem in problems} == {(OTHER_UNITS.name, "diameter_cm")}
    without_size = request(write_benchmark("none", rows))
    assert 'size = "diameter_cm"' in sole_message(MODEL_INPUT_LACKING, predict, without_size, Path("p.csv"))


def test_equal_round_sizes_are_other_people_unless_all_are_equal():
    def cohort(folder, seed):
        rows = [row | {"diameter_cm": round(row["diameter_cm"], 1)} for row in table(seed)]
        return write_benchmark(folder, rows, 'size = "diameter_cm"\nfolds = 2')

    train("tumour_size", cohort(".", 0), "bundle")
    assert "can hardly show" in evaluate(request(cohort("new", 1)), "evaluation").entries[0].notes[0]
    assert set(raised_kinds(evaluate, request("benchmark.toml"), "again")) == {TRAINING_ROW}


def test_init_suggests_ratings_as_scores_and_the_size():
    titles = {"reader": "Radiologist MVI (1-5)", "artery": "Reader 2", "margin": "reader1_capsule"}
    rows = [
        {titles.get(title, title): cell for title, cell in row.items()} | {"Radiologist": "Dr A"} for row in table()
    ]
    write_rows("cohort.csv", rows)
    assert cli("init", "cohort.csv").returncode == 0
    draft = tomllib.loads(Path("benchmark.toml").read_text())
    assert (draft["label"]["column"], draft["size"]) == ("mvi", "diameter_cm")
    assert list(draft["scores"].values()) == ["Radiologist MVI (1-5)", "Reader 2"]
    assert "reader1_capsule" in draft["clinical"] and not set(draft["scores"].values()) & set(draft["clinical"])
    assert cli("check", "--benchmark", "benchmark.toml").returncode == 0
