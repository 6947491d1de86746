"""Stores a fitted forest as plain arrays, so that saving it needs no pickle.

>>> forest = RandomForestClassifier(10, bootstrap=False).fit([[0.0], [1.0]], [0, 1])
>>> forest_probability(forest_weights(forest), np.array([0.9]))
1.0
"""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from harness.contract import Weights


def forest_weights(forest: RandomForestClassifier | ExtraTreesClassifier) -> dict[str, np.ndarray]:
    """Lists the nodes of all trees in arrays, one tree after the other.

    `roots` says where each tree starts. A node's two `children` are counted from its tree's root, and -1 marks a leaf.
    """
    trees = [estimator.tree_ for estimator in forest.estimators_]
    node_counts = [tree.node_count for tree in trees]
    return {
        "roots": np.cumsum([0, *node_counts[:-1]]),
        "children": np.vstack([np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees]),
        "split_feature": np.concatenate([tree.feature for tree in trees]),
        "split_threshold": np.concatenate([tree.threshold for tree in trees]),
        "positive_share": np.concatenate([tree.value[:, 0, 1] for tree in trees]),
    }


def forest_probability(weights: Weights, row: np.ndarray) -> float:
    """Returns the trees' mean probability for one row. The weights are those of `forest_weights`."""
    row = row.astype(np.float32)  # scikit-learn's trees compare in single precision.
    if np.isnan(row).any():  # A NaN would silently take the left branch at every split.
        raise ValueError("an input of the forest is NaN")

    roots = weights["roots"]
    left_child, right_child = weights["children"].T
    # All trees are descended together, one level at a time.
    node_of_tree = roots.copy()
    while True:
        is_descending = left_child[node_of_tree] >= 0
        if not is_descending.any():
            return float(weights["positive_share"][node_of_tree].mean())
        nodes = node_of_tree[is_descending]
        goes_right = row[weights["split_feature"][nodes]] > weights["split_threshold"][nodes]
        children = np.where(goes_right, right_child[nodes], left_child[nodes])
        node_of_tree[is_descending] = roots[is_descending] + children
