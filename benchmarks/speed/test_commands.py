"""Whole commands, on every core."""

import subprocess
import time

import pytest

from harness.files import read_json
from tests.helpers import COMMAND, clinical_cohort, clinical_rows, image_cohort, image_rows

RADIOMICS_ENTRIES = ["radiomics_logistic", "bagged_ann", "zot_svc", "lasso_spectral_rf"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setenv("MVI_ZOO_CACHE", str(tmp_path / "cache"))
    return lambda *words: subprocess.run([*COMMAND, *words], cwd=tmp_path, check=True, capture_output=True, text=True)


def test_help(benchmark, command):
    benchmark.group = "--help"
    assert "run" in benchmark.pedantic(command, ("--help",), rounds=10).stdout


@pytest.mark.parametrize("patients", [100, 300, 1000])
def test_a_folds_cost_beyond_its_fit(benchmark, command, tmp_path, patients):
    """From the further time that 40 more folds take, so that the command's own start is left out."""
    benchmark.group, cohort = "one more fold", clinical_cohort(tmp_path, clinical_rows(patients), keys="")

    def seconds_beyond_fits(repeats, seed):
        started, options = time.perf_counter(), ("--repeats", str(repeats), "--seed", str(seed), "--jobs", "1")
        command("run", "clinical_logistic", "--benchmark", str(cohort), "--backend", "local", "--no-report", *options)
        (row,) = read_json(tmp_path / "runs/test/results.json")["entries"]
        return time.perf_counter() - started - row["train_seconds_per_fold"] * len(row["fold_aucs"])

    beyond = benchmark.pedantic(lambda: -seconds_beyond_fits(1, 0) + seconds_beyond_fits(9, 1), rounds=1) / 40
    print(f"\n{patients} patients: {beyond:.3f} s a fold")
    assert len(read_json(tmp_path / "runs/test/results.json")["entries"][0]["fold_aucs"]) == 45


@pytest.fixture(scope="module")
def phantom_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("phantom")


@pytest.mark.parametrize("cache", ["empty", "full"])
def test_phantom(benchmark, command, phantom_folder, monkeypatch, cache):
    benchmark.group = f"run --all, {cache} cache"
    monkeypatch.setenv("MVI_ZOO_CACHE", str(phantom_folder / "cache"))
    words = ("run", "--all", "--backend", "local", "--out", str(phantom_folder / "run"))
    rounds = {"rounds": 1} if cache == "empty" else {"rounds": 5, "warmup_rounds": 1}
    benchmark.pedantic(command, words, **rounds)
    assert {entry["status"] for entry in read_json(phantom_folder / "run/results.json")["entries"]} == {"ok"}


@pytest.mark.parametrize("patients", [50, 500])
def test_more_patients(benchmark, command, tmp_path, patients):
    benchmark.group = "four radiomics entries"
    cohort = image_cohort(tmp_path, image_rows(tmp_path, patients))
    words = ("run", *RADIOMICS_ENTRIES, "--benchmark", str(cohort), "--backend", "local", "--no-report")
    benchmark.pedantic(command, words, rounds=1)
    entries = read_json(tmp_path / "runs/test/results.json")["entries"]
    assert {entry["status"] for entry in entries} == {"ok"}
    benchmark.extra_info["preparation_seconds"] = patients * sum(
        entry["prepare_seconds_per_patient"] for entry in entries
    )
    benchmark.extra_info["peak_memory_mb"] = max(entry["peak_memory_mb"] for entry in entries)
    print(f"\n{patients} patients: {benchmark.extra_info}")
