"""DIML, RCA and LMNN against cvxpy, finite differences, metric-learn's stored values and sums done on paper."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_transformer_get_feature_names_out_pandas, parametrize_with_checks

from galenb import DIML, LMNN, RCA, NotApplicable, Stager, load_model, save_model
from galenb.datasets.worlds import staging_world
from galenb.metric import base, lmnn, solvers

PEER = np.load(Path(__file__).parent / "reference" / "metric_learn.npz")
D = np.array([[0.5, 2, 7], [2, 1, 4], [7, 4, 0]])


def sample(n=90, m=5, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    return rng.normal(size=(n, m)) + 0.7 * y[:, None], y, 29 - 3 * y + rng.normal(size=n)


def eq1_terms(model, X, y):
    i, j = model.pairs_.T
    return X[i] - X[j], model.prior_[y[i], y[j]] ** 2


def eq1(M, Z, b):
    return sum((z @ M @ z - target) ** 2 for z, target in zip(Z, b, strict=True))


def cvxpy_minimum(Z, b):
    M = cp.Variable((Z.shape[1],) * 2, PSD=True)
    return cp.Problem(cp.Minimize(cp.sum_squares(cp.sum(cp.multiply(Z @ M, Z), axis=1) - b))).solve("CLARABEL")


@parametrize_with_checks([DIML(), RCA(), LMNN(), Stager()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("neighbors", ["any", "each", "same"])
@pytest.mark.parametrize("kind", ["plain", "unscaled", "collinear", "heavy tails", "few rows"])
def test_diml_reaches_cvxpys_minimum(kind, neighbors):
    X, y, severity = sample(12, 8) if kind == "few rows" else sample()
    X = X**3 if kind == "heavy tails" else X
    given = {  # these span what X spans, so cvxpy can be given the well-conditioned X
        "unscaled": X * np.logspace(-5, 6, X.shape[1]) + 1,
        "collinear": np.column_stack([X, X[:, 0] - 2 * X[:, 1], X[:, 2], np.full(len(X), 0.1)]),
    }.get(kind, X)
    model = DIML(neighbors=neighbors).fit(given, y, severity=severity)
    reached = eq1(model.metric_, *eq1_terms(model, given, y))
    assert reached == pytest.approx(cvxpy_minimum(*eq1_terms(model, X, y)), rel=1e-6, abs=1e-7)
    assert reached == pytest.approx(model.objective_, abs=1e-7) == model.history_[-1]
    values = np.linalg.eigvalsh(model.metric_)
    assert values[0] >= -1e-12 * values[-1]


def test_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    Z, b, M, S = rng.normal(size=(30, 4)), rng.random(30), rng.normal(size=(4, 4)), rng.normal(size=(4, 4))
    assert solvers.objective(M, Z, b) == pytest.approx(eq1(M, Z, b))
    slope = (eq1(M + 1e-5 * S, Z, b) - eq1(M - 1e-5 * S, Z, b)) / 2e-5
    assert np.vdot(solvers.gradient(M, Z, b), S) == pytest.approx(slope)


def test_projection_clips_eigenvalues():
    L = solvers.psd_root(np.array([[1.0, 2], [2, 1]]))  # eigenvalues 3 and −1
    np.testing.assert_allclose(L.T @ L, np.full((2, 2), 1.5))


def test_paper_solver_descends_to_the_same_minimum():
    X, y, severity = sample()
    paper, exact = (DIML(solver=solver).fit(X, y, severity=severity) for solver in ("paper", "exact"))
    assert (np.diff(paper.history_) <= 0).all()
    assert paper.objective_ == pytest.approx(exact.objective_, rel=1e-6)
    with pytest.warns(ConvergenceWarning):
        first = DIML(solver="paper", max_iter=1).fit(X, y, severity=severity)
    Z, b = eq1_terms(first, X, y)
    values, V = np.linalg.eigh(np.eye(5) - solvers.gradient(np.eye(5), Z, b) / (2 * np.linalg.norm((Z @ Z.T) ** 2, 2)))
    np.testing.assert_allclose(first.metric_, V * values.clip(0) @ V.T, atol=1e-6)


def test_prior_distances_worked_by_hand():
    X = sample(7)[0]
    y, mmse = ["NC", "NC", "NC", "MCI", "MCI", "MCI", "AD"], [28, 29, 30, 24, np.nan, 28, 20]
    model = DIML().fit(X, y, severity=mmse)
    assert model.classes_.tolist() == ["AD", "MCI", "NC"]
    np.testing.assert_allclose(model.prior_, [[np.sqrt(10 / 3), 6, 9], [6, np.sqrt(8), 3], [9, 3, 1]])
    np.testing.assert_array_equal(DIML().fit(X, y).prior_, [[1, 2, 2], [2, 1, 2], [2, 2, 1]])


@pytest.mark.parametrize(
    ("neighbors", "pairs"),
    [
        ("any", {(0, 1), (1, 0), (2, 1), (3, 2)}),
        ("same", {(0, 2), (2, 0), (3, 2)}),
        ("each", {(0, 2), (1, 0), (2, 0), (3, 2), (0, 1), (2, 1), (3, 1)}),
    ],
)
def test_who_is_a_neighbour(neighbors, pairs):
    model = DIML(1, neighbors=neighbors).fit([[0], [1], [3], [7]], [0, 1, 0, 0])
    assert set(map(tuple, model.pairs_.tolist())) == pairs


def test_working_in_blocks_changes_nothing(monkeypatch):
    X, y, _ = sample()
    whole = DIML().fit(X, y).pairs_, lmnn.loss(np.eye(5).ravel(), X, lmnn.target_blocks(X, y, 3), 0.5)[0]
    monkeypatch.setattr(base, "BLOCK", 50)
    np.testing.assert_array_equal(DIML().fit(X, y).pairs_, whole[0])
    assert lmnn.loss(np.eye(5).ravel(), X, lmnn.target_blocks(X, y, 3), 0.5)[0] == pytest.approx(whole[1])


@pytest.mark.parametrize("model", [DIML(), RCA(), LMNN()])
def test_transform_gives_the_metrics_distances_and_matches_by_name(model):
    X, y, _ = sample()
    table = pd.DataFrame(X, columns=list("abcde"))
    moved = model.fit(table, y).transform(table[list("edcba")].assign(extra="text"))
    assert np.sum((moved[0] - moved[1]) ** 2) == pytest.approx((X[0] - X[1]) @ model.metric_ @ (X[0] - X[1]))
    with pytest.raises(ValueError, match="lacks"):
        model.transform(table.drop(columns="c"))


@pytest.mark.parametrize(
    ("model", "change", "cause"),
    [
        (DIML(0), {}, "n_neighbors"),
        (DIML(solver="fast"), {}, "solver"),
        (DIML(neighbors="all"), {}, "neighbors"),
        (DIML(tol=-1), {}, "tol"),
        (DIML(), {"severity": [1, 2]}, "severity needs"),
        (DIML(), {"severity": np.full(90, np.inf)}, "infinity"),
        (DIML(prior=np.ones((2, 2))), {}, r"prior.*shape \(3, 3\).*not \(2, 2\)"),
        (DIML(prior="MMSE"), {}, "prior.*numbers"),
        (DIML(prior=D * np.nan), {}, "prior.*finite"),
        (DIML(prior=-D), {}, "prior.*negative"),
        (DIML(prior=np.triu(D)), {}, "prior.*symmetric"),
        (DIML(prior=0 * D), {}, "prior.*distance of 0"),
        (DIML(prior=pd.DataFrame(D, index=[0, 1, 1])), {}, "prior.*labelled"),
        (DIML(prior=pd.DataFrame(D, columns=list("abc"))), {}, "prior.*labelled"),
        (RCA(), {"y": [None, "a", "b"] * 30}, "no label"),
        (LMNN(push=2), {}, "push"),
    ],
)
def test_bad_input_names_its_cause(model, change, cause):
    X, y, _ = sample()
    with pytest.raises(ValueError, match=cause) as error:
        model.fit(**{"X": X, "y": y} | change)
    assert not isinstance(error.value, NotApplicable)


@pytest.mark.parametrize(
    ("model", "change", "cause"),
    [
        (DIML(), {"severity": np.tile([1, 2, np.nan], 30)}, r"class\(es\) \[2\]"),
        (DIML(), {"severity": np.ones(90)}, "prior distance of 0"),
        (DIML(), {"X": np.ones((90, 2))}, "No row differs"),
        (LMNN(), {"X": np.ones((90, 2))}, "All rows"),
        (LMNN(), {"y": np.zeros(90)}, "more than one class"),
    ],
)
def test_data_that_leave_nothing_to_fit_are_not_applicable(model, change, cause):
    X, y, _ = sample()
    with pytest.raises(NotApplicable, match=cause):
        model.fit(**{"X": X, "y": y} | change)


def test_a_given_prior_is_fitted_and_severity_is_not_used():
    X, y, _ = sample()
    model = DIML(prior=D).fit(X, y, severity=np.full(90, np.nan))
    np.testing.assert_array_equal(model.prior_, D)
    assert not np.shares_memory(model.prior_, D)
    assert model.objective_ == pytest.approx(cvxpy_minimum(*eq1_terms(model, X, y)), rel=1e-6)


def test_the_prior_from_severity_gives_the_same_metric_when_it_is_passed():
    X, y, severity = sample()
    derived = DIML().fit(X, y, severity=severity)
    np.testing.assert_array_equal(DIML(prior=derived.prior_).fit(X, y).metric_, derived.metric_)


@pytest.mark.parametrize("stages", [["NC", "MCI", "AD"], [1.0, 0.5, 0.0]])
def test_a_labelled_prior_is_aligned_by_label(stages):
    X, y, _ = sample()
    table = pd.DataFrame(D, stages, stages).iloc[:, [1, 2, 0]]
    np.testing.assert_array_equal(DIML(prior=table).fit(X, np.array(stages)[y]).prior_, D[::-1, ::-1])


@pytest.mark.parametrize("prior", [D, D.tolist(), pd.DataFrame(D).iloc[::-1]], ids=["array", "list", "table"])
def test_a_prior_is_saved_and_loaded(prior, tmp_path):
    X, y, _ = sample()
    model = DIML(prior=prior).fit(X, y)
    save_model(model, tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    np.testing.assert_array_equal(loaded.fit(X, y).prior_, D)


@pytest.mark.parametrize("model", [DIML(), RCA(), LMNN()])
def test_output_columns_are_named_for_the_class(model):
    name = type(model).__name__.lower()
    check_transformer_get_feature_names_out_pandas(name, model)
    X, y, _ = sample(m=2)
    assert model.fit(X, y).get_feature_names_out().tolist() == [f"{name}0", f"{name}1"]


def lmnn_objective(M, X, y, k=3):
    differences = X[:, None] - X
    distances, plain = np.einsum("ija,ab,ijb->ij", differences, M, differences), np.sum(differences**2, axis=2)
    total = 0
    for i in range(len(X)):
        for j in [j for j in np.argsort(plain[i]) if j != i and y[j] == y[i]][:k]:
            total += distances[i, j] + np.maximum(0, 1 + distances[i, j] - distances[i, y != y[i]]).sum()
    return total / 2


@pytest.mark.parametrize("case", ["paper", "narrow", "small"])
def test_against_metric_learn(case):
    X, y = PEER[f"{case}_X"], PEER[f"{case}_y"]
    np.testing.assert_allclose(RCA().fit(X, y).metric_, PEER[f"{case}_RCA"], atol=1e-10)
    model, theirs = LMNN().fit(X, y), lmnn_objective(PEER[f"{case}_LMNN"], X, y)
    assert model.objective_ == pytest.approx(lmnn_objective(model.metric_, X, y))
    assert 0.99 * theirs < model.objective_ <= theirs


@pytest.mark.parametrize("rounding", [0.0, 0.01, 1.0])
def test_lmnn_gradient_matches_finite_differences_with_tiny_classes(rounding):
    X, y, _ = sample(30)
    y[:3] = 3, 4, 4
    L, S = np.random.default_rng(1).normal(size=(2, 15))
    blocks = lmnn.target_blocks(X, y, 3)
    (value, slope), (up, _), (down, _) = (lmnn.loss(L + h * S, X, blocks, 0.5, rounding) for h in (0, 1e-7, -1e-7))
    exact = lmnn_objective(L.reshape(3, 5).T @ L.reshape(3, 5), X, y)
    assert -1e-8 < exact - value <= 1e-8 + 30 * 3 * 30 * rounding / 4  # no triple loses more than μ × rounding / 2
    assert slope @ S == pytest.approx((up - down) / 2e-7, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_lmnn_on_many_features_ends_as_low_as_plain_descent_in_fewer_steps(seed, monkeypatch):
    data = staging_world(80, 40, even=bool(seed), seed=seed)
    model = LMNN().fit(data.X, data.y)
    monkeypatch.setattr(lmnn, "WIDE", 40)
    plain = LMNN(max_iter=20_000).fit(data.X, data.y)
    assert model.objective_ == pytest.approx(lmnn_objective(model.metric_, data.X.to_numpy(), data.y))
    assert model.objective_ < 1.001 * plain.objective_ and model.n_iter_ < plain.n_iter_


@pytest.mark.parametrize("seed", range(3))
def test_diml_on_many_features_meets_the_conditions_for_a_minimum(seed):
    """On the cone, M is a minimum if the gradient there has no negative eigenvalue, and is zero along M."""
    data = staging_world(120, solvers.WIDE + 10, even=bool(seed), seed=seed)
    model = DIML().fit(data.X, data.y, data.severity)
    Z, b = eq1_terms(model, data.X.to_numpy(), data.y)
    G = solvers.gradient(model.metric_, Z, b)
    lowest, *_, highest = np.linalg.eigvalsh(G)
    assert model.n_iter_ > solvers.SHORTCUT_EVERY and lowest > -1e-4 * highest
    assert abs(np.vdot(G, model.metric_)) < 1e-4 * model.objective_


def test_rca_ignores_scales_and_copies():
    X, y, _ = sample()
    plain, messy = (RCA().fit_transform(A, y) for A in (X, np.column_stack([X * np.logspace(-4, 4, 5), X[:, 0]])))
    np.testing.assert_allclose(*(np.linalg.norm(A - A[0], axis=1) for A in (plain, messy)), atol=1e-8)
