"""Baseline against scikit-learn's scaler, and against the x_i that GALE projects."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from galenb import GALE, Baseline, load_model, save_model


@pytest.fixture
def messy(toy):
    """Gaps everywhere, an extreme value in column 0, a constant column 1, and a column 2 that two subjects have."""
    features = toy.features.mask(np.random.default_rng(0).random(toy.features.shape) < 0.1)
    features.iloc[0, 0] = 1e6
    features.iloc[:, 1] = 4.0
    features.iloc[toy.first[2] :, 2] = np.nan
    return replace(toy, features=features)


def test_clean_baselines_are_standardised_as_scikit_learn_does(toy):
    scaler, model = StandardScaler(), Baseline()
    np.testing.assert_allclose(model.fit_transform(toy), scaler.fit_transform(toy.features.iloc[toy.first]), atol=1e-12)
    np.testing.assert_allclose(model.scale_, scaler.scale_)


def test_the_rows_are_exactly_what_gale_projects(messy):
    model, gale = Baseline().fit(messy[:18]), GALE(2).fit(messy[:18])
    X = model.transform(messy)
    np.testing.assert_array_equal(X, [subject.x for subject in gale.subjects(messy)])
    assert np.isfinite(X).all() and model.limits_[1, 0] < 1e6 and not X[:, 1:3].any()
    np.testing.assert_array_equal(model.transform(messy[[20]]), X[[20]])
    assert messy.features.iloc[0, 0] == 1e6


def test_columns_are_matched_by_name_and_units_are_checked(toy):
    model = Baseline().fit(toy)
    backwards = replace(toy, features=toy.features.iloc[:, ::-1])
    np.testing.assert_array_equal(model.transform(backwards), model.transform(toy))
    with pytest.raises(ValueError, match="lacks"):
        model.transform(toy.only(["VBM"]))
    with pytest.raises(ValueError, match="units"):
        model.transform(replace(toy, features=toy.features * 1000))


def test_misuse_is_named(toy):
    with pytest.raises(ValueError, match="Expected a Cohort"):
        Baseline().fit(np.ones((5, 5)))
    with pytest.raises(NotFittedError):
        Baseline().transform(toy)


@pytest.mark.parametrize("model", [Baseline(), GALE(2), make_pipeline(Baseline(), PCA(2))], ids=str)
def test_pandas_output_is_indexed_by_subject(toy, model):
    model.set_output(transform="pandas")
    for cohort, table in ((toy, model.fit_transform(toy)), (toy[[7, 3]], model.transform(toy[[7, 3]]))):
        assert table.index.tolist() == cohort.subjects.tolist()
        assert table.columns.tolist() == model.get_feature_names_out().tolist()


def test_works_under_cross_validation(toy):
    scores = cross_val_score(make_pipeline(Baseline(), PCA(3), Ridge()), toy, toy.score("MMSE")[toy.first], cv=3)
    assert np.isfinite(scores).all()


def test_a_saved_baseline_gives_the_same_table(messy, tmp_path):
    model = Baseline().set_output(transform="pandas").fit(messy)
    save_model(model, tmp_path / "m")
    table = load_model(tmp_path / "m").transform(messy)
    assert table.equals(model.transform(messy)) and list(table) == list(messy.features)
    with pytest.raises(ValueError, match="learned from 4 subject"):
        save_model(Baseline().fit(messy[:4]), tmp_path / "m")
