"""Pairs of rows whose values agree, up to rounding, in more columns than chance explains.

Each agreeing value is evidence by how rare it is in its column, in nats: 7 nats is a chance of about 1 in 1,000.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

FALSE_ALARM = 0.001
"""The share of tables without a copy in which some pair may agree that well."""
MIN_AGREEING = 0.6
"""Of the columns that both rows fill. Different lesions can share some features, such as those of their shape."""
MAX_COLUMNS = 200
FIRST_LOOK_COLUMNS = 24
MAX_CODES = 10
"""A column with so few values is coded. Codes go together in ways that a correlation misses, as the findings
of a very ill patient do, so all coded columns together show no more than that a row is rare in its table.
"""
MIN_OWN_VARIANCE = 0.05
"""A column that the others explain but for this share, as height and weight do BMI, is no further evidence."""
NEIGHBOURS = 8


@dataclass(frozen=True)
class Copy:
    first: int
    second: int
    agreeing: int
    compared: int


def find_copies(values: np.ndarray, owners: np.ndarray, suspected: Sequence[tuple[int, int]] = ()) -> list[Copy]:
    """`values` has NaN for empty cells. Rows of one owner are never copies. `suspected` pairs need less evidence."""
    varies = np.flatnonzero(np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0))
    if not len(varies):
        return []
    chosen = varies[np.unique(np.linspace(0, len(varies) - 1, MAX_COLUMNS).astype(int))]
    rows = _Rows(values[:, chosen])
    pairs = rows.neighbours(owners)
    all_pairs = len(values) * (len(values) - 1) / 2
    copies = pairs[rows.evidence(pairs) > math.log(all_pairs / FALSE_ALARM)] if len(pairs) else pairs
    found = np.concatenate([copies, _copied_together(rows, np.array(suspected, int).reshape(-1, 2))])
    return [_count(values, first, second) for first, second in np.unique(np.sort(found), axis=0).tolist()]


def _copied_together(rows: "_Rows", pairs: np.ndarray) -> np.ndarray:
    """Few columns prove nothing about one pair, but they do when most of the suspected pairs agree in all."""
    if not len(pairs):
        return pairs
    evidence = rows.evidence(pairs)
    agreeing, compared = rows.agreement(pairs)
    alike = (agreeing == compared).all(axis=1) & (evidence > 0)
    together = evidence[alike].sum() - log_choices(len(pairs), int(alike.sum())) > -math.log(FALSE_ALARM)
    alone = evidence > math.log(len(pairs) / FALSE_ALARM)
    return pairs[alone | (alike & together & (alike.mean() > 0.75))]


def _count(values: np.ndarray, first: int, second: int) -> Copy:
    agreeing, compared = _Rows(values[[first, second]]).agreement(np.array([[0, 1]]))
    return Copy(first, second, int(agreeing.sum()), int(compared.sum()))


def log_choices(among: np.ndarray | int, chosen: np.ndarray | int) -> np.ndarray:
    log_factorial = np.array([math.lgamma(n + 1) for n in range(np.max(among, initial=0) + 1)])
    return log_factorial[among] - log_factorial[chosen] - log_factorial[among - chosen]


@dataclass(frozen=True)
class _Rows:
    values: np.ndarray

    def agreement(self, pairs: np.ndarray, columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """By pair and column: whether one value can be the other rounded, and whether both are there."""
        values, steps, (first, second) = self.values[:, columns], self._steps[:, columns], pairs.T
        difference = np.abs(values[first] - values[second])
        return difference < np.maximum(steps[first], steps[second]), ~np.isnan(difference)

    def neighbours(self, owners: np.ndarray) -> np.ndarray:
        """The pairs that agree in most of a few columns, found without comparing every row with every other."""
        few = slice(None, None, math.ceil(self.values.shape[1] / FIRST_LOOK_COLUMNS))
        found = []
        for order in self._orders():
            pairs = np.column_stack([order[:-1], order[1:]])
            agreeing, compared = self.agreement(pairs, few)
            close = agreeing.sum(axis=1) >= (MIN_AGREEING - 0.1) * compared.sum(axis=1)
            found.append(np.sort(pairs[close & (owners[order[:-1]] != owners[order[1:]])]) @ [len(owners), 1])
        return np.column_stack(np.divmod(np.unique(np.concatenate(found)), len(owners)))

    def evidence(self, pairs: np.ndarray) -> np.ndarray:
        parts = np.array_split(pairs, 1 + len(pairs) * self.values.shape[1] // 2_000_000)
        return np.concatenate([self._evidence(part) for part in parts])

    def _evidence(self, pairs: np.ndarray) -> np.ndarray:
        agreeing, compared = self.agreement(pairs)
        nats = np.minimum(self._rarity[pairs[:, 0]], self._rarity[pairs[:, 1]]) * agreeing
        of_codes = nats[:, self._coded].sum(axis=1).clip(max=math.log(len(self.values)))
        total = nats[:, ~self._coded].sum(axis=1) + of_codes
        # Any of the columns could have been the ones that agree.
        counts = self._own_variance > 0
        total -= log_choices(compared[:, counts].sum(axis=1), agreeing[:, counts].sum(axis=1))
        return np.where(agreeing.sum(axis=1) >= MIN_AGREEING * compared.sum(axis=1), total, 0)

    def _orders(self) -> Iterator[np.ndarray]:
        """The rows, sorted by the coarse ranks of columns drawn at random. Copies come side by side in some orders."""
        length, width = self.values.shape
        random, ranks = np.random.default_rng(0), np.ascontiguousarray(self._ranks.T)
        for _ in range(np.clip(1_000_000 // length, 16, 64)):
            key = np.zeros(length, np.int64)
            for place, column in enumerate(np.resize(random.permutation(width), min(30, 6 * width))):
                bins = 3 * 4 ** (place // width)  # Finer each time that a column comes round again.
                key = 4 * key + ((ranks[column] * bins + random.random()).astype(np.int64) & 3)
            yield np.argsort(key, kind="stable")

    @cached_property
    def _steps(self) -> np.ndarray:
        """Just under one unit of each value's last digit, which covers rounding up, down and to single precision."""
        size = np.where(np.abs(self.values) > 1e-200, np.abs(self.values), 1)
        leading = 10 ** np.floor(np.log10(size))
        steps = size * 1e-6
        for digits in range(6, -1, -1):
            in_units = size / (leading / 10**digits)
            steps = np.where(np.abs(in_units - np.round(in_units)) < 1e-7, leading / 10**digits, steps)
        # 60 is not taken for a rounded 64, but 1.2e5 is for 123,456.
        return 0.999 * np.minimum(steps, np.where(size < 1e3, 1, leading / 10))

    @cached_property
    def _coded(self) -> np.ndarray:
        columns = (cells[~np.isnan(cells)] for cells in self.values.T)
        return np.array([len(np.unique(cells)) <= min(MAX_CODES, len(cells) / 3) for cells in columns])

    @cached_property
    def _ranks(self) -> np.ndarray:
        """From 0 to 1, with empty cells in the middle."""
        ranks = np.full(self.values.shape, 0.5)
        for column, cells in enumerate(self.values.T):
            filled = ~np.isnan(cells)
            _, which, times = np.unique(cells[filled], return_inverse=True, return_counts=True)
            ranks[filled, column] = ((times.cumsum() - times / 2) / filled.sum())[which]
        return ranks

    @cached_property
    def _own_variance(self) -> np.ndarray:
        """The share of each column that the columns before it do not explain; 0 for those that are no evidence."""
        left = np.atleast_2d(np.corrcoef(self._ranks, rowvar=False))
        own = np.zeros(len(left))
        for column in range(len(left)):
            if left[column, column] > MIN_OWN_VARIANCE:
                own[column] = left[column, column]
                left = left - np.outer(left[column], left[column]) / own[column]
        return own

    @cached_property
    def _rarity(self) -> np.ndarray:
        """For each cell, the evidence that another row's agreeing with it gives."""
        rarity = np.zeros(self.values.shape)
        for column in np.flatnonzero(self._own_variance):
            filled = ~np.isnan(self.values[:, column])
            cells = self.values[filled, column]
            nats = -np.log(_chance_to_agree(cells, self._steps[filled, column]))
            rarity[filled, column] = np.maximum(nats + math.log(self._own_variance[column]) / 2, 0)
        return rarity


def _chance_to_agree(cells: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each cell of a column, with another patient's: the highest of three estimates."""
    ordered, length = np.sort(cells), len(cells)
    start, stop = np.searchsorted(ordered, cells - steps), np.searchsorted(ordered, cells + steps)
    counted = (stop - start - 2) / length
    low, high = np.maximum(start - NEIGHBOURS, 0), np.minimum(stop + NEIGHBOURS, length) - 1
    by_density = (high - low) / length * steps / np.maximum(ordered[high] - ordered[low], steps)
    # Values such as 1/3 have many digits and still come up again and again.
    by_repeats = max(float(np.mean(np.unique(cells, return_counts=True)[1] > 1)), 1 / length) / length
    chance = np.maximum(np.maximum(counted, by_density), by_repeats)
    # Empty cells are often filled with the column's mean or median, or with 0.
    to_filler = np.abs(cells[:, None] - [cells.mean(), np.median(cells)]).min(axis=1)
    fillers = (to_filler < np.maximum(steps / 2, 1e-6 * cells.std())) | (cells == 0)
    return np.where(fillers & (len(np.unique(cells)) > MAX_CODES), 1, chance)
