"""A ridge regression that corrects a first guess, and learns its own penalties on the way. Arrays only.

A score has limits, and a straight line ignores them: a healthy subject at 30 of 30 cannot rise. So a fit can be *bent*,
to level off at the limits. Its `bend` is the number of standard deviations over which it does so, and 0 is straight.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.special import expit

from galenb.threads import one_thread

# All but the intercept's variance were chosen by trial.
EXPLAINED = 0.8  # a priori, the share of the first guess's squared error that all the columns together explain
PRIOR_COUNT = 3  # that belief counts as much as this many coefficients of each block
INTERCEPT_VARIANCE = 1e4  # a priori; so large that the intercept starts with next to no penalty
N_STEPS = 4

TINY_ERROR = 1e-6  # added to a variance, so that a perfect fit divides nothing by 0


class Design(NamedTuple):
    """One row for each forecast."""

    X: np.ndarray  # the first column is 1
    block: np.ndarray  # each column's block, from 0. The columns of a block share a penalty.
    guess: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Design":
        """The design of some of the forecasts."""
        return Design(self.X[chosen], self.block, self.guess[chosen])


def fit(design: Design, y: np.ndarray, weight: np.ndarray, limits: np.ndarray, bend: float) -> np.ndarray:
    """Ridge coefficients, with a penalty for each block of columns.

    A ridge penalty is the belief that the coefficients are normal around 0, with some variance. Each step finds the
    coefficients under the present variances, by Gauss-Newton. It then sets each block's variance to the size that its
    coefficients turned out to have. That is MacKay's evidence rule, and it turns a useless block down by itself.
    """
    X, block = design.X, design.block
    missed = np.average((y - design.guess) ** 2, weights=weight) + TINY_ERROR
    widths = np.bincount(block)
    prior_variance = EXPLAINED * missed / len(widths) / widths
    prior_variance[0] = INTERCEPT_VARIANCE

    variance = prior_variance
    beta = np.zeros(X.shape[1])
    for step in range(N_STEPS):
        fitted, slope = _link(X @ beta + design.guess, limits, bend)
        residual = y - fitted
        noise = np.average(residual**2, weights=weight) + TINY_ERROR
        if step == 0 or bend > 0:  # a straight fit's slope is always 1, so its Gram matrix never changes
            weighted = X * (np.sqrt(weight) * slope)[:, None]
            gram = weighted.T @ weighted
        precision = gram / noise + np.diag(1 / variance[block])
        pull = (gram @ beta + X.T @ (weight * slope * residual)) / noise
        beta, uncertainty = _posterior(precision, pull)

        # A coefficient counts as far as the data, and not the penalty, have settled it.
        settled = 1 - uncertainty / variance[block]
        squares = np.bincount(block, beta**2) + PRIOR_COUNT * prior_variance
        variance = squares / (np.bincount(block, settled) + PRIOR_COUNT)
    return beta


def predict(design: Design, beta: np.ndarray, limits: np.ndarray, bend: float) -> np.ndarray:
    """The first guess with its correction, inside the score's limits."""
    bent, _ = _link(design.X @ beta + design.guess, limits, bend)
    return bent.clip(limits[0], limits[1])


def _posterior(precision: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The β that solves `precision` β = `pull`, and its variances: the diagonal of the precision's inverse.

    If the precision is L Lᵀ, its inverse is Rᵀ R, where R = L⁻¹. Finding R is a quarter of the work of inverting.
    """
    with one_thread():  # these are SciPy's BLAS, among NumPy's; see `threads.l_bfgs`
        R, _ = lapack.dtrtri(cholesky(precision, lower=True), lower=True)
    return R.T @ (R @ pull), (R * R).sum(axis=0)


def _link(straight: np.ndarray, limits: np.ndarray, bend: float) -> tuple[np.ndarray, np.ndarray]:
    """A straight forecast, bent so as to level off at the limits; and the derivative of that by the straight one.

    log(1 + eˣ) is a smooth form of max(x, 0). So this adds back, smoothly, whatever falls under the lower limit, and
    takes off whatever goes over the upper one.
    """
    if bend == 0:
        return straight, np.ones_like(straight)
    under = (limits[0] - straight) / bend
    over = (straight - limits[1]) / bend
    bent = straight + bend * (np.logaddexp(0, under) - np.logaddexp(0, over))
    return bent, 1 - expit(under) - expit(over)
