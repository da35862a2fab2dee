"""Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall, 2005)."""

from typing import Any

import numpy as np
import pandas as pd

from galenb.metric.base import Mahalanobis, training_rows, whitener


class RCA(Mahalanobis):
    """M is the inverse of the covariance within chunklets, and each label in `y` is one chunklet.

    Pass the classes, or finer groups of rows that are known to share a class. Directions in which nothing varies
    are dropped, and the variance within chunklets counts as at least a millionth of the total.
    """

    def fit(self, X: Any, y: Any) -> "RCA":
        X, labels = training_rows(self, X, y)
        X = X - X[0]  # a constant column is then exactly 0
        T = whitener(X - X.mean(axis=0))
        within = (X - pd.DataFrame(X).groupby(labels).transform("mean").to_numpy()) @ T
        variances, axes = np.linalg.eigh(within.T @ within)
        self._keep((T @ axes * np.sqrt(len(X) / variances.clip(1e-6))).T)
        return self
