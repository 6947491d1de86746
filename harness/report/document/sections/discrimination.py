"""The entries' AUCs, their ROC curves, and their running times."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from harness.privacy import without_paths
from harness.report import leaderboard
from harness.report.document import charts, forest
from harness.report.document.blocks import INTERVAL_TITLES, Block, Chart, TableBlock
from harness.report.document.roc_charts import overlaid_roc_chart, roc_chart
from harness.report.document.runtime_chart import runtime_chart
from harness.results.folder import StoredRun
from harness.results.schema import Results, ScoredRow
from harness.stats.chance import COIN_TOSS


def blocks(run: StoredRun) -> Iterator[Block]:
    if not run.rows:
        yield "No entry was scored."
        yield _auc_table(run.results)
        return
    yield _auc_chart(run)
    yield _auc_table(run.results)
    yield _fold_table(run.rows, run.results.folds)
    scores = run.scores()
    caption = "ROC curves of the first repeat's folds (thin), and the mean of all (thick), whose area is the AUC."
    if not all(row.fitted for row in run.rows):
        caption += " A score that is not fitted has one curve, of all patients."
    yield roc_chart("roc", caption, run.rows, scores)
    yield overlaid_roc_chart("roc_overlaid", "Mean ROC curves over the folds", run.rows, scores)
    if models := [row for row in run.rows if row.fitted]:
        yield runtime_chart(models, run.results.patients, run.results.folds)


def _auc_chart(run: StoredRun) -> Chart:
    names = [charts.row_label(row) for row in run.rows]
    intervals = [forest.auc_interval(row, filled=row.tied_with_best) for row in run.rows]
    panels = [forest.ForestPanel(forest.TIES_LEGEND if len(run.rows) > 1 else "", intervals)]
    figure = forest.forest_plot(names, panels, "AUC (95% CI)", COIN_TOSS, remarks=[str(row) for row in run.rows])
    caption = "Cross-validated AUCs. The dotted line is a coin toss." + forest.chance_note(panels)
    if true_risk := run.results.true_risk:
        (axes,) = figure.axes
        axes.axvline(true_risk.auc, color=charts.GREY, linestyle="--", linewidth=0.8)
        _left, right = axes.get_xlim()
        axes.set_xlim(right=max(right, true_risk.auc + 0.02))
        axes.set_xlabel("AUC (95% CI); dashed: the true risk")
        caption += f" The dashed line is the true risk, {true_risk}: only luck does better."
    return Chart("forest", caption, figure)


def _auc_table(results: Results) -> TableBlock:
    """Tabulates every entry, those that failed or were skipped included."""
    rows = []
    for row in results.entries:
        ranks_and_repeats: list[int | None] = [None, None, None, None]
        if isinstance(row, ScoredRow):
            ranks_and_repeats = [row.rank, row.rank_low, row.rank_high, row.repeats]
        notes = without_paths(leaderboard.notes(row))
        rows.append([row.name, row.status, row.auc, row.ci_low, row.ci_high, *ranks_and_repeats, notes])
    header = ["Entry", "Status", *INTERVAL_TITLES, "#", "Best rank", "Worst rank", "Repeats", "Notes"]
    return TableBlock("auc", "All entries, with the best and the worst rank that each could hold.", header, rows)


def _fold_table(rows: Sequence[ScoredRow], folds: int) -> TableBlock:
    """Tabulates the intervals that other papers use, and the AUC of each fold."""
    most_repeats = max(row.repeats for row in rows)
    fold_titles = [
        f"Repeat {repeat}, fold {fold}" if repeat else f"Fold {fold}"
        for repeat, fold in product(range(most_repeats), range(folds))
    ]
    cells = []
    for row in rows:
        pooled = row.pooled_delong
        row_cells: list[Any] = [row.name, pooled.auc, pooled.ci_low, pooled.ci_high]
        row_cells += [row.nadeau_bengio.ci_low, row.nadeau_bengio.ci_high] if row.nadeau_bengio else [None, None]
        row_cells += row.fold_aucs
        row_cells += [None] * (len(fold_titles) - len(row.fold_aucs))
        cells.append(row_cells)
    header = ["Entry", "Pooled AUC", "DeLong low", "DeLong high", "Nadeau–Bengio low", "Nadeau–Bengio high"]
    caption = "Other intervals, and each fold's AUC. The pooled DeLong interval is too narrow for a fitted entry."
    return TableBlock("auc_by_fold", caption, [*header, *fold_titles], cells, folded=True)
