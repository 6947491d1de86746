"""A comparison over cohorts as plain text, for the terminal and for Markdown alike."""

from collections.abc import Iterator

from harness.report.leaderboard import NOTHING, Table
from harness.results.comparison import Compared, Comparison

COLUMNS = ("Entry", "Cohorts", "Mean AUC", "Mean rank", "Wins", "Δ from best (95% CI)", "Tied with best")
LEGEND = (
    "Each cohort counts once, whatever its size. The interval is the paired t interval over cohorts. Tied: the entry "
    "could be the best on cohorts like these, after Bonferroni's correction. The intervals are not corrected."
)


def title(results: Comparison) -> str:
    return f"Ranking over {len(results.cohorts)} cohorts" + " (with synthetic data)" * results.synthetic


def parts(results: Comparison) -> Iterator[str | Table]:
    yield COLUMNS, [_cells(entry, is_best=entry is results.entries[0]) for entry in results.entries]
    yield LEGEND
    yield from results.notes
    names, rows = [entry.name for entry in results.entries if entry.mean_rank], []
    for cohort in results.cohorts:
        aucs = (f"{cohort.aucs[name]:.3f}" for name in names)
        rows.append([cohort.name + " (synthetic)" * cohort.synthetic, cohort.outcome, str(cohort.patients), *aucs])
    yield ("Cohort", "Outcome", "Patients", *names), rows


def difference_text(entry: Compared) -> str:
    interval = "" if entry.ci_low is None else f" ({entry.ci_low:+.3f} to {entry.ci_high:+.3f})"
    return f"{entry.difference_from_best:+z.3f}{interval}"


def _cells(entry: Compared, *, is_best: bool) -> list[str]:
    opening = [entry.name, str(entry.cohorts), f"{entry.mean_auc:.3f}"]
    if entry.mean_rank is None:
        return [*opening, NOTHING, NOTHING, difference_text(entry), "not ranked"]
    verdict = [NOTHING, "best"] if is_best else [difference_text(entry), "yes" if entry.tied_with_best else "no"]
    return [*opening, f"{entry.mean_rank:.2f}", f"{entry.wins:.3g}", *verdict]
