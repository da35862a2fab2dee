"""Each subject's own problem: Eq. 4 in W_i, with W0 held fixed. No subject's answer depends on any other's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from galenb.gale.frame import Frame, occupied
from galenb.gale.objective import Gammas, Subject, block_norms, local_terms, row_norms

EXACT_PENALTY = 10.0  # a local term this much heavier than the others is already driven to zero


class Solution(NamedTuple):
    W: np.ndarray  # (d, r)
    terms: np.ndarray  # see `local_terms`
    excess: np.ndarray  # at each sweep, how far the best point so far was above the last
    converged: bool


class LocalSolver:
    """Solves any subject for one W0 and one setting of γ."""

    def __init__(self, W0: np.ndarray, edges: np.ndarray, gammas: Gammas, tol: float, max_iter: int) -> None:
        self.W0, self.edges, self.gammas, self.tol, self.max_iter = W0, edges, gammas, tol, max_iter
        self.sparsity = block_norms(W0, edges).sum()
        self.frames: dict[tuple, Frame] = {}
        nobody = Subject.of(np.zeros(len(W0)), np.empty((0, len(W0))), edges)
        self.anchor = self._stay(nobody)  # the answer with no follow-ups, from which everyone starts
        if gammas.alignment < gammas.sparsity * np.sqrt(W0.shape[1]) and self.sparsity > W0.shape[1] + 1e-9:
            self.anchor = self._solve(nobody, Frame(W0, W0, edges, nobody.moves, True, False), tol / 10)
            if gammas.alignment and self._pure(self.anchor.W):
                self.anchor = self._solve(nobody, Frame(self.anchor.W, W0, edges, nobody.moves, True, True), tol / 10)
        self.anchor = self.anchor._replace(excess=np.zeros(1), converged=True)
        self.taken = np.add.reduceat(row_norms(self.anchor.W) ** 2, edges[:-1])  # columns' worth in each modality
        self.pure = self._pure(self.anchor.W)

    def __call__(self, subject: Subject) -> Solution:
        g1, g2, g3 = self.gammas
        steepest = g1 * subject.steepness
        if steepest == 0:
            return self.anchor._replace(terms=np.r_[subject.inconsistency(self.anchor.W), self.anchor.terms[1:]])
        if g2 >= steepest + g3 * np.sqrt(self.W0.shape[1]):  # no row gains as much as γ2 by moving: W0 is optimal
            return self._stay(subject)
        moving = subject.moves[self.edges[:-1]]
        taken, sizes = self.taken[moving] + len(subject.B), np.diff(self.edges)[moving]
        whole = bool(taken.sum() + 10 > sizes.sum() / 2)  # too little room to turn within the changing features
        # G1 is constant while each column keeps to one modality. Where γ3 is heavy enough to hold them there, the
        # term is left out, and with it the short steps that it would force.
        confined = self.pure and g3 > 0.5 * g2 * np.sqrt(sizes.sum()) and bool((taken < 0.7 * sizes).all())
        if (key := (moving.tobytes(), whole, confined)) not in self.frames:
            self.frames[key] = Frame(self.anchor.W, self.W0, self.edges, subject.moves, whole, confined)
        return self._solve(subject, self.frames[key], self.tol)

    def _pure(self, W: np.ndarray) -> bool:
        return bool((occupied(W, self.edges).sum(axis=0) == 1).all())

    def _stay(self, subject: Subject) -> Solution:
        return Solution(self.W0, np.array([subject.inconsistency(self.W0), 0, self.sparsity]), np.zeros(1), True)

    def _solve(self, subject: Subject, frame: Frame, tol: float) -> Solution:
        """The kernel's point, made orthonormal in float64 and judged by Eq. 4 itself; or W0, if that is no worse."""
        B = np.zeros((len(subject.B), len(frame.moves)))
        B[:, frame.moves] = subject.B
        W, history, converged = self._sweep(subject, frame, B, tol) if frame.active.any() else (frame.start, [0], True)
        W = _orthonormal(W.astype(float))
        changes = W @ B.T
        if 0 < norm(changes) < 0.7:  # nearly blind to the subject's changes: exactly so may be cheaper
            blind = _orthonormal(W - changes @ B)
            cost = [self._cost(V, subject, frame, B) for V in (W, blind)]
            W = blind if cost[1] < cost[0] else W
        W, best = frame.expand(W), self._stay(subject)
        terms = local_terms(subject, W, self.W0, self.edges)
        if terms @ self.gammas < best.terms @ self.gammas:
            best = best._replace(W=W, terms=terms)
        return best._replace(excess=np.subtract(history, history[-1]), converged=converged)

    def _cost(self, V: np.ndarray, subject: Subject, frame: Frame, B: np.ndarray) -> float:
        """The subject's objective in the frame's coordinates."""
        gaps = frame.offsets**2 + np.bincount(frame.groups, ((V - frame.W0) ** 2).sum(axis=0), len(frame.offsets))
        local = subject.weights @ row_norms(subject.C @ (B @ V.T))
        return float(np.dot(self.gammas, [local, frame.prices @ np.sqrt(gaps), block_norms(V.T, frame.edges).sum()]))

    def _sweep(self, subject: Subject, frame: Frame, B: np.ndarray, tol: float) -> tuple:
        """Run the kernel. Each norm's dual step σ follows the likely size of its multiplier, and τ is 1 / Σ σ."""
        from galenb.gale.kernel import sweeps  # numba is slow to import

        (d, r), (g1, g2, g3) = self.W0.shape, self.gammas
        rest = norm(subject.x - self.W0 @ (subject.x @ self.W0)) + g3 * (~frame.active).sum()
        g3 *= not frame.confined
        w, pull = g1 * subject.weights, g2 * np.sqrt(len(frame.moves) / r)
        local = w.sum()
        if local and d - len(B) >= r and g2 + g3:  # the local term can reach zero, and then pulls no harder
            w = w * min(1, EXACT_PENALTY * (g2 * np.sqrt(d) + g3 * np.sqrt(r)) / local)
            local = min(w.sum(), 1.5 * pull + 0.3 * g3)
        s1, s2, s3 = 3 * local, 5 * (pull if frame.confined else min(pull, local + g3)), 3 * g3
        tau = 1 / (s1 + s2 + s3)
        spread = np.linalg.eigvalsh((subject.C.T * w) @ subject.C).max(initial=1e-300)
        arrays = (frame.start, frame.W0, frame.allowed, subject.C, B, frame.offsets)
        scaled = (w, g2 * frame.prices, g3, s1 * w / spread, s2, s3)
        W, history, converged = sweeps(
            *(a.astype(np.float32) for a in arrays),
            *(np.float32(tau * a) for a in scaled),
            *(frame.edges.astype(np.uint64), frame.groups, tau * rest, float(tol), int(self.max_iter)),
        )
        return W, np.minimum.accumulate(history) / tau, converged


def saturation(subjects: Sequence[Subject], r: int) -> Callable[[Gammas], Gammas]:
    """A function that cuts γ2 back to where it already holds every W_i at W0, and γ1 to where it already zeroes the
    local term. Eq. 4 has the same minimum after either."""
    d, steepness = len(subjects[0].x), max(s.steepness for s in subjects)
    lightest = min((s.weights.sum() for s in subjects if s.steepness), default=0)
    reachable = lightest and all(d - len(s.B) >= r for s in subjects)

    def cut_back(gammas: Gammas) -> Gammas:
        g1, g2, g3 = gammas
        g1 *= steepness > 0
        if reachable and g2:
            g1 = min(g1, EXACT_PENALTY * (g2 * np.sqrt(d) + g3 * np.sqrt(r)) / lightest)
        return Gammas(g1, min(g2, 2 * (g1 * steepness + g3 * np.sqrt(r))), g3)

    return cut_back


def _orthonormal(Wt: np.ndarray) -> np.ndarray:
    """The polar factor, by Newton–Schulz, of rows that are nearly orthonormal already."""
    while np.abs(error := Wt @ Wt.T - np.eye(len(Wt))).max(initial=0) > 1e-11:
        Wt = Wt - 0.5 * error @ Wt
    return Wt
