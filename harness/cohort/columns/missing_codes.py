"""Numbers such as -999 that stand for "not measured", and that `missing` does not list."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from harness.cohort.benchmark import as_toml
from harness.cohort.columns import scales, titles
from harness.cohort.columns.column import Column
from harness.cohort.spreadsheet import numbers
from harness.doubts import Doubt, DoubtKind

MISSING_CODE = DoubtKind(
    "missing code", 'a number that looks like a code for "not measured" is used as a value', stops=True
)
POSSIBLE_CODE = DoubtKind("possible code", 'a number that may be a code for "not measured" is used as a value')

USUAL_CODE = re.compile(r"-?(9+|9{2,}[678]|8{2,}|7{2,}|6{3,}|9{2,}\.9+)|-([1-9]|10{2,}|1{3,})")
MIN_OTHER_CELLS = 10
REPEATED = 3
LOWEST_CODE_FOR_A_TIME = 77
"""Of the usual codes, only 9 is lower, and that is a usual time too."""
FLAT_COARSENESS = 1e6
"""What PyRadiomics writes for the coarseness of a flat region."""

ColumnContent = Literal["measurement", "feature", "time"]


def missing_code_doubts(
    column: Column, values: Sequence[float] | np.ndarray, content: ColumnContent
) -> Iterator[Doubt]:
    cells = np.asarray(values)
    distinct, times = np.unique(cells[~np.isnan(cells)], return_counts=True)
    found = list(_suspects(distinct, times, content, column.name))
    if found:  # `>1210` is a laboratory's limit, however far it lies.
        limits = {value for cell, value in zip(column.cells, values, strict=True) if numbers.bound(cell)}
        found = [(code, kind) for code, kind in found if code not in limits]
    for kind in (MISSING_CODE, POSSIBLE_CODE):
        if codes := [code for code, own in found if own is kind]:
            coded = np.isin(cells, codes)
            texts, rest = [f"{code:.15g}" for code in codes], cells[~coded & ~np.isnan(cells)]
            cause = (
                f'{" and ".join(texts)} (in {coded.sum()} of the rows) may stand for "not measured", since the other '
                f"values lie between {rest.min():g} and {rest.max():g}; if so, "
                f"write `missing = {{ {as_toml(column.name)} = {as_toml(texts)} }}`"
            )
            yield column.doubt(kind, int(coded.argmax()), cause)


def _suspects(
    distinct: np.ndarray, times: np.ndarray, content: ColumnContent, title: str
) -> Iterator[tuple[float, DoubtKind]]:
    """Codes are judged against the values that are no codes, so that -999 does not hide -1."""
    short = (np.abs(distinct) < 1e15) & (np.round(distinct, 2) == distinct) & ((distinct < 0) | (distinct >= 9))
    usual: list[int] = [i for i in np.flatnonzero(short).tolist() if USUAL_CODE.fullmatch(f"{distinct[i]:.15g}")]
    steps = _negative_steps(distinct, times, usual, title)
    usual = [i for i in usual if distinct[i] not in steps]
    if len(steps) == 1 and distinct[-1] > -steps[0] and times.sum() >= MIN_OTHER_CELLS:
        yield steps[0], POSSIBLE_CODE  # The counts fit a scale, but cannot prove it.
    ends = {i for i in (0, len(distinct) - 1) if len(distinct) and distinct[i] % 1 == 0 and times[i] >= REPEATED}
    for i in sorted({*usual, *ends}):
        others = np.ones(len(distinct), bool)
        others[[*usual, i]] = False
        if times[others].sum() >= MIN_OTHER_CELLS:
            code = float(distinct[i])
            rest = distinct[others]
            judge = _judge_usual if i in usual else _judge_other
            if content == "time" and i in usual and code >= LOWEST_CODE_FOR_A_TIME and _distance(code, rest)[0] > 1:
                yield code, MISSING_CODE  # Follow-up ends with the study, so it has no long tail.
            elif kind := judge(code, times[i], rest, times[others], content == "feature"):
                yield code, kind


def _negative_steps(distinct: np.ndarray, times: np.ndarray, usual: list[int], title: str) -> list[float]:
    """The values below zero that belong to a scale, such as a rating from -1 to 4."""
    if not usual or titles.suggests(title, titles.NEVER_NEGATIVE):
        return []
    other_codes = [i for i in usual if abs(distinct[i]) > scales.LARGEST_STEP or _is_apart(distinct, i)]
    return scales.negative_steps(np.delete(distinct, other_codes), np.delete(times, other_codes))


def _is_apart(distinct: np.ndarray, i: int) -> bool:
    """Whether the value is further from its nearest neighbour than the values usually are, as 9 is from -1 to 4."""
    gaps = np.diff(distinct)
    return len(gaps) > 1 and gaps[max(i - 1, 0) : i + 1].min() > 2 * np.median(gaps)


def _judge_usual(
    code: float, times: int, rest: np.ndarray, rest_times: np.ndarray, is_feature: bool
) -> DoubtKind | None:
    linear, ratio = _distance(code, rest)
    stands_out = times >= REPEATED and times > rest_times.max()
    if code < 0 <= rest[0]:
        return _judge_only_negative(code, times, rest, rest_times, is_feature)
    if times >= REPEATED and len(rest) > 1 and linear > 0.5 and ratio > 0.25 and (code > 0 or linear > 1):
        return MISSING_CODE
    if (abs(code) >= 66 and linear > 3 and ratio > 1) or (code == 9 and rest.tolist() == [0, 1]):
        return MISSING_CODE
    # Among the values, or not far beyond, as 999 is for AFP. Only repeats tell, and a laboratory's limit repeats too.
    if abs(code) >= 666 and times >= REPEATED and times >= REPEATED * np.median(rest_times):
        return MISSING_CODE if abs(code) >= 6666 or code < 0 else POSSIBLE_CODE
    return POSSIBLE_CODE if code >= 99 and code > rest[-1] and stands_out else None


def _judge_only_negative(
    code: float, times: int, rest: np.ndarray, rest_times: np.ndarray, is_feature: bool
) -> DoubtKind | None:
    """A true negative value, such as a lesion's lowest HU, lies near the others and is no commoner than they are."""
    if code == -1 and set(rest.tolist()) <= {0, 1}:  # -1, 0 and 1 may be "less", "the same" and "more".
        return MISSING_CODE if len(rest) > 1 and times < rest_times.min() else None
    if code <= -66 or _distance(code, rest)[0] >= 0.25:
        return MISSING_CODE
    usual_times = rest_times.max() if is_feature or len(rest) > MIN_OTHER_CELLS else 0
    if times >= REPEATED and (times > usual_times or times >= REPEATED * np.median(rest_times)):
        return MISSING_CODE
    return POSSIBLE_CODE


def _judge_other(
    code: float, times: int, rest: np.ndarray, rest_times: np.ndarray, is_feature: bool
) -> DoubtKind | None:
    """Any other whole number that is repeated far from a column of measurements."""
    linear, ratio = _distance(code, rest)
    if len(rest) < MIN_OTHER_CELLS:
        return None
    if code in (0, 1, FLAT_COARSENESS):  # These are often true: no pack-years, or a texture of one grey level.
        return POSSIBLE_CODE if linear > 0.25 and not (is_feature and code) else None
    return MISSING_CODE if linear > 3 and ratio > 1 else None


def _distance(code: float, rest: np.ndarray) -> tuple[float, float]:
    """How far beyond the other values, in multiples of their range: as they are, and on a scale of ratios.

    Laboratory values have long tails, so only what is far on both scales is far.
    """

    def beyond(value: float, low: float, high: float) -> float:
        return max(low - value, value - high, 0) / (high - low) if high > low else np.inf

    ends = code, rest[0], rest[-1]
    if code < 0:
        return beyond(*ends), beyond(*ends) / 3
    return beyond(*ends), beyond(*np.arcsinh(ends))
