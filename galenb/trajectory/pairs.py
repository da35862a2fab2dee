"""The examples that the Forecaster learns from. Each pairs a history, cut short, with a later visit of that subject."""

from typing import NamedTuple

import numpy as np

from galenb.cohort import Cohort
from galenb.trajectory.inputs import N_FOLDS

# The visits from a history's end to its target. They thin out, so that a long history does not give a pair for every
# two of its visits.
LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256])

# These two were chosen by trial.
LAST_VISITS_SHARE = 0.5  # of a subject's weight, which is kept for their last scored visit
MOST_PAIRS = 30  # of one subject; more would repeat what these say

MARGIN = 1e-4  # keeps a point of `draw` within its subject's stretch, whatever the round-off in a sum of weights


class Pairs(NamedTuple):
    """Pairs in order of their subject. Each subject's weights sum to 1, so a sum of weights counts subjects."""

    origin: np.ndarray  # the row at which the history ends
    target: np.ndarray  # the row of the later visit
    weight: np.ndarray
    subject: np.ndarray  # counted from 0, among those who have a pair

    @property
    def n_subjects(self) -> int:
        return int(self.subject.max(initial=-1)) + 1

    @property
    def fold(self) -> np.ndarray:
        """The fold in which each pair is left out. All of a subject's pairs are in one."""
        return self.subject % N_FOLDS


def pairs(cohort: Cohort, scored: np.ndarray) -> Pairs:
    """Pair each `scored` visit with histories that end before it.

    A subject with visits 0, 1 and 2 gives three pairs: 0 → 1, 1 → 2 and 0 → 2. A real forecast starts from all that is
    known, so later targets weigh more. Half of the subject's weight goes to their last target. The other half is shared
    among all their targets, by the number of visits before each. Here that makes 1/6 for visit 1 and 5/6 for visit 2.
    A target shares its weight among its histories by 1 / lag, which gives 1/6, 5/9 and 5/18.
    """
    targets = np.flatnonzero(scored & (cohort.time > 0))
    _, subject = np.unique(cohort.owner[targets], return_inverse=True)
    n_earlier = targets - cohort.first[cohort.owner[targets]]  # the subject's visits before each target
    is_last = np.diff(subject, append=-1) != 0
    weight = LAST_VISITS_SHARE * is_last + (1 - LAST_VISITS_SHARE) * _shares(n_earlier, subject)

    which, which_lag = np.nonzero(n_earlier[:, None] >= LAGS)
    lag = LAGS[which_lag]
    every = Pairs(targets[which] - lag, targets[which], weight[which] * _shares(1 / lag, which), subject[which])
    return _thinned(every)


def draw(examples: Pairs, n: int, seed: int = 0) -> np.ndarray:
    """(subjects × n,): the positions of n pairs of each subject, each drawn about as often as its weight says.

    Lay all the weights end to end, so that subject i covers the stretch from i to i + 1. Then take the pairs that lie
    under n random points of each stretch, one in each nth of it.
    """
    n_points = examples.n_subjects * n
    offsets = np.random.default_rng(seed).uniform(MARGIN, 1 - MARGIN, n_points)
    points = (np.arange(n_points) + offsets) / n
    return np.searchsorted(np.cumsum(examples.weight), points)


def _thinned(examples: Pairs) -> Pairs:
    """The pairs, with a sample in place of those of a subject who has too many."""
    too_many = np.bincount(examples.subject)[examples.subject] > MOST_PAIRS
    if not too_many.any():
        return examples
    times_drawn = np.bincount(draw(examples, MOST_PAIRS), minlength=len(too_many))
    weight = np.where(too_many, times_drawn / MOST_PAIRS, examples.weight)
    return Pairs._make(part[weight > 0] for part in examples._replace(weight=weight))


def _shares(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Each value as a share of its group's sum."""
    return values / np.bincount(group, values)[group]
