"""Distance-informed metric learning (Shi, Wang and Liu, 2014)."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from galenb.errors import NotApplicable
from galenb.estimators import require_choice, require_count, require_weight
from galenb.metric import solvers
from galenb.metric.base import Mahalanobis, checked_severity, nearest_pairs, training_rows

SOLVERS = {"exact": solvers.accelerated, "paper": solvers.projected_gradient}
NEIGHBOURS = ("any", "each", "same")
SYMMETRIC = 1e-9  # the share by which round-off may set D[a, b] apart from D[b, a]


class DIML(Mahalanobis):
    """Distance-informed metric learning: a distance under which neighbours lie as far apart as their classes should.

    A *prior distance* D says how far apart two classes should be, and how far apart two members of one class. DIML
    pairs each row with its nearest neighbours. It then finds the positive semidefinite M that minimises the paper's
    Eq. 1, the sum over those pairs of ((x_i − x_j)ᵀ M (x_i − x_j) − D_ij²)². X is used as given, so fill and scale it.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours each row is paired with, by Euclidean distance.
    neighbors : {"any", "each", "same"}, default="any"
        Whether those are the nearest of any class, of each class, or of the row's own class.
    prior : array-like of shape (n_classes, n_classes), default=None
        D, in the order of `classes_`: symmetric, finite and not negative. A DataFrame is aligned by its labels, which
        must be the classes. If it is given, `severity` is not used. By default D comes from `severity`.
    solver : {"exact", "paper"}, default="exact"
        "paper" takes the plain steps of Eq. 3. "exact" is whitened and accelerated, and needs far fewer.
    max_iter : int, default=20000
        The most iterations. Reaching it gives a ConvergenceWarning.
    tol : float, default=1e-7
        The solver stops when it estimates that Eq. 1 is within this share of its minimum.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The learned matrix M.
    components_ : ndarray of shape (n_features, n_features)
        An L with M = LᵀL.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    prior_ : ndarray of shape (n_classes, n_classes)
        The D that was used, in the order of `classes_`.
    pairs_ : ndarray of shape (n_pairs, 2)
        The (i, j) of Eq. 1, as row numbers of X. A saved model leaves them out.
    objective_ : float
        Eq. 1 at `metric_`.
    history_ : ndarray of shape (n_iter_,)
        Eq. 1 after each iteration.
    n_iter_ : int
        The number of iterations.

    References
    ----------
    Shi, Wang and Liu, "Distance-informed metric learning for Alzheimer's Disease Staging", 2014.

    Examples
    --------
    Two subjects who are 2 apart should be 6 apart, so the metric stretches the feature threefold.

    >>> from galenb import DIML
    >>> diml = DIML(n_neighbors=1, prior=[[0, 6], [6, 0]]).fit([[0.0], [2.0]], ["NC", "AD"])
    >>> diml.metric_.round(6).tolist()
    [[9.0]]

    In the paper, D comes from a score such as MMSE.

    >>> X, y = [[0.0], [1.0], [3.0], [5.0]], ["NC", "NC", "AD", "AD"]
    >>> DIML().fit(X, y, severity=[30, 28, 23, 19]).prior_.round(2).tolist()
    [[2.83, 8.0], [8.0, 1.41]]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        neighbors: str = "any",
        prior: Any = None,
        solver: str = "exact",
        max_iter: int = 20000,
        tol: float = 1e-7,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.neighbors = neighbors
        self.prior = prior
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, severity: Any = None) -> "DIML":
        """Learn M.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, with no gaps.
        y : array-like of shape (n_samples,)
            Each row's class.
        severity : array-like of shape (n_samples,), default=None
            A score such as MMSE, with NaN where it is unknown. D is then the gap in mean severity between two
            classes, and the standard deviation within one. It is not used if `prior` is given. With neither, the
            classes have no order: D is 1 within a class and 2 between any two.

        Returns
        -------
        self : DIML

        Raises
        ------
        NotApplicable
            If the data leave nothing to fit: no row differs from its neighbours, a class has no known severity, or
            severity gives every pair a D of 0.
        """
        require_count("n_neighbors", self.n_neighbors)
        require_choice("neighbors", self.neighbors, NEIGHBOURS)
        require_choice("solver", self.solver, SOLVERS)
        require_count("max_iter", self.max_iter)
        require_weight("tol", self.tol)
        rows, labels = training_rows(self, X, y)

        if self.prior is not None:
            self.prior_ = _checked_prior(self.prior, self.classes_)
        elif severity is not None:
            severity = checked_severity(severity, X, y)
            self.prior_ = prior_distances(severity, labels, self.classes_)
            self.n_subjects_ = int(np.count_nonzero(~np.isnan(severity)))  # the prior rests on these alone
        else:
            self.prior_ = 2 - np.eye(len(self.classes_))

        self.pairs_ = self._pairs(rows, labels)
        i, j = self.pairs_.T
        Z = rows[i] - rows[j]
        b = self.prior_[labels[i], labels[j]] ** 2
        self._require_something_to_fit(Z, b)

        solver = SOLVERS[self.solver]
        L, history, converged = solver(Z, b, self.max_iter, self.tol)
        if not converged:
            warnings.warn(f"DIML had not converged after max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2)
        self._keep(L)
        self.history_ = np.array(history)
        self.objective_ = history[-1]
        self.n_iter_ = len(history)
        return self

    def _pairs(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The (i, j) of Eq. 1, in which j is one of i's nearest neighbours."""
        everyone = np.arange(len(X))
        if self.neighbors == "any":
            return nearest_pairs(X, everyone, everyone, self.n_neighbors)
        pairs = []
        for label in range(len(self.classes_)):
            members = everyone[labels == label]
            seekers = members if self.neighbors == "same" else everyone
            pairs.append(nearest_pairs(X, seekers, members, self.n_neighbors))
        return np.vstack(pairs)

    def _require_something_to_fit(self, Z: np.ndarray, b: np.ndarray) -> None:
        if not Z.any():
            raise NotApplicable(
                "No row differs from its neighbours, so there is no distance to fit. Raise n_neighbors."
            )
        if b.any():
            return
        if self.prior is not None:
            raise ValueError(
                "prior gives every pair of neighbours a distance of 0. Put a distance above 0 on its diagonal, or "
                'pair rows across classes with neighbors="each".'
            )
        raise NotApplicable("Every pair of neighbours has a prior distance of 0: severity must vary within a class.")


def prior_distances(severity: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """D: between two classes the gap in mean severity, and within one its standard deviation.

    `labels` holds each row's position in `classes`. A class with a single known severity takes the deviation pooled
    over the others.
    """
    known = ~np.isnan(severity)
    severity, labels = severity[known], labels[known]
    counts = np.bincount(labels, minlength=len(classes))
    if not counts.all():
        raise NotApplicable(f"No severity is known in the class(es) {classes[counts == 0].tolist()}.")

    means = np.bincount(labels, weights=severity) / counts
    squares = np.bincount(labels, weights=(severity - means[labels]) ** 2)
    degrees_of_freedom = counts - 1
    own_variances = squares / degrees_of_freedom.clip(1)
    pooled_variance = squares.sum() / max(degrees_of_freedom.sum(), 1)
    variances = np.where(counts > 1, own_variances, pooled_variance)

    between = abs(means[:, None] - means)
    within = np.diag(np.sqrt(variances))
    return between + within


def _checked_prior(prior: Any, classes: np.ndarray) -> np.ndarray:
    """A copy of the user's D as floats, in the order of `classes`."""
    if isinstance(prior, pd.DataFrame):
        prior = prior.iloc[_positions(prior.index, classes), _positions(prior.columns, classes)]
    try:
        D = np.array(prior, dtype=float)
    except (TypeError, ValueError):
        raise ValueError("prior must be a matrix of numbers, with a row and a column for each class.") from None
    shape = (len(classes), len(classes))
    if D.shape != shape:
        raise ValueError(f"prior must have the shape {shape}, for the classes {classes.tolist()}, not {D.shape}.")
    if not np.isfinite(D).all():
        raise ValueError("prior must be finite, but it holds NaN or infinity.")
    if (D < 0).any():
        raise ValueError(f"prior holds distances, which cannot be negative, but it has {D.min():.3g}.")
    if not np.allclose(D, D.T, rtol=SYMMETRIC, atol=0):
        raise ValueError("prior must be symmetric: the distance from one class to another is also the distance back.")
    return D


def _positions(axis: pd.Index, classes: np.ndarray) -> list[int]:
    """Where each class stands among the labels of a prior's rows, or of its columns."""
    labels, wanted = axis.tolist(), classes.tolist()
    if len(labels) != len(wanted) or any(name not in labels for name in wanted):
        raise ValueError(
            f"prior's rows and columns must be labelled with the classes {wanted}, not {labels}. If it is right by "
            "position, pass prior.to_numpy()."
        )
    return [labels.index(name) for name in wanted]
