"""`masks = "partial"`: a cohort in which only some patients were outlined."""

import json
from pathlib import Path

import pytest

import harness
from harness.bundles.suitability import MODEL_INPUT_LACKING
from harness.problems import Action, Remedy
from tests.cohort.support import raised_problems
from tests.helpers import cli, image_rows, read_rows, request, train, write_benchmark, write_entry

SEGMENTS = """
import numpy as np
from harness.contract import Prediction
def prepare(case, context):
    return {"shape": np.array(case.images["ct_arterial"].GetSize()[::-1]), "slices": np.array(case.mask_slices or [])}
def fit(train, context):
    context.record("masks", sum(mask is not None for mask in train.masks))
    context.record("portal", sum(mask is not None for mask in train.masks_on["ct_portal"]))
    context.record("samples", len(train.samples))
    return {}
def predictor(weights, context):
    return lambda s: Prediction(0.5, np.ones(s["shape"], bool), {"slices": s["slices"].tolist()})
"""
SEGMENTER = """
needs = ["images", "training_mask"]
[variants.trimmed]
needs = ["images", "training_mask", "mask_slices"]
"""
COUNTS_MASKS = """
def prepare(case, context):
    return {"masks": len(case.masks), "origin": case.images["ct_portal"].GetOrigin()[0]}
def fit(train, context):
    context.record("seen", sorted({(float(s["masks"]), float(s["origin"])) for s in train.samples}))
    return {}
def predictor(weights, context):
    return lambda sample: 0.5
"""


def cohort(keys, without=range(3)):
    rows = image_rows("data")
    for index in without:
        rows[index]["mask"] = "" if index else "n/a"
    keys = f'mask = "mask"\nreference = "ct_arterial"\nfolds = 2\naccept = ["registration", "same image"]\n{keys}'
    return write_benchmark("data", rows, keys, '[images]\nct_arterial = "ct"\nct_portal = "ct"')


def folds_of(entry):
    return json.loads(Path(f"run/entries/{entry}/entry.json").read_text())["fold_records"]


@pytest.mark.thorough
def test_patients_without_a_mask_stay_and_only_a_segmenter_gets_the_others_masks():
    benchmark = cohort('masks = "partial"')
    segmenter = write_entry("segments", SEGMENTS, SEGMENTER)
    optional = write_entry("optional", COUNTS_MASKS, 'needs = ["images"]\noptional = ["mask"]')
    entries = [segmenter, "segments:trimmed", optional, "tumour_size", "zot_svc"]
    results = harness.run(entries, benchmark=benchmark, out="run", report=True)
    rows = {row["name"]: row for row in results["entries"]}

    assert (results["patients"], results["exclusions"]) == (8, {})
    for name in ("segments:trimmed", "tumour_size", "zot_svc"):
        assert rows[name]["status"] == "skipped" and "masks for only some patients" in rows[name]["reason"]
    assert [sum(fold[key] for fold in folds_of("segments")) for key in ("samples", "masks", "portal")] == [8, 5, 5]
    assert 0 < rows["segments"]["segmentation"]["dice_foreground"] < 0.2
    assert [fold["seen"] for fold in folds_of("optional")] == [[[0, -20]]] * 2
    assert Path("run/report.html").exists()
    assert "without a mask: 3 lesions" in cli("check", "--benchmark", benchmark).stdout


@pytest.mark.thorough
def test_a_trimmed_variant_gets_the_range_of_slices_and_its_weights_need_masks():
    write_entry("segments", SEGMENTS, SEGMENTER)
    benchmark = cohort("", without=())
    harness.run("segments:trimmed", benchmark=benchmark, out="run")
    slices = {row["patient"]: row["value"] for row in read_rows("run/entries/segments@trimmed/explanations.csv")}
    assert slices["case-000"] == "[5, 6, 7, 8, 9]"  # A ball of 6 mm around slice 7, in slices of 3 mm.
    train("segments:trimmed", benchmark, "bundle")
    partial = request(cohort('masks = "partial"'), entry=Path("segments"))
    (problem,) = raised_problems(partial.model.adapt_benchmark, partial.file.benchmark, allow_synthetic=False)
    assert (problem.kind, problem.remedies) == (MODEL_INPUT_LACKING, (Remedy(Action.SET_KEY, "mask"),))
