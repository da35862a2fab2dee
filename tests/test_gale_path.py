"""Many settings of γ at once: what the ledger proves, and what the path then reuses."""

from itertools import product

import numpy as np
import pytest
from numpy.linalg import norm

from galenb import GALE
from galenb.gale.ledger import Ledger
from galenb.gale.local import LocalSolver, g1_steepness
from galenb.gale.objective import block_norms, polar, row_norms
from galenb.gale.path import path, solve_path


def test_a_floor_is_never_above_the_true_minimum():
    """Each problem has 50 possible answers here, so its minimum is found by trying them all."""
    rng = np.random.default_rng(0)
    terms = rng.exponential(size=(7, 50, 3)) * (rng.random((7, 50, 3)) < 0.9)
    ledger, tight = Ledger(7), 0
    for weights in 10.0 ** rng.integers(-2, 3, size=(200, 3)):
        costs = terms @ weights
        floor = ledger.floor(weights)
        assert (floor <= costs.min(axis=1) * (1 + 1e-12)).all()
        tight += (floor > 0.99 * costs.min(axis=1)).sum()
        ledger.add(weights, terms[range(7), costs.argmin(axis=1)], None)
    assert tight > 700


def test_what_is_recalled_worked_on_paper():
    ledger = Ledger()
    ledger.add(np.array([1.0, 1, 1]), np.array([0.0, 2, 0.001]), "known")
    assert ledger.recall(np.array([1e5, 1, 1]), tol=0) == "known"  # exact
    assert ledger.recall(np.array([0.5, 0.5, 0.5]), tol=0) == "known"  # scaled
    assert ledger.recall(np.array([1.0, 1, 10]), tol=0.005) == "known"  # 2.01 against a floor of 2.001
    assert ledger.recall(np.array([1.0, 1, 10]), tol=0.004) is None
    assert ledger.recall(np.array([0.1, 1, 1]), tol=0.5) is None  # a lighter penalty may no longer be exact


@pytest.mark.parametrize("size", [1e-3, 0.1, 10])
def test_g1_falls_no_faster_than_its_steepness(size):
    rng, edges = np.random.default_rng(1), np.array([0, 2, 5, 6])
    for _ in range(100):
        W0 = polar(rng.normal(size=(6, 2)))
        W = polar(W0 + size * rng.normal(size=W0.shape))
        fall = block_norms(W0, edges).sum() - block_norms(W, edges).sum()
        assert fall <= g1_steepness(W0, edges) * row_norms(W - W0).sum()


@pytest.mark.slow
def test_a_path_reaches_the_eq4_of_separate_fits_with_a_fraction_of_the_solves(toy, monkeypatch):
    settings = list(product([1e-5, 1e-3, 1e-1, 10, 1e3], repeat=3))
    solves, solve = [], LocalSolver._solve
    monkeypatch.setattr(LocalSolver, "_solve", lambda *given: solves.append(1) or solve(*given))
    found = [solved.objective for solved in solve_path(GALE(5, max_iter=3000), toy, toy, settings)]
    on_the_path = len(solves)
    cold = [GALE(5, *gammas, max_iter=3000).fit(toy).objective_ for gammas in settings]
    excess = np.divide(found, cold) - 1
    assert excess.max() < 0.01 and abs(np.median(excess)) < 1e-4
    assert on_the_path < 0.5 * (len(solves) - on_the_path)


def test_a_path_matches_cold_fits_and_solves_equal_settings_once(toy):
    settings = [(0.01, 0.01, 0), (0.01, 1e3, 0), (0.01, 1e5, 0), (1e4, 0.01, 0), (1e5, 0.01, 0)]
    found = path(GALE(5), toy[:16], toy, settings)
    assert found[1] is found[2] and found[3] is found[4]
    for vectors, gammas in zip(found, settings, strict=True):
        cold = GALE(5, *gammas).fit(toy[:16]).transform(toy)
        assert norm(vectors @ vectors.T - cold @ cold.T) < 0.05 * norm(cold @ cold.T)


def test_a_path_on_its_own_training_set_equals_one_on_a_copy(toy):
    settings = [(1, 0.1, 0.1), (10, 0.1, 0.1)]
    np.testing.assert_array_equal(path(GALE(3), toy, toy, settings), path(GALE(3), toy, toy[:], settings))


@pytest.mark.parametrize(
    ("model", "setting", "cause"),
    [(GALE(2), (1, -1, 0), "gamma2"), (GALE(2), (1, 1), "three numbers"), (GALE(0), (1, 1, 1), "n_components")],
)
def test_a_path_names_a_bad_setting(toy, model, setting, cause):
    with pytest.raises(ValueError, match=cause):
        path(model, toy, toy, [setting])
