"""Forecaster: a score at any horizon, with an interval whose width follows the subject and the horizon.

This module turns a Cohort into what is `known` at each forecast. `kalman` makes the first guess, `ensemble` improves on
it with three models, and `spread` finds the intervals.
"""

import inspect
import traceback
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.history import carry, common
from galenb.trajectory import ensemble, inputs, kalman, spread
from galenb.trajectory.known import Known, how_erratic, own_past, surprises
from galenb.trajectory.pairs import pairs

UNLIMITED = (-np.inf, np.inf)
FEWEST_SCORED_SUBJECTS = 8  # with a score after baseline: our choice, which leaves six to fit on in every fold
USUAL_COVERAGE = 0.9


class Forecaster(inputs.HistoryReader):
    """Forecast a score from each subject's history, be it one visit or many. There is nothing to tune.

    A Kalman filter extends the score's own history, as a first guess. Three unlike models improve on it, from the
    markers' levels and slopes, the covariates, the other scores and the stage: a line, a smooth curve and a forest of
    trees. They learn by cutting each training subject's history short, at many places, and forecasting their later
    visits. Their errors on subjects left out in turn set each one's share in the average, and calibrate the intervals.
    An interval is lopsided where errors are, as near a limit, and follows how erratic the subject's scores have been.

    All this is fitted a second time, for subjects who have never had this score.
    A cohort with no markers is forecast from the rest.

    scikit-learn's cross-validation cannot score forecasts, so it is refused. `galenb.compare` does that job.

    Parameters
    ----------
    score : str, default="MMSE"
        The score to forecast.
    use_scores : bool, default=True
        Whether past scores, of every kind, and past stages are inputs. False leaves the markers and covariates.
    limits : tuple of (float, float) or None, default=None
        The score's lowest and highest value. None takes the cohort's declared or well-known range, and no limit if it
        has none. `(-inf, inf)` lifts them.

    Attributes
    ----------
    limits_ : ndarray of shape (2,)
        The limits in use. Forecasts and intervals stay inside them.
    trajectory_ : Trajectory
        Gives the markers' levels and slopes.
    categories_ : dict of str to list of str or None
        The covariates that are read: each one's categories, or None if it is a number.
    scores_ : list of str
        `score`, and then the other scores that are read.
    stages_ : list
        The stages from healthy to worst. It is empty if the diagnosis is not read.
    mean_ : ndarray of shape (n_assessments,)
        The training mean of each of `scores_`, and then of the place in `stages_`, if that is read.
    scale_ : ndarray of shape (n_assessments,)
        The standard deviation of each of those.
    dynamics_ : ndarray of shape (7, n_assessments)
        The Kalman filter's parameters for each of those.
    usual_horizon_ : float
        The mean years from a history to its target, in training.
    models_ : list of dict
        What was fitted without the score's own history and, if `use_scores`, with it. Each one's "blend" has the shares
        of the line, the curve and the trees. With under 20 subjects who have a score after baseline, the line forecasts
        alone.
    sizes_ : ndarray of shape (2, n_quantities)
        The order of magnitude of each covariate and score that is read, by which a batch in other units is refused.

    See Also
    --------
    Trajectory : The levels and slopes alone, for a model of your own.
    compare : Tests forecasts on subjects left out, beside other methods.

    Examples
    --------
    >>> import galenb
    >>> cohort = galenb.load("oasis2")
    >>> forecaster = galenb.Forecaster(score="MMSE").fit(cohort[:120])
    >>> forecast = forecaster.predict(cohort[120:], horizon=2.0)
    >>> forecast.shape
    (30,)
    >>> low, high = forecaster.predict_interval(cohort[120:], horizon=2.0).T
    >>> bool(((low <= forecast) & (forecast <= high) & (high <= 30)).all())
    True
    """

    def __init__(self, score: str = "MMSE", use_scores: bool = True, limits: tuple[float, float] | None = None) -> None:
        self.score = score
        self.use_scores = use_scores
        self.limits = limits

    def fit(self, cohort: Cohort, y: object = None) -> "Forecaster":
        """Learn from every visit of the cohort.

        Parameters
        ----------
        cohort : Cohort
            The training subjects' whole histories.
        y : None
            Must be None: the targets are the cohort's own later scores.

        Returns
        -------
        self : Forecaster
            The fitted forecaster.

        Raises
        ------
        NotApplicable
            If the cohort lacks the score, the score never varies, or fewer than 8 subjects have it after baseline.
        """
        if y is not None or _in_cross_validation():
            raise ValueError(
                "A Forecaster takes whole histories and no y, and scikit-learn's cross-validation cannot score it, "
                "since each target has a horizon of its own. Test it with galenb.compare(cohort, score, methods)."
            )
        values = require_cohort(cohort).score(self.score)
        examples = pairs(cohort, ~np.isnan(values))
        if examples.n_subjects < FEWEST_SCORED_SUBJECTS:
            raise NotApplicable(
                f"Forecasting needs {FEWEST_SCORED_SUBJECTS} subjects with a {self.score} score after baseline, "
                f"not {examples.n_subjects}."
            )
        self.limits_ = self._checked_limits(cohort, values)
        self._learn_inputs(cohort, *self._assessed(cohort))

        horizon = cohort.time[examples.target] - cohort.time[examples.origin]
        self.usual_horizon_ = float(np.average(horizon, weights=examples.weight))
        z = (values[examples.target] - self.mean_[0]) / self.scale_[0]  # the targets, in standard units
        markers = self._markers(cohort)

        self.models_: list[dict[str, Any]] = []
        for own_history in self._cases():
            known = self._known(cohort, markers, examples.origin, horizon, own_history)
            model, unseen = ensemble.fit(known, z, examples, self._standard_limits())
            self.models_.append(model | spread.fit(known, unseen, z - unseen, examples))
        return self

    def predict(self, history: Cohort, horizon: Any = 1.0) -> np.ndarray:
        """Forecast the score `horizon` years after each subject's last visit.

        Parameters
        ----------
        history : Cohort
            Subjects with the columns of training, which are matched by name. One visit is enough, with any gaps.
        horizon : float or array-like of shape (n_subjects,), default=1.0
            Years after the last visit, 0 or more: one number for everyone, or one for each subject.

        Returns
        -------
        forecast : ndarray of shape (n_subjects,)
            Entry i belongs to `history.subjects[i]`.
        """
        return self._forecast(history, horizon, USUAL_COVERAGE)[:, 0]

    def predict_interval(self, history: Cohort, horizon: Any = 1.0, coverage: float = USUAL_COVERAGE) -> np.ndarray:
        """Give an interval for the score that will be measured `horizon` years after each subject's last visit.

        Parameters
        ----------
        history : Cohort
            As for `predict`.
        horizon : float or array-like of shape (n_subjects,), default=1.0
            As for `predict`.
        coverage : float, default=0.9
            The share of measured scores that such intervals should hold, between 0 and 1.

        Returns
        -------
        interval : ndarray of shape (n_subjects, 2)
            The lower and the upper limit. The forecast lies between them, though not always in the middle.
        """
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        return self._forecast(history, horizon, coverage)[:, 1:]

    def _forecast(self, history: Cohort, horizon: Any, coverage: float) -> np.ndarray:
        """(subjects, 3): the forecast, its lower limit and its upper limit, in the score's own units."""
        check_is_fitted(self, "models_")
        years = inputs.checked_horizon(horizon, require_cohort(history))
        markers = self._markers(history)
        self._require_same_units(history)

        result = np.empty((len(history), 3))
        for own_history, model in zip(self._cases(), self.models_, strict=True):
            served = self._served(history, own_history)
            if served.any():
                known = self._known(history, markers, history.last[served], years[served], own_history)
                forecast = ensemble.predict(model, known, self._standard_limits())
                result[served] = np.column_stack([forecast, spread.interval(model, known, forecast, coverage)])

        lowest, highest = self.limits_
        return (result * self.scale_[0] + self.mean_[0]).clip(lowest, highest)

    def _cases(self) -> list[bool]:
        """For each entry of `models_`, whether it reads the score's own history."""
        return [False, True] if self.use_scores else [False]

    def _served(self, history: Cohort, own_history: bool) -> np.ndarray:
        """Which subjects a case forecasts. The one that reads the score's history takes all who have ever had it."""
        if not self.use_scores:
            return np.ones(len(history), bool)
        has_history = history.last_where(~np.isnan(history.score(self.score))) >= 0
        return has_history == own_history

    def _checked_limits(self, cohort: Cohort, values: np.ndarray) -> np.ndarray:
        """The score's lowest and highest value. The training `values` must lie between them, and must vary."""
        lowest, highest = np.nanmin(values), np.nanmax(values)
        if lowest == highest:
            raise NotApplicable(f"Every {self.score} score is the same, so there is nothing to forecast.")
        declared = cohort.about.ranges.get(self.score, UNLIMITED)
        limits = np.array(declared if self.limits is None else self.limits, float)
        if limits.shape != (2,) or not (limits[0] <= lowest and highest <= limits[1]):
            raise ValueError(f"{self.score} runs from {lowest:g} to {highest:g}, beyond its limits {limits.tolist()}.")
        return limits

    def _standard_limits(self) -> np.ndarray:
        return (self.limits_ - self.mean_[0]) / self.scale_[0]

    def _assessed(self, cohort: Cohort) -> tuple[list[str], list[Any]]:
        """The scores and the stages to follow. The score to forecast is first, so it is column 0 of the assessments."""
        if not self.use_scores:
            return [self.score], []
        others = common(cohort.scores.drop(columns=self.score), cohort)
        return [self.score, *others], inputs.stages(cohort)

    def _scores_read(self) -> list[str]:
        return self.scores_ if self.use_scores else []

    def _known(
        self, cohort: Cohort, markers: inputs.Markers, origin: np.ndarray, horizon: np.ndarray, own_history: bool
    ) -> Known:
        """Follow the past scores and stages, for the first guess and for more blocks beside the `markers`.

        What must not be read is turned into gaps. The filter then gives what is usual in the cohort.
        """
        if self.use_scores:
            Z = self._standard_assessments(cohort)
        else:
            Z = np.full((len(cohort.time), len(self.mean_)), np.nan)
        if not own_history:
            Z[:, 0] = np.nan
        states = kalman.follow(Z, cohort.time, self.dynamics_)
        _, variance = kalman.ahead(states, origin, horizon, self.dynamics_)
        surprise = surprises(Z[:, 0], states, cohort)

        blocks = list(markers.blocks)
        blocks.append(states.level[:, 1:])  # the other scores and the stage
        blocks.append(states.slope[:, 1:])
        if own_history:
            latest_score = carry(Z[:, :1], cohort)
            blocks.append(states.level[:, :1])
            blocks.append(np.column_stack([states.slope[:, 0], latest_score]))
        return Known(
            blocks=blocks,
            past=own_past(Z[:, 0], surprise, cohort) if own_history else [],
            wide=markers.wide,
            narrow=markers.narrow,
            time=cohort.time,
            levels=states.level[:, 0],
            slopes=states.slope[:, 0],
            origin=origin,
            horizon=horizon,
            deviation=np.sqrt(variance[:, 0]),
            erratic=how_erratic(surprise, cohort)[origin],
            usual_horizon=self.usual_horizon_,
        )


def _in_cross_validation() -> bool:
    """Whether scikit-learn's cross-validation is calling `fit`, directly or through a Pipeline.

    It would go on to call `score`, which is a name here. It turns that error into NaN, and a search then picks a winner
    among the NaNs. Only an error in `fit` stops it.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("sklearn.model_selection"):
            return True
        if module != __name__ and not module.startswith("sklearn."):
            return False  # someone's own code is calling, and it may well know how to score a forecast
    return False
