"""The paper's Pipeline 3: scaling, ridge selection, SMOTE and a linear SVC, all inside the fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from harness.contract import Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import linear_predictor
from zoo.common.splits import patient_splits
from zoo.common.tabular import Scaler

MAX_SVC_ITERATIONS = 2_000_000
"""Without a limit, libsvm can run for hours on a column with a far outlier, which IQR scaling leaves far out."""
MIN_SLOPE = 0.01
"""The sigmoid's lowest slope. It is positive, so that the patients stay in the order of the paper's SVC scores."""
MAX_SCORE = 30.0
"""Scores are clipped to this size, so that one patient far outside the training range does not set the slope."""


@dataclass(frozen=True)
class FittedPipeline:
    """A linear SVC, with the scaler of the features that were selected for it."""

    scaler: Scaler
    coefficients: np.ndarray
    intercept: float
    importance: np.ndarray
    """The size of each feature's coefficient in the ridge regression that selected it."""

    def scores(self, samples: Sequence[Sample]) -> np.ndarray:
        """Returns the SVC's decision value for each sample."""
        return self.scaler.rows(samples) @ self.coefficients + self.intercept


def fit(train: TrainingSet, context: Context) -> Weights:
    samples = list(train.samples)
    slope, offset = fit_sigmoid(_held_out_scores(samples, train, context), train.labels)
    pipeline = fit_pipeline(samples, train.labels, context)
    context.record("selected_features", pipeline.scaler.names)
    # A linear SVC followed by a sigmoid is a logistic model, and is stored as one.
    return {
        **pipeline.scaler.weights(),
        "coefficients": slope * pipeline.coefficients,
        "intercept": slope * pipeline.intercept + offset,
    }


def predictor(weights: Weights, context: Context) -> Predictor:
    return linear_predictor(weights)


def fit_pipeline(samples: Sequence[Sample], labels: np.ndarray, context: Context) -> FittedPipeline:
    """Runs the four stages. Each is a function of its own, because the leakage study puts them in other orders."""
    scaler, features = scale(samples, context)
    selected, importance = select_by_ridge(features, labels, context)
    balanced_features, balanced_labels = oversample(features[:, selected], labels, context)
    svc = fit_svc(balanced_features, balanced_labels, context)
    return FittedPipeline(scaler.select(selected), svc.coef_[0], float(svc.intercept_[0]), importance)


def scale(samples: Sequence[Sample], context: Context) -> tuple[Scaler, np.ndarray]:
    """Scales by median and interquartile range, and drops the columns whose outliers then become huge.

    Ridge would select such columns for their size, and not for the label. At least one column always stays.
    """
    scaler, features = Scaler.fit(samples, context, by="iqr")
    sd_per_iqr = features.std(axis=0)
    limit = max(context.settings["most_sd_per_iqr"], sd_per_iqr.min())
    kept = np.flatnonzero(sd_per_iqr <= limit)
    context.record("features_with_outliers", len(sd_per_iqr) - len(kept))
    return scaler.select(kept), features[:, kept]


def select_by_ridge(features: np.ndarray, labels: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the columns with the largest ridge coefficients, and the sizes of these coefficients."""
    ridge = Ridge(alpha=context.settings["ridge_alpha"]).fit(features, labels)
    importance = np.abs(ridge.coef_)
    most_important_first = np.argsort(-importance, kind="stable")
    selected = np.sort(most_important_first[: context.settings["features"]])
    return selected, importance[selected]


def oversample(features: np.ndarray, labels: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """Balances the classes with SMOTE's synthetic rows, unless the smaller class has only one row."""
    smaller_class_size = int(np.bincount(labels).min())
    neighbours = min(context.settings["smote_neighbours"], smaller_class_size - 1)
    if neighbours == 0:
        return features, labels
    return SMOTE(k_neighbors=neighbours, random_state=context.seed).fit_resample(features, labels)


def fit_svc(features: np.ndarray, labels: np.ndarray, context: Context) -> SVC:
    return SVC(kernel="linear", C=context.settings["svc_c"], max_iter=MAX_SVC_ITERATIONS).fit(features, labels)


def fit_sigmoid(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Finds the slope and the offset that turn scores into log odds, by Platt's method.

    The classes are weighted equally, as SMOTE weights them for the SVC.
    """
    class_sizes = np.bincount(labels)
    negatives, positives = class_sizes
    # Platt's targets lie a little inside 0 and 1.
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    scores = scores.clip(-MAX_SCORE, MAX_SCORE)

    def weighted_log_loss(parameters: np.ndarray) -> float:
        slope, offset = parameters
        log_odds = slope * scores + offset
        losses = np.logaddexp(0, log_odds) - targets * log_odds
        return float(np.sum(losses / class_sizes[labels]))

    slope, offset = minimize(weighted_log_loss, x0=[1.0, 0.0], bounds=[(MIN_SLOPE, None), (None, None)]).x
    return float(slope), float(offset)


def _held_out_scores(samples: Sequence[Sample], train: TrainingSet, context: Context) -> np.ndarray:
    """Scores each lesion in an inner fold, since the sigmoid needs patients that selection and SMOTE have not seen."""
    scores = np.empty(len(samples))
    splits = patient_splits(train.labels, train.patients, context.settings["calibration_folds"], context.seed)
    for training_rows, held_out_rows in splits:
        pipeline = fit_pipeline([samples[row] for row in training_rows], train.labels[training_rows], context)
        scores[held_out_rows] = pipeline.scores([samples[row] for row in held_out_rows])
    return scores
