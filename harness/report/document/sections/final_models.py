"""The models that were fitted on all development patients: formula, LASSO path, odds ratios, nomogram, calculator.

The paragraphs are in `templates/final_models.jinja`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from harness.formula import RAD_SCORE, FinalModel, Formula, LassoPath, Term
from harness.report.calculator import ModelDescription, calculator_page
from harness.report.document import charts, odds_ratios, privacy
from harness.report.document.blocks import Attachment, Block, Chart, TableBlock
from harness.report.document.nomogram import nomogram
from harness.report.document.privacy import PublicName
from harness.report.document.templating import Prose
from harness.results.folder import StoredRun
from harness.results.schema import ScoredRow

PROSE = Prose("final_models.jinja")
LEAST_PATIENTS_A_TERM = 10
"""The report warns if the smaller class has fewer than this many patients for each term of a model."""
CLINICAL_INPUTS = {"clinical", "size", "mask"}
"""A model that is given one of these counts as a combined model, and not as one of features alone."""


def final_models(run: StoredRun) -> dict[str, FinalModel]:
    """Gives the final models that may be shown, by the name of their row.

    Combined models come first, and among them an entry comes before its variants.
    """
    models = {}
    for row in sorted(run.rows, key=_display_order):
        model = run.entries[row.name].final_model
        if model and not privacy.uses_an_identifier(run, model.formula):
            models[row.name] = model
    return models


def _display_order(row: ScoredRow) -> tuple[bool, bool, str]:
    has_features_alone = CLINICAL_INPUTS.isdisjoint(row.given)
    is_variant = ":" in row.name  # `RowName` is not used, since it may fail to parse a title that the user chose.
    return has_features_alone, is_variant, row.name


def file_suffixes(model_names: Sequence[str]) -> dict[str, str]:
    """Gives the suffix of each model's file names. That of the first model is empty, so it gets `nomogram.png`."""
    safe_names = [re.sub(r"\W+", "_", name, flags=re.ASCII) for name in model_names]
    suffixes = {}
    for index, (name, safe_name) in enumerate(zip(model_names, safe_names, strict=True)):
        if index == 0:
            suffixes[name] = ""
        elif safe_names.count(safe_name) > 1:
            suffixes[name] = f"_{safe_name}_{index}"
        else:
            suffixes[name] = f"_{safe_name}"
    return suffixes


def blocks(run: StoredRun) -> Iterator[Block]:
    models = final_models(run)
    if not models:
        return
    yield PROSE.text("introduction", patients=run.results.patients)
    if any(has_lasso_features(model) for model in models.values()):
        yield selection_bias_text()
    public_name = privacy.public_names(run)
    suffixes = file_suffixes(list(models))
    rows_by_name = {row.name: row for row in run.rows}
    for name, model in models.items():
        if model.formula.terms:
            yield from _model_blocks(run, rows_by_name[name], model, suffixes[name], public_name)
        else:
            yield constant_model_text(run, name, model)
            if model.path:
                yield _lasso_path_chart(f"lasso_path{suffixes[name]}", name, model.path, public_name)
    yield odds_ratios.all_odds_ratios(models, public_name)


def has_lasso_features(model: FinalModel) -> bool:
    """Whether the formula holds features that a LASSO chose."""
    return any(is_lasso_feature(model, term) for term in model.formula.inputs())


def is_lasso_feature(model: FinalModel, term: Term) -> bool:
    """Whether the term is one of the features among which the model's LASSO chose."""
    return model.path is not None and term.column in model.path.coefficients


def selection_bias_text() -> str:
    """Warns that the odds ratios of features that a LASSO chose are biased."""
    return PROSE.text("selection_bias")


def constant_model_text(run: StoredRun, name: str, model: FinalModel) -> str:
    """Says why a model has no terms, and which probability it gives every patient."""
    conclusion = PROSE.text("constant_model", name=name, probability=expit(model.formula.intercept))
    return " ".join([*_left_out_terms(run, name, model), conclusion])


def cautions(run: StoredRun, name: str, model: FinalModel) -> list[str]:
    """Gives a paragraph for each term that the model left out, and one if it has too many terms for the cohort."""
    paragraphs = _left_out_terms(run, name, model)
    smaller_class = run.results.smaller_class_size
    terms = len(model.formula.terms)
    if smaller_class < LEAST_PATIENTS_A_TERM * terms:
        paragraphs += PROSE.paragraphs(
            "too_many_terms",
            name=name,
            terms=terms,
            smaller_class=smaller_class,
            least_patients_a_term=LEAST_PATIENTS_A_TERM,
        )
    return paragraphs


def per_lesion_note(run: StoredRun) -> str:
    """Gives the clause which says that a fit had a row for each lesion. It is empty if no patient has several."""
    lesions = sum(patient.lesions for patient in run.cohort.select_patients(external=False))
    if lesions > run.results.patients:
        return f", with one row for each of {lesions} lesions"
    return ""


def _left_out_terms(run: StoredRun, name: str, model: FinalModel) -> list[str]:
    """Gives the paragraphs that say which terms the model left out, and why."""
    public_name = privacy.public_names(run)
    return PROSE.paragraphs(
        "left_out_terms",
        name=name,
        chose_no_feature=model.path is not None and not model.path.features_kept(),
        has_reversed_score=model.reversed_score,
        repeated_terms=[(pair.left_out.label(public_name), pair.kept.label(public_name)) for pair in model.repeats],
    )


def _model_blocks(
    run: StoredRun, row: ScoredRow, model: FinalModel, suffix: str, public_name: PublicName
) -> Iterator[Block]:
    """Gives all that the page shows of a model that has terms. `suffix` ends the names of its files."""
    name = row.name
    yield from cautions(run, name, model)
    yield from _formula_tables(row, model.formula, suffix, public_name)
    if model.path:
        yield _lasso_path_chart(f"lasso_path{suffix}", name, model.path, public_name)
    if model.variables:
        yield odds_ratios.odds_table(f"odds_table{suffix}", name + per_lesion_note(run), model, public_name)
    yield nomogram(f"nomogram{suffix}", name, model.formula, public_name)
    if not row.harmonised:  # A calculator cannot apply ComBat.
        description = ModelDescription(name, run.results.outcome, run.results.patients, run.results.synthetic)
        page = calculator_page(model.formula, description, row.threshold, public_name)
        yield Attachment(f"calculator{suffix}.html", f"An offline calculator of {name}, for research only.", page)


def _formula_tables(row: ScoredRow, formula: Formula, suffix: str, public_name: PublicName) -> Iterator[TableBlock]:
    """Tabulates the formula. If one of its terms is a rad-score, a second table gives the rad-score's own formula."""
    combat_note = ""
    if row.harmonised:
        combat_note = " Features are as ComBat left them, so only the predict command can compute them."
    sum_in_words = (
        "the intercept plus each coefficient times its value, in the column's own unit. A category is 1 or 0."
    )
    caption = f"The formula of {row.name}.{combat_note} The probability is 1 / (1 + exp(−x)), where x is {sum_in_words}"
    yield _coefficient_table(f"formula{suffix}", caption, formula, public_name)
    for term in formula.terms:
        if term.score:
            caption = f"The {RAD_SCORE} in {row.name}.{combat_note} The {RAD_SCORE} is {sum_in_words}"
            yield _coefficient_table(f"rad_score{suffix}", caption, term.score, public_name)


def _coefficient_table(file_name: str, caption: str, formula: Formula, public_name: PublicName) -> TableBlock:
    header = ["Term", "Coefficient", "Value if empty", "Lower values count as"]
    rows: list[list[Any]] = [["(intercept)", formula.intercept, None, None]]
    rows += [[term.label(public_name), term.coefficient, _value_if_empty(term), term.floor] for term in formula.terms]
    if not any(term.floor for term in formula.terms):
        header = header[:-1]
        rows = [row[:-1] for row in rows]
    formats = {
        "Coefficient": "{:.7g}".format,
        "Value if empty": "{:.6g}".format,
        "Lower values count as": "{:.6g}".format,
    }
    return TableBlock(file_name, caption, header, rows, formats)


def _value_if_empty(term: Term) -> float | None:
    """The value that the formula uses where a patient's cell is empty."""
    if term.score:
        return None  # A score is computed, and so is never empty.
    return term.typical if term.category is None else 0


def _lasso_path_chart(file_name: str, model_name: str, path: LassoPath, public_name: PublicName) -> Chart:
    penalty = path.penalties[path.chosen]
    caption = f"The LASSO path of {model_name}. The dashed line is the chosen penalty, λ = {penalty:.3g}, "
    if kept := path.features_kept():
        caption += (
            f"with the lowest deviance in the inner folds. The dark lines are the features kept there (n = {kept})."
        )
    else:
        caption += "which keeps no feature. No weaker penalty had a clearly lower deviance in the inner folds."
    header = ["penalty", "deviance", *(public_name(feature) for feature in path.coefficients)]
    rows = list(zip(path.penalties, path.deviance, *path.coefficients.values(), strict=True))
    return Chart(file_name, caption, _draw_lasso_path(path), TableBlock(file_name, "", header, rows))


def _draw_lasso_path(path: LassoPath) -> Figure:
    """Draws the deviance on the left and the coefficients on the right, both against the penalty."""
    figure = charts.blank_figure(2.9)
    left, right = figure.subplots(1, 2, sharex=True, subplot_kw={"xlabel": "log10 of the penalty λ"})
    log_penalties = np.log10(path.penalties)
    left.plot(log_penalties, path.deviance, "o-", color=charts.BLUE, markersize=3, linewidth=1)
    left.set_ylabel("Held-out deviance")
    for coefficients in path.coefficients.values():
        if coefficients[path.chosen]:  # The feature is kept.
            right.plot(log_penalties, coefficients, color=charts.BLUE, linewidth=0.9, zorder=3)
        else:
            right.plot(log_penalties, coefficients, color=charts.PALE, linewidth=0.9, zorder=2)
    right.set_ylabel("Coefficient for one SD")
    for panel in (left, right):
        panel.axvline(log_penalties[path.chosen], color=charts.ORANGE, linestyle="--", linewidth=0.9)
    return figure
