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
from harness.report.markdown import table
from harness.results.output import OUTPUT_TAKEN
from harness.studies import leakage, leakage_features, leakage_page
from harness.studies.cohort import STUDY_WITHOUT_RADIOMICS
from harness.studies.folder import StudyFolder
from harness.studies.leakage_features import ChosenFeature, RegionCounts
from harness.studies.leakage_scores import score_pipeline, summarise_seeds
from harness.studies.steps import leakage as pipelines
from harness.studies.steps.leakage import HeldOutScore
from tests.helpers import clinical_cohort, read_rows
from zoo.zot_svc import method

HERE = RunOptions("local", jobs=1)
SMALL = {"n_samples": 30, "n_features": 60, "n_informative": 4, "weights": [0.7, 0.3]}
CONTEXT = Context(select_entries(["zot_svc"])[0].base_manifest.settings, seed=3)


def strongest_columns(features, labels):
    coefficients = np.abs(Ridge().fit(features, labels).coef_)
    return np.sort(np.argsort(-coefficients)[:15])


def oversample(features, labels):
    return SMOTE(random_state=3).fit_resample(features, labels)


def by_hand(pipeline, features, labels):
    """Gives the labels and held-out scores of one of the paper's pipelines, from scikit-learn alone."""
    svc = SVC(kernel="linear")
    if pipeline == "1":
        scaled = robust_scale(features)
        features, labels = oversample(scaled[:, strongest_columns(scaled, labels)], labels)
        return labels, cross_val_predict(svc, features, labels, cv=LeaveOneOut(), method="decision_function")
    if pipeline == "2":
        features, labels = oversample(robust_scale(features), labels)
    scores = []
    for train, test in LeaveOneOut().split(features):
        scaled = features
        if pipeline == "3":
            low, median, high = np.percentile(features[train], [25, 50, 75], axis=0)
            scaled = (features - median) / (high - low)
        selected = scaled[:, strongest_columns(scaled[train], labels[train])]
        if pipeline == "3":
            svc.fit(*oversample(selected[train], labels[train]))
        else:
            svc.fit(selected[train], labels[train])
        scores += svc.decision_function(selected[test]).tolist()
    return labels, np.array(scores)


@pytest.mark.parametrize("pipeline", ["1", "2", "3"])
def test_pipelines_and_metrics_match_scikit_learn_however_the_work_is_shared(pipeline):
    data = pipelines.simulate(SMALL, seed=0)
    features = np.array([list(sample.values()) for sample in data.samples])
    labels, scores = by_hand(pipeline, features, data.labels)
    run_pipeline = pipelines.PIPELINES[pipeline]
    held_out = sorted(row for part in range(2) for row in run_pipeline(method, data, CONTEXT, slice(part, None, 2)))
    assert [row.score for row in held_out] == pytest.approx(scores, abs=1e-2)  # libsvm's tolerance
    result = score_pipeline(pipeline, held_out)
    assert result.scored == (30 if pipeline == "3" else 2 * (data.labels == 0).sum())
    assert result.metrics.auc == pytest.approx(roc_auc_score(labels, scores))
    assert result.metrics.sensitivity == recall_score(labels, scores > 0)
    assert result.metrics.precision == precision_score(labels, scores > 0)
    assert result.metrics.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, scores > 0))


@pytest.mark.usefixtures("in_process")
def test_on_noise_only_the_leaking_pipelines_score(tmp_path, feature_rows, feature_cohort):
    # Leaving out a lesion, and not its patient, would score near 1 on these twins.
    benchmark = feature_cohort(tmp_path / "data", feature_rows(features=100, signal=0, lesions=2))
    page = leakage.run_leakage_study(BenchmarkFile.open(benchmark), Path("study"), HERE).page.read_text()
    first, second, third, folds = rows = read_rows("study/leakage.csv")
    assert [row["scored"] for row in rows] == ["80", "80", "30", "30"]
    assert min(float(first["auc"]), float(second["auc"])) > 0.9
    assert float(third["auc"]) < 0.7

    assert page.startswith("# Leakage study, NOT A LEADERBOARD: test (quick budget)")
    expected_files = {*leakage.FILE_NAMES, "study.json"} - {"seeds.csv", "regions.csv"}
    assert {path.name for path in Path("study").glob("[!.]*")} == expected_files
    chosen = read_rows("study/selected.csv")
    assert len(chosen) == 45 and {(row["share_of_splits"], row["sd"]) for row in chosen[:15]} == {("1.0", "0.0")}
    assert not any(b"case-" in path.read_bytes() for path in Path("study").iterdir())
    assert not Path("leaderboard.md").exists()

    prepared = set(Path(".mvi-zoo-cache/prepare").iterdir())
    (entry,) = harness.run("zot_svc", benchmark=benchmark, out="run", backend="local", jobs=1)["entries"]
    assert set(Path(".mvi-zoo-cache/prepare").iterdir()) == prepared
    for name in ("auc", "ci_low", "ci_high"):
        assert float(folds[name]) == pytest.approx(entry[name])
    with pytest.raises(InputError) as raised:
        leakage.run_leakage_study(BenchmarkFile.open(benchmark), Path("run"), HERE)
    assert [problem.kind for problem in raised.value.details] == [OUTPUT_TAKEN]


def test_the_synthetic_study_reruns_only_new_seeds(monkeypatch):
    monkeypatch.setattr(leakage, "SYNTHETIC_DESIGN", SMALL)
    leakage.run_leakage_study(None, Path("study"), HERE, seeds=1)
    cache = Path(".mvi-zoo-cache/leakage")
    before = {path: path.read_text() for path in cache.glob("*/.contents.json")}
    page = leakage.run_leakage_study(None, Path("study"), HERE, seeds=2).page.read_text()
    assert (len(before), len(list(cache.iterdir()))) == (4, 8)
    assert all(path.read_text() == text for path, text in before.items())

    aucs = [float(row["auc"]) for row in read_rows("study/seeds.csv") if row["pipeline"] == "Pipeline 3 (all inside)"]
    assert aucs[0] != aucs[1]
    assert f"| {np.mean(aucs):.2f} ± {np.std(aucs, ddof=1):.2f} | {min(aucs):.2f}–{max(aucs):.2f} | 0.78 |" in page
    assert "(synthetic data)" in page.splitlines()[0]


def test_the_most_often_chosen_features_are_averaged_and_counted_by_region():
    selections = [{"ct_zot_a": 1, "ct_tumour_b": 5}, {"ct_zot_a": 3, "ct_tumour_c": 6}]
    chosen = leakage_features.most_chosen("3", selections)
    assert chosen == [
        ChosenFeature("3", "ct_zot_a", share_of_splits=1, coefficient=2, sd=1),
        ChosenFeature("3", "ct_tumour_c", share_of_splits=0.5, coefficient=6, sd=0),
    ]
    counts = leakage_features.count_by_region("3", chosen, ["ct_tumour", "ct_zot"])
    assert counts == RegionCounts("3", {"ct_tumour": 1, "ct_zot": 1})


def test_regions_are_columns_of_the_table_and_of_the_page():
    regions = [RegionCounts("3", {"ct_tumour": 11, "ct_zot": 4})]
    folder = StudyFolder(Path("study"), "leakage", "test", leakage.FILE_NAMES)
    folder.write(origin={"data": "real"}, record={}, tables={"regions.csv": regions}, other_files={})
    assert read_rows("study/regions.csv") == [{"pipeline": "3", "ct_tumour": "11", "ct_zot": "4", "data": "real"}]
    page = leakage_page.cohort_page("test", [], [], regions)
    assert table(["Pipeline", "ct_tumour", "ct_zot"], [["3", "11", "4"]]) in page


def test_a_seed_without_a_positive_call_has_no_precision():
    negative = HeldOutScore(split=1, label=0, score=-2.0)
    scores = [score_pipeline("3", [HeldOutScore(split=0, label=1, score=score), negative]) for score in (-1.0, 1.0)]
    (precision,) = (row for row in summarise_seeds(scores) if row.seeds and row.metric == "precision")
    assert (precision.seeds, precision.mean, precision.sd) == (1, 1.0, None)


@pytest.mark.parametrize("name", ["notes.txt", "leakage.csv", "study.json"])
def test_a_folder_with_others_files_is_refused(name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    with pytest.raises(InputError) as raised:
        leakage.run_leakage_study(None, Path("mine"), HERE)
    assert [problem.kind for problem in raised.value.details] == [OUTPUT_TAKEN]
    assert Path("mine", name).read_text() == "mine"


def test_a_cohort_without_radiomics_is_refused(tmp_path):
    benchmark = BenchmarkFile.open(clinical_cohort(tmp_path / "data"))
    with pytest.raises(InputError) as raised:
        leakage.run_leakage_study(benchmark, Path("study"), HERE)
    [problem] = raised.value.details
    assert (problem.kind, problem.file) == (STUDY_WITHOUT_RADIOMICS, benchmark.path)
