"""Which terms enter the model: no two that say nearly the same, and no rad-score that is turned round."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from harness.contract import TrainingSet
from harness.formula import Repeat, Term
from zoo.common.regression import Regression, entered, regress

NEARLY_THE_SAME = 0.8
"""Spearman's correlation, and the usual limit for collinearity. Above it, two terms often take opposite signs."""
LEAST_PAIRS = 10
"""Among fewer lesions with both values, a high correlation is common by chance."""


@dataclass(frozen=True, eq=False)
class Candidate:
    term: Term
    values: np.ndarray
    """Of each training lesion, with NaN for an empty cell."""

    def repeats(self, other: "Candidate") -> bool:
        """By ranks, so that a unit does not matter, nor whether a size is a diameter or a volume."""
        pairs = pd.DataFrame(np.column_stack([self.values, other.values]))
        correlation = pairs.corr("spearman", min_periods=LEAST_PAIRS).iloc[0, 1]
        return bool(abs(correlation) > NEARLY_THE_SAME)


@dataclass(frozen=True)
class Choice:
    train: TrainingSet
    kept: list[Candidate]
    repeats: list[Repeat] = field(default_factory=list)
    reversed_score: bool = False

    def terms(self) -> list[Term]:
        return [candidate.term for candidate in self.kept]

    def values(self) -> np.ndarray:
        """A row for each lesion, even where there is no term."""
        columns = [candidate.values for candidate in self.kept]
        return np.reshape(columns, (len(self.kept), len(self.train.labels))).T

    def regression(self) -> Regression:
        return regress(entered(self.terms(), self.values()), self.train.labels, self.train.patients)


def without_repeats(candidates: Sequence[Candidate], train: TrainingSet) -> Choice:
    """Of two that repeat each other, the one with fewer empty cells stays, or else the first. No label is looked at."""
    kept: list[Candidate] = []
    repeats = []
    for candidate in sorted(candidates, key=lambda candidate: np.isnan(candidate.values).sum()):
        if repeated := next(filter(candidate.repeats, kept), None):
            repeats.append(Repeat(left_out=candidate.term, kept=repeated.term))
        else:
            kept.append(candidate)
    return Choice(train, sorted(kept, key=candidates.index), repeats)


def with_rad_score(plain: Choice, score: Candidate) -> Choice:
    """The rad-score enters unless its coefficient is negative, which is the best fit that allows no negative one.

    A score may repeat a term, as a score of shape features repeats the size. It then takes that term's place, if the
    model fits better for it.
    """
    rivals = [candidate for candidate in plain.kept if score.repeats(candidate)]
    others = [candidate for candidate in plain.kept if candidate not in rivals]
    displaced = [Repeat(left_out=rival.term, kept=score.term) for rival in rivals]
    combined = replace(plain, kept=[*others, score], repeats=[*plain.repeats, *displaced])
    fitted = combined.regression()
    if rivals and fitted.log_likelihood <= plain.regression().log_likelihood:
        return replace(plain, repeats=[*plain.repeats, Repeat(left_out=score.term, kept=rivals[0].term)])
    effect = fitted.effects[-1]
    if effect and effect.log_odds < 0:
        return replace(plain, reversed_score=True)
    return combined
