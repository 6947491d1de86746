"""The grid study as Markdown."""

from collections.abc import Sequence
from statistics import median

from harness.report.leaderboard import p_text
from harness.report.markdown import escape, table
from harness.results.schema import Auc
from harness.studies.folder import CsvRow
from harness.studies.grid_design import PAPER_BEST, QUICK, Design
from harness.studies.grid_scores import GridFindings

SHOWN = 10
PAIR_COLUMNS = ("Model", "Versus", "AUC difference (95% CI)", "p", "p (Holm)")
RULE_NAMES = {"mean_of_five": "mean of five metrics", "auc": "AUC"}
SELECTION = (
    "The best of many models, picked on the folds that score it, owes part of its AUC to luck, and its interval "
    "ignores the picking. **Quote the nested estimate:** each fold's model is chosen by cross-validation within its "
    "training patients, with scaling, LASSO and every fusion refitted there."
)
METRICS = (
    "Each metric is the mean over the folds; a probability of 0.5 or more counts as positive. "
    "The five are accuracy, precision, recall, F1 and AUC. `grid.csv` has every model."
)
COMPARISONS = (
    "Paired differences of fold AUCs with DeLong variances, by the leaderboard's rule. Holm's correction covers this "
    "table only. These models were picked for scoring well on the same folds, so the p-values flatter them."
)


def page(title: str, facts: Sequence[str], design: Design, findings: GridFindings, narrowed: Sequence[str]) -> str:
    selection = (
        [RULE_NAMES[row["rule"]], row["estimate"], str(Auc(**row)), f"{row['mean_of_five']:.3f}", row["model"]]
        for row in findings.selection
    )
    parts = [
        f"# Grid study: {escape(title)}",
        "\n".join(f"- {escape(fact)}" for fact in [*facts, *_about(design, findings, narrowed)]),
        "## What choosing the best model is worth",
        SELECTION,
        table(["Ranked by", "Estimate", "AUC (95% CI)", "Mean of five", "Model (nested: fold by fold)"], selection),
        "![Heat map of every model's AUC](grid.svg)",
        "## The best by the mean of five metrics, as the paper ranks",
        _leaders(findings.models, "mean_of_five"),
        METRICS,
        "## The best by AUC",
        _leaders(findings.models, "auc"),
        "## Comparisons of the best",
        table(PAIR_COLUMNS, map(_comparison, findings.comparisons)),
        COMPARISONS,
        "![ROC curves of the five best models](roc.svg)",
        "## The pairs of the paper's Table 4",
        table([*PAIR_COLUMNS, "Paper's difference", "Paper's p"], map(_paper_pair, findings.paper_pairs)),
        "After Feng et al. 2026, doi:10.3389/fmed.2026.1764733.",
    ]
    return "\n\n".join(parts) + "\n"


def _about(design: Design, findings: GridFindings, narrowed: Sequence[str]) -> list[str]:
    aucs = [row["auc"] for row in findings.models]
    paper = next(row for row in findings.models if row["model"] == PAPER_BEST)
    lines = [
        f"{len(aucs)} models, with AUCs from {min(aucs):.3f} to {max(aucs):.3f} (median {median(aucs):.3f}).",
        f"The paper's choice, {PAPER_BEST}: AUC {Auc(**paper)}; rank {paper['rank_by_mean_of_five']} by the mean of "
        f"five metrics and {paper['rank_by_auc']} by AUC.",
    ]
    if design.sizes == QUICK:
        lines.append("Quick budget: fewer trees, iterations and penalties than published, so not the paper's models.")
    if "UMAP" not in design.fusions:
        lines.append("The UMAP models are missing: they were left out with --no-umap.")
    if narrowed:
        lines.append(f"Too few rows or features for all the named dimensions in some fits: {', '.join(narrowed)}.")
    return lines


def _leaders(models: Sequence[CsvRow], rule: str) -> str:
    rank, numbers = f"rank_by_{rule}", ("mean_of_five", "accuracy", "precision", "recall", "f1")
    rows = (
        [str(row[rank]), row["model"], str(Auc(**row)), *(f"{row[name]:.3f}" for name in numbers)]
        for row in sorted(models, key=lambda row: row[rank])[:SHOWN]
    )
    return table(["Rank", "Model", "AUC (95% CI)", "Mean of five", "Accuracy", "Precision", "Recall", "F1"], rows)


def _comparison(row: CsvRow) -> list[str]:
    difference = f"{row['auc_difference']:+.3f} ({row['ci_low']:+.2f} to {row['ci_high']:+.2f})"
    return [row["model"], row["versus"], difference, p_text(row["p"]), p_text(row["p_holm"])]


def _paper_pair(row: CsvRow) -> list[str]:
    return [*_comparison(row), f"{row['paper_difference']:+.3f}", p_text(row["paper_p"])]
