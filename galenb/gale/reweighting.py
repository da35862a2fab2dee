"""Algorithm 1 of the GALE paper: iterative reweighting, for the minimum of f(x) + Σ ‖g_i(x)‖₂ (Eq. 5).

A sum of norms is hard to minimise, and a weighted sum of squares is easy. So smooth each norm to √(‖g_i‖² + δ), which
gives Eq. 6, and replace it by the parabola s_i ‖g_i‖² + constant that touches it at the current x and lies above it
elsewhere. Whatever lowers the parabolas must then lower Eq. 6.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning


class Reweighted(NamedTuple):
    """What `reweight` returns."""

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

    Parameters
    ----------
    g : callable
        ``g(x)`` gives the m vectors g_i(x), one a row.
    solve : callable
        ``solve(s)`` gives the x that minimises Eq. 10, f(x) + Σ s_i ‖g_i(x)‖², for weights s of shape (m,).
    x : ndarray
        The start.
    f : callable, default=zero
        ``f(x)`` gives the rest of the objective.
    delta : float, default=1e-10
        The smoothing δ, above 0. It keeps a weight finite where its g_i is zero.
    tol : float, default=1e-12
        The share of Eq. 6 that a step must gain for another to be taken.
    max_iter : int, default=10000
        The most steps. Reaching it gives a ConvergenceWarning.

    Returns
    -------
    result : Reweighted
        The last `x`; the `history` of Eq. 6, of shape (steps + 1,); and whether it `converged`.

    References
    ----------
    Lu, Elbeleidy, Baker and Wang, "Learning Multi-Modal Biomarker Representations via Globally Aligned Longitudinal
    Enrichments", AAAI 2020.

    Examples
    --------
    The median is the point whose distances to the others have the least sum. Eq. 10 is then a weighted mean.

    >>> import numpy as np
    >>> from galenb.gale.reweighting import reweight
    >>> points = np.array([[1.0], [2.0], [100.0]])
    >>> result = reweight(g=lambda x: points - x, solve=lambda s: s @ points / s.sum(), x=np.zeros(1))
    >>> result.x.round(3).tolist()
    [2.0]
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
