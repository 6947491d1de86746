"""In plain words, what this cohort can and cannot show."""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import median

from harness.console import count
from harness.report.document.blocks import Block
from harness.results.folder import Run
from harness.results.schema import BASELINE, Scored
from harness.stats.auc import POWER, detectable_difference
from harness.stats.ranking import ALPHA

FEW_OF_A_CLASS = 100


def blocks(run: Run) -> Iterator[Block]:
    if run.rows:
        yield [*_findings(run), _power(run), *_limits(run)]
    else:
        yield "No entry was scored, so this report describes the cohort only."


def _names(rows: Sequence[Scored]) -> str:
    return ", ".join(row.name for row in rows) or "none"


def _findings(run: Run) -> Iterator[str]:
    best, *others = run.rows
    if others:
        yield (
            f"{best.name} ranks first, with an AUC of {best}. The best of {len(run.rows)} is partly "
            "lucky, so expect less of it on new patients."
        )
        tied = [row for row in others if row.tied_with_best]
        yield f"These could also be the best: {_names(tied)}." + " That is no proof of equality." * bool(tied)
    else:
        yield f"The AUC of {best.name} is {best}."
    yield f"Shown to beat chance, after Holm's correction: {_names([r for r in run.rows if r.above_chance])}."
    if all(row.name != BASELINE for row in run.rows):
        yield f"Whether any entry beats tumour size is not known: {BASELINE} was not scored."
    elif others:
        better = [r for r in run.rows if (v := r.versus_size) and v.difference > 0 and v.p_holm < ALPHA]
        yield f"Shown to beat tumour size, after Holm's correction: {_names(better)}."


def _power(run: Run) -> str:
    errors = [pair.se for pair in run.results.comparisons]
    se = median(errors) if errors else sqrt(2) * run.rows[0].se
    basis = "the median standard error of the pairs here" if errors else "an unrelated entry as precise as this one"
    text = (
        f"The smallest AUC difference this cohort could detect is about {detectable_difference(se, ALPHA):.2f} "
        f"({POWER:.0%} power, two-sided α = {ALPHA}, for {basis})"
    )
    if len(errors) > 1:
        text += f", or {detectable_difference(se, ALPHA / len(errors)):.2f} after correcting for {len(errors)} pairs"
    return f"{text}. Smaller differences may be real and still be missed."


def _limits(run: Run) -> Iterator[str]:
    results = run.results
    if (fewer := min(results.positives, results.patients - results.positives)) < FEW_OF_A_CLASS:
        yield f"With {count(fewer, 'patient')} in the smaller class, calibration, net benefit and subgroups are rough."
    if results.external:
        yield f"Only the {results.external.patients} external patients speak for other sites; see their own section."
    else:
        yield "There is no external validation, so nothing here shows how an entry does at another hospital."
    if stale := [row for row in run.rows if row.stale]:
        yield f"Stale, that is, made with earlier code or settings than the other rows: {_names(stale)}."
    if reduced := [row for row in run.rows if row.reduced]:
        yield f"Run with reduced settings, and so no test of the published method: {_names(reduced)}."
    if adapted := [row for row in run.rows if row.adapted]:
        yield f"Run on other inputs than the published ones: {_names(adapted)}."
    if fewer_repeats := [row for row in run.rows if row.repeats < max(own.repeats for own in run.rows)]:
        yield f"With fewer repeats of the folds, and compared with the others on those alone: {_names(fewer_repeats)}."
    yield "The intervals were checked by simulation with logistic regression, a forest and a tiny network only."
