"""Recognising training rows whose numbers were rounded, by short hashes of their cells in a grid (`row_grid.py`)."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from harness.bundles.config import Axis, RoundedRows
from harness.bundles.row_grid import cell_of, choose_axes, last_digit, row_bits

DECOY_BITS = 4
"""At least 2⁴ likely cells have each stored hash, and a guesser cannot tell which of them is the patient's."""
MOST_HASH_BITS = 32
MOST_CELLS = 2**20
"""A row that is rounded so far that it may lie in more cells is not looked for."""
MOST_ROW_CHANCE = 0.9
"""Nor is a row that would be found by chance more often than this."""
CROWDING = 4
"""Patients may share cells so much more often than their columns alone suggest."""
REFUSAL_CHANCE = 5e-4
"""The rows that are found count as training rows if chance would find as many less often than this."""
SIX_DIGITS = 1e-5
"""How far, as a share of a value, a spreadsheet or single precision may move it."""

Rounding = Callable[[float], tuple[float, float]]
"""For a rounded value, how many of its last digit the true value may lie below and above it."""
ROUNDINGS: dict[str, Rounding] = {
    "to the nearest": lambda value: (0.5, 0.5),
    "down": lambda value: (0, 1),
    "cut off": lambda value: (float(value <= 0), float(value >= 0)),
}

Columns = Mapping[str, np.ndarray]
"""The rows' numbers by column, with NaN for an empty cell."""
CellRanges = tuple[range | None, ...]
"""On each axis, the cells that a row may lie in. None stands for an empty value."""


def fingerprint_rows(columns: Columns, salt: str) -> tuple[RoundedRows | None, list[int]]:
    """With the positions of the rows that it covers. The others have too few digits to hide among other cells."""
    if not (axes := choose_axes(columns)):
        return None, []
    bits = row_bits(axes, columns)
    hash_bits = min(math.floor(np.median(bits)) - DECOY_BITS, MOST_HASH_BITS)
    covered = np.flatnonzero(bits >= hash_bits + DECOY_BITS).tolist()
    if hash_bits < math.log2(len(covered)):  # Nearly every hash would be taken.
        return None, []
    hashes: set[int] = set()
    for row in covered:
        box = tuple(_cells(axis, columns[axis.column][row], 0, 0) for axis in axes)
        hashes.update(_hashes(box, hash_bits, salt).tolist())
    return RoundedRows(axes=axes, hash_bits=hash_bits, hashes=sorted(hashes)), covered


@dataclass(frozen=True)
class NewRows:
    """A cohort's rows, held against a bundle's fingerprints."""

    stored: RoundedRows
    columns: Columns
    salt: str

    def is_in_a_training_cell(self, row: int) -> bool:
        """With its values as they are. Other people's rows may be too."""
        return self._is_found(self._box(row, None))

    def rounded_copies(self) -> list[int]:
        """The positions of the rows that round from training rows, where chance cannot explain that."""
        copies: set[int] = set()
        for rounding in ROUNDINGS.values():
            boxes = [self._box(row, rounding) for row in range(len(self._bits))]
            # Equal rows are found or missed together, so they count once.
            chances = {box: self._chance(box, bits) for box, bits in zip(boxes, self._bits, strict=True)}
            chances = {box: chance for box, chance in chances.items() if chance <= MOST_ROW_CHANCE}
            found = {box for box in chances if self._is_found(box)}
            limit = _beyond_chance_up_to([chances[box] for box in found], list(chances.values()))
            copies.update(row for row, box in enumerate(boxes) if box in found and chances[box] <= limit)
        return sorted(copies)

    @cached_property
    def _bits(self) -> list[float]:
        return row_bits(self.stored.axes, self.columns).tolist()

    @cached_property
    def _stored_hashes(self) -> np.ndarray:
        return np.array(self.stored.hashes, np.uint64)

    @cached_property
    def _last_digits(self) -> dict[str, list[float]]:
        return {axis.column: _last_digits(self.columns[axis.column].tolist()) for axis in self.stored.axes}

    def _box(self, row: int, rounding: Rounding | None) -> CellRanges:
        box = []
        for axis in self.stored.axes:
            value, digit = float(self.columns[axis.column][row]), self._last_digits[axis.column][row]
            below, above = rounding(value) if rounding and digit > axis.unit else (0, 0)
            slack = min(SIX_DIGITS * abs(value), axis.step)
            box.append(_cells(axis, value, below * digit + slack, above * digit + slack))
        return tuple(box)

    def _chance(self, box: CellRanges, bits: float) -> float:
        """That another person's row is found: by an equal hash, or by lying in a training row's cell."""
        cells = math.prod(on_axis.stop - on_axis.start for on_axis in box if on_axis is not None)
        if cells > MOST_CELLS:
            return 1.0
        for_one_cell = len(self.stored.hashes) * (2.0**-self.stored.hash_bits + CROWDING * 2.0**-bits)
        return 1 - max(1 - for_one_cell, 0) ** cells

    def _is_found(self, box: CellRanges) -> bool:
        hashes = _hashes(box, self.stored.hash_bits, self.salt)
        nearest = np.searchsorted(self._stored_hashes, hashes)
        return bool((self._stored_hashes.take(nearest, mode="clip") == hashes).any())


def _beyond_chance_up_to(found: Sequence[float], tried: Sequence[float]) -> float:
    """Each list has the chance of its rows. Gives the highest one up to which too many rows were found, or else 0.

    One row with many digits is enough, and rows with few digits count only together.
    """
    if not found:
        return 0
    from scipy.special import bdtrc  # slow to import

    found_chances, tried_chances = np.array(found), np.array(tried)
    for limit in sorted(set(found), reverse=True):
        as_telling = tried_chances[tried_chances <= limit]
        number_found = np.count_nonzero(found_chances <= limit)
        if bdtrc(number_found - 1, len(as_telling), as_telling.mean()) < REFUSAL_CHANCE:
            return limit
    return 0


def _last_digits(values: Sequence[float]) -> list[float]:
    """To what each value of a column may have been rounded. Each is judged alone, since only some rows may be copies.

    Nobody rounds 1000 to one digit, and a zero does not show its decimals.
    """
    digits = {}
    for value in set(values):
        if value and math.isfinite(value):
            second_digit = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
            digits[value] = min(last_digit(value), max(second_digit, 1))
    usual = float(np.median(list(digits.values()))) if digits else 0.0
    return [digits.get(value, usual) for value in values]


def _cells(axis: Axis, value: float, below: float, above: float) -> range | None:
    if math.isnan(value):
        return None
    return range(cell_of(value - below, axis.step), cell_of(value + above, axis.step) + 1)


def _hashes(box: CellRanges, bits: int, salt: str) -> np.ndarray:
    """Of every cell in the box. It is tabulation hashing, which makes a million of them at once."""
    hashes = np.zeros(1, np.uint64)
    for axis, cells in enumerate(box):
        on_axis = [_axis_hash(salt, axis, cell) for cell in cells or [None]]
        hashes = np.bitwise_xor.outer(hashes, np.array(on_axis, np.uint64)).ravel()
    return hashes % np.uint64(2**bits)


@lru_cache(maxsize=2**17)
def _axis_hash(salt: str, axis: int, cell: int | None) -> int:
    return int.from_bytes(hashlib.sha256(f"{salt} {axis} {cell}".encode()).digest()[:8])
