"""A formula as a nomogram: each input gives points, and their total gives the probability."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import expit, logit

from harness.formula import Formula, Term
from harness.report.category_labels import category_label
from harness.report.document import charts
from harness.report.document.blocks import Chart, TableBlock
from harness.report.document.privacy import PublicName

FULL_POINTS = 100
"""The points that the input with the widest effect spans. It is also the length of the drawing's lines."""
MARKED_PROBABILITIES = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
LETTER_WIDTH = 0.95
"""The width of a label's letter, in the nomogram's points."""
# The sides of a line. The y axis points down.
ABOVE = -1
BELOW = 1


class NomogramMark(NamedTuple):
    """A tick on an axis: a number or a category, and its points."""

    value: str | float
    points: float


class NomogramAxis(NamedTuple):
    """One line of the nomogram."""

    title: str
    marks: list[NomogramMark]


class _Conversion(NamedTuple):
    """The straight line that turns total points into log odds."""

    log_odds_at_zero: float
    log_odds_per_point: float

    def probability(self, total_points: float) -> float:
        return float(expit(self.log_odds_at_zero + total_points * self.log_odds_per_point))

    def total_points(self, probability: float) -> float:
        return float(logit(probability) - self.log_odds_at_zero) / self.log_odds_per_point


def nomogram(file_name: str, model_name: str, formula: Formula, public_name: PublicName) -> Chart:
    """Draws the nomogram of a formula. The chart's table has the points of every mark."""
    input_axes, conversion = _input_axes(formula, public_name)
    most_points = sum(max(mark.points for mark in axis.marks) for axis in input_axes)
    total_ticks = list(MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(0, max(most_points, 1)))
    probability_axis = _probability_axis(conversion, total_ticks[-1])
    caption = (
        f"Nomogram of {model_name}. Read each value's points on the top scale, add them, and read the probability "
        f"under the total. Exactly, the log odds are {conversion.log_odds_at_zero:.5g} + "
        f"{conversion.log_odds_per_point:.5g} × total points. For research only."
    )
    rows = []
    for axis in (*input_axes, probability_axis):
        rows += [(axis.title, mark.value, mark.points) for mark in axis.marks]
    points = TableBlock(file_name, "", ["variable", "value", "points"], rows)
    return Chart(file_name, caption, _draw(input_axes, total_ticks, probability_axis), points)


def _input_axes(formula: Formula, public_name: PublicName) -> tuple[list[NomogramAxis], _Conversion]:
    """Makes an axis for each column, on which the value with the lowest risk has 0 points."""
    terms_by_column: dict[str, list[Term]] = {}
    for term in formula.terms:
        terms_by_column.setdefault(term.column, []).append(term)
    effects = {column: _log_odds_by_value(terms, public_name) for column, terms in terms_by_column.items()}
    lowest = {column: min(log_odds for _, log_odds in pairs) for column, pairs in effects.items()}
    highest = {column: max(log_odds for _, log_odds in pairs) for column, pairs in effects.items()}
    widest_span = max(highest[column] - lowest[column] for column in effects)
    log_odds_per_point = widest_span / FULL_POINTS or 1

    axes = []
    for column, pairs in effects.items():
        marks = [NomogramMark(value, (log_odds - lowest[column]) / log_odds_per_point) for value, log_odds in pairs]
        axes.append(NomogramAxis(public_name(column), marks))
    return axes, _Conversion(formula.intercept + sum(lowest.values()), log_odds_per_point)


def _log_odds_by_value(terms: Sequence[Term], public_name: PublicName) -> list[tuple[str | float, float]]:
    """Pairs each marked value of one column with what it adds to the log odds.

    A numeric column has one term. A categorical one has a term for each category but its reference.
    """
    first = terms[0]
    if first.category is None:
        return [(tick, first.coefficient * first.entered(tick)) for tick in first.ticks]
    by_category = {first.reference: 0.0} | {term.category: term.coefficient for term in terms}
    return [
        (category_label(first.column, category, public_name), log_odds) for category, log_odds in by_category.items()
    ]


def _probability_axis(conversion: _Conversion, highest_total: float) -> NomogramAxis:
    """Marks the round probabilities that a total can reach. If fewer than two are in reach, it marks both ends."""
    marks = [NomogramMark(probability, conversion.total_points(probability)) for probability in MARKED_PROBABILITIES]
    marks = [mark for mark in marks if 0 <= mark.points <= highest_total]
    if len(marks) <= 1:
        marks = [NomogramMark(round(conversion.probability(total), 3), float(total)) for total in (0, highest_total)]
    return NomogramAxis("Probability", marks)


def _draw(input_axes: Sequence[NomogramAxis], total_ticks: Sequence[float], probability_axis: NomogramAxis) -> Figure:
    """Draws the lines from top to bottom: the scale of points, each input, the total points and the probability."""
    points_axis = NomogramAxis("Points", [NomogramMark(points, points) for points in range(0, FULL_POINTS + 1, 10)])
    total_axis = NomogramAxis("Total points", [NomogramMark(total, total) for total in total_ticks])
    axes = [points_axis, *input_axes]
    axes += [_shrunk_to_fit(axis, total_ticks[-1]) for axis in (total_axis, probability_axis)]
    figure = charts.blank_figure(0.5 + 0.46 * len(axes))
    panel = figure.add_subplot(xlim=(-6, FULL_POINTS + 6), ylim=(len(axes) - 0.5, -0.6), frame_on=False, xticks=[])
    panel.set_yticks(range(len(axes)), [charts.wrap_label(axis.title, width=28, lines=3) for axis in axes], size=7)
    panel.tick_params(length=0)
    for row, axis in enumerate(axes):
        _draw_axis(panel, row, axis.marks)
    return figure


def _shrunk_to_fit(axis: NomogramAxis, highest_total: float) -> NomogramAxis:
    """Rescales an axis of total points, so that the highest total lies at the drawing's right edge."""
    marks = [NomogramMark(mark.value, FULL_POINTS * mark.points / highest_total) for mark in axis.marks]
    return NomogramAxis(axis.title, marks)


def _draw_axis(panel: Axes, row: int, marks: Sequence[NomogramMark]) -> None:
    """Draws a line with its ticks. A label stands above the line, or else below it, or is left out for lack of room."""
    marks = sorted(marks, key=lambda mark: mark.points)
    panel.plot([marks[0].points, marks[-1].points], [row, row], color="black", linewidth=0.8)
    labels_by_side: dict[int, list[tuple[float, float]]] = {ABOVE: [], BELOW: []}
    for value, x in (marks[0], marks[-1], *marks[1:-1]):  # The ends come first, so that they always have room.
        text = charts.wrap_label(value, width=22, lines=1) if isinstance(value, str) else f"{value:.10g}"
        half_width = LETTER_WIDTH * (len(text) + 1) / 2
        side = _side_with_room(labels_by_side, x, half_width)
        tick_length = 0.09 * (0.6 * ABOVE if side is None else side)
        panel.plot([x, x], [row, row + tick_length], color="black", linewidth=0.8)
        if side is not None:
            labels_by_side[side].append((x, half_width))
            alignment = "bottom" if side == ABOVE else "top"
            panel.text(x, row + 0.12 * side, text, ha="center", va=alignment, size=6.5)


def _side_with_room(labels_by_side: dict[int, list[tuple[float, float]]], x: float, half_width: float) -> int | None:
    """Finds the first side of the line on which a label at `x` touches no other label, or gives None.

    `labels_by_side` has the x and the half width of each label that is already drawn.
    """
    for side, labels in labels_by_side.items():
        if all(abs(x - other_x) >= half_width + other_half_width for other_x, other_half_width in labels):
            return side
    return None
