"""GALE as a scikit-learn transformer: a Cohort in, one fixed-length vector per subject out."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from galenb.baseline import BaselineScaling
from galenb.cohort import Cohort, require_cohort
from galenb.estimators import require_choice, require_count, require_weight
from galenb.gale.local import LocalSolver, Solution
from galenb.gale.objective import Gammas, Subject, global_cost, heat_kernel, leading_axes, local_terms
from galenb.gale.paper import Algorithm3
from galenb.gale.proposals import learn_shared
from galenb.gale.shared import SharedProblem


class GALE(BaselineScaling):
    """Globally aligned longitudinal enrichment (Lu et al., 2020): y_i = W_iᵀ x_i at a minimum of Eq. 4.

    Parameters
    ----------
    n_components : r, the length of the vectors; at most the number of features.
    gamma1, gamma2, gamma3 : the weights of local consistency, of alignment with W0, and of sparsity by modality.
    similarity : "heat" for s_jk = exp(−‖x_j − x_k‖² / width_), or "uniform" for 1.
    standardize : whether to centre and scale each feature by the training baselines. A feature with a few
        extreme values is first held within limits, as `galenb.extremes` explains.
    solver : "proximal", or "paper" for the corrected Algorithm 3, which always runs `max_iter` sweeps.
    tol : a subject is done when their share of Eq. 4 has moved by less than this fraction over eight sweeps.
    max_iter : the most sweeps for any subject.

    Attributes
    ----------
    components_ : (r, d), W0 transposed.
    objective_ : Eq. 4 for the training cohort, at `components_` and `local_projections`.
    history_ : Eq. 4 by sweep with W0 fixed, as the solver tracks it; it ends at `objective_`.
    n_iter_ : the most sweeps that a training subject took.
    n_gaps_ : missing values in training. A gap at baseline takes the subject's earliest later value, or else the
        training mean. A gap at a follow-up gives no difference.
    """

    def __init__(
        self,
        n_components: int = 60,
        gamma1: float = 0.01,
        gamma2: float = 0.01,
        gamma3: float = 0.001,
        similarity: str = "heat",
        standardize: bool = True,
        solver: str = "proximal",
        tol: float = 2e-4,
        max_iter: int = 600,
    ) -> None:
        self.n_components = n_components
        self.gamma1 = gamma1
        self.gamma2 = gamma2
        self.gamma3 = gamma3
        self.similarity = similarity
        self.standardize = standardize
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, cohort: Cohort, y: object = None) -> "GALE":
        """Learn W0."""
        self.fit_transform(cohort)
        return self

    def fit_transform(self, cohort: Cohort, y: object = None) -> np.ndarray:
        """Learn W0, and return the (n, r) vectors that `transform` would."""
        self._check_parameters()
        with blas_threads(require_cohort(cohort).features.shape[1] * self.n_components) as each:
            subjects = self.learn_scales(cohort)
            X = np.array([subject.x for subject in subjects])
            if self.solver == "paper":
                admm = Algorithm3(subjects, self.edges_, self._gammas, leading_axes(X, self.n_components))
                self.mu_ = float(admm.mu)
                admm.run(self.max_iter)
                W0 = admm.best_W0
            else:
                problem = SharedProblem(subjects, self.edges_, self.n_components, each=each)
                W0 = learn_shared(problem, subjects, self.edges_, self._gammas)
            self.components_ = np.ascontiguousarray(W0.T)
            solved = self._solve(subjects, each, lambda W, x: x @ W)
            terms = np.sum([s.terms for s in solved], axis=0)
            self.objective_ = global_cost(X, W0, self.edges_, self._gammas) + float(terms @ self._gammas)
        self.n_iter_ = max(1, *(len(s.excess) - 1 for s in solved))
        self.history_ = self.objective_ + sum(np.pad(s.excess, (0, self.n_iter_ + 1 - len(s.excess))) for s in solved)
        return np.array([s.W for s in solved])

    def transform(self, cohort: Cohort) -> np.ndarray:
        """The (n, r) vectors. W0 stays fixed, and each subject's own problem is solved alone."""
        return self._apply(cohort, lambda W, x: x @ W)

    def local_projections(self, cohort: Cohort) -> np.ndarray:
        """Each subject's orthonormal W_i, (n, d, r)."""
        return self._apply(cohort, lambda W, x: W)

    def subjects(self, cohort: Cohort) -> list[Subject]:
        """The cohort as the solvers see it: matched by name, filled and scaled."""
        baselines, visits = self._read(cohort)
        return self._subjects(cohort, baselines, visits)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the vectors' entries: gale0, gale1 and so on."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # for its checks of the fit and the names
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{k}" for k in range(len(self.components_))], object)

    def _check_parameters(self) -> None:
        for name in ("n_components", "max_iter"):
            require_count(name, getattr(self, name))
        for name in ("gamma1", "gamma2", "gamma3", "tol"):
            require_weight(name, getattr(self, name))
        require_choice("similarity", self.similarity, ("heat", "uniform"))
        require_choice("standardize", self.standardize, (True, False))
        require_choice("solver", self.solver, ("proximal", "paper"))

    def _subjects(self, cohort: Cohort, baselines: np.ndarray, visits: np.ndarray) -> list[Subject]:
        X = self._fill(self._scale(baselines))
        histories = np.split(self._scale(visits), cohort.first[1:])
        return [Subject.of(x, rows[1:], self.edges_, self.width_) for x, rows in zip(X, histories, strict=True)]

    @property
    def _gammas(self) -> Gammas:
        return Gammas(float(self.gamma1), float(self.gamma2), float(self.gamma3))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def learn_scales(self, cohort: Cohort) -> list[Subject]:
        """The first part of `fit`: learn the filling, the scaling and the kernel's width, and return `subjects`."""
        values = require_cohort(cohort).features.to_numpy(float)
        if self.n_components > values.shape[1]:
            raise ValueError(f"n_components={self.n_components} is more than the cohort's {values.shape[1]} features.")
        self._learn_scaling(cohort, bool(self.standardize))
        self.edges_ = np.cumsum([0, *map(len, cohort.modalities.values())])
        self.n_gaps_ = int(np.isnan(values).sum())
        self.width_ = np.inf
        subjects = self.subjects(cohort)
        lengths = np.concatenate([subject.lengths for subject in subjects])
        if self.similarity == "heat" and len(lengths):
            self.width_ = float(np.mean(lengths**2))
        return [replace(subject, similarities=heat_kernel(subject.lengths**2, self.width_)) for subject in subjects]

    def _apply(self, cohort: Cohort, keep: Callable) -> np.ndarray:
        check_is_fitted(self)
        baselines, visits = self._read(cohort)
        self._require_same_units(cohort, baselines)
        with blas_threads(self.components_.size) as each:
            solved = self._solve(self._subjects(cohort, baselines, visits), each, keep)
        return np.array([solution.W for solution in solved])

    def _solve(self, subjects: Sequence[Subject], each: Callable, keep: Callable) -> list[Solution]:
        """Each subject's solution, with `keep(W_i, x_i)` in place of W_i, so that memory need not hold them all."""
        W0 = np.ascontiguousarray(self.components_.T)
        solver: Any = (
            self._paper_solver(subjects, W0)
            if self.solver == "paper"
            else LocalSolver(W0, self.edges_, self._gammas, self.tol, self.max_iter)
        )

        def solve(subject: Subject) -> Solution:
            solution = solver(subject)
            return solution._replace(W=keep(solution.W, subject.x))

        solved = list(each(solve, subjects))
        if late := sum(not solution.converged for solution in solved):
            message = f"{late} of {len(solved)} subjects had not settled after max_iter={self.max_iter} sweeps."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return solved

    def _paper_solver(self, subjects: Sequence[Subject], W0: np.ndarray) -> Callable[[Subject], Solution]:
        """Algorithm 3 with W0 held, on subjects of one shape at a time, so that none is padded to fit another."""
        solved = {}
        for shape in {subject.C.shape for subject in subjects}:
            alike = [subject for subject in subjects if subject.C.shape == shape]
            admm = Algorithm3(alike, self.edges_, self._gammas, W0, self.mu_)
            admm.run(self.max_iter, hold_W0=True)
            for subject, W, low in zip(alike, admm.best_W, admm.lowest.T, strict=True):
                settled = np.ptp(low[-9:]) <= self.tol * (low[-1] + np.linalg.norm(subject.x))
                solved[id(subject)] = Solution(W, local_terms(subject, W, W0, self.edges_), low - low[-1], settled)
        return lambda subject: solved[id(subject)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(size: int = 0) -> Iterator[Callable]:
    """Hold BLAS to one thread, and give a `map` that spends the others, if a W of `size` numbers is worth them.

    The result is then the same for any number of threads.
    """
    allowed = max((library["num_threads"] for library in _blas().info()), default=1)  # some packages bring a serial one
    with _blas().limit(limits=1), ThreadPoolExecutor(allowed) as pool:
        yield pool.map if allowed > 1 and size > 4000 else map
