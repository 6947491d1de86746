"""Turns a model's formula into a calculator: one HTML page that works in a browser, without a network."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from harness.formula import Formula
from harness.report.category_labels import category_label

FIRST_LINE = "<!doctype html><!-- mvi-zoo calculator -->"
"""The page begins with this text, so that an earlier calculator can be distinguished from a user's own file."""


class ModelDescription(NamedTuple):
    """What the page says about the model and its training."""

    name: str
    outcome: str
    patients: int
    synthetic: bool


@dataclass
class _FormField:
    """The place where the user types or chooses the value of one column."""

    title: str
    ticks: Sequence[float]
    """For a number, round values from the lowest of the training patients to the highest."""
    options: list[str] = field(default_factory=list)
    """For a column of categories: the reference category, and then that of each term."""


def calculator_page(
    formula: Formula, description: ModelDescription, threshold: float | None, public_name: Callable[[str], str] = str
) -> str:
    """The calculator as HTML. `public_name` gives the printable form of a column's or a category's name.

    The page's script gets numbers alone. The user's text goes into the page itself, where it is escaped.
    """
    fields = _form_fields(formula, public_name)
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return template.render(
        description._asdict(), fields=fields.values(), formula=_for_script(formula, list(fields)), threshold=threshold
    )


def _form_fields(formula: Formula, public_name: Callable[[str], str]) -> dict[str, _FormField]:
    """A field for each column that the formula reads, by the column's name."""
    fields: dict[str, _FormField] = {}
    for term in formula.inputs():
        form_field = fields.setdefault(term.column, _FormField(public_name(term.column), term.ticks))
        if term.category is not None:
            if not form_field.options:
                form_field.options.append(category_label(term.column, term.reference, public_name))
            form_field.options.append(category_label(term.column, term.category, public_name))
    return fields


def _for_script(formula: Formula, columns: Sequence[str]) -> dict[str, Any]:
    """Gives the formula as the page's script needs it: with numbers only, and none of the user's text.

    A term names its column by its position in `columns`, as `field`. It names its category by its position in the
    field's options, as `option`, which is 0 for a number.
    """
    terms = []
    categories_so_far: Counter[str] = Counter()
    for term in formula.terms:
        numbers = term.model_dump(include={"coefficient", "typical", "floor"})
        if term.score:
            numbers["score"] = _for_script(term.score, columns)
        else:
            if term.category is not None:
                categories_so_far[term.column] += 1
            numbers["field"] = columns.index(term.column)
            numbers["option"] = categories_so_far[term.column]
        terms.append(numbers)
    return {"intercept": formula.intercept, "terms": terms}
