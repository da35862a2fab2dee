"""Many settings of γ on one training set, with the work that they have in common done once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from galenb.cohort import Cohort
from galenb.estimators import require_weight
from galenb.gale.estimator import GALE
from galenb.gale.ledger import UNKNOWN, Ledger
from galenb.gale.local import LocalSolver, g1_steepness
from galenb.gale.objective import Gammas, Subject, block_norms, residuals
from galenb.gale.proposals import learn_shared
from galenb.gale.shared import SharedProblem
from galenb.threads import one_thread

# A floor lies below the true minimum, so an answer is nearer than it can be proved to be. It is reused if it is proved
# to be within this many times the model's `tol`.
LEEWAY = 4
# With small γ's, a subject's residual dwarfs all that their W can change, and any W would pass that test. So a reused
# answer must also be within this share of that smaller part.
CLOSE = 0.05


class Solved(NamedTuple):
    """One setting's answer."""

    vectors: np.ndarray  # (n, r)
    objective: float  # Eq. 4 over the same subjects


def path(model: GALE, train: Cohort, cohort: Cohort, settings: Sequence[Sequence[float]]) -> list[np.ndarray]:
    """GALE's vectors for each of many settings of γ, much sooner than by fitting each.

    Many settings share an answer, because a penalty is negligible or already exact, or because only the scale of the
    γ's differs. Before it solves for W0 or for a subject, the path tries to prove that an earlier answer is within
    four times the model's `tol` of the minimum. What is left starts from the W0's before it.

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
        One for each setting, in the order given. Settings with the same answer share one array.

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
    return [solved.vectors for solved in solve_path(model, train, cohort, settings)]


def solve_path(model: GALE, train: Cohort, cohort: Cohort, settings: Sequence[Sequence[float]]) -> list[Solved]:
    """The work of `path`, which also gives each setting's Eq. 4."""
    wanted = [_checked(setting) for setting in settings]
    model = clone(model)  # the caller's may be fitted, and must stay as it is
    with one_thread():
        learners = model.learn_scales(train)
        subjects = learners if cohort is train else model.subjects(cohort)
        problem = SharedProblem(learners, model.edges_, model.n_components, LEEWAY * model.tol)
        winners: Ledger[np.ndarray] = Ledger()

        W0s, served = {}, defaultdict(list)
        for gammas in sorted(set(wanted)):  # an answer puts a floor under heavier settings, so the lightest go first
            W0 = learn_shared(problem, learners, model.edges_, gammas, winners)
            W0s[id(W0)] = W0
            served[id(W0)].append(gammas)

        solved: dict[Gammas, Solved] = {}
        for key, W0 in W0s.items():
            answers = SubjectAnswers(model, subjects, W0)
            solved |= {gammas: answers(gammas) for gammas in sorted(served[key], key=_largest_gamma2_first)}
    return [solved[gammas] for gammas in wanted]


class SubjectAnswers:
    """Every subject's answers for one W0. Call it with a setting of γ to get its `Solved`."""

    def __init__(self, model: GALE, subjects: list[Subject], W0: np.ndarray) -> None:
        self.model = model
        self.subjects = subjects
        self.W0 = W0
        self.r = W0.shape[1]
        self.residuals = residuals(np.array([subject.x for subject in subjects]), W0)
        self.g1_of_W0 = block_norms(W0, model.edges_).sum()
        self.g1_steepness = g1_steepness(W0, model.edges_)
        self.ledger: Ledger[np.ndarray] = Ledger(len(subjects))
        self.arrays: dict[bytes, np.ndarray] = {}  # so that settings with the same answers share one array

    def __call__(self, gammas: Gammas) -> Solved:
        entries = self._proved(gammas)
        solvers = self._solvers(gammas)
        while UNKNOWN in entries:  # the last solver's answers are their own floor, so this ends
            self._solve(next(solvers), who=np.flatnonzero(entries == UNKNOWN))
            entries = self._proved(gammas)

        key = entries.tobytes()
        if key not in self.arrays:
            self.arrays[key] = np.array([self.ledger.answers[entry][i] for i, entry in enumerate(entries)])
        terms = sum(self.ledger.terms[entry][i] for i, entry in enumerate(entries))
        g1_left_out = self.g1_of_W0 + len(entries) * self.r
        objective = self.residuals.sum() + np.dot(terms, gammas) + gammas.sparsity * g1_left_out
        return Solved(self.arrays[key], float(objective))

    def _solvers(self, gammas: Gammas) -> Iterator[LocalSolver]:
        """The solver for this setting, after those for simpler settings whose answers may do, and will serve again."""
        build = partial(LocalSolver, self.W0, self.model.edges_, tol=self.model.tol, max_iter=self.model.max_iter)
        solver = build(gammas)
        yield solver.without_local_term()  # which has one answer for everyone
        if 0 < 2 * gammas.sparsity * self.g1_steepness < CLOSE * gammas.alignment:
            yield build(gammas._replace(sparsity=0.0))
        yield solver

    def _solve(self, solver: LocalSolver, who: np.ndarray) -> None:
        vectors = np.empty((len(self.subjects), self.r))
        terms = np.full((len(self.subjects), 3), np.nan)
        for i in who:
            solution = solver(self.subjects[i])
            vectors[i] = self.subjects[i].x @ solution.W
            terms[i] = solution.terms - [0, 0, self.r]
        self.ledger.add(np.array(solver.gammas), terms, vectors)

    def _proved(self, gammas: Gammas) -> np.ndarray:
        """For each subject, the ledger's first entry that is proved to be near enough to their minimum, or UNKNOWN."""
        weights = np.array(gammas)
        floor = self.ledger.floor(weights)

        # G1 is convex, so it falls no faster than its steepness as W leaves W0. At most, a light γ3 is then a discount
        # on γ2, and the answers for γ3 = 0 give a second floor.
        discounted = gammas.alignment - gammas.sparsity * self.g1_steepness
        if discounted > 0:
            without_g1 = self.ledger.floor(np.array([gammas.local, discounted, 0]))
            floor = np.maximum(floor, without_g1 + gammas.sparsity * (self.g1_of_W0 - self.r))

        whole_share = floor + self.residuals + gammas.sparsity * self.r  # all that a subject adds to Eq. 4
        slack = np.minimum(LEEWAY * self.model.tol * whole_share, CLOSE * floor)
        return self.ledger.first_below(weights, floor + slack)


def _largest_gamma2_first(gammas: Gammas) -> tuple[float, float, float]:
    """A floor can be scaled down but not up. So the largest γ2 goes first, and beside it the lightest other γ's."""
    return -gammas.alignment, gammas.sparsity, gammas.local


def _checked(setting: Sequence[float]) -> Gammas:
    if np.shape(setting) != (3,):
        raise ValueError(f"Each setting must be three numbers, (gamma1, gamma2, gamma3), not {setting!r}.")
    for name, value in zip(("gamma1", "gamma2", "gamma3"), setting, strict=True):
        require_weight(name, value)
    gamma1, gamma2, gamma3 = setting
    return Gammas(float(gamma1), float(gamma2), float(gamma3))
