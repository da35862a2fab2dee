"""Eq. 4's pairs of follow-ups, kept as pairs of points and not as differences.

A subject with 100 follow-ups has 4,950 pairs. But a projection is linear, so it is enough to project the 100 visits,
and to subtract afterwards. What is left for each pair is a short loop, which is compiled.

A gap gives no difference. So a visit enters a pair with 0 wherever either of the two has a gap, and it has one point
for each pattern of gaps among its partners. Without gaps, the points are the visits.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

# Both grow with the square of a subject's visits. Either limit is about 2 GB of memory.
MOST_PAIRS = 20_000_000
MOST_EXTRA_VALUES = 100_000_000  # in the points that gaps add

LAYOUTS_KEPT = 64  # most subjects share a few


def as_points(visits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From one subject's (follow-ups, features): the points, each pair's two points, and the pairs that span the rest.

    The pairs in which some point first appears link every point to its partners. So any difference is a sum of theirs.
    """
    gaps = np.isnan(visits)
    visit, partner, ends, spanning = _layout(_patterns(gaps))
    lowest = np.fmin.reduce(visits, initial=np.inf)  # taken off, so that small differences keep their digits
    points = np.where(gaps[visit] | gaps[partner], 0, visits[visit] - lowest)
    return points, ends, spanning


def require_within_limits(histories: Sequence[np.ndarray]) -> None:
    """Refuse these subjects' (follow-ups, features) at once, if their pairs would not fit in memory."""
    n_pairs = sum(len(visits) * (len(visits) - 1) // 2 for visits in histories)
    if n_pairs > MOST_PAIRS:
        raise ValueError(
            f"GALE has a term for every two follow-ups of a subject. This cohort has {n_pairs:,} such pairs, and the "
            f"limit is {MOST_PAIRS:,}. Keep fewer visits of each subject, or fewer subjects."
        )
    extra_values = 0
    for visits in histories:
        n_patterns = len(set(_patterns(np.isnan(visits))))
        if n_patterns > 1:
            extra_values += len(visits) * (n_patterns - 1) * int(changes(visits).sum())
    if extra_values > MOST_EXTRA_VALUES:
        raise ValueError(
            "GALE keeps a copy of each follow-up for every pattern of gaps among that subject's visits. Here those "
            f"would hold {extra_values:,} values, and the limit is {MOST_EXTRA_VALUES:,}. Fill the gaps, or keep "
            "fewer visits."
        )


def changes(visits: np.ndarray) -> np.ndarray:
    """Whether each feature differs between the (follow-ups, features)."""
    highest = np.fmax.reduce(visits, initial=-np.inf)  # fmax and fmin pass over gaps
    lowest = np.fmin.reduce(visits, initial=np.inf)
    return highest > lowest


def distances(points: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each pair of `ends`, the distance between those two rows of `points`."""
    from galenb.gale import kernel  # numba is slow to import

    return kernel.distances(np.ascontiguousarray(points), ends)


def pulls(points: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each point, the weighted sum of its differences from its partners. That is the Laplacian times `points`."""
    from galenb.gale import kernel

    return kernel.summed_pulls(np.ascontiguousarray(points), ends, weights)


def _patterns(gaps: np.ndarray) -> tuple[int, ...]:
    """For each row, the first row that has the same gaps."""
    first_with: dict[bytes, int] = {}
    return tuple(first_with.setdefault(row.tobytes(), i) for i, row in enumerate(gaps))


@lru_cache(LAYOUTS_KEPT)
def _layout(patterns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each point's visit, and a partner whose gaps it takes; each pair's two points; and the spanning pairs."""
    n_visits = len(patterns)
    visits = np.column_stack(np.tril_indices(n_visits, k=-1))  # (pairs, 2), the later visit first
    partners = np.array(patterns, int)[visits[:, ::-1]]
    points, first_place, ends = np.unique(visits * n_visits + partners, return_index=True, return_inverse=True)
    visit, partner = np.divmod(points, max(n_visits, 1))
    return visit, partner, ends.astype(np.int32), np.unique(first_place // 2)
