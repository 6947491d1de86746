"""Any scikit-learn pipeline as an entry's model, stored without pickle.

Searches, calibration, stacking, imbalanced-learn, LightGBM and XGBoost all work, and so do your own estimator classes
if `method.py` defines them or imports them with `from .module import Name`.

>>> from sklearn.linear_model import LogisticRegression
>>> samples = [{"size": size, "texture": np.array([size % 2, 1.0])} for size in range(10)]
>>> train = TrainingSet(samples, labels=np.arange(10) // 5, patients=np.arange(10))
>>> predict = pipeline_predictor(fit_pipeline(LogisticRegression(), train))
>>> predict({"size": 9, "texture": np.array([1, 1.0])}) > 0.9
True
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection._search import BaseSearchCV

from harness.contract import HOLDS_PATIENT_ROWS, Predictor, Sample, TrainingSet, Weights
from zoo.common import _estimator_files as files
from zoo.common.tabular import column_names, matrix

# No prediction reads these. They may hold functions, which cannot be stored, or the training patients' positions.
FOR_FITTING = {"cv", "scoring", "scorer_", "score_func", "memory", "callbacks", "eval_metric", "_optimizer"}
FOR_FITTING |= {"_curve_scorer"}
# Where fitted estimators keep training rows, or a value for each.
ROW_ATTRIBUTES = {"support_vectors_", "_fit_X", "X_train_", "X_fit_", "X_", "embedding_", "_X", "quantiles_"}
ROW_ATTRIBUTES |= {"oob_decision_function_", "component_indices_"}


def fit_pipeline(pipeline: Any, train: TrainingSet, *, named: bool = False, **fit_options: Any) -> Weights:
    """Fits on samples of numbers and arrays. A missing value reaches the pipeline as NaN.

    The columns are in the order of `tabular.column_names`. With `named`, they come as a pandas data frame, so that a
    `ColumnTransformer` can pick them by name. `fit_options` go to its `fit`, such as `groups=train.patients`.
    """
    names = column_names(train.samples)
    x = _table(train.samples, names, named)
    weights = pipeline_weights(pipeline.fit(x, train.labels, **fit_options), names, named=named)
    if not np.allclose((loaded := _load(weights)).predict_proba(x[:20]), pipeline.predict_proba(x[:20]), atol=1e-6):
        raise ValueError("the saved pipeline predicts otherwise than the fitted one; is there a random step in it?")
    shapes = (part.shape for part in files.parts(loaded) if isinstance(part, np.ndarray) and part.dtype.kind == "f")
    has_a_row_for_each = any(len(shape) > 1 and shape[0] == len(x) for shape in shapes)
    return {**weights, HOLDS_PATIENT_ROWS: weights[HOLDS_PATIENT_ROWS] or has_a_row_for_each}


def pipeline_weights(fitted: Any, names: list[str], *, named: bool = False) -> Weights:
    """For a pipeline that you have fitted yourself. `names` are the sample's keys, in the order of its columns."""
    if not hasattr(fitted, "predict_proba"):
        raise TypeError("the pipeline has no predict_proba; wrap its classifier in CalibratedClassifierCV")
    weights = {"features": names, "named": named, "pipeline": np.frombuffer(files.dump(_lean(fitted)), np.uint8)}
    try:
        loaded = _load(weights)
    except files.RefusedTypeError as refusal:  # Only the author can follow this advice, and only before training.
        advice = "write that step as a class in method.py that derives from BaseEstimator, or do it in `prepare`"
        raise TypeError(f"{refusal}; {advice}") from None
    holds_rows = any(ROW_ATTRIBUTES & getattr(part, "__dict__", {}).keys() for part in files.parts(loaded))
    return weights | {HOLDS_PATIENT_ROWS: holds_rows}


def pipeline_predictor(weights: Weights) -> Predictor:
    """The predictor for weights from `fit_pipeline` or `pipeline_weights`."""
    pipeline, names, named = _load(weights), weights["features"], weights.get("named", False)
    return lambda sample: float(pipeline.predict_proba(_table([sample], names, named))[0, 1])


def _load(weights: Weights) -> Any:
    return files.load(weights["pipeline"].tobytes())


def _table(samples: Sequence[Sample], names: Sequence[str], named: bool) -> Any:
    if not named:
        return matrix(samples, names)
    import pandas as pd

    return pd.DataFrame(matrix(samples, names), columns=list(names))


def _lean(value: Any) -> Any:
    """A copy with only what predicts: a search is replaced by its best model, and a sampler's patients are dropped."""
    if isinstance(value, BaseSearchCV):
        return _lean(getattr(value, "best_estimator_", value.estimator))
    if hasattr(value, "fit_resample") and not hasattr(value, "steps"):
        return "passthrough"
    if type(value) in (list, tuple):
        return type(value)(map(_lean, value))
    if isinstance(value, dict):
        lean = copy.copy(value)
        lean.update({key: _lean(own) for key, own in value.items()})
        return lean
    if not (isinstance(value, BaseEstimator) or type(value).__name__ == "_CalibratedClassifier"):
        return value
    lean, is_own = copy.copy(value), files.is_the_entrys(type(value))
    vars(lean).update({k: None if k in FOR_FITTING and not is_own else _lean(v) for k, v in vars(value).items()})
    vars(lean).pop("_metadata_request", None)
    return lean
