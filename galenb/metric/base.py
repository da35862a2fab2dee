"""What DIML, RCA and LMNN share: checked input, neighbours, whitening, and the map that a learned metric defines."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from galenb.cohort import require_columns, require_row_order
from galenb.estimators import NumberedOutputs

BLOCK = 2**21  # distances held at once, which is 16 MB
MOST_RATINGS = 10  # distinct fractions that are still taken for stages, as CDR's five are, and not for a measurement
NO_VARIANCE = 1e-13  # an eigenvalue below this share of the largest is float64's round-off


class Mahalanobis(NumberedOutputs, TransformerMixin, BaseEstimator):
    """A learned metric M = LᵀL, with L in `components_`. Euclidean distances after `transform` are distances in M."""

    def transform(self, X: Any) -> np.ndarray:
        """Map each row x to L x, so that Euclidean distances become distances in the learned metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with no gaps. A table's columns are matched by name to those seen in `fit`.

        Returns
        -------
        mapped : ndarray of shape (n_samples, n_features)
        """
        return new_rows(self, X) @ self.components_.T

    def _keep(self, L: np.ndarray) -> None:
        """Store L, with a row for each feature. Rows of zeros stand for directions in which nothing varied."""
        rank, n_features = L.shape
        self.components_ = np.vstack([L, np.zeros((n_features - rank, n_features))])
        self.metric_ = self.components_.T @ self.components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def training_rows(estimator: Any, X: Any, y: Any, **checks: Any) -> tuple[np.ndarray, np.ndarray]:
    """X as floats, and each row's position among the sorted classes.

    This sets the estimator's `classes_`, `n_subjects_` and record of the columns. `checks` go to `validate_data`.
    """
    if y is not None:
        unlabelled = np.sum(pd.isna(np.asarray(y)))
        if unlabelled:
            raise ValueError(f"Input y contains NaN or None for {unlabelled} row(s). Leave out the rows with no label.")
    X, y = validate_data(estimator, X, y, dtype=np.float64, ensure_min_samples=2, **checks)
    if y.dtype == object:
        y = pd.Series(y).infer_objects().to_numpy()

    # scikit-learn takes any fraction for a measurement, and refuses it as a class. But a CDR of 0.5 is a stage.
    is_rating = y.dtype.kind == "f" and len(np.unique(y)) <= min(MOST_RATINGS, len(y) / 2)
    if not is_rating:
        check_classification_targets(y)

    classes, labels = np.unique(y, return_inverse=True)
    estimator.classes_ = np.array(classes.tolist()) if classes.dtype == object else classes
    estimator.n_subjects_ = len(X)
    return X, labels


def new_rows(estimator: Any, X: Any, **checks: Any) -> np.ndarray:
    """X as floats. A table's columns are matched by name to those seen in `fit`."""
    check_is_fitted(estimator)
    if isinstance(X, pd.DataFrame) and hasattr(estimator, "feature_names_in_"):
        names = list(estimator.feature_names_in_)
        X = pd.DataFrame(require_columns(X, names), columns=names)
    return validate_data(estimator, X, dtype=np.float64, reset=False, **checks)


def checked_severity(severity: Any, X: Any, y: Any) -> np.ndarray:
    """`severity` as floats. X and y are as the caller gave them, with their index if they had one."""
    for table in (X, y):
        if isinstance(table, pd.DataFrame | pd.Series):
            require_row_order(severity, table.index, "severity")
            break
    n = len(y)
    values = np.asarray(severity, dtype=float)
    if values.shape != (n,):
        raise ValueError(f"severity needs one number for each of the {n} rows of X, not the shape {values.shape}.")
    if np.isinf(values).any():
        raise ValueError("severity contains infinity. Mark an unknown value with NaN.")
    return values


def in_blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """`rows` in parts small enough to hold `width` distances for each."""
    parts = 1 + len(rows) * width // BLOCK
    return np.array_split(rows, min(parts, len(rows)))


def nearest_pairs(X: np.ndarray, rows: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
    """(pairs, 2): each of `rows` with its k nearest of `among`, never itself. A tie goes to the earlier row."""
    found = []
    for block in in_blocks(rows, len(among)):
        distances = cdist(X[block], X[among], "sqeuclidean")
        distances[block[:, None] == among] = np.inf
        each_row = np.arange(len(block))
        # For a small k it is quicker to take the nearest and strike it out, k times, than to sort.
        for _ in range(min(k, len(among))):
            nearest = distances.argmin(axis=1)
            one_was_left = distances[each_row, nearest] < np.inf
            found.append(np.column_stack([block, among[nearest]])[one_was_left])
            distances[each_row, nearest] = np.inf
    pairs = np.vstack(found)
    return pairs[np.argsort(pairs[:, 0], kind="stable")]


def whitener(Z: np.ndarray) -> np.ndarray:
    """(columns, rank): T such that Z T has orthonormal columns. Directions in which Z is zero are dropped.

    Each column is first scaled to length 1, so that one in small units is not mistaken for round-off.
    """
    gram = Z.T @ Z
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = np.inf  # so that a column of zeros stays one
    variances, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
    kept = variances > NO_VARIANCE * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept]) / lengths[:, None]
