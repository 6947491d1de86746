"""Cells that were meant differently stay apart, and cells that were meant alike become equal."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cohort.columns import categories
from harness.cohort.columns.yes_no import CATEGORY_WORDS, MVI_WORDS
from tests.cohort.tables import load_columns, notes, places, problems_of, read_column, stops, values

AFP = [str(3 + i * i) for i in range(30)]


@pytest.mark.parametrize("blank", ["", "-"])
def test_a_column_of_ticks_is_doubted(blank):
    assert stops(load_columns({"rim": ["1", blank, "1", blank]})[0]) == [("ticks", "rim")]
    assert stops(load_columns({"rim": ["1", blank]}, features=["rim"])[0]) == [("ticks", "rim")]


@pytest.mark.parametrize("tick", ["X", "√", "Yes"])
def test_ticks_may_be_text(tick):
    assert stops(load_columns({"rim": [tick, "", tick]})[0]) == [("ticks", "rim")]


def test_what_only_looks_like_ticks_is_read():
    assert read_column(["1", "", "0"]) == [1, None, 0]
    assert read_column(["1", "NA", "1"]) == [1, None, 1]
    assert read_column(["1", ""], categories=["x"]) == ["1", None]
    assert read_column(["1", ""], "original_glcm_MCC", features=["orig*"]) == [1, None]


@given(st.integers(1, 9), st.sampled_from([">", "≥", ">=", "＞"]))
def test_a_count_and_its_bound_are_two_categories(most, sign):
    cells = [*map(str, range(1, most + 1)), f"{sign}{most}"]
    assert len(set(read_column(cells))) == len(cells)
    assert problems_of(cells, features=["x"]) == [("two sides of a cut-off", most + 1)]


def test_a_laboratory_limit_stays_a_number_beside_the_same_plain_value():
    assert read_column([">1210", "1210", "<2", "2", *AFP])[:4] == [1210, 1210, 2, 2]
    assert read_column([">1210", "1210", "3.5", "17"]) == [1210, 1210, 3.5, 17]
    assert read_column(["1", "≥2", "1"]) == [1, 2, 1]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), max_size=12))
def test_any_mix_of_yes_and_no_gives_two_categories(answers):
    answers = [(True, 0), (True, 1), (False, 2), *answers]
    spellings = [("No", "Yes"), ("N", "y"), ("0", "1.0"), ("无", "有"), ("FALSE", "Ja")]
    cells = [spellings[writer][answer] for answer, writer in answers]
    assert read_column(cells) == ["yes" if answer else "no" for answer, _ in answers]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("M Male F female 女", "male male female female female"),
        ("+ positive - neg", "yes yes no no"),
        ("I 1 II 2 3", "i i ii ii iii"),
        ("Yes Y No U", "yes yes no u"),
        ("≤400 <=400 <=400 >400", "<=400 <=400 <=400 >400"),
        ("non-viral nonviral non-viral viral", "non-viral non-viral non-viral viral"),
    ],
)
def test_spellings_of_one_category_are_merged(cells, expected):
    assert read_column(cells.split()) == expected.split()


@pytest.mark.parametrize(
    "cells", ["y n", "有 无", "m f", "p t", "yes no -", "- + ++", "a b c f n", "1a 2a 3a", "a+ a-"]
)
def test_a_column_with_one_spelling_for_each_meaning_stays_as_it_is(cells):
    assert read_column(cells.split()) == cells.split()


@pytest.mark.parametrize("cells", ["1 2 male female male", "1 2 yes no yes", "+ ++ positive"])
def test_codes_beside_words_are_doubted(cells):
    assert stops(load_columns({"x": cells.split()})[0]) == [("mixed codes", "x")]


def test_no_word_has_two_meanings_in_one_vocabulary():
    assert not CATEGORY_WORDS.yes & CATEGORY_WORDS.no
    assert not MVI_WORDS.yes & MVI_WORDS.no
    assert not set(categories.MALE.split()) & set(categories.FEMALE.split())


@given(
    st.lists(st.decimals("0.1", 900, places=1), min_size=3, max_size=8, unique=True),
    st.sampled_from(
        [("cm", "mm", 10), ("g/dL", "g/L", 10), ("ng/mL", "µg/L", 1), ("ml", "mm³", 1000), ("岁", "months", 12)]
    ),
    st.sampled_from(["", " "]),
)
def test_any_unit_is_read_and_converted_exactly(sizes, units, space):
    usual, other, factor = units
    cells = [f"{size}{space}{usual}" for size in sizes] + [f"{sizes[0] * Decimal(factor)}{space}{other}"]
    assert read_column(cells) == [*map(float, sizes), float(sizes[0])]


def test_the_same_number_in_two_units_stays_apart():
    assert read_column(["2 cm", "2 mm", "3,5 CM", ">10cm"]) == [2, 0.2, 3.5, 10]
    assert read_column(["2 cm", "2 mm"]) == ["2 cm", "2 mm"]
    assert problems_of(["1 mg/dL", "2 mg/dL", "17 µmol/L"]) == [("incompatible unit", 4)]


def test_ranges_with_units_are_categories():
    assert read_column(["<3 cm", "3-5 cm", ">5 cm", "4 cm"]) == ["<3 cm", "3-5 cm", ">5 cm", "4 cm"]


def test_a_cell_without_a_unit_takes_that_of_the_title_or_of_cells_like_it():
    assert read_column(["35", "2 cm", "40", "18"], "Size (mm)") == [35, 20, 40, 18]
    cohort, problems = load_columns({"x": ["3.5", "2 cm", "4", "3 cm", "5"]})
    assert (values(cohort, "x"), problems, notes(cohort)) == ([3.5, 2, 4, 3, 5], [], [("assumed unit", "x")])
    assert problems_of(["35", "2 cm", "40", "18"]) == [("no unit", 2)]


@given(st.lists(st.integers(1000, 99_999), min_size=2, max_size=20), st.sampled_from(",."), st.sampled_from(",;\t"))
def test_one_decimal_mark_does_not_turn_thousands_into_decimals(large, mark, separator):
    cells = [f"3{mark}5", "850", "12", *(f"{value:,}".replace(",", mark) for value in large)]
    assert problems_of(cells, separator=separator) == [("mixed decimal marks", 2)]


def test_a_decimal_comma_in_another_column_does_not_either():
    problems = load_columns({"size": ["3,5", "2", "4", "5"], "afp": ["1,250", "850", "12", "2,400"]})[1]
    assert places(problems) == [("ambiguous number", 2, "afp"), ("ambiguous number", 5, "afp")]


def test_true_decimals_with_three_places_are_read():
    assert read_column(["1,234", "5,678", "2,35"], separator=";") == [1.234, 5.678, 2.35]
    assert read_column(["1,250", "0,125", "850", "12", "3,400"], separator=";") == [1.25, 0.125, 850, 12, 3.4]
    assert read_column(["2.345", "7.125", "850", "1210"]) == [2.345, 7.125, 850, 1210]
    assert read_column(["2.345", "3.5", "850", "12"]) == [2.345, 3.5, 850, 12]


def test_numbers_as_python_prints_them():
    cells = ["(0.56+0j)", "(-1.5e-05-1e-19j)", "0.25+0i", "array(2.5)", "np.float64(3.0)"]
    assert read_column(cells, features=["x"]) == [0.56, -1.5e-05, 0.25, 2.5, 3]
    assert problems_of(["(0.5+0.5j)"], features=["x"]) == [("not a number", 2)]
