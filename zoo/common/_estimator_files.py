"""Fitted estimators as bytes, through skops. Loading builds only the types allowed here, and runs no pickle."""

import importlib
import io
import json
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import skops.io
from sklearn._loss._loss import CyLossFunction
from sklearn.base import BaseEstimator
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree._tree import Tree

from harness.contract.types import ENTRY_PACKAGE

# Besides what skops trusts itself: scikit-learn's estimators, NumPy's arrays and functions, and plain values.
ALLOWED = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "lightgbm.basic.Booster",
    "numpy.dtype",
    "numpy.asarray",
    "numpy.mean",
    "numpy.nan_to_num",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy._external.array_api_compat.numpy._aliases.asarray",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.impute._iterative._ImputerTriplet",
    "sklearn.metrics._ranking.roc_auc_score",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "xgboost.core.Booster",
}
# Every class of these modules only calculates.
CALCULATING = {"sklearn.gaussian_process.kernels", "sklearn.metrics._dist_metrics", "sklearn.model_selection._split"}
CALCULATING |= {"sklearn._loss.loss", "sklearn._loss._loss", "sklearn.linear_model._sgd_fast"}
WITH_ESTIMATORS = ("sklearn.", "imblearn.", "lightgbm.sklearn", "xgboost.sklearn", f"{ENTRY_PACKAGE}.")
PREDICTING = {"predict", "predict_proba", "predict_log_proba", "decision_function"}
LOSS_MODULES = ("_loss", "sklearn._loss._loss")
"""The module of the compiled losses, as scikit-learn 1.8 and 1.9 name it. Each version knows only its own name."""
SCHEMA = "schema.json"
"""The member of a skops file that names the type of each object."""


class RefusedTypeError(TypeError):
    """The bytes name a type that is not allowed."""


def dump(estimator: Any) -> bytes:
    """Whether they can be loaded again shows in `load`."""
    return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)


def load(packed: bytes) -> Any:
    """Raises RefusedTypeError, or ValueError for values that could do harm."""
    packed = _with_installed_names(packed)  # First, so that the names that are checked are those that are loaded.
    named = skops.io.get_untrusted_types(data=packed)
    if refused := [name for name in named if not _is_allowed(name)]:
        raise RefusedTypeError(f"the pipeline holds {', '.join(refused)}, which cannot be loaded safely")
    estimator, features = skops.io.loads(packed, trusted=named), 0
    for part in (every := list(parts(estimator))):
        values = getattr(part, "__dict__", {})
        features = values.get("n_features_in_", features)  # A tree follows its owner.
        if isinstance(part, Tree):
            left, right = part.children_left, part.children_right
            _check_tree(left == -1, left, right, part.feature, part.n_features)
        elif isinstance(part, TreePredictor):
            nodes = part.nodes
            _check_tree(nodes["is_leaf"] > 0, nodes["left"], nodes["right"], nodes["feature_idx"], features)
        if "memory" in values and not is_the_entrys(type(part)):  # A pipeline would keep pickles in that folder.
            values["memory"] = None
    _check_method_names(every)
    return estimator


def _with_installed_names(packed: bytes) -> bytes:
    """The same file, with each loss in the module where the installed scikit-learn has it."""

    def renamed(node: dict[str, Any]) -> dict[str, Any]:
        is_loss = node.get("__loader__") == "LossNode" and node.get("__module__") in LOSS_MODULES
        return node | {"__module__": CyLossFunction.__module__} if is_loss else node

    rewritten = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(packed)) as source, zipfile.ZipFile(rewritten, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, json.dumps(json.loads(content, object_hook=renamed)) if name == SCHEMA else content)
    return rewritten.getvalue()


def is_the_entrys(kind: type) -> bool:
    """Whether the entry's own code defines this class."""
    return kind.__module__.startswith(f"{ENTRY_PACKAGE}.")


def _is_allowed(name: str) -> bool:
    """An estimator class of these libraries or of the entry. A name that a module only imports does not count."""
    module, _, own = name.rpartition(".")
    if name in ALLOWED:
        return True
    if not module.startswith(WITH_ESTIMATORS) or module.endswith("__main__") or ".tests" in module:
        return False
    if not module.startswith(f"{ENTRY_PACKAGE}."):  # Of the entry's, only those that its own code has imported.
        with suppress(ModuleNotFoundError):
            importlib.import_module(module)
    kind = getattr(sys.modules.get(module), own, None)
    if not (isinstance(kind, type) and kind.__module__ == module):
        return False
    return module in CALCULATING or issubclass(kind, BaseEstimator)


def _check_method_names(every: list[Any]) -> None:
    """Some estimators call the method that a setting names. Others than those that predict could write files."""
    methods = {name for kind in set(map(type, every)) if kind is not str for name in dir(kind)} - PREDICTING
    settings = (own for part in every for name, own in getattr(part, "__dict__", {}).items() if "method" in name)
    if any(isinstance(word, str) and word in methods for own in settings for word in parts(own)):
        raise ValueError("the weights name a method that does not predict")


def _check_tree(is_leaf: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, features: int) -> None:
    """scikit-learn follows these indices in C without looking at them."""
    inner = np.flatnonzero(~is_leaf)
    children, feature = np.stack([left[inner], right[inner]]), feature[inner]
    descends = ((children > inner) & (children < is_leaf.size)).all()
    if not (is_leaf.size and descends and ((feature >= 0) & (feature < features)).all()):
        raise ValueError("a tree in the weights is damaged")


def parts(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Every object inside a fitted estimator."""
    seen = set() if seen is None else seen
    if id(value) in seen or isinstance(value, ModuleType | type | FunctionType):  # These are no part of it.
        return
    seen.add(id(value))
    yield value
    children: Iterable[Any]
    if isinstance(value, np.ndarray):
        children = value.flat if value.dtype == object else ()
    elif isinstance(value, list | tuple | set):
        children = value
    else:
        children = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    for child in children:
        yield from parts(child, seen)
