"""A problem or a doubt knows its cell, and a remedy that has a value settles it."""

from pathlib import Path

import pytest

from harness.cohort.benchmark import Benchmark
from harness.cohort.checks.acceptance import mark_accepted, problem_from_doubt
from harness.cohort.load import load_cohort
from harness.problems import CORRECT_TABLE, Action, Remedy
from tests.cohort.tables import load_columns

AGES = list(range(40, 64))
LABELS = [0, 1] * 12


def applied(remedy, keys):
    """The keys of a benchmark file after the remedy."""
    key, _, inner_key = remedy.key.partition(".")
    if inner_key:
        inner_remedy = Remedy(remedy.action, inner_key, remedy.value)
        return keys | {key: applied(inner_remedy, keys.get(key) or {})}
    listed = keys.get(key, [])
    if remedy.action is Action.ADD_TO_KEY:
        return keys | {key: [*listed, remedy.value]}
    assert remedy.action is Action.REMOVE_FROM_KEY
    return keys | {key: [item for item in listed if item != remedy.value]}


def what_stops(keys):
    """The problems of the table that was last written, with the doubts that stop a command."""
    benchmark = Benchmark(**keys)
    cohort, problems = load_cohort(benchmark, Path())
    doubts = mark_accepted(cohort.doubts, benchmark.accept)
    return problems + [problem_from_doubt(doubt, cohort.table) for doubt in doubts if doubt.stops]


@pytest.mark.parametrize(
    ("columns", "keys", "expected"),
    [
        ({"mvi": ["M1", ""]}, {}, ("unknown label", "p0000", 2, "mvi")),
        ({"age": [*AGES[1:], "old"]}, {}, ("not a number", "p0023", 25, "age")),
        ({"age": [*AGES[1:], "old"]}, {"features": ["age"]}, ("not a number", "p0023", 25, "age")),
        ({"age": [*AGES[1:], -999]}, {}, ("missing code", None, 25, "age")),
        ({"Recurrence": LABELS}, {}, ("postoperative", None, None, "Recurrence")),
        ({"age": AGES}, {"exclude_patients": ["nobody"]}, ("unknown patient", "nobody", None, None)),
        ({"age": ["", *AGES[1:]]}, {"scores": {"old": "age"}}, ("incomplete score", "p0000", 2, "age")),
        (
            {"rating": [2, *LABELS[1:]]},
            {"scores": {"reader": "rating"}, "probabilities": ["reader"]},
            ("not a probability", "p0000", 2, "rating"),
        ),
        (
            {"months": [-3, *AGES[1:]], "dead": LABELS},
            {"clinical": [], "survival": {"time": "months", "event": "dead"}, "accept": ["missing code: months"]},
            ("negative time", "p0000", 2, "months"),
        ),
    ],
)
def test_each_remedy_with_a_value_settles_its_problem(columns, keys, expected):
    cohort, _ = load_columns(columns, **keys)
    keys = cohort.benchmark.model_dump()
    [problem] = what_stops(keys)
    assert (problem.kind, problem.patient, problem.row, problem.column) == expected
    assert problem.file == Path("t.csv")

    remedies = [remedy for remedy in problem.remedies if remedy.value is not None]
    assert remedies
    for remedy in remedies:
        assert what_stops(applied(remedy, keys)) == []


@pytest.mark.parametrize(
    ("ids", "kind", "patient"),
    [(["a", ""], "no patient id", None), (["a", "A"], "id spelt in two ways", "A"), (["a", "a"], "duplicate row", "a")],
)
def test_a_problem_with_an_id_stands_beside_it(ids, kind, patient):
    _, [problem] = load_columns({"id": ids})
    assert (problem.kind, problem.patient, problem.row, problem.column) == (kind, patient, 3, "id")
    assert CORRECT_TABLE in problem.remedies


def test_a_doubt_about_a_column_shows_a_row_but_concerns_every_patient():
    cohort, _ = load_columns({"rim": ["1", "", "1", ""]})
    [doubt] = cohort.doubts
    assert (doubt.column, doubt.row, doubt.patient) == ("rim", 3, None)
