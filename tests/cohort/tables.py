"""Small tables, written as files and loaded."""

import csv
from pathlib import Path

from harness.cohort.benchmark import Benchmark
from harness.cohort.load import load_cohort


def load_rows(rows, separator=",", saved_model=None, **keys):
    """`saved_model` holds the arguments by which `load_cohort` reads the table for a saved model."""
    with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return load_file("t.csv", saved_model, **keys)


def load_file(name, saved_model=None, **keys):
    benchmark = Benchmark(name="t", table=name, patient="id", label={"column": "mvi"}, **keys)
    return load_cohort(benchmark, Path(), **saved_model or {})


def load_columns(columns, **keys):
    """The columns are clinical unless the keys say otherwise. Ids and labels are added."""
    length = len(next(iter(columns.values())))
    table = {"id": [f"p{i:04d}" for i in range(length)], "mvi": [i % 2 for i in range(length)]} | columns
    if "features" not in keys:
        keys.setdefault("clinical", [title for title in columns if title not in ("id", "mvi")])
    return load_rows([list(table), *zip(*table.values(), strict=True)], **keys)


def values(cohort, column):
    return [None if lesion.lacks(column) else lesion.value(column) for lesion in cohort.lesions]


def read_column(cells, title="x", **keys):
    """Its values, which must raise neither a problem nor a stopping doubt."""
    cohort, problems = load_columns({title: cells}, **keys)
    assert (problems, stops(cohort)) == ([], [])
    return values(cohort, title)


def problems_of(cells, title="x", **keys):
    """The kind and the row of each problem that these cells raise."""
    _, problems = load_columns({title: cells}, **keys)
    assert all(problem.column == title for problem in problems)
    return [(problem.kind, problem.row) for problem in problems]


def places(problems):
    return [(problem.kind, problem.row, problem.column) for problem in problems]


def stops(cohort):
    return [(doubt.kind.name, doubt.column or doubt.patient) for doubt in cohort.doubts if doubt.kind.stops]


def notes(cohort):
    return [(doubt.kind.name, doubt.column or doubt.patient) for doubt in cohort.doubts if not doubt.kind.stops]
