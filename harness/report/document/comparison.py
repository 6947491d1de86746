"""The plot of a comparison over cohorts."""

from functools import partial

from matplotlib.figure import Figure

from harness.report.comparison import difference_text
from harness.report.document import charts
from harness.report.document.forest import ForestPanel, Interval, forest_plot
from harness.results.comparison import ComparedEntry, Comparison


def comparison_pictures(results: Comparison) -> dict[str, bytes]:
    """Draws the comparison, and returns its file in each format."""
    source = f"{len(results.cohorts)} cohorts"
    return charts.draw_pictures(partial(_draw, results), source, synthetic=results.synthetic)


def _draw(results: Comparison) -> Figure:
    """Shows each entry's mean difference from the first entry, above a mark for each cohort that both have."""
    first, *others = results.entries
    names = [entry.name if entry.mean_rank else f"{entry.name} (not ranked)" for entry in results.entries]
    intervals = [_interval(entry) for entry in results.entries]
    title = "● could be the best;  ○ is behind another" if any(intervals) else "Too few cohorts for an interval"
    remarks = ["best" if results.best else "first"]
    remarks += [difference_text(entry) for entry in others]
    x_label = f"AUC minus that of {charts.wrap_label(first.name, width=30, lines=1)}: mean (95% CI) and each cohort"
    figure = forest_plot(names, [ForestPanel(title, intervals)], x_label, reference=0, remarks=remarks)
    (panel,) = figure.axes
    for row, entry in enumerate(others, 1):
        differences = [
            cohort.aucs[entry.name] - cohort.aucs[first.name]
            for cohort in results.cohorts
            if entry.name in cohort.aucs and first.name in cohort.aucs
        ]
        panel.plot(differences, [row + 0.25] * len(differences), "|", color=charts.GREY, markersize=4)
    panel.autoscale(axis="x")
    return figure


def _interval(entry: ComparedEntry) -> Interval | None:
    if entry.difference_from_best is None or entry.ci_low is None or entry.ci_high is None:
        return None
    return Interval(entry.difference_from_best, entry.ci_low, entry.ci_high, filled=bool(entry.tied_with_best))
