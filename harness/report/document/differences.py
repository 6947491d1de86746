"""Paired differences between entries."""

from collections.abc import Iterator

from harness.console import count
from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, Table, p_text
from harness.results.folder import Run
from harness.results.schema import ALPHA, BASELINE


def blocks(run: Run) -> Iterator[Block]:
    if not (pairs := run.results.comparisons):
        return
    yield (
        "Differences are taken within each fold, on the same patients. The p-values are adjusted by Holm's method "
        f"over {count(len(pairs), 'pair')}; the intervals are not, so one may exclude 0 while its p is above {ALPHA}."
    )
    if any(row.name == BASELINE for row in run.rows):
        yield _against(run, BASELINE, "difference_from_size", "Each entry against tumour size.")
    if (best := run.rows[0].name) != BASELINE:
        yield _against(run, best, "difference_from_best", "Each entry against the one with the highest AUC.")
    header = ["First", "Second", "First − second", "CI low", "CI high", "p", "Holm p"]
    rows = [list(dict(pair).values()) for pair in pairs]
    yield Table("differences", "Every pair.", header, rows, {"p": p_text, "Holm p": p_text}, folded=len(rows) > 10)


def _against(run: Run, reference: str, name: str, caption: str) -> Chart:
    pairs = (pair for own in run.results.comparisons for pair in (own, own.reversed()))
    found = {p.first: (p.difference, p.ci_low, p.ci_high, p.p_holm) for p in pairs if p.second == reference}
    names = [row.name for row in run.rows if row.name in found]
    rows = [found[entry] for entry in names]
    intervals = [charts.Interval(value, low, high, p >= ALPHA) for value, low, high, p in rows]
    remarks = [f"{value:+.3f} ({low:+.2f} to {high:+.2f}), Holm p {p_text(p)}" for value, low, high, p in rows]
    title = f"● not distinguishable;  ○ Holm p < {ALPHA}"
    x = f"AUC minus that of {charts.label(reference, 30, 1)} (95% CI)"
    return Chart(name, caption, charts.forest(names, [(title, intervals)], x, 0, remarks))
