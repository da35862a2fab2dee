"""What is known when a forecast is made, and the summaries of a score's own past. Scores are in standard units."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.history import carry
from galenb.trajectory import inputs, kalman

# All were chosen by trial, and a saved model depends on them.
USUAL_SURPRISE = 0.7  # the mean size of the filter's surprises, in its own standard deviations
MEMORY = 0.7  # of how erratic a subject has been, the share that is kept from one visit to the next
LEAST_ERRATIC = 0.1  # of the usual; scores that never change, as at a ceiling, count as no steadier than this


class Known(NamedTuple):
    """What some forecasts start from."""

    # With a row for each visit:
    blocks: list[np.ndarray]  # groups of inputs, such as the covariates or one modality's slopes
    past: list[np.ndarray]  # more groups, from `own_past`; none if the score's own history is not read
    wide: list[np.ndarray]  # the latest values of each wide modality
    narrow: list[np.ndarray]  # and of each other one
    time: np.ndarray  # the years from baseline
    levels: np.ndarray  # the score, by the Kalman filter
    slopes: np.ndarray

    # With an entry for each forecast:
    origin: np.ndarray  # the visit from which it starts
    horizon: np.ndarray  # the years from that visit to the target
    deviation: np.ndarray  # the filter's standard deviation, at the target
    erratic: np.ndarray  # from `how_erratic`

    usual_horizon: float

    @property
    def followed(self) -> np.ndarray:
        """The years from baseline to the origin."""
        return self.time[self.origin]

    @property
    def level(self) -> np.ndarray:
        """The score at the origin."""
        return self.levels[self.origin]

    @property
    def guess(self) -> np.ndarray:
        """The Kalman filter's forecast."""
        return self.level + self.horizon * self.slopes[self.origin]

    @property
    def reach(self) -> np.ndarray:
        """The horizon as the models read it: 0 at the usual horizon, and about horizon / usual - 1 near there.

        Far beyond, it grows as a logarithm, so that a long horizon does not multiply a correction without bound.
        """
        return 2 * np.log((1 + self.horizon / self.usual_horizon) / 2)

    @property
    def times(self) -> np.ndarray:
        """(forecasts, 3): the reach; and the years from baseline to the origin and to the target, as logarithms."""
        years = np.column_stack([self.followed, self.followed + self.horizon])
        return np.column_stack([self.reach, np.log1p(years / self.usual_horizon)])


def surprises(z: np.ndarray, states: kalman.States, cohort: Cohort) -> pd.Series:
    """How far each score z lay from the filter's forecast, in its standard deviations. NaN at a gap or a baseline."""
    was_forecast = ~np.isnan(z) & (cohort.time > 0)
    return pd.Series(states.surprise[:, 0] / np.sqrt(states.spread[:, 0])).where(was_forecast)


def own_past(z: np.ndarray, surprise: pd.Series, cohort: Cohort) -> list[np.ndarray]:
    """Three blocks: the mean, the highest and the lowest score so far; the baseline's; and this visit's surprise."""
    scores = pd.Series(z).groupby(cohort.owner)
    count = pd.Series(~np.isnan(z)).groupby(cohort.owner).cumsum()
    so_far = np.column_stack([scores.cumsum() / count, scores.cummax(), scores.cummin()])
    at_baseline = z[cohort.first][cohort.owner]
    blocks = [carry(so_far, cohort), at_baseline[:, None], surprise.to_numpy()[:, None]]
    return [np.nan_to_num(block).clip(-inputs.FARTHEST, inputs.FARTHEST) for block in blocks]


def how_erratic(surprise: pd.Series, cohort: Cohort) -> np.ndarray:
    """At each visit, the logarithm of the surprises' size so far, over the usual size. Recent visits count most."""
    size = (surprise.abs() / USUAL_SURPRISE).fillna(1).clip(upper=inputs.FARTHEST)
    recent = size.groupby(cohort.owner).ewm(alpha=1 - MEMORY, adjust=False).mean()
    return np.log(recent.to_numpy().clip(LEAST_ERRATIC))
