"""Numbers such as -999 that mean "not measured", and that `missing` does not list.

A value is suspected if it is a usual code, or a repeated whole number at either end of its column. It is then judged
by how far it lies from the other values, and by how often it occurs.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.cohort.benchmark import as_toml
from harness.cohort.columns import scales, titles
from harness.cohort.columns.column import Column
from harness.cohort.spreadsheet import numbers
from harness.doubts import Doubt, DoubtKind
from harness.problems import CORRECT_TABLE

MISSING_CODE = DoubtKind(
    "missing code", 'a number that looks like a code for "not measured" is used as a value', stops=True
)
POSSIBLE_CODE = DoubtKind("possible code", 'a number that may be a code for "not measured" is used as a value')

ColumnContent = Literal["measurement", "feature", "time"]
"""What a column of numbers holds: a clinical measurement, a radiomics feature, or a time of follow-up."""

USUAL_CODE = re.compile(r"-?(9+|9{2,}[678]|8{2,}|7{2,}|6{3,}|9{2,}\.9+)|-([1-9]|10{2,}|1{3,})")
"""The usual codes for "not measured": 9, 99, 998, 88, 77, 666, 99.9 and the like with either sign.

Below zero, -1 to -9, -100, -111 and the like are usual codes too.
"""
ONE_DIGIT_CODE = 9
"""The lowest usual code above zero. It is a usual value too, except in a column of 0 and 1."""
TWO_DIGIT_CODES_FROM = 77
"""The lowest usual code of two digits. Smaller ones, such as 9 and -1, are common as true times and grades too."""
THREE_DIGIT_CODES_FROM = 666
"""The lowest usual code of three digits above zero. True values seldom repeat such a number, but 999 may be a limit."""
FOUR_DIGIT_CODES_FROM = 6666
"""The lowest usual code of four digits above zero. Where one is repeated, it is taken for a code even among values."""
HIGHEST_AND_COMMONEST_FROM = 99
"""A usual code of at least this size gets a note if it is both the highest and the commonest value of its column."""
EXACT_BELOW = 1e15
"""Larger numbers have more digits than a float keeps."""
OFTEN_TRUE_VALUES = (0, 1, 1e6)
"""Repeated extremes that are often true: 0 pack-years, and the 1 and the 1e6 of a flat region's texture."""

MIN_OTHER_CELLS = 10
"""With fewer cells to compare it with, no value is judged."""
MIN_REPEATS = 3
"""A value counts as repeated if it occurs this often."""
FAR_COMMONER = 3
"""A value is far commoner than most if it occurs this many times as often as the median value does."""

# How far a value lies beyond the others, in multiples of their range.
CLEARLY_OUTSIDE = 0.25
WELL_OUTSIDE = 0.5
FAR_OUTSIDE = 1
VERY_FAR_OUTSIDE = 3
NEGATIVE_LOG_DIVISOR = 3
"""A negative value has no logarithm, so its `log_distance` is its plain distance divided by this."""


@dataclass(frozen=True)
class _SuspectedCode:
    """A value that may be a code, beside the column's values that are no codes."""

    value: float
    count: int
    others: np.ndarray
    """The values that are no codes. They are distinct, and in rising order."""
    other_counts: np.ndarray

    @property
    def distance(self) -> float:
        """How far it lies beyond the other values, in multiples of their range."""
        return _distance_outside(self.value, self.others[0], self.others[-1])

    @property
    def log_distance(self) -> float:
        """`distance` on a log scale. Laboratory values have long tails, so a code must be far on both scales."""
        if self.value < 0:
            return self.distance / NEGATIVE_LOG_DIVISOR
        return _distance_outside(*np.arcsinh([self.value, self.others[0], self.others[-1]]))

    @property
    def is_very_far(self) -> bool:
        return self.distance > VERY_FAR_OUTSIDE and self.log_distance > FAR_OUTSIDE

    @property
    def is_repeated(self) -> bool:
        return self.count >= MIN_REPEATS

    @property
    def is_commonest(self) -> bool:
        return bool(self.count > self.other_counts.max())

    @property
    def is_far_commoner_than_most(self) -> bool:
        return bool(self.count >= FAR_COMMONER * np.median(self.other_counts))


def missing_code_doubts(column: Column, values: np.ndarray, content: ColumnContent) -> Iterator[Doubt]:
    """One doubt for the column's values that are very likely codes, and one for those that may be."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    verdicts = list(_find_codes(distinct, counts, content, column.name))
    if not verdicts:
        return
    # A cell such as `>1210` is a laboratory's limit and no code, however far it lies from the other values.
    limits = {value for cell, value in zip(column.cells, values, strict=True) if numbers.bound_sign(cell)}
    for kind in (MISSING_CODE, POSSIBLE_CODE):
        codes = [code for code, verdict in verdicts if verdict is kind and code not in limits]
        if not codes:
            continue
        is_code = np.isin(values, codes)
        others = values[~is_code & ~np.isnan(values)]
        code_texts = [_as_text(code) for code in codes]
        suspicion = (
            f'{" and ".join(code_texts)} (in {is_code.sum()} of the rows) may stand for "not measured", '
            f"since the other values lie between {others.min():g} and {others.max():g}"
        )
        yield doubt_codes(kind, column, int(is_code.argmax()), code_texts, suspicion)


def doubt_codes(kind: DoubtKind, column: Column, position: int, codes: list[str], suspicion: str) -> Doubt:
    """A doubt that states the suspicion, and how to list the codes under `missing`."""
    cause = f"{suspicion}; if so, write `missing = {{ {as_toml(column.name)} = {as_toml(codes)} }}`"
    remedies = [column.remedy_as_missing(code) for code in codes]
    return column.doubt(kind, position, cause, [*remedies, CORRECT_TABLE])


def _as_text(value: float) -> str:
    return f"{value:.15g}"


def _find_codes(
    distinct: np.ndarray, counts: np.ndarray, content: ColumnContent, title: str
) -> Iterator[tuple[float, DoubtKind]]:
    """Each of a column's distinct values that may be a code, with the kind of doubt that it deserves."""
    usual_codes = _positions_of_usual_codes(distinct)
    steps = _negative_steps(distinct, counts, usual_codes, title)
    usual_codes = [position for position in usual_codes if distinct[position] not in steps]
    if len(steps) == 1 and distinct[-1] > -steps[0] and counts.sum() >= MIN_OTHER_CELLS:
        yield steps[0], POSSIBLE_CODE  # The counts fit a scale, but cannot prove it.

    for position in sorted({*usual_codes, *_positions_of_repeated_ends(distinct, counts)}):
        # No usual code is among the other values, so that -999 does not hide -1.
        is_other = np.ones(len(distinct), bool)
        is_other[[*usual_codes, position]] = False
        if counts[is_other].sum() < MIN_OTHER_CELLS:
            continue
        suspect = _SuspectedCode(float(distinct[position]), counts[position], distinct[is_other], counts[is_other])
        if position in usual_codes:
            verdict = _judge_usual_code(suspect, content)
        else:
            verdict = _judge_repeated_end(suspect, content)
        if verdict:
            yield suspect.value, verdict


def _positions_of_usual_codes(distinct: np.ndarray) -> list[int]:
    # A quick test of all values first, since a wide table has too many to turn each into text.
    has_few_digits = (np.abs(distinct) < EXACT_BELOW) & (np.round(distinct, 2) == distinct)
    may_be_code = has_few_digits & ((distinct < 0) | (distinct >= ONE_DIGIT_CODE))
    candidates = np.flatnonzero(may_be_code).tolist()
    return [position for position in candidates if USUAL_CODE.fullmatch(_as_text(distinct[position]))]


def _positions_of_repeated_ends(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """The positions of the lowest and the highest value, where they are whole numbers and are repeated."""
    if len(distinct) == 0:
        return []
    ends = (0, len(distinct) - 1)
    return [position for position in ends if distinct[position] % 1 == 0 and counts[position] >= MIN_REPEATS]


def _negative_steps(distinct: np.ndarray, counts: np.ndarray, usual_codes: Sequence[int], title: str) -> list[float]:
    """The values below zero that belong to a scale, such as a rating from -1 to 4."""
    if not usual_codes or titles.suggests(title, titles.NEVER_NEGATIVE):
        return []
    off_the_scale = [
        position
        for position in usual_codes
        if abs(distinct[position]) > scales.LARGEST_STEP or _stands_apart(distinct, position)
    ]
    return scales.negative_steps(np.delete(distinct, off_the_scale), np.delete(counts, off_the_scale))


def _stands_apart(distinct: np.ndarray, position: int) -> bool:
    """Whether the value is over twice the usual gap from its nearest neighbour, as 9 is beside -1 to 4."""
    gaps = np.diff(distinct)
    if len(gaps) <= 1:
        return False
    gaps_beside = gaps[max(position - 1, 0) : position + 1]
    return bool(gaps_beside.min() > 2 * np.median(gaps))


def _judge_usual_code(suspect: _SuspectedCode, content: ColumnContent) -> DoubtKind | None:
    """The doubt that a value such as 999 or -1 deserves, if any."""
    value = suspect.value
    if content == "time" and value >= TWO_DIGIT_CODES_FROM and suspect.distance > FAR_OUTSIDE:
        return MISSING_CODE  # Follow-up ends with the study, so it has no long tail.
    if value < 0 <= suspect.others[0]:
        return _judge_only_negative_value(suspect, content)

    needed_distance = WELL_OUTSIDE if value > 0 else FAR_OUTSIDE
    is_outside = suspect.distance > needed_distance and suspect.log_distance > CLEARLY_OUTSIDE
    if suspect.is_repeated and is_outside and len(suspect.others) > 1:
        return MISSING_CODE
    if abs(value) >= TWO_DIGIT_CODES_FROM and suspect.is_very_far:
        return MISSING_CODE
    if value == ONE_DIGIT_CODE and suspect.others.tolist() == [0, 1]:
        return MISSING_CODE
    return _judge_by_repeats(suspect)


def _judge_by_repeats(suspect: _SuspectedCode) -> DoubtKind | None:
    """Judges a usual code among the values or not far beyond them, as 999 is for AFP.

    Only its repeats can show that it is a code, and a laboratory's limit repeats too.
    """
    value = suspect.value
    if not suspect.is_repeated:
        return None
    if abs(value) >= THREE_DIGIT_CODES_FROM and suspect.is_far_commoner_than_most:
        may_be_a_limit = 0 < value < FOUR_DIGIT_CODES_FROM
        return POSSIBLE_CODE if may_be_a_limit else MISSING_CODE
    is_highest = value > suspect.others[-1]
    if value >= HIGHEST_AND_COMMONEST_FROM and is_highest and suspect.is_commonest:
        return POSSIBLE_CODE
    return None


def _judge_only_negative_value(suspect: _SuspectedCode, content: ColumnContent) -> DoubtKind | None:
    """Judges a usual code below zero, in a column that is otherwise never negative.

    A true negative value, such as a lesion's lowest HU, lies near the others and is no commoner than they are.
    """
    if suspect.value == -1 and set(suspect.others.tolist()) <= {0, 1}:
        # -1, 0 and 1 may be "less", "the same" and "more".
        is_rarest_of_three = len(suspect.others) > 1 and suspect.count < suspect.other_counts.min()
        return MISSING_CODE if is_rarest_of_three else None
    if suspect.value <= -TWO_DIGIT_CODES_FROM or suspect.distance >= CLEARLY_OUTSIDE:
        return MISSING_CODE
    is_short_scale = content != "feature" and len(suspect.others) <= MIN_OTHER_CELLS
    if suspect.is_repeated and (is_short_scale or suspect.is_commonest or suspect.is_far_commoner_than_most):
        return MISSING_CODE
    return POSSIBLE_CODE


def _judge_repeated_end(suspect: _SuspectedCode, content: ColumnContent) -> DoubtKind | None:
    """Judges a whole number that is no usual code, but is repeated at one end of a column of measurements."""
    if len(suspect.others) < MIN_OTHER_CELLS:
        return None
    if suspect.value not in OFTEN_TRUE_VALUES:
        return MISSING_CODE if suspect.is_very_far else None
    is_flat_texture = content == "feature" and suspect.value != 0
    if suspect.distance > CLEARLY_OUTSIDE and not is_flat_texture:
        return POSSIBLE_CODE
    return None


def _distance_outside(value: float, low: float, high: float) -> float:
    """How far the value lies outside the range from `low` to `high`, in multiples of that range."""
    if high <= low:
        return np.inf
    return max(low - value, value - high, 0) / (high - low)
