"""The models that were fitted on all development patients: formula, LASSO path, odds ratios, nomogram, calculator."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from harness.files import csv_text
from harness.formula import RAD_SCORE, Effect, FinalModel, Formula, LassoPath, Term
from harness.report.calculator import Trained, calculator_page
from harness.report.document import charts, privacy
from harness.report.document.blocks import Attachment, Block, Chart, TableBlock
from harness.report.document.nomogram import nomogram
from harness.report.leaderboard import NOTHING, p_text
from harness.report.levels import level
from harness.results.folder import StoredRun
from harness.stats.delong import Z95

Shown = Callable[[str], str]
EVENTS_A_TERM = 10
SELECTION = (
    "Features that the LASSO chose were chosen for fitting these very patients. Their odds ratios are therefore too "
    "far from 1, their intervals too narrow and their p-values too small, and they should not be read as tests. The "
    "odds ratio of a rad-score is from its cross-fitted values, which removes most of that bias. Its standard error "
    "was multiplied by 1.6, because those values depend on each other; this factor is mvi-zoo's own, from simulation."
)


def final_models(run: StoredRun) -> dict[str, FinalModel]:
    """By entry. A combined model is first, and its files have the plain names."""
    found = {row.name: own for row in run.rows if (own := run.entries[row.name].final_model)}
    found = {name: model for name, model in found.items() if not privacy.uses_an_identifier(run, model.formula)}
    combines = {row.name: bool({"clinical", "size", "mask"} & set(row.given)) for row in run.rows}
    return dict(sorted(found.items(), key=lambda item: (not combines[item[0]], ":" in item[0], item[0])))


def endings(run: StoredRun) -> dict[str, str]:
    """By entry, what the names of its files end in."""
    plain = [re.sub(r"\W+", "_", name, flags=re.ASCII) for name in final_models(run)]
    unique = (f"_{own}" + f"_{index}" * (plain.count(own) > 1) if index else "" for index, own in enumerate(plain))
    return dict(zip(final_models(run), unique, strict=True))


def blocks(run: StoredRun) -> Iterator[Block]:
    if not (models := final_models(run)):
        return
    shown, results, rows = privacy.name_filter(run), run.results, {row.name: row for row in run.rows}
    yield (
        f"These models were fitted on all {results.patients} development patients, as the train command does. They "
        "are for use on new patients. No figure of performance comes from them; those are from held-out patients."
    )
    if any(map(has_signature, models.values())):
        yield SELECTION
    for (name, model), ending in zip(models.items(), endings(run).values(), strict=True):
        if not model.formula.terms:
            yield constant_text(run, name, model)
            if model.path:
                yield _path(f"lasso_path{ending}", name, model.path, shown)
            continue
        yield from cautions(run, name, model)
        after = (
            " Features are as ComBat left them, so only the predict command can compute them." * rows[name].harmonised
        )
        yield _formula(f"formula{ending}", f"The formula of {name}.{after}", model.formula, shown)
        for score in (term.score for term in model.formula.terms if term.score):
            yield _formula(f"rad_score{ending}", f"The rad-score in {name}.{after}", score, shown)
        if model.path:
            yield _path(f"lasso_path{ending}", name, model.path, shown)
        if model.variables:
            yield _odds_table(f"odds_table{ending}", name + per_lesion(run), model, shown)
        yield nomogram(f"nomogram{ending}", name, model.formula, shown)
        if not rows[name].harmonised:
            trained = Trained(name, results.outcome, results.patients, results.synthetic)
            page = calculator_page(model.formula, trained, rows[name].threshold, shown)
            yield Attachment(f"calculator{ending}.html", f"An offline calculator of {name}, for research only.", page)
    header = ["model", "variable", "odds_ratio", "ci_low", "ci_high", "p", "method", "reference"]
    yield Attachment("odds_ratios.csv", "All odds ratios, unrounded.", csv_text(header, _odds_rows(models, shown)))


def has_signature(model: FinalModel) -> bool:
    """Whether the formula holds features that a LASSO chose."""
    entered_path = model.path.coefficients if model.path else {}
    return any(term.column in entered_path for term in model.formula.inputs())


def constant_text(run: StoredRun, name: str, model: FinalModel) -> str:
    conclusion = (
        f"The final model of {name} is constant: it gives every patient the probability "
        f"{expit(model.formula.intercept):.3f}. It has no nomogram, calculator or threshold."
    )
    return " ".join([*_left_out(run, name, model), conclusion])


def _left_out(run: StoredRun, name: str, model: FinalModel) -> Iterator[str]:
    shown = privacy.name_filter(run)
    if model.path and not model.path.features_kept():
        yield f"In {name}, the LASSO chose no feature, so there is no {RAD_SCORE}."
    if model.reversed_score:
        yield f"In {name}, the {RAD_SCORE} was left out, since its coefficient would have been negative."
    for repeat in model.repeats:
        left_out = repeat.left_out.label(shown)
        yield f"In {name}, {left_out} was left out, since it nearly repeats {repeat.kept.label(shown)}."


def cautions(run: StoredRun, name: str, model: FinalModel) -> Iterator[str]:
    yield from _left_out(run, name, model)
    fewer, terms = min(run.results.positives, run.results.patients - run.results.positives), len(model.formula.terms)
    if fewer < EVENTS_A_TERM * terms:
        yield (
            f"The final model of {name} has {terms} terms for {fewer} patients in the smaller class. With fewer than "
            f"{EVENTS_A_TERM} such patients a term, its odds ratios are uncertain."
        )


def per_lesion(run: StoredRun) -> str:
    lesions = sum(patient.lesions for patient in run.cohort.group(external=False))
    return f", with one row for each of {lesions} lesions" * (lesions > run.results.patients)


def uses_firth(model: FinalModel) -> bool:
    return any(effect and effect.is_firth for own in model.variables for effect in (own.alone, own.adjusted))


def _formula(file: str, caption: str, formula: Formula, shown: Shown) -> TableBlock:
    rows: list[list[Any]] = [["(intercept)", formula.intercept, None, None]]
    for term in formula.terms:
        empty = None if term.score else term.typical if term.category is None else 0
        rows.append([term.label(shown), term.coefficient, empty, term.floor])
    how = (
        f"The {RAD_SCORE} is" if file.startswith("rad") else "The probability is 1 / (1 + exp(−x)), where x is"
    ) + " the intercept plus each coefficient times its value, in the column's own unit. A category is 1 or 0."
    header = ["Term", "Coefficient", "Value if empty", "Lower values count as"]
    width = 4 if any(term.floor for term in formula.terms) else 3
    formats = {"Coefficient": "{:.7g}".format, **dict.fromkeys(header[2:], "{:.6g}".format)}
    return TableBlock(file, f"{caption} {how}", header[:width], [row[:width] for row in rows], formats)


def _path(file: str, model: str, path: LassoPath, shown: Shown) -> Chart:
    figure = charts.blank(2.9)
    left, right = figure.subplots(1, 2, sharex=True, subplot_kw={"xlabel": "log10 of the penalty λ"})
    x = np.log10(path.penalties)
    left.plot(x, path.deviance, "o-", color=charts.BLUE, markersize=3, linewidth=1)
    for trace in path.coefficients.values():
        is_kept = bool(trace[path.chosen])
        right.plot(x, trace, color=charts.BLUE if is_kept else charts.PALE, linewidth=0.9, zorder=2 + is_kept)
    for panel, title in ((left, "Held-out deviance"), (right, "Coefficient for one SD")):
        panel.axvline(x[path.chosen], color=charts.ORANGE, linestyle="--", linewidth=0.9)
        panel.set_ylabel(title)
    caption = (
        f"The LASSO path of {model}. The dashed line is the chosen penalty, λ = {path.penalties[path.chosen]:.3g}, "
    )
    if kept := path.features_kept():
        caption += (
            f"with the lowest deviance in the inner folds. The dark lines are the features kept there (n = {kept})."
        )
    else:
        caption += "which keeps no feature. No weaker penalty had a clearly lower deviance in the inner folds."
    rows = list(zip(path.penalties, path.deviance, *path.coefficients.values(), strict=True))
    return Chart(
        file, caption, figure, TableBlock(file, "", ["penalty", "deviance", *map(shown, path.coefficients)], rows)
    )


def ratio(effect: Effect) -> list[float]:
    """The odds ratio, its Wald interval and its p-value."""
    with np.errstate(over="ignore"):
        ratios = np.exp(effect.log_odds + Z95 * effect.se * np.array([0, -1, 1]))
    return [*ratios.tolist(), float(2 * norm.sf(abs(effect.log_odds) / effect.se))]


def ratio_text(effect: Effect) -> str:
    """With enough digits to tell the interval's ends apart, which a small unit needs."""
    digits = int(np.clip(2 - np.floor(np.log10(Z95 * effect.se)), 3, 12))
    texts = (f"{own:#.{digits}g}".removesuffix(".") if own < 10**digits else f"{own:.0f}" for own in ratio(effect)[:3])
    return "{} ({}–{})".format(*(own if len(own) < 16 else "∞" for own in texts)) + "*" * effect.is_firth


def _odds_table(file: str, name: str, model: FinalModel, shown: Shown) -> TableBlock:
    def cells(effect: Effect | None) -> list[str]:
        return [ratio_text(effect), p_text(ratio(effect)[3])] if effect else [NOTHING] * 2

    rows = [[_versus(own.term, shown), *cells(own.alone), *cells(own.adjusted)] for own in model.variables]
    effects = [effect for own in model.variables for effect in (own.alone, own.adjusted)]
    caption = f"Odds ratios (OR) in {name}, without a penalty and for one unit, with Wald 95% intervals."
    caption += " One unit of a logarithm is a tenfold value." * any(own.term.floor for own in model.variables)
    if uses_firth(model):
        caption += " * By Firth's method, since the inputs separate the classes; these intervals are rough."
    caption += f" {NOTHING} The variable is constant, or follows from others." * (None in effects)
    return TableBlock(file, caption, ["Variable", "Univariable OR", "p", "Multivariable OR", "p"], rows)


def _versus(term: Term, shown: Shown) -> str:
    if term.reference is None:
        return term.label(shown)
    return f"{term.label(shown)} vs {level(term.column, term.reference, shown)}"


def _odds_rows(models: Mapping[str, FinalModel], shown: Shown) -> Iterator[list[Any]]:
    def row(model: str, term: Term, effect: Effect) -> list[Any]:
        reference = "" if term.reference is None else level(term.column, term.reference, shown)
        return [model, term.label(shown), *ratio(effect), "Firth" if effect.is_firth else "ordinary", reference]

    variables = [(name, own) for name, model in models.items() for own in model.variables]
    alone = {own.term.label(): row("univariable", own.term, own.alone) for _, own in reversed(variables) if own.alone}
    yield from reversed(alone.values())
    yield from (row(name, own.term, own.adjusted) for name, own in variables if own.adjusted)
