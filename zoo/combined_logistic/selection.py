"""Selects the model's terms: no two that say nearly the same, and no rad-score with a negative coefficient."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from harness.contract import TrainingSet
from harness.formula import Repeat, Term
from zoo.common.regression import Regression, entered, regress

COLLINEAR_CORRELATION = 0.8
"""The usual limit for collinearity, as Spearman's correlation. Above it, two terms often take opposite signs."""
LEAST_PAIRS = 10
"""Two terms are compared only if this many lesions have both values. In fewer, a high correlation is often chance."""


@dataclass(frozen=True, eq=False)
class CandidateTerm:
    """A term that may enter the model."""

    term: Term
    values: np.ndarray
    """The term's value for each training lesion, with NaN for an empty cell."""

    def is_collinear_with(self, other: "CandidateTerm") -> bool:
        """Whether the two terms' Spearman correlation, without its sign, is over `COLLINEAR_CORRELATION`.

        With ranks, a unit does not matter, nor whether a size is a diameter or a volume.
        """
        pairs = pd.DataFrame(np.column_stack([self.values, other.values]))
        correlation = pairs.corr("spearman", min_periods=LEAST_PAIRS).iloc[0, 1]
        return bool(abs(correlation) > COLLINEAR_CORRELATION)


@dataclass(frozen=True)
class TermSelection:
    """The terms that enter the model, and why others do not."""

    train: TrainingSet
    kept: list[CandidateTerm]
    repeats: list[Repeat] = field(default_factory=list)
    """Each term that was left out for collinearity, with the term that it repeats."""
    reversed_score: bool = False
    """Whether the rad-score was left out because its coefficient would have been negative."""

    def terms(self) -> list[Term]:
        return [candidate.term for candidate in self.kept]

    def values(self) -> np.ndarray:
        """Returns a matrix with a row for each lesion and a column for each term. Without terms, its rows are empty."""
        columns = [candidate.values for candidate in self.kept]
        return np.reshape(columns, (len(self.kept), len(self.train.labels))).T

    def fit_regression(self) -> Regression:
        design = entered(self.terms(), self.values())
        return regress(design, self.train.labels, self.train.patients)


def drop_collinear(candidates: Sequence[CandidateTerm], train: TrainingSet) -> TermSelection:
    """Of two collinear terms, keeps the one with fewer empty cells, or else the first. It reads no label."""
    fullest_first = sorted(candidates, key=lambda candidate: np.isnan(candidate.values).sum())
    kept: list[CandidateTerm] = []
    repeats = []
    for candidate in fullest_first:
        rival = next((other for other in kept if candidate.is_collinear_with(other)), None)
        if rival is None:
            kept.append(candidate)
        else:
            repeats.append(Repeat(left_out=candidate.term, kept=rival.term))
    in_original_order = [candidate for candidate in candidates if candidate in kept]
    return TermSelection(train, in_original_order, repeats)


def add_rad_score(clinical: TermSelection, rad_score: CandidateTerm) -> TermSelection:
    """Adds the rad-score to the clinical terms, unless its coefficient would be negative.

    In that case, leaving it out is the best fit that allows no negative coefficient.

    The score may be collinear with a term, as a score of shape features is with the size. It then takes that term's
    place if this makes the model fit better, and is otherwise left out.
    """
    rivals = [candidate for candidate in clinical.kept if rad_score.is_collinear_with(candidate)]
    others = [candidate for candidate in clinical.kept if candidate not in rivals]
    displaced = [Repeat(left_out=rival.term, kept=rad_score.term) for rival in rivals]
    combined = replace(clinical, kept=[*others, rad_score], repeats=[*clinical.repeats, *displaced])
    regression = combined.fit_regression()

    if rivals and regression.log_likelihood <= clinical.fit_regression().log_likelihood:
        score_repeats_rival = Repeat(left_out=rad_score.term, kept=rivals[0].term)
        return replace(clinical, repeats=[*clinical.repeats, score_repeats_rival])
    score_effect = regression.effects[-1]
    if score_effect and score_effect.log_odds < 0:
        return replace(clinical, reversed_score=True)
    return combined
