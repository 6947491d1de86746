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
from zoo.common import _estimator_files as estimator_files
from zoo.common.tabular import column_names, matrix

# No prediction reads these attributes. They may hold functions, which cannot be stored, or the positions of the
# training patients.
FIT_ONLY_ATTRIBUTES = {
    "_curve_scorer",
    "_optimizer",
    "callbacks",
    "cv",
    "eval_metric",
    "memory",
    "score_func",
    "scorer_",
    "scoring",
}
# In these attributes, fitted estimators keep training rows, or a value for each row.
ROW_ATTRIBUTES = {
    "X_",
    "X_fit_",
    "X_train_",
    "_X",
    "_fit_X",
    "component_indices_",
    "embedding_",
    "oob_decision_function_",
    "quantiles_",
    "support_vectors_",
}

_ROWS_TO_COMPARE = 20
"""On this many training rows, the saved pipeline must predict what the fitted one does."""


def fit_pipeline(pipeline: Any, train: TrainingSet, *, named: bool = False, **fit_options: Any) -> Weights:
    """Fits a pipeline on samples of numbers and arrays, and returns it as weights. A missing value reaches it as NaN.

    The columns are in the order of `tabular.column_names`. With `named`, they come as a pandas data frame, so that a
    `ColumnTransformer` can pick them by name. `fit_options` go to its `fit`, such as `groups=train.patients`.
    """
    names = column_names(train.samples)
    features = _feature_table(train.samples, names, named)
    fitted = pipeline.fit(features, train.labels, **fit_options)
    weights = pipeline_weights(fitted, names, named=named)

    reloaded = _load_pipeline(weights)
    first_rows = features[:_ROWS_TO_COMPARE]
    if not np.allclose(reloaded.predict_proba(first_rows), pipeline.predict_proba(first_rows), atol=1e-6):
        raise ValueError("the saved pipeline predicts otherwise than the fitted one; is there a random step in it?")
    holds_rows = weights[HOLDS_PATIENT_ROWS] or _has_matrix_of_length(reloaded, len(features))
    return {**weights, HOLDS_PATIENT_ROWS: holds_rows}


def pipeline_weights(fitted: Any, names: list[str], *, named: bool = False) -> Weights:
    """Turns a pipeline that you have fitted yourself into weights.

    `names` are the sample's keys, in the order of the pipeline's columns.
    """
    if not hasattr(fitted, "predict_proba"):
        raise TypeError("the pipeline has no predict_proba; wrap its classifier in CalibratedClassifierCV")
    packed = estimator_files.dump(_copy_for_predicting(fitted))
    weights = {"features": names, "named": named, "pipeline": np.frombuffer(packed, np.uint8)}
    try:
        reloaded = _load_pipeline(weights)
    except estimator_files.RefusedTypeError as refusal:
        # The advice is added here, and not on loading: only the entry's author can follow it, and only before training.
        advice = "write that step as a class in method.py that derives from BaseEstimator, or do it in `prepare`"
        raise TypeError(f"{refusal}; {advice}") from None
    return weights | {HOLDS_PATIENT_ROWS: _has_row_attribute(reloaded)}


def pipeline_predictor(weights: Weights) -> Predictor:
    """Returns the predictor for weights from `fit_pipeline` or `pipeline_weights`."""
    pipeline = _load_pipeline(weights)
    names = weights["features"]
    named = weights.get("named", False)

    def predict(sample: Sample) -> float:
        one_row = _feature_table([sample], names, named)
        return float(pipeline.predict_proba(one_row)[0, 1])

    return predict


def _load_pipeline(weights: Weights) -> Any:
    return estimator_files.load(weights["pipeline"].tobytes())


def _feature_table(samples: Sequence[Sample], names: Sequence[str], named: bool) -> Any:
    """Gives the samples as a NumPy matrix or, with `named`, as a pandas data frame."""
    values = matrix(samples, names)
    if not named:
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=list(names))


def _has_row_attribute(pipeline: Any) -> bool:
    """Whether some step has an attribute in which estimators are known to keep training rows."""
    return any(ROW_ATTRIBUTES & estimator_files.attributes(part).keys() for part in estimator_files.walk(pipeline))


def _has_matrix_of_length(pipeline: Any, row_count: int) -> bool:
    """Whether some step holds a matrix of floats with `row_count` rows. These may be the training rows."""
    arrays = (part for part in estimator_files.walk(pipeline) if isinstance(part, np.ndarray))
    return any(array.dtype.kind == "f" and array.ndim > 1 and len(array) == row_count for array in arrays)


def _copy_for_predicting(value: Any) -> Any:
    """Copies an estimator, or a value inside one, without what only fitting needs.

    A search is replaced by its best model. A sampler, such as SMOTE, is dropped with the patients that it holds.
    """
    if isinstance(value, BaseSearchCV):
        return _copy_for_predicting(getattr(value, "best_estimator_", value.estimator))
    is_sampler = hasattr(value, "fit_resample") and not hasattr(value, "steps")
    if is_sampler:
        return "passthrough"
    if type(value) in (list, tuple):
        return type(value)(_copy_for_predicting(item) for item in value)
    if isinstance(value, dict):
        copied = copy.copy(value)  # This keeps the class, such as scikit-learn's Bunch.
        copied.update({key: _copy_for_predicting(item) for key, item in value.items()})
        return copied
    if isinstance(value, BaseEstimator) or type(value).__name__ == "_CalibratedClassifier":
        return _copy_estimator(value)
    return value


def _copy_estimator(estimator: Any) -> Any:
    """Copies one estimator. The copy's `FIT_ONLY_ATTRIBUTES` become None, unless the entry defines its class."""
    is_from_library = not estimator_files.is_defined_by_entry(type(estimator))
    copied = copy.copy(estimator)
    for name, value in vars(estimator).items():
        is_unused = is_from_library and name in FIT_ONLY_ATTRIBUTES
        vars(copied)[name] = None if is_unused else _copy_for_predicting(value)
    vars(copied).pop("_metadata_request", None)
    return copied
