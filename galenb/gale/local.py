"""The default solver's second stage: each subject's own W_i, with W0 held fixed.

Once W0 is fixed, Eq. 4 falls apart into one problem for each subject. Over orthonormal W, minimise

    γ1 Σ s_jk ‖Wᵀ (x_j − x_k)‖  +  γ2 ‖W − W0‖_2,1  +  γ3 ‖W‖_G1.

The local term turns W away from the subject's changes, the second holds it near W0, and the third sends each column
into one modality. No subject's answer depends on any other's. `kernel` takes the steps. This module decides whether
any are needed, in which coordinates and of what size, and then checks the result against Eq. 4.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from galenb.gale import pairs
from galenb.gale.coordinates import Coordinates, occupied
from galenb.gale.objective import TINY, Gammas, Subject, block_norms, local_terms, polar, row_norms

# The constants from here to the kernel's steps were chosen by trial on the benchmarks.
EXACT_PENALTY = 10.0  # a local term this many times heavier than the other two is already driven to zero
ANCHOR_PRECISION = 10  # everyone starts from the anchor, so its tolerance is this many times finer
SPARE_DIRECTIONS = 10  # that a subject should have to turn into, beyond those that are in use
CROWDED_FEATURES = 0.5  # the share of the changing features in use, above which every row and column takes part
CROWDED_MODALITY = 0.7  # the share of a modality in use, from which its columns must be free to leave it
CONFINING = 0.5  # columns keep to their modalities when γ3 is above this share of γ2 √(changing features)
NEARLY_BLIND = 0.7  # a W that sees less of the subject's changes is also tried seeing none; must be below 1

# The kernel's steps. Each σ is this multiple of the likely size of its multiplier.
LOCAL_STEP = 3
ALIGNMENT_STEP = 5
SPARSITY_STEP = 3
# At a minimum the local term's multiplier balances the other two, so its size is taken to be at most this mix of them.
ALIGNMENT_SHARE = 1.5
SPARSITY_SHARE = 0.3

# Two allowances for round-off in float64.
G1_ROUND_OFF = 1e-9
ORTHONORMAL = 1e-11


class Solution(NamedTuple):
    """One subject's answer."""

    W: np.ndarray  # (d, r)
    terms: np.ndarray  # the three terms of Eq. 4 that hold W, without their γ's
    excess: np.ndarray  # at each sweep, how far the best point so far was above the last
    converged: bool


def exact_penalty(gamma2: float, gamma3: float, d: int, r: int) -> float:
    """The total weight, γ1 Σ s_jk ‖x_j − x_k‖, past which a subject's local term is zero at the minimum.

    A norm has a corner at zero. So, unlike a square, it reaches zero at a finite weight, and more weight changes
    nothing. That happens once it outweighs the cost of turning W, which is of the order of γ2 √d + γ3 √r.
    """
    return EXACT_PENALTY * (gamma2 * np.sqrt(d) + gamma3 * np.sqrt(r))


def g1_steepness(W: np.ndarray, edges: np.ndarray) -> float:
    """The most that G1 can fall when one row of W moves by 1. G1 is convex, so that is its gradient's longest row."""
    blocks = block_norms(W, edges)
    if blocks.sum() <= W.shape[1] + G1_ROUND_OFF:  # each column, of length 1, adds at least 1, so G1 cannot fall
        return 0.0
    gradient = W / np.maximum(np.repeat(blocks, np.diff(edges), axis=0), TINY)
    return float(row_norms(gradient).max())


class LocalSolver:
    """Solves any subject for one W0 and one setting of γ. Call it with a `Subject` to get their `Solution`.

    `tol` and `max_iter` mean what they do in `GALE`.
    """

    def __init__(self, W0: np.ndarray, edges: np.ndarray, gammas: Gammas, tol: float, max_iter: int) -> None:
        self.W0 = W0
        self.d, self.r = W0.shape
        self.edges = edges
        self.gammas = gammas
        self.tol = tol
        self.max_iter = max_iter
        self.g1_of_W0 = block_norms(W0, edges).sum()
        self.g1_steepness = g1_steepness(W0, edges)
        self.anchor = self._find_anchor()
        self.anchor_is_pure = self._is_pure(self.anchor.W)
        self.columns_in_modality = np.add.reduceat(row_norms(self.anchor.W) ** 2, edges[:-1])  # they sum to r
        self.known_coordinates: dict[tuple, Coordinates] = {}

    def __call__(self, subject: Subject) -> Solution:
        has_no_local_term = self.gammas.local * subject.steepness == 0
        if has_no_local_term:
            _, alignment, sparsity = self.anchor.terms
            return self.anchor._replace(terms=np.array([subject.inconsistency(self.anchor.W), alignment, sparsity]))
        if self._is_held(subject):
            return self._stay_at_W0(subject)
        return self._solve(subject, self._coordinates_for(subject), self.tol)

    def without_local_term(self) -> "LocalSolver":
        """The solver for γ1 = 0. It shares this one's anchor, which is then everyone's answer."""
        other = copy(self)
        other.gammas = self.gammas._replace(local=0.0)
        return other

    def _is_held(self, subject: Subject) -> bool:
        """Whether γ2 is so heavy that W0 itself is the subject's best W.

        Moving one row of W by 1 costs γ2. The other two terms are convex, so they can fall no faster than they do at
        W0: each by its γ times its steepness.
        """
        gamma1, gamma2, gamma3 = self.gammas
        return gamma2 >= gamma1 * subject.steepness + gamma3 * self.g1_steepness

    def _find_anchor(self) -> Solution:
        """The answer for a subject with no follow-ups. It is W0, unless γ3 makes a sparser W worth the move.

        Everyone would make that same move, so it is made once, and everyone starts from its end.
        """
        nobody = Subject.of(np.zeros(self.d), np.empty((0, self.d)), self.edges)
        if self._is_held(nobody):
            return self._stay_at_W0(nobody)

        tol = self.tol / ANCHOR_PRECISION
        free = Coordinates(self.W0, self.W0, self.edges, nobody.moves, whole=True, confined=False)
        anchor = self._solve(nobody, free, tol)
        if self.gammas.alignment > 0 and self._is_pure(anchor.W):
            # Each column has found its modality. Within it, the column can now come as near to W0 as it may.
            confined = Coordinates(anchor.W, self.W0, self.edges, nobody.moves, whole=True, confined=True)
            anchor = self._solve(nobody, confined, tol)
        return Solution(anchor.W, anchor.terms, excess=np.zeros(1), converged=True)

    def _is_pure(self, W: np.ndarray) -> bool:
        """Whether every column lies in a single modality."""
        return bool((occupied(W, self.edges).sum(axis=0) == 1).all())

    def _stay_at_W0(self, subject: Subject) -> Solution:
        terms = np.array([subject.inconsistency(self.W0), 0, self.g1_of_W0])
        return Solution(self.W0, terms, excess=np.zeros(1), converged=True)

    def _coordinates_for(self, subject: Subject) -> Coordinates:
        """The fewest coordinates that leave the subject room to turn. Subjects who are alike in that share them."""
        moving = subject.moves[self.edges[:-1]]  # one for each modality
        sizes = np.diff(self.edges)[moving]

        # W turns into directions that neither its own columns nor the subject's changes use. If the changing
        # features have too few of those, it needs the static features too.
        in_use = self.columns_in_modality[moving] + len(subject.B)
        whole = bool(in_use.sum() + SPARE_DIRECTIONS > CROWDED_FEATURES * sizes.sum())

        # G1 is constant while each column keeps to one modality. Where γ3 is heavy enough to hold them there, the
        # term is left out, and with it the short steps that it would force.
        gamma3_is_heavy = self.gammas.sparsity > CONFINING * self.gammas.alignment * np.sqrt(sizes.sum())
        each_has_room = (in_use < CROWDED_MODALITY * sizes).all()
        confined = bool(self.anchor_is_pure and gamma3_is_heavy and each_has_room)

        key = (moving.tobytes(), whole, confined)
        if key not in self.known_coordinates:
            self.known_coordinates[key] = Coordinates(
                self.anchor.W, self.W0, self.edges, subject.moves, whole=whole, confined=confined
            )
        return self.known_coordinates[key]

    def _solve(self, subject: Subject, coordinates: Coordinates, tol: float) -> Solution:
        """The kernel's point, made orthonormal in float64 and judged by Eq. 4 itself; or W0, if that is no worse.

        Here V is W in the coordinates, transposed, and B is the basis of the subject's changes in them.
        """
        B = np.zeros((len(subject.B), len(coordinates.moves)))
        B[:, coordinates.moves] = subject.B
        if coordinates.active.any():
            V, history, converged = self._run_kernel(subject, coordinates, B, tol)
        else:
            V, history, converged = coordinates.start, np.zeros(1), True
        V = _orthonormal(V.astype(float))

        # The steps only come near the corner at which the local term is zero, so the corner itself gets a trial.
        # They can stop well short of it if the term's weight was eased, since they then do not feel its whole cost.
        seen = V @ B.T
        nearly_blind = norm(seen) < NEARLY_BLIND
        if seen.any() and (nearly_blind or self._easing(subject, coordinates) < 1):
            turned = V - seen @ B
            blind = _orthonormal(turned) if nearly_blind else polar(turned)
            if self._cost(blind, subject, coordinates, B) < self._cost(V, subject, coordinates, B):
                V = blind

        W = coordinates.expand(V)
        terms = local_terms(subject, W, self.W0, self.edges)
        excess = history - history[-1]
        at_W0 = self._stay_at_W0(subject)
        if terms @ self.gammas < at_W0.terms @ self.gammas:
            return Solution(W, terms, excess, converged)
        return Solution(self.W0, at_W0.terms, excess, converged)

    def _cost(self, V: np.ndarray, subject: Subject, coordinates: Coordinates, B: np.ndarray) -> float:
        """The subject's objective, as the coordinates see it."""
        local = subject.inconsistency_of(B @ V.T)
        by_coordinate = ((V - coordinates.W0) ** 2).sum(axis=0)
        by_group = np.bincount(coordinates.groups, by_coordinate, minlength=len(coordinates.offsets))
        alignment = coordinates.prices @ np.sqrt(coordinates.offsets**2 + by_group)
        sparsity = block_norms(V.T, coordinates.edges).sum()
        return float(np.dot(self.gammas, [local, alignment, sparsity]))

    def _easing(self, subject: Subject, coordinates: Coordinates) -> float:
        """The share of the local term's weight that the kernel needs.

        Once that term is zero it pulls no harder, so any weight past the exact penalty would only shorten the steps.
        """
        gamma1, gamma2, gamma3 = self.gammas
        enough = exact_penalty(gamma2, 0.0 if coordinates.confined else gamma3, self.d, self.r)
        weight = (gamma1 * subject.weights).sum()
        return enough / weight if 0 < enough < weight and _can_be_blind(subject, self.r) else 1.0

    def _run_kernel(
        self, subject: Subject, coordinates: Coordinates, B: np.ndarray, tol: float
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """Choose the steps and take them. Returns the best point, the lowest cost by sweep, and whether it settled."""
        from galenb.gale.kernel import sweeps  # numba is slow to import

        gamma1, gamma2, gamma3 = self.gammas

        # `tol` is a share of all that the subject adds to Eq. 4. The kernel cannot see these two parts of that.
        residual = norm(subject.x - self.W0 @ (subject.x @ self.W0))
        idle_columns = (~coordinates.active).sum()
        unseen = residual + gamma3 * idle_columns
        if coordinates.confined:
            gamma3 = 0.0

        # Each norm has a multiplier: the force with which it pulls on W. First guess how large each will be.
        w = gamma1 * subject.weights * self._easing(subject, coordinates)
        local_force = w.sum()
        alignment_force = gamma2 * np.sqrt(len(coordinates.moves) / self.r)
        if gamma2 + gamma3 > 0 and _can_be_blind(subject, self.r):
            local_force = min(local_force, ALIGNMENT_SHARE * alignment_force + SPARSITY_SHARE * gamma3)
        if not coordinates.confined:
            alignment_force = min(alignment_force, local_force + gamma3)  # it only resists the other two

        # A multiplier's step σ follows its size. W's step τ must then be at most 1 / Σ σ (Chambolle and Pock, 2011).
        sigma1 = LOCAL_STEP * local_force
        sigma2 = ALIGNMENT_STEP * alignment_force
        sigma3 = SPARSITY_STEP * gamma3
        tau = 1 / (sigma1 + sigma2 + sigma3)

        # The pairs share σ1 by weight. Pairs that point the same way add up, and the largest eigenvalue says how much.
        scatter = subject.points.T @ pairs.pulls(subject.points, subject.ends, w / subject.lengths**2)
        overlap = np.linalg.eigvalsh(scatter).max(initial=TINY)
        sigma1_by_pair = sigma1 * w / overlap

        # The kernel gets the objective times τ. Its own step is then 1, and any size of γ fits in float32.
        unit = subject.lengths.max(initial=TINY)  # so that features of any size do too
        V, history, converged = sweeps(
            start=coordinates.start.astype(np.float32),
            W0=coordinates.W0.astype(np.float32),
            allowed=coordinates.allowed.astype(np.float32),
            points=(subject.points / unit).astype(np.float32),
            ends=subject.ends,
            to_unit=(unit / subject.lengths).astype(np.float32),
            B=B.astype(np.float32),
            offsets=coordinates.offsets.astype(np.float32),
            w=np.float32(tau * w),
            gamma2=np.float32(tau * (gamma2 * coordinates.prices)),
            gamma3=np.float32(tau * gamma3),
            sigma1=np.float32(tau * sigma1_by_pair),
            sigma2=np.float32(tau * sigma2),
            sigma3=np.float32(tau * sigma3),
            edges=coordinates.edges.astype(np.uint64),
            groups=coordinates.groups,
            constant=tau * unseen,
            tol=float(tol),
            max_iter=int(self.max_iter),
        )
        return V, np.minimum.accumulate(history) / tau, converged


def _can_be_blind(subject: Subject, r: int) -> bool:
    """Whether r directions are left beside the subject's changes, so that the local term can be zero."""
    return len(subject.x) - len(subject.B) >= r


def _orthonormal(V: np.ndarray) -> np.ndarray:
    """The polar factor of rows that are nearly orthonormal already. Newton–Schulz steps are then quicker than SVD."""
    while True:
        error = V @ V.T - np.eye(len(V))
        if not np.abs(error).max(initial=0) > ORTHONORMAL:
            return V
        V = V - 0.5 * error @ V
