"""Fits Feng's nine predictors (Table 3) on every feature set of one split. This step has no held-out label."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from harness.contract.storage import save_values
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.steps.method import Method
from harness.studies.steps.blocks import ColumnBlock, load_blocks, model_name

PROBABILITIES_FILE = "probabilities.safetensors"
"""The held-out lesions' probabilities, by each model's name."""
_POSITIVE_CLASS = 1
_KNN_NEIGHBOURS = 10


class GridPredictInput(Values):
    """One split's features and training labels, and the models to fit."""

    method: Method
    labels: list[int]
    patients: list[int]
    """The patient of each training lesion, as a number."""
    blocks: list[File]
    """The files with the named blocks of columns."""
    sizes: dict[str, Any]
    """The numbers of trees, iterations and folds."""
    predictors: list[str]
    feature_sets: list[list[str]]
    """The names of each set's blocks."""


@StepRequirements(isolation=True, labels=True)
def grid_predict(grid: GridPredictInput, step_context: StepContext) -> Values:
    """Fits each predictor on each feature set, and writes `PROBABILITIES_FILE`."""
    labels = np.array(grid.labels)
    blocks: dict[str, ColumnBlock] = {}
    for file in grid.blocks:
        blocks |= load_blocks(file.path)
    entry = grid.method.load()
    sigmoid_splits = entry.patient_splits(
        labels, np.array(grid.patients), grid.sizes["sigmoid_folds"], grid.method.seed
    )
    estimators = _estimators(grid.sizes, len(labels), sigmoid_splits)

    probabilities_by_model = {}
    for sets_done, block_names in enumerate(grid.feature_sets, start=1):
        features = _side_by_side([blocks[name] for name in block_names])
        for predictor in grid.predictors:
            model = model_name(predictor, block_names)
            probabilities_by_model[model] = _fit_and_predict(model, clone(estimators[predictor]), features, labels)
        step_context.progress(sets_done / len(grid.feature_sets))
    save_values(probabilities_by_model, step_context.out / PROBABILITIES_FILE)
    return Values()


def _estimators(sizes: Mapping[str, int], training_rows: int, sigmoid_splits: Sequence[Any]) -> dict[str, Any]:
    """Gives each predictor, not yet fitted, with the settings of the paper's Table 3."""
    return {
        "RF": RandomForestClassifier(n_estimators=sizes["forest_trees"], random_state=90),
        "MLP": MLPClassifier(
            hidden_layer_sizes=(400, 100), alpha=0.001, max_iter=sizes["mlp_iterations"], random_state=42
        ),
        "KNN": KNeighborsClassifier(n_neighbors=min(_KNN_NEIGHBOURS, training_rows), leaf_size=60),
        # This is scikit-learn's replacement for `probability=True`. Unlike that, it can split by patient.
        "SVM": CalibratedClassifierCV(SVC(gamma="auto"), cv=sigmoid_splits, ensemble=False),
        "LR": LogisticRegression(C=1.1, max_iter=100_000, solver="liblinear", random_state=42),
        "DT": DecisionTreeClassifier(random_state=42),
        "GBDT": GradientBoostingClassifier(n_estimators=sizes["boosted_trees"], random_state=42),
        "LDA": LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.1),
        "Ada": AdaBoostClassifier(n_estimators=sizes["ada_stumps"], learning_rate=0.75, random_state=42),
    }


def _side_by_side(blocks: Sequence[ColumnBlock]) -> ColumnBlock:
    return ColumnBlock(
        training=np.hstack([block.training for block in blocks], dtype=float),
        held_out=np.hstack([block.held_out for block in blocks], dtype=float),
    )


def _fit_and_predict(model: str, estimator: Any, features: ColumnBlock, labels: np.ndarray) -> np.ndarray:
    """Gives the held-out lesions' probabilities. An error names the `model`, as there are hundreds."""
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(features.training, labels)
            probabilities = estimator.predict_proba(features.held_out)[:, _POSITIVE_CLASS]
    except ValueError as error:
        raise ValueError(f"{model}: {error}") from error
    if not np.isfinite(probabilities).all():
        raise ValueError(f"{model} gave a probability that is not a number")
    return probabilities
