"""The coordinates in which a subject's W is sought: a few of its columns, and few of its rows.

Most of W has nothing to do with a subject's changes. SNPs, for one, are the same at every visit, so they are absent
from the local term. Call such a modality *static*. It allows two savings.

1. A column that lies wholly in static modalities has no reason to move. It is *idle*, and is left out. The other
   columns are *active*.
2. Within a static modality, the active columns need only mix among themselves, to stay orthonormal. So the modality's
   rows give way to a basis of those columns: at most r coordinates, in place of perhaps 1,224 SNPs.

The ℓ2,1 norm of W − W0 sums the lengths of rows, and a static modality's rows are now gone. So its coordinates count
as one *group*. The lengths of m rows sum to at most √m times their joint length, so a price of √m on the group bounds
the true cost from above. Every other row is a group of its own, at a price of 1.
"""

from itertools import pairwise

import numpy as np

from galenb.gale.objective import block_norms, row_norms

ABSENT = 2e-3  # a column with less than this in a modality has nothing there; chosen by trial on the benchmarks
NO_DIRECTION = 1e-6  # a smaller singular value is too near float32's round-off for the kernel to use


def occupied(W: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Whether each column has weight in each modality, (modalities, r)."""
    return block_norms(W, edges) > ABSENT


class Coordinates:
    """Coordinates around the projection `anchor`, for subjects whose features change where `moves` is true.

    With `whole`, nothing is saved: every row and column takes part. With `confined`, each column must stay in the
    modalities that it is in. A matrix in these coordinates is stored as the kernel wants it, transposed, with the
    shape (active columns, coordinates).
    """

    def __init__(
        self, anchor: np.ndarray, W0: np.ndarray, edges: np.ndarray, moves: np.ndarray, *, whole: bool, confined: bool
    ) -> None:
        self.confined = confined

        # The columns: which are active, and where each may be other than zero.
        present = occupied(anchor, edges)
        in_several_modalities = present.sum(axis=0) > 1
        in_a_moving_modality = present[moves[edges[:-1]]].any(axis=0)
        self.active = whole | in_several_modalities | in_a_moving_modality
        may_enter = present if confined else present | self.active
        allowed = np.repeat(may_enter, np.diff(edges), axis=0)
        self.anchor = _orthonormal_idle_first(anchor * allowed, self.active)

        # The rows. A static modality keeps only its first few, which stand for the vectors of its basis.
        self.blocks: list[tuple[slice, np.ndarray | None]] = []  # each modality's rows, and its basis if it has one
        group = np.arange(len(W0))
        kept = np.ones(len(W0), bool)
        for first, end in pairwise(edges):
            rows = slice(first, end)
            basis = None
            if not whole and not moves[first]:
                U, singular_values, _ = np.linalg.svd(self.anchor[rows, self.active], full_matrices=False)
                basis = U[:, singular_values > NO_DIRECTION]
                group[rows] = first
                kept[first + basis.shape[1] : end] = False
            self.blocks.append((rows, basis))
        _, group = np.unique(group, return_inverse=True)  # the groups are now numbered 0, 1, 2 and so on

        # The subject's problem, restated in these coordinates.
        kept_before = np.concatenate([[0], np.cumsum(kept)])
        self.edges = kept_before[edges]
        self.moves = moves[kept]
        self.groups = group[kept]
        self.prices = np.sqrt(np.bincount(group))
        self.allowed = np.ascontiguousarray(allowed[kept][:, self.active].T)
        self.start = self.reduce(self.anchor)
        self.W0 = self.reduce(W0)

        # Part of W0 may be out of these coordinates' reach. That part of each group's distance from W0 never changes.
        out_of_reach = row_norms(self.expand(self.W0) - W0)
        self.offsets = np.sqrt(np.bincount(group, out_of_reach**2))

    def reduce(self, W: np.ndarray) -> np.ndarray:
        """From (d, r) to (active columns, coordinates)."""
        parts = []
        for rows, basis in self.blocks:
            part = W[rows, self.active]
            parts.append(part if basis is None else basis.T @ part)
        return np.ascontiguousarray(np.vstack(parts).T)

    def expand(self, reduced: np.ndarray) -> np.ndarray:
        """From (active columns, coordinates) back to (d, r). The idle columns are the anchor's."""
        W = self.anchor.copy()
        columns = slice(None) if self.active.all() else self.active  # a slice is quicker than a mask
        for (rows, basis), (first, end) in zip(self.blocks, pairwise(self.edges), strict=True):
            part = reduced[:, first:end].T
            W[rows, columns] = part if basis is None else basis @ part
        return W


def _orthonormal_idle_first(W: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on the columns of W. The idle ones go first, so that no active column is mixed into them."""
    order = np.argsort(active, kind="stable")
    Q, R = np.linalg.qr(W[:, order])
    Q = Q * np.sign(np.diag(R))  # QR may have turned a column around
    return Q[:, np.argsort(order)]
