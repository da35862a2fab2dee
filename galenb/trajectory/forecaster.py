"""Forecaster: a score at any horizon, with an interval whose width follows the subject and the horizon.

This module turns a Cohort into the rows and columns of a regression. `kalman` makes the first guess, and `regression`
corrects it and finds the intervals.
"""

import inspect
import traceback
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.history import carry, common
from galenb.trajectory import inputs, kalman, regression

UNLIMITED = (-np.inf, np.inf)
FEWEST_SCORED_SUBJECTS = 8  # with a score after baseline: our choice, which leaves six to fit on in every fold
USUAL_COVERAGE = 0.9

# The visits from a history's end to its target. They thin out, so that a long history does not give a pair for every
# two of its visits.
LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256])

# These two were chosen by trial. Larger columns need smaller coefficients, so a weight eases a block's penalty.
CLOCK_WEIGHT = 2  # of the columns that give the horizon and the years followed
RATE_WEIGHT = 0.5  # of a block times the horizon, beside the block itself


class Pairs(NamedTuple):
    """The examples that the Forecaster learns from. Each is a history, and a later scored visit of that subject."""

    origin: np.ndarray  # the row at which the history ends
    target: np.ndarray  # the row of the later visit
    weight: np.ndarray


class Known(NamedTuple):
    """What some forecasts start from. The blocks have a row for each visit, and the rest one for each forecast."""

    blocks: list[np.ndarray]  # groups of inputs, such as the covariates or one modality's slopes
    origin: np.ndarray  # the visit from which the forecast starts
    followed: np.ndarray  # years from baseline to that visit
    horizon: np.ndarray  # years from that visit to the target
    guess: np.ndarray  # the Kalman filter's forecast, in standard units
    deviation: np.ndarray  # and its standard deviation


class Forecaster(inputs.HistoryReader):
    """Forecast a score from each subject's history, be it one visit or many. There is nothing to tune.

    A Kalman filter extends the score's own history, as a first guess. A ridge regression corrects that guess from the
    markers' levels and slopes, the covariates, the other scores and the stage. It learns by cutting each training
    subject's history short, at many places, and forecasting their later visits. Its errors on subjects left out in
    turn calibrate the intervals. A second regression serves subjects who have never had this score.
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
        The regression without the score's own history and, if `use_scores`, the one with it.
    sizes_ : ndarray of shape (2, n_quantities)
        The order of magnitude of each covariate and score that is read, by which other units are refused.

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
        origin, target, weight = pairs(cohort, ~np.isnan(values))
        subjects, subject_of_pair = np.unique(cohort.owner[origin], return_inverse=True)
        if len(subjects) < FEWEST_SCORED_SUBJECTS:
            raise NotApplicable(
                f"Forecasting needs {FEWEST_SCORED_SUBJECTS} subjects with a {self.score} score after baseline, "
                f"not {len(subjects)}."
            )
        self.limits_ = self._checked_limits(cohort, values)
        self._learn_inputs(cohort, *self._assessed(cohort))

        horizon = cohort.time[target] - cohort.time[origin]
        self.usual_horizon_ = float(np.average(horizon, weights=weight))
        z = (values[target] - self.mean_[0]) / self.scale_[0]  # the targets, in standard units
        fold = subject_of_pair % inputs.N_FOLDS  # all of a subject's pairs are in one fold
        markers, wide = self._markers(cohort)

        self.models_: list[dict[str, Any]] = []
        for own_history in self._cases():
            known = self._known(cohort, markers, origin, horizon, own_history)
            missed = z - known.guess
            model: dict[str, Any] = {
                "screens": [inputs.screen(Z, origin, missed, weight) for Z in wide],
                "moments": [inputs.limited_moments(block) for block in known.blocks],
            }
            screened = inputs.screened_out_of_fold(wide, origin, missed, weight, fold)
            design = self._design(known, model["moments"], screened)
            model |= regression.fit(design, z, weight, fold, self._standard_limits())
            self.models_.append(model)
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
        markers, wide = self._markers(history)
        self._require_same_units(history)

        origin = history.last
        result = np.empty((len(history), 3))
        for own_history, model in zip(self._cases(), self.models_, strict=True):
            known = self._known(history, markers, origin, years, own_history)
            screened = inputs.screened(wide, model["screens"], origin)
            design = self._design(known, model["moments"], screened)
            forecast = regression.predict(model, design, self._standard_limits(), coverage)

            # The first regression serves everyone. The second takes over those who have ever had the score.
            served = np.ones(len(history), bool)
            if own_history:
                served = history.last_where(~np.isnan(history.score(self.score))) >= 0
            result[served] = forecast[served]

        lowest, highest = self.limits_
        return (result * self.scale_[0] + self.mean_[0]).clip(lowest, highest)

    def _cases(self) -> list[bool]:
        """For each regression in `models_`, whether it reads the score's own history."""
        return [False, True] if self.use_scores else [False]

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
        self, cohort: Cohort, markers: list[np.ndarray], origin: np.ndarray, horizon: np.ndarray, own_history: bool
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
        guess, variance = kalman.ahead(states, origin, horizon, self.dynamics_)

        blocks = list(markers)
        blocks.append(states.level[:, 1:])  # the other scores and the stage
        blocks.append(states.slope[:, 1:])
        if own_history:
            latest_score = carry(Z[:, :1], cohort)
            blocks.append(states.level[:, :1])
            blocks.append(np.column_stack([states.slope[:, 0], latest_score]))
        return Known(blocks, origin, cohort.time[origin], horizon, guess[:, 0], np.sqrt(variance[:, 0]))

    def _design(self, known: Known, block_moments: list[list[np.ndarray]], screened: np.ndarray) -> regression.Design:
        """The regression's columns, in blocks: a constant, the clock, the inputs, and the inputs times the horizon.

        An input can act in two ways. A small hippocampus may mean a lower score at any horizon, or a faster decline.
        The block as it is gives the first, and the block times the horizon gives the second.
        """
        # The horizon enters as its `reach`. That is 0 at the usual horizon, and near there it is horizon / usual - 1.
        # Far beyond, it grows as a logarithm, so that a long horizon does not multiply the correction without bound.
        reach = 2 * np.log((1 + known.horizon / self.usual_horizon_) / 2)
        followed = np.log1p(known.followed / self.usual_horizon_)
        at_baseline = followed == 0
        clock = CLOCK_WEIGHT * np.column_stack([reach, followed, at_baseline])

        plain = inputs.standard_blocks(known.blocks, block_moments, known.origin)
        plain.append(screened)
        rates = [RATE_WEIGHT * part * reach[:, None] for part in plain]

        constant = np.ones((len(reach), 1))
        X, block_of_column = inputs.side_by_side([constant, clock, *plain, *rates])
        return regression.Design(X, block_of_column, known.guess, known.deviation, reach)


def pairs(cohort: Cohort, scored: np.ndarray) -> Pairs:
    """Pair each `scored` visit with histories that end before it.

    A subject with visits 0, 1 and 2 gives three pairs: 0 → 1, 1 → 2 and 0 → 2. A real forecast starts from all that is
    known, so later targets and nearer histories weigh more. Target number k weighs k, and shares that among its
    histories by 1 / lag. The weights are then scaled so that every subject weighs 1: here 1/3, 4/9 and 2/9.
    """
    targets = np.flatnonzero(scored)
    n_earlier = targets - cohort.first[cohort.owner[targets]]  # the subject's visits before each target
    which_target, which_lag = np.nonzero(n_earlier[:, None] >= LAGS)
    target = targets[which_target]
    lag = LAGS[which_lag]

    total_of_target = np.bincount(which_target, 1 / lag)
    weight = n_earlier[which_target] / lag / total_of_target[which_target]
    owner = cohort.owner[target]
    total_of_subject = np.bincount(owner, weight)
    return Pairs(origin=target - lag, target=target, weight=weight / total_of_subject[owner])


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
