"""Table 1's regressors. Each is tuned inside its training rows, in the same way for every representation."""

import warnings

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, RidgeCV, lasso_path
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

REGRESSORS = ("ridge", "lasso", "SVR", "CNN")
RIDGE_PENALTIES = np.logspace(-1, 6, 15)
LASSO_SHARES = np.geomspace(1, 0.03, 8)  # of the penalty at which every coefficient is zero
SVR_COSTS = (0.1, 0.5, 2.5)
INNER_FOLDS = 3


def predict(regressor: str, X: np.ndarray, Y: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Every score of the `test` rows, learned from the other rows. Y is (n, scores), with NaN for a gap."""
    X, known = rescaled(X, ~test), ~np.isnan(Y) & ~test[:, None]
    if regressor == "CNN":
        from galenb.experiments.cnn import CNNRegressor  # JAX is an extra

        return CNNRegressor().fit(X[~test], Y[~test]).predict(X[test])
    if regressor == "SVR":
        X = rbf_kernel(X, gamma=1 / X.shape[1])
    fit = {"ridge": _ridge, "lasso": _lasso, "SVR": _svr}[regressor]
    columns = []
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for y, rows in zip(Y.T, known.T, strict=True):
            mean, scale = y[rows].mean(), y[rows].std() or 1.0
            columns.append(mean + scale * fit(X, (y - mean) / scale, np.flatnonzero(rows), np.flatnonzero(test)))
    return np.column_stack(columns)


def rescaled(X: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Centred, and divided by one number. Scaling each column would blow up a projection's weakest, noisiest axes."""
    return (X - X[train].mean(axis=0)) / (np.sqrt(X[train].var(axis=0).mean()) or 1)


def ridge(X: np.ndarray, y: np.ndarray) -> RidgeCV:
    """Ridge regression with the penalty of least leave-one-out error."""
    return RidgeCV(RIDGE_PENALTIES, alpha_per_target=y.ndim > 1).fit(X, y)


def _ridge(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return ridge(X[train], y[train]).predict(X[test])


def _inner(train: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.delete(train, np.s_[k::INNER_FOLDS]), train[k::INNER_FOLDS]) for k in range(INNER_FOLDS)]


def _lasso(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    alphas = LASSO_SHARES * max(np.abs(y[train] @ X[train]).max() / len(train), 1e-12)
    errors = np.zeros(len(alphas))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # only to rank the penalties
        for a, b in _inner(train):
            coefficients = lasso_path(X[a], y[a], alphas=alphas, tol=1e-2)[1]
            errors += ((X[b] @ coefficients - y[b, None]) ** 2).sum(axis=0)
    return Lasso(alphas[errors.argmin()], tol=1e-3, max_iter=100_000).fit(X[train], y[train]).predict(X[test])


def _svr(K: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    def fitted(cost: float, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return SVR(kernel="precomputed", C=cost).fit(K[np.ix_(a, a)], y[a]).predict(K[np.ix_(b, a)])

    best = min(SVR_COSTS, key=lambda cost: sum(((fitted(cost, a, b) - y[b]) ** 2).sum() for a, b in _inner(train)))
    return fitted(best, train, test)
