"""What the harness does with a fold's radiomics before an entry learns from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from harness.contract import Sample, Weights
from harness.execution.step import File, Values
from harness.files import read_json
from harness.stats.agreement import LEAST_LESIONS, icc
from harness.stats.combat import Combat, fit_combat

COMBAT = "mvi-zoo.combat."
"""Begins the names under which it is stored among the entry's weights."""
UNKNOWN_SITE = "features not harmonised, since training had too few patients of this site"


class FeatureFiles(Values):
    """Tells a sample's radiomics from its other values."""

    columns: list[str] = []
    prefixes: list[str] = []

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset(self.columns)

    def has(self, name: str) -> bool:
        """`prepare` may put a word and a slash before a feature's name."""
        beginnings = tuple(f"{prefix}_" for prefix in self.prefixes)
        return any(own in self._columns or own.startswith(beginnings) for own in (name, name.partition("/")[2]))


def stability(readings: Mapping[str, Sequence[tuple[File, File]]]) -> dict[str, float]:
    """Each feature's ICC, from the features of two masks of some lesions, by the prefix of their names."""
    found: dict[str, float] = {}
    for prefix, pairs in readings.items():
        if len(pairs) >= LEAST_LESIONS:
            both = [[read_json(file.path) for file in pair] for pair in pairs]
            names = list(both[0][0])
            first, second = np.array([[[own[name] for name in names] for own in pair] for pair in both]).swapaxes(0, 1)
            found |= {f"{prefix}_{name}": value for name, value in zip(names, icc(first, second).tolist(), strict=True)}
    return found


@dataclass(frozen=True)
class Harmoniser:
    names: list[str]
    combat: Combat

    @classmethod
    def fit(
        cls, samples: Sequence[Sample], sites: Sequence[str], patients: Sequence[int], features: FeatureFiles
    ) -> Self:
        if not (names := [name for name in samples[0] if features.has(name)]):
            raise ValueError("`harmonise` finds no feature in its samples; `prepare` must keep the features' names")
        values = np.array([[sample[name] for name in names] for sample in samples], float)
        return cls(names, fit_combat(values, sites, patients))

    def __call__(self, sample: Sample, site: str) -> dict[str, Any]:
        values = self.combat.apply(np.array([sample[name] for name in self.names], float), site)
        return {**sample, **dict(zip(self.names, values.tolist(), strict=True))}

    def weights(self) -> dict[str, Any]:
        return {COMBAT + name: value for name, value in {"names": self.names, **vars(self.combat)}.items()}

    @classmethod
    def load(cls, weights: Weights) -> Self | None:
        own = {name.removeprefix(COMBAT): value for name, value in weights.items() if name.startswith(COMBAT)}
        return cls(own.pop("names"), Combat(**own)) if own else None
