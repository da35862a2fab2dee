"""The forecaster's regression: a correction to a first guess, and the spread of what is left. Arrays only.

The forecast is the Kalman filter's guess, plus a ridge regression on what else is known. A score has limits, and a
straight line ignores them: a healthy subject at 30 of 30 cannot rise. So the regression is fitted twice, once straight
and once bent to level off at the limits, and the two are blended.

The intervals come from the errors on subjects whom the regression did not see. We fit how large an error to expect in
each row, divide the errors by that, and keep the quantiles of the result.

Scores are in standard units, and each subject's rows have a total weight of 1. So a sum of weights counts subjects.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

# The regression. All but the intercept's variance were chosen by trial.
BENDS = (0.0, 1.0)  # the deviations over which each of the two fits levels off at a limit; 0 is the straight fit
BLOCK_SHARE = 0.05  # a priori, the share of the first guess's squared error that one block of columns explains
INTERCEPT_VARIANCE = 1e4  # a priori; so large that the intercept starts with next to no penalty
RIDGE_STEPS = 10
N_BLENDS = 21  # from all straight to all bent, in steps of 5%

# The size of the errors. All were chosen by trial.
SPREAD_PENALTY = 8.0  # draws the fit towards the filter's own deviation, times a constant
SPREAD_STEPS = 20
SHAPE_WEIGHT = 2  # the columns that follow the forecast are this much larger, and so are penalised less
BUMPS = np.arange(-3, 4)  # forecasts, in standard units, around each of which errors may have a size of their own
FARTHEST_REACH = 1  # beyond it, only the filter's own deviation widens the interval further

LEVELS = np.linspace(0, 1, 401)  # at which the errors' quantiles are kept; a saved model depends on them
TINY_ERROR = 1e-6  # added to an error or a variance, so that a perfect fit divides nothing by 0
TINY_LOSS = 1e-12  # the same, for a blend's squared error


class Design(NamedTuple):
    """One row per forecast."""

    X: np.ndarray  # the first column is 1
    block: np.ndarray  # each column's block, from 0. The columns of a block share a penalty.
    guess: np.ndarray  # the Kalman filter's forecast from the score's own history
    deviation: np.ndarray  # and its standard deviation
    reach: np.ndarray  # the horizon on a log scale, 0 at the usual one

    def rows(self, chosen: np.ndarray) -> "Design":
        """The design of some of the forecasts."""
        return Design(self.X[chosen], self.block, self.guess[chosen], self.deviation[chosen], self.reach[chosen])


def fit(design: Design, y: np.ndarray, weight: np.ndarray, fold: np.ndarray, limits: np.ndarray) -> dict:
    """Fit straight and bent. Forecasts for subjects left out by `fold` set the blend and calibrate the intervals."""
    coefficients = []
    unseen = np.empty((len(BENDS), len(y)))  # each row's forecast, from a fit that left its subject out
    for k, bend in enumerate(BENDS):
        coefficients.append(_ridge(design, y, weight, limits, bend))
        for number in np.unique(fold):
            test = fold == number
            train = ~test
            beta = _ridge(design.rows(train), y[train], weight[train], limits, bend)
            unseen[k, test] = _forecast(design.rows(test), beta, limits, bend)

    blend = _blend(unseen, y, weight)
    centre = blend @ unseen
    error = y - centre
    spread = _fit_spread(design, centre, error, weight)
    quantiles = _quantiles(error / _width(design, centre, spread), weight)
    return {"coefficients": np.array(coefficients), "blend": blend, "spread": spread, "quantiles": quantiles}


def predict(model: dict, design: Design, limits: np.ndarray, coverage: float) -> np.ndarray:
    """(rows, 3): each row's forecast, lower limit and upper limit."""
    fits = [_forecast(design, beta, limits, bend) for beta, bend in zip(model["coefficients"], BENDS, strict=True)]
    centre = model["blend"] @ fits
    width = _width(design, centre, model["spread"])
    low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, model["quantiles"])
    offsets = [0, min(low, 0), max(high, 0)]  # however lopsided the errors, the interval holds the forecast
    return centre[:, None] + np.outer(width, offsets)


# The forecast.


def _forecast(design: Design, beta: np.ndarray, limits: np.ndarray, bend: float) -> np.ndarray:
    """The first guess with its correction, inside the score's limits."""
    bent, _ = _link(design.X @ beta + design.guess, limits, bend)
    return bent.clip(limits[0], limits[1])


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


def _ridge(design: Design, y: np.ndarray, weight: np.ndarray, limits: np.ndarray, bend: float) -> np.ndarray:
    """Ridge coefficients, with a penalty for each block of columns that is learned on the way.

    A ridge penalty is the belief that the coefficients are normal around 0, with some variance. Each step finds the
    coefficients under the present variances, by Gauss-Newton. It then sets each block's variance to the size that its
    coefficients turned out to have. That is MacKay's evidence rule, and it turns a useless block down by itself.
    """
    X, block = design.X, design.block
    missed = np.average((y - design.guess) ** 2, weights=weight) + TINY_ERROR
    prior_variance = BLOCK_SHARE * missed / np.bincount(block)
    prior_variance[0] = INTERCEPT_VARIANCE

    variance = prior_variance
    beta = np.zeros(X.shape[1])
    for step in range(RIDGE_STEPS):
        fitted, slope = _link(X @ beta + design.guess, limits, bend)
        residual = y - fitted
        noise = np.average(residual**2, weights=weight) + TINY_ERROR
        if step == 0 or bend > 0:  # the straight fit's slope is always 1, so its Gram matrix never changes
            weighted = X * (np.sqrt(weight) * slope)[:, None]
            gram = weighted.T @ weighted
        covariance = np.linalg.inv(gram / noise + np.diag(1 / variance[block]))
        beta = covariance @ (gram @ beta + X.T @ (weight * slope * residual)) / noise

        # A coefficient counts as far as the data, and not the penalty, have settled it. The prior counts as one more.
        settled = 1 - np.diag(covariance) / variance[block]
        variance = (np.bincount(block, beta**2) + prior_variance) / (np.bincount(block, settled) + 1)
    return beta


def _blend(unseen: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The shares of the straight and the bent fit: the mean of many blends, each weighted by its likelihood."""
    blends = np.linspace([1, 0], [0, 1], N_BLENDS)
    loss = (blends @ unseen - y) ** 2 @ weight + TINY_LOSS
    n_subjects = weight.sum()
    likelihood = (loss.min() / loss) ** (n_subjects / 2)  # under normal errors, beside that of the best blend
    return likelihood @ blends / likelihood.sum()


# The interval.


def _width(design: Design, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The size of error to expect in each row: the filter's own deviation, times a fitted factor."""
    return design.deviation * np.exp(_spread_inputs(design, centre) @ spread)


def _spread_inputs(design: Design, centre: np.ndarray) -> np.ndarray:
    """What that factor depends on. Errors may grow with the horizon, and be largest anywhere in the score's range."""
    constant = design.X[:, 0]
    reach = design.reach.clip(-FARTHEST_REACH, FARTHEST_REACH)
    trend = np.tanh(centre)
    from_bumps = centre[:, None].clip(BUMPS[0], BUMPS[-1]) - BUMPS
    bumps = np.exp(-0.5 * from_bumps**2)
    return np.column_stack([constant, reach, SHAPE_WEIGHT * trend, SHAPE_WEIGHT * bumps])


def _fit_spread(design: Design, centre: np.ndarray, error: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The coefficients of `_width`, by Newton's method.

    They maximise a penalised Laplace likelihood. That fits the errors' absolute size and not their squares, so a few
    large errors do not set the width for everyone.
    """
    Z = _spread_inputs(design, centre)
    size = np.abs(error) / design.deviation + TINY_ERROR
    penalty = np.full(Z.shape[1], SPREAD_PENALTY)
    penalty[0] = 0  # the constant is free

    spread = np.zeros(Z.shape[1])
    spread[0] = np.log(np.average(size, weights=weight))  # start from one factor for every row
    for _ in range(SPREAD_STEPS):
        ratio = size / np.exp(Z @ spread)  # 1 on average, once the fit is right
        gradient = Z.T @ (weight * (ratio - 1)) - penalty * spread
        curvature = (Z.T * weight * ratio) @ Z + np.diag(penalty)
        step = np.linalg.solve(curvature, gradient)
        spread += step / (1 + np.abs(step).max())  # no coefficient moves by more than 1
    return spread


def _quantiles(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted errors' quantiles at `LEVELS`, set a little wider in a small sample.

    n errors cut the line into n + 1 parts, and a new error is as likely to fall in one as in another. So to hold a
    share of new errors, an interval must hold (n + 1) / n times that share of the known ones.
    """
    order = np.argsort(errors)
    share_below = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    n = weight.sum() ** 2 / (weight**2).sum()  # the number of equal weights that would be as informative
    widened = 0.5 + (LEVELS - 0.5) * (n + 1) / n
    return np.interp(widened, share_below, errors[order])
