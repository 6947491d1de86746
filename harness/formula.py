"""A logistic model in its columns' own units. One entry predicts with it, and the report draws the same object."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import FiniteFloat

from harness.config import Strict

RAD_SCORE = "rad-score"


class Term(Strict):
    """A coefficient, times one column's value."""

    column: str
    coefficient: FiniteFloat = 0
    typical: FiniteFloat = 0
    """The value that is used for an empty cell."""
    ticks: list[FiniteFloat] = []
    """Round values that span the training patients."""
    floor: FiniteFloat | None = None
    """If set, the value enters as its logarithm to base 10, and a lower value counts as this one."""
    category: str | None = None
    """If set, the value is 1 for this category and otherwise 0."""
    reference: str | None = None
    """The column's reference category, which has no term of its own."""
    score: "Formula | None" = None
    """If set, the value is the log odds of this formula."""

    def value(self, sample: Mapping[str, Any]) -> float:
        """The term's value for one lesion, before any logarithm. It is NaN where the cell is empty."""
        if self.score:
            return self.score.log_odds(sample)
        cell = sample[self.column]
        if self.category is not None:
            return math.nan if cell is None else float(cell == self.category)
        return cell if math.isfinite(cell) else math.nan

    def entered(self, value: float) -> float:
        """What the coefficient multiplies: the value, or the typical one for NaN, after any logarithm."""
        if math.isnan(value):
            value = self.typical
        return math.log10(max(value, self.floor)) if self.floor else value

    def label(self, shown: Callable[[str], str] = str) -> str:
        """The term's name, such as `age`, `sex=m` or `log10(afp)`.

        The function `shown` may change the name of a column, or of `column=category`.
        """
        name = shown(self.column if self.category is None else f"{self.column}={self.category}")
        return f"log10({name})" if self.floor else name


class Formula(Strict):
    """The log odds are the intercept plus all terms."""

    intercept: FiniteFloat
    terms: list[Term]

    def log_odds(self, sample: Mapping[str, Any]) -> float:
        """The log odds of one lesion, whose values are given by column."""
        return self.intercept + math.fsum(term.coefficient * term.entered(term.value(sample)) for term in self.terms)

    def inputs(self) -> Iterator[Term]:
        """The terms that read a column, those inside a score included."""
        for term in self.terms:
            if term.score:
                yield from term.score.inputs()
            else:
                yield term


class Effect(Strict):
    """The logarithm of an odds ratio, with its standard error."""

    log_odds: FiniteFloat
    se: FiniteFloat
    is_firth: bool
    """Whether this is Firth's estimate. It is used if the classes are separated, so that no ordinary one exists."""


class Variable(Strict):
    """One term's effect alone, and adjusted for the other terms. None where it cannot be estimated."""

    term: Term
    alone: Effect | None
    adjusted: Effect | None


class LassoPath(Strict):
    """A LASSO at each penalty that was tried, from the strongest down."""

    penalties: list[FiniteFloat]
    deviance: list[FiniteFloat]
    """The mean deviance of the held-out lesions in the inner folds."""
    coefficients: dict[str, list[FiniteFloat]]
    """Each feature's coefficient at each penalty, per standard deviation. Features that stay at 0 are left out."""
    chosen: int
    """The position of the chosen penalty."""

    def features_kept(self) -> int:
        """How many features have a coefficient at the chosen penalty."""
        return sum(1 for along_path in self.coefficients.values() if along_path[self.chosen] != 0)


class Repeat(Strict):
    """A term that was left out of a model, since it nearly repeats another."""

    left_out: Term
    kept: Term


class FinalModel(Strict):
    """What the report shows of an entry that was fitted on all development patients."""

    formula: Formula
    variables: list[Variable] = []
    path: LassoPath | None = None
    repeats: list[Repeat] = []
    reversed_score: bool = False
    """The rad-score was left out, since its coefficient would have been negative."""
