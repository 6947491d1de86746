"""Benchmarks are found from a working folder, which need not be the current directory."""

from pathlib import Path

from harness.pipeline.preparing.benchmark_file import NO_BENCHMARK_FILE, BenchmarkFile, benchmarks_in
from harness.pipeline.preparing.validation import load_checked_cohort
from tests.cohort.support import raised_problems
from tests.helpers import LOCAL, clinical_cohort

PROJECT = Path("project")


def test_the_table_the_run_and_the_cache_lie_under_the_working_folder():
    clinical_cohort(PROJECT / "data")
    file = BenchmarkFile.open("data/benchmark.toml", working_folder=PROJECT)
    staged = load_checked_cohort(file, file.workspace(LOCAL), "cross-validate")
    assert staged.cohort.table == PROJECT / "data" / "cohort.csv"
    assert file.run_folder == PROJECT / "runs" / "test"
    assert staged.workspace.store.root.is_relative_to(PROJECT.resolve())
    assert not Path("runs").exists()


def test_a_relative_data_folder_starts_from_the_working_folder():
    clinical_cohort(PROJECT)
    assert BenchmarkFile.open("benchmark.toml", "moved", working_folder=PROJECT).table_folder == PROJECT / "moved"


def test_the_benchmarks_of_a_folder_open_from_the_same_working_folder():
    for name in ("a", ".hidden"):
        clinical_cohort(PROJECT / "cohorts" / name)
    (path,) = benchmarks_in(Path("cohorts"), working_folder=PROJECT)
    assert BenchmarkFile.open(path, working_folder=PROJECT).table_folder == PROJECT / "cohorts" / "a"


def test_a_benchmark_in_the_current_directory_is_not_found_from_another_working_folder():
    clinical_cohort(".")
    (problem,) = raised_problems(BenchmarkFile.open, "benchmark.toml", working_folder=PROJECT)
    assert (problem.kind, problem.file) == (NO_BENCHMARK_FILE, PROJECT / "benchmark.toml")
