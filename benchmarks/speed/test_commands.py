"""Whole commands, on every core, as users type them. Each prints its cost."""

import sys
from pathlib import Path

import pytest

from benchmarks.speed.cohorts import three_phase_ct, wide_table
from benchmarks.speed.measure import measure, size_of
from harness.files import read_json
from tests.helpers import COMMAND, clinical_cohort, clinical_rows, read_rows, write_rows

NEWER = ("lasso_logistic", "combined_logistic", "habitat_radiomics", "dinov2_probe")
ROOT = Path(__file__).parents[2]
FIRST_RELEASE = [path.parent.name for path in sorted(ROOT.glob("zoo/*/entry.toml")) if path.parent.name not in NEWER]
LOCAL = ("--backend", "local")


@pytest.fixture
def timed(tmp_path, monkeypatch):
    monkeypatch.delenv("MVI_ZOO_CACHE", raising=False)

    def run(title, *words):
        cost = measure([*COMMAND, *words], tmp_path)
        print(f"\n{title}: {cost}", end="")
        return cost

    return run


def statuses(folder):
    return [row["status"] for row in read_json(folder / "results.json")["entries"]]


def test_phantom(timed, tmp_path):
    words = ("run", *FIRST_RELEASE, *LOCAL)
    timed("--help", "--help")
    timed("phantom, eleven entries, one repeat, empty cache", *words, "--repeats", 1)
    print("\nits cache: {:.0f} MB in {} files".format(*size_of(tmp_path / "runs/.mvi-zoo-cache")), end="")
    timed("the same, all cached", *words, "--repeats", 1)
    timed("its report and manuscript again", "report", "runs/phantom", "--out", "paper")
    assert statuses(tmp_path / "runs/phantom") == ["ok"] * 11


def test_wide_table_beside_a_plain_script(timed, tmp_path):
    words = ("run", "radiomics_logistic", "--benchmark", wide_table(tmp_path, 1500, 4000), *LOCAL)
    ours = timed("1,500 × 4,000, without the report", *words, "--no-report")
    report = timed("the report, afterwards", *words)
    theirs = measure(
        ["env", "OMP_NUM_THREADS=1", sys.executable, Path(__file__).with_name("plain_script.py"), "cohort.csv"],
        tmp_path,
    )
    print(f"\nthe plain script: {theirs}\nours: {ours.cpu_seconds / theirs.cpu_seconds:.2f} times its processor time")
    assert statuses(tmp_path / "runs/test") == ["ok"] and report.seconds


@pytest.mark.parametrize(("patients", "features"), [(300, 500), (3000, 500), (300, 5000), (3000, 5000)])
def test_growing_table(timed, tmp_path, patients, features):
    """With one penalty, so that the harness's own work shows."""
    file, few_fits = wide_table(tmp_path, patients, features), ("--set", "c=0.001", "--set", "inner_folds=2")
    timed(f"{patients} × {features}", "run", "radiomics_logistic", *few_fits, "--benchmark", file, *LOCAL)
    assert statuses(tmp_path / "runs/test") == ["ok"]


@pytest.mark.parametrize("slices", [40, 400])
def test_three_phase_ct(timed, tmp_path, slices):
    """`predict` takes shipped weights, which read two of the phases."""
    file = three_phase_ct(tmp_path, 1, slices)
    file.write_text(file.read_text().replace('[label]\ncolumn = "mvi"', ""))
    timed(f"check, one patient, 512×512×{slices}", "check", "--benchmark", file)
    print("\nits cache: {:.0f} MB in {} files".format(*size_of(tmp_path / "runs/.mvi-zoo-cache")), end="")
    timed("cache --clear", "cache", "--clear")
    timed("predict, with zot_svc", "predict", "zoo/zot_svc", "--benchmark", file, "--out", "p.csv", *LOCAL)
    assert len(read_rows(tmp_path / "p.csv")) == 1


def test_small_table(timed, tmp_path):
    rows = clinical_rows(300)
    words = ("clinical_logistic", "--benchmark", clinical_cohort(tmp_path, rows, keys=""), *LOCAL)
    for repeats in (1, 10):
        timed(f"300 patients, {repeats} repeats", "run", *words, "--repeats", repeats, "--seed", repeats, "--no-report")
    timed("train", "train", *words, "--out", "model")
    write_rows(tmp_path / "new.csv", [rows[0] | {"age": 61}])
    timed("predict, one patient", "predict", "model", "new.csv", *LOCAL)
    timed(
        "compare, 19 cohorts", "compare", *ROOT.glob("benchmarks/results/radiomics_suite/*.json"), "--out", "compared"
    )
    assert len(read_rows(tmp_path / "new-predictions.csv")) == 1
