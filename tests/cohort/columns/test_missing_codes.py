"""Numbers that stand for "not measured"."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cohort.support import raised_problems
from tests.cohort.tables import load_columns, notes, read_column, stops, values

RANDOM = np.random.default_rng(0)
TEXTURE = RANDOM.normal(5, 1, 80).round(4).tolist()
AFP = np.ceil(np.exp(RANDOM.normal(5, 2, 80))).tolist()
ECOG = [i % 3 for i in range(80)]
AGE = RANDOM.integers(35, 85, 80).tolist()


def coded(cells, code, every=7):
    return [cell if i % every else code for i, cell in enumerate(cells)]


@settings(max_examples=30)
@given(st.sampled_from([-1, -2, -9, -99, -999, -999.9, -1000, 99, 888, 999, 9999, 1000, 12345]), st.integers(2, 20))
def test_any_code_far_from_the_values_is_named_and_can_be_listed(code, every):
    table = {"f": coded(TEXTURE, code, every)}
    [doubt] = load_columns(table, features=["f"])[0].doubts
    assert (doubt.kind.name, doubt.kind.stops, doubt.column) == ("missing code", True, "f")
    assert f'`missing = {{ "f" = ["{code}"] }}`' in doubt.message
    assert read_column(table["f"], "f", features=["f"], missing={"f": [code]}) == coded(TEXTURE, None, every)


@pytest.mark.parametrize(
    "cells",
    [coded(ECOG, 9), coded(ECOG, -1), coded(ECOG, 99, 80), coded(AGE, 999, 80), coded(AFP, -1), coded(AFP, 9999)],
)
def test_codes_in_clinical_columns(cells):
    assert stops(load_columns({"x": cells})[0]) == [("missing code", "x")]


def test_one_code_does_not_hide_another():
    [doubt] = load_columns({"x": coded(coded(TEXTURE, -1), -999, 9)})[0].doubts
    assert "-999 and -1" in doubt.message


@pytest.mark.parametrize(
    "cells",
    [
        coded(AFP, 999, 80),
        coded(AGE, 99, 80),
        np.minimum(AFP, 1210).tolist(),
        coded(RANDOM.normal(size=80).round(1).tolist(), -1),
        coded(TEXTURE, ">1210"),
        coded(AFP, ">9999"),
        [-1, 1] * 40,
        [-1, 0, 1] * 20,
        [-2, -1, 0, 1, 2] * 10,
        [1] * 60 + [2] * 15 + [3, 3, 4, 9],
    ],
)
def test_true_values_raise_no_doubt(cells):
    assert not load_columns({"x": cells})[0].doubts


@pytest.mark.parametrize("cells", [coded(AFP, 999), coded(AGE, 0), coded(TEXTURE, 1000000)])
def test_what_may_well_be_true_is_only_noted(cells):
    cohort, _ = load_columns({"x": cells})
    assert (stops(cohort), notes(cohort)) == ([], [("possible code", "x")])


def test_a_code_for_one_column_leaves_the_others_alone():
    table = {"ecog": [99, 0, 1, "?!"], "platelets": [99, 150, 80, "?!"]}
    cohort, problems = load_columns(table, missing={"*": ["?!"], "ECOG": [99]})
    assert (values(cohort, "ecog"), values(cohort, "platelets")) == ([None, 0, 1, None], [99, 150, 80, None])
    assert (problems, cohort.doubts) == ([], [])
    assert notes(load_columns(table, missing=["?!", 99])[0]) == [("emptied values", "platelets")]
    [problem] = raised_problems(load_columns, table, missing={"ecgo": [99]})
    assert (problem.kind, problem.column) == ("unknown column", "ecgo")


def test_a_code_is_recognised_with_a_thousands_mark_but_not_as_a_bound():
    assert read_column(["9,999", "3.5", ">9999", "2.5"], missing={"x": [9999]}) == [None, 3.5, 9999, 2.5]


def test_a_code_for_a_pattern_of_titles_or_for_the_label():
    table = {"mvi": [0, 1, 9], "f_1": ["-9,90", 9, 1], "f_2": [2, -9.9, 1]}
    cohort, _ = load_columns(table, features=["f_*"], missing={"f_*": "-9.9", "mvi": 9})
    assert (values(cohort, "f_1"), values(cohort, "f_2"), cohort.exclusions) == ([None, 9], [2, None], {"no label": 1})


def used(counts):
    return [value for value, times in counts.items() for _ in range(times)]


@pytest.mark.parametrize(
    "cells",
    [
        *(list(range(-1, top + 1)) * 10 for top in (2, 3, 4, 9, 10)),
        used({-1: 19, 0: 21, 1: 20}),
        used({-1: 5, 0: 12, 1: 9, 2: 13, 3: 10, 4: 11}),
        used({-1: 4, 0: 12, 1: 25, 2: 14, 3: 5}),
        [-2, -1, 1, 2] * 15,
        [-5, 0, 5, 10] * 15,
        [-1, 1, 3, 5] * 15,
    ],
)
def test_a_scale_that_starts_below_zero_keeps_its_values(cells):
    assert read_column(cells) == cells


@pytest.mark.parametrize(
    ("title", "cells", "code"),
    [
        ("x", used({-1: 20, 0: 50, 1: 20, 2: 5}), "-1"),
        ("x", used({-1: 3, 0: 30, 1: 28, 2: 31, 3: 29, 4: 30}), "-1"),
        ("x", used({-1: 15, 1: 15, 2: 15, 3: 15}), "-1"),
        ("ECOG", [-1, 0, 1, 2] * 15, "-1"),
        ("x", [-1, 0, 1, 2, 3, 4] * 10 + [99] * 4, "99"),
        ("x", [-2, -1, 0, 1, 2] * 10 + [-8] * 4, "-8"),
        ("x", [*range(60), *[-1, -2] * 6], "-2 and -1"),
    ],
)
def test_a_code_beside_a_scale_still_stops(title, cells, code):
    [doubt] = [doubt for doubt in load_columns({title: cells})[0].doubts if doubt.stops]
    assert f": {code} (in" in doubt.message
