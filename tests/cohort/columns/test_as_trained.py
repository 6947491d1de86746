"""New patients' columns are read as a saved model's training columns were."""

import pytest

from tests.cohort.tables import load_columns, problems_of, read_column, stops


def trained(trained_categories, **more):
    return {"as_trained": {"x": trained_categories}, **more}


def test_numbers_stay_numbers_whatever_a_few_rows_look_like():
    assert read_column([">1210", "<2"], saved_model=trained(None)) == [1210, 2]
    assert read_column(["1", "", "1", ""], saved_model=trained(None)) == [1, None, 1, None]


@pytest.mark.parametrize(
    ("trained_categories", "cells", "expected"),
    [
        (["no", "yes"], ["Y", "1", "0", "No", "有"], ["yes", "yes", "no", "no", "yes"]),
        (["n", "y"], ["Yes", "N"], ["y", "n"]),
        (["female", "male"], ["F", "M"], ["female", "male"]),
        (["1", "n", "no", "y", "yes"], ["Y", "1", "No"], ["y", "1", "no"]),
        (["no", "yes"], ["1", "2"], ["1", "2"]),
        (["female", "male"], ["1", "0"], ["1", "0"]),
        (["<=5 cm", ">5 cm"], ["≤5cm"], ["<=5 cm"]),
    ],
)
def test_another_spelling_becomes_the_category_met_in_training(trained_categories, cells, expected):
    assert read_column(cells, saved_model=trained(trained_categories)) == expected


def test_cells_are_converted_to_the_unit_of_the_training_values():
    training, _ = load_columns({"x": ["3.5 cm", "2 cm", "4cm"]})
    assert read_column(["35 mm"], saved_model=trained(None, trained_units=training.units)) == [3.5]
    assert problems_of(["35 ml"], saved_model=trained(None, trained_units=training.units)) == [("incompatible unit", 2)]


def test_a_unit_is_doubted_where_the_training_values_had_none():
    assert stops(load_columns({"x": ["35 mm"]}, saved_model=trained(None))[0]) == [("unknown unit", "x")]
    assert read_column(["35 mm"], "size_cm", saved_model={"as_trained": {"size_cm": None}}) == [3.5]
