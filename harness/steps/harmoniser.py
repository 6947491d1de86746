"""ComBat for samples: it is fitted on a fold's training radiomics, and stored among the entry's weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from harness.contract import Sample, Weights
from harness.stats.combat import Combat, fit_combat
from harness.steps.radiomics_names import RadiomicsNames

COMBAT_PREFIX = "mvi-zoo.combat."
"""The prefix of the names under which the harmoniser is stored among the entry's weights."""
UNKNOWN_SITE = "features not harmonised, since training had too few patients of this site"
"""The flag on a prediction for a patient whose site ComBat has not learned."""


@dataclass(frozen=True)
class Harmoniser:
    """Removes the differences between sites from a sample's radiomics, and leaves its other values alone."""

    names: list[str]
    """The names of the features, in the order of ComBat's columns."""
    combat: Combat

    @classmethod
    def fit(
        cls, samples: Sequence[Sample], sites: Sequence[str], patients: Sequence[int], radiomics: RadiomicsNames
    ) -> Self:
        """Fits ComBat on the samples' radiomics. `sites` and `patients` have a value for each sample."""
        names = [name for name in samples[0] if radiomics.includes(name)]
        if not names:
            raise ValueError("`harmonise` finds no feature in its samples; `prepare` must keep the features' names")
        values = np.array([[sample[name] for name in names] for sample in samples], float)
        return cls(names, fit_combat(values, sites, patients))

    def apply(self, sample: Sample, site: str) -> dict[str, Any]:
        """Gives a copy of the sample with harmonised features."""
        values = np.array([sample[name] for name in self.names], float)
        harmonised_values = self.combat.apply(values, site).tolist()
        return {**sample, **dict(zip(self.names, harmonised_values, strict=True))}

    def as_weights(self) -> dict[str, Any]:
        """Gives what is added to an entry's weights, so that `from_weights` can rebuild the harmoniser."""
        parts = {"names": self.names, **vars(self.combat)}
        return {COMBAT_PREFIX + name: value for name, value in parts.items()}

    @classmethod
    def from_weights(cls, weights: Weights) -> Self | None:
        """Gives the harmoniser that is stored among an entry's weights, or None if there is none."""
        parts = {
            name.removeprefix(COMBAT_PREFIX): value for name, value in weights.items() if name.startswith(COMBAT_PREFIX)
        }
        if not parts:
            return None
        names = parts.pop("names")
        return cls(names, Combat(**parts))
