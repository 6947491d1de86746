"""The plot of a comparison over cohorts."""

from harness.report.comparison import difference_text
from harness.report.document import charts
from harness.results.comparison import Compared, Comparison


def pictures(results: Comparison) -> dict[str, bytes]:
    """By file format. Each entry's mean difference from the best, over a mark for each cohort."""
    entries, best = results.entries, results.entries[0].name
    names = [entry.name + " (not ranked)" * (entry.mean_rank is None) for entry in entries]
    intervals, remarks = [*map(_interval, entries)], ["best", *map(difference_text, entries[1:])]
    with charts.house_style():
        x = f"AUC minus that of {charts.label(best, 30, 1)}: mean (95% CI) and each cohort"
        figure = charts.forest(
            names, [("● could be the best;  ○ shown to be below another, or not ranked", intervals)], x, 0, remarks
        )
        (panel,) = figure.axes
        for row, entry in enumerate(entries[1:], 1):
            gaps = [own.aucs[entry.name] - own.aucs[best] for own in results.cohorts if entry.name in own.aucs]
            panel.plot(gaps, [row + 0.25] * len(gaps), "|", color=charts.GREY, markersize=4)
        panel.autoscale(axis="x")
        return charts.pictures(figure, f"{len(results.cohorts)} cohorts", synthetic=results.synthetic)


def _interval(entry: Compared) -> charts.Interval | None:
    if entry.ci_low is None or entry.ci_high is None:
        return None
    return charts.Interval(entry.difference_from_best, entry.ci_low, entry.ci_high, bool(entry.tied_with_best))
