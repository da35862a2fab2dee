"""A Weibull hazard, fitted to events whose times are known only to lie in an interval. Arrays only.

A row with inputs x has gathered the hazard H(t) = exp(xβ) t^k by the time t, and is then still free of the event with
the chance S(t) = exp(-H(t)). The shape k says whether the hazard rises with time (above 1) or falls (below 1).

An event between the times `left` and `right` has the likelihood S(left) - S(right). A row that was censored at `left`
has an infinite `right`, which leaves S(left). Times are in a unit that makes them about 1.
"""

from typing import NamedTuple

import numpy as np

from galenb.threads import l_bfgs

# What is believed before any data. These are round numbers, and the data move the blocks' variances.
BLOCK_VARIANCE = 0.1  # of the log hazard that one block of columns explains: a hazard ratio of 1.4 a deviation
INTERCEPT_VARIANCE = 100.0  # so large that the intercept is as good as free
LOG_SHAPE_VARIANCE = 0.25  # k is most likely between 0.4 and 2.7. This decides it where all have one follow-up.

EVIDENCE_STEPS = 5  # rounds of learning the penalties; the risks hardly move after these
LOG_SHAPE_LIMITS = (-3.0, 3.0)  # far beyond any real shape; they keep the solver's trial steps finite
HIGHEST_LOG_HAZARD = 50.0  # the event is certain long before this, and its exponential is still finite
TINY = 1e-12  # keeps the argument of a logarithm above 0

# The times at which `incidence` cuts its integral. Each is 5% after the one before.
CUTS = np.concatenate([[0], np.geomspace(0.01, 100, 190), [np.inf]])


class Rows(NamedTuple):
    """What a hazard is fitted to."""

    X: np.ndarray  # the first column is 1
    block: np.ndarray  # each column's block, from 0. The columns of a block share a penalty.
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray


def fit(rows: Rows) -> np.ndarray:
    """The coefficients β, and then log k, under a ridge penalty for each block that is learned on the way.

    The penalties are learned as the Forecaster's are, by MacKay's evidence rule: see `ridge.fit`.
    """
    X, block = rows.X, rows.block
    prior_variance = BLOCK_VARIANCE / np.bincount(block)
    prior_variance[0] = INTERCEPT_VARIANCE
    exposure = exposures(rows.left, rows.right)
    bounds = [(None, None)] * X.shape[1] + [LOG_SHAPE_LIMITS]

    variance = prior_variance
    parameters = np.zeros(X.shape[1] + 1)
    parameters[0] = np.log((rows.weight @ np.isfinite(rows.right)) / (rows.weight @ exposure))
    for _ in range(EVIDENCE_STEPS):
        penalty = 1 / np.append(variance[block], LOG_SHAPE_VARIANCE)
        parameters = l_bfgs(_loss, parameters, args=(rows, penalty), jac=True, bounds=bounds).x

        # A row tells as much of β as the number of events that it was expected to have.
        expected = rows.weight * gathered(parameters, X, exposure[:, None])[:, 0]
        covariance = np.linalg.inv((X.T * expected) @ X + np.diag(penalty[:-1]))
        settled = 1 - np.diag(covariance) / variance[block]
        variance = (np.bincount(block, parameters[:-1] ** 2) + prior_variance) / (np.bincount(block, settled) + 1)
    return parameters


def exposures(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Roughly how long each row was at risk: until it was censored, or until the middle of its event's interval."""
    return np.where(np.isfinite(right), (left + right) / 2, left)


def gathered(parameters: np.ndarray, X: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(rows, times): the hazard H(t). `times` has a row for each row of X, or one row for them all."""
    log_hazard = np.minimum(X @ parameters[:-1], HIGHEST_LOG_HAZARD)
    return np.exp(log_hazard)[:, None] * times ** np.exp(parameters[-1])


def incidence(onset: np.ndarray, death: np.ndarray | None, X: np.ndarray, horizon: np.ndarray) -> np.ndarray:
    """Each row's chance of an onset by its horizon, and before death, from the parameters of those two hazards.

    Time is cut into short steps. Each adds the chance that the onset falls in it, times that of living so long.
    The steps are the same for every horizon, so a longer one can only add to the sum.
    """
    if death is None:
        return -np.expm1(-gathered(onset, X, horizon[:, None])[:, 0])
    free = np.exp(-gathered(onset, X, np.minimum(CUTS, horizon[:, None])))
    middles = (CUTS[:-1] + CUTS[1:]) / 2
    alive = np.exp(-gathered(death, X, middles))
    return (-np.diff(free) * alive).sum(axis=1).clip(0, 1)


def _loss(parameters: np.ndarray, rows: Rows, penalty: np.ndarray) -> tuple[float, np.ndarray]:
    """The negative log-likelihood with its penalty, and the gradient of that."""
    happened = np.isfinite(rows.right)
    ends = np.column_stack([rows.left, np.where(happened, rows.right, rows.left)])
    H = gathered(parameters, rows.X, ends)

    # S(left) - S(right) is the chance of lasting until `left`, times that of then having the event by `right`.
    before = H[:, 0]
    within = H[:, 1] - H[:, 0]
    chance = -np.expm1(-within) + TINY
    loss = before - happened * np.log(chance)

    # The derivatives of a row's loss by log H(left) and log H(right). Both logarithms are xβ + k log t.
    pull = happened * np.exp(-within) / chance
    by_ends = H * np.column_stack([1 + pull, -pull])
    by_log_hazard = by_ends.sum(axis=1)
    by_log_shape = np.exp(parameters[-1]) * (by_ends * np.log(ends + TINY)).sum(axis=1)

    gradient = np.append(rows.X.T @ (rows.weight * by_log_hazard), rows.weight @ by_log_shape)
    return rows.weight @ loss + penalty @ parameters**2 / 2, gradient + penalty * parameters
