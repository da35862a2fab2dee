"""The leak-free forecast benchmark: each subject's last score from their earlier visits, in folds of subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from galenb import extremes
from galenb.cohort import Cohort, require_cohort, require_markers, with_units_trusted
from galenb.errors import NotACohort, NotAMatrix, NotApplicable, nearest
from galenb.estimators import in_subject_order, require_choice
from galenb.experiments import jobs
from galenb.experiments.folds import held_out, last_step, picks_columns, require_estimators
from galenb.experiments.forecast_controls import TunedRidge, controls
from galenb.experiments.intervals import bootstrap, bootstrap_interval
from galenb.experiments.summaries import HORIZON, PAST, Context, Scaled, summary
from galenb.prepare import ICVAdjuster
from galenb.trajectory.forecaster import UNLIMITED, USUAL_COVERAGE
from galenb.trajectory.inputs import assessments, stages

MARKERS = "markers"
WITH_SCORES = "markers and past scores"
INPUTS = (MARKERS, WITH_SCORES)
METHODS = tuple(controls("MMSE"))
N_FOLDS = 5
FEWEST_TARGETS = 12  # subjects with a visit before a scored one, which leaves a Forecaster enough to learn from


def compare(
    cohort: Cohort,
    score: str,
    methods: Mapping[str, Any] | None = None,
    *,
    against: Sequence[str] = METHODS,
    full: bool = False,
    seed: int = 0,
    cache: str = "",
) -> pd.DataFrame:
    """Hide each subject's last `score`, and forecast it with your `methods` and the built-in ones, in five folds.

    Parameters
    ----------
    cohort : Cohort
    score : str
    methods : dict of name to estimator, optional
        Each is unfitted, and of one of these kinds:

        - a forecaster, with `fit(cohort)` and `predict(history, horizon=...)`;
        - a regressor or Pipeline that takes a Cohort. Past scores are the modality "past scores", and the horizon is
          the covariate "horizon". A Pipeline's last step also gets the covariates, the years followed and the horizon
          as further columns;
        - a transformer of Cohorts, which is followed by the controls' tuned ridge regression;
        - a regressor of matrices. It gets each input's latest value, then those further columns, all standardised.
          If it holds a ColumnTransformer, they come with their names.
    against : sequence of str, default all
        The built-in methods to run. The Forecaster always runs.
    full : bool, default=False
        Whether to tune GALE and PCA over a wider grid, and to grow more trees.
    seed : int, default=0
        Chooses the folds.
    cache : str, default=""
        A folder in which finished fits are kept, so that a killed run can carry on. By default none are kept.

    Returns
    -------
    DataFrame
        A row for each set of `inputs` and each `method`: the number of `subjects`, the `rmse`, and its `difference`
        from the Forecaster's, with a paired 95% interval from `low` to `high`. A cohort with no markers has no rows
        for the inputs "markers".

    Examples
    --------
    >>> import galenb
    >>> from sklearn.svm import SVR
    >>> table = galenb.compare(galenb.load("oasis2"), "MMSE", {"mine": SVR()}, against=["last visit"])
    >>> table[table.inputs == "markers"].method.tolist()
    ['last visit', 'Forecaster', 'mine']
    """
    return errors(forecasts(cohort, score, methods, against=against, full=full, seed=seed, cache=cache))


def forecasts(
    cohort: Cohort,
    score: str,
    methods: Mapping[str, Any] | None = None,
    *,
    against: Sequence[str] = METHODS,
    inputs: Sequence[str] = INPUTS,
    min_follow_ups: int = 0,
    full: bool = False,
    seed: int = 0,
    cache: str = "",
) -> pd.DataFrame:
    """Every method's held-out forecast for every subject. These are participants' rows: report only aggregates."""
    methods = methods or {}
    require_estimators(methods, taken=METHODS)
    for given in inputs:
        require_choice("Each of inputs", given, INPUTS)
    for name in against:
        if name not in METHODS:
            raise ValueError(f"There is no method {name!r}; choose from {list(METHODS)}.{nearest(name, METHODS)}")
    for name, method in methods.items():
        its_score = getattr(last_step(method), "score", None)  # a regressor's is a method, and a forecaster's a name
        if isinstance(its_score, str) and its_score != score:
            raise ValueError(f"Method {name!r} forecasts {its_score!r}, not {score!r}. Give it score={score!r}.")

    if WITH_SCORES not in inputs:
        require_markers(cohort, "A forecast without past scores")
    elif not require_cohort(cohort).modalities:
        inputs = [WITH_SCORES]

    history, _, _ = cohort.hold_out(score)
    cohort = cohort[pd.Index(cohort.subjects).isin(history.subjects[history.n_visits > min_follow_ups])]
    if len(cohort) < FEWEST_TARGETS:
        raise NotApplicable(
            f"The benchmark needs {FEWEST_TARGETS} subjects with {min_follow_ups + 1} or more visits before their last "
            f"{score} score, and there are {len(cohort)}."
        )

    tests = held_out(len(cohort), N_FOLDS, seed)
    built_in = [*against, "Forecaster"]
    work = [(cohort, score, given, test, methods, built_in, full) for given, test in product(inputs, tests)]
    table = pd.concat(jobs.run(_forecast_fold, work, "forecasts", cache), ignore_index=True)

    history, observed, horizon = cohort.hold_out(score)
    stage = pd.Series(history.diagnosis).groupby(history.owner).last()
    facts = pd.DataFrame({"fold": tests.argmax(axis=0), "stage": stage, "horizon": horizon, "observed": observed})
    return table.join(facts, on="row")


@dataclass(frozen=True)
class Fold:
    """All that a method may see in one fold: none of the test subjects' targets, nor any later visit of theirs."""

    # For a forecaster:
    training: Cohort  # the training subjects, with all their visits
    history: Cohort  # the test subjects, before their targets
    horizon: np.ndarray
    # For a regressor, histories that hold their past scores as features and their horizon as a covariate:
    train: Cohort
    y: np.ndarray
    test: Cohort


def make_fold(cohort: Cohort, score: str, inputs: str, test: np.ndarray) -> Fold:
    """Hold out the subjects `test`. Every method gets the care that ours take: for extremes, and for head size."""
    limits = extremes.limits(cohort[~test].features.to_numpy())
    limited = pd.DataFrame(cohort.features.to_numpy().clip(*limits), columns=cohort.features.columns)
    cohort = with_units_trusted(replace(cohort, features=limited))

    adjuster = ICVAdjuster().fit(cohort[~test])
    history, y, horizon = cohort.hold_out(score)
    history = adjuster.transform(history)
    if inputs == MARKERS:
        history = replace(history, scores=history.scores * np.nan, diagnosis=np.full(len(history.time), None))

    flat = replace(history, covariates=history.covariates.assign(**{HORIZON: horizon[history.owner]}))
    if inputs == WITH_SCORES:
        order = stages(history)
        names = [f"past {name}" for name in history.scores] + (["past stage"] if order else [])
        past = pd.DataFrame(assessments(history, list(history.scores), order), columns=names)
        modalities = {**history.modalities, PAST: tuple(names)}
        flat = replace(flat, features=pd.concat([history.features, past], axis=1), modalities=modalities)
    return Fold(adjuster.transform(cohort[~test]), history[test], horizon[test], flat[~test], y[~test], flat[test])


def _forecast_fold(
    cohort: Cohort, score: str, inputs: str, test: np.ndarray, own: Mapping, against: list[str], full: bool
) -> pd.DataFrame:
    fold = make_fold(cohort, score, inputs, test)
    highest_rank = max(1, min(fold.train.features.shape[1], len(fold.y)) - 1)
    built_in = controls(score, inputs == WITH_SCORES, full, highest_rank)
    methods = {name: method for name, method in built_in.items() if name in against} | dict(own)

    rows = np.flatnonzero(test)
    tables = []
    for name, method in methods.items():
        values = np.column_stack([forecast(method, fold)]).astype(float)
        if values.shape not in ((len(rows), 1), (len(rows), 3)) or not np.isfinite(values).all():
            raise ValueError(f"Method {name!r} must give one finite forecast for each subject.")
        values = values.clip(*cohort.about.ranges.get(score, UNLIMITED))
        columns = dict(zip(["forecast", "lower", "upper"], values.T, strict=False))
        tables.append(pd.DataFrame({"inputs": inputs, "method": name, "row": rows} | columns))
    return pd.concat(tables)


def forecast(method: Any, fold: Fold) -> np.ndarray:
    """Fit any of the kinds of method that `compare` takes. Gives a forecast, and its limits if the method has them."""
    last = last_step(method)
    predict = getattr(last, "predict", None) or getattr(type(last), "predict", None)  # some hide it until fitted
    if predict is None:
        return _on_cohorts(TunedRidge([Scaled(method)]), fold)
    if "horizon" in signature(predict).parameters:
        return _as_forecaster(clone(method, safe=False), fold)

    # Nothing in a regressor says whether it takes a Cohort or a matrix, so each is offered in turn. If both fail, the
    # error that is raised is the one from the kind of input that it wanted.
    try:
        return _on_cohorts(clone(method, safe=False), fold)
    except Exception as with_cohort:
        try:
            return _on_cohorts(make_pipeline(summary("last"), clone(method, safe=False)), fold)
        except (NotACohort, AttributeError):
            if isinstance(with_cohort, NotAMatrix):
                raise
        raise


def _as_forecaster(model: Any, fold: Fold) -> np.ndarray:
    model.fit(fold.training)
    expected = model.predict(fold.history, horizon=fold.horizon)
    if not hasattr(model, "predict_interval"):
        return expected
    return np.column_stack(
        [expected, model.predict_interval(fold.history, horizon=fold.horizon, coverage=USUAL_COVERAGE)]
    )


def _on_cohorts(model: Any, fold: Fold) -> np.ndarray:
    """Fit a regressor of Cohorts. If it is a Pipeline whose last step gets a matrix, that step gets the context too."""
    train: Any = fold.train
    test: Any = fold.test
    if isinstance(model, Pipeline) and len(model) > 1:
        head, model = model[:-1], model[-1]
        train = in_subject_order(head.fit_transform(train, fold.y), fold.train)
        test = in_subject_order(head.transform(test), fold.test)
        if not isinstance(train, Cohort):
            context = Scaled(Context())
            tables = [pd.DataFrame(train), context.fit_transform(fold.train)]
            train = np.hstack(tables)
            test = np.hstack([test, context.transform(fold.test)])
            if picks_columns(model):
                names = [str(name) for table in tables for name in table]
                train, test = pd.DataFrame(train, columns=names), pd.DataFrame(test, columns=names)
    model.fit(train, fold.y)
    return model.predict(test)


def resampled(table: pd.DataFrame) -> pd.DataFrame:
    """From `forecasts` with one set of inputs: each method's RMSE, in the rows of `bootstrap`."""
    table = table.assign(loss=(table.forecast - table.observed) ** 2)
    loss = table.pivot(index="row", columns="method", values="loss")[table.method.unique()]
    return pd.DataFrame(np.sqrt(bootstrap(loss.to_numpy())), columns=loss.columns)


def errors(table: pd.DataFrame) -> pd.DataFrame:
    """From `forecasts`: each method's RMSE, and its difference from the Forecaster's with a paired 95% interval."""
    rows = []
    for given, part in table.groupby("inputs", sort=False):
        rmse = resampled(part)
        for name in rmse:
            difference = bootstrap_interval(rmse[name] - rmse["Forecaster"])
            rows.append((given, name, part.row.nunique(), rmse[name][0], *difference))
    return pd.DataFrame(rows, columns=["inputs", "method", "subjects", "rmse", "difference", "low", "high"])
