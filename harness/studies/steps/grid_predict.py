"""Feng's nine predictors (Table 3) on every feature set of one split. It has no held-out label."""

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
from harness.execution.step import File, Needs, Values, Work
from harness.steps.method import Method
from harness.studies.steps.blocks import load_blocks

FILE = "probabilities.safetensors"


class GridInput(Values):
    method: Method
    labels: list[int]
    patients: list[int]
    blocks: list[File]
    sizes: dict[str, Any]
    predictors: list[str]
    feature_sets: list[list[str]]


@Needs(isolation=True, labels=True)
def grid_predict(given: GridInput, work: Work) -> Values:
    labels, patients, sizes = np.array(given.labels), np.array(given.patients), given.sizes
    blocks = {name: block for file in given.blocks for name, block in load_blocks(file.path).items()}
    splits = given.method.load().patient_splits(labels, patients, sizes["sigmoid_folds"], given.method.seed)
    models = predictors(sizes, len(labels), splits)
    probabilities = {}
    for done, parts in enumerate(given.feature_sets):
        x, held_out = (np.hstack([blocks[part][side] for part in parts], dtype=float) for side in (0, 1))
        for predictor in given.predictors:
            name = " + ".join([predictor, *parts])
            probabilities[name] = _predict(name, clone(models[predictor]), x, labels, held_out)
        work.progress((done + 1) / len(given.feature_sets))
    save_values(probabilities, work.out / FILE)
    return Values()


def predictors(sizes: Mapping[str, int], rows: int, sigmoid_splits: Sequence[Any]) -> dict[str, Any]:
    return {
        "RF": RandomForestClassifier(sizes["forest_trees"], random_state=90),
        "MLP": MLPClassifier((400, 100), alpha=0.001, max_iter=sizes["mlp_iterations"], random_state=42),
        "KNN": KNeighborsClassifier(min(10, rows), leaf_size=60),
        # scikit-learn's replacement for `probability=True`; unlike that, it can split by patient.
        "SVM": CalibratedClassifierCV(SVC(gamma="auto"), cv=sigmoid_splits, ensemble=False),
        "LR": LogisticRegression(C=1.1, max_iter=100_000, solver="liblinear", random_state=42),
        "DT": DecisionTreeClassifier(random_state=42),
        "GBDT": GradientBoostingClassifier(n_estimators=sizes["boosted_trees"], random_state=42),
        "LDA": LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.1),
        "Ada": AdaBoostClassifier(n_estimators=sizes["ada_stumps"], learning_rate=0.75, random_state=42),
    }


def _predict(name: str, model: Any, x: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            probabilities = model.fit(x, labels).predict_proba(held_out)[:, 1]
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    if not np.isfinite(probabilities).all():
        raise ValueError(f"{name} gave a probability that is not a number")
    return probabilities
