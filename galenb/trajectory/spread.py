"""The Forecaster's intervals, from its errors on subjects whom it did not learn from.

We fit how large an error to expect of each forecast, apart for a score that falls below it and for one that lies above.
Each error is divided by that size, and the quantiles of the results are kept. A new forecast's interval is then two of
those quantiles, times its own two sizes. So it is lopsided where errors are, as near a score's limit.
"""

import numpy as np

from galenb.trajectory.known import Known
from galenb.trajectory.pairs import Pairs

# The size of the errors. All were chosen by trial, and a saved model depends on all but the first three.
PENALTY = 12.0  # draws the fit towards the filter's own deviation, times a constant
SIDE_WEIGHT = 0.3  # the difference between the two sides has smaller columns, and so is penalised more
N_STEPS = 10
SHAPE_WEIGHT = 2  # the columns that follow the forecast are this much larger, and so are penalised less
HISTORY_WEIGHT = 3  # and those that follow the subject's history, this much
BUMPS = np.arange(-3, 4)  # forecasts, in standard units, around each of which errors may have a size of their own
FARTHEST_REACH = 1  # beyond it, and beyond this logarithm of the filter's deviation,
FARTHEST_DOUBT = 0.5  # only that deviation itself widens the interval further

LEVELS = np.linspace(0, 1, 401)  # at which the errors' quantiles are kept; a saved model depends on them
TINY_ERROR = 1e-6  # added to an error, so that a perfect fit takes no logarithm of 0


def fit(known: Known, forecast: np.ndarray, error: np.ndarray, examples: Pairs) -> dict[str, np.ndarray]:
    """Learn the "spread", which has the coefficients of the lower and of the upper size, and the "quantiles"."""
    Z = _columns(known, forecast)
    error = error / known.deviation

    # Sizes suit the errors that they were fitted to too well. So each error is divided by a size from the other folds.
    standardised = np.empty(len(error))
    for number in np.unique(examples.fold):
        test = examples.fold == number
        spread = _two_sides(Z[~test], error[~test], examples.weight[~test])
        below, above = np.exp(spread @ Z[test].T)
        standardised[test] = error[test] / np.where(error[test] > 0, above, below)
    return {"spread": _two_sides(Z, error, examples.weight), "quantiles": _quantiles(standardised, examples.weight)}


def interval(model: dict, known: Known, forecast: np.ndarray, coverage: float) -> np.ndarray:
    """(forecasts, 2): the lower and the upper limit. However lopsided the errors, they hold the forecast."""
    below, above = known.deviation * np.exp(model["spread"] @ _columns(known, forecast).T)
    low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, model["quantiles"])
    return np.column_stack([forecast + min(low, 0) * below, forecast + max(high, 0) * above])


def _two_sides(Z: np.ndarray, error: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(2, columns): coefficients for the size of a negative and of a positive error. They differ only as they must."""
    side = np.where(error > 0, SIDE_WEIGHT, -SIDE_WEIGHT)
    both = _log_linear(np.hstack([Z, Z * side[:, None]]), np.abs(error), weight)
    shared, difference = np.split(both, 2)
    return np.array([shared - SIDE_WEIGHT * difference, shared + SIDE_WEIGHT * difference])


def _columns(known: Known, forecast: np.ndarray) -> np.ndarray:
    """A size is the filter's deviation times a factor, which depends on these.

    Errors may grow with the horizon, and be largest anywhere in the score's range.
    """
    constant = np.ones(len(forecast))
    reach = known.reach.clip(-FARTHEST_REACH, FARTHEST_REACH)
    place = forecast.clip(BUMPS[0], BUMPS[-1])
    bumps = np.exp(-0.5 * (place[:, None] - BUMPS) ** 2)
    change = np.tanh(forecast - known.level)
    shape = SHAPE_WEIGHT * np.column_stack([np.tanh(forecast), bumps, change])
    doubt = np.minimum(np.log(known.deviation), FARTHEST_DOUBT)
    history = HISTORY_WEIGHT * np.column_stack([doubt, known.erratic])
    return np.column_stack([constant, reach, shape, place, history])


def _log_linear(Z: np.ndarray, size: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Coefficients for which exp(Z @ coefficients) is the expected size, by Newton's method. Z's first column is 1.

    They maximise a penalised Laplace likelihood. That fits the errors' absolute size and not their squares, so a few
    large errors do not set the width for everyone.
    """
    size = size + TINY_ERROR
    penalty = np.full(Z.shape[1], PENALTY)
    penalty[0] = 0  # the constant is free

    coefficients = np.zeros(Z.shape[1])
    coefficients[0] = np.log(np.average(size, weights=weight))  # start from one factor for every row
    for _ in range(N_STEPS):
        ratio = size / np.exp(Z @ coefficients)  # 1 on average, once the fit is right
        gradient = Z.T @ (weight * (ratio - 1)) - penalty * coefficients
        curvature = (Z.T * weight * ratio) @ Z + np.diag(penalty)
        step = np.linalg.solve(curvature, gradient)
        coefficients += step / (1 + np.abs(step).max())  # no coefficient moves by more than 1
    return coefficients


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
