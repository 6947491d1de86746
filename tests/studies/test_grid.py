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
from harness.results.output import OUTPUT_TAKEN
from harness.studies import grid
from harness.studies.cohort import StudyCohort
from harness.studies.folder import StudyFolder
from harness.studies.grid_design import QUICK_SIZES, GridDesign
from harness.studies.grid_scores import BY_AUC, analyse
from harness.studies.held_out import HeldOutPatients
from harness.studies.steps.blocks import BLOCKS_FILE, load_blocks
from tests.helpers import cli, read_rows

HERE = RunOptions("local", jobs=1)
TINY = replace(
    QUICK_SIZES, inner_folds=2, forest_trees=2, boosted_trees=2, ada_stumps=2, mlp_iterations=2, sigmoid_folds=2
)
SMALL = GridDesign(TINY, ("PCA", "ICA", "Isomap", "spectral"), (10,))
NAMES = ["LR + all features", "LR + LASSO", "LR + PCA-10"]


def open_cohort(benchmark):
    file = BenchmarkFile.open(benchmark)
    return StudyCohort.open(grid.ENTRY, file, None, file.workspace(HERE, Path("study")))


def scored_split(labels, probabilities_by_model):
    """Gives one split's held-out patients as scored by the three models of `NAMES`."""
    return {
        name: HeldOutPatients(labels, np.array(probabilities))
        for name, probabilities in zip(NAMES, probabilities_by_model, strict=True)
    }


def test_the_grid_has_558_models():
    assert len(set(GridDesign(QUICK_SIZES).models)) == 558


def test_the_nested_estimate_follows_the_inner_folds_and_not_the_test_folds():
    labels = np.array([0, 0, 1, 1])
    perfect = [0.1, 0.2, 0.8, 0.9]
    fair = [0.1, 0.7, 0.6, 0.9]
    backwards = [0.9, 0.8, 0.2, 0.1]
    folds = [scored_split(labels, [perfect, fair, backwards])] * 2
    inner_folds_by_fold = [[scored_split(labels, [fair, perfect, fair])], [scored_split(labels, [fair, fair, perfect])]]
    findings = analyse(folds, inner_folds_by_fold)
    best, nested = (selection for selection in findings.selection if selection.rule == BY_AUC)
    assert (best.model, best.performance.metrics.auc) == ("LR + all features", 1)
    assert (nested.model, nested.performance.metrics.auc) == ("LR + LASSO; LR + PCA-10", (0.75 + 0) / 2)
    assert [comparison.auc_difference for comparison in findings.comparisons] == [0.25, 1, -0.75]


def test_metrics_are_scikit_learns_averaged_over_folds():
    rng = np.random.default_rng(0)
    labels = np.arange(12) % 2
    # The third model calls no patient positive.
    folds = [scored_split(labels, rng.random((3, 12)) * [[1], [1], [0.4]]) for _ in range(3)]

    def five_metrics(probabilities):
        called = probabilities >= 0.5
        others = [metric(labels, called) for metric in (accuracy_score, recall_score, f1_score)]
        return [*others, precision_score(labels, called, zero_division=0), roc_auc_score(labels, probabilities)]

    models = analyse(folds, [folds] * 3).models
    expected = {name: np.mean([five_metrics(fold[name].scores) for fold in folds]) for name in NAMES}
    assert {ranked.model: ranked.performance.metrics.mean_of_five for ranked in models} == pytest.approx(expected)
    assert [ranked.model for ranked in models] == sorted(expected, key=expected.get, reverse=True)


@pytest.mark.thorough
@pytest.mark.usefixtures("in_process")
def test_a_small_grid_finds_the_signal_and_leaks_nothing(tmp_path, feature_rows, feature_cohort):
    rows = feature_rows(patients=24, features=8, signal=3, lesions=2)
    cohort = open_cohort(feature_cohort(tmp_path / "data", rows, 'folds = 2\nsynthetic = true\naccept = ["f_0"]'))
    folder = StudyFolder(Path("study"), "grid", "test", grid.FILE_NAMES)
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
    assert {path.name for path in Path("study").glob("[!.]*")} == {*grid.FILE_NAMES, "study.json"}
    assert not any(b"case-" in path.read_bytes() for path in Path("study").iterdir())
    StudyFolder(Path("study"), "grid", "test", grid.FILE_NAMES)
    with pytest.raises(InputError) as raised:
        StudyFolder(Path("study"), "grid", "another", grid.FILE_NAMES)
    assert [problem.kind for problem in raised.value.details] == [OUTPUT_TAKEN]

    split = fold_splits(cohort.fold_of)[0]
    original = grid.GridSplit(cohort, SMALL, split)

    def same_split_of(name, changed_rows):
        other_cohort = open_cohort(feature_cohort(tmp_path / name, changed_rows, 'folds = 2\naccept = ["f_0"]'))
        return grid.GridSplit(other_cohort, SMALL, split)

    # Held-out labels reach no task.
    flipped_rows = [row | {"mvi": 1 - row["mvi"]} if row["id"] in split.test else row for row in rows]
    assert same_split_of("flipped", flipped_rows).predict_task.key == original.predict_task.key

    # One held-out patient's features move no other row.
    moved_patient = min(split.test)
    moved_rows = [row | {"f_1": 50 + row["lesion"]} if row["id"] == moved_patient else row for row in rows]
    moved = same_split_of("moved", moved_rows)
    moved.cohort.prepare_samples()
    moved.cohort.plan.workspace.require("Reducing", [moved.reduce_task])
    blocks_after = blocks_without(moved_patient, moved)
    for name, before in blocks_without(moved_patient, original).items():
        assert np.array_equal(before.training, blocks_after[name].training)
        assert before.held_out == pytest.approx(blocks_after[name].held_out)


def blocks_without(held_out_patient, grid_split):
    blocks = load_blocks(grid_split.reduce_task.folder / BLOCKS_FILE)
    is_kept = [unit.patient != held_out_patient for unit in grid_split.cohort.plan.held_out(grid_split.split)]
    return {name: block._replace(held_out=block.held_out[is_kept]) for name, block in blocks.items()}


def test_inner_folds_hold_only_the_training_patients(tmp_path, feature_rows, feature_cohort):
    rows = [row | {"site": "A" if number < 24 else "B"} for number, row in enumerate(feature_rows())]
    cohort = open_cohort(feature_cohort(tmp_path / "data", rows, 'folds = 2\nsite = "site"\nexternal_sites = ["B"]'))
    inner = grid.assign_inner_folds(cohort, outer_fold=0, wanted_folds=5)
    assert set(inner) == {row["id"] for row in rows[:24] if cohort.fold_of[row["id"]] == 1}
    assert sorted(fold for patient, fold in inner.items() if cohort.labels[patient]) == [0, 1, 2, 3]
    assert [len(cohort.plan.split_data(split).labels) for split in fold_splits(inner)] == [9] * 4


def test_too_few_patients_for_inner_folds_are_refused(tmp_path, feature_rows, feature_cohort):
    benchmark = feature_cohort(tmp_path / "data", feature_rows(patients=12))
    done = cli("study", "grid", "--benchmark", benchmark, "--out", "study", "--no-umap", "--backend", "local")
    assert (done.returncode, "needs at least 3" in done.stderr) == (2, True)
    with pytest.raises(InputError) as raised:
        grid.assign_inner_folds(open_cohort(benchmark), outer_fold=0, wanted_folds=5)
    assert [problem.kind for problem in raised.value.details] == [grid.TOO_FEW_FOR_INNER_FOLDS]


def test_without_umap_the_grid_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(InputError, match="pip install umap-learn"):
        grid.run_grid_study(BenchmarkFile.open("phantom"), Path("study"), HERE, None, umap=True)


@pytest.mark.slow
def test_the_whole_grid_runs(tmp_path, feature_rows, feature_cohort):
    benchmark = feature_cohort(tmp_path / "data", feature_rows(signal=4), 'folds = 2\naccept = ["f_0"]')
    done = cli("study", "grid", "--benchmark", benchmark, "--out", "study", "--jobs", 1)
    assert done.returncode == 0, done.stderr
    aucs = {row["model"]: float(row["auc"]) for row in read_rows("study/grid.csv")}
    assert len(aucs) == 558
    assert aucs["LR + LASSO + UMAP-10"] > 0.9
