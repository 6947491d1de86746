"""Saves fitted estimators as bytes, through skops. Loading builds only the types allowed here, and runs no pickle."""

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
from sklearn.tree._tree import TREE_LEAF, Tree

from harness.contract.types import ENTRY_PACKAGE

ALLOWED_NAMES = {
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
"""These types and functions may be loaded, in addition to those that skops trusts itself.

skops trusts scikit-learn's estimators, NumPy's arrays and functions, and plain values.
"""

HARMLESS_MODULES = {
    "sklearn._loss._loss",
    "sklearn._loss.loss",
    "sklearn.gaussian_process.kernels",
    "sklearn.linear_model._sgd_fast",
    "sklearn.metrics._dist_metrics",
    "sklearn.model_selection._split",
}
"""Every class of these modules only calculates, so all of them are allowed."""

ENTRY_MODULE_PREFIX = f"{ENTRY_PACKAGE}."
ESTIMATOR_MODULE_PREFIXES = ("sklearn.", "imblearn.", "lightgbm.sklearn", "xgboost.sklearn", ENTRY_MODULE_PREFIX)
"""The estimator classes of these modules are allowed."""

PREDICTING_METHODS = {"predict", "predict_proba", "predict_log_proba", "decision_function"}
LOSS_MODULES = ("_loss", "sklearn._loss._loss")
"""The module of the compiled losses, as scikit-learn 1.8 and 1.9 name it. Each version knows only its own name."""
SCHEMA = "schema.json"
"""The member of a skops file that names the type of each object."""


class RefusedTypeError(TypeError):
    """The bytes name a type that is not allowed."""


def dump(estimator: Any) -> bytes:
    """Serialises any estimator. Only `load` shows whether all its types are allowed."""
    return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)


def load(packed: bytes) -> Any:
    """Rebuilds an estimator from bytes that a stranger may have written.

    Raises RefusedTypeError for a type that is not allowed, and ValueError for values that could do harm.
    """
    # Renaming comes first, so that the names that are checked are those that are loaded.
    packed = _with_installed_loss_module(packed)
    type_names = skops.io.get_untrusted_types(data=packed)
    if refused := [name for name in type_names if not _is_allowed(name)]:
        raise RefusedTypeError(f"the pipeline holds {', '.join(refused)}, which cannot be loaded safely")

    estimator = skops.io.loads(packed, trusted=type_names)
    parts = list(walk(estimator))
    _check_trees(parts)
    _turn_off_disk_caches(parts)
    _check_method_names(parts)
    return estimator


def walk(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Yields a fitted estimator and every object inside it, each once, and an owner before its contents."""
    if seen is None:
        seen = set()
    is_code = isinstance(value, ModuleType | type | FunctionType)
    if is_code or id(value) in seen:
        return
    seen.add(id(value))
    yield value
    for child in _children(value):
        yield from walk(child, seen)


def attributes(value: Any) -> dict[str, Any]:
    """Like `vars`, but empty for an object that has no attributes."""
    return getattr(value, "__dict__", {})


def is_defined_by_entry(cls: type) -> bool:
    """Whether the entry's own code defines this class."""
    return cls.__module__.startswith(ENTRY_MODULE_PREFIX)


def _children(value: Any) -> Iterable[Any]:
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype == object else ()
    if isinstance(value, list | tuple | set):
        return value
    if isinstance(value, dict):
        return value.values()
    return attributes(value).values()


def _with_installed_loss_module(packed: bytes) -> bytes:
    """Rewrites a skops file, so that each loss is in the module where the installed scikit-learn has it."""

    def rename_loss_module(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("__loader__") == "LossNode" and node.get("__module__") in LOSS_MODULES:
            return node | {"__module__": CyLossFunction.__module__}
        return node

    rewritten = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(packed)) as source, zipfile.ZipFile(rewritten, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            if member == SCHEMA:
                schema = json.loads(content, object_hook=rename_loss_module)
                content = json.dumps(schema).encode()
            target.writestr(member, content)
    return rewritten.getvalue()


def _is_allowed(full_name: str) -> bool:
    """Whether the name is listed, or is that of an estimator class of the known libraries or of the entry.

    A name that a module only imports does not count.
    """
    if full_name in ALLOWED_NAMES:
        return True
    module, _, class_name = full_name.rpartition(".")
    if not module.startswith(ESTIMATOR_MODULE_PREFIXES) or module.endswith("__main__") or ".tests" in module:
        return False
    # A library's module is imported here. A module of the entry counts only if the entry's own code has imported it.
    if not module.startswith(ENTRY_MODULE_PREFIX):
        with suppress(ModuleNotFoundError):
            importlib.import_module(module)
    cls = getattr(sys.modules.get(module), class_name, None)
    if not isinstance(cls, type) or cls.__module__ != module:
        return False
    return module in HARMLESS_MODULES or issubclass(cls, BaseEstimator)


def _check_trees(parts: list[Any]) -> None:
    """Refuses a tree with an index out of bounds, since scikit-learn follows these indices in C without a check."""
    owner_feature_count = 0
    for part in parts:
        # A boosted tree does not know its number of features, but comes after the estimator that does.
        owner_feature_count = attributes(part).get("n_features_in_", owner_feature_count)
        if isinstance(part, Tree):
            is_leaf = part.children_left == TREE_LEAF
            _check_tree(is_leaf, part.children_left, part.children_right, part.feature, part.n_features)
        elif isinstance(part, TreePredictor):
            nodes = part.nodes
            is_leaf = nodes["is_leaf"] > 0
            _check_tree(is_leaf, nodes["left"], nodes["right"], nodes["feature_idx"], owner_feature_count)


def _check_tree(
    is_leaf: np.ndarray, left: np.ndarray, right: np.ndarray, split_feature: np.ndarray, feature_count: int
) -> None:
    """Checks one tree, whose arrays each have a value for every node."""
    node_count = is_leaf.size
    inner_nodes = np.flatnonzero(~is_leaf)
    children = np.stack([left[inner_nodes], right[inner_nodes]])
    features = split_feature[inner_nodes]
    children_follow_parents = ((children > inner_nodes) & (children < node_count)).all()
    features_exist = ((features >= 0) & (features < feature_count)).all()
    if not (node_count and children_follow_parents and features_exist):
        raise ValueError("a tree in the weights is damaged")


def _turn_off_disk_caches(parts: list[Any]) -> None:
    """Clears each `memory` setting, since a pipeline would keep pickles in the folder that it names."""
    for part in parts:
        if "memory" in attributes(part) and not is_defined_by_entry(type(part)):
            attributes(part)["memory"] = None


def _check_method_names(parts: list[Any]) -> None:
    """Refuses a setting that names a method, unless that method predicts.

    Some estimators call the method that a setting names, and other methods could write files.
    """
    classes = {type(part) for part in parts} - {str}
    forbidden_methods = {name for cls in classes for name in dir(cls)} - PREDICTING_METHODS
    for part in parts:
        for name, setting in attributes(part).items():
            if "method" in name and _holds_any(setting, forbidden_methods):
                raise ValueError("the weights name a method that does not predict")


def _holds_any(setting: Any, words: set[str]) -> bool:
    """Whether the setting is one of these words, or contains one as an item at any depth."""
    return any(isinstance(value, str) and value in words for value in walk(setting))
