import pickle
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import galenb
from galenb import GALE
from galenb.gale.kernel import inverse_root

SETTINGS = [(1, 1, 1), (1, 0.1, 0.1), (0.01, 0.01, 0.01), (10, 0.1, 1), (0.1, 10, 0.1), (0.001, 0.001, 1)]


def rebuilt(cohort, frame, modalities=None):
    return galenb.Cohort.from_frame(frame, subject="subject", time="time", modalities=modalities or cohort.modalities)


def scaled(cohort):
    """Each subject's visits, standardised by the baselines."""
    X = cohort.features.to_numpy()
    return np.split(
        (X - X[cohort.first].mean(axis=0)) / np.maximum(X[cohort.first].std(axis=0), 1e-30), cohort.first[1:]
    )


def eq4(cohort, W0, W, gammas, width=np.inf):
    """Eq. 4, term by term as the paper writes it."""
    blocks = [cohort.features.columns.get_indexer(columns) for columns in cohort.modalities.values()]
    total = gammas[2] * sum(norm(V[block, c]) for V in (W0, *W) for block in blocks for c in range(V.shape[1]))
    for (x, *later), Wi in zip(scaled(cohort), W, strict=True):
        total += norm(x - W0 @ W0.T @ x) + gammas[1] * sum(map(norm, W0 - Wi))
        for a, b in permutations(later, 2):
            total += gammas[0] * np.exp(-(norm(a - b) ** 2) / width) * norm(Wi.T @ a - Wi.T @ b)
    return total


@pytest.mark.parametrize(("gammas", "similarity"), list(product(SETTINGS, ["uniform", "heat"])))
def test_objective_is_eq4_at_orthonormal_projections(toy, gammas, similarity):
    model = GALE(5, *gammas, similarity=similarity)
    vectors, W = model.fit_transform(toy), model.local_projections(toy)
    squares = [norm(a - b) ** 2 for visits in scaled(toy) for a, b in permutations(visits[1:], 2)]
    width = np.mean(squares) if similarity == "heat" else np.inf
    assert model.objective_ == pytest.approx(eq4(toy, model.components_.T, W, gammas, width), rel=1e-9)
    everyone = np.array([model.components_.T, *W])
    assert np.abs(everyone.mT @ everyone - np.eye(5)).max() < 1e-9
    X = np.array([visits[0] for visits in scaled(toy)])
    np.testing.assert_allclose(vectors, np.einsum("idr,id->ir", W, X), atol=1e-9)
    pca = np.linalg.svd(X)[2][:5].T
    assert model.objective_ < eq4(toy, pca, [pca] * len(toy), gammas, width)
    assert model.history_[-1] == model.objective_ and (np.diff(model.history_) <= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("gammas", SETTINGS)
def test_both_solvers_reach_pymanopts_objective(toy, gammas):
    from benchmarks.peers import conjugate_gradient

    model = GALE(5, *gammas, similarity="uniform").fit(toy)
    peer = conjugate_gradient(model.subjects(toy), model.edges_, 5, gammas, steps=100)[-1][1]
    assert model.objective_ < 1.01 * peer
    assert clone(model).set_params(solver="paper").fit(toy).objective_ < 1.15 * peer


@pytest.mark.slow
@pytest.mark.parametrize("gammas", [(1, 0.1, 0.1), (1, 0.01, 0.001)])
def test_few_coordinates_lose_little_against_all(gammas):
    """Follow-ups that differ by a trace in their SNPs are solved on every row."""
    cohort = galenb.load("simulated", n_subjects=30, n_snps=300)
    model = GALE(12, *gammas, similarity="uniform").fit(cohort)
    noise = np.random.default_rng(0).normal(0, 1e-9, cohort.features.shape) * (cohort.time > 0)[:, None]
    few, every = (model.local_projections(c) for c in (cohort, replace(cohort, features=cohort.features + noise)))
    values = [eq4(cohort, model.components_.T, W, gammas) for W in (few, every)]
    assert values[0] < 1.005 * values[1]


def test_a_huge_gamma2_holds_every_subject_at_w0(toy):
    model = GALE(5, 1, 1e8, 0).fit(toy)
    assert (model.local_projections(toy) == model.components_.T).all()


@pytest.mark.parametrize(("seed", "d"), list(product(range(3), (20, 300))))
def test_moderate_outliers_tilt_w0_less_than_pca(seed, d):
    rng = np.random.default_rng(seed)
    plane = np.linalg.qr(rng.normal(size=(d, 2)))[0]
    X = np.vstack(
        [
            rng.normal(0, 2, (100, 2)) @ plane.T + rng.normal(0, 0.4 / d**0.5, (100, d)),
            rng.normal(0, 20 / d**0.5, (10, d)),
        ]
    )
    frame = pd.DataFrame(X).add_prefix("x")
    cohort = rebuilt(None, frame.assign(subject=range(110), time=0), {"all": list(frame)})
    W0 = GALE(2, 0, 0, 0, standardize=False).fit(cohort).components_.T
    assert subspace_angles(W0, plane).max() < subspace_angles(np.linalg.svd(X)[2][:2].T, plane).max() / 5


@pytest.mark.parametrize("solver", ["proximal", "paper"])
def test_a_vector_is_the_same_alone_and_in_any_batch(toy, solver):
    model = GALE(5, 1, 0.1, 0.1, solver=solver, max_iter=200, tol=0.01)
    together = model.fit_transform(toy)
    for rows in ([4], [23, 3, 0], slice(None)):
        np.testing.assert_allclose(model.transform(toy[rows]), together[rows], rtol=0, atol=1e-10)


def test_threads_change_nothing(simulated):
    def vectors(threads):
        with threadpool_limits(threads):
            return GALE(8, 1, 0.1, 0.01).fit_transform(simulated[:20])

    assert (vectors(1) == vectors(2)).all()


@pytest.mark.parametrize("gammas", [(1e5, 1e-3, 100), (1e5, 1e-5, 1000)])
def test_a_local_term_that_outweighs_all_else_is_zero_for_everyone(gammas):
    """One of these subjects changes almost along W0, and has far to turn."""
    cohort = galenb.load("simulated", n_subjects=60, n_snps=60)
    model = GALE(30, *gammas).fit(cohort)
    for subject, W in zip(model.subjects(cohort), model.local_projections(cohort), strict=True):
        assert np.abs(subject.differences() @ W).max(initial=0) < 1e-9


def test_features_are_matched_by_name_and_row_order_is_ignored(toy):
    model = GALE(5, 1, 0.1, 0.1).fit(toy)
    shuffled = rebuilt(toy, toy.to_frame().sample(frac=1, random_state=0), {"all": toy.features.columns[::-1]})
    assert (model.transform(shuffled) == model.transform(toy)).all()
    with pytest.raises(ValueError, match=r"lacks.*snp0000"):
        model.transform(toy.only(["VBM", "FS"]))


def test_a_missing_modality_gives_no_difference_and_gaps_are_counted(toy):
    frame, fs = toy.to_frame(), list(toy.modalities["FS"])
    later = (frame.time > 0) & (frame.subject < "sim0012")
    absent, unchanged = frame.copy(), frame.copy()
    absent.loc[later, fs], unchanged.loc[later, fs] = np.nan, 7.0
    model = GALE(5, 1, 0.1, 0.1)
    vectors = model.fit_transform(rebuilt(toy, absent))
    assert model.n_gaps_ == later.sum() * len(fs)
    np.testing.assert_allclose(vectors, clone(model).fit_transform(rebuilt(toy, unchanged)), atol=1e-9)


def test_a_baseline_gap_takes_the_next_visit_or_else_the_training_mean(toy):
    model, frame = GALE(5, standardize=False).fit(toy), toy[:2].to_frame()
    frame.loc[frame.time == 0, "Precentral_L"] = np.nan
    alone, followed = model.subjects(rebuilt(toy, frame))
    assert alone.x[0] == pytest.approx(toy.features["Precentral_L"][toy.first].mean())
    assert followed.x[0] == frame["Precentral_L"].iloc[-1]


@pytest.mark.parametrize("seed", range(12))
def test_odd_cohorts_give_finite_vectors_and_orthonormal_projections(seed):
    """Few subjects, r up to d, constant and empty columns, many visits, wild scales, and any γ."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 12), rng.integers(3, 40)
    owner = np.repeat(np.arange(n), rng.integers(1, 9, n))
    X = (rng.normal(size=(n, d))[owner] + 0.3 * rng.normal(size=(len(owner), d))) * 10.0 ** rng.integers(-3, 4, d)
    X[rng.random(X.shape) < 0.1], X[:, 0], X[:, 1] = np.nan, 4, np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    modalities = {"a": list(frame)[:2], "b": list(frame)[2:]}
    cohort = rebuilt(None, frame.assign(subject=owner, time=np.arange(len(owner))), modalities)
    model = GALE(
        rng.integers(1, d + 1), *rng.choice([0, 1e-5, 0.1, 1, 1e5], 3), standardize=bool(seed % 3), max_iter=2000
    )
    assert np.isfinite(model.fit_transform(cohort)).all() and np.isfinite(model.objective_)
    W = model.local_projections(cohort)
    assert np.abs(W.mT @ W - np.eye(W.shape[2])).max() < 1e-8


def test_works_in_a_pipeline_and_a_grid_search(toy):
    pipeline = make_pipeline(GALE(), Ridge())
    search = GridSearchCV(pipeline, {"gale__n_components": [2, 4]}, cv=3, error_score="raise")
    assert search.fit(toy, toy.score("MMSE")[toy.first]).predict(toy[:5]).shape == (5,)
    assert list(GALE(2).set_output(transform="pandas").fit_transform(toy)) == ["gale0", "gale1"]


def test_a_fitted_model_does_not_grow_with_the_cohort(toy):
    small, large = (vars(GALE(3).fit(c)) for c in (toy[:6], toy))
    assert len(pickle.dumps(small | {"history_": 0})) == pytest.approx(
        len(pickle.dumps(large | {"history_": 0})), abs=8
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"n_components": 46}, "n_components=46.*45 features"), ({"gamma2": -1}, "gamma2"), ({"solver": "x"}, "solver")],
)
def test_bad_parameters_are_named(toy, options, cause):
    with pytest.raises(ValueError, match=cause):
        GALE(**{"n_components": 2} | options).fit(toy)


def test_misuse_is_named(toy):
    with pytest.raises(ValueError, match="Expected a Cohort"):
        GALE(2).fit(np.ones((5, 5)))
    with pytest.raises(NotFittedError):
        GALE(2).transform(toy)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        GALE(5, 1, 0.1, 0.1, max_iter=3).fit(toy)


def test_newton_schulz_matches_an_eigensolver():
    U = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    values = np.geomspace(0.05, 9, 30)
    G, exact = np.float32((U * values) @ U.T), (U / np.sqrt(values)) @ U.T
    np.testing.assert_allclose(inverse_root(G, 0.0), exact, atol=2e-4)
    for tol in (1e-3, 1e-2):
        assert norm(inverse_root(G, tol) - exact, 2) < tol * norm(exact, 2)
