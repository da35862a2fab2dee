"""What DIML, RCA and LMNN share: checked input, neighbours, whitening, and the map that a learned metric defines."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from galenb.cohort import require_columns, require_row_order

BLOCK = 2**21  # distances held at once
MOST_RATINGS = 10  # distinct fractions that are still taken for stages, as CDR's are, and not for a measurement


class Mahalanobis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A learned metric M = LᵀL, with L in `components_`. Euclidean distances after `transform` are distances in M."""

    components_: np.ndarray

    def transform(self, X: Any) -> np.ndarray:
        return new_rows(self, X) @ self.components_.T

    def _keep(self, L: np.ndarray) -> None:
        """Store L, with a row for each feature. Rows of zeros stand for directions in which nothing varied."""
        self.components_ = np.vstack([L, np.zeros((L.shape[1] - len(L), L.shape[1]))])
        self.metric_ = self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def training_rows(estimator: Any, X: Any, y: Any, **checks: Any) -> tuple[np.ndarray, np.ndarray]:
    """X as floats, and each row's position in the sorted `classes_`, which this sets."""
    if y is not None and (unknown := np.sum(pd.isna(np.asarray(y)))):
        raise ValueError(f"Input y contains NaN or None for {unknown} row(s). Leave out the rows with no label.")
    X, y = validate_data(estimator, X, y, dtype=np.float64, ensure_min_samples=2, **checks)
    if y.dtype == object:
        y = pd.Series(y).infer_objects().to_numpy()
    is_rating = y.dtype.kind == "f" and len(np.unique(y)) <= min(MOST_RATINGS, len(y) / 2)
    if not is_rating:
        check_classification_targets(y)
    estimator.n_subjects_ = len(X)
    classes, labels = np.unique(y, return_inverse=True)
    estimator.classes_ = np.array(classes.tolist()) if classes.dtype == object else classes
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
    n, values = len(y), np.asarray(severity, dtype=float)
    if values.shape != (n,):
        raise ValueError(f"severity needs one number for each of the {n} rows of X, not the shape {values.shape}.")
    if np.isinf(values).any():
        raise ValueError("severity contains infinity. Mark an unknown value with NaN.")
    return values


def check_settings(estimator: Any, counts: tuple[str, ...]) -> None:
    """The named settings must be whole numbers from 1, and `tol` must not be negative."""
    for name in counts:
        if not isinstance(value := getattr(estimator, name), Integral) or int(value) < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if not isinstance(estimator.tol, Real) or not float(estimator.tol) >= 0:
        raise ValueError(f"tol must be a number of at least 0, not {estimator.tol!r}.")


def in_blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """`rows` in parts small enough to hold `width` distances for each."""
    return np.array_split(rows, min(len(rows), 1 + len(rows) * width // BLOCK))


def nearest_pairs(X: np.ndarray, rows: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
    """(p, 2): each of `rows` with its k nearest of `among`, never itself. A tie goes to the earlier row."""
    pairs = []
    for block in in_blocks(rows, len(among)):
        distances = cdist(X[block], X[among], "sqeuclidean")
        distances[block[:, None] == among] = np.inf
        for _ in range(min(k, len(among))):
            at = np.arange(len(block)), distances.argmin(axis=1)
            pairs.append(np.column_stack([block, among[at[1]]])[distances[at] < np.inf])
            distances[at] = np.inf
    found = np.vstack(pairs)
    return found[np.argsort(found[:, 0], kind="stable")]


def whitener(Z: np.ndarray) -> np.ndarray:
    """(m, rank): T such that ZT has orthonormal columns, whatever the columns' scales. Null directions are dropped."""
    gram = Z.T @ Z
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = np.inf
    variances, axes = np.linalg.eigh(gram / scale / scale[:, None])
    kept = variances > 1e-13 * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept]) / scale[:, None]
