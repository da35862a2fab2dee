"""Choosing among representations inside the training fold, by the leave-one-out error of ridge regression."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from galenb.baseline import Baseline
from galenb.cohort import Cohort
from galenb.estimators import CohortTransformer, subject_matrix
from galenb.experiments.regressors import RIDGE_PENALTIES, Rescale
from galenb.gale.estimator import GALE
from galenb.history import moments

# What GALE does depends on how its γ's compare with each other, so there is one (γ1, γ2, γ3) for each behaviour.
GAMMAS = (
    (0.001, 1.0, 0.001),  # every W_i stays at W0, which is near PCA's
    (0.001, 1.0, 0.1),  # the same, with each column of W0 sent into one modality
    (1.0, 100.0, 0.001),  # every W_i stays at W0, which itself turns away from the subjects' changes
    (0.1, 0.1, 0.1),  # all three terms pull alike
    (0.01, 0.01, 0.001),  # the default: each W_i turns a little away from its subject's changes
    (1.0, 0.01, 0.001),  # each W_i turns wholly away from them
)
ROUGH: dict[str, Any] = {"tol": 1e-3, "max_iter": 3000}  # a closer minimum would hardly move a regression
PERCENT_DIGITS = 6  # errors, in percent, that agree this far are tied, and the earlier candidate stands


class BestOf(CohortTransformer):
    """Of several transformers of Cohorts, by name, the one whose vectors predict the training scores best.

    Parameters
    ----------
    candidates : dict of str to transformer
        Unfitted transformers of Cohorts, such as those of `gale_grid`.

    Attributes
    ----------
    errors_ : dict of str to float
        Each candidate's leave-one-out RMSE under ridge regression, in percent of the scores' spread.
    chosen_ : str
        The name of the candidate with the least error.
    model_ : transformer
        That candidate, fitted.

    Examples
    --------
    >>> import galenb
    >>> cohort = galenb.load("oasis2")
    >>> best = BestOf(gale_grid(ranks=[1, 2], gammas=[(0.01, 0.01, 0.001)]))
    >>> best.fit_transform(cohort, cohort.score("MMSE")[cohort.last]).shape
    (150, 2)
    >>> best.chosen_
    'r = 2, γ = (0.01, 0.01, 0.001)'
    """

    def __init__(self, candidates: Mapping[str, Any]) -> None:
        self.candidates = candidates

    def fit(self, cohort: Cohort, y: np.ndarray) -> "BestOf":
        """Fit every candidate, and keep the best.

        Parameters
        ----------
        cohort : Cohort
            The training subjects.
        y : array-like of shape (n_subjects,) or (n_subjects, n_scores)
            The scores to predict, with NaN at gaps.

        Returns
        -------
        self : BestOf
            The fitted transformer.
        """
        self.fit_transform(cohort, y)
        return self

    def fit_transform(self, cohort: Cohort, y: np.ndarray) -> np.ndarray:
        """Fit, and give the best candidate's vectors of the training subjects.

        Parameters
        ----------
        cohort, y
            As for `fit`.

        Returns
        -------
        vectors : ndarray of shape (n_subjects, n_components)
            Row i belongs to `cohort.subjects[i]`.
        """
        Y = np.reshape(y, (len(cohort), -1))
        models = {name: clone(candidate) for name, candidate in self.candidates.items()}
        vectors = {name: subject_matrix(model.fit_transform(cohort, y), cohort) for name, model in models.items()}
        self.errors_ = {name: ridge_fit(X, Y)[0] for name, X in vectors.items()}
        self.chosen_ = min(models, key=lambda name: round(self.errors_[name], PERCENT_DIGITS))
        self.model_ = models[self.chosen_]
        return vectors[self.chosen_]

    def transform(self, cohort: Cohort) -> np.ndarray:
        """Give the best candidate's vectors.

        Parameters
        ----------
        cohort : Cohort
            Subjects with the features of training.

        Returns
        -------
        vectors : ndarray of shape (n_subjects, n_components)
            Row i belongs to `cohort.subjects[i]`.
        """
        return subject_matrix(self.model_.transform(cohort), cohort)


def gale_grid(ranks: Sequence[int], gammas: Sequence[Sequence[float]] = GAMMAS) -> dict[str, GALE]:
    """Make candidates for `BestOf`: GALE at each length and each setting of the γ's.

    Parameters
    ----------
    ranks : sequence of int
        The lengths r to try.
    gammas : sequence of (float, float, float), default=GAMMAS
        The settings (γ1, γ2, γ3) to try. The default has one for each of six ways in which GALE can behave.

    Returns
    -------
    candidates : dict of str to GALE
        Unfitted, and named after their settings.

    Examples
    --------
    >>> list(gale_grid([4, 16], [(1, 0.1, 0.1)]))
    ['r = 4, γ = (1, 0.1, 0.1)', 'r = 16, γ = (1, 0.1, 0.1)']
    """
    return {f"r = {r}, γ = ({a:g}, {b:g}, {c:g})": GALE(r, a, b, c, **ROUGH) for r, (a, b, c) in product(ranks, gammas)}


def pca_grid(ranks: Sequence[int]) -> dict[str, Any]:
    """Candidates for `BestOf`: PCA of the baselines at each length."""
    return {f"r = {r}": make_pipeline(Baseline(), PCA(r, svd_solver="full")) for r in ranks}


def ridge_fit(X: np.ndarray, Y: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Tune a ridge regression for each score in Y, which may have gaps. Returns its error, slopes and intercepts.

    The error is the mean over scores of the leave-one-out RMSE, as a percentage of the score's spread. The scores of
    new rows are predicted by `new @ slopes + intercepts`.
    """
    rescale = Rescale()
    rescaled = rescale.fit_transform(X)
    errors, intercepts = np.empty((2, Y.shape[1]))
    slopes = np.empty((X.shape[1], Y.shape[1]))
    patterns, pattern_of = np.unique(~np.isnan(Y.T), axis=0, return_inverse=True)
    for k, known in enumerate(patterns):  # scores with the same gaps share one decomposition
        scores = pattern_of == k
        model = RidgeCV(RIDGE_PENALTIES, alpha_per_target=True).fit(rescaled[known], Y[known][:, scores])
        errors[scores] = np.sqrt(-model.best_score_)
        slopes.T[scores] = model.coef_ / rescale.scale_
        intercepts[scores] = model.intercept_
    _, spread = moments(Y)
    return float(100 * np.mean(errors / spread)), slopes, intercepts - rescale.mean_ @ slopes
