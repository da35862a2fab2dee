"""The statistician's usual forecast: a straight line for each subject, drawn towards the cohort's."""

from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd

from galenb.cohort import Cohort
from galenb.experiments.summaries import summary
from galenb.history import common_levels, covariates, moments
from galenb.threads import l_bfgs

N_COMPONENTS = (0, 3, 8)  # of the baseline markers, to try as fixed effects
SUBJECTS_PER_EFFECT = 3  # a model with more effects than this allows is not tried
JITTER = 1e-8  # keeps effects that repeat each other solvable
START = (1, 0, 0.2)  # for the search: levels that differ as much as the noise, and slopes a fifth as much
BOUNDS = [(-100, 100)] * 3  # they keep the search finite where a score has next to no noise


class Fit(NamedTuple):
    """One mixed model's estimates."""

    beta: np.ndarray  # the fixed effects
    G: np.ndarray  # (2, 2): the covariance of a subject's own level and slope, over the noise's variance
    deviance: float


class MixedModel(BaseEstimator):
    """A random intercept and slope for `score`, fitted to every training visit.

    The fixed effects are time, the covariates and principal components of the baseline markers. Akaike's criterion
    picks how many components, and whether these effects change with time.
    """

    def __init__(self, score: str = "MMSE") -> None:
        self.score = score

    def fit(self, cohort: Cohort) -> "MixedModel":
        self.levels_ = common_levels(cohort)
        self.markers_ = summary("first")
        markers = self.markers_.fit_transform(cohort).to_numpy()
        self.axes_ = np.empty((0, 0))  # for a cohort with no markers
        if markers.size:
            _, _, self.axes_ = randomized_svd(markers, max(N_COMPONENTS), random_state=0)
        self.mean_, self.scale_ = moments(self._baseline(cohort))
        baseline = self._standardised(cohort)[cohort.owner]

        fits: dict[tuple[int, bool], Fit] = {}
        for shape in product(N_COMPONENTS, (False, True)):
            X = self._design(baseline, cohort.time, *shape)
            if not fits or SUBJECTS_PER_EFFECT * X.shape[1] < len(cohort):
                fits[shape] = maximum_likelihood(X, cohort.score(self.score), cohort)
        self.shape_ = min(fits, key=lambda shape: fits[shape].deviance + 2 * len(fits[shape].beta))
        self.beta_, self.G_, _ = fits[self.shape_]
        return self

    def predict(self, history: Cohort, horizon: np.ndarray) -> np.ndarray:
        baseline = self._standardised(history)
        expected = self._design(baseline[history.owner], history.time, *self.shape_) @ self.beta_
        ZZ, Zr = _sums_by_subject((history.score(self.score) - expected)[:, None], history)
        level, slope = np.linalg.solve(np.eye(2) + self.G_ @ ZZ, self.G_ @ Zr)[..., 0].T
        then = history.time[history.last] + horizon
        return self._design(baseline, then, *self.shape_) @ self.beta_ + level + slope * then

    def _baseline(self, cohort: Cohort) -> np.ndarray:
        components = self.markers_.transform(cohort).to_numpy() @ self.axes_.T
        return np.hstack([covariates(cohort, self.levels_).to_numpy()[cohort.first], components])

    def _standardised(self, cohort: Cohort) -> np.ndarray:
        return np.nan_to_num((self._baseline(cohort) - self.mean_) / self.scale_)

    def _design(self, baseline: np.ndarray, time: np.ndarray, n_components: int, changing: bool) -> np.ndarray:
        n_covariates = baseline.shape[1] - len(self.axes_)
        on_level = np.column_stack([np.ones(len(time)), baseline[:, : n_covariates + n_components]])
        on_slope = on_level if changing else on_level[:, :1]
        return np.hstack([on_level, on_slope * time[:, None]])


def maximum_likelihood(X: np.ndarray, y: np.ndarray, cohort: Cohort) -> Fit:
    """Fit y = Xβ + (a subject's own level and slope) + noise, with a row of X and y for each visit.

    Given G = LLᵀ, the best β and the noise have a closed form. So only the three entries of L are searched for.
    """
    both = np.column_stack([X, y])
    seen = both[~np.isnan(y)]
    gram = seen.T @ seen
    ZZ, Z_both = _sums_by_subject(both, cohort)

    def given(entries: np.ndarray) -> Fit:
        L = np.array([[entries[0], 0], [entries[1], entries[2]]])
        root = np.linalg.cholesky(np.eye(2) + L.T @ ZZ @ L)
        shrunk = (np.linalg.inv(root) @ L.T @ Z_both).reshape(-1, both.shape[1])
        A = gram - shrunk.T @ shrunk  # [X y]ᵀ V⁻¹ [X y], by Woodbury's identity
        beta = np.linalg.solve(A[:-1, :-1] + JITTER * np.eye(X.shape[1]), A[:-1, -1])
        misfit = max(A[-1, -1] - A[-1, :-1] @ beta, JITTER)
        log_determinant = 2 * np.log(root.diagonal(axis1=1, axis2=2)).sum()
        return Fit(beta, L @ L.T, len(seen) * np.log(misfit) + log_determinant)

    best = l_bfgs(lambda entries: given(entries).deviance, START, bounds=BOUNDS)
    return given(best.x)


def _sums_by_subject(columns: np.ndarray, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's ZᵀZ and Zᵀ·columns over their complete rows, where Z = [1, time]."""
    complete = ~np.isnan(columns).any(axis=1, keepdims=True)
    Z = np.column_stack([np.ones(len(columns)), cohort.time]) * complete
    products = Z[:, :, None] * np.hstack([Z, np.nan_to_num(columns)])[:, None]
    sums = np.add.reduceat(products, cohort.first)
    return sums[..., :2], sums[..., 2:]
