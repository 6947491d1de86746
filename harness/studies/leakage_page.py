"""The leakage study as Markdown."""

from collections.abc import Mapping, Sequence

from harness.report.leaderboard import NOTHING, SYNTHETIC
from harness.report.markdown import escape, table
from harness.results.schema import Auc
from harness.studies.folder import CsvRow
from harness.studies.leakage_scores import METRICS, PAPER_PATIENTS, PAPER_SYNTHETIC, PIPELINES
from harness.wording import count

COLUMNS = ("Sensitivity", "Specificity", "Precision", "Balanced accuracy", "AUC")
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
SOURCE = "Biondi et al. 2023, doi:10.3390/app13031371"


def of_cohort(title: str, facts: Sequence[str], rows: Sequence[CsvRow], regions: Sequence[CsvRow]) -> str:
    cells = (
        [row["pipeline"], str(row["scored"]), *(_number(row[metric]) for metric in METRICS[:-1]), _auc(row)]
        for row in rows
    )
    results = table(["Pipeline", "Rows scored", *COLUMNS], cells)
    parts = ["## The features that were chosen", "![Ridge coefficients of the chosen features](selected.svg)"]
    if regions:
        counts = table(["Pipeline", *list(regions[0])[1:]], (map(str, row.values()) for row in regions))
        parts += ["How many of them come from each image and region:", counts]
    parts.append("In the paper, 11 of the 15 came from the tumour (6 portal, 5 arterial), and 4 from its zone.\n")
    return "\n".join([_page(title, facts, results, "its own 55 nodules", PAPER_PATIENTS), "\n\n".join(parts)])


def of_synthetic_design(seeds: int, summary: Sequence[CsvRow]) -> str:
    facts = [
        SYNTHETIC,
        "100 samples (about 80 negative, 20 positive) and 2,000 features, 20 of them informative. The paper gives no "
        "other setting of the generator, so the rest are scikit-learn's defaults.",
        f"Mean ± standard deviation over {count(seeds, 'seed')}.",
    ]
    cells = []
    for name in PIPELINES.values():
        own = {row["metric"]: row for row in summary if row["pipeline"] == name}
        extremes = f"{own['auc']['lowest']:.2f}–{own['auc']['highest']:.2f}"
        cells.append([name, *(_spread(own[m], seeds) for m in METRICS), extremes, _number(own["auc"]["paper"])])
    results = table(["Pipeline", *COLUMNS, "AUC range", "Paper's AUC"], cells)
    return _page("the paper's design (synthetic data)", facts, results, "its synthetic dataset", PAPER_SYNTHETIC)


def _page(title: str, facts: Sequence[str], results: str, paper_data: str, paper: Mapping[str, Sequence[float]]) -> str:
    parts = [
        f"# Leakage study, NOT A LEADERBOARD: {escape(title)}",
        WARNING,
        "\n".join(f"- {escape(fact)}" for fact in facts),
        results,
        NOTES,
        f"## The paper, on {paper_data}",
        table(["Pipeline", *COLUMNS], ([PIPELINES[key], *map(_number, values)] for key, values in paper.items())),
        f"{SOURCE}.",
    ]
    return "\n\n".join(parts) + "\n"


def _auc(row: CsvRow) -> str:
    return f"{row['auc']:.3f}" if row["ci_low"] is None else str(Auc(**row))


def _spread(row: CsvRow, seeds: int) -> str:
    text = _number(row["mean"]) + ("" if row["sd"] is None else f" ± {row['sd']:.2f}")
    return text if row["seeds"] == seeds else f"{text} ({count(row['seeds'], 'seed')})"


def _number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.2f}"
