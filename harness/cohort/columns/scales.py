"""Decides whether a -1 is part of a rating scale, such as -1 to 4, or is a code for "not measured".

Throughout, `values` are a column's distinct values in rising order, and `counts` says how often each occurs.
A *step* is one value of a scale.
"""

import numpy as np

LARGEST_STEP = 9
"""No step of a scale lies further from 0 than this. So -99 is a code, whatever the column."""
SMALL_CODES = (-2, -1)
"""Where a column has both of these and 0, they are steps of its scale, unless they are very common."""
MIN_STEPS = 3
SHORT_SCALE = 5
"""A column with up to this many steps may well be a usual grade, from 0 to 2 or to 3, plus a negative code."""
LOWEST_EVEN_USE = 0.8
HIGHEST_EVEN_USE = 1.25
"""The negative steps are evenly used if their count, divided by that of an even spread, is between these two."""
STANDARD_ERRORS_OF_A_LONG_SCALE = 2.5
"""Chance may move the count of the negative steps by this many standard errors. On a short scale, by only one."""
STANDARD_ERRORS_OF_A_PEAK = 3
"""A step is a peak if its count exceeds the mean count by this many standard errors, and by half of the mean."""
FLANK_SHARE = 0.75
"""A step whose count is below this share of the commonest step's count lies on the flank of a bell-shaped histogram."""
PILE_FACTOR = 3
"""Values that are this many times as common as the measured ones are piled up."""


def negative_steps(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """The negative values, if they are steps of the column's scale. Else the list is empty."""
    is_negative = values < 0
    if len(values) < MIN_STEPS or not is_negative.any():
        return []
    runs_through_zero = np.isin([*SMALL_CODES, 0], values).all()
    if runs_through_zero:
        are_steps = not _is_piled_up(values, counts)
    else:
        are_steps = _has_equal_steps(values) and (_is_evenly_used(counts, is_negative) or _is_a_bell(values, counts))
    return values[is_negative].tolist() if are_steps else []


def _is_piled_up(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether -2 and -1 are the only negative values among measurements, and far commoner than those."""
    has_lower_values = values[0] < min(SMALL_CODES)
    holds_measurements = values[-1] > 2 * LARGEST_STEP
    if has_lower_values or not holds_measurements:
        return False
    return bool(counts[:2].min() >= PILE_FACTOR * np.median(counts[values > 0]))


def _has_equal_steps(values: np.ndarray) -> bool:
    """Whether the values are evenly spaced. A symmetric scale may lack its middle, as -2, -1, 1, 2 does."""
    is_symmetric = np.array_equal(values, -values[::-1])
    if is_symmetric:
        values = np.union1d(values, [0])
    gaps = np.diff(values)
    return bool(np.allclose(gaps, gaps[0]))


def _is_evenly_used(counts: np.ndarray, is_negative: np.ndarray) -> bool:
    """Whether all steps are used about equally often, and the negative ones as often as the others."""
    negative_share = is_negative.mean()
    expected = negative_share * counts.sum()
    observed = counts[is_negative].sum()
    standard_error = np.sqrt(expected * (1 - negative_share))
    standard_errors = 1 if len(counts) <= SHORT_SCALE else STANDARD_ERRORS_OF_A_LONG_SCALE
    is_near_expected = LOWEST_EVEN_USE <= observed / expected <= HIGHEST_EVEN_USE
    is_within_chance = abs(observed - expected) <= standard_error * standard_errors

    # A grade that is mostly 0 is not spread evenly, however often the code is used.
    mean_count = counts.mean()
    largest_even_excess = max(mean_count / 2, STANDARD_ERRORS_OF_A_PEAK * np.sqrt(mean_count))
    is_lopsided = counts.max() - mean_count > largest_even_excess
    return bool((is_near_expected or is_within_chance) and not is_lopsided)


def _is_a_bell(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the counts rise from the lowest step, through zero, to a peak above it."""
    counts_up_to_zero = counts[values <= 0]
    is_rising = (np.diff(counts_up_to_zero) > 0).all()
    peaks_above_zero = counts_up_to_zero[-1] < FLANK_SHARE * counts.max()
    return bool(len(counts) >= SHORT_SCALE and is_rising and peaks_above_zero)
