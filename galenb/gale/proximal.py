"""The default solver's first stage: propose a few W0 from the shared problem, and keep the best by Eq. 4."""

from collections.abc import Sequence

import numpy as np

from galenb.gale.local import LocalSolver
from galenb.gale.objective import Gammas, Subject, global_cost, polar
from galenb.gale.shared import SharedProblem

LIKELY = (0.6, 0.7)  # the prices of a move, for the local term and for G1
RIVALS = ((1.3, np.inf), (np.inf, np.inf))
PANEL = 16  # subjects on whom the proposals are tried
STAKE = 0.005  # the share of Eq. 4 that must hang on the prices for a rival to be worth trying


def learn_shared(problem: SharedProblem, subjects: Sequence[Subject], edges: np.ndarray, gammas: Gammas) -> np.ndarray:
    """W0. The prices in the shared problem are estimates, so where they matter, other prices get a trial."""
    weights = problem.capped(gammas, *LIKELY)
    W0 = problem.solve(*weights)
    if problem.stake(W0, gammas, *weights) < STAKE:
        return W0
    proposals = [W0]
    for prices in RIVALS:
        rival = problem.solve(*problem.capped(gammas, *prices))
        if all(np.abs(np.abs(np.diag(rival.T @ known)) - 1).max() > 1e-4 for known in proposals):
            turned = W0 @ polar(W0.T @ rival)  # the same subspace, with its columns lined up with the rival's
            proposals += [turned, polar(turned + rival), rival]
    if len(proposals) == 1:
        return W0
    X = np.array([subject.x for subject in subjects])
    by_change = sorted(subjects, key=lambda subject: subject.weights.sum())
    panel = by_change if len(X) <= PANEL else [by_change[int((k + 0.5) * len(X) / PANEL)] for k in range(PANEL)]

    def estimate(W: np.ndarray) -> float:
        solver = LocalSolver(W, edges, gammas, tol=2e-3, max_iter=100)
        return global_cost(X, W, edges, gammas) + len(X) * float(np.mean([solver(s).terms @ gammas for s in panel]))

    return min(proposals, key=estimate)
