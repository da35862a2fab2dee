"""Many settings of γ on one training set, with the work that they have in common done once."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from galenb.cohort import Cohort
from galenb.estimators import require_weight
from galenb.gale.estimator import GALE, blas_threads
from galenb.gale.local import LocalSolver, saturation
from galenb.gale.objective import Gammas
from galenb.gale.proposals import learn_shared
from galenb.gale.shared import SharedProblem

BLIND = 1e-9  # a local term below this is zero but for round-off


def path(model: GALE, train: Cohort, cohort: Cohort, settings: Sequence[Sequence[float]]) -> list[np.ndarray]:
    """GALE's vectors for each of many settings of γ, much sooner than by fitting each.

    Three things save time. Past some size a γ changes nothing more for the training subjects, so settings are cut back
    to that size, and equal ones are solved once. Settings are solved in rising order, each W0 starting from those
    before it. And a subject whose local term has reached zero keeps their answer as γ1 rises.

    So a setting's vectors depend a little on the other settings. Refit the one that you choose with `GALE.fit`.

    Parameters
    ----------
    model : GALE
        It gives every parameter but the γ's and the solver, which is always "proximal". It is not changed.
    train : Cohort
        The subjects from whom the scales and each W0 are learned.
    cohort : Cohort
        The subjects whose vectors are wanted. It may be `train`.
    settings : sequence of (float, float, float)
        Each (γ1, γ2, γ3).

    Returns
    -------
    vectors : list of ndarray of shape (n_subjects, n_components)
        One for each setting, in the order given. Settings that are equal once cut back share one array.

    References
    ----------
    Lu, Elbeleidy, Baker and Wang, "Learning Multi-Modal Biomarker Representations via Globally Aligned Longitudinal
    Enrichments", AAAI 2020, where the γ's are chosen on a grid.

    Examples
    --------
    A γ2 of 100 already holds every W_i at W0, so a larger one needs no work.

    >>> import galenb
    >>> from galenb.gale.path import path
    >>> cohort = galenb.load("simulated", n_subjects=20, n_snps=6)
    >>> settings = [(0.01, 0.01, 0), (0.01, 100, 0), (0.01, 1000, 0)]
    >>> loose, held, also_held = path(galenb.GALE(n_components=3), cohort[:15], cohort, settings)
    >>> loose.shape, held is also_held
    ((20, 3), True)
    """
    wanted = [_checked(setting) for setting in settings]
    model = clone(model)  # the caller's may be fitted, and must stay as it is
    r = model.n_components
    solved: dict[Gammas, np.ndarray] = {}
    blind_vectors: dict[tuple, dict[int, np.ndarray]] = {}  # by (W0, γ2, γ3) and subject, where the local term is zero
    with blas_threads():
        learners = model.learn_scales(train)
        subjects = learners if cohort is train else model.subjects(cohort)
        problem = SharedProblem(learners, model.edges_, r, warm=True)
        cut_back = saturation(learners, r)
        wanted = [cut_back(gammas) for gammas in wanted]

        for gammas in sorted(set(wanted)):
            W0 = learn_shared(problem, learners, model.edges_, gammas)
            solver = LocalSolver(W0, model.edges_, gammas, model.tol, model.max_iter)
            all_but_gamma1 = (hash(W0.tobytes()), gammas.alignment, gammas.sparsity)
            blind = blind_vectors.setdefault(all_but_gamma1, {})

            vectors = np.empty((len(subjects), r))
            for i, subject in enumerate(subjects):
                if i in blind:
                    vectors[i] = blind[i]
                    continue
                solution = solver(subject)
                vectors[i] = subject.x @ solution.W
                local_term, _, _ = solution.terms
                if local_term < BLIND:
                    blind[i] = vectors[i]
            solved[gammas] = vectors
    return [solved[gammas] for gammas in wanted]


def _checked(setting: Sequence[float]) -> Gammas:
    if np.shape(setting) != (3,):
        raise ValueError(f"Each setting must be three numbers, (gamma1, gamma2, gamma3), not {setting!r}.")
    for name, value in zip(("gamma1", "gamma2", "gamma3"), setting, strict=True):
        require_weight(name, value)
    gamma1, gamma2, gamma3 = setting
    return Gammas(float(gamma1), float(gamma2), float(gamma3))
