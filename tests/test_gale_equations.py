"""Eq. 1 to 13 and Algorithms 1 to 3, each against something independent."""

from copy import copy
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.linalg import norm
from scipy.linalg import orthogonal_procrustes
from sklearn.decomposition import PCA

from galenb import GALE
from galenb.gale.objective import Gammas, Subject, block_norms, heat_kernel, leading_axes, polar, residuals, row_norms
from galenb.gale.paper import Algorithm3
from galenb.gale.reweighting import reweight, weights

GAMMAS = Gammas(1.0, 0.5, 0.3)


@pytest.fixture
def state(toy):
    """Algorithm 3 after three sweeps, when nothing is orthonormal or equal to anything else."""
    model = GALE(4)
    subjects = model.learn_scales(toy)
    admm = Algorithm3(subjects, model.edges_, GAMMAS, leading_axes(np.array([s.x for s in subjects]), 4))
    admm.run(3)
    return admm


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_eq1_is_least_at_pca(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X -= X.mean(axis=0)
    pca = PCA(3).fit(X)
    expected = norm(X - pca.inverse_transform(pca.transform(X))) ** 2
    assert (residuals(X, leading_axes(X, 3)) ** 2).sum() == pytest.approx(expected)


def test_eq2_is_twice_the_laplacians_trace():
    rng = np.random.default_rng(0)
    visits, W = rng.normal(size=(5, 7)), polar(rng.normal(size=(7, 2)))
    S = np.exp(-(norm(visits[:, None] - visits, axis=2) ** 2) / 9)
    subject = Subject.of(visits[0], visits, np.array([0, 7]))
    subject = replace(subject, similarities=heat_kernel(subject.lengths**2, width=9))
    squared = (subject.weights * subject.lengths) @ row_norms(subject.differences() @ W) ** 2
    assert squared == pytest.approx(2 * np.trace(W.T @ visits.T @ (np.diag(S.sum(axis=1)) - S) @ visits @ W))


def test_eq3s_norms_worked_on_paper():
    W = np.array([[3.0, 0], [4, 0], [0, 1], [12, 5]])
    assert block_norms(W, np.array([0, 2, 4])).tolist() == [[5, 0], [12, np.sqrt(26)]]
    assert row_norms(W).tolist() == [3, 4, 1, 13]


def test_eq8_gives_eq10_the_gradient_of_eq6():
    g, delta, h = np.array([0.01, 0.5, 3]), 0.02, 1e-6
    slope = (np.sqrt((g + h) ** 2 + delta) - np.sqrt((g - h) ** 2 + delta)) / (2 * h)
    np.testing.assert_allclose(2 * weights(g, delta) * g, slope, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_algorithm1_descends_to_cvxpys_minimum(seed):
    rng = np.random.default_rng(seed)
    A, b, x = rng.normal(size=(12, 2, 4)), rng.standard_cauchy(size=(12, 2)), cp.Variable(4)

    def solve(s):
        return np.linalg.solve(np.einsum("i,ijk,ijl->kl", s, A, A) + np.eye(4), np.einsum("i,ijk,ij->k", s, A, b))

    found = reweight(lambda x: A @ x - b, solve, np.zeros(4), f=lambda x: x @ x, delta=1e-12)
    cost = cp.sum_squares(x) + sum(cp.norm(Ai @ x - bi) for Ai, bi in zip(A, b, strict=True))
    assert np.diff(found.history).max() < 1e-10
    assert found.history[-1] == pytest.approx(cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL), rel=1e-6)


@pytest.mark.parametrize("printed", [None, "D1", "D3", "L"])
def test_eq11_majorises_eq4_only_when_corrected(state, printed):
    def smoothed(W0, W):
        e, pairs, rows, blocks, blocks0 = (np.sqrt(g**2 + state.delta) for g in state.lengths(W0, W))
        return e.sum() + np.dot(GAMMAS, [(state.S * pairs).sum(), rows.sum(), blocks.sum() + blocks0.sum()])

    state.printed = [printed]
    state.reweight()
    constant = smoothed(state.W0, state.W) - state.eq11(state.W0, state.W)  # so that the two touch
    rng = np.random.default_rng(0)
    steps = [
        (t * rng.normal(size=state.W0.shape), t * rng.normal(size=state.W.shape)) for t in np.geomspace(1e-6, 1, 20)
    ]
    points = [(state.W0 + sign * a, state.W + sign * b) for a, b in steps for sign in (1, -1)]
    assert all(state.eq11(*p) + constant >= smoothed(*p) - 1e-10 for p in points) == (printed is None)


@pytest.mark.parametrize(("step", "variable"), [("step1", "W"), ("step2", "W0"), ("step4", "P")])
def test_each_step_zeroes_its_gradient_of_eq13(state, step, variable):
    direction = np.random.default_rng(0).normal(size=getattr(state, variable).shape)

    def slope():
        ends = [copy(state), copy(state)]
        for end, h in zip(ends, (1e-3, -1e-3), strict=True):
            setattr(end, variable, getattr(state, variable) + h * direction)
        return abs(ends[0].eq13() - ends[1].eq13()) / 2e-3

    assert slope() > 1e-2
    getattr(state, step)()
    assert slope() < 1e-7


def test_step3_is_procrustes(state):
    state.step3()
    N = state.mu * state.W[5] + state.Lambdai[5]
    rotation = orthogonal_procrustes(np.eye(len(N)), np.pad(N, ((0, 0), (0, len(N) - 4))))[0]
    np.testing.assert_allclose(state.Pi[5], rotation[:, :4], atol=1e-10)


def test_algorithm2s_multipliers_close_the_constraints(state):
    """With the weights fixed and a steady μ, only the multipliers can bring W to P."""
    state.rho, mu = 1.0, state.mu
    history = state.run(150, refresh=1000)
    assert history["primal residual"].iloc[-1] < 0.02 * history["primal residual"].iloc[0]
    assert max(norm(state.W0 - state.P), norm(state.W0 - state.P0)) < 1e-2
    state.rho = 1.5
    state.steps5to7()
    assert state.mu == 1.5 * mu
