"""What clinicians compare a method with: the tumour's size, a reader's rating, or a published score."""

import math
from collections.abc import Iterator, Mapping, Sequence

from harness.cohort.benchmark import Benchmark
from harness.cohort.columns import categories
from harness.cohort.columns.column import Column
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy, exclude_patient

SIZE_NOT_POSITIVE = "size not positive"
NO_SIZES = "no sizes"
INCOMPLETE_SCORE = "incomplete score"
NOT_A_PROBABILITY = "not a probability"

_MIDDLE = 0.5
"""The middle of the range from 0 to 1. No probability lies further from it than this."""


def score_of(weights: Mapping[str, float], values: Mapping[str, float]) -> float:
    """The weighted sum of a lesion's values. It is rounded, so that 0.1 + 0.2 ties with 0.3."""
    total = math.fsum(weight * values[column] for column, weight in weights.items())
    return float(f"{total:.14g}")


def as_ones_and_zeros(column: Column) -> list[float] | None:
    """Reads a column of words such as `present` and `absent` as 1 and 0. It gives None for any other column."""
    texts = column.texts()
    distinct_texts = {text for text in texts if text}
    means_yes = categories.yes_or_no(distinct_texts)
    if not distinct_texts <= means_yes.keys():
        return None
    return [float(means_yes[text]) if text else math.nan for text in texts]


def size_problems(column: Column, sizes: Sequence[float]) -> Iterator[Problem]:
    """Checks that each size is above 0, and that some patient has one."""
    for position, size in enumerate(sizes):
        if size <= 0:
            cause = "a size must be above 0; correct it, or leave the cell empty"
            yield column.problem(SIZE_NOT_POSITIVE, position, cause)
    if sizes and all(map(math.isnan, sizes)):
        cause = f"no patient has a number in {column.name!r}, which is the `size`"
        remedies = [CORRECT_TABLE, Remedy(Action.SET_KEY, "size")]
        yield column.table.problem(NO_SIZES, cause, column=column.title, remedies=remedies)


def score_problems(
    benchmark: Benchmark, columns: Mapping[str, Column], values: Mapping[str, Sequence[float]]
) -> Iterator[Problem]:
    """Checks that every patient has each score, and that each score under `probabilities` lies from 0 to 1.

    `columns` and `values` are by column name.
    """
    for score_name, weights in benchmark.scores.items():
        first_column = columns[next(iter(weights))]
        for position in range(len(first_column.rows)):
            row_values = {name: values[name][position] for name in weights}
            for name, value in row_values.items():
                if math.isnan(value):
                    yield _incomplete_score(score_name, columns[name], position)
            if score_name in benchmark.probabilities:
                score = score_of(weights, row_values)
                if abs(score - _MIDDLE) > _MIDDLE:
                    yield _not_a_probability(score_name, score, first_column, position)


def _incomplete_score(score_name: str, column: Column, position: int) -> Problem:
    # The patient cannot be left out of this score alone: all rows of the leaderboard are compared on the same patients.
    cause = (
        f"the score {score_name!r} needs a number for every patient; "
        "fill it in, or list the patient under `exclude_patients`"
    )
    remedies = [CORRECT_TABLE, exclude_patient(column.patients[position])]
    return column.problem(INCOMPLETE_SCORE, position, cause, remedies)


def _not_a_probability(score_name: str, score: float, column: Column, position: int) -> Problem:
    cause = f"{score_name!r} is under `probabilities`, so it must lie from 0 to 1, not {score:g}"
    remedies = [CORRECT_TABLE, Remedy(Action.REMOVE_FROM_KEY, "probabilities", score_name)]
    return column.problem(NOT_A_PROBABILITY, position, cause, remedies)
