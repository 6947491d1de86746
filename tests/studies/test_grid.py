import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score, roc_auc_score

from harness.cohort.splits import fold_splits
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.running.entry_run import EntryRun
from harness.studies import grid
from harness.studies.cohort import StudyCohort
from harness.studies.folder import StudyFolder
from harness.studies.grid_design import QUICK, Design
from harness.studies.grid_scores import HeldOut, analyse
from harness.studies.steps.blocks import FILE, load_blocks
from tests.helpers import cli, read_rows

HERE = RunOptions("local", jobs=1)
TINY = replace(QUICK, inner_folds=2, forest_trees=2, boosted_trees=2, ada_stumps=2, mlp_iterations=2, sigmoid_folds=2)
SMALL = Design(TINY, ("PCA", "ICA", "Isomap", "spectral"), (10,))
NAMES = ["LR + all features", "LR + LASSO", "LR + PCA-10"]


def open_cohort(benchmark):
    file = BenchmarkFile.open(benchmark)
    return StudyCohort.open(grid.ENTRY, file, None, file.workspace(HERE, Path("study")))


def test_the_grid_has_558_models():
    assert len(set(Design(QUICK).models)) == 558


def test_the_nested_estimate_follows_the_inner_folds_and_not_the_test_folds():
    labels = np.array([0, 0, 1, 1])
    perfect, fair, reversed_ = [0.1, 0.2, 0.8, 0.9], [0.1, 0.7, 0.6, 0.9], [0.9, 0.8, 0.2, 0.1]
    outer = [HeldOut(labels, np.array([perfect, fair, reversed_]))] * 2
    inner = [[HeldOut(labels, np.array(models))] for models in ([fair, perfect, fair], [fair, fair, perfect])]
    findings = analyse(NAMES, outer, inner)
    best, nested = (row for row in findings.selection if row["rule"] == "auc")
    assert (best["model"], best["auc"]) == ("LR + all features", 1)
    assert (nested["model"], nested["auc"]) == ("LR + LASSO; LR + PCA-10", (0.75 + 0) / 2)
    assert [row["auc_difference"] for row in findings.comparisons] == [0.25, 1, -0.75]


def test_metrics_are_scikit_learns_averaged_over_folds():
    rng, labels = np.random.default_rng(0), np.arange(12) % 2
    outer = [HeldOut(labels, rng.random((3, 12)) * [[1], [1], [0.4]]) for _ in range(3)]

    def five(p):
        called = p >= 0.5
        others = [metric(labels, called) for metric in (accuracy_score, recall_score, f1_score)]
        return [*others, precision_score(labels, called, zero_division=0), roc_auc_score(labels, p)]

    rows = analyse(NAMES, outer, [outer] * 3).models
    expected = {name: np.mean([five(fold.probabilities[i]) for fold in outer]) for i, name in enumerate(NAMES)}
    assert {row["model"]: row["mean_of_five"] for row in rows} == pytest.approx(expected)
    assert [row["model"] for row in rows] == sorted(expected, key=expected.get, reverse=True)


@pytest.mark.usefixtures("in_process")
def test_a_small_grid_finds_the_signal_and_leaks_nothing(tmp_path, feature_rows, feature_cohort):
    rows = feature_rows(patients=24, features=8, signal=3, lesions=2)
    cohort = open_cohort(feature_cohort(tmp_path / "data", rows, 'folds = 2\nsynthetic = true\naccept = ["f_0"]'))
    folder = StudyFolder(Path("study"), "grid", "test", grid.CONTENTS)
    grid.run_grid(cohort, SMALL, folder)

    models = {row["model"]: row for row in read_rows("study/grid.csv")}
    assert len(models) == 90
    assert float(models["LR + LASSO"]["auc"]) > 0.9
    pairs = {row["model"]: row for row in read_rows("study/paper_pairs.csv")}
    gain = float(models["LDA + LASSO"]["auc"]) - float(models["LDA + all features"]["auc"])
    assert (len(pairs), float(pairs["LDA + LASSO"]["auc_difference"])) == (5, pytest.approx(gain))
    page = Path("study/grid.md").read_text()
    assert page.startswith("# Grid study: test (synthetic data, quick budget), without UMAP")
    assert "named dimensions in some fits: PCA-10, ICA-10" in page
    assert {path.name for path in Path("study").glob("[!.]*")} == {*grid.CONTENTS, "study.json"}
    assert not any(b"case-" in path.read_bytes() for path in Path("study").iterdir())
    StudyFolder(Path("study"), "grid", "test", grid.CONTENTS)
    with pytest.raises(InputError, match="already holds"):
        StudyFolder(Path("study"), "grid", "another", grid.CONTENTS)

    # Held-out labels reach no task, and one held-out patient's features move no other row.
    first = grid.SplitTasks(cohort, SMALL, fold_splits(cohort.fold_of)[0])
    changed = min(first.split.test)
    flipped = [row | {"mvi": 1 - row["mvi"]} if cohort.fold_of[row["id"]] == 0 else row for row in rows]
    moved = [row | {"f_1": 50 + row["lesion"]} if row["id"] == changed else row for row in rows]
    splits = []
    for name, table in (("flipped", flipped), ("moved", moved)):
        other = open_cohort(feature_cohort(tmp_path / name, table, 'folds = 2\naccept = ["f_0"]'))
        splits.append(grid.SplitTasks(other, SMALL, first.split))
    assert splits[0].predict.key == first.predict.key
    EntryRun(other.plan, []).finish_alone()
    other.plan.workspace.require("Reducing", [splits[1].reduce])
    before, after = (load_blocks(split.reduce.folder / FILE) for split in (first, splits[1]))
    kept = [[u.patient != changed for u in own.cohort.plan.held_out(own.split)] for own in (first, splits[1])]
    for name in before:
        assert np.array_equal(before[name][0], after[name][0])
        assert before[name][1][kept[0]] == pytest.approx(after[name][1][kept[1]])


def test_inner_folds_hold_only_the_training_patients(tmp_path, feature_rows, feature_cohort):
    rows = [row | {"site": "AB"[i >= 24]} for i, row in enumerate(feature_rows())]
    cohort = open_cohort(feature_cohort(tmp_path / "data", rows, 'folds = 2\nsite = "site"\nexternal_sites = ["B"]'))
    inner = grid.inner_folds(cohort, outer=0, wanted=5)
    assert set(inner) == {row["id"] for row in rows[:24] if cohort.fold_of[row["id"]] == 1}
    assert sorted(fold for patient, fold in inner.items() if cohort.labels[patient]) == [0, 1, 2, 3]
    assert [len(cohort.plan.split_data(split).labels) for split in fold_splits(inner)] == [9] * 4


def test_too_few_patients_for_inner_folds_are_refused(tmp_path, feature_rows, feature_cohort):
    benchmark = feature_cohort(tmp_path / "data", feature_rows(patients=12))
    done = cli("study", "grid", "--benchmark", benchmark, "--out", "study", "--no-umap", "--backend", "local")
    assert (done.returncode, "needs at least 3" in done.stderr) == (2, True)


def test_without_umap_the_grid_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(InputError, match="pip install umap-learn"):
        grid.study_grid(BenchmarkFile.open("phantom"), Path("study"), HERE, None, umap=True)


@pytest.mark.slow
def test_the_whole_grid_runs(tmp_path, feature_rows, feature_cohort):
    benchmark = feature_cohort(tmp_path / "data", feature_rows(signal=4), 'folds = 2\naccept = ["f_0"]')
    done = cli("study", "grid", "--benchmark", benchmark, "--out", "study", "--jobs", 1)
    assert done.returncode == 0, done.stderr
    aucs = {row["model"]: float(row["auc"]) for row in read_rows("study/grid.csv")}
    assert len(aucs) == 558
    assert aucs["LR + LASSO + UMAP-10"] > 0.9
