"""Forecaster: a score at any horizon, with an interval whose width follows the subject and the horizon."""

import inspect
import traceback
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from galenb import extremes, units
from galenb.cohort import Cohort, require_cohort, require_columns, require_row_order
from galenb.errors import NotApplicable
from galenb.history import carry, common, common_levels, covariates, moments, quantities
from galenb.trajectory import inputs, kalman, regression
from galenb.trajectory.summary import Trajectory, standardised

FEWEST = 8  # training subjects with a score after their baseline
N_FOLDS = 5
LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)  # visits from a history's end to its target
FARTHEST = 6  # standard deviations at which an input is capped, so that one wild value cannot carry a forecast
UNLIMITED = (-np.inf, np.inf)


class Forecaster(BaseEstimator):
    """Forecast `score` from each subject's history, be it one visit or many. There is nothing to tune.

    A Kalman filter extends the score's own history. A ridge regression, trained on the (history, later visit) pairs
    of each subject, corrects that from the markers' levels and slopes, the covariates, the other scores and the
    stage. A second regression serves subjects who have never had this score. Errors on subjects left out in turn
    calibrate the intervals.

    `use_scores=False` forecasts from markers and covariates alone. `limits` is the score's lowest and highest value:
    by default the cohort's declared or well-known range, and no limit if it has none.

    scikit-learn's cross-validation cannot score forecasts, so it is refused. `galenb.compare` does that job.
    """

    def __init__(self, score: str = "MMSE", use_scores: bool = True, limits: tuple[float, float] | None = None) -> None:
        self.score = score
        self.use_scores = use_scores
        self.limits = limits

    def fit(self, cohort: Cohort, y: object = None) -> "Forecaster":
        """Learn from every visit of the cohort. There is no `y`: the targets are the cohort's own later scores."""
        if y is not None or _in_cross_validation():
            raise ValueError(
                "A Forecaster takes whole histories and no y, and scikit-learn's cross-validation cannot score it, "
                "since each target has a horizon of its own. Test it with galenb.compare(cohort, score, methods)."
            )
        values = require_cohort(cohort).score(self.score)
        origin, target, weight = pairs(cohort, ~np.isnan(values))
        subjects, rank = np.unique(cohort.owner[origin], return_inverse=True)
        if len(subjects) < FEWEST:
            raise NotApplicable(
                f"Forecasting needs {FEWEST} subjects with a {self.score} score after baseline, not {len(subjects)}."
            )
        seen = np.nanmin(values), np.nanmax(values)
        if seen[0] == seen[1]:
            raise NotApplicable(f"Every {self.score} score is the same, so there is nothing to forecast.")
        declared = cohort.about.ranges.get(self.score, UNLIMITED)
        limits = np.array(declared if self.limits is None else self.limits, float)
        if limits.shape != (2,) or not (limits[0] <= seen[0] and seen[1] <= limits[1]):
            raise ValueError(f"{self.score} runs from {seen[0]:g} to {seen[1]:g}, beyond its limits {limits.tolist()}.")
        self.limits_ = limits
        self.trajectory_ = Trajectory().fit(cohort)
        self.categories_ = common_levels(cohort)
        others = common(cohort.scores.drop(columns=self.score), cohort) if self.use_scores else []
        self.scores_ = [self.score, *others]
        self.sizes_ = units.sizes(self._sized(cohort)[1])
        self.stages_ = inputs.stages(cohort) if self.use_scores else []
        assessed = inputs.assessments(cohort, self.scores_, self.stages_)
        self.mean_, self.scale_ = moments(assessed)
        self.dynamics_ = kalman.estimate((assessed - self.mean_) / self.scale_, cohort.time)
        horizon = cohort.time[target] - cohort.time[origin]
        self.usual_horizon_ = float(np.average(horizon, weights=weight))

        z, fold = (values[target] - self.mean_[0]) / self.scale_[0], rank % N_FOLDS
        markers, wide = self._markers(cohort)
        self.models_: list[dict[str, Any]] = []  # without the score's own history, then with it
        for own in range(1 + bool(self.use_scores)):
            blocks, guess, deviation = self._assessed(cohort, origin, horizon, own)
            screens = [_screen(Z, origin, z - guess, weight) for Z in wide]
            screened = np.empty((len(origin), len(wide)))
            for out in fold == np.arange(N_FOLDS)[:, None]:  # a row's own target has no part in its screened inputs
                for k, Z in enumerate(wide):
                    screened[out, k] = (Z @ _screen(Z, origin[~out], (z - guess)[~out], weight[~out]))[origin[out]]
            model = {"screens": screens, "moments": [_moments(block) for block in markers + blocks]}
            design = self._design(model, cohort, origin, horizon, markers + blocks, screened, guess, deviation)
            self.models_.append(model | regression.fit(design, z, weight, fold, self._bounds()))
        return self

    def predict(self, history: Cohort, horizon: Any = 1.0) -> np.ndarray:
        """The score `horizon` years after each subject's last visit: (n,). Give one horizon, or one per subject."""
        return self._forecast(history, horizon, 0.9)[:, 0]

    def predict_interval(self, history: Cohort, horizon: Any = 1.0, coverage: float = 0.9) -> np.ndarray:
        """The lower and upper limit that should hold the measured score with probability `coverage`: (n, 2)."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        return self._forecast(history, horizon, coverage)[:, 1:]

    def _forecast(self, history: Cohort, horizon: Any, coverage: float) -> np.ndarray:
        check_is_fitted(self, "models_")
        rows, years = require_cohort(history).last, np.asarray(horizon, dtype=float)
        require_row_order(horizon, pd.Index(history.subjects), "horizon")
        if years.shape not in ((), rows.shape):
            raise ValueError(f"Give one horizon, or one for each of the {len(rows)} subjects, not {years.shape}.")
        if not (np.isfinite(years) & (years >= 0)).all():
            raise ValueError("A horizon is the years after the last visit: it must be finite, and 0 or more.")
        years = np.broadcast_to(years, rows.shape)
        markers, wide = self._markers(history)
        names, sized = self._sized(history)
        units.require_same(self.sizes_, sized, names, units.trusted(history.about))
        result = np.empty((len(rows), 3))
        for own, model in enumerate(self.models_):
            blocks, guess, deviation = self._assessed(history, rows, years, own)
            screened = np.array([Z[rows] @ screen for Z, screen in zip(wide, model["screens"], strict=True)])
            screened = screened.reshape(len(wide), len(rows)).T
            design = self._design(model, history, rows, years, markers + blocks, screened, guess, deviation)
            served = history.last_where(~np.isnan(history.score(self.score))) >= 0 if own else slice(None)
            result[served] = regression.predict(model, design, self._bounds(), coverage)[served]
        return (result * self.scale_[0] + self.mean_[0]).clip(*self.limits_)

    def _sized(self, cohort: Cohort) -> tuple[list[str], np.ndarray]:
        """The covariates and scores that are read, and each subject's values, by which to tell their units."""
        numbers, scores = quantities(self.categories_), self.scores_ if self.use_scores else []
        values = np.hstack([require_columns(cohort.covariates, numbers), require_columns(cohort.scores, scores)])
        return [*numbers, *scores], cohort.earliest(values).to_numpy(float)

    def _bounds(self) -> np.ndarray:
        return (self.limits_ - self.mean_[0]) / self.scale_[0]

    def _markers(self, cohort: Cohort) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """At each visit: the blocks of covariates, levels and slopes; and the latest values of each wide modality."""
        blocks = [part for (_, kind), part in self.trajectory_.at_visits(cohort).items() if kind != "uncertainty"]
        wide = [standardised(cohort, learned) for learned in self.trajectory_.modalities_ if learned["wide"]]
        latest = [np.nan_to_num(carry(Z, cohort)) for Z in wide]
        return [covariates(cohort, self.categories_).to_numpy(), *blocks], latest

    def _assessed(
        self, cohort: Cohort, rows: np.ndarray, horizon: np.ndarray, own: int
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The blocks from past scores and stages at each visit, and the filter's forecast with its deviation."""
        Z = np.full((len(cohort.time), len(self.mean_)), np.nan)
        if self.use_scores:
            Z = (inputs.assessments(cohort, self.scores_, self.stages_) - self.mean_) / self.scale_
        if not own:
            Z[:, 0] = np.nan
        states = kalman.follow(Z, cohort.time, self.dynamics_)
        guess, variance = kalman.ahead(states, rows, horizon, self.dynamics_)
        blocks = [states.level[:, 1:], states.slope[:, 1:]]
        if own:
            blocks += [states.level[:, :1], np.column_stack([states.slope[:, 0], carry(Z[:, :1], cohort)])]
        return blocks, guess[:, 0], np.sqrt(variance[:, 0])

    def _design(
        self,
        model: dict[str, Any],
        cohort: Cohort,
        rows: np.ndarray,
        horizon: np.ndarray,
        blocks: list[np.ndarray],
        screened: np.ndarray,
        guess: np.ndarray,
        deviation: np.ndarray,
    ) -> regression.Design:
        """Each block enters twice: as it is, and times the horizon, where it acts on the rate of change."""
        reach = 2 * np.log((1 + horizon / self.usual_horizon_) / 2)
        followed = np.log1p(cohort.time[rows] / self.usual_horizon_)
        parts = [
            np.nan_to_num((block[rows] - mean) / scale).clip(-FARTHEST, FARTHEST)
            for block, (mean, scale) in zip(blocks, model["moments"], strict=True)
        ]
        parts = [part for part in [*parts, screened] if part.shape[1]]
        clock = 2 * np.column_stack([reach, followed, followed == 0])
        parts = [np.ones((len(rows), 1)), clock, *parts, *(part * reach[:, None] / 2 for part in parts)]
        block = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        return regression.Design(np.hstack(parts), block, guess, deviation, reach)


def _in_cross_validation() -> bool:
    """Whether scikit-learn's cross-validation is calling `fit`, directly or through a Pipeline.

    It would go on to call `score`, which is a name here. It turns that error into NaN, and a search then picks a winner
    among the NaNs. Only an error in `fit` stops it.
    """
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    nearest = takewhile(lambda module: module == __name__ or module.startswith("sklearn."), callers)
    return any(module.startswith("sklearn.model_selection") for module in nearest)


def _moments(block: np.ndarray) -> list[np.ndarray]:
    """The mean and deviation of a block's columns, which one wild value does not set."""
    return list(moments(block.clip(*extremes.limits(block))))


def pairs(cohort: Cohort, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows at which a history ends, the later scored rows that it forecasts, and each such pair's weight.

    Every subject weighs 1. Later targets and nearer histories weigh more, as a forecast starts from all that is known.
    """
    targets = np.flatnonzero(scored)
    which, lag = np.nonzero(targets[:, None] - LAGS >= cohort.first[cohort.owner[targets], None])
    target, lag = targets[which], np.array(LAGS)[lag]
    owner = cohort.owner[target]
    weight = (target - cohort.first[owner]) / lag / np.bincount(which, 1 / lag)[which]
    return target - lag, target, weight / np.bincount(owner, weight)[owner]


def _screen(Z: np.ndarray, rows: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights on the features that correlate with y beyond chance, which principal components can miss."""
    share = weight / weight.sum()
    y = y - share @ y
    r = np.bincount(rows, share * y, len(Z)) @ Z / np.sqrt(share @ y**2 + 1e-12)
    r *= np.maximum(0, 1 - 2 * np.log(Z.shape[1]) / (weight.sum() * r**2 + 1e-12))
    return r / max(np.sqrt(share @ (Z @ r)[rows] ** 2), 1e-12)
