"""Variants that combine, and entries that would take too long."""

import json
from pathlib import Path

import pytest

import harness
from harness.commands.predict import predict
from harness.entries import select_entries
from harness.entries.entry import UNKNOWN_VARIANT
from tests.helpers import (
    clinical_cohort,
    clinical_rows,
    read_rows,
    refused,
    request,
    train,
    write_benchmark,
    write_entry,
)

ECHO = """
def fit(train, context):
    return {"columns": len(train.samples[0])}
def predictor(weights, context):
    return lambda sample: context.settings["a"] + context.settings["b"] + weights["columns"] / 1000
"""
VARIANTS = """
needs = ["clinical"]
[settings]
a = 0.0
b = 0.0
[variants.both]
a = 0.1
b = 0.01
[variants.one]
a = 0.2
"""


def test_variants_and_a_clinical_set_combine_from_left_to_right():
    write_entry("zoo/echo", ECHO, VARIANTS)
    benchmark = write_benchmark(
        ".", clinical_rows(), 'clinical = ["age", "afp"]\nfolds = 2', '[clinical_sets]\nlab = "afp"'
    )
    expected = {"echo:both+one": 0.212, "echo:one+both": 0.112, "echo:both+one+lab": 0.211}
    results = harness.run(list(expected), benchmark=benchmark, out="run")
    assert {row["entry"]: float(row["probability"]) for row in read_rows("run/predictions.csv")} == pytest.approx(
        expected
    )
    assert not any(row["stale"] for row in results["entries"])
    assert train("echo:lab+both+one", benchmark, "bundle").config.name == "echo:both+one+lab"
    predict(request(benchmark), Path("p.csv"))
    assert float(read_rows("p.csv")[0]["probability"]) == pytest.approx(0.211)
    with refused(UNKNOWN_VARIANT, match="'two'"):
        harness.run("echo:one+two", benchmark=benchmark)


def test_the_pretrained_files_of_two_variants_merge():
    (entry,) = select_entries(["mvi_mind:swin+resnet34"])
    repos = {name: item.repo for name, item in entry.manifest("paper").pretrained.items()}
    assert repos == {"segmenter": "timm/swin_base_patch4_window7_224.ms_in1k", "classifier": "timm/resnet34.a1_in1k"}
    assert entry.manifest("quick").pretrained == {}


def test_all_skips_what_would_take_over_a_day_and_keeps_its_earlier_row(monkeypatch):
    monkeypatch.setattr("harness.entries.sources.BUILT_IN", Path("none"))
    slow = 'needs = ["clinical"]\ncpu_seconds_per_lesion = 1e6\n[budget.quick]\ncpu_seconds_per_lesion = 1'
    write_entry("zoo/slow", manifest=slow)
    benchmark = clinical_cohort(".")
    (row,) = harness.run(all=True, benchmark=benchmark, out="a/run")["entries"]
    assert row["status"] == "skipped" and "days" in row["reason"] and "run slow --budget quick" in row["reason"]
    assert harness.run("slow", all=True, benchmark=benchmark, out="b/run")["entries"][0]["status"] == "ok"
    harness.run(all=True, benchmark=benchmark, out="a/run", budget="quick")
    monkeypatch.setenv("MVI_ZOO_CACHE", "empty")
    harness.run(all=True, benchmark=benchmark, out="a/run")
    (kept,) = json.loads(Path("a/run/results.json").read_text())["entries"]
    assert (kept["status"], kept["budget"]) == ("ok", "quick")
