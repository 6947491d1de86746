"""Paired differences between entries."""

from collections.abc import Iterable, Iterator, Sequence

from matplotlib.figure import Figure

from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.document.sections.discrimination import TIES
from harness.report.leaderboard import difference_text, p_text
from harness.results.folder import StoredRun
from harness.results.schema import Difference
from harness.stats.ranking import ALPHA
from harness.wording import count

HEADER = ("First", "Second", "First − second", "CI low", "CI high", "p", "Holm p")
P_FORMATS = {"p": p_text, "Holm p": p_text}


def blocks(run: StoredRun) -> Iterator[Block]:
    if not (pairs := run.results.comparisons):
        return
    yield (
        "Differences are taken within each fold, on the same patients, in the repeats that both entries have. Two "
        "scores that are not fitted are compared by DeLong's ordinary test. The "
        f"p-values are adjusted by Holm's method over {count(run.pairs, 'pair')}; the intervals are not, so one may "
        f"exclude 0 while its p is above {ALPHA}."
    )
    if size := against(run, run.baseline):
        marks = f"● not distinguishable;  ○ Holm p < {ALPHA}", [pair.p_holm >= ALPHA for pair in size]
        remarks = [f"{difference_text(pair)}, Holm p {p_text(pair.p_holm)}" for pair in size]
        caption = "Each entry against tumour size." + why_not_plain(size)
        yield Chart("difference_from_size", caption, _forest(size, *marks, remarks))
    if (best := run.rows[0].name) != run.baseline:
        first, tied = against(run, best), [row.tied_with_best for row in run.rows[1:]]
        figure = _forest(first, TIES, tied, [*map(difference_text, first)])
        yield Chart(
            "difference_from_best", "Each entry against the first of those shown." + why_not_plain(first), figure
        )
    rows = [[*cells(pair), pair.repeats, pair.note] for pair in pairs]
    caption = "Every pair. A note says why a difference is not the first AUC minus the second, apart from rounding."
    yield TableBlock("differences", caption, [*HEADER, "Repeats", "Note"], rows, P_FORMATS, folded=len(rows) > 10)


def why_not_plain(pairs: Iterable[Difference]) -> str:
    """What a caption adds where a difference is not that of the two printed AUCs."""
    names_by_note: dict[str, list[str]] = {}
    for pair in pairs:
        if pair.note:
            names_by_note.setdefault(pair.note, []).append(pair.first)
    return "".join(f" For {', '.join(names)}, the difference is {note}." for note, names in names_by_note.items())


def cells(pair: Difference) -> list[object]:
    return [pair.first, pair.second, pair.difference, pair.ci_low, pair.ci_high, pair.p, pair.p_holm]


def against(run: StoredRun, reference: str) -> list[Difference]:
    pairs = (pair for own in run.results.comparisons for pair in (own, own.reversed()))
    found = {pair.first: pair for pair in pairs if pair.second == reference}
    return [found[row.name] for row in run.rows if row.name in found]


def _forest(pairs: Sequence[Difference], title: str, filled: Sequence[bool], remarks: Sequence[str]) -> Figure:
    intervals = [charts.Interval(p.difference, p.ci_low, p.ci_high, own) for p, own in zip(pairs, filled, strict=True)]
    x = f"AUC minus that of {charts.label(pairs[0].second, 30, 1)} (95% CI)"
    return charts.forest([pair.first for pair in pairs], [(title, intervals)], x, 0, remarks)
