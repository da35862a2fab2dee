"""Large margin nearest neighbours (Weinberger and Saul, 2009)."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from galenb.errors import NotApplicable
from galenb.estimators import require_count, require_weight
from galenb.metric.base import Mahalanobis, in_blocks, nearest_pairs, training_rows, whitener
from galenb.metric.solvers import Solution
from galenb.threads import l_bfgs

# All were chosen by trial on the benchmarks.
WIDE = 30  # features; with more, the minimum lies on many corners of the loss, and L-BFGS would crawl to it
ROUNDINGS = (1.0, 0.1, 0.01, 0.001)  # it then runs once with the corners rounded over each of these widths
ROUGH_TOL = 1e-4  # times that width, the tolerance that is enough for such a run
FADED = 0.01  # between runs, a direction of L that is shorter than this share of the longest is dropped


class Block(NamedTuple):
    """Some rows of one class, few enough that their distances to all other classes fit in memory."""

    rows: np.ndarray  # (n,)
    targets: np.ndarray  # (k, n), each row's nearest classmates
    others: np.ndarray  # the rows of all other classes


class LMNN(Mahalanobis):
    """Large margin nearest neighbours: a distance under which each row's nearest neighbours share its class.

    A row's *targets* are its nearest classmates by Euclidean distance. The loss pulls them in, and pushes the rows of
    other classes out to a margin of 1 beyond them. L-BFGS minimises it over L, in whitened coordinates. With many
    features, it starts with the corners of the loss rounded off, and sharpens them by degrees.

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
        The loss after each iteration, with its corners as round as they then were.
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
        whitened = X @ T
        L, history, converged = _descend(whitened, blocks, self.push, self.max_iter, self.tol)
        if not converged:
            warnings.warn(f"LMNN had not converged after max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2)
        self._keep(L @ T.T)
        self.history_ = np.array(history)
        self.objective_, _ = loss(L.ravel(), whitened, blocks, self.push)
        self.n_iter_ = max(len(history), 1)
        return self


def _descend(X: np.ndarray, blocks: list[Block], push: float, max_iter: int, tol: float) -> Solution:
    """Minimise the loss for whitened rows X."""
    m = X.shape[1]
    L = np.eye(m) / np.sqrt(m)  # so that squared distances start at about the size of the margin
    history: list[float] = []
    for rounding in ROUNDINGS if m > WIDE else [0.0]:
        if history:  # Among many features, most directions fade away. Without them, each step is much cheaper.
            _, lengths, directions = np.linalg.svd(L, full_matrices=False)
            L = (lengths[:, None] * directions)[lengths >= FADED * lengths[0]]
        result = l_bfgs(
            loss,
            L.ravel(),
            args=(X, blocks, push, rounding),
            jac=True,
            callback=lambda intermediate_result: history.append(intermediate_result.fun),
            options={"maxiter": max_iter - len(history), "ftol": max(tol, ROUGH_TOL * rounding), "gtol": 0},
        )
        L = result.x.reshape(-1, m)
        if len(history) >= max_iter:
            return Solution(L, history, converged=False)
    return Solution(L, history, converged=True)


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


def loss(
    flat: np.ndarray, X: np.ndarray, blocks: list[Block], push: float, rounding: float = 0.0
) -> tuple[float, np.ndarray]:
    """The loss at a flattened L, and its gradient.

    Over each row i, its targets j and the rows l of other classes, the loss is

        (1 − μ) Σ d(i, j)²  +  μ Σ max(0, h),   where h = 1 + d(i, j)² − d(i, l)².

    Here h says how far l intrudes on the margin. The slope of max(0, h) jumps from 0 to 1. With `rounding` it rises
    evenly over that width of h instead, as in Huber's loss.
    """
    L = flat.reshape(-1, X.shape[1])
    Y = X @ L.T
    squared_lengths = np.einsum("nm,nm->n", Y, Y)
    value = 0.0
    half_gradient = np.zeros_like(L)
    for rows, targets, others in blocks:
        own, other = Y[rows], Y[others]
        from_targets = own - Y[targets]  # (k, rows, m)
        to_targets = np.einsum("knm,knm->kn", from_targets, from_targets)
        to_others = squared_lengths[rows, None] + squared_lengths[others] - 2 * own @ other.T
        hinges, per_target, per_other = _hinges(1 + to_targets, to_others, rounding)
        value += (1 - push) * to_targets.sum() + push * hinges

        # A pair (i, j) is pulled with the weight 1 − μ, and with μ times the slope of each of its triples.
        pulls = (1 - push + push * per_target)[:, :, None] * from_targets
        half_gradient += np.tensordot(pulls, X[rows] - X[targets], axes=([0, 1], [0, 1]))

        # A pair (i, l) is pushed likewise. Adding up the pushes on each row spares listing those pairs.
        on_rows = per_other.sum(axis=1)[:, None] * own - per_other @ other
        on_others = per_other.sum(axis=0)[:, None] * other - per_other.T @ own
        half_gradient -= push * (on_rows.T @ X[rows] + on_others.T @ X[others])
    return float(value), 2 * half_gradient.ravel()


def _hinges(margins: np.ndarray, to_others: np.ndarray, rounding: float) -> tuple[float, np.ndarray, np.ndarray]:
    """Σ max(0, h) over a block's triples, and their slopes summed for each pair (i, j) and for each pair (i, l).

    `margins` is (k, rows), `to_others` is (rows, others), and h is the one less the other.
    """
    if rounding:
        slopes = ((margins / rounding)[:, :, None] - to_others / rounding).clip(0, 1)
        per_target, per_other = slopes.sum(axis=2), slopes.sum(axis=0)
        rounded_off = rounding / 2 * np.vdot(slopes, slopes)
    else:
        slopes = (to_others < margins[:, :, None]).view(np.uint8)  # small integers sum quickest
        per_target = slopes.sum(axis=2, dtype=np.uint32)
        per_other = slopes.sum(axis=0, dtype=np.min_scalar_type(len(margins))).astype(float)
        rounded_off = 0.0
    return float(np.vdot(per_target, margins) - np.vdot(per_other, to_others) - rounded_off), per_target, per_other
