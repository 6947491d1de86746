"""The leaderboard's words and cells as plain text, for the terminal and for Markdown alike."""

from collections.abc import Mapping
from typing import Any

from harness.console import count, duration
from harness.doubts import DoubtCount
from harness.report.results import ALPHA, BASELINE

Results = Mapping[str, Any]
Row = Mapping[str, Any]

COLUMNS = (
    "#",
    "Entry",
    "AUC (95% CI)",
    "Tied with best",
    "Δ from size (95% CI)",
    "Sens.",
    "Spec.",
    "Prepare /patient",
    "Train /fold",
    "Predict /patient",
    "Peak memory",
)
FROZEN_COLUMNS = ("Entry", "AUC (95% CI)", "Sens.", "Spec.", "Brier")
NOTHING = "–"
STALE = "stale: made with earlier code or settings, so run it again"
LEGEND = (
    "AUC is the mean over patient folds. Tied: not distinguishable from the first row, which is not proof of "
    "equality. † marks a difference from tumour size with p < 0.05. Both are after Holm's correction over all "
    "pairs; the intervals are not corrected. Sensitivity and specificity are at a probability of 0.5. "
    "Quick rows use reduced settings, not the published ones."
)


def title(results: Results) -> str:
    return results["benchmark"] + (" (synthetic data)" if results["synthetic"] else "")


def heading(results: Results) -> list[str]:
    lesions = f" with {results['lesions']} lesions" if results["lesions"] > results["patients"] else ""
    lines = [
        f"Outcome: {results['outcome']}.",
        f"{results['patients']} patients{lesions}, {results['positives']} positive, in {results['folds']} folds. "
        + exclusions(results),
        "Data: synthetic. These figures say nothing about real patients." if results["synthetic"] else "Data: real.",
    ]
    if hardware := sorted({_hardware(row) for row in results["entries"] if row["status"] == "ok"}):
        lines.append(f"Hardware: {'; '.join(hardware)}.")
    if results["accepted"]:
        lines.append(f"Declared to be known before surgery, despite appearances: {', '.join(results['accepted'])}.")
    lines += doubts(results)
    if ceiling := results["true_risk"]:
        lines.append(f"Ceiling: the true risk scores {auc_text(ceiling)} on these folds; only luck does better.")
    return lines


def doubts(results: Results) -> list[str]:
    return [DoubtCount(**counted).sentence() for counted in results["doubts"]]


def exclusions(results: Results) -> str:
    reasons = ", ".join(f"{number} {reason}" for reason, number in results["exclusions"].items())
    return f"Excluded: {reasons or 'none'}."


def cells(row: Row) -> list[str]:
    if row["status"] != "ok":
        return [NOTHING, row["name"], row["status"], *[NOTHING] * (len(COLUMNS) - 3)]
    times = ("prepare_seconds_per_patient", "train_seconds_per_fold", "predict_seconds_per_patient")
    return [
        str(row["rank"]),
        row["name"],
        auc_text(row),
        "best" if row["rank"] == 1 else "yes" if row["tied_with_best"] else "no",
        "baseline" if row["name"] == BASELINE else _difference(row["versus_size"]),
        f"{row['sensitivity']:.2f}",
        f"{row['specificity']:.2f}",
        *(duration(row[key]) for key in times),
        f"{row['peak_memory_mb']:.0f} MB",
    ]


def external_heading(external: Results) -> str:
    return (
        f"External validation: {external['patients']} patients, {external['positives']} positive, "
        "scored once by a model that never saw them (DeLong interval)."
    )


def frozen_cells(row: Row) -> list[str]:
    return [row["name"], auc_text(row), *(f"{row[key]:.2f}" for key in ("sensitivity", "specificity", "brier"))]


def notes(row: Row) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['reason']}"
    found = [STALE] * row["stale"] + ["quick"] * row["reduced"]
    if row["adapted"]:
        found.append(f"adapted: {row['adapted']}")
    if row["refined_lesions"]:
        found.append(f"finer grid for {count(row['refined_lesions'], 'tiny lesion')}")
    if masks := row["segmentation"]:
        found.append(f"Dice {masks['dice_foreground']:.2f} on {segmented_region(masks)}")
    if row["resumed"]:
        found.append("resumed, so training took longer than shown")
    return "; ".join([*found, *(f"{flag} ({count(n, 'patient')})" for flag, n in row["flags"].items())])


def segmented_region(segmentation: Row) -> str:
    return "the tumour" + (f" plus {segmentation['margin_mm']:g} mm" if segmentation["margin_mm"] else "")


def auc_text(estimate: Row) -> str:
    return f"{estimate['auc']:.3f} ({estimate['ci_low']:.2f}–{estimate['ci_high']:.2f})"


def _difference(versus: Row | None) -> str:
    if versus is None:
        return NOTHING
    mark = "†" if versus["p_holm"] < ALPHA else ""
    return f"{versus['difference']:+.3f}{mark} ({versus['ci_low']:+.2f} to {versus['ci_high']:+.2f})"


def _hardware(row: Row) -> str:
    if row["device"] == "cuda":
        return f"{row['processor']} (GPU), {row['backend']} backend"
    return f"{row['processor']} (CPU, threads a job: {row['threads']}), {row['backend']} backend"
