"""How good the probabilities are as probabilities: at a threshold, calibrated, and for decisions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

import numpy as np
from matplotlib.patches import Rectangle

from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, Table
from harness.report.leaderboard import NOTHING
from harness.results.folder import Run
from harness.stats import calibration
from harness.stats.curves import net_benefit
from harness.stats.metrics import THRESHOLD, classification_metrics, confusion

Scores = Mapping[str, np.ndarray]
THRESHOLDS = np.arange(1, 100) / 100
METRICS = ("sensitivity", "specificity", "ppv", "npv", "accuracy", "f1")
TITLES = ("Entry", "TP", "FP", "FN", "TN", "Sens.", "Spec.", "PPV", "NPV", "Accuracy", "F1")


def blocks(run: Run) -> Iterator[Block]:
    if run.rows:
        yield (
            "Each patient's probability comes from the model that did not train on them, and the folds are pooled. "
            "The intervals here take those probabilities as given, so they are too narrow. An entry that balances "
            "its classes in training overstates a rare outcome by design."
        )
        labels, scores = columns(run)
        yield from (_confusion(labels, scores), threshold_table(labels, scores))
        yield from (*calibration_blocks(labels, scores), decision_curves(labels, scores))


def columns(run: Run, *, external: bool = False) -> tuple[np.ndarray, Scores]:
    """The patients' labels, and each entry's probabilities."""
    scores = run.scores(external=external)
    return scores[run.rows[0].name].labels, {name: own.probabilities for name, own in scores.items()}


def threshold_table(labels: np.ndarray, scores: Scores, prefix: str = "") -> Table:
    counts = {name: confusion(labels == 1, own >= THRESHOLD).values() for name, own in scores.items()}
    rows = [[name, *counts[name], *map(classification_metrics(labels, p).get, METRICS)] for name, p in scores.items()]
    caption = f"Counts and metrics when a probability of {THRESHOLD} or more counts as positive."
    return Table(f"{prefix}confusion", caption, TITLES, rows)


def calibration_blocks(labels: np.ndarray, scores: Scores, prefix: str = "") -> Iterator[Block]:
    titles, rows = [], []
    for name, own in scores.items():
        slope, intercept = calibration.slope(labels, own), calibration.intercept(labels, own)
        detail = f"slope {f'{slope.value:z.2f}' if slope else NOTHING}, intercept {intercept.value:z.2f}"
        titles.append(charts.panel_title(name, detail))
        brier = classification_metrics(labels, own)["brier"]
        rows.append([name, *(astuple(slope)[:3] if slope else [None] * 3), *astuple(intercept)[:3], brier])
    figure, panels = charts.panels(titles, "Predicted probability", "Observed share positive")
    points: list[Sequence[object]] = []
    for panel, (name, own) in zip(panels, scores.items(), strict=True):
        bins = [astuple(found) for found in calibration.bins(labels, own)]
        _, predicted, observed, low, high = zip(*bins, strict=True)
        charts.unit_square(panel)
        panel.vlines(predicted, low, high, color=charts.BLUE, linewidth=0.7, alpha=0.6)
        panel.plot(predicted, observed, "o-", color=charts.BLUE, markersize=3, linewidth=1.2)
        points += [(name, *found) for found in bins]
    yield Chart(
        f"{prefix}calibration",
        "Calibration: patients in groups of about equal size, with Wilson 95% intervals. The dotted line is ideal.",
        figure,
        Table(f"{prefix}calibration_curves", "", ["Entry", "Patients", "Predicted", "Observed", "Low", "High"], points),
    )
    yield Table(
        f"{prefix}calibration",
        "Calibration slope (ideal 1; between 0 and 1, too extreme) and intercept with the slope held at 1 (ideal 0; "
        "below it, too high), with Wald 95% intervals. Constant or perfectly separating probabilities have no slope.",
        ["Entry", "Slope", "Slope low", "Slope high", "Intercept", "Intercept low", "Intercept high", "Brier"],
        rows,
    )


def decision_curves(labels: np.ndarray, scores: Scores, prefix: str = "") -> Chart:
    figure, panels = charts.panels([*map(charts.panel_title, scores)], "Threshold probability", "Net benefit", 1.8)
    treat_all, prevalence = net_benefit(labels, np.ones(labels.size), THRESHOLDS), labels.mean()
    curves = [net_benefit(labels, own, THRESHOLDS) for own in scores.values()]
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
        Table(f"{prefix}decision_curves", "", ["Threshold", "Treat all", *scores], rows),
    )


def _confusion(labels: np.ndarray, scores: Scores) -> Chart:
    figure, panels = charts.panels([*map(charts.panel_title, scores)], "Predicted", "True", 1.4)
    for panel, own in zip(panels, scores.values(), strict=True):
        counts = confusion(labels == 1, own >= THRESHOLD)
        for y, keys in enumerate((("tp", "fn"), ("fp", "tn"))):
            for x, key in enumerate(keys):
                share = counts[key] / sum(counts[k] for k in keys)
                panel.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=(charts.BLUE, 0.05 + 0.55 * share), ec="white"))
                panel.text(x, y, f"{counts[key]}\n{share:.0%}", ha="center", va="center")
        panel.set(xlim=(-0.5, 1.5), ylim=(1.5, -0.5), frame_on=False)
        panel.set_xticks([0, 1], ["pos.", "neg."])
        panel.set_yticks([0, 1], ["pos.", "neg."])
        panel.tick_params(length=0)
    caption = f"Confusion matrices at {THRESHOLD}: patients, and their share of the true class."
    return Chart("confusion", caption, figure)
