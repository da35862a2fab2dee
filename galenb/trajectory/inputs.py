"""The summaries of a history that the Forecaster and Progression both read, with one row for each visit."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from galenb import extremes, units
from galenb.cohort import Cohort, require_columns, require_row_order
from galenb.history import carry, common, common_levels, covariates, moments, quantities
from galenb.intake.stages import places
from galenb.trajectory import kalman
from galenb.trajectory.summary import Trajectory, standardised

N_FOLDS = 5  # of training subjects, who are left out in turn; the customary number
FARTHEST = 6  # standard deviations at which an input is capped, so that one wild value cannot carry a prediction
TINY = 1e-12  # keeps a divisor above 0


class Markers(NamedTuple):
    """What the markers and the covariates say, with a row for each visit."""

    blocks: list[np.ndarray]  # the covariates, and each modality's levels and slopes
    wide: list[np.ndarray]  # the latest values of each wide modality, standardised
    narrow: list[np.ndarray]  # and of each other one


class HistoryReader(BaseEstimator):
    """An estimator that reads the covariates, and the levels and slopes of the markers, the scores and the stage."""

    def _learn_inputs(self, cohort: Cohort, scores: list[str], order: list[Any]) -> None:
        """Learn how the markers, these scores and the place in this order of stages move with time."""
        self.trajectory_ = Trajectory().fit_as_part(cohort)
        self.categories_ = common_levels(cohort)
        self.scores_ = scores
        self.stages_ = order
        _, sized = self._sized(cohort)
        self.sizes_ = units.sizes(sized)

        assessed = assessments(cohort, self.scores_, self.stages_)
        self.mean_, self.scale_ = moments(assessed)
        self.dynamics_ = kalman.estimate((assessed - self.mean_) / self.scale_, cohort.time)

    def _scores_read(self) -> list[str]:
        """The scores that a new history must have."""
        return self.scores_

    def _sized(self, cohort: Cohort) -> tuple[list[str], np.ndarray]:
        """The covariates and scores that are read, and each subject's values, by which to tell their units."""
        numbers = quantities(self.categories_)
        scores = self._scores_read()
        values = np.hstack([require_columns(cohort.covariates, numbers), require_columns(cohort.scores, scores)])
        return numbers + scores, cohort.earliest(values).to_numpy(float)

    def _require_same_units(self, history: Cohort) -> None:
        """Refuse covariates and scores that are not in the units of training."""
        names, sized = self._sized(history)
        units.require_same(self.sizes_, sized, names, units.trusted(history.about))

    def _standard_assessments(self, cohort: Cohort) -> np.ndarray:
        """(visits, assessments): the scores and then the stage, in the training subjects' standard deviations."""
        return (assessments(cohort, self.scores_, self.stages_) - self.mean_) / self.scale_

    def _markers(self, cohort: Cohort) -> Markers:
        summaries = self.trajectory_.at_visits(cohort)
        blocks = [covariates(cohort, self.categories_).to_numpy()]
        blocks += [block for (_, kind), block in summaries.items() if kind != "uncertainty"]
        markers = Markers(blocks, wide=[], narrow=[])
        for learned in self.trajectory_.modalities_:
            latest = np.nan_to_num(carry(standardised(cohort, learned), cohort))
            (markers.wide if learned["wide"] else markers.narrow).append(latest)
        return markers


def stages(cohort: Cohort) -> list[Any]:
    """The diagnoses in clinical order; none where the order is unknown, or too few subjects have a diagnosis."""
    enough_diagnosed = bool(common(pd.DataFrame(cohort.diagnosis), cohort))
    return list(cohort.about.stages) if enough_diagnosed else []


def assessments(cohort: Cohort, scores: list[str], order: list[Any]) -> np.ndarray:
    """These scores at each visit and, where there is an `order`, the diagnosis's place in it."""
    values = require_columns(cohort.scores, scores)
    if not order:
        return values
    place = places(cohort.diagnosis, order)
    stray = cohort.diagnosis[pd.notna(cohort.diagnosis) & np.isnan(place)]
    if len(stray):
        warnings.warn(f"The model knows the stages {order}, so it reads {stray[0]!r} as unknown.", stacklevel=2)
    return np.column_stack([values, place])


def standard_blocks(blocks: list[np.ndarray], block_moments: list, rows: np.ndarray) -> list[np.ndarray]:
    """These rows of each block, standardised by its `limited_moments`. A gap becomes the mean."""
    standard = []
    for block, (mean, scale) in zip(blocks, block_moments, strict=True):
        values = (block[rows] - mean) / scale
        standard.append(np.nan_to_num(values).clip(-FARTHEST, FARTHEST))
    return standard


def screen(Z: np.ndarray, origin: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights that sum a wide modality into one input: the features that correlate with y beyond chance.

    Three telling features among a thousand hardly show in the principal components, so we also look for them directly.
    Z has a row for each visit. `origin`, y and `weight` have an entry for each pair.
    """
    n_subjects = weight.sum()
    share = weight / n_subjects
    y = y - share @ y
    y_at_visits = np.bincount(origin, share * y, minlength=len(Z))  # this saves copying a row of Z for every pair
    correlation = y_at_visits @ Z / np.sqrt(share @ y**2 + TINY)

    # Among d useless features, the largest n × correlation² is about 2 log d. A feature below that gets no weight, and
    # one far above it keeps nearly all of its correlation.
    by_chance = 2 * np.log(Z.shape[1])
    strength = n_subjects * correlation**2 + TINY
    weights = correlation * np.maximum(0, 1 - by_chance / strength)

    size = np.sqrt(share @ (Z @ weights)[origin] ** 2)
    return weights / max(size, TINY)  # so that the sum has a root mean square of 1, like the other inputs


def screened_out_of_fold(
    wide: list[np.ndarray], origin: np.ndarray, y: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    """(pairs, wide modalities): each pair's screened inputs, with weights that were found without its subject.

    Weights that had seen a pair's own target would look better than they are, and the regression would overrate them.
    """
    sums = np.empty((len(origin), len(wide)))
    for number in range(N_FOLDS):
        test = fold == number
        train = ~test
        for k, Z in enumerate(wide):
            weights = screen(Z, origin[train], y[train], weight[train])
            sums[test, k] = (Z @ weights)[origin[test]]
    return sums


def limited_moments(block: np.ndarray) -> list[np.ndarray]:
    """The mean and deviation of a block's columns, which one wild value does not set."""
    lowest, highest = extremes.limits(block)
    return list(moments(block.clip(lowest, highest)))


def checked_horizon(horizon: Any, history: Cohort) -> np.ndarray:
    """`horizon` as years, one for each subject."""
    n = len(history)
    years = np.asarray(horizon, dtype=float)
    require_row_order(horizon, pd.Index(history.subjects), "horizon")
    if years.shape not in ((), (n,)):
        raise ValueError(f"Give one horizon, or one for each of the {n} subjects, not {years.shape}.")
    if not (np.isfinite(years) & (years >= 0)).all():
        raise ValueError("A horizon is the years after the last visit: it must be finite, and 0 or more.")
    return np.broadcast_to(years, (n,))


def screened(wide: list[np.ndarray], screens: list[np.ndarray], origin: np.ndarray) -> np.ndarray:
    """(histories, wide modalities): each modality at the visits `origin`, summed with the weights from `screen`."""
    sums = np.empty((len(origin), len(wide)))
    for k, Z in enumerate(wide):
        sums[:, k] = Z[origin] @ screens[k]
    return sums


def side_by_side(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Blocks of columns as one matrix, and the number of each column's block. An empty block takes no number."""
    widths = [part.shape[1] for part in parts if part.shape[1] > 0]
    return np.hstack(parts), np.repeat(np.arange(len(widths)), widths)
