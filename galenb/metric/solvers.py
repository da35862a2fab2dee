"""Eq. 1 of the DIML paper on arrays: least squares over the cone of positive semidefinite matrices.

Z holds the difference z = x_i − x_j of each pair in a row, and b the pair's squared prior distance. Under a metric M
the pair's squared distance is zᵀ M z, and Eq. 1 is Σ (zᵀ M z − b)². That is convex in M, so both solvers here head
for the same minimum.
"""

from typing import NamedTuple

import numpy as np

from galenb.metric.base import whitener
from galenb.threads import l_bfgs

# The first eight were chosen by trial on the benchmarks.
POWER_STEPS = 30  # to find the Lipschitz constant
KAPPA = 0.5  # the weight of the trace in the norm that measures a step
STIFFEN = 1.5  # the factor on the estimated curvature after a step that was too long,
RELAX = 0.9  # and after one that was taken
WIDE = 50  # features, above which a step is dear enough for the shortcut through M's root to pay
FEW_PAIRS = 0.25  # for each entry of M; with more, the steps soon converge by themselves
SHORTCUT_EVERY = 10  # steps
SHORTCUT_TOL = 1e-4  # the shortcut ends when one of its own steps gains less than this share of `tol`
STEP_ROUND_OFF = 1e-24  # the share of Σ b² by which round-off can make a step look too long
PERFECT_FIT = 1e-14  # the share of Σ b² below which Eq. 1 counts as zero


class Solution(NamedTuple):
    """What a solver returns."""

    L: np.ndarray  # M = LᵀL
    history: list[float]  # Eq. 1 after each iteration
    converged: bool


def squared_distances(M: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """zᵀ M z for each row z of Z."""
    return np.einsum("mp,mp->p", M @ Z.T, Z.T)


def objective(M: np.ndarray, Z: np.ndarray, b: np.ndarray) -> float:
    """Eq. 1."""
    return float(np.sum((squared_distances(M, Z) - b) ** 2))


def gradient(M: np.ndarray, Z: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Eq. 2."""
    return 2 * (Z.T * (squared_distances(M, Z) - b)) @ Z


def psd_root(M: np.ndarray) -> np.ndarray:
    """L such that LᵀL is the positive semidefinite matrix nearest to M: M with its negative eigenvalues set to 0."""
    values, axes = np.linalg.eigh(M)
    return (axes * np.sqrt(values.clip(0))).T


def projected_gradient(Z: np.ndarray, b: np.ndarray, max_iter: int, tol: float) -> Solution:
    """Eq. 3 from the Euclidean metric: step down the gradient, and return to the cone.

    The paper gives no step μ. One over the gradient's Lipschitz constant is sure to lower Eq. 1.
    """
    mu = 1 / _lipschitz_constant(Z)
    M = np.eye(Z.shape[1])
    history = [objective(M, Z, b)]
    for h in range(1, max_iter + 1):
        L = psd_root(M - mu * gradient(M, Z, b))
        M = L.T @ L
        history.append(objective(M, Z, b))

        # If the error falls as 1 / h, then h times the last gain is about what is left to gain.
        left_to_gain = h * (history[-2] - history[-1])
        converged = left_to_gain <= tol * history[-1]
        if converged:
            break
    return Solution(L, history[1:], converged)


def _lipschitz_constant(Z: np.ndarray) -> float:
    """How fast the gradient can change. With b = 0 it is linear in M, and this is that map's largest eigenvalue."""
    no_targets = np.zeros(len(Z))
    stiffest = np.eye(Z.shape[1])
    for _ in range(POWER_STEPS):
        stiffest = gradient(stiffest / np.linalg.norm(stiffest), Z, no_targets)
    return float(np.linalg.norm(stiffest))


def accelerated(Z: np.ndarray, b: np.ndarray, max_iter: int, tol: float) -> Solution:
    """The minimum of Eq. 1, in far fewer steps than Eq. 3 takes. It makes three changes to Eq. 3.

    1. The pairs are whitened, so that no feature's scale or correlation limits the step.
    2. That leaves one stiff direction, the identity. So a step S is measured in the norm ‖S‖² + κ·tr(S)², which
       shortens it along that direction alone.
    3. Each step starts from a point ahead of M, along the last move. This momentum is dropped whenever Eq. 1 rises
       (O'Donoghue and Candès, 2015).

    With many features and few pairs, the steps are dear and many, but M soon has a low rank. So `_shortcut` then does
    most of the work. These steps still judge its end, and add any direction that it lacks.
    """
    T = whitener(Z)
    W = T.T @ Z.T  # (r, pairs), the whitened differences
    r = len(W)
    size_of_b = b @ b
    takes_shortcuts = r > WIDE and len(b) < FEW_PAIRS * r**2

    # Start at the best multiple of the identity, and take the curvature along it as a first estimate for any step.
    squared_lengths = np.einsum("rp,rp->p", W, W)
    scale = squared_lengths @ b / (squared_lengths @ squared_lengths)
    M = scale * np.eye(r)
    residual = scale * squared_lengths - b
    curvature = squared_lengths @ squared_lengths / (r + KAPPA * r**2)
    shares = KAPPA / (1 + KAPPA * np.arange(1, r + 1))

    ahead, residual_ahead = M, residual
    momentum = 1.0
    history = []
    for h in range(1, max_iter + 1):
        G = (W * residual_ahead) @ W.T  # half of Eq. 2

        # Shorten the step until Eq. 1 curves no more along it than was assumed.
        while True:
            root = _nearest_in_cone(ahead - G / curvature, ahead.trace(), shares)
            new = root @ root.T
            new_residual = squared_distances(new, W.T) - b
            step = new - ahead
            moved = new_residual - residual_ahead
            assumed = curvature * (np.vdot(step, step) + KAPPA * step.trace() ** 2)
            if moved @ moved <= assumed + STEP_ROUND_OFF * size_of_b:
                break
            curvature *= STIFFEN
        history.append(float(new_residual @ new_residual))

        # With momentum the error falls as 1 / h², so h² times the step's size stands for what is left to gain.
        left_to_gain = h**2 * assumed
        converged = left_to_gain <= tol * history[-1] or history[-1] <= PERFECT_FIT * size_of_b
        if converged:
            break

        if h > 1 and history[-1] > history[-2]:
            momentum = 1.0
        next_momentum = (1 + np.sqrt(1 + 4 * momentum**2)) / 2  # Nesterov's sequence
        beta = (momentum - 1) / next_momentum
        ahead = new + beta * (new - M)
        residual_ahead = new_residual + beta * (new_residual - residual)  # the residuals are linear in M
        M, residual, momentum = new, new_residual, next_momentum
        curvature *= RELAX

        if takes_shortcuts and h % SHORTCUT_EVERY == 0 and h < max_iter:
            root = _shortcut(root[:, root.any(axis=0)], W, b, SHORTCUT_TOL * tol)
            M = root @ root.T
            residual = squared_distances(M, W.T) - b
            ahead, residual_ahead, momentum = M, residual, 1.0

    L = (T @ root).T  # back in the features as given
    return Solution(L[::-1], history, converged)  # with the largest eigenvalue's row first


def _shortcut(root: np.ndarray, W: np.ndarray, b: np.ndarray, tol: float) -> np.ndarray:
    """Lower Eq. 1 by L-BFGS over the few columns of R. M = R Rᵀ cannot leave the cone (Burer and Monteiro, 2003)."""

    def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        mapped = flat.reshape(root.shape).T @ W
        residual = np.einsum("rp,rp->p", mapped, mapped) - b
        return residual @ residual / size, 4 * (W @ (mapped * residual).T).ravel() / size

    # SciPy's tolerance is a share only of values above 1, so Eq. 1 is measured in units of what counts as zero.
    size = PERFECT_FIT * (b @ b)
    options = {"ftol": tol, "gtol": 0, "maxcor": 5}
    found = l_bfgs(value_and_gradient, root.ravel(), jac=True, options=options)
    return found.x.reshape(root.shape)


def _nearest_in_cone(target: np.ndarray, trace: float, shares: np.ndarray) -> np.ndarray:
    """R such that M = R Rᵀ minimises ‖M − target‖² + κ·(tr M − trace)² over positive semidefinite M.

    M has the target's eigenvectors. Its eigenvalues are the target's, lowered by one common shift and clipped at 0. If
    the k largest stay above 0, the shift is κ / (1 + κ k), which is `shares[k − 1]`, times their sum less `trace`. The
    right k is the one that gives the largest shift.
    """
    values, axes = np.linalg.eigh(target)
    if_none_stay = -KAPPA * trace
    if_k_stay = (values[::-1].cumsum() - trace) * shares
    shift = max(if_none_stay, if_k_stay.max())
    return axes * np.sqrt(np.maximum(values - shift, 0))
