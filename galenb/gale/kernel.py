"""One subject's problem, compiled: primal-dual proximal steps on the Stiefel manifold, in float32.

Here W is stored transposed, (r, d), so that the inner loops run along d. numba's cache does not see edits to other
files, so all that the kernel calls stays in this one.
"""

from typing import Any

import numpy as np
from numba import njit

F = np.float32
WINDOW = 8  # sweeps over which the objective must have settled
PATIENCE = 80  # sweeps after which the step is halved, to calm a subject who still oscillates
ROUND_OFF = 1e-6  # of the objective, in units of the step
TINY = F(1e-30)
compiled: Any = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")


@compiled
def inverse_root(G: np.ndarray) -> np.ndarray:
    """G^(-1/2) by Newton–Schulz. A step leaves the Gram matrix near a multiple of I, so a few products do."""
    r = len(G)
    bound = mean = F(0)
    for a in range(r):
        row = F(0)
        for b in range(r):
            row += abs(G[a, b])
        bound, mean = max(bound, row), mean + G[a, a] / F(r)
    scale = max(mean, bound / F(2.5))  # the iteration converges for eigenvalues below 3
    Y = G / scale
    T, Z, spare = Y.copy(), np.empty_like(G), np.empty_like(G)
    for step in range(30):
        error = F(0)
        for a in range(r):  # T = (3I − ZY) / 2
            T[a, a] -= F(1)
            for b in range(r):
                error += T[a, b] * T[a, b]
                T[a, b] *= F(-0.5)
            T[a, a] += F(1)
        Z, spare = (T.copy() if step == 0 else np.dot(T, Z, spare)), Z
        if error < 1e-5:
            break
        Y, spare = np.dot(Y, T, spare), Y
        np.dot(Z, Y, T)
    return Z / np.sqrt(scale)


@compiled
def sweeps(
    start: np.ndarray,
    W0: np.ndarray,
    allowed: np.ndarray,
    C: np.ndarray,
    B: np.ndarray,
    offsets: np.ndarray,
    w: np.ndarray,
    gamma2: np.ndarray,
    gamma3: np.float32,
    sigma1: np.ndarray,
    sigma2: np.float32,
    sigma3: np.float32,
    edges: np.ndarray,
    groups: np.ndarray,
    constant: float,
    tol: float,
    max_iter: int,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Minimise Σ w_p ‖(C B Wᵀ)_p‖ + Σ γ2_g √(‖W − W0‖² in group g + offsets_g²) + γ3 ‖W‖_G1 over orthonormal W.

    Feature j belongs to `groups[j]`, and W is zero where `allowed` is. Each norm has a multiplier, which steps by σ
    and is clipped to its ball; the primal step starts at 1. Returns the best W, the objective at each sweep, and
    whether it settled to within `tol` of itself plus `constant`.
    """
    r, d = start.shape
    W, before, best, M = start.copy(), start.copy(), start.copy(), np.zeros_like(start)
    L1, L2, L3, L2_offset = np.zeros((len(w), r), F), np.zeros_like(W), np.zeros_like(W), np.zeros_like(offsets)
    Y_before = C @ (B @ W.T)
    gaps, pulls, group_gaps, group_pulls = np.empty(d, F), np.empty(d, F), offsets.copy(), offsets.copy()
    history, lowest, step = np.empty(max_iter + 1), np.inf, F(1)
    for sweep in range(max_iter + 1):
        value = 0.0
        if len(w):
            Y = C @ (B @ W.T)
            for p in range(len(w)):
                size = pull = F(0)
                for c in range(r):
                    L1[p, c] += sigma1[p] / step * (F(2) * Y[p, c] - Y_before[p, c])
                    size += Y[p, c] * Y[p, c]
                    pull += L1[p, c] * L1[p, c]
                value += w[p] * np.sqrt(size)
                clip = w[p] / max(np.sqrt(pull), w[p], TINY)
                for c in range(r):
                    L1[p, c] *= clip
            Y_before = Y
            np.dot(L1.T @ C, B, M)

        gaps[:], pulls[:] = 0, 0
        for c in range(r):
            for m in range(len(edges) - 1):
                size = pull = F(0)
                for j in range(edges[m], edges[m + 1]):
                    here, shared = W[c, j], W0[c, j]
                    ahead = F(2) * here - before[c, j]
                    l2, l3 = L2[c, j] + sigma2 * (ahead - shared), L3[c, j] + sigma3 * ahead
                    L2[c, j], L3[c, j] = l2, l3
                    gaps[j] += (here - shared) * (here - shared)
                    pulls[j] += l2 * l2
                    size += here * here
                    pull += l3 * l3
                value += gamma3 * np.sqrt(size)
                clip = gamma3 / max(np.sqrt(pull), gamma3, TINY)
                for j in range(edges[m], edges[m + 1]):
                    L3[c, j] *= clip

        for g in range(len(offsets)):
            L2_offset[g] += sigma2 * offsets[g]
            group_gaps[g], group_pulls[g] = offsets[g] * offsets[g], L2_offset[g] * L2_offset[g]
        for j in range(d):
            group_gaps[groups[j]] += gaps[j]
            group_pulls[groups[j]] += pulls[j]
        for g in range(len(offsets)):
            value += gamma2[g] * np.sqrt(group_gaps[g])
            group_pulls[g] = gamma2[g] / max(np.sqrt(group_pulls[g]), gamma2[g], TINY)
            L2_offset[g] *= group_pulls[g]
        for j in range(d):
            pulls[j] = group_pulls[groups[j]]

        history[sweep] = value
        if value < lowest:
            lowest, best = value, W.copy()
        if sweep >= WINDOW and np.ptp(history[sweep - WINDOW : sweep + 1]) <= tol * (value + constant) + ROUND_OFF:
            return best, history[: sweep + 1], True

        for c in range(r):
            for j in range(d):
                L2[c, j] *= pulls[j]
                force = (M[c, j] if len(w) else F(0)) + L2[c, j] + L3[c, j]
                M[c, j] = allowed[c, j] * (W[c, j] - step * force)
        before, W = W, np.dot(inverse_root(M @ M.T), M, before)
        if sweep % PATIENCE == PATIENCE - 1:
            step, sigma2, sigma3 = step / F(2), sigma2 * F(2), sigma3 * F(2)
    return best, history, False
