"""What drives the result: how much worse the models do on held-out subjects when some inputs come from someone else.

`groups` says which markers are swapped together, and `swaps` says with whom. Every error here is a squared one: that of
a forecast, or the Brier score of a probability.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from galenb.cohort import Cohort, with_units_trusted
from galenb.errors import NotApplicable, nearest
from galenb.experiments import jobs, survival
from galenb.experiments.intervals import TAIL, Interval
from galenb.prepare import ICVAdjuster
from galenb.study.groups import marker_groups
from galenb.study.results import staged
from galenb.study.swaps import TURNS, n_circles, swap
from galenb.study.validation import PROBABILITY
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.progression import Progression

COLUMNS = ["task", "level", "name", "members", "importance", "low", "high"]
STAGE, RISK = "stage", "risk"
ALL_MARKERS, COVARIATES, PAST = "all markers", "covariates", "past scores and stage"

FEWEST_CIRCLES = 4  # to give an interval from: our choice, which is about a dozen subjects
CELLS_AT_ONCE = 1_000_000  # visits times columns in one call of a model: 8 MB, of which the model makes a few copies
DIGITS = 6  # of a percentage, so that round-off cannot make an input that no model reads seem to matter

Fits = Sequence[tuple[dict[str, Any], np.ndarray]]


class Inputs(NamedTuple):
    """Some columns that are swapped together. They make one row of the result for each task."""

    level: str
    name: str
    table: str  # the cohort's "features", "covariates" or "scores"; the diagnosis goes with the scores
    columns: list[str]


class Exam(NamedTuple):
    """One model's test on the subjects that it never saw."""

    history: Cohort  # what the model is shown, adjusted for head size
    errors: Callable[[Cohort], np.ndarray]  # from copies of that history, end to end, to a (copies, subjects) array


def importance(fits: Fits, cohort: Cohort, risk_horizon: float | None, cache: str = "") -> pd.DataFrame:
    """Measure how much each model relies on each modality, and on each group of correlated markers.

    Parameters
    ----------
    fits : list of (dict, ndarray of bool of shape (n_subjects,))
        Models as `fit_predictors` gives them, each with the subjects that they never saw. No subject may be in two.
    cohort : Cohort
        All the subjects, not adjusted for head size.
    risk_horizon : float or None
        The years from baseline within which risks are judged. None leaves the risks out.
    cache : str, default=""
        A folder for finished pieces, as in `jobs.run`.

    Returns
    -------
    table : DataFrame
        A row for each "task", "level" and "name", with the largest first. "members" lists the columns that were
        swapped. "importance" is the percentage by which the squared error then rose, and "low" and "high" are its 95%
        limits. A task with no model, or with too few subjects to judge, has no rows.

    Examples
    --------
    >>> import numpy as np
    >>> import galenb
    >>> from galenb.study.importance import importance
    >>> from galenb.study.models import fit_predictors
    >>> cohort = galenb.load("oasis2")
    >>> test = np.arange(len(cohort)) % 2 == 0
    >>> models = fit_predictors(cohort[~test], ["MMSE"])
    >>> table = importance([(models, test)], cohort, risk_horizon=None)
    >>> table.loc[0, ["task", "name"]].tolist()
    ['forecast of MMSE', 'past scores and stage']
    """
    _check(fits, cohort)
    if len(fits) > 1:  # the folds of one cohort share their units, however odd one fold may be
        cohort = with_units_trusted(cohort)
    markers = _markers(fits[0][0]["adjuster"].transform(cohort))
    setters = _setters(fits, cohort, risk_horizon)
    inputs = {task: markers + _other_inputs(cohort, reads_past=task != STAGE) for task in setters}

    pieces = [(setter, inputs[task]) for task in setters for setter in setters[task]]
    sums = iter(jobs.run(_judge, pieces, "importance", cache))
    rows = []
    for task in setters:
        folds = [next(sums) for _ in setters[task]]
        rows += _rows(task, inputs[task], folds)
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[-3:], float))


def by_marker(table: pd.DataFrame, task: str) -> pd.Series:
    """Give each marker the importance of its group, as `atlases.paint` takes it.

    Parameters
    ----------
    table : DataFrame
        The result of `importance`, or some of its rows.
    task : str
        One of its tasks.

    Returns
    -------
    importances : Series
        Indexed by marker. A group's importance is not divided up, since each member may stand for the rest.

    Examples
    --------
    >>> import pandas as pd
    >>> from galenb.study.importance import by_marker
    >>> row = {"task": "stage", "level": "marker", "members": "Amygdala_L, Amygdala_R", "importance": 4.0}
    >>> by_marker(pd.DataFrame([row]), "stage").to_dict()
    {'Amygdala_L': 4.0, 'Amygdala_R': 4.0}
    """
    tasks = table["task"].unique().tolist()
    if task not in tasks:
        raise ValueError(f"The table has no task {task!r}; it has {tasks}.{nearest(task, tasks)}")
    groups = table[(table["task"] == task) & (table["level"] == "marker")]
    values: dict[str, float] = {}
    for members, value in zip(groups["members"], groups["importance"], strict=True):
        values |= dict.fromkeys(next(csv.reader([members], skipinitialspace=True)), value)
    return pd.Series(values, dtype=float, name=task)


def _check(fits: Fits, cohort: Cohort) -> None:
    """Each fit must come with a mask of subjects of its own."""
    tests = [np.asarray(test) for _, test in fits]
    if not tests or any(test.dtype != bool or test.shape != cohort.shape for test in tests):
        raise ValueError(f"Give one or more pairs of models and a boolean mask of the {len(cohort)} subjects.")
    if np.sum(tests, axis=0).max() > 1:
        raise ValueError("A subject is held out by two fits, and would count twice. The masks must not overlap.")


# What is swapped.


def _markers(adjusted: Cohort) -> list[Inputs]:
    """Each modality, all of them at once, and each group of markers."""
    inputs = [Inputs("modality", name, "features", list(columns)) for name, columns in adjusted.modalities.items()]
    if len(inputs) > 1:  # two modalities can hide each other, just as two markers can
        inputs.append(Inputs("modality", ALL_MARKERS, "features", list(adjusted.features)))
    for group in marker_groups(adjusted):
        name = " and ".join(map(str, group)) if len(group) <= 2 else f"{group[0]} and {len(group) - 1} more"
        inputs.append(Inputs("marker", name, "features", group))
    return inputs


def _other_inputs(cohort: Cohort, reads_past: bool) -> list[Inputs]:
    """What a model reads besides the markers."""
    inputs = []
    if len(cohort.covariates.columns):
        inputs.append(Inputs("modality", COVARIATES, "covariates", list(cohort.covariates)))
    if reads_past:
        inputs.append(Inputs("modality", PAST, "scores", list(cohort.scores)))
    return inputs


def _values(history: Cohort, table: str) -> np.ndarray:
    """One of the cohort's tables as an array. The scores have the diagnosis as a last column."""
    if table == "features":
        return history.features.to_numpy(float)
    values = getattr(history, table).to_numpy(object)
    return np.column_stack([values, history.diagnosis]) if table == "scores" else values


def _swapped(history: Cohort, batch: list[Inputs], rng: np.random.Generator) -> tuple[list[np.ndarray], Cohort]:
    """For a `batch` of inputs from one table: their circles, and a copy of the history for each input and turn."""
    table = batch[0].table
    frame = getattr(history, table)
    original = _values(history, table)
    values = np.tile(original, (len(batch), TURNS, 1, 1))
    circles = []
    for k, inputs in enumerate(batch):
        columns = frame.columns.get_indexer(inputs.columns) if table == "features" else slice(None)
        circle, values[k][:, :, columns] = swap(original[:, columns], history, rng)
        circles.append(circle)

    values = values.reshape(-1, original.shape[1])
    parts: dict[str, Any] = {table: pd.DataFrame(values[:, : frame.shape[1]], columns=frame.columns, copy=False)}
    if table != "features":
        parts[table] = parts[table].astype(frame.dtypes)
    if table == "scores":
        parts["diagnosis"] = values[:, -1]

    blank = replace(history, **{table: frame.iloc[:, :0]})  # this table is about to be replaced, so do not copy it
    copies = blank[np.tile(np.arange(len(history)), len(batch) * TURNS)]
    # The real history has had its units checked. Many copies of a few odd subjects would look like a whole odd cohort.
    return circles, with_units_trusted(replace(copies, **parts))


def _batches(inputs: list[Inputs], history: Cohort) -> Iterator[list[Inputs]]:
    """The inputs in order, with as many groups of markers at a time as fit in memory."""
    markers = [one for one in inputs if one.table == "features"]
    size = max(CELLS_AT_ONCE // max(TURNS * history.features.size, 1), 1)
    for start in range(0, len(markers), size):
        yield markers[start : start + size]
    for other in inputs[len(markers) :]:
        yield [other]


# The three kinds of test.


def _setters(fits: Fits, cohort: Cohort, risk_horizon: float | None) -> dict[str, list[Callable[[], Exam]]]:
    """For each task, and each fit that has a model for it: the call that sets its exam."""
    setters: dict[str, list[Callable[[], Exam]]] = defaultdict(list)
    fates = _fates(fits, cohort, risk_horizon)
    for models, test in fits:
        held_out = cohort[test]
        if not len(held_out):
            continue
        adjuster = models["adjuster"]
        for score, forecaster in models.get("forecasters", {}).items():
            setters[f"forecast of {score}"].append(partial(_forecast_exam, forecaster, adjuster, held_out))
        if "stager" in models:
            setters[STAGE].append(partial(_stage_exam, models["stager"], adjuster, held_out))
        if "progression" in models and fates is not None:
            setter = partial(_risk_exam, models["progression"], adjuster, held_out, fates[test], risk_horizon)
            setters[RISK].append(setter)
    return setters


def _fates(fits: Fits, cohort: Cohort, horizon: float | None) -> pd.DataFrame | None:
    """Everyone's `survival.outcomes`, or None if no risks can be judged."""
    with_risks = [(models["progression"], test) for models, test in fits if "progression" in models]
    if horizon is None or not with_risks:
        return None
    progressions, tests = zip(*with_risks, strict=True)
    try:
        fates = survival.outcomes(cohort, progressions[0].to, horizon)
        survival.require_enough(fates[np.any(tests, axis=0)], horizon)
    except NotApplicable:
        return None
    return fates


def _forecast_exam(forecaster: Forecaster, adjuster: ICVAdjuster, cohort: Cohort) -> Exam:
    """Forecast each subject's last score from the visits before it."""
    history, observed, horizon = adjuster.transform(cohort).hold_out(forecaster.score)

    def errors(copies: Cohort) -> np.ndarray:
        forecasts = forecaster.predict(copies, np.resize(horizon, len(copies)))
        return (forecasts.reshape(-1, len(history)) - observed) ** 2

    return Exam(history, errors)


def _stage_exam(stager: Any, adjuster: ICVAdjuster, cohort: Cohort) -> Exam:
    """Give the probability of each stage at each subject's last diagnosed visit."""
    observed = staged(stager, cohort)["observed"]
    truth = observed.to_numpy()[:, None] == np.array(stager.stages, dtype=object)
    judged = truth.any(axis=1)
    if not judged.any():
        raise NotApplicable("No subject has one of the model's stages.")
    diagnosed = cohort[judged]
    measured = diagnosed.until(diagnosed.last_where(pd.notna(diagnosed.diagnosis)))
    history = adjuster.transform(measured)

    # The Stager reads volumes as measured, and allows for head size itself. So a swapped volume is put back into its
    # new owner's head. Otherwise any volume at all would seem to matter, just by not fitting that head.
    from_head_size = measured.features.to_numpy(float) - history.features.to_numpy(float)

    def errors(copies: Cohort) -> np.ndarray:
        n_copies = len(copies) // len(history)
        as_measured = replace(copies, features=copies.features + np.tile(from_head_size, (n_copies, 1)))
        chances = staged(stager, as_measured)[[f"{PROBABILITY}{stage}" for stage in stager.stages]].to_numpy()
        return ((chances.reshape(n_copies, len(history), -1) - truth[judged]) ** 2).sum(axis=2)

    return Exam(history, errors)


def _risk_exam(
    progression: Progression, adjuster: ICVAdjuster, cohort: Cohort, fates: pd.DataFrame, horizon: Any
) -> Exam:
    """Give the risk from baseline. A censored subject's error weighs nothing, but they still give their values."""
    at_risk = fates["at risk"].to_numpy()
    if not at_risk.any():
        raise NotApplicable("No subject is at risk at baseline.")
    event, weight = fates.loc[at_risk, ["event", "weight"]].to_numpy().T
    baselines = cohort.until(np.where(at_risk, cohort.first, -1))
    history = adjuster.transform(baselines)

    def errors(copies: Cohort) -> np.ndarray:
        risk = progression.predict_risk(copies, horizon).reshape(-1, len(history))
        return weight * survival.squared_errors(risk, event)

    return Exam(history, errors)


# From errors to intervals.


def _judge(setter: Callable[[], Exam], inputs: list[Inputs]) -> np.ndarray:
    """(inputs, 2, circles): each circle's total error on its own values, and the rise in that on swapped ones."""
    try:
        history, errors = setter()
    except NotApplicable:  # none of these subjects can be judged; another fold's may be
        return np.empty((len(inputs), 2, 0))
    if len(history) == 1:  # a lone subject has no one to swap with
        return np.empty((len(inputs), 2, 0))

    (own,) = errors(history)
    rng = np.random.default_rng(0)
    sums = []
    for batch in _batches(inputs, history):
        circles, copies = _swapped(history, batch, rng)
        swapped = errors(copies).reshape(len(batch), TURNS, len(history)).mean(axis=1)
        for circle, rise in zip(circles, swapped - own, strict=True):
            sums.append([np.bincount(circle, own), np.bincount(circle, rise)])
    return np.reshape(sums, (len(inputs), 2, n_circles(len(history))))


def _rows(task: str, inputs: list[Inputs], folds: list[np.ndarray]) -> list[tuple]:
    """One task's rows, from the sums of `_judge`: the modalities and then the markers, each with the largest first."""
    sums = np.concatenate(folds, axis=2)
    if sums.shape[2] < FEWEST_CIRCLES or not sums[:, 0].any():
        return []
    rows = []
    for one, (error, rise) in zip(inputs, sums, strict=True):
        rows.append((task, one.level, one.name, _as_text(one.columns), *_percent_rise(error, rise)))
    return sorted(rows, key=lambda row: (row[1] == "marker", -row[4]))


def _percent_rise(error: np.ndarray, rise: np.ndarray) -> Interval:
    """The total rise as a percentage of the total error, with the usual limits of a ratio over independent circles.

    The limits take the models as given. Folds train each other's models, which lowers their coverage a little.
    """
    n = len(error)
    ratio = rise.sum() / error.sum()
    variance = np.var(rise - ratio * error, ddof=1) / (n * error.mean() ** 2)
    margin = stats.t.ppf(1 - TAIL, n - 1) * np.sqrt(variance)
    limits = 100 * np.array([ratio, ratio - margin, ratio + margin])
    return Interval(*limits.round(DIGITS))


def _as_text(columns: list[str]) -> str:
    """Names with commas between. One that holds a comma or a quotation mark is quoted, as in a CSV file."""
    names = [str(name) for name in columns]
    return ", ".join('"' + name.replace('"', '""') + '"' if {",", '"'} & set(name) else name for name in names)
