"""The leaderboard's words and cells as plain text, for the terminal and for Markdown alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.results import metrics, schema
from harness.results.schema import BASELINE, CohortHeading, Evaluation, Results, ScoredRow, UnscoredRow
from harness.stats.chance import COIN_TOSS
from harness.stats.ranking import ALPHA
from harness.wording import count, duration

RANKING_COLUMNS = ("#", "Entry", "AUC (95% CI)", "Tied with best", "Could rank", "Δ from size (95% CI)", "Repeats")
RATE_COLUMNS = tuple(f"{metric.short_title} (95% CI)" for metric in metrics.HEADLINE_RATES)
COST_COLUMNS = ("Prepare /patient", "Train /fold", "Predict /patient", "Peak memory")
COLUMNS = (*RANKING_COLUMNS, *RATE_COLUMNS, *COST_COLUMNS)
"""The titles of the leaderboard's columns."""
EXTERNAL_PROBABILITY_METRICS = tuple(metric for metric in metrics.PROBABILITY_METRICS if metric.is_headline)
EXTERNAL_COLUMNS = (
    "Entry",
    "AUC (95% CI)",
    *RATE_COLUMNS,
    *(metric.short_title for metric in EXTERNAL_PROBABILITY_METRICS),
)
PAIR_COLUMNS = ("First", "Second", "First − second (95% CI)", "DeLong p", "Holm p")
SMALLEST_PRINTED_P = 0.001
ROUNDS_UP_TO_ALPHA = 0.0495
"""A p-value from this number up to 0.05 is significant, but with three decimals it would be printed as 0.050."""
NOTHING = metrics.NOTHING
SYNTHETIC = "Data: synthetic. These figures say nothing about real patients."
STALE = "stale: made with earlier code or settings, so run it again"
LEGEND = (
    "Rows are in the order of their AUCs. A fitted row's AUC is the mean over patient folds and their repeats, and a "
    "score's is the ordinary one over all patients. A difference is rounded last; where it is otherwise not that of "
    "the two AUCs, the notes say why. "
    "Tied: the entry could be the best (Hsu's test), which is not proof of equality. † marks a difference from "
    "tumour size with p < 0.05 after Holm's correction over all pairs; the intervals are not corrected. "
    "Sensitivity and specificity are at thresholds that were chosen on other patients. "
    "Quick rows use reduced settings, not the published ones."
)


class TextTable(NamedTuple):
    """A table whose cells are ready to print."""

    header: Sequence[str]
    rows: list[list[str]]


# The lines above the table.


def title(results: CohortHeading) -> str:
    return f"{results.benchmark} (synthetic data)" if results.synthetic else results.benchmark


def introduction(cohort: CohortHeading, patients: int, lesions: int, positives: int, folds: int) -> list[str]:
    """Three lines on a cohort: its outcome, its size, and whether its data is real."""
    size = f"{patients} patients"
    if lesions > patients:
        size += f" with {lesions} lesions"
    return [
        f"Outcome: {cohort.outcome}.",
        f"{size}, {positives} positive, in {folds} folds. {exclusions_line(cohort)}",
        SYNTHETIC if cohort.synthetic else "Data: real.",
    ]


def heading(results: Results) -> list[str]:
    """The lines that stand above a run's leaderboard."""
    lines = introduction(results, results.patients, results.lesions, results.positives, results.folds)
    lines += chance_level_lines(results.scored_rows)
    lines.append(f"Threshold: {threshold_rule(results.target_sensitivity)}.")
    if hardware := sorted({_hardware(row) for row in results.scored_rows if row.fitted}):
        lines.append(f"Hardware: {'; '.join(hardware)}.")
    if results.accepted:
        lines.append(f"Declared to be known before surgery, despite appearances: {', '.join(results.accepted)}.")
    lines += doubt_lines(results)
    if results.true_risk:
        lines.append(f"Ceiling: the true risk scores {results.true_risk} on these patients; only luck does better.")
    return lines


def evaluation_heading(results: Evaluation) -> list[str]:
    """The lines that stand above the table of `evaluate`."""
    lines = [f"Outcome: {results.outcome}."]
    if results.synthetic:
        lines.append(SYNTHETIC)
    lines.append(exclusions_line(results))
    lines += doubt_lines(results)
    for row in results.models:
        training = row.trained_on
        lines.append(f"{row.name} was trained on {training['benchmark']} ({training['patients']} patients).")
        lines += [f"Note on {row.name}: {note}." for note in (*row.notes, *_flag_notes(row.flags))]
    return lines


def chance_level_lines(rows: Sequence[schema.Performance]) -> list[str]:
    """A line that gives the AUC of random scores, or no line where that is 0.5 for every row."""
    level = max((row.chance for row in rows), default=COIN_TOSS)
    if level == COIN_TOSS:
        return []
    return [
        f"Chance: positive patients have more lesions, and a patient counts as their highest, so random scores of "
        f"lesions have an AUC of {level:.3f}. For a row that gives all of a patient's lesions one score, chance is 0.5."
    ]


def threshold_rule(sensitivity: float | None) -> str:
    """Says how thresholds were chosen, given the benchmark's target sensitivity."""
    return f"the highest with a sensitivity of at least {sensitivity:g}" if sensitivity else "the highest Youden index"


def doubt_lines(results: CohortHeading) -> list[str]:
    """A sentence for each kind of doubt about the cohort's data."""
    return [doubt.sentence() for doubt in results.doubts]


def exclusions_line(results: CohortHeading) -> str:
    """The sentence on how many patients were left out and why, such as: Excluded: 3 no label."""
    reasons = ", ".join(f"{number} {reason}" for reason, number in results.exclusions.items())
    return f"Excluded: {reasons or 'none'}."


def _hardware(row: ScoredRow) -> str:
    if row.device == "cuda":
        return f"{row.processor} (GPU), {row.backend} backend"
    return f"{row.processor} (CPU, threads a job: {row.threads}), {row.backend} backend"


# The cells of the table.


def cells(row: ScoredRow | UnscoredRow) -> list[str]:
    """A row's cell in each of the `COLUMNS`."""
    if row.status != "ok":
        first_cells = [NOTHING, row.name, row.status]
        return first_cells + [NOTHING] * (len(COLUMNS) - len(first_cells))
    return [
        str(row.rank),
        row.name,
        str(row),
        _tie_text(row),
        _possible_ranks_text(row),
        _versus_size_text(row),
        str(row.repeats),
        *rate_cells(row),
        *_cost_cells(row),
    ]


def rate_cells(row: schema.Performance) -> list[str]:
    """A row's cell in each of the columns `RATE_COLUMNS`, such as its sensitivity with the interval."""
    return [metric.text(row) for metric in metrics.HEADLINE_RATES]


def difference_text(pair: schema.Difference, mark: str = "") -> str:
    """Writes a difference with its interval, as in "+0.042 (-0.01 to +0.09)". `mark` is put before the interval."""
    return f"{pair.difference:+z.3f}{mark} ({pair.ci_low:+.2f} to {pair.ci_high:+.2f})"


def p_text(p_value: float) -> str:
    """A p-value as it is printed: "0.032", "<0.001", or with a fourth decimal just under 0.05."""
    if p_value < SMALLEST_PRINTED_P:
        return f"<{SMALLEST_PRINTED_P}"
    if ROUNDS_UP_TO_ALPHA <= p_value < ALPHA:
        return f"{p_value:.4f}"
    return f"{p_value:.3f}"


def _tie_text(row: ScoredRow) -> str:
    if row.rank == 1:
        return "best"
    return "yes" if row.tied_with_best else "no"


def _possible_ranks_text(row: ScoredRow) -> str:
    if row.rank_low == row.rank_high:
        return str(row.rank_low)
    return f"{row.rank_low}–{row.rank_high}"


def _versus_size_text(row: ScoredRow) -> str:
    if row.name == BASELINE:
        return "baseline"
    if row.versus_size is None:
        return NOTHING
    is_significant = row.versus_size.p_holm < ALPHA
    return difference_text(row.versus_size, mark="†" if is_significant else "")


def _cost_cells(row: ScoredRow) -> list[str]:
    if not row.fitted:
        return [NOTHING] * len(COST_COLUMNS)
    return [
        duration(row.prepare_seconds_per_patient),
        duration(row.train_seconds_per_fold),
        duration(row.predict_seconds_per_patient),
        f"{row.peak_memory_mb:.0f} MB",
    ]


# The notes on a row.


def notes(row: ScoredRow | UnscoredRow) -> str:
    """All that a reader should know about a row besides its numbers, on one line. It may be empty."""
    if row.status != "ok":
        return f"{row.status}: {row.reason}"
    return "; ".join([*_comparability_notes(row), *_method_notes(row), *_execution_notes(row), *_flag_notes(row.flags)])


def constant_model_notes(row: ScoredRow) -> Iterator[str]:
    """Notes on the row's models that gave every patient the same score."""
    folds = len(row.fold_aucs)
    if row.constant_folds == folds:
        yield "constant in every fold" if row.confusion else "constant in every fold, so it has no threshold or classes"
    elif row.constant_folds and row.fitted:
        yield f"constant in {row.constant_folds} of {folds} folds, which count as guesses"
    if row.constant_model:
        yield "its model for new patients is constant, and has no threshold"


def selection_notes(row: ScoredRow) -> Iterator[str]:
    """Notes on a row that is one of several versions or settings of its entry."""
    if row.tried > 1:
        yield f"one of {row.tried} versions and settings scored on these patients"
    if sweep := row.best_of:
        yield f"choosing the best of these {sweep.rows} rows is likely to have added {sweep.optimism:.3f} to its AUC"


def segmented_region(segmentation: dict[str, float | None]) -> str:
    """Names the region against which an entry's predicted masks were measured."""
    if margin_mm := segmentation["margin_mm"]:
        return f"the tumour plus {margin_mm:g} mm"
    return "the tumour"


def _comparability_notes(row: ScoredRow) -> Iterator[str]:
    """Notes on anything that makes the row's numbers less comparable with those of other rows."""
    if row.stale:
        yield STALE
    if row.reduced:
        yield "quick"
    if not row.fitted:
        yield "not fitted"
    yield from selection_notes(row)
    if row.harmonised:
        yield "ComBat"
    yield from constant_model_notes(row)
    if row.versus_size and row.versus_size.note:
        yield f"its difference from size is {row.versus_size.note}"


def _method_notes(row: ScoredRow) -> Iterator[str]:
    if row.search:
        yield f"{', '.join(row.search.values)} chosen inside each fold"
    if "mask_slices" in row.given:
        yield "was told which slices each held-out mask covers"
    if row.adapted:
        yield f"adapted: {row.adapted}"
    if row.refined_lesions:
        yield f"finer grid for {count(row.refined_lesions, 'tiny lesion')}"
    if row.segmentation:
        yield f"Dice {row.segmentation['dice_foreground']:.2f} on {segmented_region(row.segmentation)}"


def _execution_notes(row: ScoredRow) -> Iterator[str]:
    if row.gpu_memory_mb:
        yield f"{row.processor}, {row.gpu_memory_mb:.0f} MB of its memory"
    if row.resumed:
        yield "resumed, so training took longer than shown"


def _flag_notes(flags: Mapping[str, int]) -> list[str]:
    """A note for each remark that an entry made on its predictions, with the number of patients who got it."""
    return [f"{flag} ({count(patients, 'patient')})" for flag, patients in flags.items()]


# External validation.


def external_parts(external: schema.ExternalValidation) -> Iterator[str | TextTable]:
    """The paragraphs and tables of an external validation. The tests within each site are only in the report."""
    yield external_heading(external)
    yield from chance_level_lines(external.entries)
    yield TextTable(EXTERNAL_COLUMNS, [_external_cells(row) for row in external.entries])
    if external.comparisons:
        yield TextTable(PAIR_COLUMNS, [_pair_cells(pair) for pair in external.comparisons])
    if len(external.sites) > 1:
        yield _site_table(external.sites)


def external_heading(external: schema.ExternalValidation) -> str:
    """Says who the external patients are, and how often they have been used for validation."""
    text = (
        f"External validation: {external.patients} patients, {external.positives} positive, scored by models that "
        f"never saw them (DeLong intervals). In this folder and those beside it, they have been "
        f"looked at {how_often(external.looks)}, with {count(external.models_scored, 'model')} in all."
    )
    if external.looks > 1:
        text += " Report that number: a model chosen after a look is no longer validated."
    return text


def how_often(times: int) -> str:
    return "once" if times == 1 else f"{times} times"


def _external_cells(row: schema.Performance) -> list[str]:
    return [row.name, str(row), *rate_cells(row), *(metric.text(row) for metric in EXTERNAL_PROBABILITY_METRICS)]


def _pair_cells(pair: schema.Difference) -> list[str]:
    return [pair.first, pair.second, difference_text(pair), p_text(pair.p), p_text(pair.p_holm)]


def _site_table(sites: Sequence[schema.SiteResults]) -> TextTable:
    """Each entry at each site. A site at which nothing could be scored gets one empty row."""
    rows = []
    for site in sites:
        site_cells = [site.site, str(site.patients), str(site.positives)]
        rows += [site_cells + _external_cells(row) for row in site.entries]
        if not site.entries:
            rows.append(site_cells + [NOTHING] * len(EXTERNAL_COLUMNS))
    return TextTable(("Site", "Patients", "Positive", *EXTERNAL_COLUMNS), rows)
