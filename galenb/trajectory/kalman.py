"""Following standardised measurements through uneven visits. Arrays only.

Each channel of each subject is  a + b t + a Brownian drift + noise,  with (a, b) normal across subjects. A channel's
seven parameters are the means of a and b, the log deviations of a, b, the drift and the noise, and the correlation
of a and b under tanh.
"""

from typing import NamedTuple

import numpy as np

PRIOR_MEAN = np.array([0.0, 0.0, -0.2, -2.0, -2.0, -1.0, 0.0])
PRIOR_SD = np.array([1.0, 0.5, 1.0, 1.0, 1.0, 1.0, 0.5])  # weak, but decisive where there are no follow-ups
MOST_VALUES = 200_000  # ample for seven parameters a channel; it bounds the memory and time of `estimate`


class States(NamedTuple):
    """What is known at each visit from that visit and earlier ones. Each field is (visits, channels)."""

    level: np.ndarray
    slope: np.ndarray
    variance: np.ndarray  # of the level
    covariance: np.ndarray
    slope_variance: np.ndarray
    surprise: np.ndarray  # the measurement less its forecast; 0 at a gap
    spread: np.ndarray  # the variance of the surprise


def follow(values: np.ndarray, time: np.ndarray, parameters: np.ndarray) -> States:
    """The Kalman filter, for all subjects at once.

    `values` is (visits, channels) with NaN at gaps, and `parameters` is (7, channels). Visits are sorted by subject,
    then by `time`, which is 0 at each baseline and only there.
    """
    first = np.flatnonzero(time == 0)
    counts = np.diff(first, append=len(time))
    first = first[np.argsort(-counts, kind="stable")]  # those still being followed are then always the leading rows
    sd_a, sd_b, drift, noise = np.exp(parameters[2:6])
    start = np.array([*parameters[:2], sd_a**2, np.tanh(parameters[6]) * sd_a * sd_b, sd_b**2])
    state = np.repeat(start[:, None], len(first), axis=1)
    states = np.empty((7, *values.shape))
    for visit in range(counts.max()):
        rows = first[: np.count_nonzero(counts > visit)] + visit
        level, slope, aa, ab, bb = state[:, : len(rows)]
        if visit:
            gap = (time[rows] - time[rows - 1])[:, None]
            level += gap * slope
            aa += gap * (2 * ab + gap * bb + drift**2)
            ab += gap * bb
        seen = ~np.isnan(values[rows])
        surprise, spread = np.where(seen, values[rows] - level, 0), aa + noise**2
        to_level, to_slope = seen * aa / spread, seen * ab / spread
        level += to_level * surprise
        slope += to_slope * surprise
        bb -= to_slope * ab
        ab -= to_level * ab
        aa -= to_level * aa
        states[:, rows] = level, slope, aa, ab, bb, surprise, spread
    return States(*states)


def ahead(states: States, rows: np.ndarray, gap: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a measurement taken `gap` years after each of the visits `rows`."""
    level, slope, aa, ab, bb = (field[rows] for field in states[:5])
    gap, (drift, noise) = gap[:, None], np.exp(parameters[4:6])
    return level + gap * slope, aa + gap * (2 * ab + gap * bb + drift**2) + noise**2


def estimate(values: np.ndarray, time: np.ndarray, n_steps: int = 10) -> np.ndarray:
    """Each channel's most probable parameters, (7, channels), by damped Fisher scoring."""
    owner = np.cumsum(time == 0) - 1
    kept = owner % (1 + values.size // MOST_VALUES) == 0
    values, time = values[kept], time[kept]
    seen, nudge = ~np.isnan(values), 1e-6
    parameters = np.repeat(PRIOR_MEAN[:, None], values.shape[1], axis=1)
    for _ in range(n_steps):
        here = follow(values, time, parameters)
        # A normal likelihood's Fisher information is JᵀJ, with one row of J for each mean and one for each variance.
        jacobian = np.empty((values.shape[1], 7, 2, len(time)))
        for k, step in enumerate(nudge * np.eye(7)):
            there = follow(values, time, parameters + step[:, None])
            jacobian[:, k, 0] = ((here.surprise - there.surprise) / np.sqrt(here.spread)).T
            jacobian[:, k, 1] = (seen * (there.spread / here.spread - 1) / np.sqrt(2)).T
        J = jacobian.reshape(values.shape[1], 7, 2 * len(time)) / nudge
        z = here.surprise / np.sqrt(here.spread)
        misfit = np.concatenate([z, (z**2 - 1) / np.sqrt(2)]).T[..., None]
        gradient = J @ misfit - ((parameters.T - PRIOR_MEAN) / PRIOR_SD**2)[..., None]
        move = np.linalg.solve(J @ J.mT + np.diag(PRIOR_SD**-2), gradient)[..., 0].T
        parameters += move / (1 + np.abs(move).max(axis=0))
        parameters[2:6] = parameters[2:6].clip(-5, 3)  # a channel that never changes would have no noise at all
    return parameters
