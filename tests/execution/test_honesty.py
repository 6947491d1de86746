"""What a job is given, and what a result may depend on."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import harness
from harness.execution.step import StepRequirements, Values
from harness.steps.split_data import SplitData
from tests.helpers import (
    MEAN_DIFFERENCE,
    clinical_cohort,
    clinical_rows,
    image_cohort,
    image_rows,
    lesion,
    read_rows,
    write_entry,
)

# Reports every file of its job's folder.
INVENTORY = """
import os, pathlib

def fit(train, context):
    job = pathlib.Path.cwd().parent
    files = [path for path in job.rglob("*") if path.is_file() and path.suffix != ".pyc"]  # Those hold a time.
    context.record("files", {str(p.relative_to(job)): p.read_bytes().decode("latin1") for p in files})
    context.record("labels", train.labels)
    return {}

def predictor(weights, context):
    return lambda sample: 0.5
"""


def predictions(out):
    return {(row["entry"], row["patient"]): row for row in read_rows(Path(out) / "predictions.csv")}


def fold_records(out, name):
    return json.loads((Path(out) / "entries" / name / "entry.json").read_text())["fold_records"]


def pinned(rows):
    return [{**row, "fold": index // 2 % 3} for index, row in enumerate(rows)]


def flipped(rows, fold):
    return [{**row, "mvi": 1 - row["mvi"] if row["fold"] == fold else row["mvi"]} for row in rows]


def test_a_jobs_folder_holds_no_held_out_label_and_no_id():
    entry = write_entry("inventory", INVENTORY)
    rows = pinned(clinical_rows())
    seen = []
    for name, table in (("a", rows), ("b", flipped(rows, 0))):
        harness.run(entry, benchmark=clinical_cohort(name, table, 'fold_column = "fold"'), out=f"{name}/run")
        seen.append(fold_records(f"{name}/run", "inventory"))
    # Byte for byte the same job whatever the held-out labels are, so it cannot hold them.
    assert seen[0][0]["files"] == seen[1][0]["files"]
    assert seen[0][1]["files"] != seen[1][1]["files"]
    assert sum(name.endswith("sample.safetensors") for name in seen[0][0]["files"]) == 24
    assert len(seen[0][0]["labels"]) == 16
    assert "case-" not in json.dumps(seen)


def test_flipping_held_out_labels_changes_no_prediction_of_that_fold():
    entries = [write_entry("mean"), "clinical_logistic"]
    rows = pinned(clinical_rows())
    for name, table in (("a", rows), ("b", flipped(rows, 0))):
        harness.run(entries, benchmark=clinical_cohort(name, table, 'fold_column = "fold"'), out=f"{name}/run")
    before = predictions("a/run")
    after = predictions("b/run")
    assert len(before) == 48
    for key, row in before.items():
        assert (row["probability"] == after[key]["probability"]) == (row["fold"] == "0")
        assert (row["label"] != after[key]["label"]) == (row["fold"] == "0")


def test_ids_row_order_and_the_cache_decide_nothing():
    code = MEAN_DIFFERENCE.replace(
        "    x = ", '    context.record("order", [s["age"] for s in train.samples])\n    x = '
    )
    entry = write_entry("mean", code)
    rows = pinned(clinical_rows())
    renamed = [{**row, "id": f"{'neg' if row['mvi'] == 0 else 'pos'}{99 - i}"} for i, row in enumerate(rows)]
    for name, table in (("a", rows), ("b", renamed[::-1])):
        harness.run(entry, benchmark=clinical_cohort(name, table, 'fold_column = "fold"'), out=f"{name}/run")
    assert fold_records("a/run", "mean") == fold_records("b/run", "mean")
    before = predictions("a/run")
    after = predictions("b/run")
    for old, new in zip(rows, renamed, strict=True):
        assert before["mean", old["id"]]["probability"] == after["mean", new["id"]]["probability"]


def test_a_patient_is_in_one_fold_and_scores_as_their_highest_lesion():
    code = """
    def fit(train, context):
        context.record("groups", [[s["age"], int(p)] for s, p in zip(train.samples, train.patients)])
        return {}
    def predictor(weights, context):
        return lambda sample: sample["afp"]
    """
    rows = [
        {"id": f"p{p}", "lesion": n, "mvi": int(p % 2 and n == 0), "age": p, "afp": (p * 3 + n) * 7 % 10 / 10}
        for p in range(12)
        for n in range(1 + p % 3)
    ]
    benchmark = clinical_cohort(".", rows, 'lesion = "lesion"\nfolds = 3')
    results = harness.run(write_entry("afp", code), benchmark=benchmark, out="run")
    assert (results["patients"], results["positives"], results["lesions"]) == (12, 6, 24)
    folds = read_rows("run/folds.csv")
    assert sorted(row["patient"] for row in folds) == sorted({row["id"] for row in rows})
    for fold, record in enumerate(fold_records("run", "afp")):
        assert {f"p{age:.0f}" for age, _ in record["groups"]} == {r["patient"] for r in folds if int(r["fold"]) != fold}
        assert len(set(map(tuple, record["groups"]))) == len({group for _, group in record["groups"]}) == 8
    for (entry, patient), row in predictions("run").items():
        values = [r["afp"] for r in rows if r["id"] == patient]
        assert float(row["probability"]) == {"afp": max(values), "score:number_of_lesions": len(values)}[entry]
        assert int(row["label"]) == int(patient[1:]) % 2


def test_a_case_has_no_header_text_and_only_what_the_entry_needs(tmp_path):
    code = """
    def prepare(case, context):
        image = case.images["ct_arterial"]
        return {"keys": len(image.GetMetaDataKeys()), "others": len([*case.masks, *case.clinical, *case.features])}
    def fit(train, context):
        return {}
    def predictor(weights, context):
        return lambda sample: float(sample["keys"] == sample["others"] == 0)
    """
    rows = image_rows(tmp_path)
    named = sitk.ReadImage(rows[0]["ct"])
    named.SetMetaData("patient", "Jane Roe")
    rows[0]["ct"] = "named.nrrd"
    sitk.WriteImage(named, "named.nrrd")
    harness.run(write_entry("bare", code, 'needs = ["images"]'), benchmark=image_cohort(tmp_path, rows), out="run")
    assert {row["probability"] for row in predictions("run").values()} == {"1.0"}
    assert not [path for path in Path(".mvi-zoo-cache").rglob("*") if path.is_file() and b"Jane" in path.read_bytes()]


def test_a_segmenting_entry_predicts_the_same_without_the_held_out_masks(tmp_path):
    code = """
    import numpy as np, SimpleITK as sitk
    from harness.contract import Prediction

    def prepare(case, context):
        assert not case.masks
        return {"voxels": sitk.GetArrayFromImage(case.images["ct_arterial"])}
    def fit(train, context):
        return {"usual": np.mean(list(train.masks), axis=0) > 0.5}
    def predictor(weights, context):
        return lambda s: Prediction(s["voxels"][weights["usual"]].mean() / 200, weights["usual"], {"n": 1}, ["a flag"])
    """
    entry = write_entry("segmenter", code, 'needs = ["images", "training_mask"]\ntraining_mask_margin_mm = 3')
    rows = [{**row, "fold": i // 4} for i, row in enumerate(image_rows(tmp_path))]
    found = [harness.run(entry, benchmark=image_cohort(tmp_path, rows, 'fold_column = "fold"'), out="a/run")]
    for row in rows[:4]:
        sitk.WriteImage(lesion(0, radius_mm=2)[1], row["mask"])
    found += [harness.run(entry, benchmark="benchmark.toml", out="b/run")]
    for key, row in predictions("a/run").items():
        assert (row["probability"] == predictions("b/run")[key]["probability"]) == (row["fold"] == "0")
    before, after = (results["entries"][0] for results in found)
    assert before["segmentation"]["dice_foreground"] > 0.6 > after["segmentation"]["dice_foreground"]
    assert before["flags"] == {"a flag": 8}
    assert len(read_rows("a/run/entries/segmenter/explanations.csv")) == 16


def test_the_score_is_the_saved_models():
    """Neither a tuple, which comes back from the disk as a list, nor the context of `fit` reaches the predictor."""
    code = """
    def fit(train, context):
        context.records["kept"] = True
        return {"pair": (1, 2)}
    def predictor(weights, context):
        return lambda sample: float(weights["pair"] == [1, 2] and not context.records)
    """
    harness.run(write_entry("a", code), benchmark=clinical_cohort("."), out="run")
    assert {row["probability"] for row in predictions("run").values()} == {"1.0"}


COUNTS_ITS_CALLS = """
import itertools
calls = itertools.count()
def fit(train, context):
    return {}
def predictor(weights, context):
    return lambda sample: next(calls) / 100
"""


@pytest.mark.parametrize("equal_rows", [False, True])
def test_the_order_of_calls_follows_neither_ids_nor_rows_nor_jobs(equal_rows):
    entry = write_entry("a", COUNTS_ITS_CALLS)
    same = {"age": 60, "afp": 9} if equal_rows else {}
    benchmark = clinical_cohort(".", [row | same | {"mvi": i // 32} for i, row in enumerate(clinical_rows(64))])
    for jobs in (1, 3):
        results = harness.run(entry, benchmark=benchmark, out=f"{jobs}/run", jobs=jobs)
        assert [0.2 < row["auc"] < 0.8 for row in results["entries"]] == [True]
    assert predictions("1/run") == predictions("3/run")


def test_a_step_cannot_be_given_labels_without_saying_so():
    def peek(given: SplitData, work) -> Values: ...

    with pytest.raises(TypeError, match="must declare whether it is given labels"):
        StepRequirements()(peek)


def test_values_come_back_from_the_disk_as_they_were(tmp_path):
    from harness.contract.storage import load_values, save_values

    grid = np.arange(24.0).reshape(4, 6)
    values = {
        "transposed": grid.T,
        "strided": grid[:, ::2],
        "scalar": np.array(2.5),
        "none": np.zeros((0, 3)),
        "j": [1, "a"],
    }
    save_values(values, tmp_path / "w")
    loaded = load_values(tmp_path / "w")
    assert list(loaded) == list(values)
    for name, value in values.items():
        np.testing.assert_array_equal(loaded[name], value, strict=True)
    with pytest.raises(TypeError, match="cannot be saved"):
        save_values({"model": object()}, tmp_path / "w")
