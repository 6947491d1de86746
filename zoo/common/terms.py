"""Decides how a column enters a `Formula`: as it is, as a logarithm, or as categories."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import skew

from harness.contract import Sample
from harness.formula import Term
from harness.privacy import FEW_VALUES, LEAST_PATIENTS, shared_texts

SKEWNESS_LIMIT = 1.0  # A column with a higher skewness enters as its logarithm.

_STEPS_OF_AN_AXIS = 7
"""A term's ticks divide the range of its values into at most this many steps."""


def column_terms(column: str, samples: Sequence[Sample], patients: np.ndarray) -> Iterator[Term]:
    """Yields one term for a column's numbers, and one for each category except the commonest. It reads no label.

    A category that fewer than `LEAST_PATIENTS` (five) patients have counts as an empty cell. If fewer patients than
    that have a number, the numbers get no term, since the formula would reveal a patient's value. Skewed numbers enter
    as logarithms, unless there are no more than `FEW_VALUES` (six) distinct ones, which are taken for codes.
    """
    cells = [sample[column] for sample in samples]
    yield from _category_terms(column, cells, patients)
    if term := _number_term(column, cells, patients):
        yield term


def plain_term(column: str, values: np.ndarray) -> Term:
    """Makes the term for numbers that enter as they are. The numbers must vary, and none may be missing.

    >>> term = plain_term("age", np.array([43.0, 61.0, 78.0]))
    >>> term.typical, term.ticks
    (61.0, [40.0, 45.0, 50.0, 55.0, 60.0, 65.0, 70.0, 75.0, 80.0])
    """
    return Term(column=column, typical=float(np.median(values)), ticks=_linear_ticks(values))


def _category_terms(column: str, cells: Sequence[Any], patients: np.ndarray) -> list[Term]:
    """Makes a term for each category that enough patients share, except the commonest, which is the reference."""
    once_per_patient = set(zip(patients.tolist(), cells, strict=True))
    categories = shared_texts(cell for _, cell in once_per_patient)
    if not categories:
        return []
    commonest, *others = categories
    return [Term(column=column, category=category, reference=commonest) for category in sorted(others)]


def _number_term(column: str, cells: Sequence[Any], patients: np.ndarray) -> Term | None:
    """Makes the term for a column's numbers. There is none if too few patients have one, or if all are equal."""
    rows = [row for row, cell in enumerate(cells) if isinstance(cell, float) and math.isfinite(cell)]
    if len(set(patients[rows])) < LEAST_PATIENTS:
        return None
    values = np.array([cells[row] for row in rows])
    distinct_values = len(set(values))
    if distinct_values == 1:
        return None
    if distinct_values > FEW_VALUES and values.min() >= 0 and skew(values) > SKEWNESS_LIMIT:
        return _logarithmic_term(column, values)
    return plain_term(column, values)


def _logarithmic_term(column: str, values: np.ndarray) -> Term:
    """Makes the term for skewed numbers. Zero has no logarithm, so it counts as a power of ten below all the others."""
    smallest_positive = values[values > 0].min()
    floor = 10.0 ** math.floor(math.log10(smallest_positive / 2))
    ticks = _logarithmic_ticks(values.clip(floor))
    return Term(column=column, typical=float(np.median(values)), floor=floor, ticks=ticks)


def _linear_ticks(values: np.ndarray) -> list[float]:
    """Returns evenly spaced round numbers that span the values."""
    shortest_step = np.ptp(values) / _STEPS_OF_AN_AXIS
    step = min(number for number in _round_numbers(shortest_step, 10 * shortest_step) if number >= shortest_step)
    if all(value.is_integer() for value in values.tolist()):
        step = max(step, 1)
    multiples = range(math.floor(values.min() / step), math.ceil(values.max() / step) + 1)
    # Twelve digits turn 0.30000000000000004 into 0.3.
    return [float(f"{multiple * step:.12g}") for multiple in multiples]


def _logarithmic_ticks(values: np.ndarray) -> list[float]:
    """Returns the shortest run of 1, 2, 5, 10, 20 and so on that spans the values."""
    lowest = values.min()
    highest = values.max()
    ticks = _round_numbers(lowest, highest)
    first = max(tick for tick in ticks if tick <= lowest)
    last = min(tick for tick in ticks if tick >= highest)
    return [tick for tick in ticks if first <= tick <= last]


def _round_numbers(low: float, high: float) -> list[float]:
    """Lists 1, 2, 5, 10, 20 and so on, from under `low` to over `high`."""
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    return [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
