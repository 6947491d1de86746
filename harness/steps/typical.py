"""Chooses the inputs by which a prediction is explained, and finds each one's typical value in the training set.

An input is a feature or a clinical column. A sample may have several names for one, such as `sex=f` and `sex=m`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from harness.contract import Sample
from harness.steps.radiomics_names import name_forms

MOST_INPUTS = 30
"""At most this many inputs are explained, since each costs one more prediction for every patient."""
NO_NUMBER = -np.finfo(float).max
"""Marks a table cell for which the sample has no value, or a value that is not a number."""

Typical = dict[str, dict[str, Any]]
"""For each input, the names and values that make it typical in a sample, such as `{"sex": {"sex=m": 1.0}}`."""


def input_of(name: str, clinical: Sequence[str]) -> str:
    """Gives the input to which a sample's name belongs: the title of a clinical column, or else the name itself."""
    for form in name_forms(name):
        titles = [title for title in clinical if form == title or form.startswith(f"{title}=")]
        if titles:
            return max(titles, key=len)
    return name


def typical_inputs(samples: Sequence[Sample], labels: np.ndarray, clinical: Sequence[str], selected: Any) -> Typical:
    """Gives the typical values of the inputs, or of those in `selected` if the entry has recorded such a list.

    Where there are too many, categories and clinical columns come first, and then the numbers that correlate most with
    the label. Samples that hold arrays are not explained.
    """
    if any(isinstance(value, np.ndarray | list | dict) for value in samples[0].values()):
        return {}
    names, table = _as_table(samples)
    typical: Typical = {}
    priority = {}
    for input_name, columns in _columns_by_input(names, clinical, selected).items():
        cells = table[:, columns[0]]
        is_category = len(columns) > 1 or (cells == NO_NUMBER).any()
        if is_category:
            typical[input_name] = _most_common_values(samples, [names[column] for column in columns])
            priority[input_name] = np.inf
            continue
        is_finite = np.isfinite(cells)
        numbers = cells[is_finite]
        if numbers.size and np.ptp(numbers):  # A constant explains nothing.
            typical[input_name] = {names[columns[0]]: float(np.median(numbers))}
            priority[input_name] = np.inf if input_name in clinical else _association(labels[is_finite], numbers)
    ranked = sorted(typical, key=lambda input_name: -priority[input_name])
    return {input_name: typical[input_name] for input_name in ranked[:MOST_INPUTS]}


def _columns_by_input(names: Sequence[str], clinical: Sequence[str], selected: Any) -> dict[str, list[int]]:
    """Groups the positions of `names` by input. If any input is among the `selected` names, the others are left out."""
    columns_by_input: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        columns_by_input.setdefault(input_of(name, clinical), []).append(column)
    if not isinstance(selected, list):
        return columns_by_input
    selected_inputs = {input_of(str(name), clinical) for name in selected}
    selected_columns = {name: columns for name, columns in columns_by_input.items() if name in selected_inputs}
    return selected_columns or columns_by_input


def _most_common_values(samples: Sequence[Sample], names: Sequence[str]) -> dict[str, Any]:
    """Gives the combination of these names and their values that most samples have."""
    combinations: Counter[tuple[tuple[str, Any], ...]] = Counter()
    for sample in samples:
        combination = tuple((name, sample[name]) for name in names if name in sample)
        combinations[combination] += 1
    most_common, _ = combinations.most_common(1)[0]
    return dict(most_common)


def _association(labels: np.ndarray, numbers: np.ndarray) -> float:
    """Measures how strongly the numbers correlate with the label. The result serves only to rank the inputs."""
    return abs((labels - labels.mean()) @ numbers) / numbers.std()


def _as_table(samples: Sequence[Sample]) -> tuple[list[str], np.ndarray]:
    """Gives every name, in the order of first appearance, and a table with a row for each sample.

    The samples are read one at a time, since those of a wide table would fill the memory.
    """
    names: dict[str, None] = {}  # An ordered set.
    rows = []
    for sample in samples:
        if not sample.keys() <= names.keys():
            names |= dict.fromkeys(sample)
        rows.append(_as_row(sample, list(names)))
    table = np.full((len(rows), len(names)), NO_NUMBER, order="F")
    for table_row, row in zip(table, rows, strict=True):
        table_row[: len(row)] = row  # An early row lacks the names that appeared later.
    return list(names), table


def _as_row(sample: Sample, names: list[str]) -> np.ndarray:
    """Gives the sample's values in the order of `names`, with `NO_NUMBER` for any that is absent or no number."""
    is_already_a_row = list(sample) == names and set(map(type, sample.values())) == {float}
    cells: Iterable[Any]
    if is_already_a_row:  # The usual case, and much quicker.
        cells = sample.values()
    else:
        values = (sample.get(name) for name in names)
        cells = (value if isinstance(value, int | float) else NO_NUMBER for value in values)
    return np.fromiter(cells, float, len(names))
