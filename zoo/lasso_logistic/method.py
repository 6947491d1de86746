"""The rad-score alone: a logistic LASSO on the radiomics features that are stable and not redundant."""

from harness.contract import Context, Predictor, TrainingSet, Weights
from harness.formula import FinalModel
from zoo.common.linear import formula_predictor
from zoo.common.rad_score import fit_rad_score
from zoo.common.tabular import matrix


def fit(train: TrainingSet, context: Context) -> Weights:
    samples = list(train.samples)
    rad_score = fit_rad_score(samples, train, context)
    formula = rad_score.formula
    selected_features = [term.column for term in formula.terms]
    context.record("selected_features", selected_features)

    if context.is_final:
        from zoo.common.regression import odds_ratios  # statsmodels is slow to import.

        variables = odds_ratios(formula.terms, matrix(samples, selected_features), train)
        final_model = FinalModel(formula=formula, variables=variables, path=rad_score.path)
        context.record("final_model", final_model.model_dump())
    return {"formula": formula.model_dump()}


def predictor(weights: Weights, context: Context) -> Predictor:
    return formula_predictor(weights)
