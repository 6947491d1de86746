"""Recognising training rows whose numbers were rounded, by short hashes of their cells in a grid (`row_grid.py`)."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from harness.bundles.config import GridAxis, RoundedRows
from harness.bundles.row_grid import cell_of, choose_axes, last_digit, row_bits

DECOY_BITS = 4
"""A hash is at least this many bits too short to identify a cell.

So at least 2⁴ likely cells have each stored hash, and an attacker cannot know which of them is the patient's.
"""
MOST_HASH_BITS = 32
MOST_CELLS = 2**20
"""A row is not looked for if it is rounded so coarsely that it may lie in more cells than this."""
MOST_ROW_CHANCE = 0.9
"""A row that would be found by chance more often than this is not looked for."""
CROWDING = 4
"""Patients may share cells this many times as often as their columns alone suggest."""
REFUSAL_CHANCE = 5e-4
"""The found rows count as training rows if the probability of finding that many by chance is below this."""
SIX_DIGITS = 1e-5
"""How far, as a share of a value, a spreadsheet or single precision may move it."""

Rounding = Callable[[float], tuple[float, float]]
"""Given a rounded value, says how far below and above it the true value may lie, in units of its last digit."""
ROUNDINGS: dict[str, Rounding] = {
    "to the nearest": lambda value: (0.5, 0.5),
    "down": lambda value: (0, 1),
    "cut off": lambda value: (float(value <= 0), float(value >= 0)),
}

Columns = Mapping[str, np.ndarray]
"""The rows' numbers by column, with NaN for an empty cell."""
CellRanges = tuple[range | None, ...]
"""On each axis, the cells that a row may lie in. It is None where the row's value is empty."""


def fingerprint_rows(columns: Columns, salt: str) -> tuple[RoundedRows | None, list[int]]:
    """Hashes the cell of each training row, and gives the positions of the rows that this covers.

    The other rows have too few distinctive digits, so a hash could reveal their values. If that is true of most rows,
    there are no hashes.
    """
    axes = choose_axes(columns)
    if not axes:
        return None, []
    bits_by_row = row_bits(axes, columns)
    hash_bits = min(math.floor(np.median(bits_by_row)) - DECOY_BITS, MOST_HASH_BITS)
    covered_rows = np.flatnonzero(bits_by_row >= hash_bits + DECOY_BITS).tolist()
    if hash_bits < math.log2(len(covered_rows)):  # Nearly every hash would be taken.
        return None, []
    hashes: set[int] = set()
    for row in covered_rows:
        cell = tuple(_cells_around(axis, columns[axis.column][row], below=0, above=0) for axis in axes)
        hashes.update(_hashes(cell, hash_bits, salt).tolist())
    return RoundedRows(axes=axes, hash_bits=hash_bits, hashes=sorted(hashes)), covered_rows


@dataclass(frozen=True)
class NewRows:
    """A cohort's rows, compared with a bundle's fingerprints.

    A rounded row could have come from any of several cells. These form its *box*, and the row is *found* if one of
    them has a stored hash.
    """

    stored: RoundedRows
    columns: Columns
    salt: str

    def is_in_a_training_cell(self, row: int) -> bool:
        """Whether the row is found with its values as they are. Another person's row may be too, by chance."""
        return self._is_found(self._box(row, rounding=None))

    def rounded_copies(self) -> list[int]:
        """The positions of the rows that match training rows after rounding, more often than chance explains."""
        copies: set[int] = set()
        for rounding in ROUNDINGS.values():
            copies.update(self._copies_by(rounding))
        return sorted(copies)

    def _copies_by(self, rounding: Rounding) -> list[int]:
        """The positions of the rows that count as copies of training rows under this one way of rounding."""
        boxes = [self._box(row, rounding) for row in range(len(self._bits_by_row))]
        # Equal rows are found or missed together, so they count once.
        chance_by_box = {box: self._chance(box, bits) for box, bits in zip(boxes, self._bits_by_row, strict=True)}
        searched = {box: chance for box, chance in chance_by_box.items() if chance <= MOST_ROW_CHANCE}
        found = {box: chance for box, chance in searched.items() if self._is_found(box)}
        highest_chance = _highest_chance_of_a_copy(list(found.values()), list(searched.values()))
        return [row for row, box in enumerate(boxes) if box in found and found[box] <= highest_chance]

    @cached_property
    def _bits_by_row(self) -> list[float]:
        return row_bits(self.stored.axes, self.columns).tolist()

    @cached_property
    def _stored_hashes(self) -> np.ndarray:
        return np.array(self.stored.hashes, np.uint64)

    @cached_property
    def _last_digits_by_column(self) -> dict[str, list[float]]:
        return {axis.column: _last_digits(self.columns[axis.column].tolist()) for axis in self.stored.axes}

    def _box(self, row: int, rounding: Rounding | None) -> CellRanges:
        """The cells in which the row may have lain before it was rounded in this way."""
        box = []
        for axis in self.stored.axes:
            value = float(self.columns[axis.column][row])
            last_digit_worth = self._last_digits_by_column[axis.column][row]
            has_lost_digits = last_digit_worth > axis.unit
            digits_below, digits_above = rounding(value) if rounding and has_lost_digits else (0, 0)
            slack = min(SIX_DIGITS * abs(value), axis.step)
            below = digits_below * last_digit_worth + slack
            above = digits_above * last_digit_worth + slack
            box.append(_cells_around(axis, value, below, above))
        return tuple(box)

    def _chance(self, box: CellRanges, bits: float) -> float:
        """The chance that another person's row is found: by an equal hash, or by lying in a training row's cell."""
        cell_count = math.prod(cells.stop - cells.start for cells in box if cells is not None)
        if cell_count > MOST_CELLS:
            return 1.0
        equal_hash = 2.0**-self.stored.hash_bits
        same_cell = CROWDING * 2.0**-bits
        chance_of_one_cell = len(self.stored.hashes) * (equal_hash + same_cell)
        return 1 - max(1 - chance_of_one_cell, 0) ** cell_count

    def _is_found(self, box: CellRanges) -> bool:
        hashes = _hashes(box, self.stored.hash_bits, self.salt)
        nearest = np.searchsorted(self._stored_hashes, hashes)
        return bool((self._stored_hashes.take(nearest, mode="clip") == hashes).any())


def _highest_chance_of_a_copy(found: Sequence[float], searched: Sequence[float]) -> float:
    """Gives a limit: a found row counts as a copy if its chance of being found by luck is at most this limit.

    `found` and `searched` hold that chance for each found and each searched row. The limit is the highest one for
    which more rows within it were found than luck explains, or 0 if there is none. So one row with many digits is
    enough, and rows with few digits count only together.
    """
    if not found:
        return 0
    from scipy.special import bdtrc  # The binomial distribution's upper tail. It is slow to import.

    found_chances = np.array(found)
    searched_chances = np.array(searched)
    for limit in sorted(set(found), reverse=True):
        searched_up_to_limit = searched_chances[searched_chances <= limit]
        found_count = np.count_nonzero(found_chances <= limit)
        chance_of_as_many = bdtrc(found_count - 1, len(searched_up_to_limit), searched_up_to_limit.mean())
        if chance_of_as_many < REFUSAL_CHANCE:
            return limit
    return 0


def _last_digits(values: Sequence[float]) -> list[float]:
    """For each value of a column, the place value of the digit to which it may have been rounded: 0.01 for 3.25.

    Each value is judged alone, since only some rows may be copies. Nobody rounds 1000 to one digit, so it gets 100,
    the place value of its second digit. A zero does not show its decimals, and gets the median of the others' results.
    """
    worth_by_value = {}
    for value in set(values):
        if value and math.isfinite(value):
            second_digit_worth = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
            worth_by_value[value] = min(last_digit(value), max(second_digit_worth, 1))
    usual_worth = float(np.median(list(worth_by_value.values()))) if worth_by_value else 0.0
    return [worth_by_value.get(value, usual_worth) for value in values]


def _cells_around(axis: GridAxis, value: float, below: float, above: float) -> range | None:
    """The axis's cells from `value - below` to `value + above`. None for an empty value."""
    if math.isnan(value):
        return None
    return range(cell_of(value - below, axis.step), cell_of(value + above, axis.step) + 1)


def _hashes(box: CellRanges, bits: int, salt: str) -> np.ndarray:
    """The hash of every cell in the box. It is tabulation hashing, which makes a million of them at once."""
    hashes = np.zeros(1, np.uint64)
    for axis_number, cells in enumerate(box):
        hashes_on_axis = [_axis_hash(salt, axis_number, cell) for cell in cells or [None]]
        hashes = np.bitwise_xor.outer(hashes, np.array(hashes_on_axis, np.uint64)).ravel()
    return hashes % np.uint64(2**bits)


@lru_cache(maxsize=2**17)
def _axis_hash(salt: str, axis_number: int, cell: int | None) -> int:
    """64 bits for one cell of one axis."""
    return int.from_bytes(hashlib.sha256(f"{salt} {axis_number} {cell}".encode()).digest()[:8])
