"""The external sites, apart from everything else."""

from collections.abc import Iterator

from harness.report import leaderboard
from harness.report.document import charts, probabilities
from harness.report.document.blocks import Block, Chart, Table
from harness.report.document.discrimination import INTERVAL_TITLES, roc_chart
from harness.results.folder import Run


def blocks(run: Run) -> Iterator[Block]:
    external = run.results.external
    if not (external and external.entries):
        return
    # In the order of the cross-validation: picking the best here would spend the external patients.
    by_name = {row.name: row for row in external.entries}
    rows = [by_name[row.name] for row in run.rows]
    labels, scores = probabilities.columns(run, external=True)
    yield (
        f"{leaderboard.external_heading(external)} That model was trained on all cross-validated patients. "
        "The entries keep their cross-validated order."
    )
    intervals = [charts.Interval(row.auc, row.ci_low, row.ci_high) for row in rows]
    remarks = [str(row) for row in rows]
    yield Chart(
        "external_forest",
        "AUCs on the external sites.",
        charts.forest(list(scores), [("", intervals)], "External AUC (DeLong 95% CI)", 0.5, remarks),
        Table("external_auc", "", ["Entry", *INTERVAL_TITLES], [[r.name, r.auc, r.ci_low, r.ci_high] for r in rows]),
    )
    yield roc_chart("external_roc", "ROC curves on the external sites.", rows, run.scores(external=True))
    yield probabilities.threshold_table(labels, scores, "external_")
    yield from probabilities.calibration_blocks(labels, scores, "external_")
    yield probabilities.decision_curves(labels, scores, "external_")
