"""Turns samples of named numbers into a matrix. Every statistic is learned from the training rows only."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from harness.contract import Context, Sample, TrainingSet, Weights

QUANTILES = np.linspace(0, 1, 11)  # The deciles.
# The outer quantiles stay inside the range, so that no patient's extreme value is kept in the weights.
STORED_QUANTILES = QUANTILES.clip(0.02, 0.98)
# A column counts as constant if its range is at most this share of its largest absolute value.
CONSTANT_TOLERANCE = 1e-12
ARRAY_TYPES = {np.ndarray, list, tuple}  # The types of a sample's values that hold several numbers.

_LEAST_IQR_PER_SD = 1e-6
"""A column whose interquartile range is at most this share of its standard deviation is scaled by the latter."""
_VALUES_OF_A_BINARY_COLUMN = 2


class NothingVaries(ValueError):
    """Every column has one value for all training patients, so there is nothing to learn from."""

    def __init__(self) -> None:
        super().__init__("no input varies between the training patients")


def flat(sample: Sample) -> Sample:
    """Gives each number of the sample's arrays a name of its own.

    >>> flat({"age": 60, "embedding": np.array([0.5, 2.0])})
    {'age': 60, 'embedding(1 of 2)': 0.5, 'embedding(2 of 2)': 2.0}
    """
    if ARRAY_TYPES.isdisjoint(map(type, sample.values())):
        return sample
    numbers: dict[str, Any] = {}
    for name, value in sample.items():
        elements = np.ravel(value).tolist()
        names = _element_names(name, len(elements)) if np.ndim(value) else [name]
        numbers.update(zip(names, elements, strict=True))
    return numbers


@cache
def _element_names(array_name: str, size: int) -> list[str]:
    """Names the numbers of an array.

    An example is `embedding(03 of 12)`. Leading zeros keep the names in order. The size is in the name so that an array
    cannot be mistaken for a shorter one.
    """
    digits = len(str(size))
    return [f"{array_name}({number:0{digits}} of {size})" for number in range(1, size + 1)]


def column_names(samples: Iterable[Sample]) -> list[str]:
    """Lists every name that any of the samples has, alphabetically. An array has a name for each of its numbers."""
    return _alphabetical({name for sample in samples for name in flat(sample)})


def _alphabetical(names: set[str]) -> list[str]:
    """Sorts without regard to letter case, which only breaks ties."""
    return sorted(names, key=lambda name: (name.casefold(), name))


def table(samples: Iterable[Sample]) -> tuple[list[str], np.ndarray]:
    """Returns the samples' `column_names` and `matrix`.

    It reads each sample once and keeps only its numbers, which suits a wide table.

    >>> names, values = table([{"size": 3, "age": 60}, {"size": 5, "age": 70}])
    >>> names, values.tolist()
    (['age', 'size'], [[60.0, 3.0], [70.0, 5.0]])
    """
    # A layout is a sample's names in their order. Most samples share one, so its columns are looked up only once.
    rows_by_layout: dict[tuple[str, ...], dict[int, np.ndarray]] = {}
    for row_index, sample in enumerate(samples):
        numbers = flat(sample)
        rows = rows_by_layout.setdefault(tuple(numbers), {})
        rows[row_index] = np.fromiter(numbers.values(), float, len(numbers))

    names = _alphabetical({name for layout in rows_by_layout for name in layout})
    column_of_name = {name: column for column, name in enumerate(names)}
    row_count = sum(len(rows) for rows in rows_by_layout.values())
    values = np.zeros((row_count, len(names)))
    for layout, rows in rows_by_layout.items():
        _require_names(names, set(layout))
        columns = np.array([column_of_name[name] for name in layout], int)
        for row_index, row in rows.items():
            values[row_index, columns] = row
    values[np.isinf(values)] = np.nan
    return names, values


def matrix(samples: Iterable[Sample], names: Sequence[str]) -> np.ndarray:
    """Returns a row for each sample and a column for each name. An infinite value becomes NaN.

    A sample may lack a name of the form `column=value`: that category does not apply, and gets 0. It must have every
    other name.

    >>> matrix([{"age": 60, "sex=f": 1}, {"age": 70}], ["age", "sex=f"]).tolist()
    [[60.0, 1.0], [70.0, 0.0]]
    """
    rows = [_row(flat(sample), names) for sample in samples]
    values = np.array(rows).reshape(len(rows), len(names))
    values[np.isinf(values)] = np.nan
    return values


def _row(sample: Sample, names: Sequence[str]) -> np.ndarray:
    with suppress(KeyError):  # Most samples have every name, and take this faster way.
        return np.fromiter(map(sample.__getitem__, names), float, len(names))
    _require_names(names, sample)
    return np.array([sample.get(name, 0.0) for name in names], float)


def _require_names(names: Sequence[str], present: Container[str]) -> None:
    """Raises ValueError if a name is absent, unless it names a category, as `sex=f` does."""
    if absent := [name for name in names if name not in present and "=" not in name]:
        raise ValueError(f"a sample lacks {absent[0]!r}; give every sample the same names, and arrays of one size")


def stable(samples: Sequence[Sample], train: TrainingSet, least_icc: float, context: Context) -> Sequence[Sample]:
    """Removes the features whose ICC is under `least_icc` from the samples. Without second masks, it removes none."""
    if not train.icc:
        return samples
    stable_names = {name for name, icc in train.icc.items() if icc >= least_icc}
    if not stable_names:
        raise ValueError(f"no feature has an ICC of {least_icc}; check the second masks, or lower least_icc")
    unstable_names = train.icc.keys() - stable_names
    context.record("features_unstable", len(unstable_names))
    return [{name: value for name, value in sample.items() if name not in unstable_names} for sample in samples]


@dataclass(frozen=True)
class Scaler:
    """Imputes the training median, then centres and scales. Constant columns are left out.

    >>> scaler, rows = Scaler.fit([{"age": 50, "site": 1}, {"age": 70, "site": 1}])
    >>> scaler.names, rows.tolist()
    (['age'], [[-1.0], [1.0]])
    >>> scaler({"age": 80}).tolist()
    [2.0]
    """

    names: list[str]
    median: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(
        cls, samples: Iterable[Sample], context: Context | None = None, by: Literal["sd", "iqr"] = "sd"
    ) -> tuple[Self, np.ndarray]:
        """Returns the scaler and the scaled rows. With a context, it records how much was imputed and dropped.

        `by="sd"` uses the mean and the standard deviation, and `by="iqr"` the median and the interquartile range.
        """
        names, values = table(samples)
        varies = _columns_that_vary(values)
        if not varies.any():
            raise NothingVaries
        names = [name for name, is_kept in zip(names, varies, strict=True) if is_kept]
        values = values[:, varies]
        if context:
            context.record("features_dropped", int((~varies).sum()))
            context.record("values_imputed", int(np.isnan(values).sum()))

        median = _column_medians(values)
        np.copyto(values, median, where=np.isnan(values))
        if by == "iqr":
            centre = median
            scale = _iqr_or_sd(values)
        else:
            centre = values.mean(axis=0)
            scale = values.std(axis=0)
        values -= centre
        values /= scale
        return cls(names, median, centre, scale), values

    def __call__(self, sample: Sample) -> np.ndarray:
        """Returns one sample as a scaled row."""
        return self.rows([sample])[0]

    def rows(self, samples: Iterable[Sample]) -> np.ndarray:
        """Returns the samples as a matrix, imputed and scaled like the training rows."""
        values = matrix(samples, self.names)
        imputed = np.where(np.isnan(values), self.median, values)
        return (imputed - self.centre) / self.scale

    def select(self, columns: np.ndarray) -> Self:
        """Returns a scaler for only the columns with these indices."""
        names = [self.names[column] for column in columns]
        return type(self)(names, self.median[columns], self.centre[columns], self.scale[columns])

    def weights(self) -> dict[str, Any]:
        """Returns the scaler as part of an entry's weights. `load` reads it back."""
        return {"features": self.names, "median": self.median, "centre": self.centre, "scale": self.scale}

    @classmethod
    def load(cls, weights: Weights) -> Self:
        """Rebuilds the scaler that `weights` saved."""
        return cls(weights["features"], weights["median"], weights["centre"], weights["scale"])


def _columns_that_vary(values: np.ndarray) -> np.ndarray:
    """Whether each column varies by more than rounding. Missing values are ignored."""
    lowest = np.fmin.reduce(values, axis=0)
    highest = np.fmax.reduce(values, axis=0)
    return highest - lowest > CONSTANT_TOLERANCE * np.fmax(abs(lowest), abs(highest))


def _column_medians(values: np.ndarray) -> np.ndarray:
    """Gives the same as `np.nanmedian`, which is slower since it takes one column at a time."""
    ascending = np.sort(values, axis=0)  # This puts the missing values last.
    value_counts = np.count_nonzero(~np.isnan(values), axis=0)
    two_middle_rows = np.array([(value_counts - 1) // 2, value_counts // 2])
    return np.take_along_axis(ascending, two_middle_rows, axis=0).mean(axis=0)


def _iqr_or_sd(values: np.ndarray) -> np.ndarray:
    """Returns each column's interquartile range or, where it has none, its standard deviation."""
    sd = values.std(axis=0)
    upper_quartile, lower_quartile = np.percentile(values, [75, 25], axis=0)
    iqr = upper_quartile - lower_quartile
    return np.where(iqr > _LEAST_IQR_PER_SD * sd, iqr, sd)


def fit_deciles(samples: Sequence[Sample]) -> dict[str, list[list[float]]]:
    """Learns what `to_ranks` needs: for each column of more than two values, its deciles and their ranks.

    It never keeps the sorted column, which would hold every patient's value.
    """
    names, values = table(samples)
    deciles = {}
    for name, column in zip(names, values.T, strict=True):
        measured = column[~np.isnan(column)]
        if len(np.unique(measured)) > _VALUES_OF_A_BINARY_COLUMN:
            # Deciles that are equal become one knot, with the mean of their ranks.
            knots, knot_of_decile = np.unique(np.quantile(measured, STORED_QUANTILES), return_inverse=True)
            ranks = np.bincount(knot_of_decile, QUANTILES) / np.bincount(knot_of_decile)
            deciles[name] = [knots.tolist(), ranks.tolist()]
    return deciles


def to_ranks(sample: Sample, deciles: Mapping[str, Sequence[Sequence[float]]]) -> dict[str, float]:
    """Replaces each value that has `deciles` by its rank among the training patients, from 0 to 1.

    Laboratory values span orders of magnitude, and their ranks do not.

    >>> deciles = fit_deciles([{"afp": afp} for afp in (1, 10, 100, 1000, 10000)])
    >>> to_ranks({"afp": 100, "sex=f": 1}, deciles)
    {'afp': 0.5, 'sex=f': 1}
    """
    ranked = dict(sample)
    for name, value in sample.items():
        if name in deciles:
            knots, ranks = deciles[name]
            ranked[name] = float(np.interp(value, knots, ranks))
    return ranked
