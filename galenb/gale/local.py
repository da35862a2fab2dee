"""Each subject's own problem: Eq. 4 in W_i, with W0 held fixed. No subject's answer depends on any other's."""

from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from galenb.gale.objective import Gammas, Subject, block_norms, local_terms, row_norms

F = np.float32
EXACT_PENALTY = 30.0  # a local term this much heavier than the others is already driven to zero
IDLE = 2e-3  # a column with less than this in a modality is taken to have nothing there


class Solution(NamedTuple):
    W: np.ndarray  # (d, r)
    terms: np.ndarray  # see `local_terms`
    excess: np.ndarray  # at each sweep, how far the best point so far was above the last
    converged: bool


class Frame:
    """The coordinates in which subjects are solved: a few columns of W, and few rows.

    A modality that does not change for a subject, such as the SNPs, is absent from their local term. A column that
    lies wholly in such modalities stays as it is. The other columns, there, only mix among themselves to stay
    orthonormal, so the modality's rows give way to a basis of those columns. Those rows then count as one group in
    the ℓ2,1 norm, with a weight that bounds the true cost from above.
    """

    def __init__(self, anchor: np.ndarray, W0: np.ndarray, edges: np.ndarray, moves: np.ndarray, whole: bool) -> None:
        r = W0.shape[1]
        present = block_norms(anchor, edges) > IDLE  # (modalities, r)
        self.active = whole | (present.sum(axis=0) > 1) | present[moves[edges[:-1]]].any(axis=0)
        order = np.argsort(self.active, kind="stable")
        Q, R = np.linalg.qr((anchor * np.repeat(present | self.active, np.diff(edges), axis=0))[:, order])
        self.anchor = (Q * np.sign(np.diag(R)))[:, np.argsort(order)]
        self.blocks: list[tuple[slice, np.ndarray | None]] = []
        sizes, groups = [], []
        for rows in map(slice, edges[:-1], edges[1:]):
            size, basis = rows.stop - rows.start, None
            if not (whole or moves[rows.start]) and (size > 2 * r or not self.active.all()):
                basis = self._basis(self.anchor[rows])
            self.blocks.append((rows, basis))
            sizes.append(size if basis is None else basis.shape[1])
            groups.append(np.arange(rows.start, rows.stop) if basis is None else np.full(size, rows.start))
        self.edges = np.cumsum([0, *sizes]).astype(np.uint64)
        group = np.unique(np.concatenate(groups), return_inverse=True)[1]  # of each of the d rows
        kept = np.concatenate(
            [np.arange(rows.start, rows.start + k) for (rows, _), k in zip(self.blocks, sizes, strict=True)]
        )
        self.groups, self.moves, self.prices = group[kept], moves[kept], np.sqrt(np.bincount(group))
        self.start, self.W0 = self.reduce(self.anchor), self.reduce(W0)
        self.offsets = np.sqrt(np.bincount(group, row_norms(self.expand(self.W0) - W0) ** 2))

    def _basis(self, block: np.ndarray) -> np.ndarray:
        """Directions in one modality for the active columns. They are orthogonal to the idle columns."""
        U, s, _ = np.linalg.svd(block[:, self.active], full_matrices=False)
        return U[:, s > 1e-6]

    def reduce(self, W: np.ndarray) -> np.ndarray:
        """(active columns, coordinates), as the kernel stores it."""
        parts = [W[rows, self.active] if Q is None else Q.T @ W[rows, self.active] for rows, Q in self.blocks]
        return np.ascontiguousarray(np.vstack(parts).T)

    def expand(self, reduced: np.ndarray) -> np.ndarray:
        W = self.anchor.copy()
        columns = slice(None) if self.active.all() else self.active
        for (rows, Q), part in zip(self.blocks, np.split(reduced.T, self.edges[1:-1].astype(int)), strict=True):
            W[rows, columns] = part if Q is None else Q @ part
        return W


class LocalSolver:
    """Solves any subject for one W0 and one setting of γ."""

    def __init__(self, W0: np.ndarray, edges: np.ndarray, gammas: Gammas, tol: float, max_iter: int) -> None:
        self.W0, self.edges, self.gammas, self.tol, self.max_iter = W0, edges, gammas, tol, max_iter
        self.sparsity = block_norms(W0, edges).sum()
        self.frames: dict[tuple, Frame] = {}
        nobody = Subject.of(np.zeros(len(W0)), np.empty((0, len(W0))), edges)
        self.anchor = self._stay(nobody)  # the answer with no follow-ups, from which everyone starts
        if gammas.alignment < gammas.sparsity * np.sqrt(W0.shape[1]):
            self.anchor = self._solve(nobody, Frame(W0, W0, edges, nobody.moves, True), tol / 10, 2 * max_iter)
        self.leverage = row_norms(self.anchor.W) ** 2

    def __call__(self, subject: Subject) -> Solution:
        g1, g2, g3 = self.gammas
        steepest = g1 * (subject.weights @ np.abs(subject.C @ subject.B)).max(initial=0)
        if steepest == 0:
            return self.anchor._replace(terms=np.r_[subject.inconsistency(self.anchor.W), self.anchor.terms[1:]])
        if g2 >= steepest + g3 * np.sqrt(self.W0.shape[1]):  # no row gains as much as γ2 by moving: W0 is optimal
            return self._stay(subject)
        taken = self.leverage @ subject.moves + len(subject.B)
        whole = bool(taken + 10 > subject.moves.sum() / 2)  # too little room to turn within the changing features
        if (key := (subject.moves.tobytes(), whole)) not in self.frames:
            self.frames[key] = Frame(self.anchor.W, self.W0, self.edges, subject.moves, whole)
        return self._solve(subject, self.frames[key], self.tol, self.max_iter)

    def _stay(self, subject: Subject) -> Solution:
        return Solution(self.W0, np.array([subject.inconsistency(self.W0), 0, self.sparsity]), np.zeros(1), True)

    def _solve(self, subject: Subject, frame: Frame, tol: float, max_iter: int) -> Solution:
        B = np.zeros((len(subject.B), len(frame.moves)))
        B[:, frame.moves] = subject.B
        W, history, converged = frame.start, np.zeros(1), True
        if frame.active.any():
            from galenb.gale import kernel  # numba is slow to import

            w, tau, sigmas = self._steps(subject, frame)
            _, g2, g3 = self.gammas
            rest = norm(subject.x - self.W0 @ (subject.x @ self.W0)) + g3 * (~frame.active).sum()
            arrays = (frame.start, frame.W0, subject.C, B, frame.offsets, tau * w, tau * g2 * frame.prices, *sigmas)
            W, history, converged = kernel.sweeps(
                *(np.asarray(a, F)[()] for a in arrays),
                F(tau * g3),
                frame.edges,
                frame.groups,
                tau * rest,
                tol,
                max_iter,
            )
            history = np.minimum.accumulate(history) / tau
        found = [_orthonormal(W.astype(float))]
        changes = found[0] @ B.T
        if 0 < norm(changes) < 0.7:  # nearly blind to the subject's changes: try exactly so
            found.append(_orthonormal(found[0] - changes @ B))
        best = self._stay(subject)
        for reduced in found:
            W = frame.expand(reduced)
            terms = local_terms(subject, W, self.W0, self.edges)
            if terms @ self.gammas < best.terms @ self.gammas:
                best = best._replace(W=W, terms=terms)
        return best._replace(excess=history - history[-1], converged=converged)

    def _steps(self, subject: Subject, frame: Frame) -> tuple[np.ndarray, float, tuple]:
        """The pairs' weights, the primal step τ, and τσ for each norm. Each σ follows its multiplier's likely size."""
        (d, r), (g1, g2, g3) = self.W0.shape, self.gammas
        w, pull = g1 * subject.weights, g2 * np.sqrt(len(frame.moves) / r)
        local = w.sum()
        if local and d - len(subject.B) >= r and g2 + g3:  # the local term can reach zero, and then pulls no harder
            w = w * min(1, EXACT_PENALTY * (g2 * np.sqrt(d) + g3 * np.sqrt(r)) / local)
            local = min(w.sum(), 1.5 * pull + 0.3 * g3)
        s1, s2, s3 = 3 * local, 5 * min(pull, local + g3), 3 * g3
        tau = 1 / (s1 + s2 + s3)
        spread = np.linalg.eigvalsh((subject.C.T * w) @ subject.C).max(initial=1e-300)
        return w, tau, (tau * s1 * w / spread, tau * s2, tau * s3)


def _orthonormal(Wt: np.ndarray) -> np.ndarray:
    """The polar factor, in float64, of rows that are nearly orthonormal already."""
    while np.abs(error := Wt @ Wt.T - np.eye(len(Wt))).max(initial=0) > 1e-11:
        Wt = Wt - 0.5 * error @ Wt
    return Wt
