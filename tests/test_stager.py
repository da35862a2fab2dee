"""The Stager against a world whose true probabilities are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from galenb import Stager
from galenb.trajectory.stager import _ridges

STAGES, SHARES, MEANS = np.array(["NC", "MCI", "AD"]), np.array([0.6, 0.3, 0.1]), np.array([0, 1.5, 3])


def world(n, seed):
    """Features, stages, and the true probabilities in sorted order."""
    rng = np.random.default_rng(seed)
    rank, X = rng.choice(3, n, p=SHARES), rng.normal(size=(n, 6))
    X[:, 0] += MEANS[rank]
    return X, STAGES[rank], softmax(np.log(SHARES) - (X[:, :1] - MEANS) ** 2 / 2, axis=1)[:, ::-1]


def test_probabilities_are_near_the_truth_and_predict_is_balanced():
    model, (X, y, truth) = Stager(STAGES).fit(*world(800, 0)[:2]), world(5000, 1)
    assert model.classes_.tolist() == ["AD", "MCI", "NC"]
    assert abs(model.predict_proba(X) - truth).mean() < 0.03
    best = balanced_accuracy_score(y, model.classes_[(truth / SHARES[::-1]).argmax(axis=1)])
    likeliest = balanced_accuracy_score(y, model.classes_[truth.argmax(axis=1)])
    assert balanced_accuracy_score(y, model.predict(X)) > max(best - 0.02, likeliest + 0.02)


@pytest.mark.parametrize("width", [3, 400])
def test_noise_gives_no_confidence(width):
    rng = np.random.default_rng(0)
    fits = [Stager().fit(rng.normal(size=(120, width)), np.arange(120) % 3) for _ in range(5)]
    assert np.mean([fit.predict_proba(rng.normal(size=(200, width))).max(axis=1) for fit in fits]) < 0.45


def test_it_bends():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = np.digitize(np.hypot(*X.T), [0.9, 1.6])
    assert Stager().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.85


def test_it_finds_effects_that_set_in_at_a_threshold_among_many_features():
    X = np.random.default_rng(0).normal(size=(3400, 30))
    y = (abs(X[:, :4]) > 1).sum(axis=1) > 1  # no feature's mean differs between the classes, so no wave leans their way
    assert balanced_accuracy_score(y[400:], Stager().fit(X[:400], y[:400]).predict(X[400:])) > 0.72


def test_the_order_and_the_severity_both_help():
    losses = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1060, 15))
        course = X.sum(axis=1) / 4 + 0.3 * rng.normal(size=1060)
        y = np.digitize(course, [-0.4, 0.5])
        fits = [([1, 0, 2], None), ([0, 1, 2], None), ([0, 1, 2], -course[:60])]
        fits = [Stager(stages).fit(X[:60], y[:60], severity) for stages, severity in fits]
        losses.append([np.mean((fit.predict_proba(X[60:]) - np.eye(3)[y[60:]]) ** 2) for fit in fits])
    assert (np.diff(np.mean(losses, axis=0)) < 0).all()


def test_units_column_order_and_the_scores_direction_change_nothing():
    X, y, truth = world(200, 0)
    severity = np.where(np.arange(200) % 5, truth[:, 0], np.nan)
    table = pd.DataFrame(X * np.logspace(-5, 5, 6) + 3, columns=list("abcdef"))
    plain = Stager(STAGES).fit(X, y, severity).predict_proba(X)
    other = Stager(STAGES).fit(table, y, 30 - 4 * severity).predict_proba(table.iloc[:, ::-1])
    np.testing.assert_allclose(plain, other, atol=1e-6)


def test_gaps_dead_columns_and_a_wild_value_are_tolerated():
    X, y, _ = world(400, 0)
    new, stages, _ = world(2000, 1)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    X[0, 0], X[:, 1], X[:, 2] = 9999, np.nan, 0.1
    model = Stager(STAGES).fit(X, y)
    assert balanced_accuracy_score(stages, model.predict(new)) > 0.64
    np.testing.assert_allclose(model.predict_proba(np.full((1, 6), np.nan)).sum(), 1)
    np.testing.assert_allclose(Stager().fit(X[:, 1:3], y).predict_proba(X[:1, 1:3])[0], model.priors_, atol=1e-4)


@pytest.mark.parametrize(("n", "slip"), [(21, 10), (30, 100), (30, -1e6)])
def test_one_wild_value_does_not_flatten_its_feature_in_a_small_cohort(n, slip):
    y = np.arange(n + 600) % 3
    X = np.random.default_rng(0).normal(10, 1, (len(y), 5)) + np.outer(y, [3, 0, 0, 0, 0])
    X[3, 0] *= slip
    assert Stager().fit(X[:n], y[:n]).score(X[n:], y[n:]) > 0.7


def test_the_fitted_state_is_plain_and_does_not_grow_with_the_cohort():
    small, large = (vars(Stager(list(STAGES)).fit(X, pd.Series(y))) for X, y, _ in (world(70, 0), world(700, 0)))
    for name in (name for name in small if name.endswith("_")):
        assert np.asarray(small[name]).dtype != object
        assert np.shape(small[name]) == np.shape(large[name])


@pytest.mark.parametrize("shape", [(25, 4), (12, 30)])
def test_held_out_predictions_equal_refitting(shape):
    rng = np.random.default_rng(0)
    B, noise = rng.normal(size=shape), rng.normal(size=(shape[0], 1))
    B, T = B - B.mean(axis=0), (B[:, :1] + noise) - (B[:, :1] + noise).mean()
    ((coef, held_out),) = _ridges(B, [T])
    penalty = (B.T @ (T - B @ coef) / coef)[0, 0]  # from the normal equations
    refitted = cross_val_predict(Ridge(penalty), B, T[:, 0], cv=LeaveOneOut())
    np.testing.assert_allclose(held_out[:, 0], refitted + T[:, 0] / (len(T) - 1), atol=1e-8)


@pytest.mark.parametrize(("stages", "cause"), [(["NC", "AD"], "MCI"), (["NC", "MCI", "AD", "NC"], "twice")])
def test_bad_stages_are_named(stages, cause):
    with pytest.raises(ValueError, match=cause):
        Stager(stages).fit(*world(60, 0)[:2])
