"""One patient under two ids."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.cohort.checks.copies import find_copies
from tests.cohort.support import load
from tests.cohort.tables import load_columns, notes, stops


def features(patients=40, width=30, seed=0):
    random = np.random.default_rng(seed)
    return (5 + random.normal(size=(patients, width))) * 10.0 ** random.integers(0, 4, width)


def clinical(patients=80):
    random = np.random.default_rng(1)
    return {
        "age": random.integers(35, 85, patients).tolist(),
        "sex": random.choice(["m", "f"], patients).tolist(),
        "afp": np.exp(random.normal(4, 2, patients)).round(1).tolist(),
        "alt": random.integers(10, 120, patients).tolist(),
        "platelets": random.integers(80, 300, patients).tolist(),
        "albumin": random.normal(40, 4, patients).round(1).tolist(),
    }


def load_features(rows, other=None, **keys):
    columns = {f"f{i}": cells for i, cells in enumerate(zip(*rows, strict=True))}
    return load_columns(columns | (other or {}), features=["f*"], **keys)


@settings(max_examples=25)
@given(st.sampled_from([".1f", ".2f", ".4f", ".3g", ".6g", ".2e", ""]), st.integers(0, 39), st.integers(0, 4))
def test_a_copy_in_any_rounding_is_refused_with_both_ids(rounding, row, changed):
    rows = features().tolist()
    copy = [format(value, rounding) for value in rows[row]]
    copy[:changed] = ["", *rows[row - 1]][:changed]
    [doubt] = load_features([*rows, copy])[0].doubts
    assert (doubt.kind.name, doubt.kind.stops, doubt.patient) == ("copied patient", True, "p0040")
    assert doubt.row == 42
    assert f"may be a copy of patient 'p{row:04d}' in row {row + 2}" in doubt.message


def test_a_copy_in_the_clinical_columns_is_found_although_its_features_differ():
    table = {title: [*cells, cells[3]] for title, cells in clinical().items()}
    assert stops(load_features(features(81), table, clinical=list(table))[0]) == [("copied patient", "p0080")]


def test_leaving_the_copy_out_ends_the_doubt():
    assert not load_features([*features(), features()[0]], exclude_patients=["p0040"])[0].doubts


def test_equal_features_are_a_copy_in_the_smallest_table_and_within_a_patient():
    assert stops(load_features([features()[0]] * 2)[0]) == [("copied patient", "p0001")]
    [problem] = load_features([features()[0]] * 2, {"id": "aa", "lesion": "12"}, lesion="lesion")[1]
    assert (problem.kind, problem.patient, problem.row) == ("repeated scan", "a", 3)
    assert "equals row 2" in problem.message


def test_two_patients_who_share_some_of_their_scans_are_noted():
    rows = features(width=100)
    rows[1, :70] = rows[0, :70]
    cohort, _ = load_features(rows)
    assert (stops(cohort), notes(cohort)) == ([], [("partly copied", "p0001")])


def test_similar_ids_are_noted_and_make_a_few_equal_columns_enough():
    ids = [f"P-{i:03d}" for i in range(1, 41)] + [f"p{i}" for i in range(1, 41)]
    table = {"id": ids, "age": clinical()["age"], "sex": clinical()["sex"]}
    cohort, _ = load_columns(table)
    assert (stops(cohort), {kind for kind, _ in notes(cohort)}, len(notes(cohort))) == ([], {"similar ids"}, 40)
    cohort, _ = load_columns(table | {"age": table["age"][:40] * 2, "sex": table["sex"][:40] * 2})
    assert (len(stops(cohort)), notes(cohort)) == (40, [])
    assert not load_columns({"id": ["1-11", "11-1", "10", "1"]})[0].doubts


@pytest.mark.parametrize("width", [4, 30])
def test_equal_rows_of_coded_columns_are_no_copies(width):
    random = np.random.default_rng(0)
    findings = random.normal(size=(500, 1)) + 0.5 * random.normal(size=(500, width)) > 1
    assert find_copies(findings.astype(float), np.arange(500)) == []


def test_a_patients_lesions_and_rows_filled_with_the_mean_are_no_copies():
    table = {title: cells * 2 for title, cells in clinical().items()}
    two_each = {"id": [*range(80)] * 2, "lesion": [1] * 80 + [2] * 80}
    assert not load_columns(table | two_each, lesion="lesion", clinical=list(table))[0].doubts
    rows = features()
    assert find_copies(np.vstack([rows, rows.mean(axis=0), rows.mean(axis=0)]), np.arange(42)) == []


def test_a_few_copies_are_found_among_many_patients():
    rows = features(10_000, 10)
    rows[-5:] = rows[:5].round(2)
    assert [(c.first, c.second) for c in find_copies(rows, np.arange(10_000))] == [(i, 9995 + i) for i in range(5)]


@pytest.mark.parametrize("name", ["tcga_lihc", "hcc_recurrence", "lung_scanners", "*/LNDb", "*/Hosny2018A"])
def test_real_cohorts_with_codes_ties_and_filled_rows_raise_no_doubt(data, name):
    cohort, problems = load(next(data.glob(f"{name}/benchmark.toml")))
    assert (problems, cohort.doubts) == ([], [])
