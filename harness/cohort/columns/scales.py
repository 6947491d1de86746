"""Tells a rating that runs on below zero, as from -1 to 4, from one in which -1 stands for "not measured"."""

import numpy as np

LARGEST_STEP = 9
"""A number such as -99 is a code, whatever the column."""
SHORT_SCALE = 5
"""With up to this many steps, the column may well be a usual grade from 0 to 2 or to 3, and a code."""
EVEN_SHARE = (0.8, 1.25)
"""A step that is used this often, compared with an even spread, is in keeping with the others."""
FLANK = 0.75
"""Of the commonest step's count. A step that is used less lies on the flank of a bell."""
PILE = 3


def negative_steps(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """The negative values that are steps of the column's scale. `values` are distinct, and in rising order."""
    is_negative = values < 0
    if len(values) < 3 or not is_negative.any():
        return []
    if np.isin([-2, -1, 0], values).all():
        is_step = not _is_piled_up(values, counts)
    else:
        is_step = _has_equal_steps(values) and (_is_evenly_used(counts, is_negative) or _is_a_bell(values, counts))
    return values[is_negative].tolist() if is_step else []


def _is_piled_up(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether -2 and -1 are the only negative values among measurements, and far commoner than those."""
    measured = counts[values > 0]
    is_measurement = values[0] == -2 and values[-1] > 2 * LARGEST_STEP
    return bool(is_measurement and counts[:2].min() >= PILE * np.median(measured))


def _has_equal_steps(values: np.ndarray) -> bool:
    """A symmetric scale may lack its middle, as -2, -1, 1, 2 does."""
    if np.array_equal(values, -values[::-1]):
        values = np.union1d(values, [0])
    steps = np.diff(values)
    return bool(np.allclose(steps, steps[0]))


def _is_evenly_used(counts: np.ndarray, is_negative: np.ndarray) -> bool:
    share = is_negative.mean()
    expected = share * counts.sum()
    found = counts[is_negative].sum()
    standard_error = np.sqrt(expected * (1 - share))
    by_chance = standard_error * (1 if len(counts) <= SHORT_SCALE else 2.5)
    is_in_keeping = EVEN_SHARE[0] <= found / expected <= EVEN_SHARE[1] or abs(found - expected) <= by_chance
    # A grade that is mostly 0 is not spread evenly, however often the code is used.
    is_lopsided = counts.max() - counts.mean() > max(counts.mean() / 2, 3 * np.sqrt(counts.mean()))
    return bool(is_in_keeping and not is_lopsided)


def _is_a_bell(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the counts rise from the lowest step, through zero, to a peak above it."""
    up_to_zero = counts[values <= 0]
    is_rising = (np.diff(up_to_zero) > 0).all()
    return bool(len(counts) >= SHORT_SCALE and is_rising and up_to_zero[-1] < FLANK * counts.max())
