"""The leaderboard's words and cells as plain text, for the terminal and for Markdown alike."""

from collections.abc import Iterator, Sequence

from harness.results import schema
from harness.results.schema import BASELINE, Evaluation, Heading, Results, ScoredRow, UnscoredRow
from harness.stats.chance import COIN_TOSS
from harness.stats.ranking import ALPHA
from harness.wording import count, duration

RANKING = ("#", "Entry", "AUC (95% CI)", "Tied with best", "Could rank", "Δ from size (95% CI)", "Repeats")
RATES = ("Sens. (95% CI)", "Spec. (95% CI)")
COLUMNS = (*RANKING, *RATES, "Prepare /patient", "Train /fold", "Predict /patient", "Peak memory")
FROZEN_COLUMNS = ("Entry", "AUC (95% CI)", *RATES, "Brier")
PAIR_COLUMNS = ("First", "Second", "First − second (95% CI)", "DeLong p", "Holm p")
NOTHING = "–"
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
TextTable = tuple[Sequence[str], list[list[str]]]
"""A header and its rows."""


def title(results: Heading) -> str:
    return results.benchmark + (" (synthetic data)" if results.synthetic else "")


def introduction(cohort: Heading, patients: int, lesions: int, positives: int, folds: int) -> list[str]:
    size = f"{patients} patients{f' with {lesions} lesions' * (lesions > patients)}, {positives} positive"
    data = SYNTHETIC if cohort.synthetic else "Data: real."
    return [f"Outcome: {cohort.outcome}.", f"{size}, in {folds} folds. {exclusions(cohort)}", data]


def heading(results: Results) -> list[str]:
    lines = introduction(results, results.patients, results.lesions, results.positives, results.folds)
    lines += chance_of_noise(results.scored)
    lines.append(f"Threshold: {threshold_rule(results.target_sensitivity)}.")
    if hardware := sorted({_hardware(row) for row in results.scored if row.fitted}):
        lines.append(f"Hardware: {'; '.join(hardware)}.")
    if results.accepted:
        lines.append(f"Declared to be known before surgery, despite appearances: {', '.join(results.accepted)}.")
    lines += doubts(results)
    if ceiling := results.true_risk:
        lines.append(f"Ceiling: the true risk scores {ceiling} on these patients; only luck does better.")
    return lines


def evaluation_heading(results: Evaluation) -> list[str]:
    lines = [f"Outcome: {results.outcome}.", *[SYNTHETIC] * results.synthetic, exclusions(results), *doubts(results)]
    for row in results.models:
        lines.append("{} was trained on {benchmark} ({patients} patients).".format(row.name, **row.trained_on))
        lines += (f"Note on {row.name}: {note}." for note in (*row.notes, *_flags(row.flags)))
    return lines


def chance_of_noise(rows: Sequence[schema.Performance]) -> list[str]:
    """Nothing where chance is 0.5 for every row."""
    level = max((row.chance for row in rows), default=COIN_TOSS)
    if level == COIN_TOSS:
        return []
    return [
        f"Chance: positive patients have more lesions, and a patient counts as their highest, so random scores of "
        f"lesions have an AUC of {level:.3f}. For a row that gives all of a patient's lesions one score, chance is 0.5."
    ]


def threshold_rule(sensitivity: float | None) -> str:
    return f"the highest with a sensitivity of at least {sensitivity:g}" if sensitivity else "the highest Youden index"


def doubts(results: Heading) -> list[str]:
    return [counted.sentence() for counted in results.doubts]


def exclusions(results: Heading) -> str:
    reasons = ", ".join(f"{number} {reason}" for reason, number in results.exclusions.items())
    return f"Excluded: {reasons or 'none'}."


def cells(row: ScoredRow | UnscoredRow) -> list[str]:
    if row.status != "ok":
        return [NOTHING, row.name, row.status, *[NOTHING] * (len(COLUMNS) - 3)]
    times = (row.prepare_seconds_per_patient, row.train_seconds_per_fold, row.predict_seconds_per_patient)
    costs = [*map(duration, times), f"{row.peak_memory_mb:.0f} MB"]
    return [
        str(row.rank),
        row.name,
        str(row),
        "best" if row.rank == 1 else "yes" if row.tied_with_best else "no",
        "–".join(map(str, sorted({row.rank_low, row.rank_high}))),
        "baseline" if row.name == BASELINE else _versus_size(row.versus_size),
        str(row.repeats),
        *rates(row),
        *(costs if row.fitted else [NOTHING] * len(costs)),
    ]


def external_heading(external: schema.External) -> str:
    text = (
        f"External validation: {external.patients} patients, {external.positives} positive, scored by models that "
        f"never saw them (DeLong intervals). In this folder and those beside it, they have been "
        f"looked at {how_often(external.looks)}, with {count(external.models_scored, 'model')} in all."
    )
    return text + " Report that number: a model chosen after a look is no longer validated." * (external.looks > 1)


def external_parts(external: schema.External) -> Iterator[str | TextTable]:
    """Paragraphs and tables. Each site's own tests are in the report."""
    yield external_heading(external)
    yield from chance_of_noise(external.entries)
    yield FROZEN_COLUMNS, [*map(_frozen_cells, external.entries)]
    if pairs := external.comparisons:
        yield (
            PAIR_COLUMNS,
            [[own.first, own.second, difference_text(own), p_text(own.p), p_text(own.p_holm)] for own in pairs],
        )
    if len(external.sites) > 1:
        rows: list[list[str]] = []
        for site in external.sites:
            own = [*map(_frozen_cells, site.entries)] or [[NOTHING] * len(FROZEN_COLUMNS)]
            rows += ([site.site, str(site.patients), str(site.positives), *cells] for cells in own)
        yield ("Site", "Patients", "Positive", *FROZEN_COLUMNS), rows


def how_often(times: int) -> str:
    return "once" if times == 1 else f"{times} times"


def p_text(p: float) -> str:
    # A third decimal would round 0.0496 up to the very limit that it is under.
    return "<0.001" if p < 0.001 else f"{p:.4f}" if 0.0495 <= p < 0.05 else f"{p:.3f}"


def notes(row: ScoredRow | UnscoredRow) -> str:
    if row.status != "ok":
        return f"{row.status}: {row.reason}"
    found = [STALE] * row.stale + ["quick"] * row.reduced + ["not fitted"] * (not row.fitted)
    found += [*choosing(row), *["ComBat"] * row.harmonised]
    found += constancy(row)
    if row.versus_size and row.versus_size.note:
        found.append(f"its difference from size is {row.versus_size.note}")
    if row.search:
        found.append(f"{', '.join(row.search.values)} chosen inside each fold")
    found += ["was told which slices each held-out mask covers"] * ("mask_slices" in row.given)
    if row.adapted:
        found.append(f"adapted: {row.adapted}")
    if row.refined_lesions:
        found.append(f"finer grid for {count(row.refined_lesions, 'tiny lesion')}")
    if masks := row.segmentation:
        found.append(f"Dice {masks['dice_foreground']:.2f} on {segmented_region(masks)}")
    if row.gpu_memory_mb:
        found.append(f"{row.processor}, {row.gpu_memory_mb:.0f} MB of its memory")
    if row.resumed:
        found.append("resumed, so training took longer than shown")
    return "; ".join([*found, *_flags(row.flags)])


def constancy(row: ScoredRow) -> Iterator[str]:
    if row.constant_folds == len(row.fold_aucs):
        yield "constant in every fold" if row.confusion else "constant in every fold, so it has no threshold or classes"
    elif row.constant_folds and row.fitted:
        yield f"constant in {row.constant_folds} of {len(row.fold_aucs)} folds, which count as guesses"
    if row.constant_model:
        yield "its model for new patients is constant, and has no threshold"


def choosing(row: ScoredRow) -> Iterator[str]:
    if row.tried > 1:
        yield f"one of {row.tried} versions and settings scored on these patients"
    if sweep := row.best_of:
        yield f"choosing the best of these {sweep.rows} rows is likely to have added {sweep.optimism:.3f} to its AUC"


def segmented_region(segmentation: dict[str, float | None]) -> str:
    return "the tumour" + (f" plus {segmentation['margin_mm']:g} mm" if segmentation["margin_mm"] else "")


def _flags(flags: dict[str, int]) -> list[str]:
    return [f"{flag} ({count(number, 'patient')})" for flag, number in flags.items()]


def _frozen_cells(row: schema.Performance) -> list[str]:
    return [row.name, str(row), *rates(row), NOTHING if row.brier is None else f"{row.brier:.2f}"]


def rates(row: schema.Performance) -> list[str]:
    return [rate_text(row, name) for name in ("sensitivity", "specificity")]


def rate_text(row: schema.Performance, name: str) -> str:
    return (
        "{:.2f} ({:.2f}–{:.2f})".format(getattr(row, name), *row.intervals[name]) if name in row.intervals else NOTHING
    )


def _versus_size(versus: schema.Difference | None) -> str:
    return difference_text(versus, "†" * (versus.p_holm < ALPHA)) if versus else NOTHING


def difference_text(pair: schema.Difference, mark: str = "") -> str:
    return f"{pair.difference:+z.3f}{mark} ({pair.ci_low:+.2f} to {pair.ci_high:+.2f})"


def _hardware(row: ScoredRow) -> str:
    if row.device == "cuda":
        return f"{row.processor} (GPU), {row.backend} backend"
    return f"{row.processor} (CPU, threads a job: {row.threads}), {row.backend} backend"
