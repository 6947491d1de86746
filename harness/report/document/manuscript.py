"""Methods and Results as a Word document. It states what the run did, and marks what only the author knows."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.report import leaderboard
from harness.report.document import privacy
from harness.report.document.blocks import Chart, Drawn, TableBlock
from harness.report.document.sections import differences, final_models, methods, robustness, summary, survival
from harness.report.document.word import Word
from harness.report.leaderboard import difference_text, p_text
from harness.results.folder import StoredRun
from harness.results.schema import Performance, ScoredRow
from harness.stats.ranking import ALPHA
from harness.wording import count

QUESTIONS = {
    "Design": (
        "the type of study; the hospitals and dates; the criteria for inclusion and exclusion; ethical approval and "
        "consent; any overlap with earlier studies",
        "how the outcome was defined, who determined it, and whether they were blinded; how each clinical value was "
        "measured, and in which unit; why the cohort has this size",
    ),
    "Images and features": (
        "scanners, protocols, and the time from imaging to the outcome; who drew the masks, with which software, and "
        "whether they were blinded; for features from the table, how they were extracted",
    ),
    "Stability and harmonisation of features": ("any second reader's experience and blinding; what a site stands for",),
}


class Manuscript:
    def __init__(self, run: StoredRun, drawn: Drawn) -> None:
        self.run, self.drawn, self.results = run, drawn, run.results
        warning = "SYNTHETIC DATA: these figures say nothing about real patients. " * run.results.synthetic
        self.word = Word(leaderboard.title(run.results), f"{warning}A draft by mvi-zoo, for research only.")
        self.numbers: Counter[str] = Counter()
        self.cited: list[tuple[str, TableBlock | Chart, bytes]] = []

    @property
    def best(self) -> ScoredRow:
        """The row that the text is about: the best model, even where a score is ahead of it."""
        return next((row for row in self.run.rows if row.fitted), self.run.rows[0])

    def write(self) -> bytes:
        self.word.for_the_author(
            "title, abstract and introduction. Replace every yellow note, and check every sentence"
        )
        self.word.heading("Methods", 1)
        for heading, paragraphs in methods.sections(self.run).items():
            self.word.heading(heading)
            for question in QUESTIONS.get(heading, ()):
                self.word.for_the_author(question)
            for paragraph in paragraphs:
                self.word.paragraph(paragraph)
            if heading == "Models" and (bare := [row.name for row in self.run.rows if not row.method]):
                self.word.for_the_author(f"describe {', '.join(bare)}, from the model cards and settings.csv")
        self.word.paragraph(methods.software(self.run))
        self.word.heading("Results", 1)
        for section in (self._patients, self._features, self._performance, self._external, self._final, self._survival):
            section()
        self.word.for_the_author("discussion; funding and conflicts of interest; where data, code and model can be had")
        return self.word.content()

    def cite(self, *items: str | TableBlock) -> str:
        """Such as ` (Table 2, Figure 3)`, for those of the page's files that exist. They follow the paragraph."""
        first = len(self.cited)
        for item in items:
            if found := (item, b"") if isinstance(item, TableBlock) else self.drawn.get(item):
                kind = "Table" if isinstance(found[0], TableBlock) else "Figure"
                self.numbers[kind] += 1
                self.cited.append((f"{kind} {self.numbers[kind]}", *found))
        return f" ({', '.join(number for number, *_ in self.cited[first:])})" if self.cited[first:] else ""

    def say(self, *sentences: str) -> None:
        self.word.paragraph(*sentences)
        for number, block, png in self.cited:
            if isinstance(block, TableBlock):
                self.word.table(number, block)
            else:
                self.word.figure(number, block, png)
        self.cited.clear()

    def _patients(self) -> None:
        results = self.results
        self.word.heading("Patients")
        self.say(
            f"The development cohort had {results.patients} patients, of whom {results.positives} "
            f"({results.positives / results.patients:.0%}) were "
            f"positive{self.cite('flow.png', 'cohort_by_label.csv')}.",
            leaderboard.exclusions(results),
            *leaderboard.doubts(results),
        )

    def _features(self) -> None:
        agreement = [block for block in robustness.agreement(self.run) if isinstance(block, str)]
        if agreement or "site_effect.csv" in self.drawn:
            self.word.heading("Stability of the features")
        for text in agreement:
            self.say(f"{text.removesuffix('.')}{self.cite('reader_agreement.png')}.")
        if "site_effect.csv" in self.drawn:
            remains = [robustness.SITE_REMAINS] * robustness.site_remains(self.run)
            measured = f"The site effect was measured before and after ComBat{self.cite('site_effect.csv')}."
            self.say(measured, *robustness.unharmonised(self.run), *remains)

    def _performance(self) -> None:
        run = self.run
        best = self.best
        self.word.heading("Performance on held-out patients")
        table = _performance_table("Cross-validated performance", run.rows)
        tied = [row.name for row in run.rows if row.tied_with_best and row is not best]
        self.say(
            f"The model{' with the highest AUC' * (len(run.rows) > 1)}{summary.of_those_shown(run)} was {best.name}, "
            f"with {_figures(best)}"
            f"{self.cite(table, 'roc_overlaid.png')}.",
            *["Its AUC was not shown to be above chance."] * (not best.above_chance),
            *[f"It ranked {best.rank} of {run.scored} on the same patients, and a figure that is picked is optimistic."]
            * (run.scored > 1),
            *[f"The data did not rule out that {', '.join(tied)} could be the best."] * bool(tied),
            *summary.comparisons(run, best),
            summary.power(run),
        )
        if cited := self.cite("calibration.png", "decision_curves.png"):
            self.say(f"Calibration and net benefit were assessed on the held-out probabilities{cited}.")
        if cited := self.cite("auc_by_site.png", "auc_by_size.png"):
            self.say(f"Performance in subgroups was explored, and not tested{cited}.")
        if cited := self.cite("importance.png"):
            shown = privacy.name_filter(run)
            sentences = [f"The inputs were ranked by their effect on held-out patients{cited}."]
            if leading := [shown(tested.name) for tested in run.entries[best.name].inputs_that_mattered[:3]]:
                sentences.append(f"For {best.name}, the first were {', '.join(leading)}.")
            self.say(*sentences)

    def _external(self) -> None:
        if not ((external := self.results.external) and external.entries):
            return
        self.word.heading("External validation")
        table = _performance_table("Performance on the external patients", external.entries)
        first = next((row for row in external.entries if row.name == self.best.name), external.entries[0])
        self.say(
            f"The external cohort had {count(external.patients, 'patient')}, of whom {external.positives} were "
            f"positive{self.cite('external_by_label.csv')}. There, {first.name} had {_figures(first)}"
            f"{self.cite(table, 'external_roc_overlaid.png', 'external_calibration.png')}.",
            *[summary.EXTERNAL_UNHARMONISED] * any(row.harmonised for row in self.run.rows),
        )

    def _final(self) -> None:
        models = {name: own for name, own in final_models.final_models(self.run).items() if own.formula.terms}
        shown, endings = privacy.name_filter(self.run), final_models.endings(self.run)
        for name, model in final_models.final_models(self.run).items():
            if not model.formula.terms:
                self.word.heading(f"The final model of {name}")
                self.say(final_models.constant_text(self.run, name, model))
        for name, model in models.items():
            self.word.heading(f"The final model of {name}")
            files = ("lasso_path{}.png", "rad_score{}.csv", "odds_table{}.csv", "formula{}.csv", "nomogram{}.png")
            cited = self.cite(*(file.format(endings[name]) for file in files))
            # A chosen feature's p-value is no test, so the text quotes none.
            tested = (own for own in model.variables if not (model.path and own.term.column in model.path.coefficients))
            found = [
                f"{own.term.label(shown)}, {final_models.ratio_text(own.adjusted)}"
                for own in tested
                if own.adjusted and final_models.ratio(own.adjusted)[3] < ALPHA
            ]
            self.say(
                f"Fitted on all development patients, the model had {count(len(model.formula.terms), 'term')}{cited}.",
                *[f"These had a multivariable odds ratio with p < {ALPHA}: {'; '.join(found)}."] * bool(found),
                *final_models.cautions(self.run, name, model),
            )
        if any(map(final_models.has_signature, models.values())):
            self.say(final_models.SELECTION)

    def _survival(self) -> None:
        for prefix, external in (("", False), ("external_", True)):
            for number, (endpoint, groups) in enumerate(survival.groupings(self.run, external=external).items(), 1):
                self.word.heading(
                    f"Survival{' of the external patients' * external}: {self.run.titles.get(endpoint, endpoint)}"
                )
                ending = f"_{number}" * (number > 1)
                cited = self.cite(f"{prefix}kaplan_meier{ending}.png", f"{prefix}survival_table{ending}.csv")
                followed = (
                    f"Of {len(groups[0].times)} patients with follow-up, {groups[0].events.sum()} had the event{cited}."
                )
                self.say(followed, *_hazards(groups[:2]), *survival.without_classes(self.run, external))
        if self.run.cohort.endpoints:
            self.word.for_the_author(
                "how each endpoint was defined, from when its time counts, and how long follow-up was"
            )


def _figures(row: Performance) -> str:
    if not row.confusion:
        reason = ", since it was constant in every fold" if isinstance(row, ScoredRow) else ""
        return f"an AUC of {row}, and no threshold{reason}"
    sensitivity, specificity = leaderboard.rates(row)
    return f"an AUC of {row}, a sensitivity of {sensitivity} and a specificity of {specificity}"


def _performance_table(caption: str, rows: Sequence[Performance]) -> TableBlock:
    header, caption = ["Model", "AUC", "Sensitivity", "Specificity", "Brier"], f"{caption}, with 95% intervals."
    caption = " ".join([caption, *leaderboard.chance_of_noise(rows), *_constant_models(rows)])
    cells = [[row.name, str(row), *leaderboard.rates(row), row.brier] for row in rows]
    if any(versus := [row.versus_size if isinstance(row, ScoredRow) else None for row in rows]):
        header, caption = [*header, "AUC minus that of size", "p"], f"{caption} The p-values have Holm's correction."
        caption += differences.why_not_plain(filter(None, versus))
        for own, pair in zip(cells, versus, strict=True):
            own += [difference_text(pair), p_text(pair.p_holm)] if pair else [None, None]
    return TableBlock("", caption, header, cells)


def _constant_models(rows: Sequence[Performance]) -> Iterator[str]:
    for row in rows:
        if isinstance(row, ScoredRow) and (notes := "; ".join(leaderboard.constancy(row))):
            yield f"{row.name}: {notes}."


def _hazards(groups: list[survival.Grouping]) -> Iterator[str]:
    for group in (group for group in groups if group.contrast.hazard_ratio):
        who = (
            "truly positive patients" if group.name == survival.LABEL else f"patients whom {group.name} called positive"
        )
        yield f"The hazard ratio of {who} was {group.ratio_text}, with a log-rank p of {group.p_text}."
