"""Eq. 1 of the DIML paper on arrays: least squares over the cone of positive semidefinite matrices.

Z holds the difference x_i − x_j of each pair in a row, and b the pair's squared prior distance.
"""

from typing import NamedTuple

import numpy as np

from galenb.metric.base import whitener


class Solution(NamedTuple):
    L: np.ndarray  # M = LᵀL
    history: list[float]  # Eq. 1 after each iteration
    converged: bool


def squared_distances(M: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return np.einsum("mp,mp->p", M @ Z.T, Z.T)


def objective(M: np.ndarray, Z: np.ndarray, b: np.ndarray) -> float:
    """Eq. 1."""
    return float(np.sum((squared_distances(M, Z) - b) ** 2))


def gradient(M: np.ndarray, Z: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Eq. 2."""
    return 2 * (Z.T * (squared_distances(M, Z) - b)) @ Z


def psd_root(M: np.ndarray) -> np.ndarray:
    """L such that LᵀL is the positive semidefinite matrix nearest to M."""
    values, axes = np.linalg.eigh(M)
    return (axes * np.sqrt(values.clip(0))).T


def projected_gradient(Z: np.ndarray, b: np.ndarray, max_iter: int, tol: float) -> Solution:
    """Eq. 3 from the Euclidean metric. The step is 1 over the gradient's Lipschitz constant, by power iteration."""
    M = stiffest = np.eye(Z.shape[1])
    for _ in range(30):
        stiffest = gradient(stiffest / np.linalg.norm(stiffest), Z, 0 * b)
    mu = 1 / np.linalg.norm(stiffest)
    history = [objective(M, Z, b)]
    for h in range(1, max_iter + 1):
        L = psd_root(M - mu * gradient(M, Z, b))
        M = L.T @ L
        history.append(objective(M, Z, b))
        if converged := h * (history[-2] - history[-1]) <= tol * history[-1]:
            break
    return Solution(L, history[1:], converged)


def accelerated(Z: np.ndarray, b: np.ndarray, max_iter: int, tol: float) -> Solution:
    """The optimum, by accelerated projected gradient with restarts (O'Donoghue and Candès, 2015) on whitened pairs.

    Whitening leaves one stiff direction, the identity. So steps are measured in the norm ‖S‖² + κ·tr(S)², in which
    the projection onto the cone is still a shift and a clip of the eigenvalues.
    """
    T = whitener(Z)
    W, r = T.T @ Z.T, T.shape[1]  # (r, pairs)
    lengths = np.einsum("rp,rp->p", W, W)
    kappa, energy = 0.5, b @ b
    curvature = lengths @ lengths / (r + kappa * r**2)
    shares = kappa / (1 + kappa * np.arange(1, r + 1))
    scale = lengths @ b / (lengths @ lengths)
    M, residual = scale * np.eye(r), scale * lengths - b
    ahead, residual_ahead, momentum, history = M, residual, 1.0, []
    for h in range(1, max_iter + 1):
        G = (W * residual_ahead) @ W.T  # half of Eq. 2
        while True:
            values, axes = np.linalg.eigh(ahead - G / curvature)
            trace = ahead.trace()
            shift = max(-kappa * trace, ((values[::-1].cumsum() - trace) * shares).max())
            root = axes * np.sqrt(np.maximum(values - shift, 0))
            new = root @ root.T
            new_residual = squared_distances(new, W.T) - b
            step, moved = new - ahead, new_residual - residual_ahead
            length = curvature * (np.vdot(step, step) + kappa * step.trace() ** 2)
            if moved @ moved <= length + 1e-24 * energy:
                break
            curvature *= 1.5
        history.append(float(new_residual @ new_residual))
        if converged := h**2 * length <= tol * history[-1] or history[-1] <= 1e-14 * energy:  # or a perfect fit
            break
        if h > 1 and history[-1] > history[-2]:
            momentum = 1.0
        previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        beta = (previous - 1) / momentum
        ahead, residual_ahead = new + beta * (new - M), new_residual + beta * (new_residual - residual)
        M, residual = new, new_residual
        curvature *= 0.9
    return Solution((T @ root).T[::-1], history, converged)
