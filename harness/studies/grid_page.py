"""Writes the grid study's page, in Markdown."""

from collections.abc import Sequence
from statistics import median

from harness.report.leaderboard import p_text
from harness.report.markdown import escape, table
from harness.results.schema import Auc
from harness.studies.grid_design import PAPER_BEST, QUICK_SIZES, GridDesign
from harness.studies.grid_scores import (
    BY_AUC,
    BY_MEAN_OF_FIVE,
    GridFindings,
    GridPerformance,
    ModelComparison,
    PaperComparison,
    RankedModel,
    SelectionEstimate,
)
from harness.studies.pages import bullet_list, join_paragraphs

SHOWN_MODELS = 10
COMPARISON_COLUMNS = ("Model", "Versus", "AUC difference (95% CI)", "p", "p (Holm)")
RULE_NAMES = {BY_MEAN_OF_FIVE: "mean of five metrics", BY_AUC: "AUC"}
ABOUT_SELECTION = (
    "The best of many models, picked on the folds that score it, owes part of its AUC to luck, and its interval "
    "ignores the picking. **Quote the nested estimate:** each fold's model is chosen by cross-validation within its "
    "training patients, with scaling, LASSO and every fusion refitted there."
)
ABOUT_METRICS = (
    "Each metric is the mean over the folds; a probability of 0.5 or more counts as positive. "
    "The five are accuracy, precision, recall, F1 and AUC. `grid.csv` has every model."
)
ABOUT_COMPARISONS = (
    "Paired differences of fold AUCs with DeLong variances, by the leaderboard's rule. Holm's correction covers this "
    "table only. These models were picked for scoring well on the same folds, so the p-values flatter them."
)


def page(
    title: str, about_cohort: Sequence[str], design: GridDesign, findings: GridFindings, narrowed_blocks: Sequence[str]
) -> str:
    """Gives the page's text. `narrowed_blocks` got fewer dimensions in some split than their names say."""
    paragraphs = [
        f"# Grid study: {escape(title)}",
        bullet_list([*about_cohort, *_summary(findings.models), *_caveats(design, narrowed_blocks)]),
        "## What choosing the best model is worth",
        ABOUT_SELECTION,
        _selection_table(findings.selection),
        "![Heat map of every model's AUC](grid.svg)",
        "## The best by the mean of five metrics, as the paper ranks",
        _best_models_table(findings.models, BY_MEAN_OF_FIVE),
        ABOUT_METRICS,
        "## The best by AUC",
        _best_models_table(findings.models, BY_AUC),
        "## Comparisons of the best",
        table(COMPARISON_COLUMNS, [_comparison_cells(comparison) for comparison in findings.comparisons]),
        ABOUT_COMPARISONS,
        "![ROC curves of the five best models](roc.svg)",
        "## The pairs of the paper's Table 4",
        _paper_pairs_table(findings.paper_pairs),
        "After Feng et al. 2026, doi:10.3389/fmed.2026.1764733.",
    ]
    return join_paragraphs(paragraphs)


def _summary(models: Sequence[RankedModel]) -> list[str]:
    """Says how far the AUCs spread, and how the paper's best model did here."""
    aucs = [ranked.performance.metrics.auc for ranked in models]
    about_all = f"{len(aucs)} models, with AUCs from {min(aucs):.3f} to {max(aucs):.3f} (median {median(aucs):.3f})."
    paper_best = next(ranked for ranked in models if ranked.model == PAPER_BEST)
    about_paper_best = (
        f"The paper's choice, {PAPER_BEST}: AUC {_auc_with_interval(paper_best.performance)}; "
        f"rank {paper_best.rank_by_mean_of_five} by the mean of five metrics and {paper_best.rank_by_auc} by AUC."
    )
    return [about_all, about_paper_best]


def _caveats(design: GridDesign, narrowed_blocks: Sequence[str]) -> list[str]:
    """Says how these models differ from the paper's."""
    caveats = []
    if design.sizes == QUICK_SIZES:
        caveats.append("Quick budget: fewer trees, iterations and penalties than published, so not the paper's models.")
    if not design.has_umap:
        caveats.append("The UMAP models are missing: they were left out with --no-umap.")
    if narrowed_blocks:
        blocks = ", ".join(narrowed_blocks)
        caveats.append(f"Too few rows or features for all the named dimensions in some fits: {blocks}.")
    return caveats


def _selection_table(estimates: Sequence[SelectionEstimate]) -> str:
    rows = [
        [
            RULE_NAMES[selection.rule],
            selection.estimate,
            _auc_with_interval(selection.performance),
            f"{selection.performance.metrics.mean_of_five:.3f}",
            selection.model,
        ]
        for selection in estimates
    ]
    return table(["Ranked by", "Estimate", "AUC (95% CI)", "Mean of five", "Model (nested: fold by fold)"], rows)


def _best_models_table(models: Sequence[RankedModel], rule: str) -> str:
    best_first = sorted(models, key=lambda ranked: ranked.rank_by(rule))
    rows = []
    for ranked in best_first[:SHOWN_MODELS]:
        metrics = ranked.performance.metrics
        numbers = (metrics.mean_of_five, metrics.accuracy, metrics.precision, metrics.recall, metrics.f1)
        number_cells = [f"{number:.3f}" for number in numbers]
        rows.append([str(ranked.rank_by(rule)), ranked.model, _auc_with_interval(ranked.performance), *number_cells])
    return table(["Rank", "Model", "AUC (95% CI)", "Mean of five", "Accuracy", "Precision", "Recall", "F1"], rows)


def _paper_pairs_table(pairs: Sequence[PaperComparison]) -> str:
    rows = [[*_comparison_cells(pair.here), f"{pair.paper_difference:+.3f}", p_text(pair.paper_p)] for pair in pairs]
    return table([*COMPARISON_COLUMNS, "Paper's difference", "Paper's p"], rows)


def _comparison_cells(comparison: ModelComparison) -> list[str]:
    difference = f"{comparison.auc_difference:+.3f} ({comparison.ci_low:+.2f} to {comparison.ci_high:+.2f})"
    return [comparison.model, comparison.versus, difference, p_text(comparison.p), p_text(comparison.p_holm)]


def _auc_with_interval(performance: GridPerformance) -> str:
    return str(Auc(auc=performance.metrics.auc, ci_low=performance.ci_low, ci_high=performance.ci_high))
