"""Paired differences between the AUCs of two entries."""

from collections.abc import Iterable, Iterator, Sequence

from matplotlib.figure import Figure

from harness.report.document import charts, forest
from harness.report.document.blocks import MOST_UNFOLDED_ROWS, Block, Chart, TableBlock
from harness.report.leaderboard import difference_text, p_text
from harness.results.differences import differences_from_row
from harness.results.folder import StoredRun
from harness.results.schema import Difference
from harness.stats.ranking import ALPHA
from harness.wording import count

PAIR_HEADER = ("First", "Second", "First − second", "CI low", "CI high", "p", "Holm p")
PAIR_FORMATS = {"p": p_text, "Holm p": p_text}


def blocks(run: StoredRun) -> Iterator[Block]:
    pairs = run.results.comparisons
    if not pairs:
        return
    yield (
        "Differences are taken within each fold, on the same patients, in the repeats that both entries have. Two "
        "scores that are not fitted are compared by DeLong's ordinary test. The "
        f"p-values are adjusted by Holm's method over {count(run.pair_count, 'pair')}; the intervals are not, "
        f"so one may exclude 0 while its p is above {ALPHA}."
    )
    if pairs_with_size := differences_from(run, run.baseline):
        yield _against_size_chart(pairs_with_size)
    if run.rows[0].name != run.baseline:
        yield _against_best_chart(run)
    yield TableBlock(
        "differences",
        "Every pair. A note says why a difference is not the first AUC minus the second, apart from rounding.",
        [*PAIR_HEADER, "Repeats", "Note"],
        [[*pair_cells(pair), pair.repeats, pair.note] for pair in pairs],
        PAIR_FORMATS,
        folded=len(pairs) > MOST_UNFOLDED_ROWS,
    )


def differences_from(run: StoredRun, reference: str) -> list[Difference]:
    """Gives each other row's AUC minus that of the row `reference`, in the order of the rows."""
    pairs_by_row = differences_from_row(run.results.comparisons, reference)
    return [pairs_by_row[row.name] for row in run.rows if row.name in pairs_by_row]


def pair_cells(pair: Difference) -> list[object]:
    """Gives the cells under `PAIR_HEADER`."""
    return [pair.first, pair.second, pair.difference, pair.ci_low, pair.ci_high, pair.p, pair.p_holm]


def caption_notes(pairs: Iterable[Difference]) -> str:
    """Gives the sentences for a caption that explain why some differences are not one printed AUC minus the other."""
    names_by_note: dict[str, list[str]] = {}
    for pair in pairs:
        if pair.note:
            names_by_note.setdefault(pair.note, []).append(pair.first)
    return "".join(f" For {', '.join(names)}, the difference is {note}." for note, names in names_by_note.items())


def _against_size_chart(pairs: Sequence[Difference]) -> Chart:
    figure = _draw(
        pairs,
        legend=f"● not distinguishable;  ○ Holm p < {ALPHA}",
        filled_dots=[pair.p_holm >= ALPHA for pair in pairs],
        remarks=[f"{difference_text(pair)}, Holm p {p_text(pair.p_holm)}" for pair in pairs],
    )
    return Chart("difference_from_size", "Each entry against tumour size." + caption_notes(pairs), figure)


def _against_best_chart(run: StoredRun) -> Chart:
    best, *others = run.rows
    pairs = differences_from(run, best.name)
    figure = _draw(
        pairs,
        legend=forest.TIES_LEGEND,
        filled_dots=[row.tied_with_best for row in others],
        remarks=[difference_text(pair) for pair in pairs],
    )
    return Chart("difference_from_best", "Each entry against the first of those shown." + caption_notes(pairs), figure)


def _draw(pairs: Sequence[Difference], legend: str, filled_dots: Sequence[bool], remarks: Sequence[str]) -> Figure:
    """Draws a forest plot of pairs that all have the same second entry."""
    intervals = [
        forest.Interval(pair.difference, pair.ci_low, pair.ci_high, filled)
        for pair, filled in zip(pairs, filled_dots, strict=True)
    ]
    names = [pair.first for pair in pairs]
    x_label = f"AUC minus that of {charts.wrap_label(pairs[0].second, width=30, lines=1)} (95% CI)"
    return forest.forest_plot(names, [forest.ForestPanel(legend, intervals)], x_label, reference=0, remarks=remarks)
