"""How sure a result is: 95% intervals from folds or from the bootstrap, and the word for what an interval shows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

TAIL = 0.025  # left out at each end of a 95% interval
N_DRAWS = 2000


class Interval(NamedTuple):
    """A measured value, and its 95% limits."""

    value: float
    low: float
    high: float


def verdict(low: ArrayLike, high: ArrayLike) -> str:
    """Whether a claim that some gain is positive held, from the limits of that gain.

    A claim that needs several gains gives the limits of each, and is as strong as the weakest.

    >>> verdict(0.2, 1.5), verdict(-0.2, 1.5), verdict([0.2, -2.0], [1.5, -0.5])
    ('held', 'unclear', 'did not hold')
    """
    if np.all(np.greater(low, 0)):
        return "held"
    if np.any(np.less_equal(high, 0)):
        return "did not hold"
    return "unclear"


def weakest(gains: Mapping[str, Interval]) -> str:
    """Of several gains that a claim needs, the one that decides its verdict: the least of those that fare worst."""
    return min(gains, key=lambda name: (gains[name].high > 0, gains[name].low > 0, gains[name].value))


def fold_interval(per_fold: ArrayLike, n_folds: int | None = None) -> Interval:
    """The mean of a figure over folds, and its limits.

    Training sets overlap, so the folds are not independent. Nadeau and Bengio's correction (2003) adds
    n_test / n_train to the usual 1 / k. Give `n_folds` where the figures come from repeated splits.
    """
    values = pd.Series(per_fold, dtype=float).dropna()
    k = len(values)
    if k < 2:
        return Interval(values.mean(), np.nan, np.nan)
    test_over_train = 1 / ((n_folds or k) - 1)
    standard_error = np.sqrt((1 / k + test_over_train) * values.var())
    margin = stats.t.ppf(1 - TAIL, k - 1) * standard_error
    return Interval(values.mean(), values.mean() - margin, values.mean() + margin)


def paired(table: pd.DataFrame, value: str, column: str, reference: str, by: Sequence[str]) -> pd.DataFrame:
    """For each group `by` and each entry of `column`: the mean `value`, and its gap to that of `reference`.

    `table` is tidy, with a column "fold". Rows that share a fold are averaged first. The result has the gap in
    "difference", and its limits in "low" and "high".
    """
    rows = []
    for key, group in table.groupby(list(by), sort=False):
        folds = group.pivot_table(value, "fold", column, sort=False, dropna=False)
        for name in group[column].unique():
            gap = fold_interval(folds[name] - folds[reference])
            rows.append((*key, name, folds[name].mean(), *gap))
    return pd.DataFrame(rows, columns=[*by, column, value, "difference", "low", "high"])


def bootstrap(values: np.ndarray) -> np.ndarray:
    """The mean over subjects, who are the rows of `values`: as measured in row 0, then in bootstrap draws.

    The draws depend on the number of subjects alone, so two cohorts of the same people are resampled together.
    """
    n = len(values)
    rng = np.random.default_rng(n)
    draws = [values[rng.integers(n, size=n)].mean(axis=0) for _ in range(N_DRAWS)]
    return np.array([values.mean(axis=0), *draws])


def bootstrap_interval(draws: ArrayLike) -> Interval:
    """The measured value and its limits, from the rows of `bootstrap`."""
    measured, *resampled = np.asarray(draws, dtype=float)
    low, high = np.quantile(resampled, [TAIL, 1 - TAIL])
    return Interval(measured, low, high)
