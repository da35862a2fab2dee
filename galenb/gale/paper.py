"""Algorithm 3 of the GALE paper, in the paper's letters.

Algorithm 1 replaces each norm in Eq. 4 by a weighted square, which gives Eq. 11. Two things still make that hard: the
projections must be orthonormal, and the first term is of fourth degree in W0. Eq. 13 deals with both by copies. Each
W_i gets a copy P_i, which alone must be orthonormal, and another copy P takes W0's place in one factor of the first
term. Multipliers Λ and a penalty μ draw each copy to its original. Algorithm 3 then updates one variable at a time,
and each update has a closed form.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.linalg import norm, solve

from galenb.gale.objective import Gammas, Subject, block_norms, global_cost, polar, residuals, row_norms
from galenb.gale.reweighting import weights

PRINTED = ("D1", "D3", "L", "symmetry")  # the formulas that we correct; docs/departures.md gives the reasons

# The paper gives no μ. It must outweigh the curvature of two terms, by margins chosen by trial on the benchmarks.
MU_PER_CURVATURE = 1.7  # for the first term, whose curvature can make steps 2 and 4 land on a saddle
MU_PER_GAMMA3 = 4  # for G1
DIVERGED = 1e6  # a norm far above the √r of an orthonormal matrix


class Lengths(NamedTuple):
    """Every norm in Eq. 4."""

    residuals: np.ndarray  # (n,) of x_i − W0 W0ᵀ x_i
    pairs: np.ndarray  # (n, p) of W_iᵀ (x_ij − x_ik)
    rows: np.ndarray  # (n, d) of the rows of W0 − W_i
    blocks: np.ndarray  # (n, modalities, r) of each column of W_i within each modality
    blocks0: np.ndarray  # (modalities, r) the same for W0


class Algorithm3:
    """ADMM on Eq. 13, from W_i = W0. Call `run`, or take the steps one at a time.

    Parameters
    ----------
    subjects : sequence of Subject
        The n subjects, as `GALE.learn_scales` gives them.
    edges : ndarray of shape (n_modalities + 1,)
        The row at which each modality starts, and then d.
    gammas : Gammas
        γ1, γ2 and γ3.
    W0 : ndarray of shape (d, r)
        The orthonormal start for every variable.
    mu : float, default=None
        The first penalty μ. By default it is 1.7 ‖Σ D1_i x_i x_iᵀ‖₂ + 4 γ3, which keeps steps 2 and 4 convex.
    rho : float, default=1.002
        The factor ρ by which μ grows at each sweep. A fast-growing μ stops the iterates short of a minimum.
    delta : float, default=1e-4
        The smoothing δ of Eq. 8.
    printed : collection of str, default=()
        Those of `PRINTED` that are to be used as the paper prints them, and not as we correct them.

    Attributes
    ----------
    W0, P0, P, Lambda0, Lambda : ndarray of shape (d, r)
        The shared projection, its orthonormal copy, its copy in the first term, and the multipliers of those two.
    W, Pi, Lambdai : ndarray of shape (n, d, r)
        Every W_i, P_i and Λ_i.
    D1, D2, D3, D30 : ndarray of shapes (n, 1), (n, d, 1), (n, d, r) and (d, r)
        The diagonals of Eq. 11's matrices. D3 has one for each column, and D30 is that of W0.
    theta : ndarray of shape (n, p)
        The weight of each pair of follow-ups in Eq. 11, from which the Laplacian L_i is made.
    mu : float
        The current penalty.
    best_W0, best_W : ndarray of shapes (d, r) and (n, d, r)
        After `run`, the orthonormal point with the lowest Eq. 4.
    lowest : ndarray of shape (sweeps + 1, n)
        After `run`, the lowest cost so far at each sweep: Eq. 4, or with `hold_W0` each subject's own part of it.

    References
    ----------
    Lu, Elbeleidy, Baker and Wang, "Learning Multi-Modal Biomarker Representations via Globally Aligned Longitudinal
    Enrichments", AAAI 2020.

    Examples
    --------
    >>> import numpy as np
    >>> import galenb
    >>> from galenb.gale.objective import Gammas, leading_axes
    >>> from galenb.gale.paper import Algorithm3
    >>> model = galenb.GALE(n_components=2)
    >>> subjects = model.learn_scales(galenb.load("simulated", n_subjects=10, n_snps=6))
    >>> pca = leading_axes(np.array([subject.x for subject in subjects]), 2)
    >>> admm = Algorithm3(subjects, model.edges_, Gammas(1.0, 0.1, 0.1), pca)
    >>> eq4 = admm.run(sweeps=20)["Eq. 4"]
    >>> bool(eq4.iloc[-1] < eq4.iloc[0])
    True
    """

    def __init__(
        self,
        subjects: Sequence[Subject],
        edges: np.ndarray,
        gammas: Gammas,
        W0: np.ndarray,
        mu: float | None = None,
        rho: float = 1.002,
        delta: float = 1e-4,
        printed: Collection[str] = (),
    ) -> None:
        self.edges = edges
        self.gammas = gammas
        self.rho = rho
        self.delta = delta
        self.printed = printed
        self.X = np.array([subject.x for subject in subjects])
        self.C, self.B, self.S = _stack_pairs(subjects)

        # Every copy starts equal to its original, and every multiplier at zero.
        self.W0 = self.P0 = self.P = W0
        self.W = self.Pi = np.repeat(W0[None], len(subjects), axis=0)
        self.Lambda = 0 * W0
        self.Lambda0 = 0 * W0
        self.Lambdai = 0 * self.W

        self.reweight()
        self.mu = mu if mu else self._default_mu()

    def _default_mu(self) -> float:
        curvature = norm(self.X * np.sqrt(self.D1), 2) ** 2  # ‖Σ D1_i x_i x_iᵀ‖₂
        mu = MU_PER_CURVATURE * curvature + MU_PER_GAMMA3 * self.gammas.sparsity
        return mu if mu > 0 else 1.0  # with no curvature to outweigh, any μ will do

    def lengths(self, W0: np.ndarray, W: np.ndarray) -> Lengths:
        """Give every norm in Eq. 4.

        Parameters
        ----------
        W0 : ndarray of shape (d, r)
            The shared projection.
        W : ndarray of shape (n, d, r)
            Each subject's own.

        Returns
        -------
        lengths : Lengths
            An array of norms for each term of Eq. 4.
        """
        return Lengths(
            residuals=residuals(self.X, W0),
            pairs=row_norms(self.C @ (self.B @ W)),
            rows=row_norms(W0 - W),
            blocks=block_norms(W, self.edges),
            blocks0=block_norms(W0, self.edges),
        )

    def reweight(self) -> None:
        """Step 1 of Algorithm 1: set the weights of Eq. 11. Eq. 8 gives one for each norm in Eq. 4."""
        lengths = self.lengths(self.W0, self.W)

        if "D1" in self.printed:  # a weight for each element of a residual
            self.D1 = weights(self._rebuilding_errors(self.W0), self.delta)
        else:
            self.D1 = weights(lengths.residuals[:, None], self.delta)

        self.theta = self.S * weights(lengths.pairs, self.delta)
        if "L" in self.printed:  # without the 2 that comes from summing over ordered pairs
            self.theta = self.theta / 2

        self.D2 = weights(lengths.rows, self.delta)[..., None]
        self.D3 = self._sparsity_weights(lengths.blocks)
        self.D30 = self._sparsity_weights(lengths.blocks0)

    def _sparsity_weights(self, blocks: np.ndarray) -> np.ndarray:
        """D3, from the lengths of the columns within each modality. A modality's rows share their weight."""
        if "D3" in self.printed:  # one weight for all the columns
            blocks = norm(blocks, axis=-1, keepdims=True)
        return np.repeat(weights(blocks, self.delta), np.diff(self.edges), axis=-2)

    def _rebuilding_errors(self, V: np.ndarray) -> np.ndarray:
        """x_i − V Vᵀ x_i in row i."""
        return self.X - self.X @ V @ V.T

    def eq11(self, W0: np.ndarray, W: np.ndarray, P: np.ndarray | None = None) -> float:
        """Eq. 11 with the current weights.

        Parameters
        ----------
        W0 : ndarray of shape (d, r)
        W : ndarray of shape (n, d, r)
        P : ndarray of shape (d, r), default=None
            If given, it takes W0's place in one factor of the first term, as in Eq. 13.

        Returns
        -------
        value : float
        """
        gamma1, gamma2, gamma3 = self.gammas
        if P is None:
            P = W0
        rebuilding = (self._rebuilding_errors(P) * self.D1 * self._rebuilding_errors(W0)).sum()
        local = (self.theta * row_norms(self.C @ (self.B @ W)) ** 2).sum()
        alignment = (self.D2 * (W0 - W) ** 2).sum()
        sparsity = (self.D3 * W**2).sum() + (self.D30 * W0**2).sum()
        return rebuilding + gamma1 * local + gamma2 * alignment + gamma3 * sparsity

    def eq13(self) -> float:
        """Eq. 13 at the current point: Eq. 11, and a penalty for each copy that differs from its original."""
        mu = self.mu
        penalties = (
            mu / 2 * norm(self.W0 - self.P + self.Lambda / mu) ** 2
            + mu / 2 * norm(self.W0 - self.P0 + self.Lambda0 / mu) ** 2
            + mu / 2 * norm(self.W - self.Pi + self.Lambdai / mu) ** 2
        )
        return self.eq11(self.W0, self.W, self.P) + penalties

    def step1(self) -> None:
        """W_i = (2 γ1 X_i L_i X_iᵀ + 2 γ2 D2 + 2 γ3 D3 + μ I)⁻¹ (2 γ2 D2 W0 + μ P_i − Λ_i).

        Here L_i includes the 2 that comes from summing over ordered pairs. D3 differs by column, so each column of
        each subject has its own d × d matrix.
        """
        gamma1, gamma2, gamma3 = self.gammas
        L = 2 * gamma1 * (self.C.mT * self.theta[:, None]) @ self.C  # Bᵀ L B is 2 γ1 X_i L_i X_iᵀ
        diagonal = 2 * gamma2 * self.D2 + 2 * gamma3 * self.D3 + self.mu
        right = 2 * gamma2 * self.D2 * self.W0 + self.mu * self.Pi - self.Lambdai
        self.W = _solve_low_rank(diagonal, self.B, L, right)

    def step2(self) -> None:
        """W0 = (K(P) + γ2 Σ D2 + γ3 D3 + μ I)⁻¹ (γ2 Σ D2 W_i + (μ P + μ P0 − Λ − Λ0) / 2), a column at a time.

        K(V) is the symmetric part of Σ x_i (x_iᵀ V Vᵀ − x_iᵀ) D1_i.
        """
        _, gamma2, gamma3 = self.gammas
        diagonals = (gamma2 * self.D2.sum(axis=0) + gamma3 * self.D30 + self.mu).T  # one for each column of W0
        matrices = self._curvature(self.P) + diagonals[..., None] * np.eye(len(self.W0))
        from_subjects = gamma2 * (self.D2 * self.W).sum(axis=0)
        from_copies = (self.mu * (self.P + self.P0) - self.Lambda - self.Lambda0) / 2
        self.W0 = _solve_by_column(matrices, from_subjects + from_copies)

    def step3(self) -> None:
        """P_i = U Vᵀ, where μ W_i + Λ_i = U Σ Vᵀ: the nearest orthonormal matrix. Likewise P0."""
        self.Pi = polar(self.mu * self.W + self.Lambdai)
        self.P0 = polar(self.mu * self.W0 + self.Lambda0)

    def step4(self) -> None:
        """P = (2 K(W0)ᵀ + μ I)⁻¹ (μ W0 + Λ), with the K of `step2`."""
        matrix = 2 * self._curvature(self.W0).T + self.mu * np.eye(len(self.P))
        self.P = solve(matrix, self.mu * self.W0 + self.Lambda)

    def steps5to7(self) -> None:
        """Each multiplier grows by μ times the gap between its copy and the original. Then μ grows by the factor ρ."""
        self.Lambdai = self.Lambdai + self.mu * (self.W - self.Pi)
        self.Lambda0 = self.Lambda0 + self.mu * (self.W0 - self.P0)
        self.Lambda = self.Lambda + self.mu * (self.W0 - self.P)
        self.mu *= self.rho

    def _curvature(self, V: np.ndarray) -> np.ndarray:
        """K(V). It stands in a quadratic form, so only its symmetric part counts."""
        K = self.X.T @ ((self.X @ V @ V.T - self.X) * self.D1)
        if "symmetry" in self.printed:
            return K
        return (K + K.T) / 2

    def _sweep(self, hold_W0: bool) -> float:
        """Steps 1 to 7, once. Returns the dual residual: μ times the distance that the P_i moved."""
        Pi_before = self.Pi
        if hold_W0:
            self.step1()
            self.step3()
            self.P0 = self.W0
        else:
            self.step1()
            self.step2()
            self.step3()
            self.step4()
        dual_residual = self.mu * norm(self.Pi - Pi_before)
        self.steps5to7()
        return dual_residual

    def run(self, sweeps: int, refresh: int = 1, hold_W0: bool = False) -> pd.DataFrame:
        """Repeat steps 1 to 7, and keep the best orthonormal point in `best_W0` and `best_W`.

        Parameters
        ----------
        sweeps : int
            How many times. The run ends early only if it diverges, as the printed formulas can.
        refresh : int, default=1
            The weights of Eq. 11 are renewed after this many sweeps. The paper waits until ADMM has converged.
        hold_W0 : bool, default=False
            Whether to leave W0 as it is, as for new subjects. Each subject then keeps their own best W_i.

        Returns
        -------
        history : DataFrame of shape (sweeps + 1, 5)
            For the start and each "sweep": "Eq. 4" at the orthonormal copies, the "primal residual" ‖W − P_i‖, the
            "dual residual" μ ‖change in P_i‖, and the "orthogonality error", the largest entry of W_iᵀ W_i − I.
        """
        self.best_W0 = self.P0
        self.best_W = self.Pi.copy()
        lowest = np.full(len(self.X), np.inf)
        lowest_by_sweep, history = [], []
        dual_residual = np.nan
        for sweep in range(sweeps + 1):
            if sweep > 0:  # sweep 0 only records the start
                dual_residual = self._sweep(hold_W0)
                if sweep % refresh == 0:
                    self.reweight()

            # Only the copies are orthonormal, so Eq. 4 is taken there. With W0 held, the subjects' problems are
            # separate, and each is judged by their own cost. Otherwise all are judged by the total.
            own_costs = self._own_costs(self.P0, self.Pi)
            eq4 = global_cost(self.X, self.P0, self.edges, self.gammas) + own_costs.sum()
            costs = own_costs if hold_W0 else np.full(len(self.X), eq4)
            improved = costs <= lowest
            if improved.any():
                self.best_W0 = self.P0
                self.best_W[improved] = self.Pi[improved]
            lowest = np.fmin(costs, lowest)
            lowest_by_sweep.append(lowest)

            primal_residual = norm(self.W - self.Pi)
            orthogonality_error = np.abs(self.W.mT @ self.W - np.eye(self.W.shape[2])).max()
            history.append((sweep, eq4, primal_residual, dual_residual, orthogonality_error))
            if not max(norm(self.W0), norm(self.P)) < DIVERGED:  # written so that NaN ends the run too
                break

        self.lowest = np.array(lowest_by_sweep)
        columns = ["sweep", "Eq. 4", "primal residual", "dual residual", "orthogonality error"]
        return pd.DataFrame(history, columns=columns)

    def _own_costs(self, W0: np.ndarray, W: np.ndarray) -> np.ndarray:
        """For each subject, the terms of Eq. 4 that hold their W_i."""
        gamma1, gamma2, gamma3 = self.gammas
        lengths = self.lengths(W0, W)
        local = (self.S * lengths.pairs).sum(axis=1)
        alignment = lengths.rows.sum(axis=1)
        sparsity = lengths.blocks.sum(axis=(1, 2))
        return gamma1 * local + gamma2 * alignment + gamma3 * sparsity


def _stack_pairs(subjects: Sequence[Subject]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """C, B and S for everyone, padded with zeros to one size.

    Subject i's differences x_ij − x_ik are the rows of C[i] @ B[i], at their true lengths. S[i] holds each 2 s_jk.
    """
    n, d = len(subjects), len(subjects[0].x)
    most_pairs, most_directions = np.max([subject.C.shape for subject in subjects], axis=0)
    C = np.zeros((n, most_pairs, most_directions))
    B = np.zeros((n, most_directions, d))
    S = np.zeros((n, most_pairs))
    for i, subject in enumerate(subjects):
        pairs, directions = subject.C.shape
        C[i, :pairs, :directions] = subject.lengths[:, None] * subject.C
        B[i][:directions, subject.moves] = subject.B
        S[i, :pairs] = subject.weights / subject.lengths
    return C, B, S


def _solve_by_column(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve a system for each column of `right`, (..., m, r), with its own one of the (..., r, m, m) `matrices`."""
    columns = right.mT[..., None]
    return solve(matrices, columns)[..., 0].mT


def _solve_low_rank(diagonal: np.ndarray, B: np.ndarray, L: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve (D + Bᵀ L B) w = b for each subject and each column b of `right`, where D is that column's `diagonal`.

    B has only k rows, so the Woodbury identity trades the d × d system for one of k × k:

        w = D⁻¹ b − D⁻¹ Bᵀ (I + L B D⁻¹ Bᵀ)⁻¹ L B D⁻¹ b.
    """
    inverse = np.broadcast_to(1 / diagonal, right.shape)
    uncorrected = inverse * right
    row_products = B[:, :, None] * B[:, None]  # (n, k, k, d)
    B_inverse_Bt = np.moveaxis(row_products @ inverse[:, None], -1, 1)  # (n, r, k, k)
    matrices = np.eye(L.shape[1]) + L[:, None] @ B_inverse_Bt
    correction = _solve_by_column(matrices, L @ B @ uncorrected)
    return uncorrected - inverse * (B.mT @ correction)
