"""Samples of named numbers as a matrix, with every statistic learned from training rows only."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from harness.contract import Context, Sample, TrainingSet, Weights

QUANTILES = np.linspace(0, 1, 11)
NO_SPREAD = 1e-12
ARRAYS = {np.ndarray, list, tuple}


class NothingVaries(ValueError):
    """Every column has one value for all training patients, so there is nothing to learn from."""

    def __init__(self) -> None:
        super().__init__("no input varies between the training patients")


def flat(sample: Sample) -> Sample:
    """The sample with a name for each number of its arrays.

    >>> flat({"age": 60, "embedding": np.array([0.5, 2.0])})
    {'age': 60, 'embedding(1 of 2)': 0.5, 'embedding(2 of 2)': 2.0}
    """
    if ARRAYS.isdisjoint(map(type, sample.values())):
        return sample
    numbers: dict[str, Any] = {}
    for name, value in sample.items():
        values = np.ravel(value).tolist()
        numbers.update(zip(_numbered(name, len(values)) if np.ndim(value) else [name], values, strict=True))
    return numbers


@cache
def _numbered(name: str, size: int) -> list[str]:
    """Leading zeros keep them in order, and the size keeps an array from passing for a shorter one."""
    return [f"{name}({index + 1:0{len(str(size))}} of {size})" for index in range(size)]


def column_names(samples: Iterable[Sample]) -> list[str]:
    """Every name that any of the samples has, in alphabetical order. An array has one for each of its numbers."""
    return sorted(sorted({name for sample in samples for name in flat(sample)}), key=str.casefold)


def table(samples: Iterable[Sample]) -> tuple[list[str], np.ndarray]:
    """Their `column_names` and `matrix`. Each sample is read once and is not kept, which suits a wide table."""
    layouts: dict[tuple[str, ...], dict[int, np.ndarray]] = {}
    for position, sample in enumerate(map(flat, samples)):
        layouts.setdefault(tuple(sample), {})[position] = np.fromiter(sample.values(), float, len(sample))
    names = column_names(dict.fromkeys(layout, 0) for layout in layouts)
    columns = {name: column for column, name in enumerate(names)}
    values = np.zeros((sum(map(len, layouts.values())), len(names)))
    for layout, rows in layouts.items():
        _require(names, set(layout))
        own = np.array([columns[name] for name in layout], int)
        for position, row in rows.items():
            values[position, own] = row
    values[np.isinf(values)] = np.nan
    return names, values


def matrix(samples: Iterable[Sample], names: Sequence[str]) -> np.ndarray:
    """A row for each sample. An absent `column=value` is a category that does not apply; no other name may be absent.

    >>> matrix([{"age": 60, "sex=f": 1}, {"age": 70}], ["age", "sex=f"]).tolist()
    [[60.0, 1.0], [70.0, 0.0]]
    """
    rows = [_row(flat(sample), names) for sample in samples]
    values = np.array(rows).reshape(len(rows), len(names))
    values[np.isinf(values)] = np.nan
    return values


def _row(sample: Sample, names: Sequence[str]) -> np.ndarray:
    with suppress(KeyError):  # Most samples have every name.
        return np.fromiter(map(sample.__getitem__, names), float, len(names))
    _require(names, sample)
    return np.array([sample.get(name, 0.0) for name in names], float)


def _require(names: Sequence[str], present: Container[str]) -> None:
    if absent := [name for name in names if name not in present and "=" not in name]:
        raise ValueError(f"a sample lacks {absent[0]!r}; give every sample the same names, and arrays of one size")


def stable(samples: Sequence[Sample], train: TrainingSet, least_icc: float, context: Context) -> Sequence[Sample]:
    """The samples without the features whose ICC is under `least_icc`. Without second masks, they stay whole."""
    if not train.icc:
        return samples
    if not (kept := {name for name, icc in train.icc.items() if icc >= least_icc}):
        raise ValueError(f"no feature has an ICC of {least_icc}; check the second masks, or lower least_icc")
    context.record("features_unstable", len(train.icc) - len(kept))
    return [{name: v for name, v in own.items() if name in kept or name not in train.icc} for own in samples]


@dataclass(frozen=True)
class Scaler:
    """Imputes the training median, then centres and scales. Constant columns are left out."""

    names: list[str]
    median: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(
        cls, samples: Iterable[Sample], context: Context | None = None, by: Literal["sd", "iqr"] = "sd"
    ) -> tuple[Self, np.ndarray]:
        """The scaler and the scaled rows. With a context, records how much was imputed and dropped."""
        names, values = table(samples)
        low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        varies = high - low > NO_SPREAD * np.fmax(abs(low), abs(high))
        if not varies.any():
            raise NothingVaries
        values = values[:, varies]
        if context:
            context.record("features_dropped", int((~varies).sum()))
            context.record("values_imputed", int(np.isnan(values).sum()))
        median = _medians(values)
        np.copyto(values, median, where=np.isnan(values))
        centre, scale = values.mean(axis=0), values.std(axis=0)
        if by == "iqr":
            iqr = np.subtract(*np.percentile(values, [75, 25], axis=0))
            centre, scale = median, np.where(iqr > 1e-6 * scale, iqr, scale)
        kept = [name for name, keep in zip(names, varies, strict=True) if keep]
        values -= centre
        values /= scale
        return cls(kept, median, centre, scale), values

    def __call__(self, sample: Sample) -> np.ndarray:
        """One sample as a scaled row."""
        return self.rows([sample])[0]

    def rows(self, samples: Iterable[Sample]) -> np.ndarray:
        """The samples as a matrix, imputed and scaled like the training rows."""
        values = matrix(samples, self.names)
        return (np.where(np.isnan(values), self.median, values) - self.centre) / self.scale

    def select(self, columns: np.ndarray) -> Self:
        """A scaler for only the columns with these indices."""
        return type(self)(
            [self.names[i] for i in columns], self.median[columns], self.centre[columns], self.scale[columns]
        )

    def weights(self) -> dict[str, Any]:
        """The scaler as part of an entry's weights. `load` reads it back."""
        return {"features": self.names, "median": self.median, "centre": self.centre, "scale": self.scale}

    @classmethod
    def load(cls, weights: Weights) -> Self:
        """The scaler that `weights` saved."""
        return cls(weights["features"], weights["median"], weights["centre"], weights["scale"])


def _medians(values: np.ndarray) -> np.ndarray:
    """As `np.nanmedian`, which takes one column at a time. Sorting puts the missing values last."""
    ordered, known = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    return np.take_along_axis(ordered, np.array([(known - 1) // 2, known // 2]), axis=0).mean(axis=0)


def fit_deciles(samples: Sequence[Sample]) -> dict[str, list[list[float]]]:
    """For each column of more than two values: a few quantiles and their ranks, never the sorted column."""
    (names, values), deciles = table(samples), {}
    for name, column in zip(names, values.T, strict=True):
        known = column[~np.isnan(column)]
        if len(np.unique(known)) > 2:
            # The outer knots stay inside the range, so that no patient's extreme value is kept.
            knots, knot_of = np.unique(np.quantile(known, QUANTILES.clip(0.02, 0.98)), return_inverse=True)
            deciles[name] = [
                knots.tolist(),
                (np.bincount(knot_of, QUANTILES) / np.bincount(knot_of)).tolist(),
            ]
    return deciles


def to_ranks(sample: Sample, deciles: Mapping[str, Sequence[Sequence[float]]]) -> dict[str, float]:
    """Laboratory values span orders of magnitude; their ranks, from 0 to 1, do not."""
    return {
        name: float(np.interp(value, deciles[name][0], deciles[name][1])) if name in deciles else value
        for name, value in sample.items()
    }
