"""The chart of each model's AUC against the time that it takes."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from harness.report.document import charts
from harness.report.document.blocks import Chart, TableBlock
from harness.results.schema import ScoredRow
from harness.wording import duration

TICK_SECONDS = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 36000, 360000, 3600000)
"""The times at which the logarithmic time axis has a tick."""


class _RepeatSeconds(NamedTuple):
    """How long each step takes in one repeat of the cross-validation."""

    prepare: float
    train: float
    predict: float


def runtime_chart(models: Sequence[ScoredRow], patients: int, folds: int) -> Chart:
    """Draws each model's AUC against the time of one repeat. `models` are the fitted rows, the best first."""
    total_seconds = []
    rows = []
    for model in models:
        seconds = _RepeatSeconds(
            prepare=patients * model.prepare_seconds_per_patient,
            train=folds * model.train_seconds_per_fold,
            predict=patients * model.predict_seconds_per_patient,
        )
        total_seconds.append(max(sum(seconds), min(TICK_SECONDS)))  # A logarithmic axis has no 0.
        rows.append((model.name, model.auc, *seconds, model.peak_memory_mb, model.processor))
    header = ["Entry", "AUC", "Prepare (s)", "Train (s)", "Predict (s)", "Peak memory (MB)", "Processor"]
    return Chart("runtime", _caption(models), _draw(models, total_seconds), TableBlock("runtime", "", header, rows))


def _caption(models: Sequence[ScoredRow]) -> str:
    caption = (
        "AUC against runtime: preparing every patient, training every fold of one repeat and predicting, one after "
        "another. Work that entries share counts in full for each."
    )
    if len({(model.processor, model.threads) for model in models}) > 1:
        caption += " The entries ran on different hardware or threads, so their times do not compare directly."
    if resumed := [model.name for model in models if model.resumed]:
        caption += f" Resumed, so slower than shown: {', '.join(resumed)}."
    return caption


def _draw(models: Sequence[ScoredRow], total_seconds: Sequence[float]) -> Figure:
    figure = charts.blank_figure(max(3, 0.3 * len(models) + 0.8))
    panel = figure.add_subplot(xscale="log", xlabel="Time for one repeat of the cross-validation", ylabel="AUC")
    panel.set_xticks(TICK_SECONDS, [duration(tick).replace(".0", "") for tick in TICK_SECONDS])
    panel.xaxis.set_minor_locator(NullLocator())
    aucs = [model.auc for model in models]
    chance = max(model.chance for model in models)
    panel.set_xlim(min(total_seconds) / 10, max(total_seconds) * 10)
    panel.set_ylim(min(chance, *aucs) - 0.03, max(chance, *aucs) + 0.03)
    panel.axhline(chance, **charts.REFERENCE_LINE)
    panel.plot(total_seconds, aucs, "o", color=charts.BLUE, markersize=5, zorder=4)
    # The names are listed beside the panel, the best first, so that the names of close points cannot overlap.
    pointer = {"arrowstyle": "-", "color": charts.PALE, "relpos": (0, 0.5), "linewidth": 0.7, "shrinkB": 0}
    for index, (model, seconds) in enumerate(zip(models, total_seconds, strict=True)):
        text = charts.wrap_label(f"{charts.row_label(model)}, {duration(seconds)}", width=42)
        place = (1.05, 1 - (index + 0.5) / len(models))
        panel.annotate(text, (seconds, model.auc), place, textcoords="axes fraction", va="center", arrowprops=pointer)
    return figure
