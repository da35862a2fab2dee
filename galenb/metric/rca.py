"""Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall, 2005)."""

from typing import Any

import numpy as np
import pandas as pd

from galenb.metric.base import Mahalanobis, training_rows, whitener

LEAST_WITHIN = 1e-6  # of a direction's variance, so that one which is constant within chunklets gets a finite weight


class RCA(Mahalanobis):
    """Relevant component analysis: a distance that discounts the directions in which classmates differ.

    A *chunklet* is a group of rows that are known to share a class. M is the inverse of the covariance within
    chunklets. Directions in which nothing varies are dropped, and the variance within chunklets counts as at least a
    millionth of the total. There are no parameters.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The learned matrix M.
    components_ : ndarray of shape (n_features, n_features)
        An L with M = LᵀL.
    classes_ : ndarray of shape (n_classes,)
        The chunklets' labels, sorted.

    References
    ----------
    Bar-Hillel, Hertz, Shental and Weinshall, Journal of Machine Learning Research 6, 2005.

    Examples
    --------
    The variance within each class is 4, so M is 1 / 4.

    >>> from galenb import RCA
    >>> RCA().fit([[0], [4], [10], [14]], ["NC", "NC", "AD", "AD"]).metric_.round(6).tolist()
    [[0.25]]
    """

    def fit(self, X: Any, y: Any) -> "RCA":
        """Learn M.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, with no gaps.
        y : array-like of shape (n_samples,)
            Each row's chunklet: its class, or a finer group.

        Returns
        -------
        self : RCA
        """
        X, labels = training_rows(self, X, y)
        X = X - X[0]  # a constant column is then exactly 0
        chunklet_means = pd.DataFrame(X).groupby(labels).transform("mean").to_numpy()

        # After whitening, every direction has a total sum of squares of 1. So each eigenvalue here is the share of a
        # direction's variance that lies within chunklets.
        T = whitener(X - X.mean(axis=0))
        within = (X - chunklet_means) @ T
        shares, axes = np.linalg.eigh(within.T @ within)
        stretch = np.sqrt(len(X) / shares.clip(LEAST_WITHIN))
        self._keep((T @ axes * stretch).T)
        return self
