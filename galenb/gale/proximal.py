"""The default solver's first stage: propose a few W0 from the shared problem, and keep the best by Eq. 4."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from galenb.gale.local import LocalSolver
from galenb.gale.objective import Gammas, Subject, block_norms, global_cost, polar, residuals, row_norms
from galenb.gale.shared import SharedProblem

LIKELY = (0.6, 0.7)  # the prices of a move, for the local term and for G1
RIVALS = ((1.3, np.inf), (np.inf, np.inf))
PANEL = 16  # subjects on whom the proposals are tried
STAKE = 0.005  # the share of Eq. 4 that must hang on the prices for a rival to be worth trying
ROUNDS, STEPS = 4, 15  # of moving W0 towards the panel


class Trial(NamedTuple):
    value: float  # Eq. 4, as the panel estimates it
    W0: np.ndarray
    W: np.ndarray  # the panel's W_i


def learn_shared(problem: SharedProblem, subjects: Sequence[Subject], edges: np.ndarray, gammas: Gammas) -> np.ndarray:
    """W0. The prices in the shared problem are estimates, so where they matter, other prices get a trial."""
    weights = problem.capped(gammas, *LIKELY)
    W0 = problem.solve(*weights)
    if problem.stake(W0, gammas, *weights) < STAKE:
        return W0
    proposals = [W0, problem.solve(*weights, from_pca=True)]
    for prices in RIVALS:
        rival = problem.solve(*problem.capped(gammas, *prices))
        if all(np.abs(np.abs(np.diag(rival.T @ known)) - 1).max() > 1e-4 for known in proposals):
            turned = W0 @ polar(W0.T @ rival)  # the same subspace, with its columns lined up with the rival's
            proposals += [turned, polar(turned + rival), rival]
    X = np.array([subject.x for subject in subjects])
    by_change = sorted(subjects, key=lambda subject: subject.weights.sum())
    panel = by_change if len(X) <= PANEL else [by_change[int((k + 0.5) * len(X) / PANEL)] for k in range(PANEL)]

    def trial(W0: np.ndarray) -> Trial:
        solved = list(map(LocalSolver(W0, edges, gammas, tol=2e-3, max_iter=100), panel))
        value = global_cost(X, W0, edges, gammas) + len(X) * np.mean([s.terms @ gammas for s in solved])
        return Trial(float(value), W0, np.array([s.W for s in solved]))

    best = min(problem.each(trial, proposals), key=lambda tried: tried.value)
    for _ in range(ROUNDS if gammas.sparsity > gammas.alignment else 0):
        moved = trial(_towards(best, X, edges, gammas))
        if moved.value > best.value * (1 - 5e-4):
            break
        best = moved
    return best.W0


def _towards(tried: Trial, X: np.ndarray, edges: np.ndarray, gammas: Gammas) -> np.ndarray:
    """Lower Eq. 4 in W0 with the panel's W_i held, by reweighted power steps.

    When γ3 outweighs γ2, the subjects all leave W0 for one sparse projection, and W0 should follow part of the way.
    """
    W0, share = tried.W0, gammas.alignment * len(X) / len(tried.W)
    for _ in range(STEPS):
        pull = share / np.hypot(row_norms(tried.W - W0), 0.2 * np.sqrt(W0.shape[1] / len(W0)))  # (panel, d)
        shrink = gammas.sparsity / np.repeat(np.hypot(block_norms(W0, edges), 0.1), np.diff(edges), axis=0)
        stiffness = pull.sum(axis=0)[:, None] + shrink
        data = (X.T / np.maximum(residuals(X, W0), 1e-12)) @ (X @ W0)
        W0 = polar(data + np.einsum("id,idr->dr", pull, tried.W) + (stiffness.max() - stiffness) * W0)
    return W0
