"""Methods and Results as a Word document. It states what the run did, and marks what only the author knows.

The sentences are in `templates/manuscript.jinja`, apart from those that are shared with the HTML report.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.formula import FinalModel
from harness.report import leaderboard
from harness.report.document import odds_ratios, privacy
from harness.report.document.blocks import Exhibit, TableBlock
from harness.report.document.sections import differences, final_models, methods, robustness, summary, survival
from harness.report.document.templating import Prose
from harness.report.document.word import WordDocument
from harness.results.folder import StoredRun
from harness.results.metrics import HEADLINE_METRICS, ThresholdMetric
from harness.results.schema import Performance, ScoredRow
from harness.stats.ranking import ALPHA

PROSE = Prose("manuscript.jinja")
LEADING_INPUTS = 3
"""How many of the best model's most important inputs the text names."""


class Manuscript:
    """The manuscript of a run that has at least one scored row.

    `exhibits` are the page's tables and charts, by the name of their file. Each that a paragraph cites is numbered,
    and follows that paragraph.
    """

    def __init__(self, run: StoredRun, exhibits: Mapping[str, Exhibit]) -> None:
        self._run = run
        self._exhibits = exhibits
        # The text is about the best fitted model, even if a score from the table ranks higher.
        self._best = next((row for row in run.rows if row.fitted), run.rows[0])
        page_header = PROSE.text("page_header", is_synthetic=run.results.synthetic)
        self._document = WordDocument(leaderboard.title(run.results), page_header)
        self._count_by_kind: Counter[str] = Counter()
        self._cited_but_not_shown: dict[str, Exhibit] = {}

    def write(self) -> bytes:
        """Returns the content of the .docx file."""
        self._ask_author("ask_for_opening")
        self._document.add_heading("Methods", level=1)
        self._write_methods()
        self._document.add_heading("Results", level=1)
        self._write_patients()
        self._write_feature_stability()
        self._write_performance()
        self._write_further_analyses()
        self._write_external_validation()
        self._write_final_models()
        self._write_survival(external=False)
        self._write_survival(external=True)
        if self._run.cohort.endpoints:
            self._ask_author("ask_about_follow_up")
        self._ask_author("ask_for_closing")
        return self._document.to_bytes()

    def _ask_author(self, passage: str, **values: Any) -> None:
        """Adds a yellow note for each paragraph of this passage of the template."""
        for request in PROSE.paragraphs(passage, **values):
            self._document.add_author_note(request)

    def _cite(self, *files_or_tables: str | TableBlock) -> str:
        """Numbers tables and charts, and returns their citation, such as " (Table 2, Figure 3)".

        A file that the page does not have is skipped, so the citation may be empty.
        """
        labels = []
        for cited in files_or_tables:
            exhibit = Exhibit(cited) if isinstance(cited, TableBlock) else self._exhibits.get(cited)
            if exhibit is None:
                continue
            kind = "Table" if isinstance(exhibit.block, TableBlock) else "Figure"
            self._count_by_kind[kind] += 1
            label = f"{kind} {self._count_by_kind[kind]}"
            self._cited_but_not_shown[label] = exhibit
            labels.append(label)
        return f" ({', '.join(labels)})" if labels else ""

    def _add_paragraph(self, *sentences: str) -> None:
        """Adds a paragraph, and after it the tables and charts that have been cited since the last one."""
        self._document.add_paragraph(" ".join(sentences))
        for label, exhibit in self._cited_but_not_shown.items():
            if isinstance(exhibit.block, TableBlock):
                self._document.add_table(label, exhibit.block)
            else:
                self._document.add_figure(label, exhibit.block, exhibit.png)
        self._cited_but_not_shown.clear()

    def _write_methods(self) -> None:
        for heading, paragraphs in methods.paragraphs_by_heading(self._run).items():
            self._document.add_heading(heading)
            self._ask_author("ask_under_heading", heading=heading)
            for paragraph in paragraphs:
                self._add_paragraph(paragraph)
            if heading == methods.MODELS_HEADING:
                undescribed_entries = [row.name for row in self._run.rows if not row.method]
                self._ask_author("ask_for_descriptions", undescribed_entries=undescribed_entries)
        self._add_paragraph(methods.software_text(self._run))

    def _write_patients(self) -> None:
        results = self._run.results
        self._document.add_heading("Patients")
        text = PROSE.text(
            "patients",
            results=results,
            citation=self._cite("flow.png", "cohort_by_label.csv"),
            exclusions=leaderboard.exclusions_line(results),
            doubts=leaderboard.doubt_lines(results),
        )
        self._add_paragraph(text)

    def _write_feature_stability(self) -> None:
        agreement = robustness.agreement_text(self._run)
        has_site_effect = "site_effect.csv" in self._exhibits
        if agreement or has_site_effect:
            self._document.add_heading("Stability of the features")
        if agreement:
            citation = self._cite("reader_agreement.png")
            self._add_paragraph(f"{agreement.removesuffix('.')}{citation}.")
        if has_site_effect:
            measured = PROSE.text("site_effect", citation=self._cite("site_effect.csv"))
            self._add_paragraph(measured, *robustness.combat_cautions(self._run))

    def _write_performance(self) -> None:
        run = self._run
        self._document.add_heading("Performance on held-out patients")
        table = _performance_table("Cross-validated performance", run.rows)
        performance = PROSE.text(
            "performance",
            best=self._best,
            rates=summary.rate_texts(self._best),
            rows_shown=len(run.rows),
            rows_scored=run.scored_count,
            tied=[row.name for row in run.rows if row.tied_with_best and row is not self._best],
            citation=self._cite(table, "roc_overlaid.png"),
        )
        self._add_paragraph(performance, summary.against_size_and_scores(run, self._best), summary.power_text(run))

    def _write_further_analyses(self) -> None:
        if citation := self._cite("calibration.png", "decision_curves.png"):
            self._add_paragraph(PROSE.text("calibration", citation=citation))
        if citation := self._cite("auc_by_site.png", "auc_by_size.png"):
            self._add_paragraph(PROSE.text("subgroups", citation=citation))
        if citation := self._cite("importance.png"):
            public_name = privacy.public_names(self._run)
            inputs = self._run.entries[self._best.name].inputs_that_mattered[:LEADING_INPUTS]
            names = [public_name(tested_input.name) for tested_input in inputs]
            self._add_paragraph(PROSE.text("importance", best=self._best, leading_inputs=names, citation=citation))

    def _write_external_validation(self) -> None:
        external = self._run.results.external
        if external is None or not external.entries:
            return
        self._document.add_heading("External validation")
        row = next((row for row in external.entries if row.name == self._best.name), external.entries[0])
        table = _performance_table("Performance on the external patients", external.entries)
        text = PROSE.text(
            "external_validation",
            external=external,
            cohort_citation=self._cite("external_by_label.csv"),
            row=row,
            rates=summary.rate_texts(row),
            performance_citation=self._cite(table, "external_roc_overlaid.png", "external_calibration.png"),
            is_harmonised=any(scored_row.harmonised for scored_row in self._run.rows),
        )
        self._add_paragraph(text)

    def _write_final_models(self) -> None:
        models = final_models.final_models(self._run)
        suffixes = final_models.file_suffixes(list(models))
        for name, model in models.items():
            if not model.formula.terms:
                self._document.add_heading(f"The final model of {name}")
                self._add_paragraph(final_models.constant_model_text(self._run, name, model))
        for name, model in models.items():
            if model.formula.terms:
                self._document.add_heading(f"The final model of {name}")
                self._write_formula(name, model, suffixes[name])
        if any(final_models.has_lasso_features(model) for model in models.values()):
            self._add_paragraph(final_models.selection_bias_text())

    def _write_formula(self, name: str, model: FinalModel, file_suffix: str) -> None:
        citation = self._cite(
            f"lasso_path{file_suffix}.png",
            f"rad_score{file_suffix}.csv",
            f"odds_table{file_suffix}.csv",
            f"formula{file_suffix}.csv",
            f"nomogram{file_suffix}.png",
        )
        text = PROSE.text(
            "final_model",
            terms=len(model.formula.terms),
            citation=citation,
            alpha=ALPHA,
            significant_odds_ratios=list(_significant_odds_ratios(model, privacy.public_names(self._run))),
        )
        self._add_paragraph(text, *final_models.cautions(self._run, name, model))

    def _write_survival(self, *, external: bool) -> None:
        heading = "Survival of the external patients" if external else "Survival"
        groupings_by_endpoint = survival.groupings(self._run, external=external)
        for number, (endpoint, groupings) in enumerate(groupings_by_endpoint.items(), 1):
            self._document.add_heading(f"{heading}: {self._run.titles.get(endpoint, endpoint)}")
            curves_name = survival.file_name("kaplan_meier", number, external=external)
            table_name = survival.file_name("survival_table", number, external=external)
            by_label, *by_entry = groupings
            follow_up = PROSE.text(
                "follow_up",
                patients=len(by_label.times),
                events=by_label.events.sum(),
                citation=self._cite(f"{curves_name}.png", f"{table_name}.csv"),
            )
            hazard_ratios = _hazard_ratio_sentences([by_label, *by_entry[:1]])
            self._add_paragraph(follow_up, *hazard_ratios, *survival.missing_class_notes(self._run, external=external))


def _performance_table(title: str, rows: Sequence[Performance]) -> TableBlock:
    """Tabulates the headline metrics and, where any row has one, the difference from tumour size."""
    header = ["Model", "AUC", *(metric.title for metric in HEADLINE_METRICS)]
    cells = [[row.name, str(row), *_headline_cells(row)] for row in rows]
    sentences = [f"{title}, with 95% intervals.", *leaderboard.chance_level_lines(rows), *_constant_model_notes(rows)]
    caption = " ".join(sentences)

    size_pairs = [row.versus_size if isinstance(row, ScoredRow) else None for row in rows]
    if any(size_pairs):
        header += ["AUC minus that of size", "p"]
        caption += " The p-values have Holm's correction."
        caption += differences.caption_notes([pair for pair in size_pairs if pair])
        for row_cells, pair in zip(cells, size_pairs, strict=True):
            if pair:
                row_cells.extend([leaderboard.difference_text(pair), leaderboard.p_text(pair.p_holm)])
            else:
                row_cells.extend([None, None])
    return TableBlock("", caption, header, cells)


def _headline_cells(row: Performance) -> list[str | float | None]:
    """Gives a cell for each headline metric: a rate as text with its interval, and any other as an unrounded number."""
    return [
        metric.text(row) if isinstance(metric, ThresholdMetric) else metric.value(row) for metric in HEADLINE_METRICS
    ]


def _constant_model_notes(rows: Sequence[Performance]) -> Iterator[str]:
    for row in rows:
        notes = list(leaderboard.constant_model_notes(row)) if isinstance(row, ScoredRow) else []
        if notes:
            yield f"{row.name}: {'; '.join(notes)}."


def _significant_odds_ratios(model: FinalModel, public_name: privacy.PublicName) -> Iterator[tuple[str, str]]:
    """Gives the name and the odds ratio of each variable whose multivariable odds ratio is significant.

    Features that the LASSO chose are left out, since their p-values are not valid after that selection.
    """
    for variable in model.variables:
        if variable.adjusted is None or final_models.is_lasso_feature(model, variable.term):
            continue
        if odds_ratios.odds_ratio(variable.adjusted).p < ALPHA:
            yield variable.term.label(public_name), odds_ratios.odds_ratio_text(variable.adjusted)


def _hazard_ratio_sentences(groupings: Sequence[survival.Grouping]) -> Iterator[str]:
    for grouping in groupings:
        if grouping.comparison.hazard_ratio:
            entry = None if grouping.name == survival.BY_LABEL else grouping.name
            yield PROSE.text("hazard_ratio", entry=entry, ratio=grouping.ratio_text, logrank_p=grouping.p_text)
