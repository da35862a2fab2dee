"""scikit-learn's extremely randomised trees (Geurts et al., 2006), kept as plain arrays so that they can be saved.

The nodes of all the trees stand in one list. A node sends a row to its first child if the row's value in its `column`
is at most its `threshold`, and else to its second. A leaf is its own child, and holds a `value`.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import ExtraTreeRegressor

from galenb.privacy import FEWEST_SUBJECTS

# All were chosen by trial. A saved model depends on the first.
DEPTH = 10
N_TREES = 10  # in one forest
MOST_PER_SPLIT = 60  # of the columns, of which a node otherwise tries half

Forest = dict[str, np.ndarray]


def grow(X: np.ndarray, y: np.ndarray, rows_each: int, seed: int) -> Forest:
    """Fit a forest, in which every leaf averages five subjects or more. No subject may have over `rows_each` rows."""
    forest = ExtraTreesRegressor(
        N_TREES,
        max_depth=DEPTH,
        min_samples_leaf=(FEWEST_SUBJECTS - 1) * rows_each + 1,  # one row more than four subjects can fill
        max_features=min(MOST_PER_SPLIT, (X.shape[1] + 1) // 2),
        random_state=seed,
    )
    # With targets rounded as scikit-learn rounds X, round-off on another processor does not choose another split.
    forest.fit(X, y.astype(np.float32))
    return join([_exported(estimator) for estimator in forest.estimators_])


def join(forests: list[Forest]) -> Forest:
    """One forest with the trees of all these."""
    starts = np.cumsum([0] + [len(forest["value"]) for forest in forests[:-1]])
    joined = {name: np.concatenate([forest[name] for forest in forests]) for name in ("column", "threshold", "value")}
    for name in ("roots", "children"):
        joined[name] = np.concatenate([forest[name] + start for forest, start in zip(forests, starts, strict=True)])
    return joined


def predict(forest: Forest, X: np.ndarray) -> np.ndarray:
    """Send every row down every tree, and average the leaves that it reaches."""
    X = X.astype(np.float32, copy=False)
    rows = np.arange(len(X))[:, None]
    nodes = np.tile(forest["roots"], (len(X), 1))
    for _ in range(DEPTH):
        goes_right = X[rows, forest["column"][nodes]] > forest["threshold"][nodes]
        nodes = forest["children"][nodes, goes_right.astype(int)]
    return forest["value"][nodes].mean(axis=1)


def _exported(estimator: ExtraTreeRegressor) -> Forest:
    """One fitted tree, as a forest."""
    tree = estimator.tree_
    is_leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right])
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return {
        "roots": np.zeros(1, int),
        "children": children,
        "column": np.where(is_leaf, 0, tree.feature),
        "threshold": tree.threshold,
        "value": np.where(is_leaf, tree.value[:, 0, 0], 0),
    }
