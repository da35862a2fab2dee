"""Algorithm 1: smoothed iterative reweighting, for min f(x) + Σ ‖g_i(x)‖₂ (Eq. 5)."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning


class Reweighted(NamedTuple):
    x: np.ndarray
    history: np.ndarray  # Eq. 6 at the start and after each step
    converged: bool


def weights(lengths: np.ndarray, delta: float) -> np.ndarray:
    """Eq. 8: s_i from ‖g_i‖."""
    return 1 / (2 * np.sqrt(lengths**2 + delta))


def reweight(
    g: Callable[[np.ndarray], np.ndarray],
    solve: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    f: Callable[[np.ndarray], float] = lambda x: 0.0,
    delta: float = 1e-10,
    tol: float = 1e-12,
    max_iter: int = 10_000,
) -> Reweighted:
    """Minimise Eq. 6 from `x`, until a step gains less than `tol` of it.

    `g(x)` gives the vectors g_i(x), one a row. `solve(s)` gives the x that minimises Eq. 10 for the weights s.
    """
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta!r}.")
    history: list[float] = []
    while True:
        rows = np.asarray(g(x))
        lengths = np.linalg.norm(rows.reshape(len(rows), -1), axis=1)
        history.append(f(x) + np.sqrt(lengths**2 + delta).sum())
        if len(history) > 1 and history[-2] - history[-1] <= tol * abs(history[-1]):
            return Reweighted(x, np.array(history), True)
        if len(history) > max_iter:
            warnings.warn(f"Algorithm 1 had not settled after {max_iter} steps.", ConvergenceWarning, stacklevel=2)
            return Reweighted(x, np.array(history), False)
        x = solve(weights(lengths, delta))
