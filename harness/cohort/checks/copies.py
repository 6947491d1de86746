"""Pairs of rows whose values agree, up to rounding, in more columns than chance explains.

Each agreeing value is evidence by how rare it is in its column, in nats: 7 nats is a chance of about 1 in 1,000.
Throughout, `pairs` is an array with one line for each pair, which holds the positions of its two rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

FALSE_ALARM_RATE = 0.001
"""In at most this share of the tables without a copy, chance alone makes some pair count as one."""
MIN_SHARE_AGREEING = 0.6
"""A copy agrees in at least this share of the columns that both rows fill.

Different lesions can share some features, such as those of their shape.
"""
SHARE_FOR_JOINT_EVIDENCE = 0.75
"""If more than this share of the suspected pairs agree in everything, their evidence is added up."""
MAX_COLUMNS = 200
"""A wider table is judged by this many evenly spaced columns."""
MAX_CODES = 10
"""A column with at most this many different values holds codes.

Codes go together in ways that a correlation misses, as the findings of a very ill patient do. So the evidence of all
coded columns together is limited to that of a chance of one in the number of rows.
"""
MIN_CELLS_OF_A_CODE = 3
"""In a coded column, each value occurs at least this often on average."""
MIN_UNEXPLAINED_VARIANCE = 0.05
"""A column is no evidence if the others explain all but this share of it.

An example is BMI beside height and weight.
"""
NEIGHBOURS = 8
"""The density around a value is estimated from this many values on each side."""
CELLS_IN_A_BATCH = 2_000_000
"""Pairs are compared in batches of about this many cells, which keeps the memory small."""

# The search for candidate pairs.
SCREENING_COLUMNS = 24
"""Rows that come side by side in a sorted order are first compared in at most this many columns."""
MIN_SHARE_IN_SCREENING = MIN_SHARE_AGREEING - 0.1
ROWS_TO_SORT = 1_000_000
"""The rows that are sorted in all random orders together. So a longer table is sorted in fewer orders."""
MIN_ORDERS = 16
MAX_ORDERS = 64
KEY_BASE = 4
"""A row's sort key is a number in this base. Each digit comes from the row's rank in one column."""
MAX_KEY_DIGITS = 30
"""This many digits of base 4 fit into a 64-bit integer."""
MAX_USES_OF_A_COLUMN = 6
COARSEST_BINS = 3
"""The first digit that a column adds to a sort key cuts its ranks into this many bins."""

# How exactly a value is written.
MAX_DIGITS_AFTER_LEADING = 6
"""A value with more digits than this after its leading one is compared in single precision."""
SINGLE_PRECISION = 1e-6
"""The relative error that is allowed for a value that was stored as a 32-bit float."""
WHOLE_NUMBER_TOLERANCE = 1e-7
"""A quotient this close to a whole number counts as whole, since floating-point division is not exact."""
NEARLY_ZERO = 1e-200
"""A smaller value counts as 0, which has no leading digit and no logarithm."""
JUST_UNDER_ONE = 0.999
"""Values that are a whole unit of the last digit apart, such as 1.2 and 1.3, must not agree."""
ROUNDED_TO_TENS_FROM = 1e3
"""Only from here may final zeros come from rounding: 60 does not agree with 64, but 1.2e5 does with 123,456."""


@dataclass(frozen=True)
class CopiedRows:
    """The positions of two rows, and how well they agree."""

    first: int
    second: int
    agreeing: int
    """The number of columns in which one value can be the other rounded."""
    compared: int
    """The number of columns that both rows fill."""


def find_copies(
    values: np.ndarray, patients: np.ndarray, suspected: Sequence[tuple[int, int]] = ()
) -> list[CopiedRows]:
    """Finds the pairs of rows that are copies of each other. `values` has NaN for empty cells.

    `patients` has a number for each row's patient, and two rows of one patient are never copies. The `suspected` pairs
    need less evidence than the others.
    """
    varying_columns = np.flatnonzero(np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0))
    if len(varying_columns) == 0:
        return []
    evenly_spaced = np.unique(np.linspace(0, len(varying_columns) - 1, MAX_COLUMNS).astype(int))
    comparer = _RowComparer(values[:, varying_columns[evenly_spaced]])

    suspected_pairs = np.array(suspected, int).reshape(-1, 2)
    copies = np.concatenate([_copies_among_all(comparer, patients), _copies_among_suspected(comparer, suspected_pairs)])
    distinct_copies = np.unique(np.sort(copies), axis=0).tolist()
    return [_compare_in_all_columns(values, first, second) for first, second in distinct_copies]


def log_choices(among: np.ndarray | int, chosen: np.ndarray | int) -> np.ndarray:
    """The natural logarithm of the number of ways to choose `chosen` things from `among`."""
    largest = np.max(among, initial=0)
    log_factorial = np.array([math.lgamma(number + 1) for number in range(largest + 1)])
    return log_factorial[among] - log_factorial[chosen] - log_factorial[among - chosen]


@dataclass(frozen=True)
class _RowComparer:
    """Compares the rows of a matrix, and keeps what it has learnt about the columns."""

    values: np.ndarray

    def agreement(self, pairs: np.ndarray, columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays by pair and column: whether one value can be the other rounded, and whether both are there."""
        first, second = pairs.T
        values = self.values[:, columns]
        tolerances = self._tolerances[:, columns]
        difference = np.abs(values[first] - values[second])
        agreeing = difference < np.maximum(tolerances[first], tolerances[second])
        return agreeing, ~np.isnan(difference)

    def candidate_pairs(self, patients: np.ndarray) -> np.ndarray:
        """The pairs that agree in most of a few columns, found without comparing every row with every other."""
        row_count, column_count = self.values.shape
        few_columns = slice(None, None, math.ceil(column_count / SCREENING_COLUMNS))
        pair_numbers = []
        for order in self._random_orders():
            neighbours = np.column_stack([order[:-1], order[1:]])
            agreeing, compared = self.agreement(neighbours, few_columns)
            are_close = agreeing.sum(axis=1) >= MIN_SHARE_IN_SCREENING * compared.sum(axis=1)
            are_of_two_patients = patients[order[:-1]] != patients[order[1:]]
            # One number stands for each pair, so that repeated pairs are quick to drop.
            lower, higher = np.sort(neighbours[are_close & are_of_two_patients]).T
            pair_numbers.append(lower * row_count + higher)
        return np.column_stack(np.divmod(np.unique(np.concatenate(pair_numbers)), row_count))

    def evidence(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair, the evidence in nats that it is a copy."""
        column_count = self.values.shape[1]
        batches = np.array_split(pairs, 1 + len(pairs) * column_count // CELLS_IN_A_BATCH)
        return np.concatenate([self._evidence_of_batch(batch) for batch in batches])

    def _evidence_of_batch(self, pairs: np.ndarray) -> np.ndarray:
        first, second = pairs.T
        agreeing, compared = self.agreement(pairs)
        nats = np.minimum(self._rarity[first], self._rarity[second]) * agreeing
        most_nats_of_codes = math.log(len(self.values))  # See `MAX_CODES`.
        nats_of_codes = nats[:, self._is_coded].sum(axis=1).clip(max=most_nats_of_codes)
        total = nats[:, ~self._is_coded].sum(axis=1) + nats_of_codes
        # This corrects for the number of ways to choose the agreeing columns among the compared ones.
        is_evidence = self._unexplained_variance > 0
        total -= log_choices(compared[:, is_evidence].sum(axis=1), agreeing[:, is_evidence].sum(axis=1))
        agrees_enough = agreeing.sum(axis=1) >= MIN_SHARE_AGREEING * compared.sum(axis=1)
        return np.where(agrees_enough, total, 0)

    def _random_orders(self) -> Iterator[np.ndarray]:
        """Orders of the rows, by the coarse ranks of columns drawn at random. Copies come side by side in some."""
        row_count, column_count = self.values.shape
        random = np.random.default_rng(0)
        ranks_by_column = np.ascontiguousarray(self._ranks.T)
        key_digits = min(MAX_KEY_DIGITS, MAX_USES_OF_A_COLUMN * column_count)
        for _ in range(np.clip(ROWS_TO_SORT // row_count, MIN_ORDERS, MAX_ORDERS)):
            sort_key = np.zeros(row_count, np.int64)
            for place, column in enumerate(np.resize(random.permutation(column_count), key_digits)):
                earlier_uses = place // column_count
                bins = COARSEST_BINS * KEY_BASE**earlier_uses  # Finer each time that a column comes round again.
                shifted_bin = (ranks_by_column[column] * bins + random.random()).astype(np.int64)
                last_digit = shifted_bin & (KEY_BASE - 1)
                sort_key = KEY_BASE * sort_key + last_digit
            yield np.argsort(sort_key, kind="stable")

    @cached_property
    def _tolerances(self) -> np.ndarray:
        """For each cell, how far another value may be from it and still agree: just under one unit of its last digit.

        That covers rounding up, down and to single precision.
        """
        size = np.where(np.abs(self.values) > NEARLY_ZERO, np.abs(self.values), 1)
        leading_unit = 10 ** np.floor(np.log10(size))
        last_unit = size * SINGLE_PRECISION
        for digits_after_leading in range(MAX_DIGITS_AFTER_LEADING, -1, -1):
            unit = leading_unit / 10**digits_after_leading
            in_units = size / unit
            ends_here = np.abs(in_units - np.round(in_units)) < WHOLE_NUMBER_TOLERANCE
            last_unit = np.where(ends_here, unit, last_unit)
        largest_unit = np.where(size < ROUNDED_TO_TENS_FROM, 1, leading_unit / 10)
        return JUST_UNDER_ONE * np.minimum(last_unit, largest_unit)

    @cached_property
    def _is_coded(self) -> np.ndarray:
        """For each column, whether it holds a few codes that are each repeated."""
        columns = (cells[~np.isnan(cells)] for cells in self.values.T)
        return np.array(
            [len(np.unique(cells)) <= min(MAX_CODES, len(cells) / MIN_CELLS_OF_A_CODE) for cells in columns]
        )

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each cell's rank in its column, from 0 to 1, with empty cells in the middle."""
        ranks = np.full(self.values.shape, 0.5)
        for column, cells in enumerate(self.values.T):
            is_filled = ~np.isnan(cells)
            _, value_of_cell, counts = np.unique(cells[is_filled], return_inverse=True, return_counts=True)
            middle_ranks = (counts.cumsum() - counts / 2) / is_filled.sum()
            ranks[is_filled, column] = middle_ranks[value_of_cell]
        return ranks

    @cached_property
    def _unexplained_variance(self) -> np.ndarray:
        """The share of each column that the columns before it do not explain; 0 for those that are no evidence."""
        covariance = np.atleast_2d(np.corrcoef(self._ranks, rowvar=False))
        unexplained = np.zeros(len(covariance))
        for column in range(len(covariance)):
            if covariance[column, column] > MIN_UNEXPLAINED_VARIANCE:
                unexplained[column] = covariance[column, column]
                explained = np.outer(covariance[column], covariance[column]) / unexplained[column]
                covariance = covariance - explained
        return unexplained

    @cached_property
    def _rarity(self) -> np.ndarray:
        """For each cell, the evidence in nats that another row gives by agreeing with it."""
        rarity = np.zeros(self.values.shape)
        for column in np.flatnonzero(self._unexplained_variance):
            is_filled = ~np.isnan(self.values[:, column])
            nats = -np.log(_chance_to_agree(self.values[is_filled, column], self._tolerances[is_filled, column]))
            # The better the other columns explain this one, the less its agreeing adds to theirs.
            nats_explained = -math.log(self._unexplained_variance[column]) / 2
            rarity[is_filled, column] = np.maximum(nats - nats_explained, 0)
        return rarity


def _copies_among_all(comparer: _RowComparer, patients: np.ndarray) -> np.ndarray:
    """The pairs that are copies, after correcting for the number of all possible pairs."""
    pairs = comparer.candidate_pairs(patients)
    if len(pairs) == 0:
        return pairs
    possible_pairs = len(patients) * (len(patients) - 1) / 2
    return pairs[comparer.evidence(pairs) > math.log(possible_pairs / FALSE_ALARM_RATE)]


def _copies_among_suspected(comparer: _RowComparer, pairs: np.ndarray) -> np.ndarray:
    """Those of the suspected pairs that are copies, by their own evidence or by that of all together.

    Few columns prove nothing about one pair, but they do when most of the suspected pairs agree in all of them.
    """
    if len(pairs) == 0:
        return pairs
    evidence = comparer.evidence(pairs)
    is_copy = evidence > math.log(len(pairs) / FALSE_ALARM_RATE)

    agreeing, compared = comparer.agreement(pairs)
    agrees_in_all = (agreeing == compared).all(axis=1) & (evidence > 0)
    joint_evidence = evidence[agrees_in_all].sum() - log_choices(len(pairs), int(agrees_in_all.sum()))
    if joint_evidence > -math.log(FALSE_ALARM_RATE) and agrees_in_all.mean() > SHARE_FOR_JOINT_EVIDENCE:
        is_copy |= agrees_in_all
    return pairs[is_copy]


def _compare_in_all_columns(values: np.ndarray, first: int, second: int) -> CopiedRows:
    agreeing, compared = _RowComparer(values[[first, second]]).agreement(np.array([[0, 1]]))
    return CopiedRows(first, second, int(agreeing.sum()), int(compared.sum()))


def _chance_to_agree(cells: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """For each cell of a column, the chance that another patient's agrees with it: the highest of three estimates."""
    ordered = np.sort(cells)
    cell_count = len(cells)
    start = np.searchsorted(ordered, cells - tolerances)
    stop = np.searchsorted(ordered, cells + tolerances)
    by_counting = (stop - start - 2) / cell_count  # Without the cell itself and its supposed copy.

    low = np.maximum(start - NEIGHBOURS, 0)
    high = np.minimum(stop + NEIGHBOURS, cell_count) - 1
    by_density = (high - low) / cell_count * tolerances / np.maximum(ordered[high] - ordered[low], tolerances)

    # Values such as 1/3 have many digits and still come up again and again.
    _, counts = np.unique(cells, return_counts=True)
    share_repeated = float(np.mean(counts > 1))
    chance_of_a_repeat = max(share_repeated, 1 / cell_count)
    by_repeats = chance_of_a_repeat / cell_count  # The repeat could be in any of the cells.

    chance = np.maximum(np.maximum(by_counting, by_density), by_repeats)
    if len(counts) <= MAX_CODES:
        return chance
    return np.where(_may_be_imputed(cells, tolerances), 1, chance)


def _may_be_imputed(cells: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """For each cell, whether it is the column's mean, its median or 0, with which empty cells are often filled."""
    distance_to_centre = np.abs(cells[:, None] - [cells.mean(), np.median(cells)]).min(axis=1)
    is_centre = distance_to_centre < np.maximum(tolerances / 2, SINGLE_PRECISION * cells.std())
    return is_centre | (cells == 0)
