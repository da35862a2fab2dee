"""GALE with a function for s_jk."""

from itertools import combinations

import numpy as np
import pytest
from numpy.linalg import norm
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from galenb import GALE, Baseline, save_model
from galenb.gale.path import path

SOLVERS = ["proximal", "paper"]


def gale(similarity, solver="proximal", gamma1=1):
    return GALE(4, gamma1, 0.1, 0.1, similarity=similarity, solver=solver, max_iter=100, tol=0.05)


def follow_ups(cohort):
    """Each subject's follow-ups, scaled by the baselines."""
    scaled = cohort.features.to_numpy() / Baseline().fit(cohort).scale_
    return [visits[1:] for visits in np.split(scaled, cohort.first[1:])]


@pytest.mark.parametrize("solver", SOLVERS)
def test_functions_give_exactly_the_named_similarities(toy, solver):
    train, new = toy[:18], toy[18:]
    width = gale("heat").fit(train).width_
    for name, function in (("heat", lambda d2: np.exp(-d2 / width)), ("uniform", np.ones_like)):
        named, given = gale(name, solver), clone(gale(function, solver))
        np.testing.assert_array_equal(given.fit_transform(train), named.fit_transform(train))
        np.testing.assert_array_equal(given.transform(new), named.transform(new))
        assert given.objective_ == named.objective_


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_threshold_leaves_the_far_pairs_out_of_eq4(toy, solver):
    differences = [[a - b for a, b in combinations(visits, 2)] for visits in follow_ups(toy)]
    threshold = 1.001 * np.quantile([norm(v) ** 2 for own in differences for v in own], 0.3)
    near = [[v for v in own if norm(v) ** 2 < threshold] for own in differences]
    assert any(own and not kept for own, kept in zip(differences, near, strict=True))

    model = gale(lambda d2: d2 < threshold, solver).fit(toy)
    W0, W = model.components_.T, model.local_projections(toy)
    X = Baseline().fit_transform(toy)
    local = sum(2 * norm(v @ Wi) for kept, Wi in zip(near, W, strict=True) for v in kept)
    g1 = sum(norm(block, axis=1).sum() for block in np.split(np.array([W0, *W]), model.edges_[1:-1], axis=1))
    eq4 = norm(X - X @ W0 @ W0.T, axis=1).sum() + local + 0.1 * norm(W - W0, axis=2).sum() + 0.1 * g1
    assert model.objective_ == pytest.approx(eq4, rel=1e-9)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("nothing", [0, 1e-320])
def test_all_zeros_are_the_same_as_no_local_term(toy, solver, nothing):
    without = gale("uniform", solver, gamma1=0).fit_transform(toy)
    vectors = gale(lambda d2: np.full_like(d2, nothing), solver).fit_transform(toy)
    np.testing.assert_allclose(vectors, without, atol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_function_of_the_whole_array_still_sees_one_subject(toy, solver):
    model = gale(lambda d2: d2.min() / d2, solver)  # it would fail on a subject with no pairs
    together = model.fit_transform(toy)
    for rows in ([4], [23, 3, 0]):
        np.testing.assert_allclose(model.transform(toy[rows]), together[rows], rtol=0, atol=1e-10)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_path_uses_the_function(toy):
    settings = [(1, 0.1, 0.1), (100, 0.1, 0)]
    train = toy[:18]
    uniform = path(gale("uniform"), train, toy, settings)
    np.testing.assert_array_equal(path(gale(np.ones_like), train, toy, settings), uniform)
    for function in (np.zeros_like, lambda d2: d2 < np.median(d2)):
        vectors = path(gale(function), train, toy, settings)
        assert np.isfinite(vectors).all() and not np.allclose(vectors, uniform)


def test_a_grid_search_chooses_among_functions_and_names(toy):
    grid = {"gale__similarity": ["heat", lambda d2: 1 / (1 + d2), np.zeros_like]}
    search = GridSearchCV(make_pipeline(gale("heat"), Ridge()), grid, cv=2, error_score="raise")
    search.fit(toy, toy.score("MMSE")[toy.first])
    assert len(set(search.cv_results_["mean_test_score"])) == 3


@pytest.mark.parametrize(
    ("similarity", "cause"),
    [
        (lambda d2: 1.0, "one number for each"),
        (lambda d2: None, "one number for each"),
        (lambda d2: d2[:, None], "shape"),
        (lambda d2: -d2, "negative"),
        (lambda d2: d2 * np.nan, "finite"),
        (lambda d2: d2 * np.inf, "finite"),
        (lambda d2: d2.astype(str), "real numbers"),
        ("cosine", "unless it is a function"),
        (np.ones(3), "unless it is a function"),
    ],
)
def test_a_bad_similarity_is_named(toy, similarity, cause):
    with pytest.raises(ValueError, match=f"similarity.*{cause}"):
        gale(similarity).fit(toy)


def test_a_model_with_a_function_is_not_saved(toy, tmp_path):
    with pytest.raises(ValueError, match="`similarity` is a function"):
        save_model(gale(np.ones_like).fit(toy), tmp_path / "m")
    assert not (tmp_path / "m").exists()
