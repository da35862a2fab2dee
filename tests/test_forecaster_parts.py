"""The Forecaster's pairs, trees, curve and intervals, each in a simulated world where the right answer is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import galenb
from galenb import Cohort, Forecaster
from galenb.trajectory import ensemble, pairs, ridge, trees


def cohort_of(times, scores, marker=None, **keys):
    """From arrays of shape (subjects, visits)."""
    n, n_visits = scores.shape
    marker = np.random.default_rng(n).normal(size=scores.shape) if marker is None else marker
    columns = {"t": times, "S": scores, "x": marker}
    table = pd.DataFrame({name: np.broadcast_to(values, scores.shape).ravel() for name, values in columns.items()})
    table["id"] = np.arange(n).repeat(n_visits)
    keys |= {"modalities": {"m": ["x"]}, "scores": ["S"], "trust": ["*"]}
    return Cohort.from_frame(table, subject="id", time="t", time_unit="years", **keys)


def test_pairs_look_forward_within_a_subject_and_weigh_subjects_equally():
    cohort = cohort_of(np.arange(3), np.array([[1, 2, 3], [np.nan, np.nan, np.nan], [4, 5, np.nan]]))
    examples = pairs.pairs(cohort, ~np.isnan(cohort.score("S")))
    assert list(zip(examples.origin, examples.target, strict=True)) == [(0, 1), (1, 2), (0, 2), (6, 7)]
    np.testing.assert_allclose(examples.weight, [1 / 6, 5 / 9, 5 / 18, 1])
    assert examples.subject.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_long_histories_are_thinned_and_draws_follow_the_weights(seed):
    scored = np.random.default_rng(seed).random((50, 100)) < np.linspace(0.02, 1, 50)[:, None]
    cohort = cohort_of(np.arange(100), np.where(scored, 1.0, np.nan))
    examples = pairs.pairs(cohort, scored.ravel())
    assert np.bincount(examples.subject).max() <= pairs.MOST_PAIRS
    np.testing.assert_allclose(np.bincount(examples.subject, examples.weight), 1)
    assert (cohort.owner[examples.origin] == cohort.owner[examples.target]).all()

    assert (np.bincount(examples.subject[pairs.draw(examples, 3, seed)]) == 3).all()
    often = np.bincount(pairs.draw(examples, 1000, seed), minlength=len(examples.weight))
    np.testing.assert_allclose(often / 1000, examples.weight, atol=0.002)


@pytest.mark.parametrize("seed", range(3))
def test_exported_trees_answer_as_scikit_learns_do(seed):
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(2, 3000, 6)).round(1)
    y = (X[:, 0] * X[:, 1] + rng.normal(size=3000)).astype(np.float32)
    theirs = ExtraTreesRegressor(10, max_depth=10, min_samples_leaf=5, max_features=3, random_state=seed).fit(X, y)
    ours = trees.grow(X, y, rows_each=1, seed=seed)
    np.testing.assert_allclose(trees.predict(ours, new), theirs.predict(new))
    both = trees.join([ours, trees.grow(X, 0 * y, rows_each=1, seed=seed)])
    np.testing.assert_allclose(trees.predict(both, new), theirs.predict(new) / 2)


def test_no_leaf_of_a_forecaster_averages_fewer_than_five_subjects(monkeypatch):
    """Each subject has a marker and a change of their own, so a tree would single them out if it were let."""
    own = np.random.default_rng(0).normal(size=(60, 1))
    cohort = cohort_of(np.arange(8), own * np.arange(8), marker=own)
    smallest = []

    def grow(X, y, rows_each, seed, grow=trees.grow):
        forest = grow(X, y, rows_each, seed)
        numbered = forest | {"value": np.arange(len(forest["value"]))}
        for root in forest["roots"]:
            leaf = trees.predict(numbered | {"roots": np.array([root])}, X)
            smallest.append(pd.Series(X[:, -1]).groupby(leaf).nunique().min())  # the last column is the marker
        return forest

    monkeypatch.setattr(trees, "grow", grow)
    Forecaster("S").fit(cohort)
    assert len(smallest) == 100 and min(smallest) == 5


def test_shares_go_to_the_better_model_as_the_evidence_grows():
    rng = np.random.default_rng(0)
    unseen = rng.normal(size=(3, 5000)) * [[1], [2], [30]]  # independent errors: the best shares are 4 : 1 : 0
    np.testing.assert_allclose(ensemble._shares(unseen, 0, np.ones(5000)), [0.8, 0.2, 0], atol=0.02)
    np.testing.assert_allclose(ensemble._shares(unseen, 0, np.full(5000, 1e-7)), 1 / 3, atol=0.01)


@pytest.mark.parametrize("use_scores", [True, False])
def test_it_follows_a_course_that_rises_and_then_falls(use_scores):
    rng = np.random.default_rng(0)
    times = np.column_stack([np.zeros(400), rng.uniform(0.6, 1.4, (400, 6)).cumsum(axis=1)])
    own = rng.normal(size=(400, 1))
    truth = own + 3 * np.sin(times * np.pi / 6)
    cohort = cohort_of(times, truth + rng.normal(0, 0.3, times.shape), marker=own)
    model = Forecaster("S", use_scores).fit(cohort[:300])
    for end in (0, 2, 4):
        history = cohort[300:].until(cohort[300:].first + end)
        error = model.predict(history, times[300:, end + 2] - times[300:, end]) - truth[300:, end + 2]
        assert np.sqrt(np.mean(error**2)) < 0.35


def test_an_interval_is_wider_after_erratic_visits_and_covers_both_kinds_of_subject():
    rng = np.random.default_rng(0)
    is_erratic = np.arange(1600) % 2 == 0
    scores = rng.normal(size=(1600, 1)) + rng.normal(size=(1600, 7)) * np.where(is_erratic, 1, 0.25)[:, None]
    cohort = cohort_of(np.arange(7), scores)
    history, y, horizon = cohort[400:].hold_out("S")
    low, high = Forecaster("S").fit(cohort[:400]).predict_interval(history, horizon).T
    erratic = is_erratic[400:]
    assert (high - low)[erratic].mean() > 2 * (high - low)[~erratic].mean()
    assert all(0.85 < ((low <= y) & (y <= high))[kind].mean() < 0.98 for kind in (erratic, ~erratic))


def test_an_interval_leans_away_from_each_limit_without_touching_it():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (1500, 1)) + rng.normal(0, 0.7, (1500, 4))
    cohort = cohort_of(np.arange(4), 100 / (1 + np.exp(-logits)), ranges={"S": (0, 100)})
    model = Forecaster("S").fit(cohort[:1000])
    forecast, (low, high) = model.predict(cohort[1000:]), model.predict_interval(cohort[1000:]).T
    lean = (high - forecast) / (forecast - low)
    assert np.median(lean[(forecast < 25) & (low > 0)]) > 1.2
    assert np.median(lean[(forecast > 75) & (high < 100)]) < 1 / 1.2


def test_beyond_the_horizons_seen_the_whole_decline_goes_on():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 1)) - np.arange(2) + rng.normal(0, 0.1, (300, 2))  # one point a year
    cohort = cohort_of(np.arange(2), scores)
    model = Forecaster("S").fit(cohort)
    assert model.models_[1]["blend"][0] < 0.6  # so the line alone would not give the following
    now, then = (model.predict(cohort.until(cohort.first), horizon) for horizon in (0, 4))
    np.testing.assert_allclose((then - now).mean(), -4, atol=0.2)


@pytest.mark.parametrize("use_scores", [True, False])
def test_past_the_end_of_the_study_the_decline_goes_on(use_scores):
    rng = np.random.default_rng(0)
    own = rng.normal(size=(300, 1))
    cohort = cohort_of(np.arange(4), own - np.arange(4) + rng.normal(0, 0.1, (300, 4)), marker=own)
    model = Forecaster("S", use_scores).fit(cohort)
    model.models_[-1]["blend"] = np.array([0, 1, 0])  # the curve, whose steps level off
    np.testing.assert_allclose((model.predict(cohort, 2) - own[:, 0]).mean(), -5, atol=0.25)


@pytest.mark.parametrize(("n", "n_models"), [(8, 1), (19, 1), (20, 3)])
def test_a_small_cohort_gets_the_line_alone_and_is_saved_as_it_is(tmp_path, n, n_models):
    cohort = cohort_of(np.arange(3), np.random.default_rng(0).normal(size=(n, 3)))
    model = Forecaster("S").fit(cohort)
    assert [len(part["blend"]) for part in model.models_] == [n_models, n_models]
    galenb.save_model(model, tmp_path / "m")
    some_unscored = replace(cohort, scores=cohort.scores.mask(cohort.owner[:, None] < 3))
    intervals = galenb.load_model(tmp_path / "m").predict_interval(some_unscored)
    np.testing.assert_array_equal(intervals, model.predict_interval(some_unscored))
    np.testing.assert_allclose(intervals[3:], model.predict_interval(cohort[3:]))


def test_the_posterior_is_what_a_plain_inverse_gives():
    rng = np.random.default_rng(0)
    X, pull = rng.normal(size=(8, 20)), rng.normal(size=20)
    precision = X.T @ X + np.diag(np.geomspace(1e-3, 1e3, 20))
    beta, uncertainty = ridge._posterior(precision, pull)
    np.testing.assert_allclose(beta, np.linalg.solve(precision, pull))
    np.testing.assert_allclose(uncertainty, np.diag(np.linalg.inv(precision)))
