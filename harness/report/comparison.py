"""A comparison over cohorts as plain text, for the terminal and for Markdown alike."""

from collections.abc import Iterator, Sequence

from harness.report.leaderboard import NOTHING, TextTable
from harness.results.comparison import ComparedEntry, Comparison
from harness.stats.over_cohorts import COHORTS_FOR_AN_INTERVAL, NEARLY_ALL
from harness.wording import count

OPENING_COLUMNS = ("Entry", "Cohorts", "Mean AUC")
RANK_COLUMNS = ("Mean rank", "Wins")
VERDICT_COLUMNS = ("Δ from first (95% CI)", "Upper bound (against)", "Tied with best")
ORDER_LEGEND = (
    "Each cohort counts once, whatever its size. Two entries are compared on the cohorts that both have. The one that "
    f"wins at least {NEARLY_ALL:.0%} of those is ahead, and otherwise the one with the higher mean AUC there."
)
VERDICT_LEGEND = (
    "The interval is the paired t interval over cohorts, and is not corrected. The verdict uses the upper bound: the "
    "most by which the entry could lead the rival that is named, after Bonferroni's correction. Where the bound is "
    "below 0, that rival is better. Otherwise the entry is tied: it could be the best on cohorts like these."
)
TOO_FEW_COHORTS_LEGEND = (
    f"No two entries share {COHORTS_FOR_AN_INTERVAL} cohorts, so there is no interval and no verdict. The order may "
    "well change with more cohorts."
)
VERDICT_WORDS = {True: "yes", False: "no", None: "no verdict"}
"""By whether an entry is tied with the best."""
NO_BEST = "No entry is called the best, since none is ahead of every other on enough shared cohorts."
UNRANKED = "These entries have too few cohorts for a rank or an interval:"


def title(comparison: Comparison) -> str:
    text = f"Ranking over {len(comparison.cohorts)} cohorts"
    return f"{text} (with synthetic data)" if comparison.synthetic else text


def parts(comparison: Comparison) -> Iterator[str | TextTable]:
    """The paragraphs and tables of a comparison, in the order in which they are shown."""
    ranked = [entry for entry in comparison.entries if entry.mean_rank is not None]
    unranked = [entry for entry in comparison.entries if entry.mean_rank is None]
    if any(entry.bound is not None for entry in ranked):
        rows = [[*_ranked_cells(entry, comparison), *_verdict_cells(entry, comparison)] for entry in ranked]
        yield TextTable((*OPENING_COLUMNS, *RANK_COLUMNS, *VERDICT_COLUMNS), rows)
        yield f"{ORDER_LEGEND} {VERDICT_LEGEND}"
        if comparison.best is None:
            yield NO_BEST
    else:
        rows = [_ranked_cells(entry, comparison) for entry in ranked]
        yield TextTable((*OPENING_COLUMNS, *RANK_COLUMNS, "Δ from first"), rows)
        yield f"{ORDER_LEGEND} {TOO_FEW_COHORTS_LEGEND}"
    if unranked:
        yield UNRANKED
        rows = [[*_opening_cells(entry), difference_text(entry)] for entry in unranked]
        yield TextTable((*OPENING_COLUMNS, "Δ from first"), rows)
    yield from comparison.notes
    yield _cohort_table(comparison, [entry.name for entry in ranked])


def difference_text(entry: ComparedEntry) -> str:
    """An entry's difference from the first, with its interval or else with the number of cohorts behind it."""
    if entry.difference_from_best is None:
        return "no shared cohort"
    if entry.ci_low is None:
        return f"{entry.difference_from_best:+z.3f} on {count(entry.shared_cohorts, 'cohort')}"
    return f"{entry.difference_from_best:+z.3f} ({entry.ci_low:+.3f} to {entry.ci_high:+.3f})"


def _opening_cells(entry: ComparedEntry) -> list[str]:
    return [entry.name, str(entry.cohorts), f"{entry.mean_auc:.3f}"]


def _ranked_cells(entry: ComparedEntry, comparison: Comparison) -> list[str]:
    """A ranked entry's cells, up to its difference from the first."""
    is_first = entry is comparison.entries[0]
    difference = NOTHING if is_first else difference_text(entry)
    return [*_opening_cells(entry), f"{entry.mean_rank:.2f}", f"{entry.wins:.3g}", difference]


def _verdict_cells(entry: ComparedEntry, comparison: Comparison) -> list[str]:
    verdict = "best" if entry.name == comparison.best else VERDICT_WORDS[entry.tied_with_best]
    return [f"{entry.bound:+.3f} ({entry.bound_against})", verdict]


def _cohort_table(comparison: Comparison, entries: Sequence[str]) -> TextTable:
    """The AUC of each of these entries on each cohort."""
    rows = []
    for cohort in comparison.cohorts:
        cohort_name = f"{cohort.name} (synthetic)" if cohort.synthetic else cohort.name
        aucs = [f"{cohort.aucs[entry]:.3f}" if entry in cohort.aucs else NOTHING for entry in entries]
        rows.append([cohort_name, cohort.outcome, str(cohort.patients), *aucs])
    return TextTable(("Cohort", "Outcome", "Patients", *entries), rows)
