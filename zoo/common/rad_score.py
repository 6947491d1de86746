"""The rad-score: stable features that are not redundant, weighted by a logistic LASSO."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata, zscore
from sklearn.linear_model import LogisticRegression

from harness.contract import Context, Sample, TrainingSet
from harness.formula import Formula, LassoPath
from zoo.common.splits import RowSplit, patient_splits
from zoo.common.tabular import Scaler, matrix, stable
from zoo.common.terms import plain_term

PAST_THE_BEST = 4
"""The search ends after this many penalties in a row that are no better. Weaker ones only fit noise, and are slow."""
COLUMNS_AT_ONCE = 256  # `not_redundant` correlates blocks of this many columns.
NO_FEATURE = 1.0
"""The penalty at which the model has no feature.

Penalties are given as shares of the one at which the first feature is about to enter the model.
"""
LEAST_GAIN = 2.0
"""A model with features is chosen only if its deviance is lower than that of the model without by more than this.

It is the AIC's penalty for one parameter. In cohorts of pure noise, the best of several penalties beats the model
without features nearly half of the time, but by this much in only one cohort of five.
"""


@dataclass(frozen=True)
class RadScore:
    """The result of `fit_rad_score`."""

    formula: Formula
    """The score, in the features' own units. It has no term if the LASSO chose no feature."""
    cross_fitted: np.ndarray
    """Each training lesion's score from the inner fold that held its patient out."""
    path: LassoPath
    """The penalties that were tried, if this is the final fit. Otherwise it has only the chosen one."""


class _LassoFit(NamedTuple):
    """A logistic LASSO on standardised features, at one penalty."""

    coefficients: np.ndarray
    intercept: float
    penalty: float
    """The penalty per row, which glmnet calls λ."""


class _Trial(NamedTuple):
    """How one penalty did in the inner folds."""

    penalty_share: float
    held_out_scores: np.ndarray
    """Each lesion's log odds from the fold that held it out, without the intercept."""
    deviance: float
    """Twice the mean log loss of the held-out lesions."""


def fit_rad_score(samples: Sequence[Sample], train: TrainingSet, context: Context) -> RadScore:
    """Drops unstable and redundant features, and fits a LASSO whose penalty is chosen in inner folds of patients.

    It reads the settings `least_icc`, `most_correlation`, `penalties` and `inner_folds`.
    """
    scaler, features = Scaler.fit(stable(samples, train, context.settings["least_icc"], context), context)
    kept_columns = _drop_redundant(features, scaler.names, train, context)
    scaler = scaler.select(kept_columns)

    row_order = _order_by_values(features[:, kept_columns], context.seed)
    features = features[np.ix_(row_order, kept_columns)]
    labels = train.labels[row_order]
    patients = _number_by_first_row(train.patients[row_order])

    splits = patient_splits(labels, patients, context.settings["inner_folds"], context.seed)
    trials = _try_penalties(features, labels, splits, context)
    best_step = _chosen_step([trial.deviance for trial in trials], patient_count=len(set(patients)))

    # The report draws only the final model's path, so any other fit needs just the chosen penalty.
    steps = list(range(len(trials))) if context.is_final else [best_step]
    fits = [_fit_lasso(features, labels, trials[step].penalty_share, context.seed) for step in steps]
    path = LassoPath(
        penalties=[fit.penalty for fit in fits],
        deviance=[trials[step].deviance for step in steps],
        coefficients=_coefficient_traces(fits, scaler.names),
        chosen=steps.index(best_step),
    )
    best_fit = fits[path.chosen]
    # All scores get the intercept of the fit to all rows. An inner fold's own intercept would bias them: the more
    # positive patients the fold holds out, the lower its intercept is.
    cross_fitted = trials[best_step].held_out_scores[np.argsort(row_order)] + best_fit.intercept
    return RadScore(_formula_in_original_units(best_fit, scaler, samples), cross_fitted, path)


def not_redundant(x: np.ndarray, most: float) -> list[int]:
    """Goes through the columns of `x`, and keeps each whose Spearman correlation with all kept ones is at most `most`.

    >>> not_redundant(np.array([[1, 10, 2], [2, 20, 3], [3, 90, 1]]), most=0.9)
    [0, 2]
    """
    # Scaled so that the inner product of two columns is their correlation.
    ranks = (zscore(rankdata(x, axis=0)) / len(x) ** 0.5).astype(np.float32)
    kept: list[int] = []
    for start in range(0, x.shape[1], COLUMNS_AT_ONCE):
        block = ranks[:, start : start + COLUMNS_AT_ONCE]
        is_unlike_kept = (np.abs(block.T @ ranks[:, kept]) <= most).all(axis=1)
        are_alike = np.abs(block.T @ block) > most
        for column in range(block.shape[1]):
            if is_unlike_kept[column]:
                kept.append(start + column)
                is_unlike_kept &= ~are_alike[column]
    return kept


def _drop_redundant(features: np.ndarray, names: Sequence[str], train: TrainingSet, context: Context) -> np.ndarray:
    """Returns the indices of the columns that stay. Of two correlated features, that with the higher ICC stays."""
    highest_icc_first = np.argsort([-train.icc.get(name, 0) for name in names], kind="stable")
    kept = not_redundant(features[:, highest_icc_first], context.settings["most_correlation"])
    context.record("features_redundant", len(names) - len(kept))
    return np.sort(highest_icc_first[kept])


def _order_by_values(features: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles the rows in a way that depends on their values, and not on the order in which they came.

    Every entry with these features therefore gets the same inner folds, and the same score.
    """
    random_direction = np.random.default_rng(seed).normal(size=features.shape[1])
    return np.argsort(features @ random_direction, kind="stable")


def _number_by_first_row(patients: np.ndarray) -> np.ndarray:
    """Replaces each patient's number by the index of their first row."""
    _, first_rows, patient_of_row = np.unique(patients, return_index=True, return_inverse=True)
    return first_rows[patient_of_row]


def _try_penalties(
    features: np.ndarray, labels: np.ndarray, splits: Sequence[RowSplit], context: Context
) -> list[_Trial]:
    """Cross-validates ever weaker penalties, until they no longer help. The first lets no feature enter."""
    strongest, weakest, count = context.settings["penalties"]
    trials = []
    for penalty_share in [NO_FEATURE, *np.geomspace(strongest, weakest, count)]:
        trials.append(_cross_validate(features, labels, splits, penalty_share, context.seed))
        if _is_past_the_best([trial.deviance for trial in trials]):
            break
    return trials


def _cross_validate(
    features: np.ndarray, labels: np.ndarray, splits: Sequence[RowSplit], penalty_share: float, seed: int
) -> _Trial:
    """Fits the LASSO with one penalty in each inner fold, and scores the held-out rows."""
    scores = np.empty(len(labels))
    intercepts = np.empty(len(labels))
    for training_rows, held_out_rows in splits:
        fit = _fit_lasso(features[training_rows], labels[training_rows], penalty_share, seed)
        scores[held_out_rows] = features[held_out_rows] @ fit.coefficients
        intercepts[held_out_rows] = fit.intercept
    log_odds_of_wrong_label = (1 - 2 * labels) * (scores + intercepts)
    mean_log_loss = float(np.logaddexp(0, log_odds_of_wrong_label).mean())
    return _Trial(penalty_share, scores, deviance=2 * mean_log_loss)


def _is_past_the_best(deviance: Sequence[float]) -> bool:
    """Whether none of the last `PAST_THE_BEST` penalties did better than an earlier one.

    The first step, which has no feature, does not count: a signal that is spread over many features may take several
    steps to beat it.
    """
    with_features = deviance[1:]
    earlier = with_features[:-PAST_THE_BEST]
    latest = with_features[-PAST_THE_BEST:]
    return bool(earlier) and min(latest) >= min(earlier)


def _chosen_step(deviance: Sequence[float], patient_count: int) -> int:
    """Chooses the step with the lowest mean deviance if it clearly beats step 0, which has no feature, or else 0."""
    best_step = int(np.argmin(deviance))
    gain = (deviance[0] - deviance[best_step]) * patient_count
    return best_step if gain > LEAST_GAIN else 0


def _fit_lasso(features: np.ndarray, labels: np.ndarray, penalty_share: float, seed: int) -> _LassoFit:
    """Fits a logistic LASSO. Its penalty is `penalty_share` times the one at which the first feature enters."""
    first_entry_penalty = max(np.abs(features.T @ (labels - labels.mean())).max(), 1e-9)
    penalty = penalty_share * first_entry_penalty
    penalty_per_row = penalty / len(features)
    if penalty_share >= NO_FEATURE:
        return _LassoFit(np.zeros(features.shape[1]), float(logit(labels.mean())), penalty_per_row)
    # liblinear penalises the intercept too, unless it is scaled up.
    lasso = LogisticRegression(
        C=1 / penalty, l1_ratio=1, solver="liblinear", intercept_scaling=30, max_iter=500, random_state=seed
    )
    lasso.fit(features, labels)
    return _LassoFit(lasso.coef_[0], float(lasso.intercept_[0]), penalty_per_row)


def _coefficient_traces(fits: Sequence[_LassoFit], names: Sequence[str]) -> dict[str, list[float]]:
    """Gives, for each feature that ever enters, its coefficient in each fit."""
    traces = np.transpose([fit.coefficients for fit in fits])
    return {name: trace.tolist() for name, trace in zip(names, traces, strict=True) if trace.any()}


def _formula_in_original_units(fit: _LassoFit, scaler: Scaler, samples: Sequence[Sample]) -> Formula:
    """Writes a fit on standardised features as a formula of the selected features, as they were measured."""
    selected = np.flatnonzero(fit.coefficients)
    scaler = scaler.select(selected)
    slopes = fit.coefficients[selected] / scaler.scale
    columns = matrix(samples, scaler.names).T
    terms = []
    for name, values, slope in zip(scaler.names, columns, slopes.tolist(), strict=True):
        term = plain_term(name, values[~np.isnan(values)])
        terms.append(term.model_copy(update={"coefficient": slope}))
    return Formula(intercept=fit.intercept - slopes @ scaler.centre, terms=terms)
