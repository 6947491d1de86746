"""A fitted forest as plain arrays, so that saving it needs no pickle."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from harness.contract import Weights


def forest_weights(forest: RandomForestClassifier | ExtraTreesClassifier) -> dict[str, np.ndarray]:
    """All trees' nodes in one list; children are counted from their tree's root, and -1 marks a leaf."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return {
        "roots": np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        "children": np.vstack([np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees]),
        "split_feature": np.concatenate([tree.feature for tree in trees]),
        "split_threshold": np.concatenate([tree.threshold for tree in trees]),
        "positive_share": np.concatenate([tree.value[:, 0, 1] for tree in trees]),
    }


def forest_probability(weights: Weights, row: np.ndarray) -> float:
    """The trees' mean probability for one row, from `forest_weights`."""
    row = row.astype(np.float32)  # scikit-learn's trees compare in single precision
    if np.isnan(row).any():  # It would take the left branch at every split.
        raise ValueError("an input of the forest is NaN")
    roots, children = weights["roots"], weights["children"]
    nodes = roots.copy()
    while (inner := children[nodes, 0] >= 0).any():
        at = nodes[inner]
        goes_right = row[weights["split_feature"][at]] > weights["split_threshold"][at]
        nodes[inner] = roots[inner] + children[at, goes_right.astype(int)]
    return float(weights["positive_share"][nodes].mean())
