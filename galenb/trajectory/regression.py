"""The forecaster's regression: a correction to a first guess, and the spread of what is left. Arrays only.

Scores are in standard units, and each subject's rows have a total weight of 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

BENDS = (0.0, 1.0)  # how gradually each of the two blended fits approaches the score's limits
BLOCK_SHARE = 0.05  # a priori, the share of the first guess's squared error that one block of columns explains
LEVELS = np.linspace(0, 1, 401)  # at which the quantiles of the errors are kept


class Design(NamedTuple):
    """One row per forecast."""

    X: np.ndarray  # the first column is 1
    block: np.ndarray  # each column's block, from 0
    guess: np.ndarray  # the Kalman filter's forecast from the score's own history
    deviation: np.ndarray  # and its standard deviation
    reach: np.ndarray  # the horizon on a log scale, 0 at the usual one

    def rows(self, chosen: np.ndarray) -> "Design":
        return Design(self.X[chosen], self.block, *(field[chosen] for field in self[2:]))


def fit(design: Design, y: np.ndarray, weight: np.ndarray, fold: np.ndarray, limits: np.ndarray) -> dict:
    """Fit under both links. Forecasts for subjects left out by `fold` set the blend and calibrate the intervals."""
    coefficients, unseen = [], np.empty((len(BENDS), len(y)))
    for k, bend in enumerate(BENDS):
        coefficients.append(_ridge(design, y, weight, limits, bend))
        for out in fold == np.unique(fold)[:, None]:
            beta = _ridge(design.rows(~out), y[~out], weight[~out], limits, bend)
            unseen[k, out] = _link(design.X[out] @ beta + design.guess[out], limits, bend)[0].clip(*limits)

    shares = np.linspace([1, 0], [0, 1], 21)
    loss = (shares @ unseen - y) ** 2 @ weight + 1e-12
    belief = (loss.min() / loss) ** (weight.sum() / 2)  # each blend's likelihood
    blend = belief @ shares / belief.sum()
    error = y - blend @ unseen

    Z = _spread_inputs(design, blend @ unseen)
    size = np.abs(error) / design.deviation + 1e-6
    gamma = np.r_[np.log(np.average(size, weights=weight)), np.zeros(Z.shape[1] - 1)]
    penalty = np.r_[0, np.full(Z.shape[1] - 1, 8.0)]
    for _ in range(20):  # Newton's method for a Laplace scale that is log-linear in Z
        ratio = size / np.exp(Z @ gamma)
        step = np.linalg.solve(
            (Z.T * weight * ratio) @ Z + np.diag(penalty), Z.T @ (weight * (ratio - 1)) - penalty * gamma
        )
        gamma += step / (1 + np.abs(step).max())
    standard = error / (design.deviation * np.exp(Z @ gamma))
    order = np.argsort(standard)
    below = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    n = weight.sum() ** 2 / (weight**2).sum()
    quantiles = np.interp(0.5 + (LEVELS - 0.5) * (n + 1) / n, below, standard[order])  # wider in a small sample
    return {"coefficients": np.array(coefficients), "blend": blend, "spread": gamma, "quantiles": quantiles}


def predict(model: dict, design: Design, limits: np.ndarray, coverage: float) -> np.ndarray:
    """Each row's forecast, lower limit and upper limit."""
    fits = [
        _link(design.X @ beta + design.guess, limits, bend)[0].clip(*limits)
        for beta, bend in zip(model["coefficients"], BENDS, strict=True)
    ]
    centre = model["blend"] @ fits
    scale = design.deviation * np.exp(_spread_inputs(design, centre) @ model["spread"])
    low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, model["quantiles"])
    return centre[:, None] + np.outer(scale, [0, min(low, 0), max(high, 0)])


def _spread_inputs(design: Design, centre: np.ndarray) -> np.ndarray:
    """Errors may grow with the horizon, and may be largest anywhere along the score's range."""
    bumps = np.exp(-0.5 * (centre[:, None].clip(-3, 3) - np.arange(-3, 4)) ** 2)
    return np.column_stack([design.X[:, 0], design.reach.clip(-1, 1), 2 * np.tanh(centre), 2 * bumps])


def _link(eta: np.ndarray, limits: np.ndarray, bend: float) -> tuple[np.ndarray, np.ndarray]:
    """The identity, bent so as to level off at the limits, and its derivative."""
    if not bend:
        return eta, np.ones_like(eta)
    under, over = (limits[0] - eta) / bend, (eta - limits[1]) / bend
    return eta + bend * (np.logaddexp(0, under) - np.logaddexp(0, over)), 1 - expit(under) - expit(over)


def _ridge(design: Design, y: np.ndarray, weight: np.ndarray, limits: np.ndarray, bend: float) -> np.ndarray:
    """Ridge coefficients by Gauss-Newton. Each block's penalty is learned on the way, by MacKay's evidence rule."""
    X, block = design.X, design.block
    left = np.average((y - design.guess) ** 2, weights=weight) + 1e-6
    variance = prior = np.r_[1e4, BLOCK_SHARE * left / np.bincount(block)[1:]]
    beta = np.zeros(X.shape[1])
    for step in range(10):
        fitted, slope = _link(X @ beta + design.guess, limits, bend)
        if bend or not step:
            root = X * (np.sqrt(weight) * slope)[:, None]
            gram = root.T @ root
        noise = np.average((y - fitted) ** 2, weights=weight) + 1e-6
        covariance = np.linalg.inv(gram / noise + np.diag(1 / variance[block]))
        beta = covariance @ (gram @ beta + X.T @ (weight * slope * (y - fitted))) / noise
        determined = np.bincount(block, 1 - np.diag(covariance) / variance[block])
        variance = (np.bincount(block, beta**2) + prior) / (determined + 1)
    return beta
