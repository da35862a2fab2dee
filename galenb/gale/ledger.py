"""Proving that an answer found for one setting of γ also answers another, so that it need not be sought again.

Each of GALE's problems minimises a weighted sum of terms that are never negative, w · t(W). Suppose that we have
solved it for the weights w, and found the minimum m. Now come new weights v. Let c be the largest number, up to 1,
for which v ≥ c w in every entry. Then for any W,

    v · t(W)  ≥  c w · t(W)  ≥  c m.

So c m is a *floor* under the new minimum. Any known answer whose cost under v is near that floor is near the new
minimum too. This one bound covers the three ways in which settings share an answer:

- **A penalty is already exact.** Its term is zero, so more weight adds nothing to the answer's cost.
- **A penalty is negligible.** More weight adds only a little.
- **Only the scale differs.** With v = c w, the cost and the floor are equal.

The bound is as good as the minimum that it starts from. Scaling up would magnify the solver's error, so c stops at 1.
G1 is at least r for any W, so callers take r off it. Otherwise an exact γ3 would not have a term of zero.
"""

from typing import Generic, TypeVar

import numpy as np

Answer = TypeVar("Answer")
UNKNOWN = -1  # in place of an entry's number, where none is proved to hold
ROUND_OFF = 1e-9  # a term below this is zero


class Ledger(Generic[Answer]):
    """The answers found so far to `n` problems that share their weights, such as one problem for each subject."""

    def __init__(self, n: int = 1) -> None:
        self.n = n
        self.weights: list[np.ndarray] = []
        self.terms: list[np.ndarray] = []
        self.answers: list[Answer] = []

    def add(self, weights: np.ndarray, terms: np.ndarray, answer: Answer) -> None:
        """Record a minimum. `terms` is (n, weights), with NaN for a problem that was not solved this time.

        There may be a term for each of millions of pairs, so that array is kept, with its round-off set to zero.
        """
        terms[terms < ROUND_OFF] = 0
        self.weights.append(weights)
        self.terms.append(terms.reshape(self.n, -1))
        self.answers.append(answer)

    def floor(self, weights: np.ndarray) -> np.ndarray:
        """For each problem, the highest floor that any entry puts under its minimum."""
        floor = np.zeros(self.n)
        for before, terms in zip(self.weights, self.terms, strict=True):
            lighter = weights < before
            c = np.min(weights[lighter] / before[lighter], initial=1)
            floor = np.fmax(floor, c * (terms @ before))
        return floor

    def first_below(self, weights: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """For each problem, the number of the earliest entry that costs at most `ceiling`, or else UNKNOWN."""
        entries = np.full(self.n, UNKNOWN)
        for entry, terms in reversed(list(enumerate(self.terms))):
            entries[terms @ weights <= ceiling] = entry
        return entries

    def recall(self, weights: np.ndarray, tol: float) -> Answer | None:
        """For a single problem: the earliest answer that is proved to be within the share `tol` of the minimum."""
        (entry,) = self.first_below(weights, (1 + tol) * self.floor(weights))
        return None if entry == UNKNOWN else self.answers[entry]
