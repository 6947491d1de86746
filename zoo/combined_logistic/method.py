"""Clinical values, size and the rad-score in one logistic model."""

import math
from collections.abc import Sequence

import numpy as np

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from harness.formula import RAD_SCORE, FinalModel, Formula
from zoo.common.linear import formula_predictor
from zoo.common.rad_score import RadScore, fit_rad_score
from zoo.common.regression import odds_ratios
from zoo.common.size import log_volume
from zoo.common.tabular import NothingVaries
from zoo.common.terms import column_terms, plain_term

from .selection import CandidateTerm, TermSelection, add_rad_score, drop_collinear


def prepare(case: Case, context: Context) -> Sample:
    """Gives the tumour's size, the clinical values and the radiomics features, in that order."""
    size = {}
    if case.size is not None:
        size[case.size_column] = case.size
    elif case.masks:
        size["mask volume (ml)"] = math.exp(log_volume(case))
    clinical = {name: value for name, value in case.clinical.items() if name not in size}
    # The size comes first: if a clinical column repeats it and is no more complete, `drop_collinear` keeps the size.
    return {**size, **clinical, **case.features}


def fit(train: TrainingSet, context: Context) -> Weights:
    samples = list(train.samples)
    candidates = _clinical_candidates(samples, train)
    rad_score = _rad_score_if_any(samples, train, context)
    if not candidates and not rad_score:
        raise NothingVaries

    selection = drop_collinear(candidates, train)
    if rad_score and rad_score.formula.terms and np.ptp(rad_score.cross_fitted) > 0:
        selection = add_rad_score(selection, _rad_score_candidate(rad_score, samples))
    formula = _fit_formula(selection)

    used_columns = [term.column for term in formula.inputs()]
    context.record("selected_features", list(dict.fromkeys(used_columns)))
    if context.is_final:
        final_model = FinalModel(
            formula=formula,
            variables=odds_ratios(selection.terms(), selection.values(), train),
            path=rad_score.path if rad_score else None,
            repeats=selection.repeats,
            reversed_score=selection.reversed_score,
        )
        context.record("final_model", final_model.model_dump())
    return {"formula": formula.model_dump()}


def predictor(weights: Weights, context: Context) -> Predictor:
    return formula_predictor(weights)


def _clinical_candidates(samples: Sequence[Sample], train: TrainingSet) -> list[CandidateTerm]:
    """Makes the terms of the size and of the clinical columns."""
    columns = [name for name in samples[0] if not train.is_feature(name)]
    candidates = []
    for column in columns:
        for term in column_terms(column, samples, train.patients):
            values = np.array([term.value(sample) for sample in samples])
            candidates.append(CandidateTerm(term, values))
    return candidates


def _rad_score_if_any(samples: Sequence[Sample], train: TrainingSet, context: Context) -> RadScore | None:
    """Fits the rad-score. It gives None if no radiomics feature varies, and the model then has only the other terms."""
    feature_names = [name for name in samples[0] if train.is_feature(name)]
    radiomics = [{name: sample[name] for name in feature_names} for sample in samples]
    try:
        return fit_rad_score(radiomics, train, context)
    except NothingVaries:
        return None


def _rad_score_candidate(rad_score: RadScore, samples: Sequence[Sample]) -> CandidateTerm:
    """Makes the rad-score's term, with its cross-fitted values.

    A score that was fitted to these lesions' own labels would seem too good, and would outweigh the clinical values.
    """
    # The term's axis in the report must span both the cross-fitted scores and those of the final formula.
    fitted_scores = [rad_score.formula.log_odds(sample) for sample in samples]
    term = plain_term(RAD_SCORE, np.append(rad_score.cross_fitted, fitted_scores))
    return CandidateTerm(term.model_copy(update={"score": rad_score.formula}), rad_score.cross_fitted)


def _fit_formula(selection: TermSelection) -> Formula:
    """Fits a coefficient for each selected term, and leaves out a term whose effect cannot be estimated."""
    regression = selection.fit_regression()
    terms = []
    for term, effect in zip(selection.terms(), regression.effects, strict=True):
        if effect:
            terms.append(term.model_copy(update={"coefficient": effect.log_odds}))
    return Formula(intercept=regression.intercept, terms=terms)
