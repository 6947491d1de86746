"""The entries' AUCs, ROC curves and cost."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from harness.privacy import without_paths
from harness.report import leaderboard
from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.schema import Performance, ScoredRow
from harness.stats.chance import COIN_TOSS, chance_roc
from harness.stats.curves import mean_roc, roc
from harness.wording import duration

INTERVAL_TITLES = ("AUC", "CI low", "CI high")
FIELDS = ("status", "auc", "ci_low", "ci_high", "rank", "rank_low", "rank_high", "repeats")
TIES = "● could be the best;  ○ shown to be below another"
TIME_TICKS = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 36000, 360000, 3600000)


def blocks(run: StoredRun) -> Iterator[Block]:
    if not run.rows:
        yield "No entry was scored."
    else:
        yield _forest(run)
    rows = [
        [row.name, *map(dict(row).get, FIELDS), without_paths(leaderboard.notes(row))] for row in run.results.entries
    ]
    header = ["Entry", "Status", *INTERVAL_TITLES, "#", "Best rank", "Worst rank", "Repeats", "Notes"]
    yield TableBlock("auc", "All entries, with the best and the worst rank that each could hold.", header, rows)
    if run.rows:
        caption = "ROC curves of the first repeat's folds (thin), and the mean of all (thick), whose area is the AUC."
        if not all(row.fitted for row in run.rows):
            caption += " A score that is not fitted has one curve, of all patients."
        yield from (_other_intervals(run), roc_chart("roc", caption, run.rows, run.scores()))
        yield overlaid_roc("roc_overlaid", "Mean ROC curves over the folds", run.rows, run.scores())
    if any(row.fitted for row in run.rows):
        yield _runtime(run)


def auc_label(row: ScoredRow) -> str:
    return row.name + (" (quick)" if row.reduced else "")


def auc_interval(row: Performance, *, filled: bool = True) -> charts.Interval:
    return charts.Interval(row.auc, row.ci_low, row.ci_high, filled, charts.raised_chance(row.chance))


def _forest(run: StoredRun) -> Chart:
    names = [auc_label(row) for row in run.rows]
    intervals = [auc_interval(row, filled=row.tied_with_best) for row in run.rows]
    remarks = [str(row) for row in run.rows]
    title = TIES if len(names) > 1 else ""
    figure = charts.forest(names, [(title, intervals)], "AUC (95% CI)", COIN_TOSS, remarks)
    caption = "Cross-validated AUCs. The dotted line is a coin toss." + charts.about_chance(intervals)
    if ceiling := run.results.true_risk:
        figure.axes[0].axvline(ceiling.auc, color=charts.GREY, linestyle="--", linewidth=0.8)
        figure.axes[0].set_xlim(right=max(figure.axes[0].get_xlim()[1], ceiling.auc + 0.02))
        figure.axes[0].set_xlabel("AUC (95% CI); dashed: the true risk")
        caption += f" The dashed line is the true risk, {ceiling}: only luck does better."
    return Chart("forest", caption, figure)


def _other_intervals(run: StoredRun) -> TableBlock:
    header = ["Entry", "Pooled AUC", "DeLong low", "DeLong high", "Nadeau–Bengio low", "Nadeau–Bengio high"]
    rows, splits = [], list(np.ndindex(max(row.repeats for row in run.rows), run.results.folds))
    for row in run.rows:
        corrected = (own.ci_low, own.ci_high) if (own := row.nadeau_bengio) else (None, None)
        by_fold = zip_longest(splits, row.fold_aucs)
        rows.append([row.name, *dict(row.pooled_delong).values(), *corrected, *(auc for _, auc in by_fold)])
    caption = "Other intervals, and each fold's AUC. The pooled DeLong interval is too narrow for a fitted entry."
    titles = [f"Repeat {repeat}, fold {fold}" if repeat else f"Fold {fold}" for repeat, fold in splits]
    return TableBlock("auc_by_fold", caption, [*header, *titles], rows, folded=True)


def roc_chart(file: str, caption: str, rows: Sequence[Performance], scores: Mapping[str, Scores]) -> Chart:
    titles = [charts.panel_title(row.name, f"AUC {row}") for row in rows]
    figure, panels = charts.panels(titles, "1 − specificity", "Sensitivity")
    points: list[Sequence[object]] = []
    for panel, row in zip(panels, rows, strict=True):
        curves = [roc(*fold) for fold in _folds(row, scores[row.name])]
        for curve in curves[: len(curves) // scores[row.name].repeats]:
            panel.plot(*curve, color=charts.PALE, linewidth=0.7)
        charts.unit_square(panel)
        _draw_noise(panel, [scores[row.name]])
        x, y = mean_roc(curves) if len(curves) > 1 else curves[0]
        panel.plot(x, y, color=charts.BLUE, linewidth=1.6)
        points += [(row.name, *point) for point in zip(x.tolist(), y.tolist(), strict=True)]
    caption += _about_noise(rows)
    return Chart(file, caption, figure, TableBlock(file, "", ["Entry", "1 − specificity", "Sensitivity"], points))


def overlaid_roc(file: str, caption: str, rows: Sequence[Performance], scores: Mapping[str, Scores]) -> Chart:
    shown = rows[: len(charts.COLOURS)]
    curves = {f"{row.name}, {row}": _folds(row, scores[row.name]) for row in shown}
    caption += ", with the AUC (95% CI)." + f" These are the first {len(shown)} of {len(rows)}." * (shown != rows)
    figure = charts.overlaid_roc(curves)
    _draw_noise(figure.axes[0], [scores[row.name] for row in shown])
    return Chart(file, caption + _about_noise(shown), figure)


def _draw_noise(panel: Axes, rows: Sequence[Scores]) -> None:
    highest = max(rows, key=lambda scores: scores.chance)
    if highest.chance > COIN_TOSS:
        panel.plot(*chance_roc(highest.labels, highest.lesions), color=charts.GREY, linewidth=0.8)


def _about_noise(rows: Sequence[Performance]) -> str:
    level = max(row.chance for row in rows)
    if level == COIN_TOSS:
        return ""
    return f" The smooth grey curve is that of random scores of lesions (AUC {level:.3f})."


def _folds(row: Performance, scores: Scores) -> list[tuple[np.ndarray, np.ndarray]]:
    """The labels and probabilities of each fold, one repeat after another. A score's patients are one fold."""
    if isinstance(row, ScoredRow) and not row.fitted:
        return [(scores.labels, scores.probabilities[0])]
    repeats = zip(scores.probabilities, scores.folds, strict=True)
    return [(scores.labels[fold_of == k], own[fold_of == k]) for own, fold_of in repeats for k in set(fold_of)]


def _runtime(run: StoredRun) -> Chart:
    n, folds, fitted = run.results.patients, run.results.folds, [row for row in run.rows if row.fitted]
    each = ((r.prepare_seconds_per_patient, r.train_seconds_per_fold, r.predict_seconds_per_patient) for r in fitted)
    parts = [(n * prepare, folds * train, n * predict) for prepare, train, predict in each]
    seconds = [max(sum(own), TIME_TICKS[0]) for own in parts]
    figure = charts.blank(max(3, 0.3 * len(seconds) + 0.8))
    panel = figure.add_subplot(xscale="log", xlabel="Time for one repeat of the cross-validation", ylabel="AUC")
    panel.set_xticks(TIME_TICKS, [duration(tick).replace(".0", "") for tick in TIME_TICKS])
    panel.xaxis.set_minor_locator(NullLocator())
    aucs = [row.auc for row in fitted]
    chance = max(row.chance for row in fitted)
    panel.set(xlim=(min(seconds) / 10, max(seconds) * 10), ylim=(min(chance, *aucs) - 0.03, max(chance, *aucs) + 0.03))
    panel.axhline(chance, color=charts.GREY, linestyle=":", linewidth=0.8)
    panel.plot(seconds, aucs, "o", color=charts.BLUE, markersize=5, zorder=4)
    # Names stand in a column, in the order of their AUCs, so that close points cannot make them collide.
    for index, (row, x) in enumerate(zip(fitted, seconds, strict=True)):
        place = (1.05, 1 - (index + 0.5) / len(seconds))
        line = {"arrowstyle": "-", "color": charts.PALE, "relpos": (0, 0.5), "linewidth": 0.7, "shrinkB": 0}
        text = charts.label(f"{auc_label(row)}, {duration(x)}", 42)
        panel.annotate(text, (x, row.auc), place, textcoords="axes fraction", va="center", arrowprops=line)
    header = ["Entry", "AUC", "Prepare (s)", "Train (s)", "Predict (s)", "Peak memory (MB)", "Processor"]
    rows = [(r.name, r.auc, *t, r.peak_memory_mb, r.processor) for r, t in zip(fitted, parts, strict=True)]
    caption = (
        "AUC against runtime: preparing every patient, training every fold of one repeat and predicting, one after "
        "another. Work that entries share counts in full for each."
    )
    if len({(row.processor, row.threads) for row in fitted}) > 1:
        caption += " The entries ran on different hardware or threads, so their times do not compare directly."
    if resumed := [row.name for row in fitted if row.resumed]:
        caption += f" Resumed, so slower than shown: {', '.join(resumed)}."
    return Chart("runtime", caption, figure, TableBlock("runtime", "", header, rows))
