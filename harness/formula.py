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
    """Stands in for an empty cell."""
    ticks: list[FiniteFloat] = []
    """Round values that span the training patients."""
    floor: FiniteFloat | None = None
    """With it, the value enters as its logarithm to base 10, and a lower value counts as this one."""
    category: str | None = None
    """With it, the value is 1 for this category and otherwise 0."""
    reference: str | None = None
    """The category that has no term."""
    score: "Formula | None" = None
    """With it, the value is the log odds of this formula."""

    def value(self, sample: Mapping[str, Any]) -> float:
        """NaN where the cell is empty."""
        if self.score:
            return self.score.log_odds(sample)
        if self.category is not None:
            return math.nan if sample[self.column] is None else float(sample[self.column] == self.category)
        return sample[self.column] if math.isfinite(sample[self.column]) else math.nan

    def entered(self, value: float) -> float:
        """What the coefficient multiplies."""
        value = self.typical if math.isnan(value) else value
        return math.log10(max(value, self.floor)) if self.floor else value

    def label(self, shown: Callable[[str], str] = str) -> str:
        """`shown` may change the name of a column, or of `column=category`."""
        name = shown(self.column if self.category is None else f"{self.column}={self.category}")
        return f"log10({name})" if self.floor else name


class Formula(Strict):
    """The log odds are the intercept plus all terms."""

    intercept: FiniteFloat
    terms: list[Term]

    def log_odds(self, sample: Mapping[str, Any]) -> float:
        """For one lesion's values, by column."""
        return self.intercept + math.fsum(term.coefficient * term.entered(term.value(sample)) for term in self.terms)

    def inputs(self) -> Iterator[Term]:
        """The terms that read a column, those inside a score included."""
        for term in self.terms:
            yield from term.score.inputs() if term.score else [term]


class Effect(Strict):
    """The logarithm of an odds ratio, with its standard error."""

    log_odds: FiniteFloat
    se: FiniteFloat
    is_firth: bool
    """The classes were separated, so the ordinary estimate does not exist."""


class Variable(Strict):
    """The effects of one term. None where one cannot be estimated."""

    term: Term
    alone: Effect | None
    adjusted: Effect | None


class LassoPath(Strict):
    """From the strongest penalty down."""

    penalties: list[FiniteFloat]
    deviance: list[FiniteFloat]
    """Of the held-out lesions in the inner folds, as a mean."""
    coefficients: dict[str, list[FiniteFloat]]
    """For one standard deviation of each feature that ever enters."""
    chosen: int

    def features_kept(self) -> int:
        """At the chosen penalty."""
        return sum(bool(trace[self.chosen]) for trace in self.coefficients.values())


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
