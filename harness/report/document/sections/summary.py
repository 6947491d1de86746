"""In plain words, what this cohort can and cannot show."""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import median

from harness.report import leaderboard
from harness.report.document.blocks import Block
from harness.report.document.sections.differences import against
from harness.report.document.sections.robustness import site_remains
from harness.results.folder import StoredRun
from harness.results.schema import LESION_COUNT, ScoredRow
from harness.stats.auc import POWER, detectable_difference
from harness.stats.chance import COIN_TOSS
from harness.stats.ranking import ALPHA
from harness.wording import count

FEW_OF_A_CLASS = 100
EXTERNAL_UNHARMONISED = "The features of the external patients were not harmonised, since ComBat never saw their site."


def answers(run: StoredRun) -> dict[str, list[str]]:
    """The page's first screen."""
    if not (models := [row for row in run.rows if row.fitted]):
        return {}
    best, results = models[0], run.results
    which = [f"{best.name} ({best.title})" + f" ranks {best.rank} of {run.scored}." * (run.scored > 1)]
    if tied := sum(row.tied_with_best for row in run.rows if row is not best):
        which.append(f"{count(tied, 'other row')} could be the best as well.")
    good = [_performance(best)]
    if best.chance > COIN_TOSS:
        good.append(f"Random scores reach {best.chance:.3f} here, since positive patients have more lesions.")
    good += ["That is not shown to be above chance."] * (not best.above_chance)
    external = (row for row in (results.external.entries if results.external else ()) if row.name == best.name)
    good += [f"On the external patients, its AUC is {row}." for row in external]
    return {
        "Which model?": which,
        "How good is it?": good,
        "Is it better than tumour size and the radiologist?": list(comparisons(run, best)),
        "What should you doubt?": list(_doubts(run, best)),
    }


def _performance(row: ScoredRow) -> str:
    if not row.confusion:
        return f"Its AUC on held-out patients is {row}. It is constant, so it has no threshold and no classes."
    sensitivity, specificity = leaderboard.rates(row)
    return f"Its AUC on held-out patients is {row}, its sensitivity {sensitivity} and its specificity {specificity}."


def of_those_shown(run: StoredRun) -> str:
    return " of those shown" * (run.scored > len(run.rows))


def comparisons(run: StoredRun, best: ScoredRow) -> Iterator[str]:
    scores = [row.name for row in run.rows if not row.fitted]
    pairs = {pair.first: pair.reversed() for pair in against(run, best.name) if pair.first in scores}
    if best.versus_size:
        pairs = {"tumour size": best.versus_size} | pairs
    else:
        yield "Tumour size " + (
            f"itself is the best model{of_those_shown(run)}." if best.name == run.baseline else "was not scored."
        )
    for name, pair in pairs.items():
        verdict = (
            "not shown to differ from"
            if pair.p_holm >= ALPHA
            else "better than"
            if pair.difference > 0
            else "worse than"
        )
        figures = f"AUC difference {leaderboard.difference_text(pair)}, Holm p {leaderboard.p_text(pair.p_holm)}"
        if pair.note:
            figures += f" ({pair.note})"
        yield f"{best.name} is {verdict} {name}: {figures}."
    if set(map(run.own_name, scores)) <= {LESION_COUNT}:
        yield "No reader's rating or published score is compared."


def _doubts(run: StoredRun, best: ScoredRow) -> Iterator[str]:
    results = run.results
    if run.scored > 1:
        yield f"The best of {run.scored} is partly lucky."
    if best.tried > 1:
        yield f"It is {', and '.join(leaderboard.choosing(best))}."
    if best.constant_model:
        yield "Fitted on all patients, it is constant: it gives every new patient the same probability."
    if (fewer := min(results.positives, results.patients - results.positives)) < FEW_OF_A_CLASS:
        yield f"The smaller class has only {count(fewer, 'patient')}."
    if not results.external:
        yield "No other hospital has tested it."
    elif best.harmonised:
        yield EXTERNAL_UNHARMONISED
    if best.stale or best.reduced:
        yield "Its row was made with earlier code or settings." if best.stale else "It ran with reduced settings."
    if site_remains(run):
        yield "The features still tell the site after ComBat."
    if results.doubts:
        yield f"The data have {count(len(results.doubts), 'doubt')}, listed below."


def blocks(run: StoredRun) -> Iterator[Block]:
    if run.rows:
        yield [*_findings(run), power(run), *_limits(run)]
    else:
        yield "No entry was scored, so this report describes the cohort only."


def _names(rows: Sequence[ScoredRow]) -> str:
    return ", ".join(row.name for row in rows) or "none"


def _findings(run: StoredRun) -> Iterator[str]:
    best, *others = run.rows
    if run.scored > len(run.rows):
        yield left_out(run)
    if others:
        yield (
            f"{best.name} ranks {'first' if best.rank == 1 else best.rank}, with an AUC of {best}. The best of "
            f"{run.scored} is partly lucky, so expect less of it on new patients."
        )
        tied = [row for row in others if row.tied_with_best]
        yield f"These could also be the best: {_names(tied)}." + " That is no proof of equality." * bool(tied)
    else:
        yield f"The AUC of {best.name} is {best}."
    yield f"Shown to beat chance, after Holm's correction: {_names([r for r in run.rows if r.above_chance])}."
    if all(row.name != run.baseline and not row.versus_size for row in run.rows):
        yield f"Whether any entry beats tumour size is not known: {run.baseline} was not scored."
    elif others:
        better = [r for r in run.rows if (v := r.versus_size) and v.difference > 0 and v.p_holm < ALPHA]
        yield f"Shown to beat tumour size, after Holm's correction: {_names(better)}."


def left_out(run: StoredRun) -> str:
    return (
        f"Of the {run.scored} entries that were scored on these patients, {len(run.rows)} are shown. Ranks, ties and "
        "corrected p-values count them all."
    )


def power(run: StoredRun) -> str:
    errors = [pair.se for pair in run.results.comparisons]
    se = median(errors) if errors else sqrt(2) * run.rows[0].se
    basis = "the median standard error of the pairs here" if errors else "an unrelated entry as precise as this one"
    text = (
        f"The smallest AUC difference this cohort could detect is about {detectable_difference(se, ALPHA):.2f} "
        f"({POWER:.0%} power, two-sided α = {ALPHA}, for {basis})"
    )
    if run.pairs > 1:
        text += f", or {detectable_difference(se, ALPHA / run.pairs):.2f} after correcting for {run.pairs} pairs"
    return f"{text}. Smaller differences may be real and still be missed."


def _limits(run: StoredRun) -> Iterator[str]:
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
