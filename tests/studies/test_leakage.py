from pathlib import Path

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import robust_scale
from sklearn.svm import SVC

import harness
from harness.contract import Context
from harness.entries import select_entries
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.studies import leakage, leakage_features
from harness.studies.leakage_scores import across_seeds, score
from harness.studies.steps import leakage as pipelines
from tests.helpers import clinical_cohort, read_rows
from zoo.zot_svc import method

HERE = RunOptions("local", jobs=1)
SMALL = {"n_samples": 30, "n_features": 60, "n_informative": 4, "weights": [0.7, 0.3]}
CONTEXT = Context(select_entries(["zot_svc"])[0].published.settings, seed=3)


def by_hand(pipeline, x, y):
    def top(x, y):
        return np.sort(np.argsort(-np.abs(Ridge().fit(x, y).coef_))[:15])

    smote, svc = SMOTE(random_state=3).fit_resample, SVC(kernel="linear")
    if pipeline == "1":
        x, y = smote(robust_scale(x)[:, top(robust_scale(x), y)], y)
        return y, cross_val_predict(svc, x, y, cv=LeaveOneOut(), method="decision_function")
    if pipeline == "2":
        x, y = smote(robust_scale(x), y)
    scores = []
    for train, test in LeaveOneOut().split(x):
        low, median, high = np.percentile(x[train], [25, 50, 75], axis=0)
        z = (x - median) / (high - low) if pipeline == "3" else x
        z = z[:, top(z[train], y[train])]
        rows = smote(z[train], y[train]) if pipeline == "3" else (z[train], y[train])
        scores += svc.fit(*rows).decision_function(z[test]).tolist()
    return y, np.array(scores)


@pytest.mark.parametrize("pipeline", ["1", "2", "3"])
def test_pipelines_and_metrics_match_scikit_learn_however_the_work_is_shared(pipeline):
    data = pipelines.simulate(SMALL, seed=0)
    labels, scores = by_hand(pipeline, np.array([list(s.values()) for s in data.samples]), data.labels)
    run = pipelines.PIPELINES[pipeline]
    scored = sorted(row for part in range(2) for row in run(method, data, CONTEXT, slice(part, None, 2)))
    assert [row[2] for row in scored] == pytest.approx(scores, abs=1e-2)  # libsvm's tolerance
    found = score(pipeline, scored)
    assert found["scored"] == (30 if pipeline == "3" else 2 * (data.labels == 0).sum())
    assert found["auc"] == pytest.approx(roc_auc_score(labels, scores))
    assert found["sensitivity"] == recall_score(labels, scores > 0)
    assert found["precision"] == precision_score(labels, scores > 0)
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, scores > 0))


@pytest.mark.usefixtures("in_process")
def test_on_noise_only_the_leaking_pipelines_score(tmp_path, feature_rows, feature_cohort):
    # Leaving out a lesion, and not its patient, would score near 1 on these twins.
    benchmark = feature_cohort(tmp_path / "data", feature_rows(features=100, signal=0, lesions=2))
    page = leakage.study_leakage(BenchmarkFile.open(benchmark), Path("study"), HERE).read_text()
    first, second, third, folds = rows = read_rows("study/leakage.csv")
    assert [row["scored"] for row in rows] == ["80", "80", "30", "30"]
    assert min(float(first["auc"]), float(second["auc"])) > 0.9
    assert float(third["auc"]) < 0.7

    assert page.startswith("# Leakage study, NOT A LEADERBOARD: test (quick budget)")
    assert {path.name for path in Path("study").glob("[!.]*")} == {*leakage.CONTENTS, "study.json"} - {
        "seeds.csv",
        "regions.csv",
    }
    chosen = read_rows("study/selected.csv")
    assert len(chosen) == 45 and {(row["share_of_splits"], row["sd"]) for row in chosen[:15]} == {("1.0", "0.0")}
    assert not any(b"case-" in path.read_bytes() for path in Path("study").iterdir())
    assert not Path("leaderboard.md").exists()

    prepared = set(Path(".mvi-zoo-cache/prepare").iterdir())
    (entry,) = harness.run("zot_svc", benchmark=benchmark, out="run", backend="local", jobs=1)["entries"]
    assert set(Path(".mvi-zoo-cache/prepare").iterdir()) == prepared
    for name in ("auc", "ci_low", "ci_high"):
        assert float(folds[name]) == pytest.approx(entry[name])
    with pytest.raises(InputError, match="already holds"):
        leakage.study_leakage(BenchmarkFile.open(benchmark), Path("run"), HERE)


def test_the_synthetic_study_reruns_only_new_seeds(monkeypatch):
    monkeypatch.setattr(leakage, "DESIGN", SMALL)
    leakage.study_leakage(None, Path("study"), HERE, seeds=1)
    cache = Path(".mvi-zoo-cache/leakage")
    before = {path: path.read_text() for path in cache.glob("*/.contents.json")}
    page = leakage.study_leakage(None, Path("study"), HERE, seeds=2).read_text()
    assert (len(before), len(list(cache.iterdir()))) == (4, 8)
    assert all(path.read_text() == text for path, text in before.items())

    aucs = [float(row["auc"]) for row in read_rows("study/seeds.csv") if row["pipeline"] == "Pipeline 3 (all inside)"]
    assert aucs[0] != aucs[1]
    assert f"| {np.mean(aucs):.2f} ± {np.std(aucs, ddof=1):.2f} | {min(aucs):.2f}–{max(aucs):.2f} | 0.78 |" in page
    assert "(synthetic data)" in page.splitlines()[0]


def test_the_most_often_chosen_features_are_averaged_and_counted_by_region():
    selections = [{"ct_zot_a": 1, "ct_tumour_b": 5}, {"ct_zot_a": 3, "ct_tumour_c": 6}]
    rows = leakage_features.most_chosen("3", selections)
    assert [list(row.values())[1:] for row in rows] == [["ct_zot_a", 1, 2, 1], ["ct_tumour_c", 0.5, 6, 0]]
    assert leakage_features.by_region({"3": rows}, ["ct_tumour", "ct_zot"]) == [
        {"pipeline": "3", "ct_tumour": 1, "ct_zot": 1}
    ]


def test_a_seed_without_a_positive_call_has_no_precision():
    rows = [score("3", [(0, 1, top), (1, 0, -2.0)]) for top in (-1.0, 1.0)]
    (precision,) = (row for row in across_seeds(rows) if row["seeds"] and row["metric"] == "precision")
    assert (precision["seeds"], precision["mean"], precision["sd"]) == (1, 1.0, None)


@pytest.mark.parametrize("name", ["notes.txt", "leakage.csv", "study.json"])
def test_a_folder_with_others_files_is_refused(name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    with pytest.raises(InputError, match="already holds"):
        leakage.study_leakage(None, Path("mine"), HERE)
    assert Path("mine", name).read_text() == "mine"


def test_a_cohort_without_radiomics_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs radiomics"):
        leakage.study_leakage(BenchmarkFile.open(clinical_cohort(tmp_path / "data")), Path("study"), HERE)
