"""The inputs worth explaining a prediction by, each with the value that a typical training lesion has."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from harness.contract import Sample

MOST_INPUTS = 30
"""Each costs one more prediction for every patient."""
NO_NUMBER = -np.finfo(float).max
"""Stands for a name that a sample lacks, or whose value is text."""
Typical = dict[str, dict[str, Any]]
"""By input, the values that take its place in a sample."""


def input_of(name: str, clinical: Sequence[str]) -> str:
    """A clinical column is one input, although a sample may have it as `column=value`, or after a word and a slash."""
    for own in (name, name.partition("/")[2]):
        if found := [title for title in clinical if own == title or own.startswith(f"{title}=")]:
            return max(found, key=len)
    return name


def typical_inputs(samples: Sequence[Sample], labels: np.ndarray, clinical: Sequence[str], selected: Any) -> Typical:
    """Those that the entry `selected`, if it says so. Of too many, the clinical ones and then the most telling."""
    if any(isinstance(value, np.ndarray | list | dict) for value in samples[0].values()):
        return {}
    names, values = _columns(samples)
    groups = dict[str, list[int]]()
    for column, name in enumerate(names):
        groups.setdefault(input_of(name, clinical), []).append(column)
    chosen = {input_of(str(name), clinical) for name in selected} if isinstance(selected, list) else set()
    typical, strength = Typical(), {}
    for own in [own for own in groups if own in chosen] or groups:
        cells = values[:, groups[own][0]]
        if len(groups[own]) > 1 or (cells == NO_NUMBER).any():
            few = [names[column] for column in groups[own]]
            patterns = Counter(tuple((name, s[name]) for name in few if name in s) for s in samples)
            typical[own], strength[own] = dict(patterns.most_common(1)[0][0]), np.inf
        elif (known := np.isfinite(cells)).any() and np.ptp(cells[known]):
            typical[own] = {names[groups[own][0]]: float(np.median(cells[known]))}
            with_label = abs((labels[known] - labels[known].mean()) @ cells[known]) / cells[known].std()
            strength[own] = np.inf if own in clinical else with_label
    return {own: typical[own] for own in sorted(typical, key=lambda own: -strength[own])[:MOST_INPUTS]}


def _columns(samples: Sequence[Sample]) -> tuple[list[str], np.ndarray]:
    """Every name, in the order of first appearance, and the samples as rows. A wide table's are not all kept."""
    columns, rows = dict[str, int](), []
    for sample in samples:
        if not sample.keys() <= columns.keys():
            columns = {name: column for column, name in enumerate({**columns, **sample})}
        cells: Iterable[Any] = sample.values()
        if list(sample) != list(columns) or set(map(type, cells)) != {float}:
            cells = (own if isinstance(own, int | float) else NO_NUMBER for own in map(sample.get, columns))
        rows.append(np.fromiter(cells, float, len(columns)))
    values = np.full((len(rows), len(columns)), NO_NUMBER, order="F")
    for target, row in zip(values, rows, strict=True):
        target[: len(row)] = row
    return list(columns), values
