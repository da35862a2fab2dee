"""One subject's problem, compiled: primal-dual proximal steps over orthonormal matrices, in float32.

A norm is a maximum over a ball: γ ‖v‖ is the largest ⟨λ, v⟩ with ‖λ‖ ≤ γ. Give each norm in the subject's objective
its own such multiplier λ, and no corner is left to smooth. A sweep then has two halves (Chambolle and Pock, 2011):

1. Each multiplier steps by σ along its v, and is clipped to its ball. Here v is taken a little ahead, at 2 W minus
   the W before.
2. W steps against the sum of the multipliers, and is made orthonormal again.

Notebook 03 has the same method in a few lines of NumPy. This version is written for speed: W is stored transposed,
(r, d), so that the inner loops run along d, and one pass over it does several jobs. numba's cache does not see edits to
other files, so all that the kernel calls stays in this one.
"""

from typing import Any

import numpy as np
from numba import njit

F = np.float32  # a bare number would turn the arithmetic into float64
WINDOW = 8  # sweeps over which the objective must have settled; chosen by trial on the benchmarks
PATIENCE = 80  # sweeps after which the step is halved, to calm a subject who still oscillates; chosen likewise
ROUND_OFF = 1e-6  # a change in the objective, in units of the step, that float32 cannot tell from none
TINY = F(1e-30)  # stands in for a zero that would be divided by
LARGEST_EIGENVALUE = 2.5  # Newton–Schulz converges for eigenvalues below 3, so they are scaled to at most this
NEWTON_STEPS = 30  # only a safeguard: a few are enough
NEWTON_ERROR = 1e-5  # each step squares the error, so from this squared error one more reaches about float32's limit
compiled: Any = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")


@compiled
def distances(points: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The loop behind `pairs.distances`."""
    result = np.empty(len(ends))
    for p in range(len(ends)):
        one, other = points[ends[p, 0]], points[ends[p, 1]]
        square = 0.0
        for c in range(len(one)):
            square += (one[c] - other[c]) * (one[c] - other[c])
        result[p] = np.sqrt(square)
    return result


@compiled
def summed_pulls(points: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The loop behind `pairs.pulls`."""
    result = np.zeros_like(points)
    for p in range(len(ends)):
        j, k = ends[p, 0], ends[p, 1]
        for c in range(points.shape[1]):
            pull = weights[p] * (points[j, c] - points[k, c])
            result[j, c] += pull
            result[k, c] -= pull
    return result


@compiled
def inverse_root(G: np.ndarray, tol: float) -> np.ndarray:
    """G^(-1/2), to about `tol`, by Newton–Schulz. G is near a multiple of I here, so a few products do."""
    r = len(G)
    bound = mean = F(0)
    for a in range(r):
        row = F(0)
        for b in range(r):
            row += abs(G[a, b])
        bound, mean = max(bound, row), mean + G[a, a] / F(r)
    # No eigenvalue is above the largest row's sum. After scaling, Y tends to the root of G and Z to its inverse.
    scale = max(mean, bound / F(LARGEST_EIGENVALUE))
    Y = G / scale
    T, Z, spare = Y.copy(), np.empty_like(G), np.empty_like(G)
    for step in range(NEWTON_STEPS):
        error = F(0)
        for a in range(r):  # T = (3I − ZY) / 2
            T[a, a] -= F(1)
            for b in range(r):
                error += T[a, b] * T[a, b]
                T[a, b] *= F(-0.5)
            T[a, a] += F(1)
        # Z starts as I. Each product is written into the spare array, so that no new one is needed.
        Z, spare = (T.copy() if step == 0 else np.dot(T, Z, spare)), Z
        if error < max(tol, NEWTON_ERROR):
            break
        Y, spare = np.dot(Y, T, spare), Y
        np.dot(Z, Y, T)
    return Z / np.sqrt(scale)


@compiled
def sweeps(
    start: np.ndarray,
    W0: np.ndarray,
    allowed: np.ndarray,
    points: np.ndarray,
    ends: np.ndarray,
    to_unit: np.ndarray,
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

    Row p of C is the difference between the `points` that are its `ends`, times `to_unit[p]`.
    Feature j belongs to `groups[j]`, and W is zero where `allowed` is; `coordinates` explains those and `offsets`.
    The multipliers of the three terms are L1, L2 and L3. They step by `sigma1`, `sigma2` and `sigma3`, and W's step
    starts at 1. Below, `size` and `gaps` add up the squares of a norm's vector, and `pull` those of its multiplier.

    Returns the best W, the objective at each sweep, and whether it settled to within `tol` of itself plus `constant`.
    """
    r, d = start.shape
    W, before, best, M = start.copy(), start.copy(), start.copy(), np.zeros_like(start)
    L1, L2, L3, L2_offset = np.zeros((len(w), r), F), np.zeros_like(W), np.zeros_like(W), np.zeros_like(offsets)
    Y_before = points @ (B @ W.T)
    gaps, pulls, group_gaps, group_pulls = np.empty(d, F), np.empty(d, F), offsets.copy(), offsets.copy()
    history, lowest, step = np.empty(max_iter + 1), np.inf, F(1)
    for sweep in range(max_iter + 1):
        value = 0.0

        # The local term has a multiplier for each pair. Their joint force on W is left in M.
        if len(w):
            Y = points @ (B @ W.T)
            Y_ahead, on_points = F(2) * Y - Y_before, np.zeros_like(Y)
            for p in range(len(w)):
                a, b = ends[p, 0], ends[p, 1]
                size = pull = F(0)
                for c in range(r):
                    L1[p, c] += sigma1[p] * to_unit[p] / step * (Y_ahead[a, c] - Y_ahead[b, c])
                    size += (Y[a, c] - Y[b, c]) * (Y[a, c] - Y[b, c])
                    pull += L1[p, c] * L1[p, c]
                value += w[p] * to_unit[p] * np.sqrt(size)
                clip = w[p] / max(np.sqrt(pull), w[p], TINY)
                for c in range(r):
                    L1[p, c] *= clip
                    on_points[a, c] += to_unit[p] * L1[p, c]
                    on_points[b, c] -= to_unit[p] * L1[p, c]
            Y_before = Y
            np.dot(on_points.T @ points, B, M)

        # One pass steps both L2 and L3. L3 has a ball for each column within each modality, and is clipped at once.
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

        # L2 has a ball for each group of rows, whose offset is one more entry of its vector. After this, `pulls` holds
        # the factor that clips each row.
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

        # The objective does not fall at every sweep, so keep the best W, and stop only when a whole window is level.
        history[sweep] = value
        if value < lowest:
            lowest, best = value, W.copy()
        if sweep >= WINDOW and np.ptp(history[sweep - WINDOW : sweep + 1]) <= tol * (value + constant) + ROUND_OFF:
            return best, history[: sweep + 1], True

        # W steps against the three forces, to M. The orthonormal matrix nearest to M is (M Mᵀ)^(-1/2) M.
        for c in range(r):
            for j in range(d):
                L2[c, j] *= pulls[j]
                force = (M[c, j] if len(w) else F(0)) + L2[c, j] + L3[c, j]
                M[c, j] = allowed[c, j] * (W[c, j] - step * force)
        before, W = W, np.dot(inverse_root(M @ M.T, tol), M, before)
        if sweep % PATIENCE == PATIENCE - 1:
            step, sigma2, sigma3 = step / F(2), sigma2 * F(2), sigma3 * F(2)
    return best, history, False
