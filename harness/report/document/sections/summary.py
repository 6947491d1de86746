"""In plain words, what this cohort can and cannot show. The sentences are in `templates/summary.jinja`."""

from collections.abc import Iterator
from math import sqrt
from statistics import median
from typing import NamedTuple

from harness.names import LESION_COUNT_ROW
from harness.report import leaderboard
from harness.report.document.blocks import Block
from harness.report.document.sections import differences, robustness
from harness.report.document.templating import Prose
from harness.results.folder import StoredRun
from harness.results.metrics import HEADLINE_RATES
from harness.results.schema import Difference, Performance, Results, ScoredRow
from harness.stats.auc import POWER, detectable_difference
from harness.stats.chance import COIN_TOSS
from harness.stats.ranking import ALPHA

PROSE = Prose("summary.jinja")
SMALL_CLASS_PATIENTS = 100
"""The summary warns if a class has fewer than this many patients."""


class _Rival(NamedTuple):
    """The comparison of the best model with one rival: tumour size, or a score that is not fitted."""

    name: str
    differs: bool
    """Whether the difference is significant after Holm's correction."""
    is_beaten: bool
    """Whether the difference is in favour of the best model, significant or not."""
    difference: str
    holm_p: str
    note: str | None


def answers(run: StoredRun) -> dict[str, str]:
    """Answers the questions on the best model, for the box at the top of the page. It is empty if no row is fitted."""
    best = next((row for row in run.rows if row.fitted), None)
    if best is None:
        return {}
    tied_rows = sum(row.tied_with_best for row in run.rows if row is not best)
    return {
        "Which model?": PROSE.text("which_model", best=best, rows_scored=run.scored_count, tied_rows=tied_rows),
        "How good is it?": _how_good(run, best),
        "Is it better than tumour size and the radiologist?": against_size_and_scores(run, best),
        "What should you doubt?": _what_to_doubt(run, best),
    }


def blocks(run: StoredRun) -> Iterator[Block]:
    if run.rows:
        yield [*hidden_rows_note(run), *_findings(run), power_text(run), *_limits(run)]
    else:
        yield "No entry was scored, so this report describes the cohort only."


def rate_texts(row: Performance) -> dict[str, str]:
    """Writes the row's headline rates with their intervals, by their key."""
    return {metric.key: metric.text(row) for metric in HEADLINE_RATES}


def against_size_and_scores(run: StoredRun, best: ScoredRow) -> str:
    """Says whether the best model is better than tumour size, and than each score that is not fitted."""
    score_names = [row.name for row in run.rows if not row.fitted]
    pairs_by_rival = {}
    if best.versus_size:
        pairs_by_rival["tumour size"] = best.versus_size
    for pair in differences.differences_from(run, best.name):
        if pair.first in score_names:
            pairs_by_rival[pair.first] = pair.reversed()
    return PROSE.text(
        "against_size_and_scores",
        best=best,
        is_tumour_size=best.name == run.baseline,
        has_hidden_rows=run.scored_count > len(run.rows),
        rivals=[_rival(name, pair) for name, pair in pairs_by_rival.items()],
        has_reader_or_published_score=any(run.stored_name(name) != str(LESION_COUNT_ROW) for name in score_names),
    )


def hidden_rows_note(run: StoredRun) -> list[str]:
    """Gives a paragraph if the report shows only some of the rows that were scored, and otherwise none."""
    return PROSE.paragraphs("hidden_rows", rows_scored=run.scored_count, rows_shown=len(run.rows))


def power_text(run: StoredRun) -> str:
    """Says how small a difference between two AUCs this cohort could detect."""
    pair_errors = [pair.se for pair in run.results.comparisons]
    # With only one row, assume a second one that is independent of it and has the same standard error.
    standard_error = median(pair_errors) if pair_errors else sqrt(2) * run.rows[0].se
    return PROSE.text(
        "power",
        detectable=detectable_difference(standard_error, ALPHA),
        power=POWER,
        alpha=ALPHA,
        is_from_pairs=bool(pair_errors),
        pairs=run.pair_count,
        detectable_after_correction=detectable_difference(standard_error, ALPHA / max(run.pair_count, 1)),
    )


def _rival(name: str, best_minus_rival: Difference) -> _Rival:
    return _Rival(
        name=name,
        differs=best_minus_rival.p_holm < ALPHA,
        is_beaten=best_minus_rival.difference > 0,
        difference=leaderboard.difference_text(best_minus_rival),
        holm_p=leaderboard.p_text(best_minus_rival.p_holm),
        note=best_minus_rival.note,
    )


def _how_good(run: StoredRun, best: ScoredRow) -> str:
    external_rows = run.results.external.entries if run.results.external else []
    return PROSE.text(
        "how_good",
        best=best,
        rates=rate_texts(best),
        has_raised_chance=best.chance > COIN_TOSS,
        external_row=next((row for row in external_rows if row.name == best.name), None),
    )


def _what_to_doubt(run: StoredRun, best: ScoredRow) -> str:
    return PROSE.text(
        "what_to_doubt",
        best=best,
        results=run.results,
        rows_scored=run.scored_count,
        how_chosen=list(leaderboard.selection_notes(best)),
        small_class=_small_class_size(run.results),
        site_remains=robustness.site_remains(run),
    )


def _small_class_size(results: Results) -> int | None:
    """Counts the patients of the smaller class. None if they are enough to need no warning."""
    patients = results.smaller_class_size
    return patients if patients < SMALL_CLASS_PATIENTS else None


def _findings(run: StoredRun) -> list[str]:
    best, *others = run.rows
    return PROSE.paragraphs(
        "findings",
        best=best,
        has_other_rows=bool(others),
        rows_scored=run.scored_count,
        tied=[row.name for row in others if row.tied_with_best],
        above_chance=[row.name for row in run.rows if row.above_chance],
        baseline=run.baseline,
        is_baseline_scored=any(row.name == run.baseline or row.versus_size for row in run.rows),
        above_size=[row.name for row in run.rows if _beats_tumour_size(row)],
    )


def _beats_tumour_size(row: ScoredRow) -> bool:
    pair = row.versus_size
    return pair is not None and pair.difference > 0 and pair.p_holm < ALPHA


def _limits(run: StoredRun) -> list[str]:
    most_repeats = max(row.repeats for row in run.rows)
    return PROSE.paragraphs(
        "limits",
        small_class=_small_class_size(run.results),
        external=run.results.external,
        stale=[row.name for row in run.rows if row.stale],
        reduced=[row.name for row in run.rows if row.reduced],
        adapted=[row.name for row in run.rows if row.adapted],
        with_fewer_repeats=[row.name for row in run.rows if row.repeats < most_repeats],
    )
