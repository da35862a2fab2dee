"""scikit-learn's habits through the manual's pipelines: `set_output`, feature names, `clone` and the global setting."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import galenb
from galenb import DIML, GALE, Forecaster, ICVAdjuster, Stager, Trajectory
from galenb.metric.features import staging_features

REFERENCE = Path(__file__).parent / "reference"


@pytest.fixture
def cohort(clinic):
    table = clinic()
    table["head"] = 1400 + table["age"] * 2.0
    keys = {"scores": ["MMSE"], "diagnosis": "dx", "covariates": ["age"], "icv": "head", "volumes": ["hip"]}
    return galenb.Cohort.from_frame(table, subject="id", time="years", modalities={"M": ["hip", "tau"]}, **keys)


@pytest.fixture(params=["set_output", "global setting"])
def in_pandas(request):
    """Call a function on a clone of a model, with DataFrames asked for in each way in turn."""

    def in_pandas(model, function):
        if request.param == "set_output":
            return function(clone(clone(model).set_output(transform="pandas")))
        with config_context(transform_output="pandas"):
            return function(clone(model))

    return in_pandas


@pytest.mark.parametrize("summary", [GALE(2), Trajectory()], ids=["GALE", "Trajectory"])
def test_a_pipeline_of_cohorts_names_its_columns_and_predicts_the_same(cohort, summary, in_pandas):
    history, y, _ = cohort.hold_out("MMSE")
    pipeline = make_pipeline(ICVAdjuster(), summary, StandardScaler(), RidgeCV())
    plain = clone(pipeline).fit(history, y)
    expected = plain.predict(history)
    names = plain[:-1].get_feature_names_out().tolist()
    assert names == plain[1].get_feature_names_out().tolist()

    def check(model):
        model.fit(history, y)
        assert isinstance(model[0].transform(history), galenb.Cohort)
        assert list(model[:-1].transform(history)) == model[-1].feature_names_in_.tolist() == names
        np.testing.assert_allclose(model.predict(history), expected)

    in_pandas(pipeline, check)


def test_the_manuals_search_runs_on_dataframes(cohort, in_pandas):
    history, y, _ = cohort.hold_out("MMSE")

    def search(pipeline):
        return GridSearchCV(pipeline, {"gale__n_components": [1, 2]}, cv=2, error_score="raise").fit(history, y)

    found = in_pandas(make_pipeline(ICVAdjuster(), GALE(), RidgeCV()), search)
    assert found.best_estimator_[-1].feature_names_in_[0] == "gale0"


def test_rows_are_indexed_by_subject(cohort, in_pandas):
    new = cohort[[7, 2, 30]]
    union = make_union(Trajectory(1), Trajectory(2))
    for model in (Trajectory(), make_pipeline(ICVAdjuster(), Trajectory(), StandardScaler()), union):
        fitted, later = in_pandas(model, lambda model: (model.fit_transform(cohort), model.transform(new)))
        pd.testing.assert_index_equal(fitted.index, pd.Index(cohort.subjects, name="subject"))
        pd.testing.assert_frame_equal(later, fitted.loc[new.subjects])
    assert isinstance(Trajectory().fit_transform(cohort), np.ndarray)


def test_the_adjuster_names_the_features_that_it_returns(cohort, tmp_path):
    with pytest.raises(NotFittedError):
        ICVAdjuster().get_feature_names_out()
    adjuster = ICVAdjuster().set_output(transform="pandas").fit(cohort)
    galenb.save_model(adjuster, tmp_path / "m")
    for model in (adjuster, galenb.load_model(tmp_path / "m")):
        assert model.get_feature_names_out().tolist() == list(model.transform(cohort).features) == ["hip", "tau"]


@pytest.mark.parametrize("version", [1, 2])
def test_models_from_each_format_name_their_columns_in_a_pipeline(version):
    models = galenb.load_model(REFERENCE / f"models_format{version}.npz")
    pipeline = make_pipeline(models["ICVAdjuster"], models["Trajectory"]).set_output(transform="pandas")
    assert pipeline.get_feature_names_out()[-1] == "years followed"


def test_the_manuals_staging_pipeline_calls_the_same_stages(cohort, in_pandas):
    X, y, severity = staging_features(cohort), cohort.diagnosis[cohort.last], cohort.score("MMSE")[cohort.last]

    def run(model):
        model.fit(X, y, diml__severity=severity)
        return model.predict(X).tolist(), model[:-1].get_feature_names_out().tolist()

    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), DIML(), KNeighborsClassifier())
    assert in_pandas(pipeline, run) == run(clone(pipeline))


def test_forecasts_and_stages_do_not_depend_on_the_output(cohort, in_pandas):
    def forecast(model):
        model.fit(cohort)
        return np.column_stack([model.predict(cohort, horizon=2), model[-1].predict_interval(cohort, 2)])

    def stage(model):
        X = staging_features(cohort)
        return model.fit(X, cohort.diagnosis[cohort.last]).predict_proba(X)

    for pipeline, run in [(make_pipeline(ICVAdjuster(), Forecaster()), forecast), (make_pipeline(Stager()), stage)]:
        np.testing.assert_array_equal(in_pandas(pipeline, run), run(clone(pipeline)))


@pytest.mark.parametrize("output", [None, "default", "pandas"])
@pytest.mark.parametrize("setting", ["default", "pandas"])
def test_a_saved_model_keeps_its_own_choice_of_output_and_not_the_global_one(cohort, output, setting, tmp_path):
    X, y = cohort.features.iloc[cohort.last], cohort.diagnosis[cohort.last]
    with config_context(enable_metadata_routing=True):
        diml = DIML().set_fit_request(severity=True)
    models = [Trajectory().fit(cohort), diml.fit(X, y)]
    with config_context(transform_output=setting):
        galenb.save_model([model.set_output(transform=output) for model in models], tmp_path / "m")
    for model, loaded, given in zip(models, galenb.load_model(tmp_path / "m"), [cohort, X], strict=True):
        for later in ("default", "pandas"):
            with config_context(transform_output=later):
                assert type(loaded.transform(given)) is type(model.transform(given))
