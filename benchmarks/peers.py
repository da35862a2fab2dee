"""Other ways to solve GALE's Eq. 4, each vectorised over subjects."""

import time
from collections.abc import Sequence

import numpy as np
import pymanopt
from scipy.linalg import cho_factor, cho_solve

from galenb.gale.objective import Gammas, Subject, leading_axes
from galenb.gale.paper import Algorithm3


def conjugate_gradient(
    subjects: Sequence[Subject], edges: np.ndarray, r: int, gammas: Sequence[float], steps: int = 300
) -> list[tuple[float, float]]:
    """pymanopt on the smoothed Eq. 4, from PCA, with δ from 1e-2 down to 1e-10. (seconds, Eq. 4) after each δ."""
    began, (g1, g2, g3) = time.perf_counter(), gammas
    X = np.array([subject.x for subject in subjects])
    terms = Algorithm3(subjects, edges, Gammas(*gammas), leading_axes(X, r))  # for its stacked arrays and norms
    manifold = pymanopt.manifolds.Stiefel(X.shape[1], r, k=len(X) + 1, retraction="polar")

    def smoothed(V: np.ndarray) -> list[np.ndarray]:
        return [np.sqrt(length**2 + delta) for length in terms.lengths(V[0], V[1:])]

    @pymanopt.function.numpy(manifold)
    def cost(V: np.ndarray) -> float:
        e, pairs, rows, blocks, blocks0 = smoothed(V)
        return e.sum() + g1 * (terms.S * pairs).sum() + g2 * rows.sum() + g3 * (blocks.sum() + blocks0.sum())

    @pymanopt.function.numpy(manifold)
    def gradient(V: np.ndarray) -> np.ndarray:
        e, pairs, rows, blocks, blocks0 = smoothed(V)
        G = g3 * V / np.repeat(np.concatenate([blocks0[None], blocks]), np.diff(edges), axis=1)
        pull = g2 * (V[1:] - V[0]) / rows[..., None]
        G[1:] += pull + g1 * terms.B.mT @ (terms.C.mT @ (terms.C @ (terms.B @ V[1:]) * (terms.S / pairs)[..., None]))
        G[0] -= pull.sum(axis=0) + (X.T / e) @ (X @ V[0])
        return G

    V, delta = np.concatenate([terms.W0[None], terms.W]), 0.0
    trace = [(time.perf_counter() - began, cost(V))]
    for smoothing in (1e-2, 1e-4, 1e-6, 1e-8, 1e-10):
        delta = smoothing
        problem = pymanopt.Problem(manifold, cost, euclidean_gradient=gradient)
        V = pymanopt.optimizers.ConjugateGradient(max_iterations=steps, verbosity=0).run(problem, initial_point=V).point
        delta = 0.0
        trace.append((time.perf_counter() - began, cost(V)))
    return trace


class DenseAlgorithm3(Algorithm3):
    """Algorithm 3 at the cost that the paper describes: one d × d solve for each W_i, and one for W0.

    That needs the printed D3, which is the same for every column. The solves are by Cholesky, the quickest dense way.
    """

    def step1(self) -> None:
        g1, g2, g3 = self.gammas
        for i, (B, C) in enumerate(zip(self.B, self.C, strict=True)):
            matrix = B.T @ (2 * g1 * (C.T * self.theta[i]) @ C @ B)
            matrix.flat[:: len(matrix) + 1] += (2 * g2 * self.D2[i] + 2 * g3 * self.D3[i] + self.mu)[:, 0]
            right = 2 * g2 * self.D2[i] * self.W0 + self.mu * self.Pi[i] - self.Lambdai[i]
            self.W[i] = cho_solve(cho_factor(matrix.T, overwrite_a=True, check_finite=False), right, check_finite=False)

    def step2(self) -> None:
        _, g2, g3 = self.gammas
        matrix = self._curvature(self.P) + np.diag((g2 * self.D2.sum(axis=0) + g3 * self.D30 + self.mu)[:, 0])
        right = g2 * (self.D2 * self.W).sum(axis=0) + (self.mu * (self.P + self.P0) - self.Lambda - self.Lambda0) / 2
        self.W0 = cho_solve(cho_factor(matrix), right)
