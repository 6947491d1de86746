"""What a leaderboard says where patients have several lesions, and of scores that are not fitted."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import harness
from harness.report import leaderboard
from harness.report.document import charts
from harness.report.document.sections import differences, discrimination
from harness.results.folder import StoredRun
from harness.stats.auc import paired_difference
from harness.stats.delong import placements
from tests.helpers import write_benchmark, write_entry

OF_ONE_COLUMN = """
def fit(train, context):
    return {}
def predictor(weights, context):
    return lambda sample: sample["per_lesion"]
"""


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Each lesion's label is a toss of a coin, and every column is noise."""
    folder = tmp_path_factory.mktemp("lesions")
    rng = np.random.default_rng(3)
    rows = []
    for patient in range(400):
        per_patient = rng.random()
        for lesion in range(rng.choice([1, 1, 2, 6])):
            values = {"per_lesion": round(rng.random(), 5), "per_patient": round(per_patient, 5)}
            rows.append({"id": f"p{patient}", "lesion": lesion + 1, "mvi": int(rng.random() < 0.25), **values})
    keys = 'lesion = "lesion"\nfolds = 2\nclinical = ["per_lesion"]'
    scores = '[scores]\nper_lesion = "per_lesion"\nper_patient = "per_patient"'
    entry = write_entry(folder / "fitted", OF_ONE_COLUMN)
    harness.run(
        entry, benchmark=write_benchmark(folder, rows, keys, scores), out=folder / "run", backend="local", jobs=1
    )
    by_patient = pd.DataFrame(rows).groupby("id", sort=False)
    return StoredRun.read(folder / "run"), by_patient.max().assign(lesions=by_patient.size())


def test_noise_is_tested_against_the_level_that_noise_has(noise):
    run, patients = noise
    pairs = product(patients.lesions[patients.mvi == 1], patients.lesions[patients.mvi == 0])
    level = np.mean([ours / (ours + theirs) for ours, theirs in pairs])
    rows = {row.name: row for row in run.rows}
    for row in (rows["fitted"], rows["score:per_lesion"]):
        assert row.chance == pytest.approx(level)
        assert row.ci_low > 0.5
        assert not row.above_chance
    assert rows["score:per_patient"].chance == 0.5
    assert any(f"an AUC of {level:.3f}" in line for line in leaderboard.heading(run.results))


def test_the_number_of_lesions_is_a_row_whose_chance_is_a_half(noise):
    run, patients = noise
    row = run.rows[0]
    assert (row.name, row.chance, row.above_chance, row.stale) == ("score:number_of_lesions", 0.5, True, False)
    assert row.auc == pytest.approx(roc_auc_score(patients.mvi, patients.lesions))


def test_the_figures_mark_that_level(noise):
    run, _ = noise
    level = max(row.chance for row in run.rows)
    with charts.house_style():
        figures = {block.name: block.figure for block in discrimination.blocks(run) if hasattr(block, "figure")}
    bars = [line for line in figures["forest"].axes[0].lines if list(line.get_xdata()) == [level, level]]
    assert len(bars) == 2
    curve = figures["roc_overlaid"].axes[0].lines[-1]
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(level, abs=1e-3)


def test_scores_have_their_ordinary_aucs_and_test(noise):
    run, patients = noise
    rows = {row.name: row for row in run.rows}
    labels = patients.mvi.to_numpy()
    for column in ("per_lesion", "per_patient"):
        assert rows[f"score:{column}"].auc == pytest.approx(roc_auc_score(labels, patients[column]), abs=1e-12)
    delong = paired_difference(
        *(placements(labels, patients[name].to_numpy()) for name in ("per_lesion", "per_patient"))
    )
    pair = next(
        pair for pair in differences.differences_from(run, "score:per_patient") if pair.first == "score:per_lesion"
    )
    assert (pair.difference, pair.se) == pytest.approx((delong.value, delong.se))


def test_rows_follow_their_aucs_and_only_other_differences_have_a_note(noise):
    run, _ = noise
    aucs = {row.name: row.auc for row in run.rows}
    assert list(aucs.values()) == sorted(aucs.values(), reverse=True)
    for pair in run.results.comparisons:
        is_plain = pair.difference == pytest.approx(aucs[pair.first] - aucs[pair.second], abs=1e-12)
        assert is_plain == (pair.note is None) == ("fitted" not in (pair.first, pair.second))
