import math

import numpy as np
import pytest
from scipy.stats import fisher_exact, mannwhitneyu

from harness.cohort.checks.label_leaks import associate, label_doubts
from harness.cohort.load import load_cohort
from tests.cohort.support import load, load_checked, raised_problems
from tests.helpers import clinical_rows, read_benchmark, write_benchmark


def giveaway_problems(cohort):
    return [doubt.message for doubt in label_doubts(cohort) if doubt.stops]


def refused_columns(benchmark, purpose="cross-validate"):
    return [
        problem.column for problem in raised_problems(load_checked, benchmark, purpose) if problem.kind == "label leak"
    ]


def cohort_with(cell, patients=60, keys='clinical = ["age", "leak"]'):
    rows = [row | {"leak": cell(i, row["mvi"])} for i, row in enumerate(clinical_rows(patients))]
    return write_benchmark(".", rows, keys)


@pytest.mark.parametrize(
    "cell",
    [
        lambda i, label: "M1" if label else "M0",
        lambda i, label: i - 100 * label,
        lambda i, label: i if label else "",
        lambda i, label: 1 if label else i % 4,
        lambda i, label: label if i > 1 else 1 - label,
    ],
    ids=["category", "falling number", "filled in for positives", "codes", "two typos"],
)
def test_a_giveaway_stops_training_until_it_is_accepted(cell):
    for purpose in ("cross-validate", "train", "evaluate"):
        assert refused_columns(cohort_with(cell), purpose) == ["leak"]
    load_checked(cohort_with(cell, keys='clinical = ["leak"]\naccept = ["Leak"]'))


def test_features_are_guarded_too():
    assert refused_columns(cohort_with(lambda i, label: label + i / 100, keys='features = ["*"]')) == ["leak"]


@pytest.mark.parametrize(("patients", "stopped"), [(8, False), (12, False), (16, True)])
def test_a_perfect_column_counts_once_luck_cannot_explain_it(patients, stopped):
    assert bool(list(giveaway_problems(load(cohort_with(lambda i, label: label, patients))[0]))) == stopped


def test_a_category_for_each_patient_is_no_giveaway():
    assert not list(giveaway_problems(load(cohort_with(lambda i, label: f"ward {chr(0x4E00 + i)}"))[0]))


@pytest.mark.parametrize(("patients", "positives"), [(8, 4), (12, 3), (20, 10), (50, 4)])
def test_a_thousand_noise_features_pass(patients, positives):
    noise = np.random.default_rng(patients).normal(size=(patients, 1000)).round(4)
    titles = [f"f{number}" for number in range(1000)]
    rows = [
        {"id": patient, "mvi": int(patient < positives)} | dict(zip(titles, values, strict=True))
        for patient, values in enumerate(noise)
    ]
    cohort, problems = load(write_benchmark(".", rows, 'features = ["f*"]'))
    assert [*problems, *giveaway_problems(cohort)] == []


def test_auc_and_chance_agree_with_scipy():
    labels = np.arange(40) % 2
    values = np.random.default_rng(0).normal(-labels).round(1)
    expected = mannwhitneyu(values[labels == 0], values[labels == 1]).statistic / 400
    assert associate(values.tolist(), labels.tolist()).auc == pytest.approx(expected)
    association = associate(["a"] * 9 + [math.nan] * 11, [1] * 8 + [0] * 10 + [1] * 2)
    assert association.chance() == pytest.approx(2 * fisher_exact([[8, 1], [2, 9]], alternative="greater").pvalue)


def test_site_that_predicts_the_label_is_reported():
    skewed = load(cohort_with(lambda i, label: "AB"[label if i > 9 else 0], keys='site = "leak"'))[0]
    [doubt] = label_doubts(skewed)
    assert "Site alone predicts the label (AUC 0.92; positive patients at A: 5 of 35, B: 25 of 25)" in doubt.message
    assert not list(label_doubts(load(cohort_with(lambda i, label: "AB"[i // 30], keys='site = "leak"'))[0]))


@pytest.mark.parametrize(
    ("name", "patients"), [("tcga_lihc", 304), ("worc_liver", 186), ("lidc_nodules", 281), ("sarcoma_mr_pet", 49)]
)
def test_the_real_cohorts_pass(data, name, patients):
    cohort, problems = load(data / name / "benchmark.toml")
    assert (len(cohort.patients), [*problems, *giveaway_problems(cohort)]) == (patients, [])


def test_pathological_stage_is_too_weak_a_predictor_but_its_title_stops_a_run(data):
    stage = "ajcc_tumor_pathologic_pt"
    benchmark = read_benchmark(data / "tcga_lihc/benchmark.toml").model_copy(update={"clinical": [stage]})
    cohort, _ = load_cohort(benchmark, data / "tcga_lihc")
    association = associate([lesion.clinical[stage] for lesion in cohort.lesions], list(cohort.labels.values()))
    assert association.auc == pytest.approx(0.80, abs=0.01)
    assert not list(giveaway_problems(cohort))
    assert [(doubt.column, doubt.stops) for doubt in cohort.doubts] == [(stage, True)]


def test_the_external_sites_are_guarded_too():
    rows = [row | {"site": "AB"[i // 40], "x": i // 2 % 2} for i, row in enumerate(clinical_rows(80))]
    rows[40:] = [row | {"x": row["mvi"]} for row in rows[40:]]
    benchmark = write_benchmark(".", rows, 'site = "site"\nexternal_sites = ["B"]\nclinical = ["x"]')
    assert refused_columns(benchmark) == ["x"]
