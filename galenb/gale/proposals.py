"""Choosing W0: propose a few from the shared problem, and keep the one that does best by Eq. 4.

The shared problem caps each subject's weights at the price of moving their own W_i, and that price is only a guess.
Usually little rests on it, and the first W0 is kept. Otherwise other prices give other proposals. To judge one by
Eq. 4 would mean solving every subject, so a small panel of subjects stands in for the rest.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from galenb.gale.ledger import Ledger
from galenb.gale.local import LocalSolver
from galenb.gale.objective import Gammas, Subject, block_norms, polar, residuals, row_norms
from galenb.gale.shared import Prices, SharedProblem

# All but the last of these constants were chosen by trial on the benchmarks.
LIKELY = Prices(local=0.6, sparsity=0.7)
RIVALS = (Prices(local=1.3, sparsity=np.inf), Prices(local=np.inf, sparsity=np.inf))  # an infinite price is no cap
STAKE = 0.005  # the share of Eq. 4 that must rest on the prices for a rival to be worth trying
SAME_COLUMN = 1e-4  # two columns are the same if the cosine between them is this near to 1 or −1
PANEL = 16  # subjects on whom the proposals are tried
PANEL_TOL = 2e-3  # they are solved only roughly: to this tolerance,
PANEL_SWEEPS = 100  # or for this many sweeps
ROUNDS = 4  # the most times that W0 is moved towards the panel
WORTHWHILE = 5e-4  # the share of Eq. 4 that such a move must gain
POWER_STEPS = 15  # in each move
ROW_SMOOTHING = 0.2  # the δ of a row of W_i − W0 in those steps, as a share of a typical row of W0
BLOCK_SMOOTHING = 0.1  # the δ of a column's part in a modality
LEAST_RESIDUAL = 1e-12  # keeps the weight finite for a baseline that W0 rebuilds exactly


class Trial(NamedTuple):
    """A proposal, and how it did."""

    value: float  # Eq. 4, as the panel estimates it
    terms: np.ndarray  # its four terms, with r taken off each G1
    W0: np.ndarray
    W: np.ndarray  # the panel's W_i, (panel, d, r)


def learn_shared(
    problem: SharedProblem,
    subjects: Sequence[Subject],
    edges: np.ndarray,
    gammas: Gammas,
    winners: Ledger[np.ndarray] | None = None,
) -> np.ndarray:
    """W0, (d, r), for the subjects from whom `problem` was built.

    `winners` holds what the panel chose for other settings of γ. It is consulted, and added to.
    """
    weights = problem.capped(gammas, LIKELY)
    likely = problem.solve(weights)
    if problem.stake(likely, gammas, weights) < STAKE:
        return likely.W0

    of_terms = np.array([1, *gammas])
    winners = winners or Ledger()
    known = winners.recall(of_terms, problem.tol)
    if known is not None:
        return known
    from_pca = problem.solve(weights, from_pca=True)
    proposals = _with_rivals([likely.W0, from_pca.W0], problem, gammas)
    best = _best_by_panel(proposals, problem.each, subjects, edges, gammas)
    winners.add(of_terms, best.terms, best.W0)
    return best.W0


def _with_rivals(proposals: list[np.ndarray], problem: SharedProblem, gammas: Gammas) -> list[np.ndarray]:
    """These proposals, of which the likely one is the first, and then those that other prices suggest."""
    likely = proposals[0]
    for prices in RIVALS:
        rival = problem.solve(problem.capped(gammas, prices)).W0
        if all(_differ(rival, known) for known in proposals):
            turned = likely @ polar(likely.T @ rival)  # the likely subspace, with its columns lined up with the rival's
            halfway = polar(turned + rival)
            proposals = [*proposals, turned, halfway, rival]
    return proposals


def _best_by_panel(
    proposals: list[np.ndarray], each: Callable, subjects: Sequence[Subject], edges: np.ndarray, gammas: Gammas
) -> Trial:
    X = np.array([subject.x for subject in subjects])
    panel = _panel(subjects)

    def trial(W0: np.ndarray) -> Trial:
        solver = LocalSolver(W0, edges, gammas, PANEL_TOL, PANEL_SWEEPS)
        solutions = [solver(subject) for subject in panel]
        local, alignment, sparsity = len(X) * np.mean([solution.terms for solution in solutions], axis=0)
        terms = np.array([residuals(X, W0).sum(), local, alignment, sparsity + block_norms(W0, edges).sum()])
        value = terms @ [1, *gammas]
        terms[-1] -= (len(X) + 1) * W0.shape[1]
        return Trial(float(value), terms, W0, np.array([solution.W for solution in solutions]))

    best = min(each(trial, proposals), key=lambda tried: tried.value)

    # When γ3 outweighs γ2, the subjects all leave W0 for one sparse projection, and W0 should follow part of the way.
    if gammas.sparsity > gammas.alignment:
        for _ in range(ROUNDS):
            moved = trial(_towards_panel(best, X, edges, gammas))
            if moved.value > best.value * (1 - WORTHWHILE):
                break
            best = moved
    return best


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two projections differ in some column by more than its sign."""
    cosines = np.abs(np.diag(one.T @ other))
    return bool(np.abs(cosines - 1).max() > SAME_COLUMN)


def _panel(subjects: Sequence[Subject]) -> list[Subject]:
    """Subjects spread evenly from those who change least to those who change most. Nothing is drawn at random."""
    by_change = sorted(subjects, key=lambda subject: subject.weights.sum())
    if len(subjects) <= PANEL:
        return by_change
    return [by_change[int((k + 0.5) * len(subjects) / PANEL)] for k in range(PANEL)]


def _towards_panel(tried: Trial, X: np.ndarray, edges: np.ndarray, gammas: Gammas) -> np.ndarray:
    """Lower Eq. 4 in W0, with the panel's W_i held.

    Each step takes the weights of Eq. 8, which make Eq. 4 quadratic in W0. It then takes one step of the power
    method on that quadratic: add up the forces on W0, and make the sum orthonormal.
    """
    W0 = tried.W0
    d, r = W0.shape
    gamma2 = gammas.alignment * len(X) / len(tried.W)  # each member of the panel stands for several subjects
    row_delta = ROW_SMOOTHING * np.sqrt(r / d)
    for _ in range(POWER_STEPS):
        row_weights = gamma2 / np.hypot(row_norms(tried.W - W0), row_delta)  # (panel, d)
        blocks = np.hypot(block_norms(W0, edges), BLOCK_SMOOTHING)
        block_weights = gammas.sparsity / np.repeat(blocks, np.diff(edges), axis=0)  # (d, r)

        towards_baselines = (X.T / np.maximum(residuals(X, W0), LEAST_RESIDUAL)) @ (X @ W0)
        towards_panel = np.einsum("id,idr->dr", row_weights, tried.W)

        # The weights also shrink each entry of W0. Since ‖W0‖ is fixed, to shrink one entry is the same as to favour
        # the others, and in that form a power step cannot overshoot.
        shrinkage = row_weights.sum(axis=0)[:, None] + block_weights
        towards_itself = (shrinkage.max() - shrinkage) * W0
        W0 = polar(towards_baselines + towards_panel + towards_itself)
    return W0
