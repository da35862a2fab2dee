"""Distance-informed metric learning (Shi, Wang and Liu, 2014)."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from galenb.metric import solvers
from galenb.metric.base import Mahalanobis, check_settings, checked_severity, nearest_pairs, training_rows

SOLVERS = {"exact": solvers.accelerated, "paper": solvers.projected_gradient}
NEIGHBOURS = ("any", "each", "same")


class DIML(Mahalanobis):
    """The metric under which neighbours lie as far apart as their classes' severities say. X is used as given.

    `neighbors` says whom Eq. 1 pairs a row with: its `n_neighbors` nearest of "any" class, of "each" class, or of
    the "same" class. `solver` is "exact", or "paper" for the plain steps of Eq. 3. Either stops when it estimates
    that the objective is within the share `tol` of its minimum.

    Fitted: `metric_` (M), `components_`, `pairs_`, `prior_` (D, in the order of `classes_`), `objective_`,
    `history_` (Eq. 1 after each iteration) and `n_iter_`.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        neighbors: str = "any",
        solver: str = "exact",
        max_iter: int = 20000,
        tol: float = 1e-7,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.neighbors = neighbors
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, severity: Any = None) -> "DIML":
        """Learn M. `severity` is a score such as MMSE for each row, NaN where unknown.

        Without it the classes have no order: the prior distance is 1 within a class and 2 between any two.
        """
        check_settings(self, ("n_neighbors", "max_iter"))
        for name, choices in (("neighbors", NEIGHBOURS), ("solver", tuple(SOLVERS))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        given = X, y
        X, labels = training_rows(self, X, y)
        if severity is None:
            self.prior_ = 2 - np.eye(len(self.classes_))
        else:
            severity = checked_severity(severity, *given)
            self.prior_ = prior_distances(severity, labels, self.classes_)
            self.n_subjects_ = int(np.count_nonzero(~np.isnan(severity)))  # the prior rests on these alone
        everyone = np.arange(len(X))
        groups = [everyone] if self.neighbors == "any" else [everyone[labels == c] for c in range(len(self.prior_))]
        self.pairs_ = np.vstack(
            [
                nearest_pairs(X, group if self.neighbors == "same" else everyone, group, self.n_neighbors)
                for group in groups
            ]
        )
        i, j = self.pairs_.T
        Z, b = X[i] - X[j], self.prior_[labels[i], labels[j]] ** 2
        if not Z.any():
            raise ValueError("No row differs from its neighbours, so there is no distance to fit. Raise n_neighbors.")
        if not b.any():
            raise ValueError("Every pair of neighbours has a prior distance of 0: severity must vary within a class.")
        L, history, converged = SOLVERS[self.solver](Z, b, self.max_iter, self.tol)
        if not converged:
            warnings.warn(f"DIML had not converged after max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2)
        self._keep(L)
        self.history_, self.objective_, self.n_iter_ = np.array(history), history[-1], len(history)
        return self


def prior_distances(severity: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """D: between two classes the gap in mean severity, and within one its standard deviation.

    A class with a single known severity takes the deviation pooled over the others.
    """
    known = ~np.isnan(severity)
    severity, labels = severity[known], labels[known]
    counts = np.bincount(labels, minlength=len(classes))
    if not counts.all():
        raise ValueError(f"No severity is known in the class(es) {classes[counts == 0].tolist()}.")
    means = np.bincount(labels, severity) / counts
    squares, freedom = np.bincount(labels, (severity - means[labels]) ** 2), counts - 1
    variances = np.where(freedom > 0, squares / freedom.clip(1), squares.sum() / max(freedom.sum(), 1))
    return abs(means[:, None] - means) + np.diag(np.sqrt(variances))
