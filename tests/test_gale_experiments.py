"""The runner of Table 1, its regressors and the search: no leaks, and the right arithmetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, LeaveOneOut, PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR

import galenb
from galenb.datasets.atlases import paint
from galenb.datasets.toy import miniature
from galenb.experiments import search
from galenb.experiments.cnn import ConvNet
from galenb.experiments.folds import LEAK_FREE, PAPER, PROTOCOLS, held_out
from galenb.experiments.intervals import Interval, cohort_interval, fold_interval, judge, paired, pooled, verdict
from galenb.experiments.regressors import RIDGE_PENALTIES, Rescale, TunedLasso, TunedSVR
from galenb.experiments.tuning import BestOf, gale_grid, pca_grid, ridge_fit
from galenb.experiments.vectors import distance_from_pca, prediction, regress, represent

REPRESENTATIONS = {
    "original": galenb.Baseline(),
    "PCA": make_pipeline(galenb.Baseline(), PCA(4)),
    "GALE": galenb.GALE(4),
    "Trajectory": galenb.Trajectory(),
    "tuned": BestOf(pca_grid([1, 2, 4, 8])),
}
RIDGE = make_pipeline(Rescale(), RidgeCV(RIDGE_PENALTIES))


@pytest.fixture(scope="module")
def cohort(simulated):
    small = miniature(simulated, n_subjects=100, width=10)
    return replace(small, scores=small.scores[["MMSE", "ADAS"]])


def scrambled(cohort, rows):
    noise = np.random.default_rng(0).uniform(0.5, 2, cohort.features.shape)
    return replace(cohort, features=cohort.features * np.where(rows[:, None], noise, 1), icv=cohort.icv * (1 + rows))


def test_the_interval_is_nadeau_and_bengios():
    differences = np.array([1.0, 2, 3, 4, 5])  # variance 2.5; a test fold is a quarter of a training fold
    half = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + 1 / 4) * 2.5)
    assert fold_interval(differences) == pytest.approx((3, 3 - half, 3 + half))


@pytest.mark.parametrize(
    ("low", "high", "word"),
    [
        (0.1, 2, "held"),
        (0, 2, "unclear"),
        (-2, 0, "did not hold"),
        (np.nan, np.nan, "unclear"),
        (-1e-9, 1e-9, "did not hold"),  # a tie, whichever way the round-off falls
        (1e-9, 2e-9, "did not hold"),
    ],
)
def test_an_interval_becomes_a_word(low, high, word):
    assert verdict(low, high) == word


def test_a_claim_is_as_strong_as_its_weakest_gain_and_says_what_is_ruled_out():
    held, unclear, failed = Interval(2, 1, 3), Interval(-1, -4, 2), Interval(-0.5, -0.9, -0.1)
    assert judge("", {"a": held, "b": held}, "points")[1] == "held"
    assert judge("", {"a": held, "b": unclear}, "points")[1:] == (
        "unclear",
        "1 of 2 hold. The weakest, b: -1.0 points (-4.0 to +2.0); a gain above 2.0 is ruled out",
    )
    assert judge("", {"a": held, "b": unclear, "c": failed}, "points")[1:] == (
        "did not hold",
        "1 of 3 hold. The weakest, c: -0.5 points (-0.9 to -0.1)",
    )


def test_the_interval_across_cohorts_is_students():
    values = np.random.default_rng(0).normal(size=7)
    assert cohort_interval(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_pooling_narrows_with_new_people_and_not_with_the_same_ones():
    gains = dict.fromkeys("abcd", Interval(1, -1, 3))
    assert pooled(gains, dict.fromkeys("abcd", "one")) == (1, -1, 3)
    assert pooled(gains, dict(zip("abcd", "abcd", strict=True))) == (1, 0, 2)
    assert pooled(gains | {"d": Interval(5, 3, 7)}, dict(zip("abcd", "aaad", strict=True))).value == 3


def test_gaps_are_paired_by_fold():
    table = pd.DataFrame({"g": 0, "fold": [0, 1, 2] * 4, "method": list("aaabbb") * 2})
    table["error"] = [1, 50, 100, 2, 51, 101, 3, 52, 102, 6, 55, 105]  # b is 2 worse in each fold, on average
    found = paired(table, "error", "method", "a", ["g"]).set_index("method")
    assert found.loc["b", ["error", "difference", "low", "high"]].tolist() == pytest.approx([160 / 3, 2, 2, 2])


def test_folds_are_even_within_each_stratum():
    strata = np.repeat(list("abc"), [50, 23, 7])
    tests = held_out(80, 5, strata=strata)
    counts = pd.crosstab(strata, tests.argmax(axis=0))
    assert (tests.sum(axis=0) == 1).all() and (counts.max(axis=1) - counts.min(axis=1) <= 1).all()


@pytest.mark.parametrize(("visit", "kept"), [("baseline", lambda n: 0 * n + 1), ("last", lambda n: n - 1)])
def test_no_leak_free_input_comes_after_its_target(cohort, visit, kept):
    honest, paper = prediction(cohort, visit), prediction(cohort, visit, PAPER)
    assert (honest.cohort.n_visits == kept(cohort.n_visits)).all()
    assert (paper.cohort.n_visits == cohort.n_visits).all()
    assert (cohort.score("MMSE")[cohort.first if visit == "baseline" else cohort.last] == honest.Y.MMSE).all()
    assert honest.Y.equals(paper.Y) and (honest.tests == paper.tests).all()


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("visit", ["baseline", "last"])
def test_a_representation_cannot_read_its_target(cohort, visit, protocol):
    def cheat(seen):
        return np.nan_to_num(seen.scores.to_numpy()[seen.first if visit == "baseline" else seen.last])

    methods = {"cheat": FunctionTransformer(cheat)}, {"line": LinearRegression()}
    assert galenb.compare_vectors(cohort, *methods, visit=visit, protocol=protocol).relative.min() > 20


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_a_test_fold_changes_no_leak_free_representation(cohort, name):
    for protocol in PROTOCOLS:
        task = prediction(cohort, "last", protocol)
        test, (learners, _) = task.tests[0], task.training_sets()[0]
        other = replace(task, cohort=scrambled(task.cohort, test[task.cohort.owner]), Y=task.Y.add(99 * test, axis=0))
        a, b = (represent(REPRESENTATIONS[name], world, learners).vectors[~test] for world in (task, other))
        assert np.array_equal(a, b) == (protocol == LEAK_FREE)


def test_the_runner_agrees_with_scikit_learns_cross_validation(cohort):
    errors = galenb.compare_vectors(cohort, REPRESENTATIONS, {"ridge": RIDGE, "mean": DummyRegressor()}, seed=3)
    errors = errors.set_index(["representation", "regressor", "score", "fold"]).sort_index()
    history, y, _ = cohort.hold_out("ADAS")
    folds = PredefinedSplit(held_out(len(y), 5, seed=3).argmax(axis=0))
    for name in ("original", "PCA", "Trajectory"):
        model = make_pipeline(galenb.ICVAdjuster(), REPRESENTATIONS[name], RIDGE)
        expected = -cross_val_score(model, history, y, cv=folds, scoring="neg_root_mean_squared_error")
        np.testing.assert_allclose(errors.rmse[name, "ridge", "ADAS"], expected)
    assert len(errors) == len(REPRESENTATIONS) * 2 * 2 * 5
    assert errors.relative["GALE", "mean", "MMSE"].mean() == pytest.approx(100)


def test_a_method_is_its_value_and_not_its_name(cohort):
    def errors(representation):
        return galenb.compare_vectors(cohort, {"PCA": representation}, {"ridge": RIDGE}).rmse

    assert not np.allclose(errors(REPRESENTATIONS["PCA"]), errors(galenb.Trajectory()))


@pytest.mark.parametrize("tuned", [False, True])
def test_vectors_that_are_indexed_by_subject_go_to_the_right_subjects(cohort, tuned):
    def errors(order):
        means = FunctionTransformer(lambda c: c.features.groupby(c.subjects[c.owner]).mean().iloc[::order])
        representation = BestOf({"means": means}) if tuned else means
        return galenb.compare_vectors(cohort, {"means": representation}, {"ridge": RIDGE}).rmse

    np.testing.assert_allclose(errors(1), errors(-1))


def test_labels_that_could_be_positions_or_ids_are_not_guessed_at(cohort):
    def vectors(means):
        return BestOf({"means": FunctionTransformer(means)}).fit_transform(backwards, np.arange(len(cohort)))

    backwards = replace(cohort, subjects=np.arange(len(cohort))[::-1])
    with pytest.raises(ValueError, match="positions or their ids"):
        vectors(lambda c: c.features.groupby(c.owner).mean())
    by_position = vectors(lambda c: c.features.groupby(c.owner).mean().to_numpy())
    by_id = vectors(lambda c: c.features.groupby(c.subjects[c.owner]).mean().rename_axis("subject"))
    np.testing.assert_allclose(by_position, by_id)


def test_tuning_finds_the_candidate_that_predicts_and_says_which(cohort):
    one_score = replace(cohort, scores=cohort.scores[["ADAS"]])
    noise = FunctionTransformer(lambda c: np.sin(np.outer(np.arange(len(c)), [1, 2, 3])))
    past = FunctionTransformer(lambda c: c.earliest(c.scores).to_numpy())
    supervised = make_pipeline(galenb.Baseline(), SelectKBest(f_regression, k=3))
    representations = {"tuned": BestOf({"noise": noise, "past": past}), "supervised": supervised}
    errors = galenb.compare_vectors(one_score, representations, {"ridge": RIDGE})
    assert errors.setting.tolist() == ["past"] * 5 + [""] * 5 and errors.relative.mean() < 90


def test_the_tuning_criterion_is_ridges_leave_one_out_error():
    rng = np.random.default_rng(0)
    X = Rescale().fit_transform(rng.normal(size=(25, 4)))
    y = X[:, 0] + rng.normal(size=25)
    errors = [np.std(cross_val_predict(Ridge(a), X, y, cv=LeaveOneOut()) - y) for a in RIDGE_PENALTIES]
    assert ridge_fit(X, y[:, None])[0] == pytest.approx(100 * min(errors) / y.std(), rel=1e-3)


def test_the_search_tests_the_same_ridge_as_the_table():
    rng = np.random.default_rng(0)
    X, test = rng.normal(50, 7, (60, 4)), np.arange(60) < 15
    Y = X[:, :3] + rng.normal(0, [1, 5, 20], (60, 3))
    Y[20:30, 1] = np.nan
    complete = Y[:, [0, 2]]
    expected = 100 * np.mean(regress(RIDGE, X, pd.DataFrame(complete), test) / complete[~test].std(axis=0))
    assert search.ridge_errors(X, complete, test)[1] == pytest.approx(expected)
    alone = [search.ridge_errors(X, Y[:, [k]], test) for k in range(3)]
    assert search.ridge_errors(X, Y, test) == pytest.approx(np.mean(alone, axis=0))


def test_the_distance_from_pca_ignores_a_rotation_and_sees_a_change(cohort):
    components = REPRESENTATIONS["PCA"].fit_transform(cohort)
    rotation = stats.ortho_group.rvs(4, random_state=0)
    assert distance_from_pca(components @ rotation + 7, cohort) == pytest.approx(0, abs=1e-4)
    assert distance_from_pca(2 * components, cohort) == pytest.approx(50)
    assert max(distance_from_pca(gale.fit_transform(cohort), cohort) for gale in gale_grid([4]).values()) > 30


class Failing(BaseEstimator):
    def fit(self, X, y=None):
        raise ValueError("a fault of its own")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"representations": ["PCA"]}, "by name"),
        ({"representations": {"mine": "PCA"}}, "must be an estimator"),
        ({"representations": {}}, "at least one"),
        ({"representations": {"mine": PCA(2)}}, "Baseline"),
        ({"representations": {"mine": FunctionTransformer(lambda c: c.features)}}, "a row for each subject"),
        ({"representations": {"mine": Failing()}}, "a fault of its own"),
        ({"regressors": {"mine": Failing()}}, "a fault of its own"),
        ({"visit": "middle"}, "visit must be"),
        ({"protocol": "honest"}, "protocol must be"),
    ],
)
def test_bad_methods_and_options_are_refused(cohort, arguments, words):
    usual = {"representations": {"original": galenb.Baseline()}, "regressors": {"ridge": RIDGE}}
    with pytest.raises(ValueError, match=words) as refusal:
        galenb.compare_vectors(cohort, **usual | arguments)
    assert not isinstance(refusal.value, galenb.NotApplicable)


@pytest.mark.parametrize(
    "model", [RidgeCV(), TunedLasso(), TunedSVR(), pytest.param(ConvNet(), marks=pytest.mark.slow)], ids=str
)
def test_regressors_learn_from_training_rows_alone(model):
    rng = np.random.default_rng(0)
    X, test = rng.normal(size=(400, 8)), np.arange(400) < 50
    Y = pd.DataFrame(100 + 10 * X[:, :2] + rng.normal(size=(400, 2)))
    Y.iloc[60:90, 0] = np.nan
    model = make_pipeline(Rescale(), model)
    assert regress(model, X, Y, test).max() < 5  # the scores' spread is 10
    Y.iloc[1:50] = np.nan  # row 0 alone is judged
    before = regress(model, X, Y, test)
    X[1:50] = 99
    np.testing.assert_allclose(regress(model, X, Y, test), before)


def test_the_tuned_svr_is_scikit_learns_grid_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 5))
    y = stats.zscore(np.sin(X[:, 0]) + 0.3 * rng.normal(size=90))
    folds = PredefinedSplit(np.arange(90) % 3)
    peer = GridSearchCV(SVR(gamma="auto"), {"C": [0.1, 0.5, 2.5]}, cv=folds, scoring="neg_mean_squared_error")
    np.testing.assert_allclose(TunedSVR().fit(X, y).predict(X), peer.fit(X, y).predict(X), atol=5e-3)


@pytest.mark.slow
def test_the_cnn_is_a_seeded_regressor():
    X = np.random.default_rng(0).normal(size=(200, 8))
    one, again, other = (clone(ConvNet(random_state=s)).fit(X, X[:, 0]).predict(X) for s in (0, 0, 1))
    assert one.shape == (200,) and (one == again).all() and (one != other).any()


@pytest.mark.slow
def test_shuffled_scores_are_not_predicted_and_real_ones_are(cohort):
    shuffled = replace(cohort, scores=cohort.scores.sample(frac=1, random_state=0, ignore_index=True))
    regressors = {"ridge": RIDGE, "SVR": make_pipeline(Rescale(), TunedSVR()), "mean": DummyRegressor()}
    representations = REPRESENTATIONS | {"Trajectory": make_pipeline(galenb.Trajectory(), StandardScaler())}
    real, chance = (galenb.compare_vectors(c, representations, regressors) for c in (cohort, shuffled))
    real, chance = (paired(e, "relative", "regressor", "mean", ["representation"]) for e in (real, chance))
    assert (chance.high >= 0).all()
    assert real.set_index(["regressor", "representation"]).high["ridge", "Trajectory"] < 0


@pytest.mark.slow
def test_the_nested_search_chooses_without_its_test_fold(cohort):
    task = prediction(cohort[:40], "last")
    test = task.tests[0]
    other = replace(task, cohort=scrambled(task.cohort, test[task.cohort.owner]), Y=task.Y.add(9 * test, axis=0))
    a, b = (search.search(t, galenb.GALE(), [3, 4], [0.01, 1]).query("fold == 0") for t in (task, other))
    assert len(a) == 2 * 2**3 and a.inner.equals(b.inner) and not a.test.equals(b.test)
    assert len(search.PAPER_RANKS) * len(search.PAPER_GAMMAS) ** 3 == 11_979


@pytest.mark.parametrize(("name", "atlas"), [("Hippocampus_L", "AAL"), ("lh_entorhinal_volume", "Desikan-Killiany")])
def test_a_region_is_painted_where_it_lies(name, atlas):
    found, image, known = paint(pd.Series({name: 0.5, "no such place": 9.0}))
    x, y, z, _ = image.affine @ [*np.argwhere(image.get_fdata() == 0.5).mean(axis=0), 1]
    assert (found, known, image.get_fdata().max()) == (atlas, 1, 0.5)
    assert -35 < x < -15 and -30 < y < 0 and z < 0  # the left medial temporal lobe, in MNI millimetres
    assert paint(pd.Series({"nWBV": 1.0})) is None
