"""A grid over a table's measurements, in whose cells rows can be recognised after they were rounded.

A bundle keeps a hash of each training row's cell. The hash is so short that many cells have it, and so trying every
cell does not find a patient's values.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from harness.bundles.config import Axis

MOST_AXES = 12
"""A rounded value may lie in several cells of its axis, and these choices multiply."""
FEWEST_VALUES = 7
"""A column with fewer holds codes, which nobody rounds."""
WANTED_BITS = 30
"""With 2³⁰ cells, two patients hardly ever share one."""
LEAST_AXIS_BITS, MOST_AXIS_BITS = 4, 14
ENOUGH_BITS = 22
STURDY_SPREAD = 0.2
"""Rounding to two decimals may wipe out a narrower column, so it is used only if the others have too few bits."""
FINEST_STEP = 1e-4
"""As a share of the column's median. A spreadsheet may keep no more than six digits."""
COMMON_SHARE, COMMON_ROWS = 0.1, 4
"""A value that so many rows have, such as 0 or a laboratory's limit, tells none of them apart."""
CLOSE_SHARE = 0.1
"""The share of closest pairs of values that shows how dense a column is."""
PARTNERS = 30
"""Each value is paired with so many others."""
NEW_SPREADS = (0.5, 0.1)
"""The share of a column's spread that earlier axes must leave unexplained: at first choice, and at second."""


def choose_axes(columns: Mapping[str, np.ndarray]) -> list[Axis]:
    """`columns` has the training rows' numbers, with NaN for an empty cell."""
    telling = {name: values[is_telling(values)] for name, values in columns.items()}
    measured = [name for name, values in telling.items() if len(np.unique(values)) >= FEWEST_VALUES]
    spreads = {name: _spread_against_rounding(telling[name]) for name in measured}
    measured.sort(key=lambda name: -spreads[name])

    def axes_among(names: Sequence[str]) -> list[Axis]:
        new_spreads = _least_alike({name: columns[name] for name in names})
        wanted_bits = float(np.clip(WANTED_BITS / max(len(new_spreads), 1), LEAST_AXIS_BITS, MOST_AXIS_BITS))
        return [_axis(name, telling[name], wanted_bits, new_spread) for name, new_spread in new_spreads.items()]

    sturdy = axes_among([name for name in measured if spreads[name] >= STURDY_SPREAD])
    return sturdy if sum(axis.bits for axis in sturdy) >= ENOUGH_BITS else axes_among(measured)


def is_telling(values: np.ndarray) -> np.ndarray:
    """Whether each value helps to tell its row from the others. Empty and common ones often come together."""
    _, kinds, times = np.unique(values, return_inverse=True, return_counts=True)
    is_common = times[kinds] >= max(COMMON_ROWS, COMMON_SHARE * len(values))
    return np.isfinite(values) & ~is_common


def row_bits(axes: Sequence[Axis], columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each row: another patient lies in the same cell once in 2 to the power of this."""
    return np.sum([axis.bits * is_telling(columns[axis.column]) for axis in axes], axis=0)


def cell_of(value: float, step: float) -> int:
    return math.floor(value / step + 0.5)


def last_digit(value: float) -> float:
    """What the last digit is worth: 0.01 for 3.25, and 100 for 1200."""
    return 10.0 ** int(Decimal(repr(value)).normalize().as_tuple().exponent)


def _spread_against_rounding(values: np.ndarray) -> float:
    """Columns with more of it lose less when they are rounded to decimals or to significant digits."""
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    return float((high - low) / max(1, abs(median) / 10))


def _least_alike(columns: Mapping[str, np.ndarray]) -> dict[str, float]:
    """The first columns that do not repeat each other, each with the share of its ranks' spread that is new."""
    chosen: dict[str, float] = {}
    directions: list[np.ndarray] = []
    for least in NEW_SPREADS:
        for name in columns:
            if name in chosen or len(chosen) == MOST_AXES:
                continue
            filled = np.nan_to_num(columns[name], nan=np.nanmedian(columns[name]))
            ranks = np.searchsorted(np.sort(filled), filled)
            rest = ranks - ranks.mean()
            rest /= np.linalg.norm(rest)
            for direction in directions:
                rest -= (rest @ direction) * direction
            new_spread = float(np.linalg.norm(rest))
            if new_spread >= least:
                chosen[name] = new_spread
                directions.append(rest / new_spread)
    return chosen


def _axis(column: str, values: np.ndarray, wanted_bits: float, new_spread: float) -> Axis:
    shuffled = np.random.default_rng(0).permutation(values)
    partners = np.array([np.roll(shuffled, shift) for shift in range(1, min(len(values), PARTNERS))])
    gaps = np.abs(partners - shuffled)
    # Two patients share a cell with a chance of about `density * step`.
    density = CLOSE_SHARE / (2 * np.quantile(gaps[gaps > 0], CLOSE_SHARE))
    unit = min(map(last_digit, values.tolist()))
    step = max(2**-wanted_bits / density, unit, FINEST_STEP * abs(np.median(values)))
    step = float(f"{step:.2g}")
    sharing = density * step + np.mean(gaps == 0)
    bits = max(math.log2(new_spread / sharing), 0)
    return Axis(column=column, unit=unit, step=step, bits=round(bits, 1))
