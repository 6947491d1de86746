"""Forest plots: a row for each entry, with its estimate as a dot and its interval as a line."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.report.document import charts
from harness.results.schema import Performance
from harness.stats.chance import COIN_TOSS

TIES_LEGEND = "● could be the best;  ○ shown to be below another"


class Interval(NamedTuple):
    """One row of a forest plot."""

    value: float
    low: float
    high: float
    filled: bool = True
    """Whether the dot is filled and blue, or else hollow and orange."""
    chance: float = COIN_TOSS
    """The AUC of random scores for this row. If it is above 0.5, a black bar marks it."""

    @property
    def has_raised_chance(self) -> bool:
        return self.chance > COIN_TOSS


class ForestPanel(NamedTuple):
    """One panel of a forest plot. An interval of None leaves its row empty."""

    title: str
    intervals: Sequence[Interval | None]


def auc_interval(row: Performance, *, filled: bool = True) -> Interval:
    return Interval(row.auc, row.ci_low, row.ci_high, filled, row.chance)


def chance_note(panels: Iterable[ForestPanel]) -> str:
    """Gives the caption's sentence that explains the black bars, or "" if no row has one."""
    if any(interval.has_raised_chance for interval in _all_intervals(panels)):
        return " A black bar marks the AUC of random scores, for a row that takes each patient's highest lesion."
    return ""


def forest_plot(
    names: Sequence[str], panels: Sequence[ForestPanel], x_label: str, reference: float, remarks: Sequence[str] = ()
) -> Figure:
    """Draws the panels on one scale, each with a row for each name and a dotted line at `reference`.

    `remarks` stand to the right of the last panel, one in each row.
    """
    row_labels = [charts.wrap_label(name, width=42) for name in names]
    across = min(len(panels), charts.MOST_PANELS_ACROSS)
    down = ceil(len(panels) / across)
    figure = charts.blank_figure(down * _panel_height(row_labels, panels) + 0.55)
    x_limits = _x_limits(panels, reference)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(down, across, index + 1)
        axes.axvline(reference, **charts.REFERENCE_LINE)
        for row, interval in enumerate(panel.intervals):
            if interval is not None:
                _draw_interval(axes, row, interval)
        axes.set(title=panel.title, xlim=x_limits, ylim=(len(names) - 0.4, -0.6))
        axes.set_yticks(range(len(names)), row_labels)
        axes.xaxis.set_major_locator(MaxNLocator(7 if across == 1 else 3, steps=[1, 2, 2.5, 5, 10]))
        is_leftmost = index % across == 0
        axes.tick_params(axis="y", length=0, labelleft=is_leftmost)
        axes.spines["left"].set_visible(across > 1)
    last_axes = figure.axes[-1]
    for row, remark in enumerate(remarks):
        last_axes.text(1.02, row, remark, transform=last_axes.get_yaxis_transform(), va="center")
    if len(panels) == 1:
        last_axes.set_xlabel(x_label)
    else:
        figure.supxlabel(x_label)
    return figure


def _all_intervals(panels: Iterable[ForestPanel]) -> list[Interval]:
    intervals = []
    for panel in panels:
        intervals += [interval for interval in panel.intervals if interval is not None]
    return intervals


def _panel_height(row_labels: Sequence[str], panels: Sequence[ForestPanel]) -> float:
    """Gives the inches that a panel needs for its rows, its title and its axis."""
    has_wrapped_label = any("\n" in text for text in row_labels)
    row_height = 0.32 if has_wrapped_label else 0.24
    further_title_lines = max(panel.title.count("\n") for panel in panels)
    return len(row_labels) * row_height + 0.14 * further_title_lines + 0.6


def _x_limits(panels: Sequence[ForestPanel], reference: float) -> tuple[float, float]:
    """Gives limits that hold the reference, every interval and every mark of chance, with a margin."""
    intervals = _all_intervals(panels)
    levels = [reference] + [interval.chance for interval in intervals if interval.has_raised_chance]
    low = min(levels + [interval.low for interval in intervals])
    high = max(levels + [interval.high for interval in intervals])
    margin = 0.05 * (high - low) or 0.1
    return low - margin, high + margin


def _draw_interval(axes: Axes, row: int, interval: Interval) -> None:
    colour = charts.BLUE if interval.filled else charts.ORANGE
    fill_colour = colour if interval.filled else "white"
    axes.plot([interval.low, interval.high], [row, row], color=colour, linewidth=1.4)
    axes.plot(interval.value, row, "o", color=colour, markerfacecolor=fill_colour, markersize=5)
    if interval.has_raised_chance:
        axes.plot([interval.chance, interval.chance], [row - 0.5, row + 0.5], color="black", linewidth=0.9)
