"""How good the probabilities are as probabilities: at a threshold, calibrated, and for decisions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

import numpy as np
from matplotlib.patches import Rectangle

from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.leaderboard import NOTHING, rate_text, threshold_rule
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.schema import Performance
from harness.stats import calibration
from harness.stats.auc import Estimate, mean_estimate
from harness.stats.curves import net_benefit

Probabilities = Mapping[str, np.ndarray]
"""By entry, with a row for each repeat."""
THRESHOLDS = np.arange(1, 100) / 100
COUNTS = ("TP", "FP", "FN", "TN")
RATES = {"Sens.": "sensitivity", "Spec.": "specificity", "PPV": "ppv", "NPV": "npv", "Accuracy": "accuracy", "F1": "f1"}


def blocks(run: StoredRun) -> Iterator[Block]:
    if run.rows:
        yield (
            "Each patient's probability comes from the model that did not train on them, and their fold's threshold "
            "from the other folds' held-out patients: "
            f"{threshold_rule(run.results.target_sensitivity)}. Counts and figures are "
            "means over the repeats. The intervals of the calibration take the probabilities as given, so they are too "
            "narrow. An entry that balances its classes in training overstates a rare outcome by design."
        )
        yield from decisions(run.rows, run.scores())


def decisions(rows: Sequence[Performance], scores: Mapping[str, Scores], prefix: str = "") -> Iterator[Block]:
    if counts := {row.name: row.confusion for row in rows if row.confusion}:
        yield _confusion(counts, prefix)
        yield from _threshold_tables(rows, prefix)
    if classless := [row.name for row in rows if not row.confusion]:
        yield f"Without a threshold, and so without classes: {', '.join(classless)}."
    briers = {row.name: row.brier for row in rows if row.brier is not None}
    if others := [row.name for row in rows if row.name not in briers]:
        yield f"Not probabilities, and so without calibration or a decision curve: {', '.join(others)}."
    if probabilities := {name: scores[name].probabilities for name in briers}:
        labels = scores[rows[0].name].labels
        yield from _calibration(labels, {name: scores[name] for name in briers}, briers, prefix)
        yield _decision_curves(labels, probabilities, prefix)


def _threshold_tables(rows: Sequence[Performance], prefix: str) -> Iterator[TableBlock]:
    counted = [(row, row.confusion.values()) for row in rows if row.confusion]
    cells = [[row.name, *counts, *map(dict(row).get, RATES.values()), row.threshold] for row, counts in counted]
    caption = "Counts and rates. A patient at or above the threshold is positive."
    if not prefix:
        caption += (
            " The threshold belongs to the entry's final or externally validated model. For an entry without one, it "
            "is only typical of the folds' models, and the train command sets that of a saved model."
        )
    formats = dict.fromkeys(COUNTS, lambda count: f"{round(count, 1):g}")
    yield TableBlock(f"{prefix}confusion", caption, ["Entry", *COUNTS, *RATES, "Threshold"], cells, formats)
    texts = [[row.name, *(rate_text(row, rate) for rate in RATES.values())] for row, _ in counted]
    yield TableBlock(f"{prefix}rates", "The same rates with their 95% intervals.", ["Entry", *RATES], texts)


def calibration_slope(scores: Scores) -> Estimate | None:
    """The mean over the repeats, if each has one. Constant models differ between folds, but that is no slope."""
    if scores.is_constant_fold.all(axis=1).any():
        return None
    slopes = [slope for repeat in scores.probabilities if (slope := calibration.slope(scores.labels, repeat))]
    return mean_estimate(slopes) if len(slopes) == scores.repeats else None


def _calibration(
    labels: np.ndarray, scores: Mapping[str, Scores], briers: Mapping[str, float], prefix: str
) -> Iterator[Block]:
    titles, rows = [], []
    for name, entry in scores.items():
        slope = calibration_slope(entry)
        intercept = mean_estimate([calibration.intercept(labels, repeat) for repeat in entry.probabilities])
        detail = f"slope {f'{slope.value:z.2f}' if slope else NOTHING}, intercept {intercept.value:z.2f}"
        titles.append(charts.panel_title(name, detail))
        rows.append([name, *(astuple(slope)[:3] if slope else [None] * 3), *astuple(intercept)[:3], briers[name]])
    figure, panels = charts.panels(titles, "Predicted probability", "Observed share positive")
    points: list[Sequence[object]] = []
    for panel, (name, entry) in zip(panels, scores.items(), strict=True):
        bins = [astuple(found) for found in calibration.bins(labels, entry.probabilities)]
        _, predicted, observed, low, high = zip(*bins, strict=True)
        charts.unit_square(panel)
        panel.vlines(predicted, low, high, color=charts.BLUE, linewidth=0.7, alpha=0.6)
        panel.plot(predicted, observed, "o-", color=charts.BLUE, markersize=3, linewidth=1.2)
        points += [(name, *found) for found in bins]
    yield Chart(
        f"{prefix}calibration",
        "Calibration: patients in groups of about equal size, with Wilson 95% intervals. The dotted line is ideal.",
        figure,
        TableBlock(
            f"{prefix}calibration_curves", "", ["Entry", "Patients", "Predicted", "Observed", "Low", "High"], points
        ),
    )
    yield TableBlock(
        f"{prefix}calibration",
        "Calibration slope (ideal 1; between 0 and 1, too extreme) and intercept with the slope held at 1 (ideal 0; "
        "below it, too high), with Wald 95% intervals. Constant or perfectly separating probabilities have no slope.",
        ["Entry", "Slope", "Slope low", "Slope high", "Intercept", "Intercept low", "Intercept high", "Brier"],
        rows,
    )


def _decision_curves(labels: np.ndarray, scores: Probabilities, prefix: str) -> Chart:
    figure, panels = charts.panels([*map(charts.panel_title, scores)], "Threshold probability", "Net benefit", 1.8)
    treat_all, prevalence = net_benefit(labels, np.ones(labels.size), THRESHOLDS), labels.mean()
    curves = [np.mean([net_benefit(labels, p, THRESHOLDS) for p in own], axis=0) for own in scores.values()]
    for panel, curve in zip(panels, curves, strict=True):
        panel.axhline(0, color=charts.GREY, linestyle=":", linewidth=0.8, label="treat none")
        panel.plot(THRESHOLDS, treat_all, color=charts.ORANGE, linestyle="--", linewidth=1, label="treat all")
        panel.plot(THRESHOLDS, curve, color=charts.BLUE, linewidth=1.4)
        panel.set(xlim=(0, 1), ylim=(-0.25 * prevalence, 1.4 * prevalence), xticks=[0, 0.5, 1])
        panel.locator_params(axis="y", nbins=4)
    panels[0].legend(loc="upper right", fontsize=7, borderaxespad=0)
    rows = np.column_stack([THRESHOLDS, treat_all, *curves]).tolist()
    return Chart(
        f"{prefix}decision_curves",
        "Decision curves. An entry helps at the thresholds where it lies above both treating all and treating none. "
        f"They hold for this cohort's prevalence, {prevalence:.0%}; harm below the axis's end is cut off.",
        figure,
        TableBlock(f"{prefix}decision_curves", "", ["Threshold", "Treat all", *scores], rows),
    )


def _confusion(entries: Mapping[str, Mapping[str, float]], prefix: str) -> Chart:
    figure, panels = charts.panels([*map(charts.panel_title, entries)], "Predicted", "True", 1.4)
    for panel, counts in zip(panels, entries.values(), strict=True):
        for y, keys in enumerate((("tp", "fn"), ("fp", "tn"))):
            for x, key in enumerate(keys):
                share = counts[key] / sum(counts[k] for k in keys)
                panel.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=(charts.BLUE, 0.05 + 0.55 * share), ec="white"))
                panel.text(x, y, f"{round(counts[key], 1):g}\n{share:.0%}", ha="center", va="center")
        panel.set(xlim=(-0.5, 1.5), ylim=(1.5, -0.5), frame_on=False)
        panel.set_xticks([0, 1], ["pos.", "neg."])
        panel.set_yticks([0, 1], ["pos.", "neg."])
        panel.tick_params(length=0)
    return Chart(f"{prefix}confusion", "Confusion matrices: patients, and their share of the true class.", figure)
