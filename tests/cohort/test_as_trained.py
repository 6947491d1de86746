"""New patients' columns are read as a frozen model's training columns were."""

import pytest

from tests.cohort.tables import read_column


def trained(known, **more):
    return {"as_trained": {"x": known}, **more}


def test_numbers_stay_numbers_whatever_a_few_rows_look_like():
    assert read_column([">1210", "<2"], frozen=trained(None)) == [1210, 2]
    assert read_column(["1", "", "1", ""], frozen=trained(None)) == [1, None, 1, None]


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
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
def test_another_spelling_becomes_the_category_met_in_training(known, cells, expected):
    assert read_column(cells, frozen=trained(known)) == expected
