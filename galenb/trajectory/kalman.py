"""Following standardised measurements through uneven visits, with a Kalman filter. Arrays only.

Take one measurement, such as a brain volume, and call it a *channel*. In each subject it starts at a level of their
own and moves at a slope of their own. It also wanders off that line, and each visit measures it with some noise:

    value(t) = level + slope × t + drift(t) + noise.

The level and the slope are normal across subjects, and the drift is Brownian, so its variance grows with t. Before a
subject's first visit we know only what is usual in the cohort. Each visit then tells us more about their own level and
slope, and the filter keeps account of that. Channels are followed apart from each other.

A channel has seven parameters, stored so that any real number is a valid value of each:

    0, 1          the mean level at baseline, and the mean slope per year
    2, 3, 4, 5    the logarithms of the standard deviations of the level, the slope, one year's drift and the noise
    6             the inverse tanh of the correlation between level and slope
"""

from typing import NamedTuple

import numpy as np

N_PARAMETERS = 7
MEANS, LOG_DEVIATIONS, CORRELATION = slice(0, 2), slice(2, 6), 6  # where they stand among the seven

# A priori, subjects differ by about 0.8 standard deviations, their slopes and a year's drift by 0.14, and the noise is
# 0.37. These are round numbers, chosen by trial. The prior is weak, but decisive where there are no follow-ups.
PRIOR_MEAN = np.array([0.0, 0.0, -0.2, -2.0, -2.0, -1.0, 0.0])
PRIOR_SD = np.array([1.0, 0.5, 1.0, 1.0, 1.0, 1.0, 0.5])

# Deviations are held between 0.007 and 20. Without a floor, a channel that never changes would have no noise at all.
LOWEST_LOG_DEVIATION, HIGHEST_LOG_DEVIATION = -5, 3
MOST_VALUES = 200_000  # ample for seven parameters a channel; it bounds the memory and time of `estimate`
NUDGE = 1e-6  # the step of a finite difference: small beside a parameter, and large beside its round-off


class States(NamedTuple):
    """What is known at each visit from that visit and earlier ones. Each field is (visits, channels)."""

    level: np.ndarray
    slope: np.ndarray
    variance: np.ndarray  # of the level
    covariance: np.ndarray  # of the level and the slope
    slope_variance: np.ndarray
    surprise: np.ndarray  # the measurement less its forecast; 0 at a gap
    spread: np.ndarray  # the variance of the surprise


def follow(values: np.ndarray, time: np.ndarray, parameters: np.ndarray) -> States:
    """Run the Kalman filter, for all subjects and channels at once.

    Parameters
    ----------
    values : ndarray of shape (n_visits, n_channels)
        The measurements, with NaN at gaps. Visits are sorted by subject, then by time.
    time : ndarray of shape (n_visits,)
        Years since the subject's baseline. It is 0 at each baseline and only there.
    parameters : ndarray of shape (7, n_channels)
        As the module's introduction lists them.

    Returns
    -------
    states : States
        What is known at each visit.
    """
    # The loop takes everyone's first visit, then everyone's second, and so on. With the longest histories first, the
    # subjects who are still being followed are always the leading ones, and a slice selects them.
    baselines = np.flatnonzero(time == 0)
    n_visits = np.diff(baselines, append=len(time))
    baselines = baselines[np.argsort(-n_visits, kind="stable")]

    # Before their first visit, every subject is what is usual in the cohort.
    mean_level, mean_slope = parameters[MEANS]
    level_sd, slope_sd, drift, noise = np.exp(parameters[LOG_DEVIATIONS])
    correlation = np.tanh(parameters[CORRELATION])
    usual = np.array([mean_level, mean_slope, level_sd**2, correlation * level_sd * slope_sd, slope_sd**2])
    beliefs = np.repeat(usual[:, None], len(baselines), axis=1)  # (5, subjects, channels)

    states = np.empty((len(States._fields), len(values), values.shape[1]))
    for visit in range(n_visits.max()):
        n_followed = np.count_nonzero(n_visits > visit)
        rows = baselines[:n_followed] + visit
        # These five are views, so `+=` and `-=` change `beliefs` itself, ready for the next visit.
        level, slope, variance, covariance, slope_variance = beliefs[:, :n_followed]

        # Predict: move along the slope to this visit, and grow less sure on the way.
        if visit > 0:
            gap = (time[rows] - time[rows - 1])[:, None]
            level += gap * slope
            variance += gap * (2 * covariance + gap * slope_variance + drift**2)
            covariance += gap * slope_variance

        # Correct: the level and the slope each take a share of the surprise, their gain. At a gap the gains are 0.
        measured = values[rows]
        seen = ~np.isnan(measured)
        surprise = np.where(seen, measured - level, 0)
        spread = variance + noise**2
        level_gain = seen * variance / spread
        slope_gain = seen * covariance / spread
        level += level_gain * surprise
        slope += slope_gain * surprise
        slope_variance -= slope_gain * covariance
        covariance -= level_gain * covariance
        variance -= level_gain * variance

        states[:, rows] = level, slope, variance, covariance, slope_variance, surprise, spread
    return States._make(states)


def ahead(states: States, rows: np.ndarray, gap: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Forecast a measurement taken `gap` years after each of the visits `rows`. It is the filter's step "predict".

    Parameters
    ----------
    states : States
        What `follow` gave.
    rows : ndarray of shape (n_forecasts,)
        The visit from which each forecast starts.
    gap : ndarray of shape (n_forecasts,)
        The years from that visit to the measurement.
    parameters : ndarray of shape (7, n_channels)
        Those that `follow` was given.

    Returns
    -------
    mean, variance : ndarray of shape (n_forecasts, n_channels)
        The forecast and its variance, which includes the measurement's own noise.
    """
    _, _, drift, noise = np.exp(parameters[LOG_DEVIATIONS])
    gap = gap[:, None]
    mean = states.level[rows] + gap * states.slope[rows]
    growth = gap * (2 * states.covariance[rows] + gap * states.slope_variance[rows] + drift**2)
    return mean, states.variance[rows] + growth + noise**2


def estimate(values: np.ndarray, time: np.ndarray, n_steps: int = 10) -> np.ndarray:
    """Find each channel's most probable parameters, given the prior and the measurements.

    With the right parameters, the filter's surprises are independent and normal, with mean 0 and variance `spread`.
    That gives the likelihood. We climb it by Fisher scoring, which is Newton's method with the expected curvature in
    place of the true one, and so needs first derivatives alone.

    Parameters
    ----------
    values : ndarray of shape (n_visits, n_channels)
        As for `follow`.
    time : ndarray of shape (n_visits,)
        As for `follow`.
    n_steps : int, default=10
        The steps to take from the prior's mean. The default was chosen by trial.

    Returns
    -------
    parameters : ndarray of shape (7, n_channels)
        As the module's introduction lists them.
    """
    owner = np.cumsum(time == 0) - 1
    stride = 1 + values.size // MOST_VALUES  # of a large cohort, take every second subject, or every third, and so on
    kept = owner % stride == 0
    values, time = values[kept], time[kept]

    prior_curvature = np.diag(PRIOR_SD**-2)
    parameters = np.repeat(PRIOR_MEAN[:, None], values.shape[1], axis=1)
    for _ in range(n_steps):
        jacobian, misfit = _linearise(values, time, parameters)
        prior_pull = (parameters.T - PRIOR_MEAN) / PRIOR_SD**2
        gradient = jacobian @ misfit - prior_pull[..., None]  # (channels, 7, 1)
        curvature = jacobian @ jacobian.mT + prior_curvature  # (channels, 7, 7)
        step = np.linalg.solve(curvature, gradient)[..., 0].T

        # A short step is taken almost whole, and a long one is cut so that no parameter moves by more than 1.
        parameters += step / (1 + np.abs(step).max(axis=0))
        parameters[LOG_DEVIATIONS] = parameters[LOG_DEVIATIONS].clip(LOWEST_LOG_DEVIATION, HIGHEST_LOG_DEVIATION)
    return parameters


def _linearise(values: np.ndarray, time: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood near these parameters, as a problem of least squares: a Jacobian J and a misfit m.

    Each visit can misfit in two ways: its forecast is off, or the square of its surprise is not as large as expected.
    Both are scaled to a variance of 1. The log-likelihood's gradient is then Jm, and its expected curvature is JJᵀ.
    J is (channels, 7, 2 × visits), and m is (channels, 2 × visits, 1).
    """
    n_visits, n_channels = values.shape
    seen = ~np.isnan(values)
    here = follow(values, time, parameters)
    deviation = np.sqrt(here.spread)

    changes = np.empty((n_channels, N_PARAMETERS, 2, n_visits))
    for k, nudge in enumerate(NUDGE * np.eye(N_PARAMETERS)):
        there = follow(values, time, parameters + nudge[:, None])
        of_forecast = (here.surprise - there.surprise) / deviation
        of_spread = seen * (there.spread / here.spread - 1) / np.sqrt(2)
        changes[:, k, 0] = of_forecast.T
        changes[:, k, 1] = of_spread.T
    jacobian = changes.reshape(n_channels, N_PARAMETERS, 2 * n_visits) / NUDGE

    z = here.surprise / deviation
    misfit = np.concatenate([z, (z**2 - 1) / np.sqrt(2)])  # the square of a standard normal has mean 1 and variance 2
    return jacobian, misfit.T[..., None]
