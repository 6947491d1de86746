"""Charts of ROC curves, for the cross-validation and for external patients alike."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from harness.report.document import charts
from harness.report.document.blocks import Chart, TableBlock
from harness.results.predictions import Scores
from harness.results.schema import Performance, ScoredRow
from harness.stats.chance import COIN_TOSS, chance_roc
from harness.stats.curves import mean_roc, roc


def roc_chart(name: str, caption: str, rows: Sequence[Performance], scores: Mapping[str, Scores]) -> Chart:
    """Draws a panel for each row: thin curves for the folds of its first repeat, and a thick mean of all folds."""
    titles = [charts.panel_title(row.name, f"AUC {row}") for row in rows]
    figure, panels = charts.panels(titles, "1 − specificity", "Sensitivity")
    points: list[Sequence[object]] = []
    for panel, row in zip(panels, rows, strict=True):
        row_scores = scores[row.name]
        curves = [roc(labels, probabilities) for labels, probabilities in _by_fold(row, row_scores)]
        curves_per_repeat = len(curves) // row_scores.repeats
        for curve in curves[:curves_per_repeat]:
            panel.plot(*curve, color=charts.PALE, linewidth=0.7)
        charts.draw_unit_square(panel)
        _draw_chance_curve(panel, row_scores)
        x, y = mean_roc(curves) if len(curves) > 1 else curves[0]
        panel.plot(x, y, color=charts.BLUE, linewidth=1.6)
        points += [(row.name, *point) for point in zip(x.tolist(), y.tolist(), strict=True)]
    table = TableBlock(name, "", ["Entry", "1 − specificity", "Sensitivity"], points)
    return Chart(name, caption + _chance_curve_note(rows), figure, table)


def overlaid_roc_chart(name: str, subject: str, rows: Sequence[Performance], scores: Mapping[str, Scores]) -> Chart:
    """Draws the rows' mean curves in one panel. If there are more rows than colours, only the first rows are drawn."""
    drawn_rows = rows[: len(charts.COLOURS)]
    figure = charts.overlaid_roc({f"{row.name}, {row}": _by_fold(row, scores[row.name]) for row in drawn_rows})
    with_highest_chance = max((scores[row.name] for row in drawn_rows), key=lambda row_scores: row_scores.chance)
    _draw_chance_curve(figure.axes[0], with_highest_chance)
    caption = f"{subject}, with the AUC (95% CI)."
    if len(drawn_rows) < len(rows):
        caption += f" These are the first {len(drawn_rows)} of {len(rows)}."
    return Chart(name, caption + _chance_curve_note(drawn_rows), figure)


def _draw_chance_curve(panel: Axes, scores: Scores) -> None:
    """Draws the curve of random scores where it is above the diagonal, as when positive patients have more lesions."""
    if scores.chance > COIN_TOSS:
        panel.plot(*chance_roc(scores.labels, scores.lesions), color=charts.GREY, linewidth=0.8)


def _chance_curve_note(rows: Sequence[Performance]) -> str:
    chance = max(row.chance for row in rows)
    if chance == COIN_TOSS:
        return ""
    return f" The smooth grey curve is that of random scores of lesions (AUC {chance:.3f})."


def _by_fold(row: Performance, scores: Scores) -> list[tuple[np.ndarray, np.ndarray]]:
    """Gives the labels and probabilities of each fold, one repeat after another.

    For a score that is not fitted, all patients form one fold.
    """
    if isinstance(row, ScoredRow) and not row.fitted:
        return [(scores.labels, scores.probabilities[0])]
    folds = []
    for probabilities, fold_of_patient in zip(scores.probabilities, scores.folds, strict=True):
        for fold in np.unique(fold_of_patient):
            is_in_fold = fold_of_patient == fold
            folds.append((scores.labels[is_in_fold], probabilities[is_in_fold]))
    return folds
