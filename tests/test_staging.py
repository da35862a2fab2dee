"""The staging features and experiments: values worked out on paper, and no leaks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb import Cohort, NotApplicable
from galenb.datasets.published import published
from galenb.experiments import stage_benchmark, stage_claims, stage_methods, staging
from galenb.experiments.protocols import FAILED, HELD, LEAK_FREE, PAPER
from galenb.metric.features import diml_features, staging_features
from galenb.plots import staging as plots

ADNIMERGE = ["Ventricles", "Hippocampus", "Entorhinal", "Fusiform", "MidTemp", "WholeBrain"]


@pytest.fixture(scope="module")
def simulated():
    return galenb.load("simulated", n_snps=300)


@pytest.fixture(scope="module")
def cobweb(simulated):
    return staging.all_stages(staging.select(simulated[:150]))


def tiny(columns=ADNIMERGE, rows=slice(None), **options):
    table = pd.DataFrame({"id": list("aaab"), "t": [0, 0.8, 2, 0], "ICV": 1000.0, "sex": list("FFFM"), "MMSE": 29})
    table[columns] = np.tile([[100.0], [96], [90], [50]], len(columns))
    layout = {"subject": "id", "time": "t", "modalities": {"MRI": columns}, "icv": "ICV", "covariates": ["sex"]}
    return Cohort.from_frame(table[rows], **layout | options)


def test_the_simulated_selection_is_the_papers(simulated):
    data = staging.select(simulated)
    assert np.bincount(data.y).tolist() == [161, 104, 56]
    assert data.features.columns.tolist() == published("diml_table1")["feature"].tolist()
    assert data.features.notna().all(axis=None)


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
    data = staging.select(simulated)
    table = staging.ranking(data).query("task == 'AD vs NC'")
    r = data.features[data.y != 1].apply(lambda column: np.corrcoef(column, data.y[data.y != 1])[0, 1])
    np.testing.assert_allclose(table.query("protocol == @PAPER")["r"], r)
    np.testing.assert_array_equal(table.query("protocol == @PAPER")["rank"], r.abs().rank(ascending=False))
    assert table.query("protocol == @LEAK_FREE")["feature"].tolist() == list(r.index[:5])


def test_measures_worked_by_hand():
    counts = pd.DataFrame({"true": ["NC", "NC", "AD", "AD"], "called": ["NC", "AD"] * 2, "count": [9, 1, 2, 3]})
    table = staging.measures(counts.assign(task="", protocol=PAPER, features="all", method="kNN", fold=0))
    expected = {"balanced accuracy": 75, "SEN": 60, "SPE": 90, "PPV": 75, "NPV": 900 / 11}
    assert table.iloc[0].to_dict() == pytest.approx(expected)


@pytest.mark.slow
def test_the_cobweb_draws_each_error_and_the_chance_hexagon(cobweb):
    assert (cobweb.groupby(["protocol", "method"])["count"].sum().round() == cobweb["count"].sum().round() / 18).all()
    shares = staging.ratios(cobweb)
    diml, chance = plots.cobweb(shares, ["DIML"]).axes[0].lines
    np.testing.assert_allclose(chance.get_ydata(), np.full(7, 100 / 3))
    accuracy = staging.accuracies(cobweb).query("protocol == @PAPER and method == 'DIML'")["accuracy"].mean()
    assert 100 - diml.get_ydata()[:6].sum() / 3 == pytest.approx(accuracy)


@pytest.mark.slow
@pytest.mark.parametrize(("right", "expected"), [(True, HELD), (False, FAILED)])
def test_verdicts_follow_the_counts(cobweb, right, expected):
    forced = ((cobweb["true"] == cobweb["called"]) == right).astype(float)
    counts = cobweb.assign(count=cobweb["count"].mask(cobweb["method"] == "DIML", forced))
    assert stage_claims.accuracy_claims(counts)["verdict"][:3].tolist() == [expected] * 3
    assert stage_claims.cobweb_claims(counts)["verdict"][1] == expected


def test_leak_free_inputs_stop_at_the_label(simulated):
    for label, years in (("baseline", 0), ("follow-up", 1)):
        later = simulated.time > years
        features, covariates = simulated.features.mul(1 + later, axis=0), simulated.covariates.copy()
        covariates.loc[later, "AGE"] = 0
        changed = replace(simulated, features=features, covariates=covariates, icv=simulated.icv * (1 + later))
        before, after = (staging.select(cohort, label) for cohort in (simulated, changed))
        pd.testing.assert_frame_equal(*(data.task((0, 1, 2), LEAK_FREE)[1] for data in (before, after)))
        pd.testing.assert_frame_equal(before.covariates, after.covariates)


@pytest.mark.slow
def test_changing_a_test_fold_changes_nothing_learned():
    rng = np.random.default_rng(0)
    y, test = np.arange(90) % 3, np.arange(90) < 20
    X, severity = rng.normal(size=(90, 7)) + 0.5 * y[:, None], y + rng.normal(size=90)
    X[0, 1] = X[50, 2] = np.nan
    other = X.copy()
    other[1:20] = 50 * rng.normal(size=(19, 7))  # row 0 stays, to show what was learned
    worlds = [(X, y, severity), (other, np.where(test, 2, y), np.where(test, 99, severity))]

    def unchanged(fold):
        before, after = (fold(*world) for world in worlds)
        return [np.allclose(before[key][0], after[key][0], rtol=0, atol=1e-12) for key in before]

    sets, covariates = tuple(staging.SETS), np.arange(7) > 4
    assert all(unchanged(lambda X, y, s: staging.fold_probabilities(X, X[:, 5:], y, s, test, LEAK_FREE, sets)))
    assert not all(unchanged(lambda X, y, s: staging.fold_probabilities(X, X[:, 5:], y, s, test, PAPER, sets)))
    assert all(unchanged(lambda X, y, s: stage_benchmark.fold_probabilities(X, covariates, y, s, test)))


@pytest.mark.slow
def test_shuffled_targets_stay_at_chance_only_when_leak_free():
    rng = np.random.default_rng(0)
    y, X = rng.permutation(120) % 2, pd.DataFrame(rng.normal(size=(120, 2000)))
    data = staging.Selection(X, np.ones(2000, bool), X[[0]], y, y + rng.normal(size=120), ("NC", "AD"), "")
    accuracy = staging.accuracies(staging.all_stages(data, "top 4")).pivot_table("accuracy", "method", "protocol")
    assert accuracy[LEAK_FREE].max() < 50 + 2.5 * 50 / np.sqrt(120) < accuracy.loc["Stager", PAPER]


def test_progression_worked_by_hand():
    histories = {  # years: stage
        "a progresses": {0: 0, 1: 1, 3: 1},
        "b stays": {0: 1, 1.9: 1, 4: 2},
        "c progresses, then leaves": {0: 0, 1: 1},
        "d progresses at an unknown time": {0: 0, 1: 0, 4: 1},
        "e is in the last stage": {0: 2, 2: 2},
        "f is well long after": {0: 0, 5: 0},
        "g has no baseline diagnosis": {0: None, 2: 1},
    }
    table = pd.DataFrame([(who, t, dx, t) for who, visits in histories.items() for t, dx in visits.items()])
    table.columns = ["id", "t", "dx", "x"]
    cohort = Cohort.from_frame(table, subject="id", time="t", modalities={"m": ["x"]}, diagnosis="dx")
    np.testing.assert_array_equal(stage_benchmark.progression(cohort, 2), [1, 0, 1, np.nan, np.nan, 0, np.nan])
    with pytest.raises(NotApplicable, match="2 progressed"):
        stage_benchmark.progression_benchmark(cohort, 2)


@pytest.mark.slow
def test_the_benchmark_on_oasis():
    table = stage_benchmark.staging_benchmark(galenb.load("oasis2")).set_index(["measure", "method"])
    shares = np.array([73, 53, 24]) / 150
    assert table["value"].xs("chance", level=1).tolist() == pytest.approx([1 / 3, 0.5, 1 - shares @ shares], abs=2e-3)
    assert table.loc[("AUC", "chance"), "gap_high"] < 0


def test_every_method_gets_the_same_correction():
    y = np.repeat([0, 1], [90, 10])
    assert stage_methods.corrected(np.array([[0.85, 0.15], [0.95, 0.05]]), y).tolist() == [1, 0]


@pytest.mark.parametrize("experiment", [staging.select, stage_benchmark.staging_benchmark])
def test_a_cohort_without_stages_says_so(experiment):
    with pytest.raises(NotApplicable, match="diagnoses"):
        experiment(tiny())
