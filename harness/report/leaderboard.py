"""The leaderboard's words and cells as plain text, for the terminal and for Markdown alike."""

from harness.console import count, duration
from harness.results import schema
from harness.results.schema import ALPHA, BASELINE, Evaluation, Heading, Results, Scored, Unscored

RANKING = ("#", "Entry", "AUC (95% CI)", "Tied with best", "Δ from size (95% CI)")
COLUMNS = (*RANKING, "Sens.", "Spec.", "Prepare /patient", "Train /fold", "Predict /patient", "Peak memory")
FROZEN_COLUMNS = ("Entry", "AUC (95% CI)", "Sens.", "Spec.", "Brier")
NOTHING = "–"
SYNTHETIC = "Data: synthetic. These figures say nothing about real patients."
STALE = "stale: made with earlier code or settings, so run it again"
LEGEND = (
    "AUC is the mean over patient folds. Tied: not distinguishable from the first row, which is not proof of "
    "equality. † marks a difference from tumour size with p < 0.05. Both are after Holm's correction over all "
    "pairs; the intervals are not corrected. Sensitivity and specificity are at a probability of 0.5. "
    "Quick rows use reduced settings, not the published ones."
)


def title(results: Heading) -> str:
    return results.benchmark + (" (synthetic data)" if results.synthetic else "")


def introduction(cohort: Heading, patients: int, lesions: int, positives: int, folds: int) -> list[str]:
    size = f"{patients} patients{f' with {lesions} lesions' * (lesions > patients)}, {positives} positive"
    data = SYNTHETIC if cohort.synthetic else "Data: real."
    return [f"Outcome: {cohort.outcome}.", f"{size}, in {folds} folds. {exclusions(cohort)}", data]


def heading(results: Results) -> list[str]:
    lines = introduction(results, results.patients, results.lesions, results.positives, results.folds)
    if hardware := sorted({_hardware(row) for row in results.scored}):
        lines.append(f"Hardware: {'; '.join(hardware)}.")
    if results.accepted:
        lines.append(f"Declared to be known before surgery, despite appearances: {', '.join(results.accepted)}.")
    lines += doubts(results)
    if ceiling := results.true_risk:
        lines.append(f"Ceiling: the true risk scores {ceiling} on these folds; only luck does better.")
    return lines


def evaluation_heading(results: Evaluation) -> list[str]:
    (row,) = results.entries
    return [
        f"Outcome: {results.outcome}.",
        external_heading(results),
        exclusions(results),
        *doubts(results),
        f"Trained on {row.trained_on['benchmark']} ({row.trained_on['patients']} patients).",
        *(f"Note: {note}." for note in (*row.notes, *_flags(row.flags))),
    ]


def doubts(results: Heading) -> list[str]:
    return [counted.sentence() for counted in results.doubts]


def exclusions(results: Heading) -> str:
    reasons = ", ".join(f"{number} {reason}" for reason, number in results.exclusions.items())
    return f"Excluded: {reasons or 'none'}."


def cells(row: Scored | Unscored) -> list[str]:
    if row.status != "ok":
        return [NOTHING, row.name, row.status, *[NOTHING] * (len(COLUMNS) - 3)]
    times = (row.prepare_seconds_per_patient, row.train_seconds_per_fold, row.predict_seconds_per_patient)
    return [
        str(row.rank),
        row.name,
        str(row),
        "best" if row.rank == 1 else "yes" if row.tied_with_best else "no",
        "baseline" if row.name == BASELINE else _difference(row.versus_size),
        f"{row.sensitivity:.2f}",
        f"{row.specificity:.2f}",
        *map(duration, times),
        f"{row.peak_memory_mb:.0f} MB",
    ]


def external_heading(external: schema.External | Evaluation) -> str:
    return (
        f"External validation: {external.patients} patients, {external.positives} positive, "
        "scored once by a model that never saw them (DeLong interval)."
    )


def frozen_cells(row: schema.Performance) -> list[str]:
    return [row.name, str(row), *(f"{value:.2f}" for value in (row.sensitivity, row.specificity, row.brier))]


def notes(row: Scored | Unscored) -> str:
    if row.status != "ok":
        return f"{row.status}: {row.reason}"
    found = [STALE] * row.stale + ["quick"] * row.reduced
    if row.adapted:
        found.append(f"adapted: {row.adapted}")
    if row.refined_lesions:
        found.append(f"finer grid for {count(row.refined_lesions, 'tiny lesion')}")
    if masks := row.segmentation:
        found.append(f"Dice {masks['dice_foreground']:.2f} on {segmented_region(masks)}")
    if row.resumed:
        found.append("resumed, so training took longer than shown")
    return "; ".join([*found, *_flags(row.flags)])


def segmented_region(segmentation: dict[str, float | None]) -> str:
    return "the tumour" + (f" plus {segmentation['margin_mm']:g} mm" if segmentation["margin_mm"] else "")


def _flags(flags: dict[str, int]) -> list[str]:
    return [f"{flag} ({count(number, 'patient')})" for flag, number in flags.items()]


def _difference(versus: schema.Difference | None) -> str:
    if versus is None:
        return NOTHING
    mark = "†" if versus.p_holm < ALPHA else ""
    return f"{versus.difference:+.3f}{mark} ({versus.ci_low:+.2f} to {versus.ci_high:+.2f})"


def _hardware(row: Scored) -> str:
    if row.device == "cuda":
        return f"{row.processor} (GPU), {row.backend} backend"
    return f"{row.processor} (CPU, threads a job: {row.threads}), {row.backend} backend"
