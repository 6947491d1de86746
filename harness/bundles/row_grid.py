"""A grid over a table's measurements, in whose cells rows can be recognised after they were rounded.

A bundle keeps a hash of each training row's cell. The hash is so short that many cells have it, and so trying every
cell does not find a patient's values.

Each *axis* of the grid is one column. An axis has n *bits* if two patients share one of its cells once in 2**n.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from harness.bundles.config import GridAxis

MOST_AXES = 12
"""A rounded value may lie in several cells of its axis, so each further axis multiplies the cells to search."""
FEWEST_VALUES = 7
"""A column with fewer different values than this holds codes, which nobody rounds."""
WANTED_BITS = 30
"""With 2³⁰ cells, two patients hardly ever share one."""
LEAST_AXIS_BITS = 4
MOST_AXIS_BITS = 14
ENOUGH_BITS = 22
"""With this many bits from the sturdy columns, the other columns are not needed."""
STURDY_SPREAD = 0.2
"""A column is *sturdy* if its `_spread_against_rounding` is at least this.

Rounding to two decimals may wipe out a narrower column, so it is used only if the sturdy ones have too few bits.
"""
FINEST_STEP = 1e-4
"""The least width of a cell, as a share of the column's median. A spreadsheet may keep no more than six digits."""
COMMON_SHARE = 0.1
COMMON_ROWS = 4
"""A value, such as 0, is common if at least `COMMON_SHARE` of the rows and at least `COMMON_ROWS` rows have it."""
CLOSE_SHARE = 0.1
"""A column's density is estimated from this share of its pairs of values: the pairs that lie closest together."""
PARTNERS = 30
"""To estimate a column's density, each value is paired with about this many others."""
NEW_SPREADS = (0.5, 0.1)
"""A column becomes an axis if earlier axes leave this share of its spread unexplained: in a first and a second pass."""


def choose_axes(columns: Mapping[str, np.ndarray]) -> list[GridAxis]:
    """Chooses the columns that form the grid, and the width of their cells.

    `columns` has the training rows' numbers, with NaN for an empty cell. The columns that rounding changes least are
    chosen first.
    """
    distinctive_values = {name: values[is_distinctive(values)] for name, values in columns.items()}
    measurements = [name for name, values in distinctive_values.items() if len(np.unique(values)) >= FEWEST_VALUES]
    spreads = {name: _spread_against_rounding(distinctive_values[name]) for name in measurements}
    measurements.sort(key=lambda name: -spreads[name])

    def axes_among(names: Sequence[str]) -> list[GridAxis]:
        new_spreads = _least_alike({name: columns[name] for name in names})
        bits_an_axis = float(np.clip(WANTED_BITS / max(len(new_spreads), 1), LEAST_AXIS_BITS, MOST_AXIS_BITS))
        return [_axis(name, distinctive_values[name], bits_an_axis, new_spreads[name]) for name in new_spreads]

    sturdy_axes = axes_among([name for name in measurements if spreads[name] >= STURDY_SPREAD])
    if sum(axis.bits for axis in sturdy_axes) >= ENOUGH_BITS:
        return sturdy_axes
    return axes_among(measurements)


def is_distinctive(values: np.ndarray) -> np.ndarray:
    """Whether each value helps to tell its row from the others. An empty or a common one does not."""
    _, distinct_index, rows_with_value = np.unique(values, return_inverse=True, return_counts=True)
    is_common = rows_with_value[distinct_index] >= max(COMMON_ROWS, COMMON_SHARE * len(values))
    return np.isfinite(values) & ~is_common


def row_bits(axes: Sequence[GridAxis], columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """How distinctive each row is: another patient lies in the same cell with a chance of one in `2**bits`."""
    bits_by_axis = [np.where(is_distinctive(columns[axis.column]), axis.bits, 0.0) for axis in axes]
    return np.sum(bits_by_axis, axis=0)


def cell_of(value: float, step: float) -> int:
    """The number of the cell that holds a value. Cell 0 has its middle at 0."""
    return math.floor(value / step + 0.5)


def last_digit(value: float) -> float:
    """The place value of the last digit that is not zero: 0.01 for 3.25, and 100 for 1200."""
    return 10.0 ** int(Decimal(repr(value)).normalize().as_tuple().exponent)


def _spread_against_rounding(values: np.ndarray) -> float:
    """The range between the quartiles, divided by the step of a coarse rounding: to whole numbers or to two digits."""
    lower_quartile, median, upper_quartile = np.quantile(values, [0.25, 0.5, 0.75])
    rounding_step = max(1, abs(median) / 10)
    return float((upper_quartile - lower_quartile) / rounding_step)


def _least_alike(columns: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Chooses, in the given order, columns that do not repeat each other. Gives each one's unexplained share of spread.

    This is Gram–Schmidt on the ranks: what the chosen columns explain is taken out of each further one.
    """
    new_spreads: dict[str, float] = {}
    chosen_directions: list[np.ndarray] = []
    for least_new_spread in NEW_SPREADS:
        for name, values in columns.items():
            if name in new_spreads or len(new_spreads) == MOST_AXES:
                continue
            unexplained = _unit_ranks(values)
            for direction in chosen_directions:
                unexplained -= (unexplained @ direction) * direction
            new_spread = float(np.linalg.norm(unexplained))
            if new_spread >= least_new_spread:
                new_spreads[name] = new_spread
                chosen_directions.append(unexplained / new_spread)
    return new_spreads


def _unit_ranks(values: np.ndarray) -> np.ndarray:
    """The values' ranks, centred and of length 1. An empty cell counts as the median."""
    filled = np.nan_to_num(values, nan=np.nanmedian(values))
    ranks = np.searchsorted(np.sort(filled), filled)
    centred = ranks - ranks.mean()
    return centred / np.linalg.norm(centred)


def _axis(column: str, values: np.ndarray, wanted_bits: float, new_spread: float) -> GridAxis:
    """Cuts a column into cells so narrow that two patients share one about once in 2 to the `wanted_bits`."""
    shuffled = np.random.default_rng(0).permutation(values)
    partners = np.array([np.roll(shuffled, shift) for shift in range(1, min(len(values), PARTNERS))])
    gaps = np.abs(partners - shuffled)
    # Two patients share a cell with a chance of about `density * step`.
    density = CLOSE_SHARE / (2 * np.quantile(gaps[gaps > 0], CLOSE_SHARE))
    unit = min(last_digit(value) for value in values.tolist())
    step = max(2**-wanted_bits / density, unit, FINEST_STEP * abs(np.median(values)))
    step = float(f"{step:.2g}")
    chance_of_sharing = density * step + np.mean(gaps == 0)
    bits = max(math.log2(new_spread / chance_of_sharing), 0)
    return GridAxis(column=column, unit=unit, step=step, bits=round(bits, 1))
