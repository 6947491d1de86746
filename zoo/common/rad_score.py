"""The rad-score: stable features that are not redundant, weighted by a logistic LASSO."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata, zscore
from sklearn.linear_model import LogisticRegression

from harness.contract import Context, Sample, TrainingSet
from harness.formula import Formula, LassoPath
from zoo.common.splits import patient_splits
from zoo.common.tabular import Scaler, matrix, stable
from zoo.common.terms import plain_term

PAST_THE_BEST = 4
"""Weaker penalties only fit the noise, and are the slowest."""
COLUMNS_AT_ONCE = 256
NO_FEATURE = 1.0
"""The share of the penalty at which the first feature is about to enter."""
LEAST_GAIN = 2.0
"""In deviance, which is Akaike's price of one parameter. The best of several penalties beats no feature in nearly half
of all cohorts of noise, but by so much in only one of five."""


@dataclass(frozen=True)
class RadScore:
    """What `fit_rad_score` finds."""

    formula: Formula
    """It has no term if the LASSO chose no feature."""
    cross_fitted: np.ndarray
    """Each training lesion's score from the inner fold that held its patient out."""
    path: LassoPath


def fit_rad_score(samples: Sequence[Sample], train: TrainingSet, context: Context) -> RadScore:
    """Reads the settings `least_icc`, `most_correlation`, `penalties` and `inner_folds`."""
    settings = context.settings
    scaler, x = Scaler.fit(stable(samples, train, settings["least_icc"], context), context)
    by_icc = np.argsort([-train.icc.get(name, 0) for name in scaler.names], kind="stable")
    kept = np.sort(by_icc[not_redundant(x[:, by_icc], settings["most_correlation"])])
    context.record("features_redundant", x.shape[1] - len(kept))
    # In an order of the features' own, so that every entry with these features has the same inner folds and score.
    order = np.argsort(x[:, kept] @ np.random.default_rng(context.seed).normal(size=len(kept)), kind="stable")
    scaler, x, labels = scaler.select(kept), x[np.ix_(order, kept)], train.labels[order]
    _, first_rows, owners = np.unique(train.patients[order], return_index=True, return_inverse=True)

    shares = [NO_FEATURE, *np.geomspace(*settings["penalties"])]
    held_out: list[np.ndarray] = []
    deviance: list[float] = []
    splits = patient_splits(labels, first_rows[owners], settings["inner_folds"], context.seed)
    for share in shares:
        scores, intercepts = np.empty((2, len(x)))
        for inner, outer in splits:
            coefficients, intercepts[outer], _ = _lasso(x[inner], labels[inner], share, context)
            scores[outer] = x[outer] @ coefficients
        held_out.append(scores)
        deviance.append(2 * float(np.logaddexp(0, (1 - 2 * labels) * (scores + intercepts)).mean()))
        if _is_past_the_best(deviance):
            break
    best = _chosen_step(deviance, patients=len(first_rows))
    steps = range(len(deviance)) if context.is_final else [best]
    fits = {step: _lasso(x, labels, shares[step], context) for step in steps}

    coefficients, intercept, _ = fits[best]
    chosen = np.flatnonzero(coefficients)
    slopes, names = (coefficients / scaler.scale)[chosen], scaler.select(chosen).names
    terms = [
        plain_term(name, values[~np.isnan(values)]).model_copy(update={"coefficient": slope})
        for name, values, slope in zip(names, matrix(samples, names).T, slopes.tolist(), strict=True)
    ]
    traces = np.transpose([own for own, _, _ in fits.values()])
    path = LassoPath(
        penalties=[penalty for _, _, penalty in fits.values()],
        deviance=[deviance[step] for step in steps],
        coefficients={name: own.tolist() for name, own in zip(scaler.names, traces, strict=True) if own.any()},
        chosen=list(steps).index(best),
    )
    # With the one intercept: an inner fold's own falls as its held-out patients are more often positive.
    formula = Formula(intercept=intercept - slopes @ scaler.centre[chosen], terms=terms)
    return RadScore(formula, held_out[best][np.argsort(order)] + intercept, path)


def _is_past_the_best(deviance: Sequence[float]) -> bool:
    """The first step has no feature. A signal that is spread over many features may take several steps to beat it."""
    with_features = deviance[1:]
    return len(with_features) > PAST_THE_BEST and min(with_features[-PAST_THE_BEST:]) >= min(
        with_features[:-PAST_THE_BEST]
    )


def _chosen_step(deviance: Sequence[float], patients: int) -> int:
    """That with the lowest mean deviance, if it clearly beats the first step, which has no feature."""
    best = int(np.argmin(deviance))
    gain = (deviance[0] - deviance[best]) * patients
    return best if gain > LEAST_GAIN else 0


def not_redundant(x: np.ndarray, most: float) -> list[int]:
    """The columns whose Spearman correlation with each kept column before them is at most `most`."""
    ranks, kept = (zscore(rankdata(x, axis=0)) / len(x) ** 0.5).astype(np.float32), list[int]()
    for start in range(0, x.shape[1], COLUMNS_AT_ONCE):
        block = ranks[:, start : start + COLUMNS_AT_ONCE]
        is_free, alike = (np.abs(block.T @ ranks[:, kept]) <= most).all(axis=1), np.abs(block.T @ block) > most
        for index in range(block.shape[1]):
            if is_free[index]:
                kept.append(start + index)
                is_free &= ~alike[index]
    return kept


def _lasso(x: np.ndarray, labels: np.ndarray, share: float, context: Context) -> tuple[np.ndarray, float, float]:
    """Coefficients, intercept and penalty (as glmnet's λ), at a `share` of the one where the first feature enters."""
    penalty = share * max(np.abs(x.T @ (labels - labels.mean())).max(), 1e-9)
    if share >= NO_FEATURE:
        return np.zeros(x.shape[1]), float(logit(labels.mean())), penalty / len(x)
    # liblinear penalises the intercept too, unless it is scaled up.
    lasso = LogisticRegression(C=1 / penalty, l1_ratio=1, solver="liblinear", intercept_scaling=30, max_iter=500)
    lasso.set_params(random_state=context.seed).fit(x, labels)
    return lasso.coef_[0], float(lasso.intercept_[0]), penalty / len(x)
