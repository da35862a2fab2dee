"""Algorithm 3, in the paper's letters. All subjects are stacked: W, P_i and Λ_i are (n, d, r)."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.linalg import norm, solve

from galenb.gale.objective import Gammas, Subject, block_norms, global_cost, polar, residuals, row_norms
from galenb.gale.reweighting import weights

PRINTED = ("D1", "D3", "L", "symmetry")  # the formulas that we correct


class Algorithm3:
    """ADMM on Eq. 13, from W_i = W0. Name any of `PRINTED` in `printed` to use that formula as the paper prints it.

    By default μ starts above the curvature of the data term, which keeps steps 2 and 4 convex, and above that of G1.
    """

    def __init__(
        self,
        subjects: Sequence[Subject],
        edges: np.ndarray,
        gammas: Gammas,
        W0: np.ndarray,
        mu: float | None = None,
        rho: float = 1.002,
        delta: float = 1e-4,
        printed: Collection[str] = (),
    ) -> None:
        self.edges, self.gammas, self.rho, self.delta, self.printed = edges, gammas, rho, delta, printed
        self.X = np.array([subject.x for subject in subjects])
        n, d = self.X.shape
        p, k = np.max([subject.C.shape for subject in subjects], axis=0)
        # Subject i's follow-up differences are the rows of C[i] @ B[i], padded with zeros; S holds 2 s_jk.
        self.C, self.B, self.S = np.zeros((n, p, k)), np.zeros((n, k, d)), np.zeros((n, p))
        for i, s in enumerate(subjects):
            self.C[i, : len(s.C), : len(s.B)] = s.lengths[:, None] * s.C
            self.B[i][: len(s.B), s.moves] = s.B
            self.S[i, : len(s.C)] = s.weights / s.lengths
        self.W0, self.P, self.P0, self.Lambda, self.Lambda0 = W0, W0, W0, 0 * W0, 0 * W0
        self.W = self.Pi = np.repeat(W0[None], n, axis=0)
        self.Lambdai = 0 * self.W
        self.reweight()
        self.mu = mu or 1.7 * norm(self.X * np.sqrt(self.D1), 2) ** 2 + 4 * gammas.sparsity or 1.0

    def lengths(self, W0: np.ndarray, W: np.ndarray) -> list[np.ndarray]:
        """Every norm in Eq. 4: of the residuals, the pairs, the rows of W0 − W_i, and the blocks of W_i and of W0."""
        pairs = row_norms(self.C @ (self.B @ W))
        return [
            residuals(self.X, W0),
            pairs,
            row_norms(W0 - W),
            block_norms(W, self.edges),
            block_norms(W0, self.edges),
        ]

    def reweight(self) -> None:
        """Step 1 of Algorithm 1: the weights of Eq. 11. Each diagonal matrix is kept as its diagonal."""
        e, pairs, rows, blocks, blocks0 = self.lengths(self.W0, self.W)
        if "D3" in self.printed:  # one weight for a modality's whole block
            blocks, blocks0 = (norm(b, axis=-1, keepdims=True) for b in (blocks, blocks0))
        self.D1 = weights(self.X - self.X @ self.W0 @ self.W0.T if "D1" in self.printed else e[:, None], self.delta)
        self.theta = self.S * weights(pairs, self.delta) / (2 if "L" in self.printed else 1)
        self.D2 = weights(rows, self.delta)[..., None]
        self.D3, self.D30 = (np.repeat(weights(b, self.delta), np.diff(self.edges), axis=-2) for b in (blocks, blocks0))

    def eq11(self, W0: np.ndarray, W: np.ndarray, P: np.ndarray | None = None) -> float:
        """Eq. 11 with the current weights. With `P`, its first term is split as in Eq. 13."""
        g1, g2, g3 = self.gammas
        left, right = (self.X - self.X @ V @ V.T for V in (W0 if P is None else P, W0))
        local = self.theta * row_norms(self.C @ (self.B @ W)) ** 2
        sparsity = (self.D3 * W**2).sum() + (self.D30 * W0**2).sum()
        return (left * self.D1 * right).sum() + g1 * local.sum() + g2 * (self.D2 * (W0 - W) ** 2).sum() + g3 * sparsity

    def eq13(self) -> float:
        """The augmented Lagrangian."""
        gaps = [(self.W0 - self.P, self.Lambda), (self.W0 - self.P0, self.Lambda0), (self.W - self.Pi, self.Lambdai)]
        return self.eq11(self.W0, self.W, self.P) + sum(self.mu / 2 * norm(g + L / self.mu) ** 2 for g, L in gaps)

    def step1(self) -> None:
        """W_i. D3 differs by column, so each column has its own matrix: a diagonal plus X L Xᵀ, of low rank."""
        g1, g2, g3 = self.gammas
        inverse = np.broadcast_to(1 / (2 * g2 * self.D2 + 2 * g3 * self.D3 + self.mu), self.W.shape)
        L = 2 * g1 * (self.C.mT * self.theta[:, None]) @ self.C  # X L Xᵀ is Bᵀ L B
        W = inverse * (2 * g2 * self.D2 * self.W0 + self.mu * self.Pi - self.Lambdai)
        small = np.moveaxis((self.B[:, :, None] * self.B[:, None]) @ inverse[:, None], -1, 1)  # (n, r, k, k)
        woodbury = solve(np.eye(L.shape[1]) + L[:, None] @ small, (L @ self.B @ W).mT[..., None])[..., 0]
        self.W = W - inverse * (self.B.mT @ woodbury.mT)

    def step2(self) -> None:
        """W0."""
        _, g2, g3 = self.gammas
        diagonals = (g2 * self.D2.sum(axis=0) + g3 * self.D30 + self.mu).T  # one for each column of W0
        right = g2 * (self.D2 * self.W).sum(axis=0) + (self.mu * (self.P + self.P0) - self.Lambda - self.Lambda0) / 2
        matrices = self._curvature(self.P) + diagonals[..., None] * np.eye(len(right))
        self.W0 = solve(matrices, right.T[..., None])[..., 0].T

    def step3(self) -> None:
        """P_i, by Procrustes."""
        self.Pi, self.P0 = polar(self.mu * self.W + self.Lambdai), polar(self.mu * self.W0 + self.Lambda0)

    def step4(self) -> None:
        """P."""
        matrix = 2 * self._curvature(self.W0).T + self.mu * np.eye(len(self.P))
        self.P = solve(matrix, self.mu * self.W0 + self.Lambda)

    def steps5to7(self) -> None:
        """The multipliers, then μ."""
        self.Lambdai = self.Lambdai + self.mu * (self.W - self.Pi)
        self.Lambda0 = self.Lambda0 + self.mu * (self.W0 - self.P0)
        self.Lambda = self.Lambda + self.mu * (self.W0 - self.P)
        self.mu *= self.rho

    def _curvature(self, V: np.ndarray) -> np.ndarray:
        """Σ x_i (x_iᵀ V Vᵀ − x_iᵀ) D1_i. It stands in a quadratic form, so only its symmetric part counts."""
        K = self.X.T @ ((self.X @ V @ V.T - self.X) * self.D1)
        return K if "symmetry" in self.printed else (K + K.T) / 2

    def run(self, sweeps: int, refresh: int = 1, hold_W0: bool = False) -> pd.DataFrame:
        """Sweep, refreshing the weights after every `refresh` sweeps, and return the history.

        `best_W0` and `best_W` are then the best orthonormal point seen. With `hold_W0`, each subject keeps their own
        best, and `lowest` has their lowest cost so far at each sweep.
        """
        self.best_W0, self.best_W = self.P0, self.Pi.copy()
        rows, moved, (g1, g2, g3) = [], np.nan, self.gammas
        lows: list[np.ndarray] = []
        for sweep in range(sweeps + 1):
            _, pairs, gaps, blocks, _ = self.lengths(self.P0, self.Pi)
            costs = g1 * (self.S * pairs).sum(axis=1) + g2 * gaps.sum(axis=1) + g3 * blocks.sum(axis=(1, 2))
            value = global_cost(self.X, self.P0, self.edges, self.gammas) + costs.sum()
            judged = costs if hold_W0 else np.full(len(costs), value)
            lows.append(np.fmin(judged, lows[-1]) if lows else judged)
            if (better := judged <= lows[-1]).any():
                self.best_W0, self.best_W[better] = self.P0, self.Pi[better]
            skew = np.abs(self.W.mT @ self.W - np.eye(self.W.shape[2])).max()
            rows.append((sweep, value, norm(self.W - self.Pi), moved, skew))
            if not max(norm(self.W0), norm(self.P)) < 1e6:  # diverged, as the printed formulas can
                break
            if sweep < sweeps:
                before = self.Pi
                for step in (self.step1, self.step2, self.step3, self.step4)[:: 2 if hold_W0 else 1]:
                    step()
                if hold_W0:
                    self.P0 = self.W0
                moved = self.mu * norm(self.Pi - before)
                self.steps5to7()
                if (sweep + 1) % refresh == 0:
                    self.reweight()
        self.lowest = np.array(lows)
        return pd.DataFrame(rows, columns=["sweep", "Eq. 4", "primal residual", "dual residual", "orthogonality error"])
