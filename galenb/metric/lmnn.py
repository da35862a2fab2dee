"""Large margin nearest neighbours (Weinberger and Saul, 2009)."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from galenb.errors import NotApplicable
from galenb.estimators import require_count, require_weight
from galenb.metric.base import Mahalanobis, in_blocks, nearest_pairs, training_rows, whitener

OUT_OF_ITERATIONS = 1  # the status with which SciPy's L-BFGS-B says so


class Block(NamedTuple):
    """Some rows of one class, few enough that their distances to all other classes fit in memory."""

    rows: np.ndarray  # (n,)
    targets: np.ndarray  # (k, n), each row's nearest classmates
    others: np.ndarray  # the rows of all other classes


class LMNN(Mahalanobis):
    """Large margin nearest neighbours: a distance under which each row's nearest neighbours share its class.

    A row's *targets* are its nearest classmates by Euclidean distance. The loss pulls them in, and pushes the rows of
    other classes out to a margin of 1 beyond them. L-BFGS minimises it over L, in whitened coordinates.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of targets for each row. A class that is too small uses the classmates that it has.
    push : float, default=0.5
        The weight of pushing, above 0 and at most 1. It is the paper's μ, and pulling has the weight 1 − μ.
    max_iter : int, default=2000
        The most iterations. Reaching it gives a ConvergenceWarning.
    tol : float, default=1e-8
        The solver stops when a step gains less than this share of the loss.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The learned matrix M.
    components_ : ndarray of shape (n_features, n_features)
        An L with M = LᵀL.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    objective_ : float
        The loss at `metric_`.
    history_ : ndarray of shape (n_iterations,)
        The loss after each iteration.
    n_iter_ : int
        The number of iterations, and at least 1.

    References
    ----------
    Weinberger and Saul, "Distance metric learning for large margin nearest neighbor classification", Journal of
    Machine Learning Research 10, 2009.

    Examples
    --------
    Only the first feature tells the classes apart, so the metric all but drops the second.

    >>> from galenb import LMNN
    >>> X, y = [[0, 0], [0, 5], [1, 0], [1, 5]], ["NC", "NC", "AD", "AD"]
    >>> first, second = LMNN(n_neighbors=1).fit(X, y).metric_.diagonal()
    >>> bool(second < 0.001 * first)
    True
    """

    def __init__(self, n_neighbors: int = 3, *, push: float = 0.5, max_iter: int = 2000, tol: float = 1e-8) -> None:
        self.n_neighbors = n_neighbors
        self.push = push
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any) -> "LMNN":
        """Learn M.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, with no gaps.
        y : array-like of shape (n_samples,)
            Each row's class.

        Returns
        -------
        self : LMNN

        Raises
        ------
        NotApplicable
            If the data leave nothing to fit: there is one class, no class has two rows, or all rows are the same.
        """
        require_count("n_neighbors", self.n_neighbors)
        require_count("max_iter", self.max_iter)
        require_weight("tol", self.tol)
        require_weight("push", self.push)
        if not 0 < self.push <= 1:
            raise ValueError(f"push must be above 0 and at most 1, not {self.push!r}.")
        X, labels = training_rows(self, X, y)
        if not 1 < len(self.classes_) < len(X):
            raise NotApplicable("LMNN needs more than one class, and a class with more than one row.")
        blocks = target_blocks(X, labels, self.n_neighbors)

        X = X - X[0]  # a constant column is then exactly 0
        X -= X.mean(axis=0)
        if not X.any():
            raise NotApplicable("All rows of X are the same, so there is no distance to fit.")
        T = whitener(X) * np.sqrt(len(X))  # so that each column of X T has a variance of 1
        r = T.shape[1]
        start = np.eye(r) / np.sqrt(r)  # so that squared distances start at about the size of the margin

        history: list[float] = []
        result = minimize(
            loss,
            start.ravel(),
            args=(X @ T, blocks, self.push),
            method="L-BFGS-B",
            jac=True,
            callback=lambda intermediate_result: history.append(intermediate_result.fun),
            options={"maxiter": self.max_iter, "ftol": self.tol, "gtol": 0},
        )
        if result.status == OUT_OF_ITERATIONS:
            warnings.warn(f"LMNN had not converged after max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2)
        self._keep(result.x.reshape(r, r) @ T.T)
        self.history_ = np.array(history)
        self.objective_ = float(result.fun)
        self.n_iter_ = max(result.nit, 1)
        return self


def target_blocks(X: np.ndarray, labels: np.ndarray, k: int) -> list[Block]:
    """Every row that has a classmate, with up to k targets, in blocks."""
    blocks = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        others = np.flatnonzero(labels != label)
        for rows in in_blocks(members, len(others) * k):
            pairs = nearest_pairs(X, rows, members, k)
            targets = pairs[:, 1].reshape(len(rows), -1)
            blocks.append(Block(rows, targets.T.copy(), others))
    return blocks


def loss(flat: np.ndarray, X: np.ndarray, blocks: list[Block], push: float) -> tuple[float, np.ndarray]:
    """The loss at a flattened L, and its gradient.

    Over each row i, its targets j and the rows l of other classes, the loss is

        (1 − μ) Σ d(i, j)²  +  μ Σ max(0, 1 + d(i, j)² − d(i, l)²).

    A triple (i, j, l) is *inside the margin* if its term is above 0. Once we know which are, the loss is linear in
    M = LᵀL. It is ⟨M, C⟩ plus μ for each such triple, where C is a weighted sum of the differences' outer products.
    """
    m = X.shape[1]
    L = flat.reshape(-1, m)
    Y = X @ L.T
    squared_lengths = np.einsum("nm,nm->n", Y, Y)
    C = np.zeros((m, m))
    triples = 0.0
    for block in blocks:
        rows, targets, others = block
        inside = _inside_margin(Y, squared_lengths, block).view(np.uint8)  # small integers sum quickest
        per_target = inside.sum(axis=2, dtype=np.uint32)
        per_other = inside.sum(axis=0, dtype=np.min_scalar_type(len(targets))).astype(float)
        triples += float(per_target.sum())

        # A pair (i, j) is pulled with the weight 1 − μ, and with μ more for each of its triples inside the margin.
        Z = (X[rows] - X[targets]).reshape(-1, m)
        C += (Z.T * (1 - push + push * per_target.ravel())) @ Z

        # A pair (i, l) is pushed with μ for each of its triples. Expanding (a − b)(a − b)ᵀ spares listing those pairs.
        A, B = X[rows], X[others]
        of_rows = (A.T * per_target.sum(axis=0)) @ A
        of_others = (B.T * per_other.sum(axis=0)) @ B
        cross = A.T @ per_other @ B
        C -= push * (of_rows + of_others - cross - cross.T)

    value = float(np.vdot(L, L @ C) + push * triples)
    gradient = 2 * (L @ C)
    return value, gradient.ravel()


def _inside_margin(Y: np.ndarray, squared_lengths: np.ndarray, block: Block) -> np.ndarray:
    """(k, rows, others): whether d(i, l)² < 1 + d(i, j)², among the mapped rows Y.

    With ‖y_i‖² taken from both sides, the left is one matrix product.
    """
    rows, targets, others = block
    to_targets = np.sum((Y[rows] - Y[targets]) ** 2, axis=2)
    margins = 1 + to_targets - squared_lengths[rows]
    to_others = squared_lengths[others] - 2 * Y[rows] @ Y[others].T
    return to_others < margins[:, :, None]
