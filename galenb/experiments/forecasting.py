"""The leak-free forecast benchmark: each subject's last score from their earlier visits, in folds of subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from galenb import extremes
from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable, nearest
from galenb.experiments import tasks
from galenb.experiments.forecast_methods import METHODS, NEED_SCORES, Fold, estimator, last_step
from galenb.experiments.protocols import assign_folds
from galenb.prepare import ICVAdjuster
from galenb.trajectory.forecaster import UNLIMITED

MARKERS, WITH_SCORES = INPUTS = ("markers", "markers and past scores")
N_FOLDS, N_DRAWS, FEWEST = 5, 2000, 12


def compare(
    cohort: Cohort,
    score: str,
    methods: Mapping[str, Any] | None = None,
    *,
    against: Sequence[str] = tuple(METHODS),
    full: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Your `methods` beside the built-in ones named in `against`, on the same folds.

    Returns a row for each set of inputs and each method: its RMSE, and its difference from the Forecaster's with a
    paired 95% interval. A method is an unfitted estimator of one of these kinds:

    - a forecaster, with `fit(cohort)` and `predict(history, horizon=...)`;
    - a regressor or Pipeline that takes a Cohort. Past scores are the modality "past scores", and the horizon is the
      covariate "horizon". A Pipeline's last step also gets the covariates, the years followed and the horizon as
      further columns;
    - a transformer of Cohorts, which is followed by the controls' tuned ridge regression;
    - a regressor of matrices. It gets each input's latest value, then those further columns, all standardised.
    """
    return errors(forecasts(cohort, score, methods, against=against, full=full, seed=seed))


def forecasts(
    cohort: Cohort,
    score: str,
    methods: Mapping[str, Any] | None = None,
    *,
    against: Sequence[str] = tuple(METHODS),
    inputs: Sequence[str] = INPUTS,
    min_follow_ups: int = 0,
    full: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Every method's held-out forecast for every subject. These are participants' rows: report only aggregates."""
    methods = dict(methods or {})
    for name in against:
        if name not in METHODS:
            raise ValueError(f"There is no method {name!r}; choose from {list(METHODS)}.{nearest(name, METHODS)}")
    for name, method in methods.items():
        if name in METHODS:
            raise ValueError(f"{name!r} is the name of a built-in method. Give yours another.")
        if isinstance(method, type) or not hasattr(method, "fit"):
            raise ValueError(f"Method {name!r} must be an estimator with a fit method, such as Ridge().")
        its_score = getattr(last_step(method), "score", None)  # a regressor's is a method, and a forecaster's a name
        if isinstance(its_score, str) and its_score != score:
            raise ValueError(f"Method {name!r} forecasts {its_score!r}, not {score!r}. Give it score={score!r}.")
    history = require_cohort(cohort).hold_out(score)[0]
    cohort = cohort[pd.Index(cohort.subjects).isin(history.subjects[history.n_visits > min_follow_ups])]
    if len(cohort) < FEWEST:
        raise NotApplicable(
            f"The benchmark needs {FEWEST} subjects with {min_follow_ups + 1} or more visits before their last "
            f"{score} score, and there are {len(cohort)}."
        )
    history, y, horizon = cohort.hold_out(score)
    folds = assign_folds(len(y), N_FOLDS, seed)
    splits = [(cohort, score, given, folds == k, full) for given in inputs for k in range(N_FOLDS)]
    names = [name for name in METHODS if name in against or name == "Forecaster"]
    parts = tasks.run(_forecast_fold, [(*split, dict.fromkeys(names)) for split in splits], "forecasts")
    if methods:
        parts += tasks.run(_forecast_fold, [(*split, methods) for split in splits], "your methods", store=False)
    stage = pd.Series(history.diagnosis).groupby(history.owner).last()
    facts = pd.DataFrame({"fold": folds, "stage": stage, "horizon": horizon, "observed": y})
    return pd.concat(parts, ignore_index=True).join(facts, on="row")


def make_fold(cohort: Cohort, score: str, inputs: str, test: np.ndarray, full: bool = False) -> Fold:
    """What the methods may see when the subjects `test` are held out: none of their targets, nor any later visit."""
    cohort = replace(cohort, about=replace(cohort.about, trust=("*",)))  # folds of one cohort share its units
    limits = extremes.limits(cohort[~test].features.to_numpy())  # every method gets the care that ours take
    if np.isfinite(limits).any():
        held = cohort.features.to_numpy().clip(*limits)
        cohort = replace(cohort, features=pd.DataFrame(held, columns=cohort.features.columns))
    history, y, horizon = cohort[np.argsort(test, kind="stable")].hold_out(score)
    adjuster = ICVAdjuster().fit(cohort[~test])
    history = adjuster.transform(history)
    if inputs == MARKERS:
        history = replace(history, scores=history.scores * np.nan, diagnosis=np.full(len(history.time), None))
    return Fold(
        adjuster.transform(cohort[~test]),
        history,
        horizon,
        y[: np.count_nonzero(~test)],
        score,
        inputs == WITH_SCORES,
        full,
    )


def _forecast_fold(
    cohort: Cohort, score: str, inputs: str, test: np.ndarray, full: bool, methods: dict
) -> pd.DataFrame:
    fold, rows, parts = make_fold(cohort, score, inputs, test, full), np.flatnonzero(test), []
    limits = cohort.about.ranges.get(score, UNLIMITED)
    for name, given in methods.items():
        if fold.use_scores or name not in NEED_SCORES:
            values = np.column_stack([METHODS[name](fold) if given is None else estimator(fold, given)]).astype(float)
            if values.shape not in ((len(rows), 1), (len(rows), 3)) or not np.isfinite(values).all():
                raise ValueError(f"Method {name!r} must give one finite forecast for each subject.")
            columns = dict(zip(["forecast", "lower", "upper"], values.clip(*limits).T, strict=False))
            parts.append(pd.DataFrame({"inputs": inputs, "method": name, "row": rows, **columns}))
    return pd.concat(parts)


def bootstrap(values: np.ndarray) -> np.ndarray:
    """The mean over subjects: as measured in row 0, then in bootstrap draws.

    The draws depend on the number of subjects alone, so two cohorts of the same people are resampled together.
    """
    n, rng = len(values), np.random.default_rng(len(values))
    return np.array([values.mean(axis=0), *(values[rng.integers(n, size=n)].mean(axis=0) for _ in range(N_DRAWS))])


def resampled(table: pd.DataFrame) -> pd.DataFrame:
    """Each method's RMSE, in the rows of `bootstrap`."""
    loss = table.assign(loss=(table.forecast - table.observed) ** 2).pivot(index="row", columns="method", values="loss")
    return pd.DataFrame(np.sqrt(bootstrap(loss.to_numpy())), columns=loss.columns)[table.method.unique()]


def interval(draws: Any) -> tuple[float, ...]:
    """The measured value and its 95% limits, from the rows of `bootstrap`."""
    return (float(draws[0]), *np.quantile(draws[1:], [0.025, 0.975]))


def errors(table: pd.DataFrame) -> pd.DataFrame:
    """From `forecasts`: each method's RMSE, and its difference from the Forecaster's with a paired 95% interval."""
    rows = []
    for given, part in table.groupby("inputs", sort=False):
        rmse = resampled(part)
        for name in rmse:
            rows.append((given, name, part.row.nunique(), rmse[name][0], *interval(rmse[name] - rmse["Forecaster"])))
    return pd.DataFrame(rows, columns=["inputs", "method", "subjects", "rmse", "difference", "low", "high"])


def hits(table: pd.DataFrame) -> pd.DataFrame:
    """The Forecaster's rows, with whether each interval held the score."""
    ours = table[table.method == "Forecaster"]
    return ours.assign(covered=ours.observed.between(ours.lower, ours.upper), width=ours.upper - ours.lower)


def coverage(table: pd.DataFrame, stages: Sequence[Any] = ()) -> pd.DataFrame:
    """How often the Forecaster's 90% intervals held the score, in percent with Wilson's 95% interval.

    Overall, by the latest known stage, and by thirds of the forecast and of the horizon.
    """
    rows = []
    for given, part in hits(table).groupby("inputs", sort=False):
        groups = {"all": pd.Series("all", part.index), "stage": pd.Categorical(part.stage, list(stages) or None)}
        for by, names in (("forecast", ["low", "middle", "high"]), ("horizon", ["short", "middle", "long"])):
            groups[by] = pd.cut(part[by].round(6).rank(pct=True), [0, 1 / 3, 2 / 3, 1], labels=names)
        for by, labels in groups.items():
            for label, one in part.groupby(labels, observed=True):
                limits = binomtest(int(one.covered.sum()), len(one)).proportion_ci(method="wilson")
                shares = 100 * np.array([one.covered.mean(), *limits])
                rows.append((given, by, label, len(one), *shares, one.width.mean()))
    return pd.DataFrame(rows, columns=["inputs", "by", "group", "subjects", "covered", "low", "high", "width"])
