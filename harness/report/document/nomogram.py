"""A formula as a nomogram: each input gives points, and their total gives the probability."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import expit, logit

from harness.formula import Formula, Term
from harness.report.document import charts
from harness.report.document.blocks import Chart, TableBlock
from harness.report.levels import level

PROBABILITIES = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
LETTER = 0.95
"""The width of one, in points."""
TOTAL, PROBABILITY = "Total points", "Probability"


Mark = tuple[str | float, float]


class NomogramAxis(NamedTuple):
    title: str
    marks: list[Mark]
    """Each value with its points."""


def nomogram(name: str, model: str, formula: Formula, shown: Callable[[str], str]) -> Chart:
    columns = dict.fromkeys(term.column for term in formula.terms)
    odds = {own: _log_odds([term for term in formula.terms if term.column == own], shown) for own in columns}
    lowest = {own: min(value for _, value in marks) for own, marks in odds.items()}
    a_point = max(value - lowest[own] for own, marks in odds.items() for _, value in marks) / 100 or 1
    at_zero = formula.intercept + sum(lowest.values())
    scales = [
        NomogramAxis(shown(own), [(text, (v - lowest[own]) / a_point) for text, v in odds[own]]) for own in columns
    ]
    most = sum(max(points for _, points in scale.marks) for scale in scales)
    totals = MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(0, max(most, 1))
    chances: list[Mark] = [(p, float(logit(p) - at_zero) / a_point) for p in PROBABILITIES]
    ends: list[Mark] = [(round(float(expit(at_zero + total * a_point)), 3), float(total)) for total in (0, totals[-1])]
    chances = inside if len(inside := [mark for mark in chances if 0 <= mark[1] <= totals[-1]]) > 1 else ends

    lines = [NomogramAxis("Points", [(points, points) for points in range(0, 101, 10)]), *scales]
    lines.append(NomogramAxis(TOTAL, [(total, 100 * total / totals[-1]) for total in totals]))
    lines.append(NomogramAxis(PROBABILITY, [(text, 100 * total / totals[-1]) for text, total in chances]))
    figure = charts.blank(0.5 + 0.46 * len(lines))
    panel = figure.add_subplot(xlim=(-6, 106), ylim=(len(lines) - 0.5, -0.6), frame_on=False, xticks=[])
    panel.set_yticks(range(len(lines)), [charts.label(line.title, 28, 3) for line in lines], size=7)
    panel.tick_params(length=0)
    for row, line in enumerate(lines):
        _draw(panel, row, line.marks)
    caption = (
        f"Nomogram of {model}. Read each value's points on the top scale, add them, and read the probability under "
        f"the total. Exactly, the log odds are {at_zero:.5g} + {a_point:.5g} × total points. For research only."
    )
    rows = [(own.title, *mark) for own in (*scales, NomogramAxis(PROBABILITY, chances)) for mark in own.marks]
    return Chart(name, caption, figure, TableBlock(name, "", ["variable", "value", "points"], rows))


def _log_odds(terms: Sequence[Term], shown: Callable[[str], str]) -> list[Mark]:
    """What each marked value of one column adds."""
    first = terms[0]
    if first.category is None:
        return [(tick, first.coefficient * first.entered(tick)) for tick in first.ticks]
    levels = {first.reference: 0.0} | {term.category: term.coefficient for term in terms}
    return [(level(first.column, own, shown), value) for own, value in levels.items()]


def _draw(panel: Axes, row: int, values: Sequence[Mark]) -> None:
    """A label stands above the line, else below it. Where both are taken it is left out, but never at an end."""
    texts = ((charts.label(own, 22, 1) if isinstance(own, str) else f"{own:.10g}", at) for own, at in values)
    marks = sorted(texts, key=lambda mark: mark[1])
    panel.plot([marks[0][1], marks[-1][1]], [row, row], color="black", linewidth=0.8)
    taken: dict[int, list[tuple[float, float]]] = {-1: [], 1: []}
    for text, at in (marks[0], marks[-1], *marks[1:-1]):
        half = LETTER * (len(text) + 1) / 2
        free = (side for side, own in taken.items() if all(abs(at - other) >= half + width for other, width in own))
        side = next(free, 0)
        panel.plot([at, at], [row, row + 0.09 * (side or -0.6)], color="black", linewidth=0.8)
        if side:
            taken[side].append((at, half))
            panel.text(at, row + 0.12 * side, text, ha="center", va="bottom" if side < 0 else "top", size=6.5)
