"""Logistic regression without a penalty, and its odds ratios."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit
from statsmodels.stats.sandwich_covariance import cov_cluster

from harness.contract import TrainingSet
from harness.formula import Effect, Term, Variable

SCORE_SE_FACTOR = 1.6
"""The standard error of a cross-fitted score, such as the rad-score, is multiplied by this.

Each value of such a score depends on the other folds' labels, so the usual test finds an effect in a fifth of
simulated cohorts of noise. The factor is from that simulation.
"""

_LEAST_RESIDUAL_SD = 1e-4
"""A standardised column counts as a combination of the earlier ones if its residual has at most this SD."""
_SEPARATION_TOLERANCE = 1e-6
_FIRTH_ITERATIONS = 500
_FIRTH_LARGEST_STEP = 5
_FIRTH_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Regression:
    """A fitted logistic regression, in the units of its columns."""

    intercept: float
    effects: list[Effect | None]
    """The effect of each column. It is None for a column that is constant, or that follows from those before it."""
    log_likelihood: float


def regress(x: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> Regression:
    """Fits a logistic regression on the columns of `x`, by maximum likelihood.

    If the columns separate the classes, the likelihood has no maximum, and Firth's method is used instead. If a patient
    has several rows, each standard error is the larger of the usual one and the one that is clustered by patient.
    """
    centre = x.mean(axis=0)
    varies = np.ptp(x, axis=0) > 0
    scale = np.where(varies, x.std(axis=0), np.inf)  # A constant column becomes all zeros.
    standardised = (x - centre) / scale
    kept_columns = _independent_columns(standardised)
    model = Logit(labels, np.column_stack([np.ones(len(x)), standardised[:, kept_columns]]))

    estimates = _maximum_likelihood_estimates(model, labels)
    is_firth = estimates is None
    if estimates is None:
        estimates = _firth_estimates(model)
    variances = _variances(model, estimates, patients)

    # The first estimate is the intercept.
    slopes = estimates[1:]
    effects: list[Effect | None] = [None] * x.shape[1]
    for column, slope, variance in zip(kept_columns, slopes, variances[1:], strict=True):
        effects[column] = Effect(log_odds=slope / scale[column], se=variance**0.5 / scale[column], is_firth=is_firth)
    intercept = float(estimates[0] - slopes @ (centre / scale)[kept_columns])
    return Regression(intercept, effects, float(model.loglike(estimates)))


def entered(terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
    """Turns values into what the terms' coefficients multiply: it fills empty cells, and takes any logarithms.

    `values` has a column for each term, with NaN for an empty cell.
    """
    rows = []
    for row in values.tolist():
        rows.append([term.entered(value) for term, value in zip(terms, row, strict=True)])
    return np.array(rows)


def odds_ratios(terms: Sequence[Term], values: np.ndarray, train: TrainingSet) -> list[Variable]:
    """Estimates each term's effect twice: for its column alone, and adjusted for all other columns.

    `values` has a column for each term, with NaN for an empty cell. The effect of a column alone is estimated among the
    lesions that have a value in it.
    """
    design = entered(terms, values)
    unadjusted = _unadjusted_effects(terms, design, ~np.isnan(values), train)
    adjusted = regress(design, train.labels, train.patients).effects
    return [
        Variable(
            term=term,
            alone=_widen_if_score(unadjusted.get(index), term),
            adjusted=_widen_if_score(adjusted[index], term),
        )
        for index, term in enumerate(terms)
    ]


def _unadjusted_effects(
    terms: Sequence[Term], design: np.ndarray, has_value: np.ndarray, train: TrainingSet
) -> dict[int, Effect | None]:
    """Fits one regression for each column of the table, and returns the effects by the index of their term.

    A column of categories has several terms. A column whose values all belong to one class is left out.
    """
    effects: dict[int, Effect | None] = {}
    for column in dict.fromkeys(term.column for term in terms):
        term_indices = [index for index, term in enumerate(terms) if term.column == column]
        rows = has_value[:, term_indices[0]]
        has_both_classes = len(set(train.labels[rows])) > 1
        if has_both_classes:
            regression = regress(design[rows][:, term_indices], train.labels[rows], train.patients[rows])
            effects.update(zip(term_indices, regression.effects, strict=True))
    return effects


def _widen_if_score(effect: Effect | None, term: Term) -> Effect | None:
    """Multiplies the standard error by `SCORE_SE_FACTOR` if the term is a score, such as the rad-score."""
    if effect and term.score:
        return effect.model_copy(update={"se": effect.se * SCORE_SE_FACTOR})
    return effect


def _independent_columns(standardised: np.ndarray) -> list[int]:
    """Finds the columns that add something to those before them, by Gram-Schmidt orthogonalisation."""
    basis = np.empty((len(standardised), 0))
    kept = []
    for index, column in enumerate(standardised.T):
        residual = column - basis @ (basis.T @ column)
        if residual.std() > _LEAST_RESIDUAL_SD:
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
            kept.append(index)
    return kept


def _maximum_likelihood_estimates(model: Logit, labels: np.ndarray) -> np.ndarray | None:
    """Fits the model and returns its coefficients, or None if the classes are separated or it does not converge."""
    with warnings.catch_warnings(action="ignore"):
        if _classes_are_separated(model.exog, labels):
            return None
        result = model.fit(maxiter=100, disp=False)
    return result.params if result.mle_retvals["converged"] else None


def _classes_are_separated(design: np.ndarray, labels: np.ndarray) -> bool:
    """Whether some weighted sum of the columns puts no lesion on the wrong side (Konis 2007).

    A category without a positive lesion is enough for that.
    """
    signs = 2 * labels[:, None] - 1
    signed_rows = design * signs
    # This maximises the sum of the lesions' margins, while none may be negative.
    solution = linprog(-signed_rows.sum(axis=0), A_ub=-signed_rows, b_ub=np.zeros(len(design)), bounds=(-1, 1))
    total_margin = -solution.fun
    return bool(total_margin > _SEPARATION_TOLERANCE)


def _variances(model: Logit, estimates: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Returns each estimate's usual variance, or the one that is clustered by patient if that is larger."""
    covariance = np.linalg.inv(-model.hessian(estimates))
    row_count = len(patients)
    can_cluster = 1 < len(set(patients)) < row_count and row_count > len(estimates)
    if not can_cluster:
        return covariance.diagonal()
    _, patient_of_row = np.unique(patients, return_inverse=True)
    clustered = cov_cluster((model.score_obs(estimates), covariance), patient_of_row)
    return np.maximum(covariance.diagonal(), clustered.diagonal())


def _firth_estimates(model: Logit) -> np.ndarray:
    """Maximises Firth's penalised likelihood by Newton's method."""
    estimates = np.zeros(model.exog.shape[1])
    for _ in range(_FIRTH_ITERATIONS):
        step = _firth_newton_step(model, estimates)
        while np.abs(step).max() > _FIRTH_TOLERANCE and not _is_good_step(model, estimates, step):
            step /= 2
        if np.abs(step).max() <= _FIRTH_TOLERANCE:
            break
        estimates += step
    return estimates


def _firth_newton_step(model: Logit, estimates: np.ndarray) -> np.ndarray:
    design = model.exog
    labels = model.endog
    probabilities = expit(design @ estimates)
    covariance = np.linalg.inv(-model.hessian(estimates))
    leverage = probabilities * (1 - probabilities) * ((design @ covariance) * design).sum(axis=1)
    adjusted_residuals = labels - probabilities + leverage * (0.5 - probabilities)
    return covariance @ design.T @ adjusted_residuals


def _is_good_step(model: Logit, estimates: np.ndarray, step: np.ndarray) -> bool:
    """Whether a step is not too long, and raises the penalised likelihood."""
    if np.abs(step).max() > _FIRTH_LARGEST_STEP:
        return False
    return _penalised_log_likelihood(model, estimates + step) > _penalised_log_likelihood(model, estimates)


def _penalised_log_likelihood(model: Logit, estimates: np.ndarray) -> float:
    _, log_determinant = np.linalg.slogdet(-model.hessian(estimates))
    return model.loglike(estimates) + log_determinant / 2
