"""Giving each subject another subject's course of some measurements, though histories differ in length and have gaps.

Subjects are seated in small circles of those whose measurements were taken most alike. Each is then handed the course
of the next in their circle, and after that the course of the next but one. No value leaves its circle, so what happens
in one circle is independent of what happens in the others. The intervals rest on that.
"""

import numpy as np
import pandas as pd

from galenb.cohort import Cohort

TURNS = 2  # courses that each subject is handed; a third would take half as long again, for intervals 6% narrower
SEATS = TURNS + 1  # in a circle. Those left over join some circles as one more.


def n_circles(n_subjects: int) -> int:
    """The number of circles that these subjects fill."""
    return max(n_subjects // SEATS, 1)


def swap(values: np.ndarray, cohort: Cohort, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's circle, and (TURNS, visits, columns): the `values` after each turn.

    A subject keeps their own visits and their own gaps. Their first measurement becomes the giver's first, their last
    the giver's last, and those between follow in order. Where the giver never had a column, it stays as it was.
    """
    known = pd.notna(values)
    rows = np.flatnonzero(known.any(axis=1))  # the visits at which anything was measured
    owner = cohort.owner[rows]
    counts = np.bincount(owner, minlength=len(cohort))
    starts = np.cumsum(counts) - counts  # of each subject's entries in `rows`
    progress = (np.arange(len(rows)) - starts[owner]) / (counts[owner] - 1).clip(1)  # from 0 at the first to 1

    n_columns = np.logical_or.reduceat(known, cohort.first).sum(axis=1)
    years = np.zeros(len(cohort))
    np.maximum.at(years, owner, cohort.time[rows])
    seating = np.lexsort([rng.random(len(cohort)), years, counts, n_columns])  # the last key counts most
    circle, givers = _circles(seating)

    offered = values[rows]
    if not known[rows].all():  # a giver's gap is filled from their nearest earlier visit, or else a later one
        offered = _filled(offered, owner)
    swapped = np.repeat(values[None], TURNS, axis=0)
    for turn in range(TURNS):
        giver = givers[turn, owner]
        served = counts[giver] > 0
        sources = starts[giver] + np.rint(progress * (counts[giver] - 1)).astype(int)
        given = offered[sources[served]]
        takers = rows[served]
        swapped[turn, takers] = np.where(known[takers] & pd.notna(given), given, values[takers])
    return circle, swapped


def _circles(seating: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's circle, and (TURNS, subjects): who gives to them in each turn."""
    n = len(seating)
    seat = np.argsort(seating)
    circle = seat * n_circles(n) // n
    sizes = np.bincount(circle)
    size = sizes[circle]
    head = (np.cumsum(sizes) - sizes)[circle]  # the circle's first seat
    steps = 1 + np.arange(TURNS)[:, None] % (size - 1).clip(1)  # in a circle of two, both turns are one step
    return circle, seating[head + (seat - head + steps) % size]


def _filled(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Numbers or labels, with each gap filled from the same subject. A gap stays where they have nothing."""
    row = np.arange(len(values))[:, None]
    known = pd.notna(values)
    before = np.maximum.accumulate(np.where(known, row, 0))
    after = np.minimum.accumulate(np.where(known, row, len(values) - 1)[::-1])[::-1]

    filled = values
    for nearest in (after, before):  # the second overrules the first
        found = np.take_along_axis(values, nearest, axis=0)
        usable = (owner[nearest] == owner[:, None]) & pd.notna(found)
        filled = np.where(usable, found, filled)
    return filled
