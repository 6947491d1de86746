"""The AUCs by site and by tumour size."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts, forest
from harness.report.document.blocks import INTERVAL_TITLES, Block, Chart, TableBlock, mean_count_text
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.records import PatientRecord, positions_by_site
from harness.stats.auc import LEAST_OF_A_CLASS, subgroup_auc
from harness.stats.chance import COIN_TOSS
from harness.wording import count

LARGEST_SMALL_TUMOUR_MM = 30


class _EntryInSubgroup(NamedTuple):
    """How one entry does on one subgroup."""

    entry: str
    positives: int | None
    """None where the subgroup is too small for this to be shown."""
    folds_used: float
    """How many folds have both classes in the subgroup, as a mean over the repeats."""
    patients_used: float
    """How many of the subgroup's patients are in those folds, as a mean over the repeats."""
    interval: forest.Interval | None
    """None where too few patients have one of the classes."""


class _Subgroup(NamedTuple):
    """A site or a range of sizes, with how each entry does there."""

    title: str
    patients: int
    entries: list[_EntryInSubgroup]


def blocks(run: StoredRun) -> Iterator[Block]:
    if not run.rows:
        return
    patients = run.cohort.select_patients(external=False)
    scores = run.scores()
    fitted_entries = {row.name for row in run.rows if row.fitted}
    sites = positions_by_site(patients)
    by_size = size_blocks(patients, scores, fitted_entries)
    if len(sites) > 1 or by_size:
        yield (
            "The models are the cross-validation's, not retrained. A subgroup's AUC is the mean of its fold AUCs, over "
            "the folds in which it has both classes, with the headline's interval. It is given where those folds hold "
            f"at least {LEAST_OF_A_CLASS} patients of each class. A score that is not fitted has its ordinary AUC. "
            "Subgroups are exploratory, and are not tested."
        )
    if len(sites) > 1:
        subgroups = [_score_subgroup(site, members, scores, fitted_entries) for site, members in sites.items()]
        yield from _subgroup_blocks("auc_by_site", "AUC by site.", "Site", subgroups)
    else:
        yield "No AUC by site: the cross-validated patients have no site, or one, or only very small ones."
    if by_size:
        yield from by_size
    else:
        yield "No AUC by tumour size: the groups go by the diameter of the masks, which are lacking."


def size_blocks(
    patients: Sequence[PatientRecord], scores: Mapping[str, Scores], fitted_entries: Collection[str], prefix: str = ""
) -> list[Block]:
    """Shows the AUCs for small and for large tumours. It gives nothing unless every patient has a diameter."""
    small = []
    large = []
    for index, patient in enumerate(patients):
        if patient.diameter_mm is None:
            return []
        if patient.diameter_mm <= LARGEST_SMALL_TUMOUR_MM:
            small.append(index)
        else:
            large.append(index)
    subgroups = [
        _score_subgroup("3 cm or less", small, scores, fitted_entries),
        _score_subgroup("over 3 cm", large, scores, fitted_entries),
    ]
    caption = "AUC by the largest 3D diameter of any of the patient's masks."
    return list(_subgroup_blocks(f"{prefix}auc_by_size", caption, "Size", subgroups))


def _score_subgroup(
    title: str, members: Sequence[int], scores: Mapping[str, Scores], fitted_entries: Collection[str]
) -> _Subgroup:
    """Computes each entry's AUC among the patients at the positions `members`."""
    entries = []
    for entry, all_scores in scores.items():
        group = all_scores.subset(members)
        is_fitted = entry in fitted_entries
        auc = subgroup_auc(group.labels, group.probabilities, group.folds, fitted=is_fitted, chance=group.chance)
        interval = None
        if estimate := auc.estimate:
            interval = forest.Interval(estimate.value, estimate.low, estimate.high, chance=group.chance)
        positives = int(group.labels.sum()) if len(members) >= LEAST_PATIENTS else None
        entries.append(_EntryInSubgroup(entry, positives, auc.folds, auc.patients, interval))
    return _Subgroup(title, len(members), entries)


def _subgroup_blocks(name: str, caption: str, column_title: str, subgroups: Sequence[_Subgroup]) -> Iterator[Block]:
    """Gives a forest plot of the subgroups that have an AUC, a sentence on those that have none, and a table of all."""
    panels = []
    too_small = []
    for subgroup in subgroups:
        intervals = [entry.interval for entry in subgroup.entries]
        if any(intervals):
            title = f"{charts.wrap_label(subgroup.title, width=18)}\n{count(subgroup.patients, 'patient')}"
            panels.append(forest.ForestPanel(title, intervals))
        else:
            too_small.append(f"{subgroup.title} (n = {subgroup.patients})")
    if panels:
        entry_names = [entry.entry for entry in subgroups[0].entries]
        figure = forest.forest_plot(entry_names, panels, "AUC (95% CI)", COIN_TOSS)
        yield Chart(name, caption + forest.chance_note(panels), figure)
    if too_small:
        yield f"Too few patients of one class for an AUC: {'; '.join(too_small)}."
    yield _subgroup_table(name, caption, column_title, subgroups)


def _subgroup_table(name: str, caption: str, column_title: str, subgroups: Sequence[_Subgroup]) -> TableBlock:
    rows = []
    for subgroup in subgroups:
        for entry, positives, folds_used, patients_used, interval in subgroup.entries:
            auc_cells = [interval.value, interval.low, interval.high] if interval else [None, None, None]
            rows.append([subgroup.title, entry, subgroup.patients, positives, folds_used, patients_used, *auc_cells])
    header = [column_title, "Entry", "Patients", "Positive", "Folds used", "Patients used", *INTERVAL_TITLES]
    formats = {"Folds used": mean_count_text, "Patients used": mean_count_text}
    return TableBlock(name, caption, header, rows, formats, folded=True)
