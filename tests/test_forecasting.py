"""The forecast benchmark: its controls, its freedom from leaks, and its arithmetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import galenb
from galenb.experiments import forecasting
from galenb.experiments.forecast_controls import controls
from galenb.experiments.forecasting import INPUTS, MARKERS, METHODS, WITH_SCORES, forecast, make_fold
from galenb.experiments.mixed_model import maximum_likelihood
from galenb.experiments.summaries import summarise


@pytest.fixture(scope="module")
def cohort():
    full = galenb.load("simulated", n_subjects=80, n_snps=2)
    columns = full.about.planted[:10]
    return replace(
        full, features=full.features[list(columns)], modalities={"MRI": columns}, scores=full.scores[["MMSE"]]
    )


def study(rows, **options):
    table = pd.DataFrame(rows, columns=["id", "t", "x", "S"])
    return galenb.Cohort.from_frame(table, subject="id", time="t", modalities={"m": ["x"]}, scores=["S"], **options)


@pytest.mark.slow
@pytest.mark.parametrize("inputs", INPUTS)
def test_neither_a_target_visit_nor_another_test_subject_changes_a_forecast(cohort, inputs):
    test = np.arange(len(cohort)) < 10
    hidden = (cohort.owner < 10) & (cohort.owner > 0)
    hidden[cohort.last[0]] = True
    if inputs == MARKERS:
        scores = cohort.scores.mask(test[cohort.owner, None], 3.0)
    else:
        scores = cohort.scores.mask(hidden[:, None], 3.0)
    changed = replace(
        cohort,
        scores=scores,
        features=cohort.features * np.where(hidden, 3, 1)[:, None],
        icv=cohort.icv * np.where(hidden, 2, 1),
        diagnosis=np.where(hidden, "NC", cohort.diagnosis),
        covariates=cohort.covariates.assign(AGE=cohort.covariates.AGE + 20 * hidden),
    )
    before, after = (make_fold(c, "MMSE", inputs, test) for c in (cohort, changed))
    for name, method in controls("MMSE", inputs == WITH_SCORES, highest_rank=9).items():
        a, b = forecast(clone(method), before), forecast(clone(method), after)
        np.testing.assert_allclose(a[0], b[0], rtol=1e-6, err_msg=name)
        assert name in ("mean", "carry-forward") or not np.allclose(a[1:], b[1:]), name


@pytest.mark.slow
def test_shuffled_scores_stay_at_chance(cohort):
    shuffled = replace(cohort, scores=cohort.scores.sample(frac=1, random_state=0, ignore_index=True))
    rmse = forecasting.errors(forecasting.forecasts(shuffled, "MMSE", inputs=[WITH_SCORES])).set_index("method").rmse
    assert len(rmse) == len(METHODS) and rmse.min() > 0.95 * rmse["mean"]
    assert rmse["Forecaster"] < 1.1 * rmse["mean"]


def test_summaries_worked_by_hand():
    rows = [(i, t, x, 1) for i in "ab" for t, x in [(0, 2), (1, 6), (2, np.nan), (3, 3), (5, 100)]]
    history = make_fold(study(rows, trust=["id"]), "S", MARKERS, np.array([False, True])).test
    expected = {"first": 2, "last": 3, "last age": 2, "max": 6, "max age": 4, "min": 2, "min age": 5}
    expected |= {"mean": 11 / 3, "slope": 1 / 14, "rate": -1.5}
    assert {kind: summarise(history, kind).x[0] for kind in expected} == pytest.approx(expected)


@pytest.mark.slow
def test_the_mixed_model_agrees_with_statsmodels(cohort):
    from statsmodels.api import MixedLM

    y, X = cohort.score("MMSE"), np.column_stack([np.ones(len(cohort.time)), cohort.time])
    peer = MixedLM(y, X, cohort.owner, X).fit(reml=False, method="nm", maxiter=2000)
    beta, G, _ = maximum_likelihood(X, y, cohort)
    np.testing.assert_allclose(beta, peer.fe_params, rtol=1e-3)
    np.testing.assert_allclose(G, peer.cov_re / peer.scale, rtol=0.02)


class Decline(BaseEstimator):
    """The last score less a point a year, by either interface that takes a Cohort."""

    def fit(self, cohort, y=None):
        return self

    def predict(self, history):
        return (history.features["past S"] - history.covariates["horizon"]).to_numpy()[history.last]


class DeclineAhead(Decline):
    def predict(self, history, horizon):
        return history.score("S")[history.last] - horizon


class OwnLine(BaseEstimator):
    """A regressor of matrices that slices its input, and never checks it."""

    def fit(self, X, y):
        self.line_ = Ridge(1e-6).fit(X[:, 1:], y)
        return self

    def predict(self, X):
        return self.line_.predict(X[:, 1:])


@pytest.mark.parametrize(
    "method",
    [
        Decline(),
        DeclineAhead(),
        Ridge(1e-6),
        make_pipeline(StandardScaler(), Ridge(1e-6)),
        OwnLine(),
        StackingRegressor([("line", Ridge(1e-6))]),
        FunctionTransformer(lambda c: c.features.groupby(c.subjects[c.owner]).last().iloc[::-1]),
        GridSearchCV(Ridge(), {"alpha": [1e-6, 10]}),
        make_pipeline(make_column_transformer((StandardScaler(), [1, -1])), Ridge(1e-6)),
        make_pipeline(make_column_transformer((StandardScaler(), ["past S", "horizon"])), Ridge(1e-6)),
        make_pipeline(
            make_column_transformer(("drop", make_column_selector("^x")), remainder="passthrough"), Ridge(1e-6)
        ),
        make_pipeline(galenb.Baseline(), Ridge(1e-6)),
        galenb.Trajectory(),
        make_pipeline(galenb.ICVAdjuster(), Decline()),
        make_pipeline(galenb.Trajectory(), Ridge(1e-6)),
    ],
)
def test_every_kind_of_users_method_gets_past_scores_and_the_horizon(method):
    rng = np.random.default_rng(0)
    starts, gaps = rng.normal(20, 3, 40), rng.uniform(1, 9, 40)
    cohort = study([(i, t, rng.normal(), starts[i] - t) for i in range(40) for t in (0, gaps[i])])
    fold = make_fold(cohort, "S", WITH_SCORES, np.arange(40) < 8)
    np.testing.assert_allclose(forecast(method, fold), (starts - gaps)[:8], atol=0.05)


@pytest.mark.slow
def test_compare_runs_a_users_method_on_the_same_folds(cohort):
    table = galenb.compare(cohort, "MMSE", {"copy": galenb.Forecaster("MMSE")}, against=["mean"])
    table = table[table.inputs == WITH_SCORES].set_index("method")
    assert list(table.index) == ["mean", "Forecaster", "copy"]
    assert table.low["copy"] == table.high["copy"] == 0 < table.low["mean"]


def test_compare_refuses_bad_methods_and_small_cohorts(cohort):
    class Broken(Decline):
        def predict(self, history):
            return np.full(len(history), np.nan)

    for options, words in [
        ({"methods": {"GALE": Ridge()}}, "built-in"),
        ({"methods": {"mine": Ridge}}, "must be an estimator"),
        ({"against": ["gale"]}, "Did you mean 'GALE'"),
        ({"methods": {"mine": Broken()}, "against": []}, "one finite forecast"),
    ]:
        with pytest.raises(ValueError, match=words):
            galenb.compare(cohort[:12], "MMSE", **options)
    with pytest.raises(galenb.NotApplicable, match="there are 9"):
        galenb.compare(cohort[:9], "MMSE")


@pytest.mark.parametrize("inputs", [["marker"], MARKERS])
def test_inputs_that_do_not_exist_are_refused(cohort, inputs):
    with pytest.raises(ValueError, match="inputs must be one of"):
        forecasting.forecasts(cohort, "MMSE", inputs=inputs, against=[])


class Faulty(BaseEstimator):
    def __init__(self, read=len):
        self.read = read

    def fit(self, X, y):
        self.read(X)
        raise ZeroDivisionError("a fault of its own")

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize(
    "read", [len, np.asarray, lambda cohort: cohort.features, lambda X: X.shape[1], galenb.Baseline().fit]
)
def test_a_methods_own_error_is_the_one_that_is_raised(cohort, read):
    with pytest.raises(ZeroDivisionError, match="a fault of its own"):
        forecast(Faulty(read), make_fold(cohort, "MMSE", MARKERS, np.arange(len(cohort)) < 10))
