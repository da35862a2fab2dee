"""Learning W0 from one d × r problem, in which every subject shares it.

A subject for whom W0 is a poor fit need not pay in full: they can move their W_i, at γ2 a row. So each weight in the
shared problem is capped at about the price of that move. With a large γ2 no cap binds, and this is Eq. 4 itself.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import minimize

from galenb.gale.objective import Gammas, Subject, block_norms, leading_axes, polar, row_norms

SMOOTHING = (3e-2, 3e-3, 3e-4)
STEPS = 60  # at each smoothing
REWEIGHTINGS = 6
FEWEST_AXES = 64
NEGLIGIBLE = 2e-4


class SharedProblem:
    """The work that all settings of γ have in common. Inside, W lives in the coordinates of `basis`.

    With `warm`, the last few solutions are starts for the next. `each` is `map`, or a thread pool's.
    """

    def __init__(
        self, subjects: Sequence[Subject], edges: np.ndarray, r: int, warm: bool = False, each: Callable = map
    ) -> None:
        X = np.array([s.x for s in subjects])
        self.n, self.d, self.r, self.warm, self.each = *X.shape, r, warm, each
        moves = np.any([s.moves for s in subjects], axis=0)
        # At length 1, outliers cannot take over a modality's leading axes.
        parts = np.split(X / np.maximum(row_norms(X), 1e-300)[:, None], edges[1:-1], axis=1)
        counts = [min(max(2 * r, FEWEST_AXES), part.shape[1]) for part in parts]
        pca, *leading = each(leading_axes, [X, *parts], [r, *counts])
        bases, leads, coordinates = [], [], []
        for rows, axes in zip(map(slice, edges[:-1], edges[1:]), leading, strict=True):
            lead, moving = np.linalg.qr(np.hstack([pca[rows], axes]))[0], moves[rows.start]
            # A modality that never changes matters through its variance alone, so its leading axes are enough.
            bases.append(sparse.eye_array(len(lead)) if moving else lead)
            leads.append(lead if moving else np.eye(lead.shape[1]))
            coordinates.append(X[:, rows] if moving else X[:, rows] @ lead)
        self.basis = sparse.block_diag(list(map(sparse.coo_array, bases)), format="coo")
        self.lead = block_diag(*leads)  # the subspace in which starts are sought
        self.lead_edges = np.cumsum([0, *(lead.shape[1] for lead in leads)]).tolist()
        self.edges = np.cumsum([0, *(basis.shape[1] for basis in bases)])
        self.moves = np.repeat(moves[edges[:-1]], np.diff(self.edges))
        self.X, self.energy, self.pca = np.hstack(coordinates), (X * X).sum(axis=1), self.basis.T @ pca

        self.C = sparse.block_diag([s.C for s in subjects], format="csr")
        self.B = np.zeros((self.C.shape[1], moves.sum()))
        for s, end in zip(subjects, np.cumsum([len(s.B) for s in subjects]), strict=True):
            self.B[end - len(s.B) : end, s.moves[moves]] = s.B
        self.X_lead, self.B_lead = self.X @ self.lead, self.B @ self.lead[self.moves]
        self.weights = np.concatenate([s.weights for s in subjects])
        self.prices = np.concatenate([_prices(s) for s in subjects])
        self.solved: dict[bool, list[tuple]] = {False: [], True: []}  # by `from_pca`

    def capped(self, gammas: Gammas, local_price: float, sparsity_price: float) -> tuple[np.ndarray, float]:
        """The weights of the pairs and of G1. A price of 1 is that of a move spread evenly over the rows."""
        gamma2 = max(gammas.alignment, 1e-300)  # an infinite price is no cap, even at γ2 = 0
        w = np.fmin(gammas.local * self.weights, local_price * gamma2 * np.maximum(self.prices, 1e-300))
        each = min(gammas.sparsity, sparsity_price * gamma2 * np.sqrt(self.d / self.r))
        return w, gammas.sparsity + self.n * each

    def solve(self, w: np.ndarray, g: float, from_pca: bool = False) -> np.ndarray:
        """The W0, (d, r), that minimises Σ ‖e_i‖ + Σ w_p ‖W0ᵀ δ_p‖ + g ‖W0‖_G1. Equal weights are solved once."""
        earlier = self.solved[from_pca]
        for w0, g0, value, W, W0 in earlier:
            if g == g0 and np.array_equal(w, w0):
                return W0
            # Heavier weights cannot lower the minimum, so an earlier answer that they barely raise is still one.
            if self.warm and g >= g0 and (w >= w0).all() and self._value(W, w, g)[0] < (1 + NEGLIGIBLE) * value:
                return W0
        warm = [W for *_, W, _ in earlier[-4:] if self.warm]
        start = W = min(warm + ([self.pca] if from_pca else self._starts(w)), key=lambda W: self._value(W, w, g)[0])
        for delta in SMOOTHING[-1:] if any(start is V for V in warm) else SMOOTHING:
            W = self._descend(W, w, g, delta)
        pruned = polar(W * np.repeat(block_norms(W, self.edges) > 10 * delta, np.diff(self.edges), axis=0))
        value, W = min(((self._value(V, w, g)[0], V) for V in (start, W, pruned)), key=lambda pair: pair[0])
        W0 = self.basis @ W[:, np.argsort(-((self.X @ W) ** 2).sum(axis=0), kind="stable")]
        W0 *= np.sign(W0[np.abs(W0).argmax(axis=0), range(self.r)])
        self.solved[from_pca].append((w, g, value, W, W0))
        return W0

    def stake(self, W0: np.ndarray, gammas: Gammas, w: np.ndarray, g: float) -> float:
        """The share of Eq. 4 at W0 that was estimated through a cap."""
        W, full = self.basis.T @ W0, gammas.sparsity * (self.n + 1)
        bare = self._value(W, 0 * w, 0.0)[0]
        local = self._value(W, w * (w < gammas.local * self.weights), 0.0)[0] - bare
        excess = g * (block_norms(W, self.edges).sum() - self.r) * (g < full * (1 - 1e-9))
        return float((local + excess) / (bare + local + excess + full * self.r))

    def _value(self, W: np.ndarray, w: np.ndarray, g: float, delta: float = 1e-9) -> tuple:
        """The smoothed objective; the weights of Eq. 8, doubled; and the products that the gradient reuses."""
        S, Y = self.X @ W, self.C @ (self.B @ W[self.moves])
        e = np.sqrt(np.maximum(self.energy - (S * S).sum(axis=1), 0) + (1e-14 + delta**2 / 10) * self.energy + 1e-200)
        y, b = np.hypot(row_norms(Y), delta), np.hypot(block_norms(W, self.edges), delta)
        return e.sum() + w @ y + g * b.sum(), 1 / e, w / y, g / b, S, Y

    def _starts(self, w: np.ndarray) -> list[np.ndarray]:
        """PCA, and three runs of Algorithm 1 whose step is an eigenproblem.

        One run ignores G1. Another keeps each column within one modality, where G1 is least: no descent method can
        carry a column from one modality to another, so this choice is what finds the deep minima. The last does the
        same from the modalities that never change, where the local term is zero.
        """
        X, B = self.X_lead, self.B_lead

        def run(W: np.ndarray, edges: list[int]) -> np.ndarray:
            before = np.inf
            for _ in range(REWEIGHTINGS):
                value, s, theta, *_ = self._value(W, w, 0.0, 1e-4)
                if abs(before - value) < 1e-3 * value:
                    break
                scatter = (X.T * s) @ X - B.T @ (self.C.T @ sparse.diags_array(theta) @ self.C @ B)
                gains, axes = zip(*(np.linalg.eigh(scatter[a:b, a:b]) for a, b in pairwise(edges)), strict=True)
                W, before = self.lead @ block_diag(*axes)[:, np.argsort(np.concatenate(gains))[-self.r :]], value
            return W

        needed = 1 if len(self.edges) == 2 else 3 if 0 < self.moves.mean() < 1 else 2
        origins = [self.pca, self.pca, self.pca * ~self.moves[:, None]]
        return [self.pca, *self.each(run, origins[:needed], [[0, X.shape[1]], self.lead_edges, self.lead_edges])]

    def _descend(self, W: np.ndarray, w: np.ndarray, g: float, delta: float) -> np.ndarray:
        """L-BFGS over a free matrix A, with W = A (AᵀA)^(-1/2)."""

        def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            A = flat.reshape(W.shape)
            squares, U = np.linalg.eigh(A.T @ A)
            root = np.sqrt(squares)
            H = (U / root) @ U.T
            V = A @ H
            value, s, theta, shrink, S, Y = self._value(V, w, g, delta)
            G = V * np.repeat(shrink, np.diff(self.edges), axis=0) - self.X.T @ (s[:, None] * S)
            G[self.moves] += self.B.T @ (self.C.T @ (theta[:, None] * Y))
            K = U.T @ (A.T @ G) @ U
            K = (K + K.T) / (np.outer(root, root) * np.add.outer(root, root))
            return value / scale, (G @ H - A @ (U @ K @ U.T)).ravel() / scale

        scale = self._value(W, w, g, delta)[0]
        options = {"maxiter": STEPS, "ftol": 1e-6, "gtol": 1e-9, "maxcor": 5}
        found = minimize(value_and_gradient, W.ravel(), jac=True, method="L-BFGS-B", options=options)
        return polar(found.x.reshape(W.shape))


def _prices(subject: Subject) -> np.ndarray:
    """About what it costs in ℓ2,1 norm to turn W away from the subject's changes, shared out over the pairs."""
    return np.sqrt(subject.B.size) * subject.weights / max(subject.weights.sum(), 1e-300)
