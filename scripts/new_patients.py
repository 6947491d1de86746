"""Whether a saved model calls as many new patients positive as its cross-validation did, in simulated cohorts.

The table is that of docs/statistics.md. Run: python scripts/new_patients.py [COHORTS]
"""

import sys

import numpy as np
from scipy.special import expit, ndtri
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from harness.report.markdown import table
from harness.results.predictions import Scores
from harness.stats.carry_over import ScoreScale, TrainingScores

COHORTS, NEW_PATIENTS = 100, 2000
FOLDS, INNER_FOLDS = 5, 3
TOLERANCE = 0.15
SETTINGS = ((100, 35, 30, 0.72), (227, 41, 12, 0.63), (120, 48, 300, 0.75))
"""Patients, positives, features and the best possible AUC."""
RIDGE_PENALTIES = (0.001, 0.01, 0.1, 1)
LASSO_SHARES = (1.2, 0.8, 0.55, 0.35, 0.2)
"""Of the penalty at which the first feature enters. The first of them gives a constant model."""


def tuned(fitters, x, labels):
    """The fitter with the lowest deviance in inner folds, fitted on all."""

    def deviance(fit):
        splits = StratifiedKFold(INNER_FOLDS).split(x, labels)
        errors = [(1 - 2 * labels[test]) * fit(x[train], labels[train])(x[test]) for train, test in splits]
        return np.logaddexp(0, np.concatenate(errors)).sum()

    log_odds = min(fitters, key=deviance)(x, labels)
    return lambda rows: expit(log_odds(rows))


def ridge(x, labels):
    def with_penalty(c):
        return lambda x, labels: LogisticRegression(C=c).fit(x, labels).decision_function

    return tuned(list(map(with_penalty, RIDGE_PENALTIES)), x, labels)


def lasso(x, labels):
    def with_share(share):
        def fit(x, labels):
            first_entry = np.abs(x.T @ (labels - labels.mean())).max()
            model = LogisticRegression(C=1 / (share * first_entry), l1_ratio=1, solver="liblinear", random_state=0)
            return model.set_params(intercept_scaling=30).fit(x, labels).decision_function

        return fit

    return tuned(list(map(with_share, LASSO_SHARES)), x, labels)


def forest(x, labels):
    model = RandomForestClassifier(50, random_state=0).fit(x, labels)
    return lambda rows: model.predict_proba(rows)[:, 1]


def draw(rng, patients, prevalence, features, best_auc):
    falling = 0.8 ** np.arange(features)
    shift = falling * np.sqrt(2) * ndtri(best_auc) / np.linalg.norm(falling)
    labels = (np.arange(patients) < round(prevalence * patients)).astype(int)
    return rng.normal(size=(patients, features)) + np.outer(labels, shift), labels


def gap(learn, rng, patients, positives, features, best_auc):
    """The share of new patients that is called positive, less the cross-validation's. None without a threshold."""
    x, labels = draw(rng, patients, positives / patients, features, best_auc)
    new_x, _ = draw(rng, NEW_PATIENTS, positives / patients, features, best_auc)
    fold_of = np.arange(patients) % FOLDS
    held_out, fold_scales = np.empty(patients), []
    for fold in range(FOLDS):
        is_training = fold_of != fold
        predict = learn(x[is_training], labels[is_training])
        held_out[~is_training] = predict(x[~is_training])
        fold_scales.append(ScoreScale.of(predict(x[is_training])))
    saved_model = learn(x, labels)
    scores = Scores(list(map(str, range(patients))), labels, fold_of[None], held_out[None], np.ones(patients, int))
    share = scores.share_called_positive(None)
    threshold = scores.model_threshold(share, TrainingScores(fold_scales, saved_model(x).tolist()))
    return None if threshold is None else np.mean(saved_model(new_x) >= threshold) - share


def cell(learn, setting, cohorts):
    gaps = [gap(learn, np.random.default_rng([1, setting[0], number]), *setting) for number in range(cohorts)]
    with_threshold = [found for found in gaps if found is not None]
    return f"{np.count_nonzero(np.abs(with_threshold) <= TOLERANCE)} of {len(with_threshold)}"


def main(cohorts=COHORTS):
    learners = {"Ridge": ridge, "LASSO": lasso, "Forest": forest}
    rows = [
        [*map(str, setting), *(cell(learn, setting, cohorts) for learn in learners.values())] for setting in SETTINGS
    ]
    print(table(["Patients", "Positive", "Features", "Best possible AUC", *learners], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
