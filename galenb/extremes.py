"""Limiting the pull of a marker's few extreme values on everyone else.

A protein can really be seventy times its next value, so such a value cannot be refused. But left alone it sets the
column's standard deviation, and every other subject's value shrinks to nothing. So in a column that has extremes,
and only there, the estimators bring them in to limits that lie just beyond its other values.
"""

import numpy as np

TAIL = 0.1  # the bulk of a column is what is left without this share at each end; its width is 2.6 normal deviations
FAR = 3.0  # widths beyond the bulk at which a value is extreme: 9 deviations from a normal mean
MOST = 0.05  # if a larger share is that far out, it is a group of its own and not a few extremes
SAMPLE = 1000  # rows that are enough to find the bulk
NO_LIMITS = np.array([[-np.inf], [np.inf]])


def find(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a (rows, columns) array with gaps: each column's number of extremes, and its (2, columns) limits."""
    sample = np.sort(values[:: 1 + len(values) // SAMPLE].T, axis=1)  # gaps sort last
    last = np.count_nonzero(~np.isnan(sample), axis=1) - 1
    skipped = (TAIL * (last + 1)).astype(int)
    columns = np.arange(len(sample))
    low, high = sample[columns, skipped], sample[columns, last - skipped]
    width = high - low

    extreme = (values < low - FAR * width) | (values > high + FAR * width)
    counts = np.count_nonzero(extreme, axis=0)
    few = (counts == 1) | (counts <= MOST * np.count_nonzero(~np.isnan(values), axis=0))
    counts = np.where(few & (width > 0), counts, 0)  # with no width it is a rare allele or the like

    # A limit is a whole number of widths beyond the bulk, so that it is no subject's value.
    limits = np.repeat(NO_LIMITS, len(columns), axis=1)
    for j in np.flatnonzero(counts):
        others = values[~extreme[:, j], j]
        widths_below = (low[j] - np.nanmin(others)) // width[j] + 1
        widths_above = (np.nanmax(others) - high[j]) // width[j] + 1
        limits[:, j] = low[j] - widths_below * width[j], high[j] + widths_above * width[j]
    return counts, limits


def limits(values: np.ndarray) -> np.ndarray:
    """(2, columns): the lowest and highest value to allow in each column. Most columns' are infinite."""
    return find(values)[1]
