from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import galenb
from galenb.datasets.atlases import paint
from galenb.experiments import enrichment, gale_claims, regions, regressors, search
from galenb.experiments.protocols import FAILED, HELD, LEAK_FREE, PAPER, assign_folds, fold_interval
from galenb.experiments.toy import miniature
from galenb.plots import enrichment as draw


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


def test_folds_are_even_within_each_stratum():
    strata = np.repeat(list("abc"), [50, 23, 7])
    counts = pd.crosstab(strata, assign_folds(80, 5, strata=strata))
    assert (counts.max(axis=1) - counts.min(axis=1) <= 1).all()


@pytest.mark.parametrize(("visit", "kept"), [("baseline", lambda n: 0 * n + 1), ("last", lambda n: n - 1)])
def test_no_leak_free_input_comes_after_its_target(cohort, visit, kept):
    task = enrichment.prediction(cohort, visit)
    assert (task.seen[LEAK_FREE].n_visits == kept(cohort.n_visits)).all()
    assert (task.seen[PAPER].n_visits == cohort.n_visits).all()
    assert (cohort.score("MMSE")[cohort.first if visit == "baseline" else cohort.last] == task.Y.MMSE).all()


@pytest.mark.parametrize("method", enrichment.REPRESENTATIONS)
def test_a_test_fold_changes_no_leak_free_representation(cohort, method):
    task = enrichment.prediction(cohort, "last")
    test = task.tests()[0]
    for protocol in (LEAK_FREE, PAPER):
        seen, learners = task.seen[protocol], task.learners(protocol)[0]
        a, b = (
            enrichment.represent(c, learners, method, 4, ())[~test] for c in (seen, scrambled(seen, test[seen.owner]))
        )
        assert np.array_equal(a, b) == (protocol == LEAK_FREE)


@pytest.mark.parametrize("name", [*regressors.REGRESSORS[:3], pytest.param("CNN", marks=pytest.mark.slow)])
def test_regressors_learn_from_training_rows_alone(name):
    rng = np.random.default_rng(0)
    X, test = rng.normal(size=(400, 8)), np.arange(400) < 50
    Y = 100 + 10 * X[:, :2] + rng.normal(size=(400, 2))
    Y[60:90, 0] = np.nan
    guess = regressors.predict(name, X, Y, test)
    assert np.sqrt(np.mean((guess - Y[test]) ** 2)) < 5  # the scores' spread is 10
    X[1:50], Y[test] = 99, -99
    np.testing.assert_allclose(regressors.predict(name, X, Y, test)[0], guess[0])


@pytest.mark.slow
def test_the_cnn_is_a_seeded_regressor():
    from galenb.experiments.cnn import CNNRegressor

    X = np.random.default_rng(0).normal(size=(200, 8))
    model = CNNRegressor()
    one, again, other = (clone(model).set_params(random_state=s).fit(X, X[:, 0]).predict(X) for s in (0, 0, 1))
    assert one.shape == (200,) and (one == again).all() and (one != other).any()


@pytest.mark.slow
def test_shuffled_scores_are_not_predicted_and_real_ones_are(cohort):
    task = enrichment.prediction(cohort, "last")
    shuffled = replace(task, Y=task.Y.sample(frac=1, random_state=0).reset_index(drop=True))
    real, chance = (enrichment.relative(enrichment.table1(t, 5)) for t in (task, shuffled))
    real, chance = (
        enrichment.pooled(e[e.protocol == LEAK_FREE], "representation", "mean", ["regressor"]) for e in (real, chance)
    )
    assert (chance.high >= 0).all()
    assert real.set_index(["regressor", "representation"]).high["ridge", "Trajectory"] < 0


@pytest.mark.slow
def test_the_nested_search_chooses_without_its_test_fold(cohort):
    task = enrichment.prediction(cohort[:40], "last")
    test, seen = task.tests()[0], task.seen[LEAK_FREE]
    other = replace(
        task, seen=task.seen | {LEAK_FREE: scrambled(seen, test[seen.owner])}, Y=task.Y.add(9 * test, axis=0)
    )
    a, b = (search.search(t, [3, 4], [0.01, 1]).query("protocol == 'leak-free' and fold == 0") for t in (task, other))
    assert len(a) == 2 * 2**3 and a.inner.equals(b.inner) and not a.test.equals(b.test)
    assert len(search.PAPER_RANKS) * len(search.PAPER_GAMMAS) ** 3 == 11_979


@pytest.mark.slow
def test_figure1_has_seven_combinations_and_draws_its_table(cohort):
    errors = enrichment.relative(enrichment.figure1(enrichment.prediction(cohort[:40], "baseline"), r=5))
    assert errors.modalities.nunique() == 7 and errors.RMSE.notna().all()
    cell = errors.query("modalities == 'VBM' and protocol == 'paper' and regressor == 'ridge' and score == 'MMSE'")
    expected = cell[cell.representation == "GALE"]["relative RMSE"].mean()
    assert draw.modalities(errors).axes[0].texts[0].get_text() == f"{expected:.0f}"
    for factor, expected in ((0.5, HELD), (2, FAILED)):
        rigged = 100 * np.where(errors.modalities == "VBM + FS + SNP", factor, 1) + errors.fold
        assert set(gale_claims.figure1_claims(errors.assign(**{"relative RMSE": rigged})).verdict) == {expected}


def test_figure2_weights_are_w0s_row_lengths(cohort):
    weights = regions.region_weights(cohort, r=4, n_splits=2)
    W0 = galenb.GALE(4).fit(galenb.ICVAdjuster().fit_transform(cohort)).components_
    ranking = regions.ranking(weights)
    expected = pd.Series(np.linalg.norm(W0, axis=0), cohort.features.columns)
    np.testing.assert_allclose(ranking.weight, expected[ranking.feature], atol=1e-6)
    assert max(bar.get_width() for ax in draw.ranked(ranking).axes for bar in ax.patches) == ranking.weight.max()
    found = regions.reliability(weights.assign(weight=weights.weight + 9 * weights.planted))
    assert (found[found.measure == "planted AUC"][["everyone", "halves"]] == 1).all(axis=None)


@pytest.mark.parametrize(("name", "atlas"), [("Hippocampus_L", "AAL"), ("lh_entorhinal_volume", "Desikan-Killiany")])
def test_a_region_is_painted_where_it_lies(name, atlas):
    found, image, known = paint(pd.Series({name: 0.5, "no such place": 9.0}))
    x, y, z, _ = image.affine @ [*np.argwhere(image.get_fdata() == 0.5).mean(axis=0), 1]
    assert (found, known, image.get_fdata().max()) == (atlas, 1, 0.5)
    assert -35 < x < -15 and -30 < y < 0 and z < 0  # the left medial temporal lobe, in MNI millimetres
    assert paint(pd.Series({"nWBV": 1.0})) is None
