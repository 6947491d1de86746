"""Prints how often a saved model calls as many new patients positive as its cross-validation did, in simulated cohorts.

The table is that of docs/statistics.md. Run: python scripts/new_patients.py [COHORTS]
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from simulation import FOLDS, ScoringFunction, draw_features, fit_forest, positives_first, shift_of_positives
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from harness.report import markdown
from harness.results.predictions import Scores
from harness.stats.carry_over import ScoreScale, TrainingScores
from harness.stats.folds import stratified_folds

COHORTS = 100
NEW_PATIENTS = 2000
INNER_FOLDS = 3
TOLERANCE = 0.15
"""Two shares of positive calls agree if they differ by no more than this."""
RIDGE_INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1)
LASSO_PENALTY_SHARES = (1.2, 0.8, 0.55, 0.35, 0.2)
"""The penalties to try, as shares of the one at which the first feature enters. Over 1, the model is constant."""

UnseededLearner = Callable[[np.ndarray, np.ndarray], ScoringFunction]
"""Fits a model to features and labels."""


class CohortDesign(NamedTuple):
    """The size and the signal of the cohorts in one row of the table."""

    patients: int
    positives: int
    features: int
    best_auc: float


DESIGNS = (
    CohortDesign(patients=100, positives=35, features=30, best_auc=0.72),
    CohortDesign(patients=227, positives=41, features=12, best_auc=0.63),
    CohortDesign(patients=120, positives=48, features=300, best_auc=0.75),
)


def fit_ridge(features: np.ndarray, labels: np.ndarray, inverse_penalty: float) -> ScoringFunction:
    return LogisticRegression(C=inverse_penalty).fit(features, labels).decision_function


def fit_lasso(features: np.ndarray, labels: np.ndarray, penalty_share: float) -> ScoringFunction:
    penalty_of_first_feature = np.abs(features.T @ (labels - labels.mean())).max()
    penalty = penalty_share * penalty_of_first_feature
    model = LogisticRegression(C=1 / penalty, l1_ratio=1, solver="liblinear", intercept_scaling=30, random_state=0)
    return model.fit(features, labels).decision_function


def fit_best_of(candidates: Sequence[UnseededLearner], features: np.ndarray, labels: np.ndarray) -> ScoringFunction:
    """Fits the candidate with the lowest loss in inner folds, and turns that model's log odds into probabilities."""
    best = min(candidates, key=lambda candidate: _inner_log_loss(candidate, features, labels))
    log_odds = best(features, labels)
    return lambda new_features: expit(log_odds(new_features))


def _inner_log_loss(learner: UnseededLearner, features: np.ndarray, labels: np.ndarray) -> float:
    log_odds_of_wrong_class = []
    for train, test in StratifiedKFold(INNER_FOLDS).split(features, labels):
        model = learner(features[train], labels[train])
        log_odds = model(features[test])
        log_odds_of_wrong_class.append(np.where(labels[test] == 1, -log_odds, log_odds))
    return np.logaddexp(0, np.concatenate(log_odds_of_wrong_class)).sum()


RIDGE_CANDIDATES = [partial(fit_ridge, inverse_penalty=value) for value in RIDGE_INVERSE_PENALTIES]
LASSO_CANDIDATES = [partial(fit_lasso, penalty_share=share) for share in LASSO_PENALTY_SHARES]
LEARNERS: dict[str, UnseededLearner] = {
    "Ridge": partial(fit_best_of, RIDGE_CANDIDATES),
    "LASSO": partial(fit_best_of, LASSO_CANDIDATES),
    "Forest": partial(fit_forest, seed=0, trees=50),
}


def cross_validate_once(
    learner: UnseededLearner, features: np.ndarray, labels: np.ndarray
) -> tuple[Scores, list[ScoreScale]]:
    """Gives the held-out scores, and the scale of each fold's model on its own training patients."""
    patients = range(len(labels))
    fold_by_patient = stratified_folds(patients, FOLDS, order_by=lambda patient: -labels[patient])
    fold_of = np.array(list(fold_by_patient.values()))
    probabilities = np.empty(len(labels))
    fold_scales = []
    for fold in range(FOLDS):
        is_training = fold_of != fold
        model = learner(features[is_training], labels[is_training])
        probabilities[~is_training] = model(features[~is_training])
        fold_scales.append(ScoreScale.from_probabilities(model(features[is_training])))
    scores = Scores(
        patients=[str(patient) for patient in patients],
        labels=labels,
        folds=fold_of[None],
        probabilities=probabilities[None],
        lesions=np.ones(len(labels), int),
    )
    return scores, fold_scales


def gap_in_positive_calls(learner: UnseededLearner, design: CohortDesign, rng: np.random.Generator) -> float | None:
    """Simulates one cohort, and gives the share of new patients called positive, minus that share in cross-validation.

    It gives None if the saved model gets no threshold.
    """
    shift = shift_of_positives(design.features, design.best_auc)
    labels = positives_first(design.patients, design.positives)
    features = draw_features(rng, labels, shift)
    prevalence = design.positives / design.patients
    new_labels = positives_first(NEW_PATIENTS, round(prevalence * NEW_PATIENTS))
    new_features = draw_features(rng, new_labels, shift)

    scores, fold_scales = cross_validate_once(learner, features, labels)
    saved_model = learner(features, labels)
    share = scores.share_called_positive(sensitivity=None)
    threshold = scores.model_threshold(share, TrainingScores(fold_scales, saved_model(features).tolist()))
    if share is None or threshold is None:
        return None
    share_of_new_patients = float(np.mean(saved_model(new_features) >= threshold))
    return share_of_new_patients - share


def count_agreements(learner: UnseededLearner, design: CohortDesign, cohorts: int) -> str:
    """Counts the cohorts whose gap is within `TOLERANCE`, out of those that have a threshold, as in "93 of 98"."""
    gaps = []
    for number in range(cohorts):
        rng = np.random.default_rng([1, design.patients, number])
        gap = gap_in_positive_calls(learner, design, rng)
        if gap is not None:
            gaps.append(gap)
    agreements = sum(abs(gap) <= TOLERANCE for gap in gaps)
    return f"{agreements} of {len(gaps)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=int, nargs="?", default=COHORTS, help="for each cell of the table")
    cohorts = parser.parse_args().cohorts

    rows = []
    for design in DESIGNS:
        design_cells = [str(value) for value in design]
        learner_cells = [count_agreements(learner, design, cohorts) for learner in LEARNERS.values()]
        rows.append(design_cells + learner_cells)
    print(markdown.table(["Patients", "Positive", "Features", "Best possible AUC", *LEARNERS], rows))


if __name__ == "__main__":
    main()
