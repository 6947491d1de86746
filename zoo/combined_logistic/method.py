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

from .choice import Candidate, with_rad_score, without_repeats


def prepare(case: Case, context: Context) -> Sample:
    size = {}
    if case.size is not None:
        size[case.size_column] = case.size
    elif case.masks:
        size["mask volume (ml)"] = math.exp(log_volume(case))
    clinical = {name: value for name, value in case.clinical.items() if name not in size}
    # The size is first, so that it is the one to stay where a clinical column repeats it.
    return {**size, **clinical, **case.features}


def fit(train: TrainingSet, context: Context) -> Weights:
    samples = list(train.samples)
    columns = [name for name in samples[0] if not train.is_feature(name)]
    terms = [term for column in columns for term in column_terms(column, samples, train.patients)]
    candidates = [Candidate(term, np.array([term.value(sample) for sample in samples])) for term in terms]
    score = _rad_score(samples, train, context)
    if not candidates and not score:
        raise NothingVaries

    choice = without_repeats(candidates, train)
    if score and score.formula.terms and np.ptp(score.cross_fitted):
        choice = with_rad_score(choice, _as_candidate(score, samples))
    found = choice.regression()
    effects = zip(choice.terms(), found.effects, strict=True)
    weighted = [term.model_copy(update={"coefficient": effect.log_odds}) for term, effect in effects if effect]
    formula = Formula(intercept=found.intercept, terms=weighted)
    context.record("selected_features", list(dict.fromkeys(term.column for term in formula.inputs())))
    if context.is_final:
        final = FinalModel(
            formula=formula,
            variables=odds_ratios(choice.terms(), choice.values(), train),
            path=score.path if score else None,
            repeats=choice.repeats,
            reversed_score=choice.reversed_score,
        )
        context.record("final_model", final.model_dump())
    return {"formula": formula.model_dump()}


def _rad_score(samples: Sequence[Sample], train: TrainingSet, context: Context) -> RadScore | None:
    """None without radiomics, which leaves the plain clinical model."""
    features = [name for name in samples[0] if train.is_feature(name)]
    try:
        return fit_rad_score([{name: sample[name] for name in features} for sample in samples], train, context)
    except NothingVaries:
        return None


def _as_candidate(score: RadScore, samples: Sequence[Sample]) -> Candidate:
    """With its cross-fitted values: a score that has seen these labels would drown the clinical values."""
    fitted = [score.formula.log_odds(sample) for sample in samples]
    span = plain_term(RAD_SCORE, np.append(score.cross_fitted, fitted))
    return Candidate(span.model_copy(update={"score": score.formula}), score.cross_fitted)


def predictor(weights: Weights, context: Context) -> Predictor:
    return formula_predictor(weights)
