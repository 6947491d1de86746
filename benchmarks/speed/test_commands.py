"""Whole commands, on every core, as users type them. Each prints its cost."""

import sys
from pathlib import Path

import pytest

from benchmarks.speed.cohorts import three_phase_ct, wide_table
from benchmarks.speed.measure import describe_size, measure
from harness.files import read_json
from tests.helpers import COMMAND, clinical_cohort, clinical_rows, read_rows, write_rows

ROOT = Path(__file__).parents[2]
PLAIN_SCRIPT = Path(__file__).with_name("plain_script.py")
LOCAL = ("--backend", "local")
TIMED_ENTRIES = (
    "bagged_ann",
    "clinical_logistic",
    "dual_stream_mil",
    "lasso_spectral_rf",
    "multibranch_3dcnn",
    "mvi_mind",
    "peritumoral_fusion",
    "radiomics_logistic",
    "slice_resnet",
    "tumour_size",
    "zot_svc",
)
"""The entries of release 0.1.0."""


@pytest.fixture
def time_command(tmp_path, monkeypatch):
    """Runs `python -m harness` with some arguments in the test's folder, and prints its cost under a title."""
    monkeypatch.delenv("MVI_ZOO_CACHE", raising=False)

    def run(title, *arguments):
        cost = measure([*COMMAND, *arguments], tmp_path)
        print(f"\n{title}: {cost}", end="")
        return cost

    return run


def print_cache_size(working_folder):
    print(f"\nits cache: {describe_size(working_folder / 'runs' / '.mvi-zoo-cache')}", end="")


def row_statuses(run_folder):
    return [row["status"] for row in read_json(run_folder / "results.json")["entries"]]


def test_phantom(time_command, tmp_path):
    run = ("run", *TIMED_ENTRIES, *LOCAL, "--repeats", 1)
    time_command("--help", "--help")
    time_command("phantom, eleven entries, one repeat, empty cache", *run)
    print_cache_size(tmp_path)
    time_command("the same, all cached", *run)
    time_command("its report and manuscript again", "report", "runs/phantom", "--out", "paper")
    assert row_statuses(tmp_path / "runs/phantom") == ["ok"] * len(TIMED_ENTRIES)


def test_wide_table_beside_a_plain_script(time_command, tmp_path):
    benchmark = wide_table(tmp_path, patients=1500, features=4000)
    run = ("run", "radiomics_logistic", "--benchmark", benchmark, *LOCAL)
    ours = time_command("1,500 × 4,000, without the report", *run, "--no-report")
    time_command("the report, afterwards", *run)
    plain = measure(["env", "OMP_NUM_THREADS=1", sys.executable, PLAIN_SCRIPT, "cohort.csv"], tmp_path)
    print(f"\nthe plain script: {plain}\nours: {ours.cpu_seconds / plain.cpu_seconds:.2f} times its processor time")
    assert row_statuses(tmp_path / "runs/test") == ["ok"]


@pytest.mark.parametrize(("patients", "features"), [(300, 500), (3000, 500), (300, 5000), (3000, 5000)])
def test_growing_table(time_command, tmp_path, patients, features):
    """With one penalty, so that the harness's own work shows."""
    benchmark = wide_table(tmp_path, patients, features)
    few_fits = ("--set", "c=0.001", "--set", "inner_folds=2")
    time_command(f"{patients} × {features}", "run", "radiomics_logistic", *few_fits, "--benchmark", benchmark, *LOCAL)
    assert row_statuses(tmp_path / "runs/test") == ["ok"]


@pytest.mark.parametrize("slices", [40, 400])
def test_three_phase_ct(time_command, tmp_path, slices):
    """`predict` takes shipped weights, which read two of the phases."""
    benchmark = three_phase_ct(tmp_path, patients=1, slices=slices)
    without_label = benchmark.read_text().replace('[label]\ncolumn = "mvi"', "")
    benchmark.write_text(without_label)
    time_command(f"check, one patient, 512×512×{slices}", "check", "--benchmark", benchmark)
    print_cache_size(tmp_path)
    time_command("cache --clear", "cache", "--clear")
    time_command("predict, with zot_svc", "predict", "zoo/zot_svc", "--benchmark", benchmark, "--out", "p.csv", *LOCAL)
    assert len(read_rows(tmp_path / "p.csv")) == 1


def test_small_table(time_command, tmp_path):
    rows = clinical_rows(300)
    benchmark = clinical_cohort(tmp_path, rows, keys="")
    entry_on_cohort = ("clinical_logistic", "--benchmark", benchmark, *LOCAL)
    for repeats in (1, 10):
        options = ("--repeats", repeats, "--seed", repeats, "--no-report")
        time_command(f"300 patients, {repeats} repeats", "run", *entry_on_cohort, *options)
    time_command("train", "train", *entry_on_cohort, "--out", "model")

    write_rows(tmp_path / "new.csv", [rows[0] | {"age": 61}])
    time_command("predict, one patient", "predict", "model", "new.csv", *LOCAL)
    assert len(read_rows(tmp_path / "new-predictions.csv")) == 1

    suite_results = ROOT.glob("benchmarks/results/radiomics_suite/*.json")
    time_command("compare, 19 cohorts", "compare", *suite_results, "--out", "compared")
