"""The coordinates in which a subject is solved: a few columns of W, and few rows.

A modality that does not change for a subject, such as the SNPs, is absent from their local term. A column that lies
wholly in such a modality is idle, and stays as it is. There the other columns only mix among themselves, to stay
orthonormal, so the modality's rows give way to a basis of those columns. Its coordinates count as one group in the
ℓ2,1 norm, with a weight that bounds their true cost from above.
"""

import numpy as np

from galenb.gale.objective import block_norms, row_norms

ABSENT = 2e-3  # a column with less than this in a modality is taken to have nothing there


def occupied(W: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Whether each column has weight in each modality, (modalities, r)."""
    return block_norms(W, edges) > ABSENT


class Frame:
    """Coordinates around `anchor`, for subjects whose features change where `moves` is true.

    With `whole`, every row and column takes part. With `confined`, each column stays in the modalities that it is in.
    """

    def __init__(
        self, anchor: np.ndarray, W0: np.ndarray, edges: np.ndarray, moves: np.ndarray, whole: bool, confined: bool
    ) -> None:
        present = occupied(anchor, edges)
        self.confined = confined
        self.active = whole | (present.sum(axis=0) > 1) | present[moves[edges[:-1]]].any(axis=0)
        allowed = np.repeat(present | (self.active & (not confined)), np.diff(edges), axis=0)
        idle_first = np.argsort(self.active, kind="stable")
        Q, R = np.linalg.qr((anchor * allowed)[:, idle_first])
        self.anchor = (Q * np.sign(np.diag(R)))[:, np.argsort(idle_first)]

        self.blocks: list[tuple[slice, np.ndarray | None]] = []
        group, kept = np.arange(len(W0)), np.ones(len(W0), bool)  # each row's group, and the rows that stand for them
        for rows in map(slice, edges[:-1], edges[1:]):
            basis = None
            if not (whole or moves[rows.start]):
                U, s, _ = np.linalg.svd(self.anchor[rows, self.active], full_matrices=False)
                basis = U[:, s > 1e-6]
                group[rows], kept[rows.start + basis.shape[1] : rows.stop] = rows.start, False
            self.blocks.append((rows, basis))
        group = np.unique(group, return_inverse=True)[1]
        self.edges = np.r_[0, np.cumsum(kept)][edges]
        self.groups, self.moves, self.prices = group[kept], moves[kept], np.sqrt(np.bincount(group))
        self.allowed = np.ascontiguousarray(allowed[kept][:, self.active].T)
        self.start, self.W0 = self.reduce(self.anchor), self.reduce(W0)
        self.offsets = np.sqrt(np.bincount(group, row_norms(self.expand(self.W0) - W0) ** 2))  # out of reach

    def reduce(self, W: np.ndarray) -> np.ndarray:
        """From (d, r) to (active columns, coordinates), as the kernel stores it."""
        parts = [W[rows, self.active] if Q is None else Q.T @ W[rows, self.active] for rows, Q in self.blocks]
        return np.ascontiguousarray(np.vstack(parts).T)

    def expand(self, reduced: np.ndarray) -> np.ndarray:
        W = self.anchor.copy()
        columns = slice(None) if self.active.all() else self.active
        for (rows, Q), low, high in zip(self.blocks, self.edges[:-1], self.edges[1:], strict=True):
            W[rows, columns] = reduced[:, low:high].T if Q is None else Q @ reduced[:, low:high].T
        return W
