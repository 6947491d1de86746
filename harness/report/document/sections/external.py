"""The results on external patients, whether from a run's `external_sites` or from `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence

from harness.report import leaderboard
from harness.report.document import charts, forest
from harness.report.document.blocks import (
    EXTERNAL_PREFIX,
    INTERVAL_TITLES,
    MOST_UNFOLDED_ROWS,
    Block,
    Chart,
    TableBlock,
)
from harness.report.document.roc_charts import overlaid_roc_chart, roc_chart
from harness.report.document.sections import probabilities, subgroups
from harness.report.document.sections.differences import PAIR_FORMATS, PAIR_HEADER, pair_cells
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import ExternalValidation, Performance, SiteResults
from harness.stats.chance import COIN_TOSS

AUC_AXIS_LABEL = "External AUC (DeLong 95% CI)"


def blocks(external: ExternalValidation | None, cohort: CohortRecord, scores: Mapping[str, Scores]) -> Iterator[Block]:
    """Shows the external validation. `scores` has each entry's predictions for the external patients."""
    if external is None or not external.entries:
        return
    rows = external.entries
    yield (
        f"{leaderboard.external_heading(external)} Each model brought its threshold from its training patients. "
        "The entries are not ranked here, since choosing the best would spend the external patients."
    )
    yield _auc_chart(rows, names=list(scores))
    if external.comparisons:
        yield TableBlock(
            "external_differences",
            "Paired DeLong tests, with Holm's correction over all pairs.",
            PAIR_HEADER,
            [pair_cells(pair) for pair in external.comparisons],
            PAIR_FORMATS,
            folded=len(external.comparisons) > MOST_UNFOLDED_ROWS,
        )
    yield roc_chart("external_roc", "ROC curves on the external patients.", rows, scores)
    yield overlaid_roc_chart("external_roc_overlaid", "ROC curves on the external patients", rows, scores)
    yield from probabilities.decision_blocks(rows, scores, EXTERNAL_PREFIX)
    if len(external.sites) > 1:
        yield from _site_blocks(external)
    # One model of each entry scored all the external patients, so every entry is treated as a score that is not fitted.
    yield from subgroups.size_blocks(
        cohort.select_patients(external=True), scores, fitted_entries=(), prefix=EXTERNAL_PREFIX
    )


def _auc_chart(rows: Sequence[Performance], names: Sequence[str]) -> Chart:
    panels = [forest.ForestPanel("", [forest.auc_interval(row) for row in rows])]
    figure = forest.forest_plot(names, panels, AUC_AXIS_LABEL, COIN_TOSS, remarks=[str(row) for row in rows])
    cells = [[row.name, row.auc, row.ci_low, row.ci_high] for row in rows]
    points = TableBlock("external_auc", "", ["Entry", *INTERVAL_TITLES], cells)
    return Chart("external_forest", "AUCs on the external patients." + forest.chance_note(panels), figure, points)


def _site_blocks(external: ExternalValidation) -> Iterator[Block]:
    """Shows the results of each external site separately."""
    if sites_of_one_class := [f"{site.site} (n = {site.patients})" for site in external.sites if not site.entries]:
        yield f"No AUC, since all their patients are of one class: {'; '.join(sites_of_one_class)}."
    sites = [site for site in external.sites if site.entries]
    if not sites:
        return
    yield _site_chart(sites, names=[row.name for row in external.entries])
    yield _site_table(sites)
    pair_rows = []
    for site in sites:
        pair_rows += [[site.site, *pair_cells(pair)] for pair in site.comparisons]
    if pair_rows:
        caption = "Paired DeLong tests, with Holm's correction within each site."
        header = ["Site", *PAIR_HEADER]
        yield TableBlock("external_differences_by_site", caption, header, pair_rows, PAIR_FORMATS, folded=True)


def _site_chart(sites: Sequence[SiteResults], names: Sequence[str]) -> Chart:
    panels = []
    for site in sites:
        title = f"{charts.wrap_label(site.site, width=18)}\n{site.patients} patients"
        panels.append(forest.ForestPanel(title, [forest.auc_interval(row) for row in site.entries]))
    figure = forest.forest_plot(names, panels, AUC_AXIS_LABEL, COIN_TOSS)
    return Chart("external_auc_by_site", "Each site apart." + forest.chance_note(panels), figure)


def _site_table(sites: Sequence[SiteResults]) -> TableBlock:
    header = ["Site", "Patients", "Positive", "Entry", *INTERVAL_TITLES, *leaderboard.RATE_COLUMNS]
    rows = []
    for site in sites:
        for row in site.entries:
            rates = leaderboard.rate_cells(row)
            rows.append([site.site, site.patients, site.positives, row.name, row.auc, row.ci_low, row.ci_high, *rates])
    caption = "Each site apart, at the same thresholds."
    return TableBlock("external_auc_by_site", caption, header, rows, folded=len(rows) > MOST_UNFOLDED_ROWS)
