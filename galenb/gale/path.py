"""Many settings of γ on one training set, with the work that they have in common done once."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from galenb.cohort import Cohort
from galenb.gale.estimator import GALE, blas_threads
from galenb.gale.local import LocalSolver, saturation
from galenb.gale.objective import Gammas
from galenb.gale.proposals import learn_shared
from galenb.gale.shared import SharedProblem


def path(model: GALE, train: Cohort, cohort: Cohort, settings: Sequence[Sequence[float]]) -> list[np.ndarray]:
    """For each (γ1, γ2, γ3), the vectors of `cohort` under `model`'s other parameters, fitted on `train`.

    Past some size a γ changes nothing more, so settings are first cut back to that size, and equal ones share one
    array. They are solved in rising order, each W0 warm from those before it, so the other settings matter a little:
    refit the chosen one with `GALE.fit`. A subject whose local term has reached zero keeps their answer as γ1 rises.
    """
    model = clone(model)  # the caller's may be fitted, and must stay as it is
    solved: dict[Gammas, np.ndarray] = {}
    blind: dict[tuple, np.ndarray] = {}  # by (W0, γ2, γ3): the vectors whose local term is zero, and NaN for the rest
    with blas_threads():
        known, subjects = model.learn_scales(train), model.subjects(cohort)
        problem = SharedProblem(known, model.edges_, model.n_components, warm=True)
        cut_back = saturation(known, model.n_components)
        distinct = [cut_back(Gammas(*map(float, setting))) for setting in settings]
        for gammas in sorted(set(distinct)):
            W0 = learn_shared(problem, known, model.edges_, gammas)
            solver = LocalSolver(W0, model.edges_, gammas, model.tol, model.max_iter)
            done = blind.setdefault((hash(W0.tobytes()), *gammas[1:]), np.full((len(subjects), W0.shape[1]), np.nan))
            vectors = solved[gammas] = done.copy()
            for i in np.flatnonzero(np.isnan(done[:, 0])):
                solution = solver(subjects[i])
                vectors[i] = subjects[i].x @ solution.W
                if solution.terms[0] < 1e-9:
                    done[i] = vectors[i]
    return [solved[gammas] for gammas in distinct]
