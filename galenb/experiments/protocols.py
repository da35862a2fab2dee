"""What all experiments share: the two protocols' names, the folds, and intervals that allow for overlapping folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from galenb.errors import NotApplicable

PAPER, LEAK_FREE = PROTOCOLS = ("paper", "leak-free")
HELD, FAILED, UNCLEAR = "held", "did not hold", "unclear"


def assign_folds(n: int, n_folds: int, seed: int = 0, strata: np.ndarray | None = None) -> np.ndarray:
    """Each of n subjects' fold, from 0. Every stratum is spread evenly over the folds."""
    if n < 2 * n_folds:
        raise NotApplicable(f"{n_folds} folds need at least {2 * n_folds} subjects, and there are {n}.")
    order = np.random.default_rng(seed).permutation(n)
    if strata is not None:
        order = order[np.argsort(pd.factorize(np.asarray(strata))[0][order], kind="stable")]
    return np.argsort(order) % n_folds


def fold_interval(differences: np.ndarray, n_folds: int | None = None, level: float = 0.95) -> tuple[float, ...]:
    """The mean of per-fold differences, and its lower and upper limit.

    Training sets overlap, so the folds are not independent: Nadeau and Bengio's correction (2003) adds
    n_test / n_train to the usual 1 / k. Give `n_folds` where the differences come from repeated splits.
    """
    differences = differences[~np.isnan(differences)]
    k = len(differences)
    if k < 2:
        return (float(differences[0]) if k else np.nan, np.nan, np.nan)
    error = np.sqrt((1 / k + 1 / ((n_folds or k) - 1)) * differences.var(ddof=1))
    mean, half = differences.mean(), stats.t.ppf((1 + level) / 2, k - 1) * error
    return float(mean), float(mean - half), float(mean + half)


def paired(table: pd.DataFrame, value: str, column: str, reference: str, by: Sequence[str]) -> pd.DataFrame:
    """For each group `by` and each entry of `column`: the mean `value` over folds, and its gap to `reference`.

    `table` is tidy, with a "fold" column. The result adds "difference", "low" and "high" (a 95% interval).
    """
    rows = []
    for key, group in table.groupby(list(by), sort=False):
        wide = group.pivot(index="fold", columns=column, values=value)
        for name in group[column].unique():
            rows.append((*key, name, wide[name].mean(), *fold_interval((wide[name] - wide[reference]).to_numpy())))
    return pd.DataFrame(rows, columns=[*by, column, value, "difference", "low", "high"])


def verdict(low: float, high: float) -> str:
    """Whether a claim that some gain is positive held, from the interval for that gain."""
    return HELD if low > 0 else FAILED if high <= 0 else UNCLEAR
