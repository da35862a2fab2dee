"""Large margin nearest neighbours (Weinberger and Saul, 2009)."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from galenb.metric.base import Mahalanobis, check_settings, in_blocks, nearest_pairs, training_rows, whitener


class LMNN(Mahalanobis):
    """Pull each row's `n_neighbors` nearest classmates in, and push other classes a margin of 1 beyond them.

    `push` is the paper's μ, the weight of the second term. L-BFGS works on L in whitened coordinates, and stops
    when a step gains less than the share `tol`. Fitted: `metric_`, `components_`, `objective_`, `history_`, `n_iter_`.
    """

    def __init__(self, n_neighbors: int = 3, *, push: float = 0.5, max_iter: int = 2000, tol: float = 1e-8) -> None:
        self.n_neighbors = n_neighbors
        self.push = push
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any) -> "LMNN":
        check_settings(self, ("n_neighbors", "max_iter"))
        if not isinstance(self.push, Real) or not 0 < self.push <= 1:
            raise ValueError(f"push must be above 0 and at most 1, not {self.push!r}.")
        X, labels = training_rows(self, X, y)
        if not 1 < len(self.classes_) < len(X):
            raise ValueError("LMNN needs more than one class, and a class with more than one row.")
        blocks = target_blocks(X, labels, self.n_neighbors)
        X = X - X[0]  # a constant column is then exactly 0
        X -= X.mean(axis=0)
        if not X.any():
            raise ValueError("All rows of X are the same, so there is no distance to fit.")
        T = whitener(X) * np.sqrt(len(X))
        X, r = X @ T, T.shape[1]
        history: list[float] = []
        result = minimize(
            loss,
            np.eye(r).ravel() / np.sqrt(r),
            (X, blocks, self.push),
            method="L-BFGS-B",
            jac=True,
            callback=lambda intermediate_result: history.append(intermediate_result.fun),
            options={"maxiter": self.max_iter, "ftol": self.tol, "gtol": 0},
        )
        if result.status == 1:
            warnings.warn(f"LMNN had not converged after max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2)
        self._keep(result.x.reshape(r, r) @ T.T)
        self.history_, self.objective_, self.n_iter_ = np.array(history), float(result.fun), max(result.nit, 1)
        return self


def target_blocks(X: np.ndarray, labels: np.ndarray, k: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of classmates: their rows (n,), their target neighbours (k, n), and the rows of all other classes."""
    blocks = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members, others = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        for rows in in_blocks(members, len(others) * k):
            blocks.append((rows, nearest_pairs(X, rows, members, k)[:, 1].reshape(len(rows), -1).T.copy(), others))
    return blocks


def loss(flat: np.ndarray, X: np.ndarray, blocks: list, push: float) -> tuple[float, np.ndarray]:
    """(1 − μ) Σ d(i, j)² + μ Σ [1 + d(i, j)² − d(i, l)²]₊ over targets j and other classes' l, and its gradient."""
    L, m = flat.reshape(-1, X.shape[1]), X.shape[1]
    Y = X @ L.T
    norms = np.einsum("nm,nm->n", Y, Y)
    C, triples = np.zeros((m, m)), 0.0  # the loss is ⟨LᵀL, C⟩ + μ·(the number of triples inside the margin)
    for rows, targets, others in blocks:
        A, B, Z = X[rows], X[others], (X[rows] - X[targets]).reshape(-1, m)
        reach = 1 + np.sum((Y[rows] - Y[targets]) ** 2, axis=2) - norms[rows]
        inside = (norms[others] - 2 * Y[rows] @ Y[others].T < reach[:, :, None]).view(np.uint8)  # (k, rows, others)
        per_target = inside.sum(axis=2, dtype=np.uint32)
        per_pair = inside.sum(axis=0, dtype=np.min_scalar_type(len(targets))).astype(float)
        cross = A.T @ per_pair @ B
        C += (Z.T * (1 - push + push * per_target.ravel())) @ Z
        C -= push * ((A.T * per_target.sum(axis=0)) @ A + (B.T * per_pair.sum(axis=0)) @ B - cross - cross.T)
        triples += float(per_target.sum())
    return float(np.vdot(L, L @ C) + push * triples), 2 * (L @ C).ravel()
