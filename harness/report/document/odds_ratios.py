"""The odds ratios of the final models, as a table for the page and as one for export."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm

from harness.files import csv_text
from harness.formula import Effect, FinalModel, Term
from harness.report.category_labels import category_label
from harness.report.document.blocks import Attachment, TableBlock
from harness.report.document.privacy import PublicName
from harness.report.leaderboard import NOTHING, p_text
from harness.stats.delong import Z95

FEWEST_DIGITS = 3
MOST_DIGITS = 12
"""An odds ratio is printed with between `FEWEST_DIGITS` and this many significant digits."""
LONGEST_NUMBER = 15
"""A number with more characters is printed as ∞."""


class OddsRatio(NamedTuple):
    """An odds ratio, with its Wald 95% interval and its p-value."""

    value: float
    low: float
    high: float
    p: float


def odds_ratio(effect: Effect) -> OddsRatio:
    margin = Z95 * effect.se
    with np.errstate(over="ignore"):
        value, low, high = np.exp([effect.log_odds, effect.log_odds - margin, effect.log_odds + margin]).tolist()
    p_value = float(2 * norm.sf(abs(effect.log_odds) / effect.se))
    return OddsRatio(value, low, high, p_value)


def odds_ratio_text(effect: Effect) -> str:
    """Writes an odds ratio as in "1.41 (0.657–3.01)", with a star if it was estimated by Firth's method.

    It has enough digits to tell the interval's ends apart, which takes many where the variable's unit is small.
    """
    margin = Z95 * effect.se
    digits = int(np.clip(2 - np.floor(np.log10(margin)), FEWEST_DIGITS, MOST_DIGITS))
    ratio = odds_ratio(effect)
    text = f"{_rounded(ratio.value, digits)} ({_rounded(ratio.low, digits)}–{_rounded(ratio.high, digits)})"
    return f"{text}*" if effect.is_firth else text


def _rounded(number: float, significant_digits: int) -> str:
    if number < 10**significant_digits:
        text = f"{number:#.{significant_digits}g}".removesuffix(".")
    else:
        text = f"{number:.0f}"
    return text if len(text) <= LONGEST_NUMBER else "∞"


def uses_firth(model: FinalModel) -> bool:
    """Whether any odds ratio of the model had to be estimated by Firth's method."""
    return any(effect is not None and effect.is_firth for effect in _all_effects(model))


def _all_effects(model: FinalModel) -> list[Effect | None]:
    return [effect for variable in model.variables for effect in (variable.alone, variable.adjusted)]


def odds_table(file_name: str, model_title: str, model: FinalModel, public_name: PublicName) -> TableBlock:
    """Tabulates the univariable and the multivariable odds ratio of each variable of one model."""
    rows = [
        [_term_with_reference(variable.term, public_name), *_cells(variable.alone), *_cells(variable.adjusted)]
        for variable in model.variables
    ]
    caption = f"Odds ratios (OR) in {model_title}, without a penalty and for one unit, with Wald 95% intervals."
    if any(variable.term.floor for variable in model.variables):
        caption += " One unit of a logarithm is a tenfold value."
    if uses_firth(model):
        caption += " * By Firth's method, since the inputs separate the classes; these intervals are rough."
    if None in _all_effects(model):
        caption += f" {NOTHING} The variable is constant, or follows from others."
    return TableBlock(file_name, caption, ["Variable", "Univariable OR", "p", "Multivariable OR", "p"], rows)


def _cells(effect: Effect | None) -> list[str]:
    if effect is None:
        return [NOTHING, NOTHING]
    return [odds_ratio_text(effect), p_text(odds_ratio(effect).p)]


def _term_with_reference(term: Term, public_name: PublicName) -> str:
    """Names a term, as in "age" or "cause=hbv vs alcohol"."""
    if term.reference is None:
        return term.label(public_name)
    return f"{term.label(public_name)} vs {category_label(term.column, term.reference, public_name)}"


def all_odds_ratios(models: Mapping[str, FinalModel], public_name: PublicName) -> Attachment:
    """Exports every variable's univariable odds ratio once, and then the multivariable ones of each model."""
    variables = [variable for model in models.values() for variable in model.variables]
    univariable_rows: dict[str, list[Any]] = {}
    for variable in variables:
        if variable.alone:
            label = variable.term.label()
            row = _unrounded_row("univariable", variable.term, variable.alone, public_name)
            # A variable that several models share keeps the first model's row, which moves to the end.
            univariable_rows[label] = univariable_rows.pop(label, row)
    rows = list(univariable_rows.values())
    for name, model in models.items():
        for variable in model.variables:
            if variable.adjusted:
                rows.append(_unrounded_row(name, variable.term, variable.adjusted, public_name))
    header = ["model", "variable", "odds_ratio", "ci_low", "ci_high", "p", "method", "reference"]
    return Attachment("odds_ratios.csv", "All odds ratios, unrounded.", csv_text(header, rows))


def _unrounded_row(model_name: str, term: Term, effect: Effect, public_name: PublicName) -> list[Any]:
    method = "Firth" if effect.is_firth else "ordinary"
    reference = "" if term.reference is None else category_label(term.column, term.reference, public_name)
    return [model_name, term.label(public_name), *odds_ratio(effect), method, reference]
