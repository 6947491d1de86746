"""A methods paragraph, from what really ran."""

import json
from collections.abc import Iterator

from harness.console import count
from harness.privacy import without_paths
from harness.report.document.blocks import Block, Table
from harness.report.leaderboard import how_often, threshold_rule
from harness.results.folder import Run
from harness.results.schema import Evaluation, Scored


def blocks(run: Run) -> Iterator[Block]:
    yield " ".join(_design(run))
    if not run.rows:
        return
    yield f"The entries were: {'; '.join(map(_entry, run.rows))}."
    yield " ".join(_statistics(run))
    header = ["Entry", "Budget", "Images", "Settings", "Pretrained", "Ran on", "Code"]
    rows = []
    for row in run.rows:
        settings = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in row.settings.items())
        lists = (without_paths(", ".join(own)) or None for own in (row.images, settings, row.pretrained.values()))
        ran_on = f"{row.processor} ({row.device}, {row.backend})" if row.fitted else None
        rows.append([row.name, row.budget, *lists, ran_on, row.code[:12] or None])
    yield Table("settings", "Each entry's settings.", header, rows, folded=True)
    users: dict[tuple[str, str], list[str]] = {}
    for row in run.rows:
        for library in row.versions.items():
            users.setdefault(library, []).append(row.name)
    yield f"Libraries that the entries' code used: {', '.join(f'{name} {version}' for name, version in sorted(users))}."
    versions = [[*library, ", ".join(names)] for library, names in sorted(users.items())]
    yield Table("versions", "Library versions.", ["Library", "Version", "Entries"], versions, folded=True)


def evaluation_blocks(results: Evaluation) -> Iterator[Block]:
    models = (f"{row.name}, trained on {count(row.trained_on['patients'], 'other patient')}" for row in results.models)
    yield (
        f"The outcome was “{results.outcome}”. With mvi-zoo {results.mvi_zoo}, "
        f"{count(results.patients, 'synthetic patient' if results.synthetic else 'patient')} ({results.positives} "
        f"positive) were scored by models whose weights and thresholds were fixed beforehand: {'; '.join(models)}. "
        f"A patient with several lesions was scored by the highest probability. {_external(results.looks)}"
    )
    rows = [[row.name, row.trained_on["benchmark"], row.threshold, row.weights_sha256] for row in results.models]
    yield Table("models", "The models.", ["Entry", "Trained on", "Threshold", "SHA-256 of the weights"], rows)


def _external(looks: int) -> str:
    return (
        "External AUCs have the ordinary DeLong interval and paired test (DeLong et al. 1988), and rates have Wilson's "
        f"interval. Results on the external patients were looked at {how_often(looks)}."
    )


def _design(run: Run) -> Iterator[str]:
    results = run.results
    kind = "synthetic patient" if results.synthetic else "patient"
    yield (
        f"The outcome was “{results.outcome}”. With mvi-zoo {results.mvi_zoo}, "
        f"{count(results.patients, kind)} ({results.positives} positive) were split by patient into "
        f"{results.folds} folds,"
    )
    pinned = run.cohort.pinned_folds
    strata = "label and site" if len({patient.site for patient in run.cohort.group(external=False)}) > 1 else "label"
    yield "as the cohort's table specified." if pinned else f"stratified by {strata} (seed {results.seed})."
    if (repeats := max((row.repeats for row in run.rows), default=1)) > 1:
        fewer = ", ".join(f"{row.name} had {row.repeats}" for row in run.rows if row.repeats < repeats)
        yield f"This was done {repeats} times with different folds{f' ({fewer})' * bool(fewer)}."
    if excluded := results.exclusions:
        yield f"Excluded beforehand: {', '.join(f'{number} ({reason})' for reason, number in excluded.items())}."
    yield "Every entry had the same folds, and was fitted and tuned on each fold's training patients alone."
    if results.lesions > results.patients:
        yield (
            f"The patients had {results.lesions} lesions; a patient was positive if any lesion was, and was scored "
            "by the highest probability."
        )
    if any(row.registration for row in run.rows):
        yield "Images without a mask of their own were rigidly registered to the image on which the mask was drawn."
    if results.external:
        yield (
            f"A further {count(results.external.patients, 'patient')} from external sites took no part in this, "
            "and were scored by a model trained on all the others."
        )


def _entry(row: Scored) -> str:
    details = [row.name, row.citation, row.inputs and f"on {row.inputs}", "with reduced settings" * row.reduced]
    details.append(row.adapted and f"adapted: {row.adapted}")
    return f"{row.title} ({', '.join(filter(None, details))})"


def _statistics(run: Run) -> Iterator[str]:
    yield (
        "The AUC is the mean of the fold AUCs. Its 95% interval is taken on the logit scale. Its variance is that of "
        "DeLong et al. (1988), averaged over the repeats. Because folds share training data, the variance of the "
        "patients' mean placements and that between repeats are added for a fitted entry; this is mvi-zoo's own "
        "calibration by simulation, not a published method. Where a fold has too few patients of a "
        "class, or the scores have no variance, it is a score interval on Hanley and McNeil's variance."
    )
    if pairs := len(run.results.comparisons):
        yield (
            "Entries were compared by the same variance rule on within-fold AUC differences. Ties and possible ranks "
            "come from Hsu's multiple comparisons with the best, and p-values have Holm's correction over "
            f"{count(pairs, 'pair')}."
        )
    yield (
        "Each fold's threshold was chosen on the held-out predictions of the other folds, as "
        f"{threshold_rule(run.results.target_sensitivity)}. Rates, calibration and net benefit (Vickers and Elkin "
        "2006) pool the folds of a repeat, and are averaged over the repeats."
    )
    if external := run.results.external:
        yield _external(external.looks)
    if unscored := [f"{r.name} ({r.status})" for r in run.results.entries if r.status != "ok"]:
        yield f"Not scored: {', '.join(unscored)}."
