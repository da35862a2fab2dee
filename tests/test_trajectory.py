"""The Kalman filter, Trajectory and the Forecaster."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import galenb
from galenb import Cohort, Forecaster, NotApplicable, Trajectory
from galenb.trajectory import kalman


def visits(n=150, d=3, seed=0):
    """Uneven visits on a course that three markers and a score follow. The score is noisier in the sick."""
    rng = np.random.default_rng(seed)
    owner = np.repeat(np.arange(n), rng.integers(2, 6, n))
    time = pd.Series(rng.uniform(0.3, 2, len(owner))).groupby(owner).cumsum().to_numpy()
    course = rng.normal(size=n)[owner] + rng.normal(0.2, 0.15, n)[owner] * time
    markers = rng.normal(size=(n, d))[owner] * (np.arange(d) > 2) + rng.normal(0, 0.3, (len(owner), d))
    markers[:, :3] += course[:, None]
    noise = rng.normal(size=len(owner)) * np.exp(0.6 * course.clip(-2, 2))
    table = pd.DataFrame(markers).add_prefix("x")
    return table.assign(id=[f"who{i}" for i in owner], t=time, S=(24 - 3 * course + noise).clip(0, 30), sex=owner % 2)


def build(table, **options):
    options = {"scores": ["S"], "covariates": ["sex"]} | options
    return Cohort.from_frame(
        table,
        subject="id",
        time="t",
        modalities={"m": list(table.filter(regex="^x"))},
        **options,
    )


@pytest.fixture(scope="module")
def model():
    return Forecaster("S").fit(build(visits(400), ranges={"S": (0, 30)}))


def kernel(p, t):
    sd_a, sd_b, q, r = np.exp(p[2:6])
    s = t[:, None]
    line = sd_a**2 + np.tanh(p[6]) * sd_a * sd_b * (s + t) + sd_b**2 * s * t
    return p[0] + p[1] * t, line + q**2 * np.minimum(s, t) + r**2 * np.eye(len(t))


@pytest.mark.parametrize("seed", range(5))
def test_the_filter_is_gaussian_conditioning(seed):
    rng = np.random.default_rng(seed)
    times = [np.r_[0, rng.uniform(0.1, 2, k).cumsum()] for k in rng.integers(1, 7, 4)]
    values = [np.where(rng.random(len(t)) < 0.3, np.nan, rng.normal(size=len(t))) for t in times]
    p = kalman.PRIOR_MEAN + rng.normal(0, 0.5, 7)
    states = kalman.follow(np.concatenate(values)[:, None], np.concatenate(times), p[:, None])
    ours = kalman.ahead(states, np.cumsum([len(t) for t in times]) - 1, np.full(4, 1.5), p[:, None])
    for t, y, mean, variance in zip(times, values, *ours, strict=True):
        seen = ~np.isnan(y)
        m, K = kernel(p, np.r_[t[seen], t[-1] + 1.5])
        gain = np.linalg.solve(K[:-1, :-1], K[-1, :-1])
        np.testing.assert_allclose(
            [mean[0], variance[0]], [m[-1] + gain @ (y[seen] - m[:-1]), K[-1, -1] - gain @ K[-1, :-1]]
        )


def test_the_parameters_maximise_the_dense_posterior():
    t = np.array([0, 0.5, 2, 3, 5])
    y = multivariate_normal(*kernel(np.array([0.3, -0.2, -0.3, -1.5, -1.2, -1, 0.4]), t)).rvs(300, random_state=0)

    def cost(p):
        prior = np.sum(((p - kalman.PRIOR_MEAN) / kalman.PRIOR_SD) ** 2) / 2
        return prior - multivariate_normal(*kernel(p, t)).logpdf(y).sum()

    ours = kalman.estimate(y.reshape(-1, 1), np.tile(t, 300))[:, 0]
    np.testing.assert_allclose(ours, minimize(cost, kalman.PRIOR_MEAN).x, atol=0.01)


def test_trajectory_tells_direction_pace_and_uncertainty():
    fitted = Trajectory().set_output(transform="pandas").fit(build(visits()))
    histories = {"down": ([0, 4], [1, -1]), "once": ([0], [0]), "slow": ([0, 12], [-1, 1]), "up": ([0, 4], [-1, 1])}
    rows = [(name, t, x, x, x, 20, 0) for name, history in histories.items() for t, x in zip(*history, strict=True)]
    new = build(pd.DataFrame(rows, columns=["id", "t", "x0", "x1", "x2", "S", "sex"]))
    X = fitted.transform(new)
    assert X["x0 slope"]["down"] < 0 < X["x0 slope"]["slow"] < X["x0 slope"]["up"]
    assert X["x0 level"]["down"] < 0 < X["x0 level"]["up"]
    assert X["m uncertainty"]["once"] > 0 and X["years followed"]["slow"] == 12
    gap = replace(new, features=new.features.mask(np.repeat(new.time[:, None] > 0, 3, axis=1)))
    assert (fitted.transform(gap)["m uncertainty"] > X["m uncertainty"].to_numpy())[["down", "slow", "up"]].all()


@pytest.mark.parametrize("d", [3, 30])
def test_trajectory_takes_any_gaps_and_reads_each_subject_alone_by_name(d):
    table = visits(60, d)
    markers = [f"x{j}" for j in range(d)]
    table[markers] = table[markers].mask(np.random.default_rng(0).random((len(table), d)) < 0.3)
    table.loc[::5, markers] = table.loc[table.id == "who1", markers] = np.nan
    cohort = build(table.assign(x_constant=7.0, x_empty=np.nan))
    fitted = Trajectory().fit(cohort)
    X = fitted.transform(cohort)
    assert np.isfinite(X).all() and X.shape == (60, len(fitted.get_feature_names_out()))
    other = replace(cohort, features=cohort.features.iloc[:, ::-1], scores=cohort.scores * 0)
    np.testing.assert_allclose(fitted.transform(other[[7, 2]]), X[[7, 2]], atol=1e-12)
    cut = cohort.until(cohort.first + 1)  # later visits change nothing that was known earlier
    np.testing.assert_allclose(
        fitted.at_visits(cohort)["m", "level"][cohort.first + 1],
        fitted.at_visits(cut)["m", "level"][cut.last],
        atol=1e-12,
    )


def test_trajectory_in_a_pipeline_on_baselines_alone():
    cohort = build(visits())
    baselines = cohort.until(cohort.first)
    assert cross_val_score(make_pipeline(Trajectory(), Ridge()), baselines, baselines.score("S")).mean() > 0.6


def test_forecasts_beat_carry_forward_and_cover_the_sick_and_the_well():
    history, y, horizon = build(visits(1500, seed=9)).hold_out("S")
    shares = []
    for seed in range(4):  # what one training cohort covers of the sick varies by two points
        model = Forecaster("S").fit(build(visits(400, seed=seed), ranges={"S": (0, 30)}))
        forecast, (low, high) = model.predict(history, horizon), model.predict_interval(history, horizon).T
        assert np.std(y - forecast) < 0.85 * np.std(y - history.score("S")[history.last])
        sick = forecast < np.quantile(forecast, 0.25)
        assert (high - low)[sick].mean() > 1.5 * (high - low)[~sick].mean()
        covered = (low <= y) & (y <= high)
        shares.append([covered[group].mean() for group in (sick, ~sick, history.n_visits == 1, horizon > 1.5)])
    assert (abs(np.mean(shares, axis=0) - 0.9) < 0.05).all()


def test_a_subject_with_no_past_score_is_forecast_from_markers(model):
    history, y, horizon = build(visits(600, seed=2)).hold_out("S")
    blank = replace(history, scores=history.scores * np.nan)
    low, high = model.predict_interval(blank, horizon).T
    assert np.std(y - model.predict(blank, horizon)) < 0.65 * y.std()
    assert 0.85 < ((low <= y) & (y <= high)).mean() < 0.96


def test_markers_alone_means_no_past_score_is_read():
    cohort = build(visits())
    model = Forecaster("S", use_scores=False).fit(cohort)
    np.testing.assert_array_equal(model.predict(cohort), model.predict(replace(cohort, scores=cohort.scores[[]])))


def test_a_few_telling_features_among_many_are_found():
    train, test = (build(visits(200, 120, seed)) for seed in (0, 1))
    history, y, horizon = test.hold_out("S")
    assert np.std(y - Forecaster("S", use_scores=False).fit(train).predict(history, horizon)) < 0.7 * y.std()


@pytest.mark.parametrize("horizon", [0, 0.5, 3, 100])
def test_intervals_nest_around_the_forecast_inside_the_range(model, horizon):
    table = visits(40, seed=3)
    table.loc[::7, "x0"] = 1e9
    history = build(table)
    wide, narrow = (model.predict_interval(history, horizon, share) for share in (0.99, 0.5))
    chain = np.column_stack([wide[:, 0], narrow[:, 0], model.predict(history, horizon), narrow[:, 1], wide[:, 1]])
    assert (np.diff(chain) >= 0).all() and chain.min() >= 0 and chain.max() <= 30
    np.testing.assert_allclose(model.predict(history[[5]], horizon), chain[5, 2])


def test_a_horizon_unlike_any_in_training_gives_a_sane_forecast_and_a_wider_interval():
    table = visits().groupby("id").head(2)
    table = table.assign(t=table.groupby("id").cumcount() * np.random.default_rng(0).normal(1, 0.002, len(table)))
    cohort = build(table)
    model = Forecaster("S", limits=(-np.inf, np.inf)).fit(cohort)
    assert -5 < (model.predict(cohort, 4) - model.predict(cohort, 1)).mean() < 0
    assert np.diff(model.predict_interval(cohort, 4)).mean() > 1.2 * np.diff(model.predict_interval(cohort, 1)).mean()


def without_trees(model):
    """All that must not grow with the cohort. Trees do, and have tests of their own."""
    return vars(model) | {"models_": [part | {"trees": None} for part in model.models_]}


def test_a_fitted_forecaster_holds_no_participant_and_survives_saving(tmp_path):
    models = []
    for n in (60, 240):
        table = visits(n, 12)
        cohort = build(table.assign(dx=np.where(table.S > 22, "NC", "AD")), diagnosis="dx", covariates=["sex", "id"])
        models.append(Forecaster("S").fit(cohort))
    assert b"who" not in pickle.dumps(models[1])
    small, large = (pickle.dumps(without_trees(model)) for model in models)
    assert abs(len(large) - len(small)) < 50
    galenb.save_model(models[1], tmp_path / "model.npz")
    loaded = galenb.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_interval(cohort), models[1].predict_interval(cohort))


def test_a_past_stage_informs_the_forecast_and_a_new_label_counts_as_unknown():
    table = visits()
    declines = table.id.str[-1].isin(list("02468"))
    table = table.assign(S=table.S - 2 * declines * table.groupby("id").t.transform(lambda t: t - t.min()), sex=0)
    model = Forecaster("S").fit(build(table.assign(dx=np.where(declines, "AD", "NC")), diagnosis="dx", trust=["dx"]))
    one = table.groupby("id").head(1)
    well, sick, unknown = (model.predict(build(one.assign(dx=dx), diagnosis="dx"), 2) for dx in ("NC", "AD", None))
    assert 2 < (well - sick).mean() < 6
    with pytest.warns(UserWarning, match="'MCI' as unknown"):
        np.testing.assert_array_equal(model.predict(build(one.assign(dx="MCI"), diagnosis="dx"), 2), unknown)


def test_bad_input_names_its_cause(model):
    cohort = build(visits(20))
    for call, error, words in [
        (lambda: model.predict(cohort, -1), ValueError, "0 or more"),
        (lambda: model.predict(cohort, np.nan), ValueError, "finite"),
        (lambda: model.predict(cohort, [1, 2]), ValueError, "each of the 20"),
        (lambda: model.predict_interval(cohort, 1, 90), ValueError, "between 0 and 1"),
        (lambda: model.predict(build(visits(20), covariates=[])), ValueError, "sex"),
        (lambda: model.predict(np.ones((3, 3))), ValueError, "Expected a Cohort"),
        (lambda: Forecaster("S", limits=(0, 10)).fit(cohort), ValueError, "beyond its limits"),
        (lambda: Forecaster("MMSE").fit(cohort), NotApplicable, "no score 'MMSE'"),
        (lambda: Forecaster("S").fit(cohort.until(cohort.first)), NotApplicable, "after baseline"),
        (lambda: Forecaster("S").fit(build(visits(20).assign(S=3))), NotApplicable, "the same"),
        (lambda: Trajectory(0).fit(cohort), ValueError, "n_components"),
    ]:
        with pytest.raises(error, match=words):
            call()
