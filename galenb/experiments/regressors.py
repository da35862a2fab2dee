"""Regressors that tune themselves inside their training rows, in the same way whatever the vectors are.

An inner fold is every third row, so that a table which is sorted by stage still gives alike folds.
"""

import warnings

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, lasso_path
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR
from sklearn.utils.validation import validate_data

from galenb.experiments.folds import deal

RIDGE_PENALTIES = np.logspace(-1, 6, 15)  # for rescaled vectors: from hardly any shrinkage to the bare mean
RANKING_TOLERANCE = 1e-2  # the lasso's inner fits need only put the penalties in order
FINAL_TOLERANCE = 1e-3


class Rescale(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Centre the vectors, and divide them by one number, so that their columns have a mean variance of 1.

    Scaling each column apart would blow up a projection's weakest, noisiest axes.
    """

    def fit(self, X: np.ndarray, y: object = None) -> "Rescale":
        X = validate_data(self, X)
        self.mean_ = X.mean(axis=0)
        self.scale_ = np.sqrt(X.var(axis=0).mean()) or 1.0
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (validate_data(self, X, reset=False) - self.mean_) / self.scale_


class TunedLasso(RegressorMixin, BaseEstimator):
    """The lasso on centred vectors, with the penalty of least error in three inner folds.

    It tries `n_penalties`, from the one at which every coefficient is zero down to the share `weakest` of that.
    """

    def __init__(self, n_penalties: int = 8, weakest: float = 0.03) -> None:
        self.n_penalties = n_penalties
        self.weakest = weakest

    def fit(self, X: np.ndarray, y: np.ndarray) -> "TunedLasso":
        X, y = validate_data(self, X, y)
        z = y - y.mean()
        strongest = max(np.abs(z @ X).max() / len(z), np.finfo(float).eps)
        penalties = strongest * np.geomspace(1, self.weakest, self.n_penalties)
        errors = np.zeros(len(penalties))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for check in deal(np.arange(len(z))):
                _, coefficients, _ = lasso_path(X[~check], z[~check], alphas=penalties, tol=RANKING_TOLERANCE)
                errors += np.sum((X[check] @ coefficients - z[check, None]) ** 2, axis=0)
        self.lasso_ = Lasso(penalties[errors.argmin()], tol=FINAL_TOLERANCE, max_iter=100_000).fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.lasso_.predict(validate_data(self, X, reset=False))


class TunedSVR(RegressorMixin, BaseEstimator):
    """Support vector regression on the standardised score, with the best of `costs` in three inner folds.

    The Gaussian kernel suits rescaled vectors. It is computed once for all the fits, which a grid search would not do.
    """

    def __init__(self, costs: tuple[float, ...] = (0.1, 0.5, 2.5)) -> None:
        self.costs = costs

    def fit(self, X: np.ndarray, y: np.ndarray) -> "TunedSVR":
        self.X_, y = validate_data(self, X, y)
        self.mean_, self.scale_ = y.mean(), y.std() or 1.0
        z = (y - self.mean_) / self.scale_
        kernel = rbf_kernel(self.X_)

        def inner_error(cost: float) -> float:
            error = 0.0
            for check in deal(np.arange(len(z))):
                model = SVR(kernel="precomputed", C=cost).fit(kernel[np.ix_(~check, ~check)], z[~check])
                error += np.sum((model.predict(kernel[np.ix_(check, ~check)]) - z[check]) ** 2)
            return error

        with config_context(skip_parameter_validation=True, assume_finite=True):  # checking would take longer
            best = min(self.costs, key=inner_error)
        self.svr_ = SVR(kernel="precomputed", C=best).fit(kernel, z)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        kernel = rbf_kernel(validate_data(self, X, reset=False), self.X_)
        return self.mean_ + self.scale_ * self.svr_.predict(kernel)
