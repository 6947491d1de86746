"""A scikit-learn pipeline as weights, through skops: loading builds only allowed types and runs no pickle."""

import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import skops.io
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree._tree import Tree

from harness.contract import HOLDS_PATIENT_ROWS, Predictor, TrainingSet, Weights
from zoo.common.tabular import column_names, matrix

# Besides what skops trusts itself: scikit-learn's estimators, NumPy's arrays and plain values.
ALLOWED = [
    "imblearn.over_sampling._smote.base.SMOTE",
    "imblearn.pipeline.Pipeline",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.ConstantKernel",
    "sklearn.gaussian_process.kernels.Product",
    "sklearn.gaussian_process.kernels.RBF",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._ranking.roc_auc_score",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
]
# Where fitted estimators keep training rows, or a value for each.
ROW_ATTRIBUTES = {"support_vectors_", "_fit_X", "X_train_", "X_fit_", "X_", "embedding_", "_X", "quantiles_"}


def fit_pipeline(pipeline: Any, train: TrainingSet) -> Weights:
    """Fits on samples of named numbers. A missing value reaches the pipeline as NaN."""
    samples = list(train.samples)
    names = column_names(samples)
    return pipeline_weights(pipeline.fit(matrix(samples, names), train.labels), names)


def pipeline_weights(fitted: Any, names: list[str]) -> Weights:
    """`names` are the sample's keys, in the order of the columns it was fitted on."""
    if not hasattr(fitted, "predict_proba"):
        raise TypeError("the pipeline has no predict_proba; wrap its classifier in CalibratedClassifierCV")
    packed = skops.io.dumps(fitted, compression=zipfile.ZIP_DEFLATED)
    holds_rows = any(ROW_ATTRIBUTES & getattr(part, "__dict__", {}).keys() for part in _parts(_load(packed), set()))
    return {"features": names, "pipeline": np.frombuffer(packed, np.uint8), HOLDS_PATIENT_ROWS: holds_rows}


def pipeline_predictor(weights: Weights) -> Predictor:
    """The predictor for weights from `fit_pipeline` or `pipeline_weights`."""
    pipeline = _load(weights["pipeline"].tobytes())
    return lambda sample: float(pipeline.predict_proba(matrix([sample], weights["features"]))[0, 1])


def _load(packed: bytes) -> Any:
    if refused := sorted(set(skops.io.get_untrusted_types(data=packed)) - set(ALLOWED)):
        raise TypeError(
            f"the pipeline holds {', '.join(refused)}, which cannot be loaded safely; "
            "do that step in `prepare`, or return its arrays as weights"
        )
    pipeline = skops.io.loads(packed, trusted=ALLOWED)
    features = 0
    for part in _parts(pipeline, set()):
        features = getattr(part, "n_features_in_", features)  # A tree comes after the estimator that owns it.
        if isinstance(part, Tree):
            left, right = part.children_left, part.children_right
            _check_tree(left == -1, left, right, part.feature, part.n_features)
        elif isinstance(part, TreePredictor):
            nodes = part.nodes
            _check_tree(nodes["is_leaf"] > 0, nodes["left"], nodes["right"], nodes["feature_idx"], features)
    return pipeline


def _check_tree(is_leaf: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, features: int) -> None:
    """scikit-learn follows these indices in C without looking at them."""
    inner = np.flatnonzero(~is_leaf)
    children, feature = np.stack([left[inner], right[inner]]), feature[inner]
    descends = ((children > inner) & (children < is_leaf.size)).all()
    if not (is_leaf.size and descends and ((feature >= 0) & (feature < features)).all()):
        raise ValueError("a tree in the weights is damaged")


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """Every object inside a fitted pipeline."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    children: Iterable[Any]
    if isinstance(value, np.ndarray):
        children = value.flat if value.dtype == object else ()
    elif isinstance(value, list | tuple):
        children = value
    else:
        children = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    for child in children:
        yield from _parts(child, seen)
