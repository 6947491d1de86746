"""The external patients, apart from everything else. For `external_sites` and `evaluate` alike."""

from collections.abc import Iterator, Mapping

from harness.report import leaderboard
from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.document.sections import differences, probabilities, subgroups
from harness.report.document.sections.discrimination import INTERVAL_TITLES, auc_interval, overlaid_roc, roc_chart
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import External, Validation

PREFIX = "external_"


def blocks(external: External | None, cohort: CohortRecord, scores: Mapping[str, Scores]) -> Iterator[Block]:
    if not (external and external.entries):
        return
    rows = external.entries
    yield (
        f"{leaderboard.external_heading(external)} Each model brought its threshold from its training patients. "
        "The entries are not ranked here, since choosing the best would spend the external patients."
    )
    remarks = [str(row) for row in rows]
    yield Chart(
        "external_forest",
        "AUCs on the external patients." + charts.about_chance(_intervals(external)),
        charts.forest(list(scores), [("", _intervals(external))], "External AUC (DeLong 95% CI)", 0.5, remarks),
        TableBlock(
            "external_auc", "", ["Entry", *INTERVAL_TITLES], [[r.name, r.auc, r.ci_low, r.ci_high] for r in rows]
        ),
    )
    if pairs := [*map(differences.cells, external.comparisons)]:
        caption = "Paired DeLong tests, with Holm's correction over all pairs."
        yield TableBlock(
            "external_differences", caption, differences.HEADER, pairs, differences.P_FORMATS, len(pairs) > 10
        )
    yield roc_chart("external_roc", "ROC curves on the external patients.", rows, scores)
    yield overlaid_roc("external_roc_overlaid", "ROC curves on the external patients", rows, scores)
    yield from probabilities.decisions(rows, scores, PREFIX)
    if len(external.sites) > 1:
        yield from _sites(external)
    yield from subgroups.by_size(cohort.group(external=True), scores, dict.fromkeys(scores, False), PREFIX)


def _intervals(validation: Validation) -> list[charts.Interval]:
    return [auc_interval(row) for row in validation.entries]


def _sites(external: External) -> Iterator[Block]:
    sites = [site for site in external.sites if site.entries]
    if one_class := [f"{site.site} (n = {site.patients})" for site in external.sites if not site.entries]:
        yield f"No AUC, since all their patients are of one class: {'; '.join(one_class)}."
    if not sites:
        return
    columns = [(f"{charts.label(site.site, 18)}\n{site.patients} patients", _intervals(site)) for site in sites]
    figure = charts.forest([row.name for row in external.entries], columns, "External AUC (DeLong 95% CI)", 0.5)
    header = ["Site", "Patients", "Positive", "Entry", *INTERVAL_TITLES, *leaderboard.RATES]
    rows = [
        [site.site, site.patients, site.positives, row.name, row.auc, row.ci_low, row.ci_high, *leaderboard.rates(row)]
        for site in sites
        for row in site.entries
    ]
    drawn = [interval for _, intervals in columns for interval in intervals]
    yield Chart("external_auc_by_site", "Each site apart." + charts.about_chance(drawn), figure)
    yield TableBlock(
        "external_auc_by_site", "Each site apart, at the same thresholds.", header, rows, folded=len(rows) > 10
    )
    if pairs := [[site.site, *differences.cells(pair)] for site in sites for pair in site.comparisons]:
        caption, header = "Paired DeLong tests, with Holm's correction within each site.", ["Site", *differences.HEADER]
        yield TableBlock("external_differences_by_site", caption, header, pairs, differences.P_FORMATS, folded=True)
