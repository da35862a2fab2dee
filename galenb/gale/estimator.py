"""GALE as a scikit-learn transformer: a Cohort in, one fixed-length vector per subject out."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from galenb.baseline import BaselineScaling
from galenb.cohort import Cohort, require_markers
from galenb.estimators import NumberedOutputs, require_choice, require_count, require_weight
from galenb.gale.local import LocalSolver, Solution
from galenb.gale.objective import TINY, Gammas, Subject, global_cost, heat_kernel, leading_axes, local_terms
from galenb.gale.pairs import require_within_limits
from galenb.gale.paper import Algorithm3
from galenb.gale.proposals import learn_shared
from galenb.gale.shared import SharedProblem
from galenb.threads import shared_out

WORTH_THREADS = 4000  # numbers in W, up to which threads cost more than they save; chosen by trial on the benchmarks


class GALE(NumberedOutputs, BaselineScaling):
    """Globally aligned longitudinal enrichment: one vector for each subject, from any number of visits.

    GALE learns one orthonormal projection W0 for the cohort, and one W_i for each subject, at a minimum of the paper's
    Eq. 4. Each W_i stays near W0, but turns away from the directions in which that subject's follow-ups differ. The
    subject's vector is their projected baseline, y_i = W_iᵀ x_i.

    Parameters
    ----------
    n_components : int, default=60
        r, the length of the vectors. It is at most the number of features.
    gamma1 : float, default=0.01
        The weight of local consistency, which turns W_i away from the subject's changes.
    gamma2 : float, default=0.01
        The weight of alignment, which holds W_i near W0.
    gamma3 : float, default=0.001
        The weight of sparsity, which sends each column into one modality.
    similarity : {"heat", "uniform"} or callable, default="heat"
        The weight s_jk of each pair of a subject's follow-ups. "heat" is exp(−‖x_j − x_k‖² / `width_`), and "uniform"
        is 1. A function is given one subject's squared distances ‖x_j − x_k‖² in the scaled features, of shape
        (n_pairs,), and returns as many finite numbers of at least 0. A model with a function cannot be saved.
    standardize : bool, default=True
        Whether to limit, centre and scale each feature by the training baselines, as `Baseline` does.
    solver : {"proximal", "paper"}, default="proximal"
        "paper" is the corrected Algorithm 3. It always runs `max_iter` sweeps, and suits small problems.
    tol : float, default=2e-4
        A subject is done when their part of Eq. 4 has moved by less than this share over eight sweeps.
    max_iter : int, default=600
        The most sweeps for any subject.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        W0, transposed.
    objective_ : float
        Eq. 4 for the training cohort, at `components_` and `local_projections`.
    history_ : ndarray of shape (n_iter_ + 1,)
        Eq. 4 by sweep with W0 fixed, as the solver tracks it. It ends at `objective_`.
    n_iter_ : int
        The most sweeps that a training subject took.
    n_gaps_ : int
        Missing values in training. A gap at baseline takes the subject's earliest later value, or else the training
        mean. A gap at a follow-up gives no difference.
    width_ : float
        With "heat", the mean squared distance between a training subject's follow-ups. Otherwise it is infinite.
    edges_ : ndarray of shape (n_modalities + 1,)
        The feature at which each modality starts, and then the number of features.
    mu_ : float
        The first penalty μ of Algorithm 3. Only the "paper" solver sets it.
    mean_, scale_, fill_, limits_, sizes_, feature_names_in_, n_features_in_, n_subjects_
        As in `Baseline`. Without `standardize`, `mean_` is 0, nothing is limited, and a finite `scale_` is 1.

    References
    ----------
    Lu, Elbeleidy, Baker and Wang, "Learning Multi-Modal Biomarker Representations via Globally Aligned Longitudinal
    Enrichments", AAAI 2020.

    Examples
    --------
    >>> import galenb
    >>> cohort = galenb.load("simulated", n_subjects=20, n_snps=6)
    >>> gale = galenb.GALE(n_components=3).fit(cohort[:15])
    >>> gale.transform(cohort[15:]).shape
    (5, 3)

    Any function of the squared distances may weigh the pairs of follow-ups.

    >>> gale = galenb.GALE(n_components=3, similarity=lambda d2: 1 / (1 + d2))
    >>> gale.fit_transform(cohort).shape
    (20, 3)
    """

    def __init__(
        self,
        n_components: int = 60,
        gamma1: float = 0.01,
        gamma2: float = 0.01,
        gamma3: float = 0.001,
        similarity: str | Callable[[np.ndarray], np.ndarray] = "heat",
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
        """Learn W0.

        Parameters
        ----------
        cohort : Cohort
            The training subjects.
        y : None
            Ignored. It is here so that a Pipeline can pass it.

        Returns
        -------
        self : GALE
        """
        self.fit_transform(cohort)
        return self

    def fit_transform(self, cohort: Cohort, y: object = None) -> np.ndarray:
        """Learn W0, and return the vectors that `transform` would, without solving the subjects again.

        Parameters
        ----------
        cohort : Cohort
            The training subjects.
        y : None
            Ignored. It is here so that a Pipeline can pass it.

        Returns
        -------
        vectors : ndarray of shape (n_subjects, n_components)
            Row i belongs to ``cohort.subjects[i]``.
        """
        self._check(cohort)
        with shared_out(cohort.features.shape[1] * self.n_components > WORTH_THREADS) as each:
            subjects = self.learn_scales(cohort)
            X = np.array([subject.x for subject in subjects])
            W0 = self._learn_W0(subjects, X, each)
            self.components_ = np.ascontiguousarray(W0.T)
            vectors, solutions = self._solve(subjects, each, as_vectors=True)
            terms = np.sum([solution.terms for solution in solutions], axis=0)
            self.objective_ = global_cost(X, W0, self.edges_, self._gammas) + float(terms @ self._gammas)

        # The subjects stop at different sweeps. One who has stopped adds no more excess.
        most_sweeps = max(len(solution.excess) - 1 for solution in solutions)
        self.n_iter_ = max(1, most_sweeps)
        excess = np.zeros(self.n_iter_ + 1)
        for solution in solutions:
            excess[: len(solution.excess)] += solution.excess
        self.history_ = self.objective_ + excess
        return vectors

    def transform(self, cohort: Cohort) -> np.ndarray:
        """Each subject's vector, y_i = W_iᵀ x_i. W0 stays fixed, and each subject's own problem is solved alone.

        Parameters
        ----------
        cohort : Cohort
            Any subjects. Their features are matched to those of training by name, and must be in the same units.

        Returns
        -------
        vectors : ndarray of shape (n_subjects, n_components)
            Row i belongs to ``cohort.subjects[i]``.
        """
        return self._apply(cohort, as_vectors=True)

    def local_projections(self, cohort: Cohort) -> np.ndarray:
        """Each subject's orthonormal W_i. The model does not store them, so they are solved afresh.

        Parameters
        ----------
        cohort : Cohort
            Any subjects, as for `transform`.

        Returns
        -------
        W : ndarray of shape (n_subjects, n_features, n_components)
        """
        return self._apply(cohort, as_vectors=False)

    def learn_scales(self, cohort: Cohort) -> list[Subject]:
        """The first part of `fit`: learn the filling, the scaling and the heat kernel's width, but not W0.

        Parameters
        ----------
        cohort : Cohort
            The training subjects.

        Returns
        -------
        subjects : list of Subject
            What ``subjects(cohort)`` would now return.
        """
        self._check(cohort)
        self._learn_scaling(cohort, bool(self.standardize))
        sizes = [len(columns) for columns in cohort.modalities.values()]
        self.edges_ = np.cumsum([0, *sizes])
        baselines, visits = self._read(cohort)
        self.n_gaps_ = int(np.isnan(visits).sum())

        subjects = self._unweighted_subjects(cohort, baselines, visits)
        lengths = np.concatenate([subject.lengths for subject in subjects])
        self.width_ = np.inf  # at which the heat kernel is 1 for every pair
        if self.similarity == "heat" and len(lengths) > 0:
            self.width_ = float(np.mean(lengths**2))
        return self._with_similarities(subjects)

    def subjects(self, cohort: Cohort) -> list[Subject]:
        """The cohort as the solvers see it: matched by name, filled and scaled. Call `fit` or `learn_scales` first.

        Parameters
        ----------
        cohort : Cohort
            Any subjects.

        Returns
        -------
        subjects : list of Subject
            For each, the baseline x_i, the differences between follow-ups and their s_jk.
        """
        baselines, visits = self._read(cohort)
        return self._with_similarities(self._unweighted_subjects(cohort, baselines, visits))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")  # `learn_scales` sets other attributes, and is not yet a fit

    @property
    def _gammas(self) -> Gammas:
        return Gammas(float(self.gamma1), float(self.gamma2), float(self.gamma3))

    def _check(self, cohort: Cohort) -> None:
        """Refuse parameters that make no sense, alone or for this cohort."""
        for name in ("n_components", "max_iter"):
            require_count(name, getattr(self, name))
        for name in ("gamma1", "gamma2", "gamma3", "tol"):
            require_weight(name, getattr(self, name))
        if not callable(self.similarity):
            require_choice("similarity, unless it is a function,", self.similarity, ("heat", "uniform"))
        require_choice("standardize", self.standardize, (True, False))
        require_choice("solver", self.solver, ("proximal", "paper"))
        d = require_markers(cohort, "GALE").features.shape[1]
        if self.n_components > d:
            raise ValueError(f"n_components={self.n_components} is more than the cohort's {d} features.")

    def _unweighted_subjects(self, cohort: Cohort, baselines: np.ndarray, visits: np.ndarray) -> list[Subject]:
        """The subjects with every s_jk at 1, from the arrays that `_read` gave."""
        X = self._fill(self._scale(baselines))
        histories = np.split(self._scale(visits), cohort.first[1:])
        follow_ups = [history[1:] for history in histories]
        require_within_limits(follow_ups)
        return [Subject.of(x, visits, self.edges_) for x, visits in zip(X, follow_ups, strict=True)]

    def _with_similarities(self, subjects: Sequence[Subject]) -> list[Subject]:
        """The subjects with their s_jk. A function sees one subject at a time, so that none can affect another."""
        return [replace(subject, similarities=self._similarities(subject.lengths**2)) for subject in subjects]

    def _similarities(self, squared_distances: np.ndarray) -> np.ndarray:
        if callable(self.similarity):
            return _checked_similarities(self.similarity, squared_distances)
        return heat_kernel(squared_distances, self.width_)

    def _learn_W0(self, subjects: Sequence[Subject], X: np.ndarray, each: Callable) -> np.ndarray:
        if self.solver == "paper":
            pca = leading_axes(X, self.n_components)
            admm = Algorithm3(subjects, self.edges_, self._gammas, pca)
            self.mu_ = float(admm.mu)
            admm.run(self.max_iter)
            return admm.best_W0
        problem = SharedProblem(subjects, self.edges_, self.n_components, each=each)
        return learn_shared(problem, subjects, self.edges_, self._gammas)

    def _apply(self, cohort: Cohort, as_vectors: bool) -> np.ndarray:
        """Solve new subjects, and return each one's vector, or else their W_i."""
        check_is_fitted(self)
        baselines, visits = self._read(cohort)
        self._require_same_units(cohort, baselines)
        with shared_out(self.components_.size > WORTH_THREADS) as each:
            subjects = self._with_similarities(self._unweighted_subjects(cohort, baselines, visits))
            kept, _ = self._solve(subjects, each, as_vectors)
        return kept

    def _solve(
        self, subjects: Sequence[Subject], each: Callable, as_vectors: bool
    ) -> tuple[np.ndarray, list[Solution]]:
        """With W0 held: every subject's vector, or else their W_i; and their solutions.

        All the W_i together may not fit in memory, so `as_vectors` replaces each solution's W at once by its vector.
        """
        W0 = np.ascontiguousarray(self.components_.T)
        if self.solver == "paper":
            solver = self._paper_solver(subjects, W0)
        else:
            solver = LocalSolver(W0, self.edges_, self._gammas, self.tol, self.max_iter)

        def solve(subject: Subject) -> Solution:
            solution = solver(subject)
            return solution._replace(W=subject.x @ solution.W) if as_vectors else solution

        solutions = list(each(solve, subjects))
        unsettled = sum(not solution.converged for solution in solutions)
        if unsettled:
            message = f"{unsettled} of {len(solutions)} subjects had not settled after max_iter={self.max_iter} sweeps."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return np.array([solution.W for solution in solutions]), solutions

    def _paper_solver(self, subjects: Sequence[Subject], W0: np.ndarray) -> Callable[[Subject], Solution]:
        """Run Algorithm 3 with W0 held, and return a function that looks up each of these subjects' solutions.

        It runs on subjects of one shape at a time. Padding one to fit another could change their last digits.
        """
        from galenb.gale.kernel import WINDOW  # numba is slow to import

        solutions = {}
        for shape in {subject.C.shape for subject in subjects}:
            alike = [subject for subject in subjects if subject.C.shape == shape]
            admm = Algorithm3(alike, self.edges_, self._gammas, W0, self.mu_)
            admm.run(self.max_iter, hold_W0=True)
            for subject, W, lowest in zip(alike, admm.best_W, admm.lowest.T, strict=True):
                recent_gain = np.ptp(lowest[-(WINDOW + 1) :])
                settled = recent_gain <= self.tol * (lowest[-1] + np.linalg.norm(subject.x))
                terms = local_terms(subject, W, W0, self.edges_)
                solutions[id(subject)] = Solution(W, terms, excess=lowest - lowest[-1], converged=settled)
        return lambda subject: solutions[id(subject)]


def _checked_similarities(function: Callable, squared_distances: np.ndarray) -> np.ndarray:
    """The s_jk that the user's function gives for one subject's pairs. It is not called for a subject with none."""
    if len(squared_distances) == 0:
        return np.empty(0)
    similarities = np.asarray(function(squared_distances))
    if similarities.shape != squared_distances.shape:
        raise ValueError(
            "similarity must return one number for each squared distance. It was given an array of shape "
            f"{squared_distances.shape}, and returned one of shape {similarities.shape}."
        )
    if similarities.dtype.kind not in "biuf":  # booleans, integers or floats
        raise ValueError(f"similarity must return real numbers, not values of type {similarities.dtype}.")
    if not np.isfinite(similarities).all():
        raise ValueError("similarity must return finite numbers, but it returned NaN or infinity.")
    if (similarities < 0).any():
        raise ValueError(f"similarity must not return negative numbers, but it returned {similarities.min():.3g}.")
    similarities = similarities.astype(float)
    similarities[similarities < TINY] = 0  # exp(−d2) can get this small, and dividing by it would overflow
    return similarities
