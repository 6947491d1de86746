"""The quality of the predicted probabilities: the rates at a threshold, the calibration, and the decision curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from harness.report.document import charts
from harness.report.document.blocks import EXTERNAL_PREFIX, Block, Chart, TableBlock, mean_count_text
from harness.report.leaderboard import NOTHING, threshold_rule
from harness.results.folder import StoredRun
from harness.results.metrics import PROBABILITY_METRICS, REPORT_RATES
from harness.results.predictions import Scores
from harness.results.schema import Performance
from harness.stats import calibration
from harness.stats.auc import Estimate, mean_estimate
from harness.stats.curves import net_benefit

DECISION_THRESHOLDS = np.arange(1, 100) / 100
COUNT_TITLES = {"tp": "TP", "fp": "FP", "fn": "FN", "tn": "TN"}
CONFUSION_MATRIX = (("tp", "fn"), ("fp", "tn"))
"""Its rows are the true classes and its columns the predicted ones, the positive class first."""


def blocks(run: StoredRun) -> Iterator[Block]:
    if not run.rows:
        return
    yield (
        "Each patient's probability comes from the model that did not train on them, and their fold's threshold "
        f"from the other folds' held-out patients: {threshold_rule(run.results.target_sensitivity)}. Counts and "
        "figures are means over the repeats. The intervals of the calibration take the probabilities as given, so they "
        "are too narrow. An entry that balances its classes in training overstates a rare outcome by design."
    )
    yield from decision_blocks(run.rows, run.scores())


def decision_blocks(rows: Sequence[Performance], scores: Mapping[str, Scores], prefix: str = "") -> Iterator[Block]:
    """Shows the rows' confusion matrices, calibration and net benefit. `prefix` begins the name of every file."""
    if counts_by_entry := {row.name: row.confusion for row in rows if row.confusion}:
        yield _confusion_chart(counts_by_entry, prefix)
        yield from _threshold_tables(rows, prefix)
    if without_classes := [row.name for row in rows if not row.confusion]:
        yield f"Without a threshold, and so without classes: {', '.join(without_classes)}."
    if without_probabilities := [row.name for row in rows if not _has_probabilities(row)]:
        yield f"Not probabilities, and so without calibration or a decision curve: {', '.join(without_probabilities)}."
    if rows_with_probabilities := [row for row in rows if _has_probabilities(row)]:
        labels = scores[rows[0].name].labels
        yield from _calibration_blocks(rows_with_probabilities, labels, scores, prefix)
        probabilities_by_entry = {row.name: scores[row.name].probabilities for row in rows_with_probabilities}
        yield _decision_curve_chart(labels, probabilities_by_entry, prefix)


def calibration_slope(scores: Scores) -> Estimate | None:
    """Gives the mean of the repeats' calibration slopes, or None unless each repeat has one.

    A repeat has no slope if its model is constant in every fold: its probabilities then differ only between folds.
    """
    is_constant_repeat = scores.is_constant_fold.all(axis=1)
    if is_constant_repeat.any():
        return None
    slopes = []
    for probabilities in scores.probabilities:
        slope = calibration.slope(scores.labels, probabilities)
        if slope is None:
            return None
        slopes.append(slope)
    return mean_estimate(slopes)


def _has_probabilities(row: Performance) -> bool:
    """Whether the row's scores are probabilities. Only then does it have metrics such as the Brier score."""
    return any(metric.value(row) is not None for metric in PROBABILITY_METRICS)


def _confusion_chart(counts_by_entry: Mapping[str, Mapping[str, float]], prefix: str) -> Chart:
    titles = [charts.panel_title(entry) for entry in counts_by_entry]
    figure, panels = charts.panels(titles, "Predicted", "True", panel_height=1.4)
    for panel, counts in zip(panels, counts_by_entry.values(), strict=True):
        _draw_confusion_matrix(panel, counts)
    return Chart(f"{prefix}confusion", "Confusion matrices: patients, and their share of the true class.", figure)


def _draw_confusion_matrix(panel: Axes, counts: Mapping[str, float]) -> None:
    for y, keys_of_true_class in enumerate(CONFUSION_MATRIX):
        class_size = sum(counts[key] for key in keys_of_true_class)
        for x, key in enumerate(keys_of_true_class):
            share = counts[key] / class_size
            opacity = 0.05 + 0.55 * share
            panel.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=(charts.BLUE, opacity), edgecolor="white"))
            panel.text(x, y, f"{mean_count_text(counts[key])}\n{share:.0%}", ha="center", va="center")
    panel.set(xlim=(-0.5, 1.5), ylim=(1.5, -0.5), frame_on=False)
    panel.set_xticks([0, 1], ["pos.", "neg."])
    panel.set_yticks([0, 1], ["pos.", "neg."])
    panel.tick_params(length=0)


def _threshold_tables(rows: Sequence[Performance], prefix: str) -> Iterator[TableBlock]:
    """Gives a table of counts and rates, and one of the rates with their intervals, for the rows with a threshold."""
    count_rows = []
    interval_rows = []
    for row in rows:
        if row.confusion:
            counts = [row.confusion[key] for key in COUNT_TITLES]
            rates = [metric.value(row) for metric in REPORT_RATES]
            count_rows.append([row.name, *counts, *rates, row.threshold])
            interval_rows.append([row.name, *(metric.text(row) for metric in REPORT_RATES)])
    caption = "Counts and rates. A patient at or above the threshold is positive."
    if prefix != EXTERNAL_PREFIX:
        caption += (
            " The threshold belongs to the entry's final or externally validated model. For an entry without one, it "
            "is only typical of the folds' models, and the train command sets that of a saved model."
        )
    rate_titles = [metric.short_title for metric in REPORT_RATES]
    header = ["Entry", *COUNT_TITLES.values(), *rate_titles, "Threshold"]
    formats = dict.fromkeys(COUNT_TITLES.values(), mean_count_text)
    yield TableBlock(f"{prefix}confusion", caption, header, count_rows, formats)
    caption = "The same rates with their 95% intervals."
    yield TableBlock(f"{prefix}rates", caption, ["Entry", *rate_titles], interval_rows)


def _calibration_blocks(
    rows: Sequence[Performance], labels: np.ndarray, scores: Mapping[str, Scores], prefix: str
) -> Iterator[Block]:
    metrics = [metric for metric in PROBABILITY_METRICS if metric.is_in_report]
    panel_titles = []
    table_rows = []
    for row in rows:
        slope = calibration_slope(scores[row.name])
        intercept = mean_estimate([calibration.intercept(labels, repeat) for repeat in scores[row.name].probabilities])
        slope_text = f"{slope.value:z.2f}" if slope else NOTHING
        panel_titles.append(charts.panel_title(row.name, f"slope {slope_text}, intercept {intercept.value:z.2f}"))
        metric_cells = [metric.value(row) for metric in metrics]
        table_rows.append([row.name, *_estimate_cells(slope), *_estimate_cells(intercept), *metric_cells])

    bins_by_entry = {row.name: calibration.bins(labels, scores[row.name].probabilities) for row in rows}
    yield _calibration_chart(bins_by_entry, panel_titles, prefix)
    caption = (
        "Calibration slope (ideal 1; between 0 and 1, too extreme) and intercept with the slope held at 1 (ideal 0; "
        "below it, too high), with Wald 95% intervals. Constant or perfectly separating probabilities have no slope."
    )
    header = ["Entry", "Slope", "Slope low", "Slope high", "Intercept", "Intercept low", "Intercept high"]
    header += [metric.short_title for metric in metrics]
    yield TableBlock(f"{prefix}calibration", caption, header, table_rows)


def _estimate_cells(estimate: Estimate | None) -> list[float | None]:
    if estimate is None:
        return [None, None, None]
    return [estimate.value, estimate.low, estimate.high]


def _calibration_chart(
    bins_by_entry: Mapping[str, Sequence[calibration.Bin]], panel_titles: Sequence[str], prefix: str
) -> Chart:
    figure, panels = charts.panels(panel_titles, "Predicted probability", "Observed share positive")
    points: list[Sequence[Any]] = []
    for panel, (entry, bins) in zip(panels, bins_by_entry.items(), strict=True):
        predicted = [group.predicted for group in bins]
        observed = [group.observed for group in bins]
        lows = [group.low for group in bins]
        highs = [group.high for group in bins]
        charts.draw_unit_square(panel)
        panel.vlines(predicted, lows, highs, color=charts.BLUE, linewidth=0.7, alpha=0.6)
        panel.plot(predicted, observed, "o-", color=charts.BLUE, markersize=3, linewidth=1.2)
        points += [(entry, group.patients, group.predicted, group.observed, group.low, group.high) for group in bins]
    header = ["Entry", "Patients", "Predicted", "Observed", "Low", "High"]
    return Chart(
        f"{prefix}calibration",
        "Calibration: patients in groups of about equal size, with Wilson 95% intervals. The dotted line is ideal.",
        figure,
        TableBlock(f"{prefix}calibration_curves", "", header, points),
    )


def _decision_curve_chart(labels: np.ndarray, probabilities_by_entry: Mapping[str, np.ndarray], prefix: str) -> Chart:
    """Draws each entry's net benefit, as the mean over the repeats. Its probabilities have a row for each repeat."""
    titles = [charts.panel_title(entry) for entry in probabilities_by_entry]
    figure, panels = charts.panels(titles, "Threshold probability", "Net benefit", panel_height=1.8)
    prevalence = labels.mean()
    treat_all = net_benefit(labels, np.ones(labels.size), DECISION_THRESHOLDS)
    curves = []
    for panel, probabilities in zip(panels, probabilities_by_entry.values(), strict=True):
        curve = np.mean([net_benefit(labels, repeat, DECISION_THRESHOLDS) for repeat in probabilities], axis=0)
        curves.append(curve)
        panel.axhline(0, label="treat none", **charts.REFERENCE_LINE)
        panel.plot(DECISION_THRESHOLDS, treat_all, color=charts.ORANGE, linestyle="--", linewidth=1, label="treat all")
        panel.plot(DECISION_THRESHOLDS, curve, color=charts.BLUE, linewidth=1.4)
        panel.set(xlim=(0, 1), ylim=(-0.25 * prevalence, 1.4 * prevalence), xticks=[0, 0.5, 1])
        panel.locator_params(axis="y", nbins=4)
    panels[0].legend(loc="upper right", fontsize=7, borderaxespad=0)
    points = np.column_stack([DECISION_THRESHOLDS, treat_all, *curves]).tolist()
    return Chart(
        f"{prefix}decision_curves",
        "Decision curves. An entry helps at the thresholds where it lies above both treating all and treating none. "
        f"They hold for this cohort's prevalence, {prevalence:.0%}; harm below the axis's end is cut off.",
        figure,
        TableBlock(f"{prefix}decision_curves", "", ["Threshold", "Treat all", *probabilities_by_entry], points),
    )
