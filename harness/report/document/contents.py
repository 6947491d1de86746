"""Which sections a page has, and in which order. This runs in the drawing process."""

from collections.abc import Collection, Mapping
from pathlib import Path

from harness.report import leaderboard
from harness.report.document import charts
from harness.report.document.blocks import Attachment
from harness.report.document.checklists import checklists
from harness.report.document.layout import Page
from harness.report.document.manuscript import Manuscript
from harness.report.document.sections import (
    cohort,
    differences,
    discrimination,
    external,
    features,
    final_models,
    flow,
    methods,
    models,
    probabilities,
    robustness,
    subgroups,
    summary,
    survival,
    training,
)
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation


def render_run(run: StoredRun, exports: Path, formats: Collection[str]) -> str:
    """Returns the HTML of a run's report, and writes its files into `exports`."""
    page = Page(run.results, exports, formats)
    external_scores = run.scores(external=True)
    with charts.house_style():
        page.add_section("What this cohort can and cannot show", summary.blocks(run))
        page.add_section("Patient flow", flow.blocks(run.cohort))
        page.add_section("Cohort", cohort.blocks(run.cohort, run.titles))
        page.add_section("Features and the label", features.blocks(run))
        page.add_section("Stability of the features", robustness.blocks(run))
        page.add_section("Discrimination", discrimination.blocks(run))
        page.add_section("Paired differences", differences.blocks(run))
        page.add_section("Thresholds, calibration and decisions", probabilities.blocks(run))
        page.add_section("Subgroups", subgroups.blocks(run))
        page.add_section("External validation", external.blocks(run.results.external, run.cohort, external_scores))
        page.add_section("Settings and training", training.blocks(run))
        page.add_section("What each model used", models.blocks(run))
        page.add_section("Formula, odds ratios and nomogram", final_models.blocks(run))
        page.add_section("Survival", survival.blocks(run))
        page.add_section("Methods", methods.blocks(run))
    if run.rows:
        # These come last, since they cite the figures and tables of the other sections.
        caption = "Methods and Results as editable text. Yellow notes mark what only you know."
        manuscript = Attachment("manuscript.docx", caption, Manuscript(run, page.exhibits).write())
        page.add_section("Manuscript and checklists", [manuscript, *checklists(run, page.exhibits)])
    return page.render(leaderboard.heading(run.results), summary.answers(run))


def render_evaluation(
    results: Evaluation, cohort_record: CohortRecord, scores: Mapping[str, Scores], exports: Path
) -> str:
    """Returns the HTML of an external validation's report, and writes its files into `exports`."""
    page = Page(results, exports)
    with charts.house_style():
        page.add_section("Patient flow", flow.blocks(cohort_record))
        page.add_section("Cohort", cohort.blocks(cohort_record, titles={}))
        page.add_section("External validation", external.blocks(results, cohort_record, scores))
        page.add_section("Methods", methods.evaluation_blocks(results))
    return page.render(leaderboard.evaluation_heading(results), answers={})
