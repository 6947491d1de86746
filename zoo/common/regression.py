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
"""Each cross-fitted score depends on the other folds' labels, so its usual test finds an effect in a fifth of cohorts
of noise. This factor is from that simulation."""


@dataclass(frozen=True)
class Regression:
    """In the units of its columns."""

    intercept: float
    effects: list[Effect | None]
    """None for a column that is constant, or that follows from those before it."""
    log_likelihood: float


def regress(x: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> Regression:
    """By maximum likelihood or, where columns separate the classes and that has no answer, by Firth's method.

    Where a patient has several rows, a standard error is at least the one that is clustered by patient.
    """
    centre, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    kept = _independent((x - centre) / spread)
    model = Logit(labels, np.column_stack([np.ones(len(x)), ((x - centre) / spread)[:, kept]]))
    with warnings.catch_warnings(action="ignore"):
        plain = None if _separates(model.exog, labels) else model.fit(maxiter=100, disp=False)
    is_firth = not (plain and plain.mle_retvals["converged"])
    found = plain.params if plain and not is_firth else _firth(model)
    covariance = np.linalg.inv(-model.hessian(found))
    variances = covariance.diagonal()
    if 1 < len(set(patients)) < len(patients) > len(found):
        clusters = np.unique(patients, return_inverse=True)[1]
        variances = np.maximum(variances, cov_cluster((model.score_obs(found), covariance), clusters).diagonal())
    effects: list[Effect | None] = [None] * x.shape[1]
    for column, value, variance in zip(kept, found[1:], variances[1:], strict=True):
        effects[column] = Effect(log_odds=value / spread[column], se=variance**0.5 / spread[column], is_firth=is_firth)
    intercept = float(found[0] - found[1:] @ (centre / spread)[kept])
    return Regression(intercept, effects, float(model.loglike(found)))


def entered(terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
    """`values` has a column for each term, with NaN for an empty cell."""
    return np.array([[term.entered(value) for term, value in zip(terms, row, strict=True)] for row in values.tolist()])


def odds_ratios(terms: Sequence[Term], values: np.ndarray, train: TrainingSet) -> list[Variable]:
    """Of each column alone, among the lesions that have a value; and of all columns together."""
    x, alone = entered(terms, values), dict[int, Effect | None]()
    for column in dict.fromkeys(term.column for term in terms):
        own = [index for index, term in enumerate(terms) if term.column == column]
        rows = ~np.isnan(values[:, own[0]])
        if len(set(train.labels[rows])) > 1:
            alone |= zip(own, regress(x[rows][:, own], train.labels[rows], train.patients[rows]).effects, strict=True)
    together = regress(x, train.labels, train.patients).effects
    return [
        Variable(term=term, alone=_widened(alone.get(i), term), adjusted=_widened(together[i], term))
        for i, term in enumerate(terms)
    ]


def _widened(effect: Effect | None, term: Term) -> Effect | None:
    return effect.model_copy(update={"se": effect.se * SCORE_SE_FACTOR}) if effect and term.score else effect


def _independent(scaled: np.ndarray) -> list[int]:
    """The columns that add something to those before them."""
    basis, kept = np.empty((len(scaled), 0)), list[int]()
    for index, column in enumerate(scaled.T):
        rest = column - basis @ (basis.T @ column)
        if rest.std() > 1e-4:
            basis, kept = np.column_stack([basis, rest / np.linalg.norm(rest)]), [*kept, index]
    return kept


def _separates(x: np.ndarray, labels: np.ndarray) -> bool:
    """Whether some weighted sum puts no lesion on the wrong side (Konis 2007). A category without a positive does."""
    signed = x * (2 * labels[:, None] - 1)
    return bool(-linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(x)), bounds=(-1, 1)).fun > 1e-6)


def _firth(model: Logit) -> np.ndarray:
    def penalised(at: np.ndarray) -> float:
        return model.loglike(at) + np.linalg.slogdet(-model.hessian(at))[1] / 2

    found = np.zeros(model.exog.shape[1])
    for _ in range(500):
        p, covariance = expit(model.exog @ found), np.linalg.inv(-model.hessian(found))
        leverage = p * (1 - p) * ((model.exog @ covariance) * model.exog).sum(axis=1)
        step = covariance @ model.exog.T @ (model.endog - p + leverage * (0.5 - p))
        while np.abs(step).max() > 1e-9 and (np.abs(step).max() > 5 or not penalised(found + step) > penalised(found)):
            step /= 2
        if np.abs(step).max() <= 1e-9:
            break
        found += step
    return found
