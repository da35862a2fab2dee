"""Eq. 4 and the arrays that define it. Projections are (d, r); `edges` bounds each modality's rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm


class Gammas(NamedTuple):
    local: float  # γ1
    alignment: float  # γ2
    sparsity: float  # γ3


@dataclass(frozen=True)
class Subject:
    """One subject's part of Eq. 4.

    Each pair of follow-ups gives a difference. Scaled to length 1, the p differences are the rows of C @ B, where B
    is an orthonormal basis of their span: it grows with the visits, not with the pairs.
    """

    x: np.ndarray  # (d,) the baseline
    moves: np.ndarray  # (d,) whether a feature's modality differs between the follow-ups
    C: np.ndarray  # (p, k)
    B: np.ndarray  # (k, moves.sum())
    lengths: np.ndarray  # (p,)
    width: float = np.inf  # of the heat kernel; infinite for s_jk = 1

    @classmethod
    def of(cls, x: np.ndarray, follow_ups: np.ndarray, edges: np.ndarray, width: float = np.inf) -> "Subject":
        """From a baseline and the (visits, d) follow-ups, where a gap is NaN and gives no difference."""
        varies = np.fmax.reduce(follow_ups, initial=-np.inf) > np.fmin.reduce(follow_ups, initial=np.inf)
        moves = np.repeat(np.logical_or.reduceat(varies, edges[:-1]), np.diff(edges))
        visits = follow_ups[:, moves]
        D = (visits[:, None] - visits)[np.tri(len(visits), k=-1, dtype=bool)]
        D[np.isnan(D)] = 0
        lengths = norm(D, axis=1)
        U, s, B = np.linalg.svd(D[lengths > 0] / lengths[lengths > 0, None], full_matrices=False)
        return cls(x, moves, (U * s)[:, s > 1e-12], B[s > 1e-12], lengths[lengths > 0], width)

    @cached_property
    def weights(self) -> np.ndarray:
        """2 s_jk times each difference's length: Eq. 4 sums over ordered pairs, so each pair counts twice."""
        return 2 * self.lengths * np.exp(-(self.lengths**2) / self.width)

    @cached_property
    def steepness(self) -> float:
        """The most that the local term, without γ1, can fall when one row of W moves by 1."""
        return float((self.weights @ np.abs(self.C @ self.B)).max(initial=0))

    def differences(self) -> np.ndarray:
        """The (p, d) differences, of length 1."""
        D = np.zeros((len(self.C), len(self.x)))
        D[:, self.moves] = self.C @ self.B
        return D

    def inconsistency(self, W: np.ndarray) -> float:
        """Eq. 4's local term, without γ1."""
        return float(self.weights @ norm(self.C @ (self.B @ W[self.moves]), axis=1))


def residuals(X: np.ndarray, W0: np.ndarray) -> np.ndarray:
    """‖x_i − W0 W0ᵀ x_i‖ for each row of X."""
    return norm(X - X @ W0 @ W0.T, axis=1)


def block_norms(W: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The length of each column within each modality, (..., modalities, r). Their sum is the G1 norm."""
    blocks = np.split(W, edges[1:-1], axis=-2)
    return np.sqrt(np.stack([np.einsum("...jc,...jc->...c", block, block) for block in blocks], axis=-2))


def row_norms(W: np.ndarray) -> np.ndarray:
    """The length of each row. Their sum is the ℓ2,1 norm."""
    return np.sqrt(np.einsum("...c,...c->...", W, W))


def global_cost(X: np.ndarray, W0: np.ndarray, edges: np.ndarray, gammas: Gammas) -> float:
    """The terms of Eq. 4 that hold W0 alone."""
    return float(residuals(X, W0).sum() + gammas.sparsity * block_norms(W0, edges).sum())


def local_terms(subject: Subject, W: np.ndarray, W0: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The three terms of Eq. 4 that hold this subject's W, without their γ's."""
    return np.array([subject.inconsistency(W), row_norms(W - W0).sum(), block_norms(W, edges).sum()])


def objective(
    subjects: Sequence[Subject], W0: np.ndarray, W: Iterable[np.ndarray], edges: np.ndarray, gammas: Gammas
) -> float:
    """Eq. 4."""
    terms = sum(local_terms(subject, Wi, W0, edges) for subject, Wi in zip(subjects, W, strict=True))
    return global_cost(np.array([s.x for s in subjects]), W0, edges, gammas) + float(np.dot(gammas, terms))


def polar(N: np.ndarray) -> np.ndarray:
    """The orthonormal matrix nearest to each N: U Vᵀ, where N = U Σ Vᵀ."""
    U, _, Vt = np.linalg.svd(N, full_matrices=False)
    return U @ Vt


def leading_axes(X: np.ndarray, k: int) -> np.ndarray:
    """The top k right singular vectors of X, (d, k), from the smaller Gram matrix. Past X's rank, any completion."""
    n, d = X.shape
    if d <= n:
        return np.linalg.eigh(X.T @ X)[1][:, ::-1][:, :k]
    axes = X.T @ np.linalg.eigh(X @ X.T)[1][:, ::-1][:, :k]
    return np.linalg.qr(np.pad(axes, ((0, 0), (0, k - axes.shape[1]))))[0]
