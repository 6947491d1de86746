"""AUC by site and by tumour size."""

from collections.abc import Iterator, Mapping

from harness.console import count
from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts, privacy
from harness.report.document.blocks import Block, Chart, Table
from harness.report.document.discrimination import INTERVAL_TITLES
from harness.results.folder import Run
from harness.stats.auc import LEAST_OF_A_CLASS, subgroup_auc

SMALL_MM = 30


def blocks(run: Run) -> Iterator[Block]:
    if not run.rows:
        return
    patients = run.cohort.group(external=False)
    sites, diameters = privacy.sites(patients), [patient.diameter_mm for patient in patients]
    if len(sites) > 1 or None not in diameters:
        yield (
            "The models are the cross-validation's, not retrained. A subgroup's AUC is the mean of its fold AUCs, over "
            "the folds in which it has both classes, with the headline's interval. It is given where those folds hold "
            f"at least {LEAST_OF_A_CLASS} patients of each class. Subgroups are exploratory, and are not tested."
        )
    if len(sites) > 1:
        yield from _split(run, "site", "AUC by site.", sites)
    else:
        yield "No AUC by site: the cross-validated patients have no site, or one, or only very small ones."
    if None in diameters:
        yield "No AUC by tumour size: no diameters were measured, which takes masks."
    else:
        small = [i for i, diameter in enumerate(diameters) if (diameter or 0) <= SMALL_MM]
        sizes = {"3 cm or less": small, "over 3 cm": sorted(set(range(len(diameters))) - set(small))}
        yield from _split(run, "size", "AUC by the largest 3D diameter of any of the patient's masks.", sizes)


def _split(run: Run, by: str, caption: str, groups: Mapping[str, list[int]]) -> Iterator[Block]:
    rows, columns, too_few = [], [], []
    scores = run.scores()
    for group, who in groups.items():
        positives = int(scores[run.rows[0].name].labels[who].sum()) if len(who) >= LEAST_PATIENTS else None
        found = {name: subgroup_auc(s.labels[who], s.probabilities[who], s.folds[who]) for name, s in scores.items()}
        intervals = [charts.Interval(e.value, e.low, e.high) if (e := own.estimate) else None for own in found.values()]
        for (name, own), interval in zip(found.items(), intervals, strict=True):
            rows.append([group, name, len(who), positives, own.folds, own.patients, *(interval or [None] * 3)[:3]])
        if any(intervals):
            title = f"{charts.label(group, 18)}\n{own.patients} patients\nin {count(own.folds, 'fold')}"
            columns.append((title, intervals))
        else:
            too_few.append(f"{group} (n = {len(who)})")
    if columns:
        yield Chart(f"auc_by_{by}", caption, charts.forest(list(scores), columns, "AUC (95% CI)", 0.5))
    if too_few:
        yield f"Too few patients of one class for an AUC: {'; '.join(too_few)}."
    header = [by.title(), "Entry", "Patients", "Positive", "Folds used", "Patients used", *INTERVAL_TITLES]
    yield Table(f"auc_by_{by}", caption, header, rows, folded=True)
