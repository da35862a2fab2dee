"""Eq. 4 of the GALE paper, and the arrays that define it.

Subject i has a baseline x_i of d features, and follow-ups x_ij. GALE seeks one projection W0 for the cohort and one
W_i for each subject, all (d, r) with orthonormal columns, that minimise

         Σ_i ‖x_i − W0 W0ᵀ x_i‖                      W0 should rebuild the baselines, as in PCA
    + γ1 Σ_i Σ_jk s_jk ‖W_iᵀ (x_ij − x_ik)‖          the local term: W_i should keep similar follow-ups together
    + γ2 Σ_i ‖W0 − W_i‖_2,1                          alignment: few rows of W_i should leave W0
    + γ3 (‖W0‖_G1 + Σ_i ‖W_i‖_G1)                    sparsity: each column should use few modalities

The features are sorted by modality, and modality m has the rows from `edges[m]` up to `edges[m + 1]`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from galenb.gale import pairs

RANK_ROUND_OFF = 1e-12  # among differences of length 1, a smaller singular value is round-off
TINY = 1e-300  # near the least float64: it stands in for a zero that would be divided by


class Gammas(NamedTuple):
    """The weights of Eq. 4's last three terms."""

    local: float  # γ1
    alignment: float  # γ2
    sparsity: float  # γ3


@dataclass(frozen=True)
class Subject:
    """One subject's part of Eq. 4.

    The local term sees the follow-ups only through their differences, one for each of the p pairs that differ. The
    rows of B are an orthonormal basis of the k directions that those span. Without gaps, k is below the number of
    follow-ups. In that basis, a pair's difference is that of two `points`; the module `pairs` explains them.
    """

    x: np.ndarray  # (d,) the baseline
    moves: np.ndarray  # (d,) whether a feature's modality differs between the follow-ups
    B: np.ndarray  # (k, moves.sum())
    points: np.ndarray  # (m, k)
    ends: np.ndarray  # (p, 2) each pair's points
    lengths: np.ndarray  # (p,) each ‖x_j − x_k‖
    similarities: np.ndarray  # (p,) each s_jk

    @classmethod
    def of(cls, x: np.ndarray, follow_ups: np.ndarray, edges: np.ndarray) -> "Subject":
        """From a baseline and the (visits, d) follow-ups, with every s_jk at 1. A gap gives no difference."""
        modality_moves = np.logical_or.reduceat(pairs.changes(follow_ups), edges[:-1])
        moves = np.repeat(modality_moves, np.diff(edges))
        points, ends, spanning = pairs.as_points(follow_ups[:, moves])
        lengths = pairs.distances(points, ends)
        differ = lengths > 0

        spanning = spanning[differ[spanning]]
        directions = (points[ends[spanning, 0]] - points[ends[spanning, 1]]) / lengths[spanning, None]
        _, singular_values, Vt = np.linalg.svd(directions, full_matrices=False)
        B = Vt[singular_values > RANK_ROUND_OFF]
        return cls(x, moves, B, points @ B.T, ends[differ], lengths[differ], similarities=np.ones(differ.sum()))

    @property
    def C(self) -> np.ndarray:
        """(p, k): the rows of C @ B are the differences, at length 1. It can be large, so it is not kept."""
        later, earlier = self.ends.T
        return (self.points[later] - self.points[earlier]) / self.lengths[:, None]

    @cached_property
    def weights(self) -> np.ndarray:
        """2 s_jk times each difference's length. Eq. 4 sums over ordered pairs, so each pair counts twice."""
        return 2 * self.lengths * self.similarities

    @cached_property
    def steepness(self) -> float:
        """The most that the local term, without γ1, can fall when one row of W moves by 1."""
        by_row = self.weights @ np.abs(self.C @ self.B)
        return float(by_row.max(initial=0))

    def differences(self) -> np.ndarray:
        """The (p, d) differences, of length 1."""
        D = np.zeros((len(self.ends), len(self.x)))
        D[:, self.moves] = self.C @ self.B
        return D

    def inconsistency(self, W: np.ndarray) -> float:
        """Eq. 4's local term, without γ1."""
        return self.inconsistency_of(self.B @ W[self.moves])

    def inconsistency_of(self, seen: np.ndarray) -> float:
        """The same, from what W sees of the basis B: the (k, r) product of the two."""
        return float(2 * self.similarities @ pairs.distances(self.points @ seen, self.ends))


def heat_kernel(squared_distances: np.ndarray, width: float) -> np.ndarray:
    """s_jk = exp(−‖x_j − x_k‖² / width): near 1 for follow-ups that are alike, and near 0 for those far apart."""
    return np.exp(-squared_distances / width)


def residuals(X: np.ndarray, W0: np.ndarray) -> np.ndarray:
    """‖x_i − W0 W0ᵀ x_i‖ for each row of X."""
    return norm(X - X @ W0 @ W0.T, axis=1)


def block_norms(W: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The length of each column within each modality, (..., modalities, r). Their sum is the G1 norm."""
    blocks = [W[..., first:end, :] for first, end in pairwise(edges.tolist())]
    squares = [np.einsum("...jc,...jc->...c", block, block) for block in blocks]
    return np.sqrt(np.stack(squares, axis=-2))


def row_norms(W: np.ndarray) -> np.ndarray:
    """The length of each row. Their sum is the ℓ2,1 norm."""
    return np.sqrt(np.einsum("...c,...c->...", W, W))


def global_cost(X: np.ndarray, W0: np.ndarray, edges: np.ndarray, gammas: Gammas) -> float:
    """The terms of Eq. 4 that hold W0 alone."""
    return float(residuals(X, W0).sum() + gammas.sparsity * block_norms(W0, edges).sum())


def local_terms(subject: Subject, W: np.ndarray, W0: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The three terms of Eq. 4 that hold this subject's W, without their γ's."""
    local = subject.inconsistency(W)
    alignment = row_norms(W - W0).sum()
    sparsity = block_norms(W, edges).sum()
    return np.array([local, alignment, sparsity])


def objective(
    subjects: Sequence[Subject], W0: np.ndarray, W: Iterable[np.ndarray], edges: np.ndarray, gammas: Gammas
) -> float:
    """Eq. 4, where `W` holds each subject's W_i."""
    X = np.array([subject.x for subject in subjects])
    terms = sum(local_terms(subject, Wi, W0, edges) for subject, Wi in zip(subjects, W, strict=True))
    return global_cost(X, W0, edges, gammas) + float(np.dot(gammas, terms))


def polar(N: np.ndarray) -> np.ndarray:
    """The orthonormal matrix nearest to each N: U Vᵀ, where N = U Σ Vᵀ."""
    U, _, Vt = np.linalg.svd(N, full_matrices=False)
    return U @ Vt


def leading_axes(X: np.ndarray, k: int) -> np.ndarray:
    """The top k right singular vectors of X, (d, k). For a centred X they are PCA's axes, the minimum of Eq. 1.

    They come from the smaller of XᵀX and X Xᵀ. Past the rank of X, any orthonormal columns complete them.
    """
    n, d = X.shape
    if d <= n:
        return _top_eigenvectors(X.T @ X, k)
    axes = X.T @ _top_eigenvectors(X @ X.T, k)
    lacking = k - axes.shape[1]
    Q, _ = np.linalg.qr(np.pad(axes, ((0, 0), (0, lacking))))
    return Q


def _top_eigenvectors(symmetric: np.ndarray, k: int) -> np.ndarray:
    _, rising = np.linalg.eigh(symmetric)
    return rising[:, ::-1][:, :k]
