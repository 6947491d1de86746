"""Writes the leakage study's page, in Markdown."""

from collections.abc import Mapping, Sequence

from harness.report.leaderboard import NOTHING, SYNTHETIC
from harness.report.markdown import escape, table
from harness.results.schema import Auc
from harness.studies.leakage_features import RegionCounts
from harness.studies.leakage_scores import (
    METRIC_NAMES,
    PAPER_ON_PATIENTS,
    PAPER_ON_SYNTHETIC_DATA,
    PIPELINE_TITLES,
    LeakageMetrics,
    MetricAcrossSeeds,
    PipelineScore,
)
from harness.studies.pages import bullet_list, join_paragraphs
from harness.wording import count

METRIC_COLUMNS = ("Sensitivity", "Specificity", "Precision", "Balanced accuracy", "AUC")
WARNING = (
    "> **Pipelines 1 and 2 are wrong on purpose.** They let the test rows into training, to show what that does "
    "to a score. Never quote their figures as a model's performance."
)
NOTES = (
    "Pipelines 1 and 2 leave out one row at a time and score SMOTE's made-up rows too, as the paper appears to. "
    "Pipeline 3 leaves out one whole patient, whose score is the highest lesion's. These three AUCs pool the "
    "leave-one-out scores, which biases an AUC downward. On patient folds the AUC is the mean of the folds'. "
    "The other metrics are at the SVC's own boundary. Where the classes are already balanced, SMOTE adds few rows "
    "and Pipeline 2 has little to leak."
)
ABOUT_SYNTHETIC_DESIGN = (
    "100 samples (about 80 negative, 20 positive) and 2,000 features, 20 of them informative. The paper gives no "
    "other setting of the generator, so the rest are scikit-learn's defaults."
)


def cohort_page(
    title: str, about_cohort: Sequence[str], scores: Sequence[PipelineScore], regions: Sequence[RegionCounts]
) -> str:
    """Gives the page of a study on a benchmark."""
    results = table(["Pipeline", "Rows scored", *METRIC_COLUMNS], [_score_cells(score) for score in scores])
    paragraphs = [
        *_results_section(title, about_cohort, results),
        *_paper_section("its own 55 nodules", PAPER_ON_PATIENTS),
        *_chosen_features_section(regions),
    ]
    return join_paragraphs(paragraphs)


def synthetic_design_page(seed_count: int, summary: Sequence[MetricAcrossSeeds]) -> str:
    """Gives the page of a study on the paper's simulated patients."""
    about_data = [SYNTHETIC, ABOUT_SYNTHETIC_DESIGN, f"Mean ± standard deviation over {count(seed_count, 'seed')}."]
    rows = [_summary_cells(pipeline_title, summary, seed_count) for pipeline_title in PIPELINE_TITLES.values()]
    results = table(["Pipeline", *METRIC_COLUMNS, "AUC range", "Paper's AUC"], rows)
    paragraphs = [
        *_results_section("the paper's design (synthetic data)", about_data, results),
        *_paper_section("its synthetic dataset", PAPER_ON_SYNTHETIC_DATA),
    ]
    return join_paragraphs(paragraphs)


def _results_section(title: str, about_data: Sequence[str], results_table: str) -> list[str]:
    heading = f"# Leakage study, NOT A LEADERBOARD: {escape(title)}"
    return [heading, WARNING, bullet_list(about_data), results_table, NOTES]


def _paper_section(data_name: str, metrics_by_pipeline: Mapping[str, LeakageMetrics]) -> list[str]:
    rows = []
    for pipeline, metrics in metrics_by_pipeline.items():
        metric_cells = [_two_decimals(value) for value in metrics]
        rows.append([PIPELINE_TITLES[pipeline], *metric_cells])
    return [
        f"## The paper, on {data_name}",
        table(["Pipeline", *METRIC_COLUMNS], rows),
        "Biondi et al. 2023, doi:10.3390/app13031371.",
    ]


def _chosen_features_section(regions: Sequence[RegionCounts]) -> list[str]:
    paragraphs = ["## The features that were chosen", "![Ridge coefficients of the chosen features](selected.svg)"]
    if regions:
        rows = []
        for pipeline_title, features_by_region in regions:
            count_cells = [str(feature_count) for feature_count in features_by_region.values()]
            rows.append([pipeline_title, *count_cells])
        paragraphs.append("How many of them come from each image and region:")
        paragraphs.append(table(["Pipeline", *regions[0].features_by_region], rows))
    paragraphs.append("In the paper, 11 of the 15 came from the tumour (6 portal, 5 arterial), and 4 from its zone.")
    return paragraphs


def _score_cells(score: PipelineScore) -> list[str]:
    metrics = score.metrics
    rates = (metrics.sensitivity, metrics.specificity, metrics.precision, metrics.balanced_accuracy)
    rate_cells = [_two_decimals(rate) for rate in rates]
    if score.ci_low is None or score.ci_high is None:
        auc_cell = f"{metrics.auc:.3f}"
    else:
        auc_cell = str(Auc(auc=metrics.auc, ci_low=score.ci_low, ci_high=score.ci_high))
    return [score.pipeline, str(score.scored), *rate_cells, auc_cell]


def _summary_cells(pipeline_title: str, summary: Sequence[MetricAcrossSeeds], seed_count: int) -> list[str]:
    by_metric = {row.metric: row for row in summary if row.pipeline == pipeline_title}
    metric_cells = [_mean_and_spread(by_metric[metric], seed_count) for metric in METRIC_NAMES]
    auc = by_metric["auc"]
    return [pipeline_title, *metric_cells, f"{auc.lowest:.2f}–{auc.highest:.2f}", _two_decimals(auc.paper)]


def _mean_and_spread(metric: MetricAcrossSeeds, seed_count: int) -> str:
    """Gives `0.80 ± 0.05`. If the metric is undefined for some seeds, it adds how many have it."""
    text = _two_decimals(metric.mean)
    if metric.sd is not None:
        text += f" ± {metric.sd:.2f}"
    if metric.seeds != seed_count:
        text += f" ({count(metric.seeds, 'seed')})"
    return text


def _two_decimals(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.2f}"
