"""The default solver's first stage: learning W0 from one d × r problem.

Suppose first that everyone had to use W0. With every W_i = W0, Eq. 4 would be one small problem,

    Σ_i ‖x_i − W Wᵀ x_i‖  +  Σ_p w_p ‖Wᵀ δ_p‖  +  g ‖W‖_G1,

where δ_p is the difference between a pair of follow-ups, at length 1, and p runs over every subject's pairs. But a
subject whom W0 suits badly would pull it too hard, because in the real problem they have another choice: move their
own W_i, and pay γ2 for each row that moves. So we cap each subject's part of w and g at about what that move would
cost. With a large γ2 no cap binds, and the problem is Eq. 4 itself.

It is not convex, so the start matters. A few starts come from eigenproblems, and L-BFGS descends from the best.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from galenb.gale import pairs
from galenb.gale.ledger import Ledger
from galenb.gale.objective import TINY, Gammas, Subject, block_norms, leading_axes, polar, row_norms
from galenb.threads import l_bfgs

# The constants from here to the allowances for round-off were chosen by trial on the benchmarks.
AXES_PER_COLUMN = 2  # a modality is summarised by this many of its leading axes for each column of W,
FEWEST_AXES = 64  # but by no fewer than this
REWEIGHTINGS = 6  # the most steps of Algorithm 1 that a start gets
START_SMOOTHING = 1e-4  # the δ of those steps
START_SETTLED = 1e-3  # they end when one changes the objective by less than this share
SMOOTHING = (3e-2, 3e-3, 3e-4)  # L-BFGS runs once at each δ, so that the norms' corners sharpen by degrees
L_BFGS = {"maxiter": 60, "ftol": 1e-6, "gtol": 1e-9, "maxcor": 5}  # for each of those runs
RESIDUAL_CALM = 10  # a residual's δ² is this many times smaller than the other norms', and is relative to ‖x_i‖²
PRUNED = 10 * SMOOTHING[-1]  # a column's part in a modality is tried at zero if it ends no longer than this
WARM_STARTS = 4  # how many of the latest answers are tried as starts
MANY_PAIRS = 500_000  # from which starts are found one at a time, since each holds several arrays of that length

# Allowances for round-off.
UNSMOOTHED = 1e-9  # a δ that changes no value, and yet keeps the weights finite
CANCELLATION = 1e-14  # the share of ‖x_i‖² that may be lost in subtracting ‖Wᵀ x_i‖² from it
LEAST_SQUARED_RESIDUAL = 1e-200  # for a baseline of all zeros
UNCAPPED = 1 - 1e-9  # a weight that reaches this share of its full size was not capped


class Prices(NamedTuple):
    """What we suppose that a move costs a subject. At 1, it is that of a move spread evenly over the rows."""

    local: float  # of the move that zeroes their local term
    sparsity: float  # of the move that makes their G1 least


class Weights(NamedTuple):
    """The weights of the shared problem."""

    pairs: np.ndarray  # each w_p
    sparsity: float  # g

    def of_terms(self) -> np.ndarray:
        """The weight of each of an answer's `terms`. That of the residuals is 1."""
        return np.concatenate([[1], self.pairs, [self.sparsity]])


class Evaluation(NamedTuple):
    """The smoothed objective at one W, with what its gradient and Algorithm 1 need.

    Each weight is a norm's coefficient over its smoothed length, which is twice the weight of Eq. 8.
    """

    value: float
    residuals: float  # their sum
    seen: np.ndarray  # (pairs,) each ‖Wᵀ δ_p‖
    residual_weights: np.ndarray  # (n,)
    pair_weights: np.ndarray  # (pairs,)
    block_weights: np.ndarray  # (modalities, r)
    projected_baselines: np.ndarray  # (n, r)
    projected_points: np.ndarray  # (points, r)


class Start(NamedTuple):
    """Where a run of Algorithm 1 begins, and the edges of the blocks that no column may straddle."""

    W: np.ndarray
    blocks: list[int]


class Answer(NamedTuple):
    """A problem that has been solved."""

    W: np.ndarray  # in the coordinates of `basis`
    W0: np.ndarray  # (d, r)
    terms: np.ndarray  # the sum of the residuals, each ‖Wᵀ δ_p‖, and G1 less r


class SharedProblem:
    """The shared problem for one set of subjects. Building it does the work that all settings of γ have in common.

    With a `tol` above 0, an earlier answer is given again if it is within that share of the minimum, and the last few
    answers are starts for the next. `each` is `map`, or a thread pool's.
    """

    def __init__(
        self, subjects: Sequence[Subject], edges: np.ndarray, r: int, tol: float = 0.0, each: Callable = map
    ) -> None:
        X = np.array([subject.x for subject in subjects])
        moves = np.any([subject.moves for subject in subjects], axis=0)
        self.n, self.d = X.shape
        self.r = r
        self.tol = tol
        self.each = each
        self.squared_lengths = (X * X).sum(axis=1)
        self._choose_coordinates(X, edges, moves)
        self._stack_pairs(subjects, moves)
        self.ledgers: dict[bool, Ledger[Answer]] = {False: Ledger(), True: Ledger()}  # by `from_pca`

    def _choose_coordinates(self, X: np.ndarray, edges: np.ndarray, moves: np.ndarray) -> None:
        """Shrink the problem twice over, by way of each modality's leading axes.

        W is sought in the coordinates of `basis`. A modality that never changes matters through its variance alone,
        so there its leading axes are enough. One that changes keeps all its features. Starts need less precision, and
        are sought in `lead`, the part of those coordinates that the leading axes span.
        """
        directions = X / np.maximum(row_norms(X), TINY)[:, None]  # at length 1, outliers cannot take over the axes
        parts = np.split(directions, edges[1:-1], axis=1)
        wanted = max(AXES_PER_COLUMN * self.r, FEWEST_AXES)
        counts = [min(wanted, part.shape[1]) for part in parts]
        found = list(self.each(leading_axes, [X, *parts], [self.r, *counts]))  # in one call, to share out the threads
        pca, axes_by_modality = found[0], found[1:]

        bases, leads, baselines = [], [], []
        for (first, end), axes in zip(pairwise(edges), axes_by_modality, strict=True):
            lead, _ = np.linalg.qr(np.hstack([pca[first:end], axes]))  # with PCA's rows, so that PCA stays in reach
            if moves[first]:
                bases.append(sparse.eye_array(len(lead)))
                leads.append(lead)
                baselines.append(X[:, first:end])
            else:
                bases.append(lead)
                leads.append(np.eye(lead.shape[1]))
                baselines.append(X[:, first:end] @ lead)

        self.basis = sparse.block_diag([sparse.coo_array(basis) for basis in bases], format="coo")
        self.edges = np.cumsum([0] + [basis.shape[1] for basis in bases])
        self.moves = np.repeat(moves[edges[:-1]], np.diff(self.edges))
        self.X = np.hstack(baselines)
        self.pca = self.basis.T @ pca

        self.lead = block_diag(*leads)
        self.lead_edges = np.cumsum([0] + [lead.shape[1] for lead in leads]).tolist()
        self.lead_moves = np.repeat(moves[edges[:-1]], np.diff(self.lead_edges))
        self.X_lead = self.X @ self.lead

    def _stack_pairs(self, subjects: Sequence[Subject], moves: np.ndarray) -> None:
        """Join everyone's points, in the features that move. Each δ_p is the difference of two, over its length."""
        firsts = np.cumsum([0] + [len(subject.points) for subject in subjects], dtype=np.int32)
        self.points = np.zeros((firsts[-1], moves.sum()))
        for subject, (first, end) in zip(subjects, pairwise(firsts), strict=True):
            self.points[first:end, subject.moves[moves]] = subject.points @ subject.B
        self.ends = np.vstack([subject.ends + first for subject, first in zip(subjects, firsts, strict=False)])
        self.lengths = np.concatenate([subject.lengths for subject in subjects])
        self.points_lead = self.points @ self.lead[self.moves][:, self.lead_moves]
        self.pair_weights = np.concatenate([subject.weights for subject in subjects])
        self.turning_costs = np.concatenate([_turning_costs(subject) for subject in subjects])

    def capped(self, gammas: Gammas, prices: Prices) -> Weights:
        """The weights for this setting of γ, with each subject's part capped at the price of moving away."""
        # TINY stands in for 0, so that an infinite price is no cap even where γ2 or a cost is 0.
        gamma2 = max(gammas.alignment, TINY)
        pair_caps = prices.local * gamma2 * np.maximum(self.turning_costs, TINY)
        sparsity_cap = prices.sparsity * gamma2 * np.sqrt(self.d / self.r)

        capped = np.fmin(gammas.local * self.pair_weights, pair_caps)
        sparsity = gammas.sparsity + self.n * min(gammas.sparsity, sparsity_cap)  # W0's own G1, and the n subjects'
        return Weights(capped, sparsity)

    def solve(self, weights: Weights, from_pca: bool = False) -> Answer:
        """The minimum of the shared problem. With `from_pca`, no eigenproblem supplies a start."""
        ledger = self.ledgers[from_pca]
        if known := ledger.recall(weights.of_terms(), self.tol):
            return known

        warm_starts = [answer.W for answer in ledger.answers[-WARM_STARTS:]] if self.tol > 0 else []
        cold_starts = [self.pca] if from_pca else self._starts(weights)
        start = self._best(warm_starts + cold_starts, weights)

        # A warm start is near a minimum already, and heavy smoothing would only lead it away.
        is_warm = any(start is W for W in warm_starts)
        smoothing = SMOOTHING[-1:] if is_warm else SMOOTHING
        W = start
        for delta in smoothing:
            W = self._descend(W, weights, delta)

        # Smoothing leaves a trace in the blocks that G1 would make exactly zero, so W is also tried without them.
        kept_blocks = block_norms(W, self.edges) > PRUNED
        pruned = polar(W * np.repeat(kept_blocks, np.diff(self.edges), axis=0))
        W = self._best([start, W, pruned], weights)

        here = self._evaluate(W, weights)
        terms = np.concatenate([[here.residuals], here.seen, [block_norms(W, self.edges).sum() - self.r]])
        found = Answer(W, self._in_features(W), terms)
        ledger.add(weights.of_terms(), terms, found)

        # The new floor may show that an earlier answer was as good. Keeping to it lets the subjects keep theirs too.
        earlier = ledger.recall(weights.of_terms(), self.tol) if self.tol > 0 else None
        return earlier or found

    def stake(self, answer: Answer, gammas: Gammas, weights: Weights) -> float:
        """The share of Eq. 4 at this answer that rests on a cap, and so on our guess at the prices."""
        residuals, seen, g1_above_r = answer.terms[0], answer.terms[1:-1], answer.terms[-1]

        is_capped = weights.pairs < gammas.local * self.pair_weights
        local = (weights.pairs * is_capped) @ seen

        # G1 is at least r whatever anyone does, so only the rest of it can be at stake.
        full_sparsity = gammas.sparsity * (self.n + 1)
        sparsity = 0.0
        if weights.sparsity < full_sparsity * UNCAPPED:
            sparsity = weights.sparsity * g1_above_r
        return float((local + sparsity) / (residuals + local + sparsity + full_sparsity * self.r))

    def _best(self, candidates: list[np.ndarray], weights: Weights) -> np.ndarray:
        """The candidate with the lowest objective. A tie goes to the earlier one."""
        return min(candidates, key=lambda W: self._evaluate(W, weights).value)

    def _in_features(self, W: np.ndarray) -> np.ndarray:
        """W as a (d, r) matrix. Eq. 4 leaves the columns' order and signs open, so they are settled as in PCA."""
        variances = ((self.X @ W) ** 2).sum(axis=0)
        W0 = self.basis @ W[:, np.argsort(-variances, kind="stable")]
        largest_entries = W0[np.abs(W0).argmax(axis=0), range(self.r)]
        W0 *= np.sign(largest_entries)
        return W0

    def _evaluate(self, W: np.ndarray, weights: Weights, delta: float = UNSMOOTHED) -> Evaluation:
        """The objective at an orthonormal W, with each norm ‖v‖ smoothed to √(‖v‖² + δ²)."""
        projected_baselines = self.X @ W
        projected_points = self.points @ W[self.moves]

        # By Pythagoras, ‖x − W Wᵀ x‖² = ‖x‖² − ‖Wᵀ x‖². That also counts the part of x that lies outside `basis`.
        squares = np.maximum(self.squared_lengths - (projected_baselines * projected_baselines).sum(axis=1), 0)
        smoothing = (CANCELLATION + delta**2 / RESIDUAL_CALM) * self.squared_lengths
        residuals = np.sqrt(squares + smoothing + LEAST_SQUARED_RESIDUAL)
        seen = pairs.distances(projected_points, self.ends) / self.lengths  # each ‖Wᵀ δ_p‖
        seen = np.sqrt(seen * seen + delta**2)
        blocks = np.hypot(block_norms(W, self.edges), delta)

        return Evaluation(
            value=residuals.sum() + weights.pairs @ seen + weights.sparsity * blocks.sum(),
            residuals=residuals.sum(),
            seen=seen,
            residual_weights=1 / residuals,
            pair_weights=weights.pairs / seen,
            block_weights=weights.sparsity / blocks,
            projected_baselines=projected_baselines,
            projected_points=projected_points,
        )

    def _starts(self, weights: Weights) -> list[np.ndarray]:
        """PCA, and the ends of up to three runs of Algorithm 1.

        The first run ignores G1. The second keeps each column within one modality, where G1 is least. No descent
        method can carry a column from one modality to another, because G1 rises on the way, so this run is what finds
        the deep minima. The third does the same from the modalities that never change, where the local term is zero.
        """
        whole = [0, self.lead.shape[1]]
        modalities = self.lead_edges
        several_modalities = len(modalities) > 2

        starts = [Start(self.pca, blocks=whole)]
        if several_modalities:
            starts.append(Start(self.pca, blocks=modalities))
        if self.moves.any() and not self.moves.all():
            pca_of_static_rows = self.pca * ~self.moves[:, None]
            starts.append(Start(pca_of_static_rows, blocks=modalities))

        without_g1 = Weights(weights.pairs, 0.0)
        each = self.each if len(self.ends) < MANY_PAIRS else map
        ends = each(lambda start: self._reweight(start, without_g1), starts)
        return [self.pca, *ends]

    def _reweight(self, start: Start, weights: Weights) -> np.ndarray:
        """A few steps of Algorithm 1 on the first two terms.

        With the weights of Eq. 8 fixed, those terms are a constant minus tr(Wᵀ S W). Here S is the weighted scatter of
        the baselines, less that of the pairs. So the best W is made of the r leading eigenvectors of S.
        """
        W = start.W
        before = np.inf
        for _ in range(REWEIGHTINGS):
            here = self._evaluate(W, weights, START_SMOOTHING)
            if abs(before - here.value) < START_SETTLED * here.value:
                break
            before = here.value

            scatter = (self.X_lead.T * here.residual_weights) @ self.X_lead
            scatter[np.ix_(self.lead_moves, self.lead_moves)] -= self.points_lead.T @ self._pulls(
                self.points_lead, here
            )

            # Each block offers its own eigenvectors, and the r with the largest eigenvalues win.
            offers = [np.linalg.eigh(scatter[first:end, first:end]) for first, end in pairwise(start.blocks)]
            eigenvalues = np.concatenate([offer.eigenvalues for offer in offers])
            eigenvectors = block_diag(*[offer.eigenvectors for offer in offers])
            W = self.lead @ eigenvectors[:, np.argsort(eigenvalues)[-self.r :]]
        return W

    def _pulls(self, projected_points: np.ndarray, here: Evaluation) -> np.ndarray:
        """How hard the pairs pull on each of these points, under the weights of Eq. 8."""
        return pairs.pulls(projected_points, self.ends, here.pair_weights / self.lengths**2)

    def _gradient(self, W: np.ndarray, here: Evaluation) -> np.ndarray:
        """The gradient of the smoothed objective in W."""
        of_g1 = W * np.repeat(here.block_weights, np.diff(self.edges), axis=0)
        of_residuals = self.X.T @ (here.residual_weights[:, None] * here.projected_baselines)
        gradient = of_g1 - of_residuals
        gradient[self.moves] += self.points.T @ self._pulls(here.projected_points, here)
        return gradient

    def _descend(self, start: np.ndarray, weights: Weights, delta: float) -> np.ndarray:
        """Run L-BFGS. It knows no constraints, so it moves a free matrix A, and W = A (AᵀA)^(-1/2) is orthonormal."""
        scale = self._evaluate(start, weights, delta).value  # so that L-BFGS's tolerances are shares of the objective

        def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            A = flat.reshape(start.shape)
            eigenvalues, U = np.linalg.eigh(A.T @ A)
            roots = np.sqrt(eigenvalues)
            H = (U / roots) @ U.T  # (AᵀA)^(-1/2)
            W = A @ H
            here = self._evaluate(W, weights, delta)
            G = self._gradient(W, here)

            # The chain rule through W = A H has two parts: G H with H held, and another through H. In the eigenvectors
            # of AᵀA, the derivative of H divides entry (a, b) by −root_a root_b (root_a + root_b).
            K = U.T @ (A.T @ G) @ U
            K = (K + K.T) / (np.outer(roots, roots) * np.add.outer(roots, roots))
            gradient = G @ H - A @ (U @ K @ U.T)
            return here.value / scale, gradient.ravel() / scale

        found = l_bfgs(value_and_gradient, start.ravel(), jac=True, options=L_BFGS)
        return polar(found.x.reshape(start.shape))


def _turning_costs(subject: Subject) -> np.ndarray:
    """About what it costs in ℓ2,1 norm to turn W away from the subject's changes, shared out over the pairs by weight.

    Taking k directions out of W moves it by up to √k. Spread evenly over m rows, that is an ℓ2,1 norm of √(k m), and
    B has just k m entries.
    """
    return np.sqrt(subject.B.size) * subject.weights / max(subject.weights.sum(), TINY)
