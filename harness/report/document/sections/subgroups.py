"""AUC by site and by tumour size."""

from collections.abc import Iterator, Mapping, Sequence

from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.document.sections.discrimination import INTERVAL_TITLES
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.records import PatientRecord, by_site
from harness.stats.auc import LEAST_OF_A_CLASS, Estimate, subgroup_auc
from harness.wording import count

SMALL_MM = 30


def blocks(run: StoredRun) -> Iterator[Block]:
    if not run.rows:
        return
    patients, scores = run.cohort.group(external=False), run.scores()
    sites, fitted = by_site(patients), {row.name: row.fitted for row in run.rows}
    sizes = list(by_size(patients, scores, fitted))
    if len(sites) > 1 or sizes:
        yield (
            "The models are the cross-validation's, not retrained. A subgroup's AUC is the mean of its fold AUCs, over "
            "the folds in which it has both classes, with the headline's interval. It is given where those folds hold "
            f"at least {LEAST_OF_A_CLASS} patients of each class. A score that is not fitted has its ordinary AUC. "
            "Subgroups are exploratory, and are not tested."
        )
    if len(sites) > 1:
        yield from _split("auc_by_site", "AUC by site.", sites, scores, fitted)
    else:
        yield "No AUC by site: the cross-validated patients have no site, or one, or only very small ones."
    yield from sizes or ["No AUC by tumour size: the groups go by the diameter of the masks, which are lacking."]


def by_size(
    patients: Sequence[PatientRecord], scores: Mapping[str, Scores], fitted: Mapping[str, bool], prefix: str = ""
) -> Iterator[Block]:
    if None not in (diameters := [patient.diameter_mm for patient in patients]):
        small = [i for i, diameter in enumerate(diameters) if (diameter or 0) <= SMALL_MM]
        sizes = {"3 cm or less": small, "over 3 cm": sorted(set(range(len(diameters))) - set(small))}
        caption = "AUC by the largest 3D diameter of any of the patient's masks."
        yield from _split(f"{prefix}auc_by_size", caption, sizes, scores, fitted)


def _interval(estimate: Estimate | None, chance: float) -> charts.Interval | None:
    if estimate is None:
        return None
    return charts.Interval(estimate.value, estimate.low, estimate.high, chance=charts.raised_chance(chance))


def _split(
    file: str, caption: str, groups: Mapping[str, list[int]], scores: Mapping[str, Scores], fitted: Mapping[str, bool]
) -> Iterator[Block]:
    rows, columns, too_few = [], [], []
    for group, who in groups.items():
        intervals = []
        for name, own in ((name, own.among(who)) for name, own in scores.items()):
            found = subgroup_auc(own.labels, own.probabilities, own.folds, fitted=fitted[name], chance=own.chance)
            intervals.append(_interval(found.estimate, own.chance))
            positives = int(own.labels.sum()) if len(who) >= LEAST_PATIENTS else None
            rows.append(
                [group, name, len(who), positives, found.folds, found.patients, *(intervals[-1] or [None] * 3)[:3]]
            )
        if any(intervals):
            columns.append((f"{charts.label(group, 18)}\n{count(len(who), 'patient')}", intervals))
        else:
            too_few.append(f"{group} (n = {len(who)})")
    if columns:
        drawn = [interval for _, intervals in columns for interval in intervals]
        yield Chart(
            file, caption + charts.about_chance(drawn), charts.forest(list(scores), columns, "AUC (95% CI)", 0.5)
        )
    if too_few:
        yield f"Too few patients of one class for an AUC: {'; '.join(too_few)}."
    used = dict.fromkeys(("Folds used", "Patients used"), lambda mean: f"{round(mean, 1):g}")
    header = [file.rpartition("_")[2].title(), "Entry", "Patients", "Positive", *used, *INTERVAL_TITLES]
    yield TableBlock(file, caption, header, rows, used, folded=True)
