"""The plot of a comparison over cohorts."""

from harness.report.comparison import difference_text
from harness.report.document import charts
from harness.results.comparison import Compared, Comparison


def pictures(results: Comparison) -> dict[str, bytes]:
    """By file format. Each entry's mean difference from the first, over a mark for each cohort that both have."""
    entries, first = results.entries, results.entries[0].name
    names = [entry.name if entry.mean_rank else f"{entry.name} (not ranked)" for entry in entries]
    intervals = [_interval(entry) for entry in entries]
    remarks = ["best" if results.best else "first", *map(difference_text, entries[1:])]
    heading = "● could be the best;  ○ is behind another" if any(intervals) else "Too few cohorts for an interval"
    with charts.house_style():
        x = f"AUC minus that of {charts.label(first, 30, 1)}: mean (95% CI) and each cohort"
        figure = charts.forest(names, [(heading, intervals)], x, 0, remarks)
        (panel,) = figure.axes
        for row, entry in enumerate(entries[1:], 1):
            shared = [cohort.aucs for cohort in results.cohorts if {entry.name, first} <= cohort.aucs.keys()]
            gaps = [aucs[entry.name] - aucs[first] for aucs in shared]
            panel.plot(gaps, [row + 0.25] * len(gaps), "|", color=charts.GREY, markersize=4)
        panel.autoscale(axis="x")
        return charts.pictures(figure, f"{len(results.cohorts)} cohorts", synthetic=results.synthetic)


def _interval(entry: Compared) -> charts.Interval | None:
    if entry.difference_from_best is None or entry.ci_low is None or entry.ci_high is None:
        return None
    return charts.Interval(entry.difference_from_best, entry.ci_low, entry.ci_high, bool(entry.tied_with_best))
