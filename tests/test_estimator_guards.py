"""Where an estimator cannot give the right answer, it says so."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import galenb
from galenb.gale.path import path
from galenb.io.conform import conform, describe
from galenb.metric.features import staging_features
from galenb.study.models import fit_models


def cohort_of(table, **keys):
    roles = {"modalities": {"M": ["hip", "tau"]}, "scores": ["MMSE", "Memory"], "covariates": ["age"]}
    return galenb.Cohort.from_frame(table, subject="id", time="years", **roles | keys)


@pytest.mark.parametrize("seed", range(4))
def test_only_a_declared_or_known_range_limits_a_forecast(clinic, seed):
    rng = np.random.default_rng(seed)
    pace, table = rng.choice([-7, -4, 6]), clinic(60, 4, seed)
    table["Memory"] = 70 + pace * table.years + rng.normal(0, 0.5, len(table))
    model, truth = galenb.Forecaster("Memory"), 70 + pace * 4
    cohort = cohort_of(table)
    assert abs(model.fit(cohort).predict(cohort, 1).mean() - truth) < 0.5
    assert ((model.predict_interval(cohort, 1) - truth) * [-1, 1] > 0).all(axis=1).mean() > 0.8
    limits = table.Memory.min() - 0.1, table.Memory.max() + 0.1
    forecasts = model.fit(cohort_of(table, ranges={"Memory": limits})).predict_interval(cohort, 1)
    assert limits[0] <= forecasts.min() and forecasts.max() <= limits[1]


def test_compare_does_not_clip_at_the_training_range(clinic):
    class MinusTen(galenb.Forecaster):
        def predict(self, history, horizon):
            return np.full(len(history), -10.0)

    cohort = cohort_of(clinic(15))
    table = galenb.compare(cohort, "Memory", {"low": MinusTen("Memory")}, against=[]).set_index("method")
    assert table.rmse["low"].iloc[0] == pytest.approx(np.sqrt(np.mean((cohort.hold_out("Memory")[1] + 10) ** 2)))


@pytest.mark.parametrize("rare", [1, 4])
def test_a_stage_too_rare_to_learn_is_never_named(rare):
    rng = np.random.default_rng(rare)
    y = np.array(["NC"] * 70 + ["MCI"] * 60 + ["AD"] * rare)
    X = rng.normal(size=(len(y), 4)) + (y != "NC")[:, None]
    with pytest.warns(UserWarning, match=r"\['AD'\].*too rare"):
        model = galenb.Stager().fit(X, y)
    assert set(model.predict(rng.normal(1, 2, (2000, 4)))) == {"NC", "MCI"}


def test_the_page_tells_of_a_rare_stage(clinic):
    table = clinic(50).replace({"AD": "MCI"})
    table.loc[2, "dx"] = "AD"
    models = fit_models(cohort_of(table, diagnosis="dx"), ["MMSE"])
    assert len(models["skipped"]) == 1 and "['AD']" in models["skipped"][0]


@pytest.mark.parametrize("labels", [(0, 0.5, 1), (1, 2, 10), ("CDR 0", "CDR 0.5", "CDR 1+"), ("CN", "MCI", "Dementia")])
def test_any_usual_stages_are_ordered_and_fit_the_manuals_examples(build, clinic, labels):
    table = clinic(90).assign(dx=lambda t: t.dx.map(dict(zip(["NC", "MCI", "AD"], labels, strict=True))))
    cohort = build(table, diagnosis="dx", scores=["MMSE"])
    assert cohort.about.stages == labels and (cohort.diagnosis == table.dx.to_numpy()).all()
    assert cohort.to_frame()["diagnosis"].tolist() == table.dx.tolist()
    X, y, mmse = staging_features(cohort), cohort.diagnosis[cohort.last], cohort.score("MMSE")[cohort.last]
    ordered = galenb.Stager(stages=cohort.about.stages).fit(X, y, severity=mmse)
    vote = make_pipeline(SimpleImputer(), StandardScaler(), galenb.DIML(), KNeighborsClassifier())
    vote.fit(X, y, diml__severity=mmse)
    assert min(np.mean(model.predict(X) == y) for model in (ordered, vote)) > 0.7
    as_typed = galenb.Stager().fit(X, table.dx[table.years == 2].to_numpy(object), severity=mmse)
    np.testing.assert_allclose(np.sort(as_typed.predict_proba(X)), np.sort(ordered.predict_proba(X)), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_in_other_units_is_refused_but_no_odd_subject_or_small_fold(clinic, seed):
    factor = np.random.default_rng(seed).choice([1e-3, 0.1, 10, 1e3])
    train, new = (clinic(n, seed=seed + n).assign(head=lambda t: 4e2 * t.hip) for n in (80, 30))
    keys = {"volumes": ["hip"], "icv": "head", "diagnosis": "dx"}
    cohort, other = cohort_of(train, **keys), cohort_of(new.assign(hip=new.hip * factor), **keys)
    one_odd = cohort_of(new.assign(hip=new.hip * np.where(new.id == "p0", factor, 1)), **keys, trust=["hip"])
    one_odd = replace(one_odd, about=cohort.about)  # nothing trusted
    trusted = cohort_of(new.assign(hip=new.hip * factor), **keys, trust=["hip"])
    calls = [model.fit(cohort).transform for model in (galenb.GALE(1), galenb.Trajectory(), galenb.ICVAdjuster())]
    stager = galenb.Stager().fit(staging_features(cohort), cohort.diagnosis[cohort.last])

    def stage(given):
        return stager.set_params(trust=[f"{name}*" for name in given.about.trust]).predict(staging_features(given))

    for call in [*calls, galenb.Forecaster().fit(cohort).predict, stage]:
        with pytest.raises(ValueError, match=r"'hip( / ICV)?' is about .* times its size in training"):
            call(other)
        sick = one_odd[one_odd.diagnosis[one_odd.last] == "AD"]
        assert [len(call(given)) for given in (one_odd, one_odd[0], other[:5], sick, trusted)] == [
            30,
            1,
            5,
            len(sick),
            30,
        ]


def test_the_very_sick_and_every_training_subject_are_in_the_right_units(clinic):
    cohort = cohort_of(clinic(60))
    sick = cohort_of(clinic(15, seed=1).assign(MMSE=lambda t: t.MMSE // 8))
    assert galenb.Forecaster().fit(cohort).predict(conform(sick, describe(cohort))).max() < 15
    oasis = galenb.load("oasis2")
    training = describe(oasis)
    assert all(len(conform(oasis[i], training)) == 1 for i in range(0, 150, 5))


def test_conform_catches_a_small_change_of_unit_in_a_marker_with_little_spread(clinic):
    training, new = describe(cohort_of(clinic(80))), clinic(30, seed=1)
    with pytest.raises(ValueError, match=r"'hip' is about 2\.\d times"):
        conform(cohort_of(new.assign(hip=new.hip * 2.54)), training)
    with pytest.warns(UserWarning, match="shifted"):  # but it is not refused
        assert len(conform(cohort_of(new.assign(hip=new.hip * 0.8, MMSE=new.MMSE // 2)), training)) == 30


@pytest.mark.parametrize("model", [galenb.DIML(), galenb.Stager()], ids=["DIML", "Stager"])
def test_a_series_in_another_order_is_refused(clinic, model):
    table = clinic(60, 1).sample(frac=1, random_state=0)
    X, y = table[["hip", "tau"]] / [350, 6], table.dx
    model.fit(X, y, severity=table.MMSE)
    for given in ((X, y), (X.to_numpy(), y)):
        with pytest.raises(ValueError, match="severity is a Series whose index is not in the order"):
            model.fit(*given, severity=table.MMSE.sort_index())


def test_horizons_in_another_order_are_refused(clinic):
    cohort = cohort_of(clinic(12))
    model, horizon = galenb.Forecaster().fit(cohort), pd.Series(np.arange(12.0), cohort.subjects)
    np.testing.assert_array_equal(model.predict(cohort, horizon), model.predict(cohort, horizon.to_numpy()))
    with pytest.raises(ValueError, match="horizon is a Series"):
        model.predict(cohort, horizon.sort_index())


def test_compare_refuses_a_forecaster_of_another_score_and_gives_a_pipeline_its_horizons(clinic):
    cohort = cohort_of(clinic(20).assign(years=lambda t: t.years * 2.5))
    for method in (galenb.Forecaster(), make_pipeline(galenb.ICVAdjuster(), galenb.Forecaster())):
        with pytest.raises(ValueError, match="'mine' forecasts 'MMSE', not 'Memory'"):
            galenb.compare(cohort, "Memory", {"mine": method})
    table = galenb.compare(cohort, "MMSE", {"mine": method}, against=[])
    assert table.query("method == 'mine'").difference.iloc[-1] == 0


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_cross_validating_a_forecaster_points_to_compare(clinic, scoring):
    cohort = cohort_of(clinic(30))
    for model in (galenb.Forecaster(), make_pipeline(galenb.ICVAdjuster(), galenb.Forecaster())):
        for data in ((cohort,), cohort.hold_out("MMSE")[:2]):
            with pytest.raises(ValueError, match=r"galenb\.compare"):
                cross_val_score(model, *data, cv=3, scoring=scoring)
    with pytest.raises(ValueError, match=r"galenb\.compare"):
        GridSearchCV(galenb.Forecaster(), {"use_scores": [True, False]}, cv=3, scoring=scoring).fit(cohort)


def test_a_path_leaves_the_callers_model_alone(clinic):
    model, other = galenb.GALE(1).fit(cohort_of(clinic(12))), cohort_of(clinic(12, seed=1))
    before = pickle.dumps(model)
    path(model, other, other, [(1, 1, 1)])
    assert pickle.dumps(model) == before
