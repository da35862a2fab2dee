"""The staging features and experiments: values worked out on paper, and no leaks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import galenb
from galenb import Cohort, NotApplicable
from galenb.datasets.published import published
from galenb.experiments import stage_benchmark, staging
from galenb.experiments.classifiers import Strongest, TunedVote, Vote, corrected, standardise
from galenb.metric.features import diml_features, staging_features
from galenb.metric.selection import select

ADNIMERGE = ["Ventricles", "Hippocampus", "Entorhinal", "Fusiform", "MidTemp", "WholeBrain"]


@pytest.fixture(scope="module")
def simulated():
    return galenb.load("simulated", n_snps=300)


def tiny(columns=ADNIMERGE, rows=slice(None), **options):
    table = pd.DataFrame({"id": list("aaab"), "t": [0, 0.8, 2, 0], "ICV": 1000.0, "sex": list("FFFM"), "MMSE": 29})
    table[columns] = np.tile([[100.0], [96], [90], [50]], len(columns))
    layout = {"subject": "id", "time": "t", "modalities": {"MRI": columns}, "icv": "ICV", "covariates": ["sex"]}
    return Cohort.from_frame(table[rows], **layout | options)


def test_the_simulated_selection_is_the_papers(simulated):
    data = select(simulated)
    assert np.bincount(data.y).tolist() == [161, 104, 56]
    assert data.X.columns.tolist() == published("diml_table1")["feature"].tolist()
    assert data.X.notna().all(axis=None)


def test_features_worked_by_hand():
    found = diml_features(tiny())
    np.testing.assert_allclose(found.baseline, np.full((1, 5), 0.1))
    np.testing.assert_allclose(found.change, np.full((1, 6), 5))  # 4% in 0.8 years
    assert "11 of the paper's 16" in found.note
    found = diml_features(tiny(["x", "MMSE_total"]))
    assert found.baseline.join(found.change).to_dict("list") == {"x": [100], "x per year": [-5]}
    assert "lacks" in found.note
    assert diml_features(tiny(rows=slice(0, 4, 3))).baseline.shape == (2, 5)  # nobody was followed


def test_staging_features_cover_everyone_and_match_a_new_cohort_by_name():
    table = staging_features(tiny(["x"], volumes=["x"], scores=["MMSE"]))
    expected = {"x / ICV": [0.09, 0.05], "x per year": [-5, np.nan], "sex=F": [1.0, 0], "sex=M": [0.0, 1]}
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected), check_column_type=False)
    alone = staging_features(tiny(["new", "x"], slice(3, 4), volumes=["x"]), like=table.columns.to_numpy())
    np.testing.assert_array_equal(alone, table[1:])
    with pytest.raises(ValueError, match="lacks"):
        staging_features(tiny(["y"]), like=table.columns)


def test_ranking_is_pearsons(simulated):
    task = select(simulated).task(("NC", "AD"), later_features=True)
    strongest = make_pipeline(standardise(), Strongest()).fit(task.X, task.y)[-1]
    r = task.X.corrwith(pd.Series(task.y))
    np.testing.assert_allclose(strongest.r_, r)
    assert task.X.columns[strongest.order_].tolist() == r.abs().sort_values(ascending=False).index.tolist()
    assert np.bincount(task.y).tolist() == [161, 56]
    assert select(simulated).task(("NC", "AD"), later_features=False).X.columns.tolist() == list(r.index[:5])


def test_the_vote_is_scikit_learns_and_a_tie_goes_to_the_nearer():
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(60, 3)), rng.choice(["a", "b"], 60), rng.normal(size=(30, 3))
    assert (Vote(5).fit(X, y).predict(new) == KNeighborsClassifier(5).fit(X, y).predict(new)).all()
    assert Vote(2).fit([[0], [3], [9]], ["b", "a", "a"]).predict([[1], [2]]).tolist() == ["b", "a"]


def test_tuning_takes_a_small_vote_for_fine_detail_and_a_large_one_for_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, (400, 1))
    stripes, noisy = x[:, 0].astype(int) % 2, (x[:, 0] + 10 * rng.normal(size=400) > 10).astype(int)
    assert [TunedVote().fit(x, y).vote_.k for y in (stripes, noisy)] == [5, 45]


def test_a_tuned_metric_gets_its_severity():
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    X, severity = rng.normal(size=(90, 3)) + y[:, None], 10 * y + rng.normal(size=90)
    tuned = TunedVote(galenb.DIML(), n_neighbors=(4, 9)).fit(X, y, severity=severity).metric_
    assert tuned.n_neighbors in (4, 9)
    np.testing.assert_allclose(tuned.metric_, galenb.DIML(tuned.n_neighbors).fit(X, y, severity).metric_)


def test_confusions_worked_by_hand(simulated):
    task = select(simulated).task(("NC", "AD"), later_features=False)
    methods = {"the largest": DummyClassifier(strategy="most_frequent"), "coin": DummyClassifier(strategy="uniform")}
    trials = {(name,): staging.Trial(task, method, staging.stage_folds(task.y)) for name, method in methods.items()}
    counts = staging.confusions(trials, ["method"], plain=True).groupby(["method", "true", "called"], sort=False)
    assert counts["count"].sum().tolist() == [161, 0, 56, 0, 80.5, 80.5, 28, 28]
    assert counts.share.mean().tolist() == pytest.approx([100, 0, 100, 0, 50, 50, 50, 50])


class Spy(ClassifierMixin, BaseEstimator):
    """Names the first class, and refuses a severity that is not its own rows' first feature."""

    def fit(self, X, y, severity=None):
        np.testing.assert_array_equal(severity, np.asarray(X)[:, 0])
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


@pytest.mark.parametrize(
    "method",
    [Spy(), make_pipeline("passthrough", make_pipeline(Spy())), GridSearchCV(make_pipeline(Spy()), {}, cv=2)],
)
def test_a_step_gets_the_severity_of_its_own_training_rows(method):
    X, y = pd.DataFrame({"x": np.arange(20.0)}), np.arange(20) % 2
    assert len(staging.cross_validated(method, X, y, X.x.to_numpy(), staging.stage_folds(y))) == 10
    with pytest.raises((AssertionError, ValueError), match="not equal"):
        staging.cross_validated(method, X, y, -X.x.to_numpy(), staging.stage_folds(y))


def test_calls_are_corrected_for_the_stages_sizes_unless_they_are_plain():
    y = np.repeat([0, 1], [90, 10])
    X = pd.DataFrame({"x": y + np.random.default_rng(0).normal(size=100)})
    arguments = LinearDiscriminantAnalysis(), X, y, np.full(100, np.nan), staging.halves(y)
    (plain,), (fair,) = staging.cross_validated(*arguments, plain=True), staging.cross_validated(*arguments)
    assert (plain.called[:, 1] == (plain.probabilities[:, 1] > 0.5)).all()
    assert (fair.called[:, 1] == (fair.probabilities[:, 1] > 0.1)).all()
    assert fair.called[:, 1].sum() > plain.called[:, 1].sum()


def test_leak_free_inputs_stop_at_the_label(simulated):
    for label, years in (("baseline", 0), ("follow-up", 1)):
        later = simulated.time > years
        features = simulated.features.mul(1 + later, axis=0)
        changed = replace(simulated, features=features, icv=simulated.icv * (1 + later))
        before, after = (select(cohort, label) for cohort in (simulated, changed))
        pd.testing.assert_frame_equal(*(data.task(data.stages, later_features=False).X for data in (before, after)))


@pytest.mark.slow
def test_changing_a_test_fold_changes_nothing_learned():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [40, 30, 5])
    X, severity = pd.DataFrame(rng.normal(size=(75, 7)) + 0.5 * y[:, None]).add_prefix("x"), y + rng.normal(size=75)
    test = staging.stage_folds(y)[0]
    first, *others = np.flatnonzero(test)
    X.iloc[first, 1] = X.iloc[np.flatnonzero(~test)[0], 2] = np.nan
    changed = X.copy()
    changed.iloc[others] *= 50  # the first test row stays, to show what was learned
    for name, method in stage_benchmark.built_in(["x5", "x6"]).items():
        before, after = (
            staging.cross_validated(method, table, y, scores, test[None])[0].probabilities
            for table, scores in [(X, severity), (changed, np.where(test, 99, severity))]
        )
        np.testing.assert_allclose(before[0], after[0], rtol=0, atol=1e-12, err_msg=name)
        assert name == "chance" or not np.allclose(before, after), name


@pytest.mark.slow
def test_the_benchmark_on_oasis():
    table = stage_benchmark.staging_benchmark(galenb.load("oasis2")).set_index(["measure", "method"])
    shares = np.array([73, 53, 24]) / 150
    assert table["value"].xs("chance", level=1).tolist() == pytest.approx([1 / 3, 0.5, 1 - shares @ shares], abs=2e-3)
    assert table.loc[("AUC", "chance"), "gap_high"] < 0


@pytest.mark.slow
def test_the_benchmark_takes_any_classifier_on_the_same_folds():
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    methods = {
        "copy": lda,
        "with no probabilities": RidgeClassifier(),
        "by name": make_pipeline(make_column_transformer(("passthrough", ["nWBV"])), lda),
    }
    table = stage_benchmark.staging_benchmark(galenb.load("oasis2")[:60], methods=methods)
    values = table.pivot(index="measure", columns="method", values="value")
    assert values["copy"].equals(values["shrinkage LDA"]) and not values["copy"].equals(values["by name"])
    assert values[list(methods)].notna().all(axis=None)


def test_a_broken_method_stops_the_benchmark(monkeypatch):
    def broken(self, X, y, severity=None):
        raise ValueError("a fault in the solver")

    cohort = galenb.load("oasis2")[:30]
    with pytest.raises(ValueError, match="built-in"):
        stage_benchmark.staging_benchmark(cohort, methods={"DIML": Vote()})
    monkeypatch.setattr(galenb.DIML, "fit", broken)
    with pytest.raises(ValueError, match="a fault in the solver") as stopped:
        stage_benchmark.staging_benchmark(cohort)
    assert not isinstance(stopped.value, NotApplicable)


def test_every_method_gets_the_same_correction():
    y = np.repeat([0, 1], [90, 10])
    assert corrected(np.array([[0.85, 0.15], [0.95, 0.05]]), y).tolist() == [1, 0]


@pytest.mark.parametrize("experiment", [select, stage_benchmark.staging_benchmark])
def test_a_cohort_without_stages_says_so(experiment):
    with pytest.raises(NotApplicable, match="diagnoses"):
        experiment(tiny())
