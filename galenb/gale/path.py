"""Many settings of γ on one training set, with the work that they have in common done once."""

from collections.abc import Iterator, Sequence

import numpy as np

from galenb.cohort import Cohort
from galenb.gale.estimator import GALE, blas_threads
from galenb.gale.local import LocalSolver, saturation
from galenb.gale.objective import Gammas
from galenb.gale.proximal import learn_shared
from galenb.gale.shared import SharedProblem


def path(model: GALE, train: Cohort, cohort: Cohort, settings: Sequence[Sequence[float]]) -> Iterator[np.ndarray]:
    """For each (γ1, γ2, γ3) in turn, the vectors of `cohort` under `model`'s other parameters, fitted on `train`.

    Past some size a γ changes nothing more, so settings are first cut back to that size, and equal ones are solved
    once. Each W0 starts warm from those before it, so the order of `settings` matters a little: refit the chosen
    setting with `GALE.fit`.
    """
    with blas_threads():
        known = model.learn_scales(train)
        subjects = model.subjects(cohort)
        problem = SharedProblem(known, model.edges_, model.n_components, warm=True)
        cut_back = saturation(known, model.n_components)
    solved: dict[Gammas, np.ndarray] = {}
    for gammas in (cut_back(Gammas(*map(float, setting))) for setting in settings):
        if gammas not in solved:
            with blas_threads():
                W0 = learn_shared(problem, known, model.edges_, gammas)
                solver = LocalSolver(W0, model.edges_, gammas, model.tol, model.max_iter)
                solved[gammas] = np.array([subject.x @ solver(subject).W for subject in subjects])
        yield solved[gammas]
