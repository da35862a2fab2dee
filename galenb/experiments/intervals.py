"""How sure a result is: 95% intervals from folds or from the bootstrap, and the word for what an interval shows."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

TAIL = 0.025  # left out at each end of a 95% interval
N_DRAWS = 2000
GAIN_DIGITS = 4  # a gain that is 0 this far is a tie, and no round-off may make more of it


class Interval(NamedTuple):
    """A measured value, and its 95% limits."""

    value: float
    low: float
    high: float


def verdict(low: float, high: float) -> str:
    """Whether a claim that some gain is positive held, from the limits of that gain.

    >>> verdict(0.2, 1.5), verdict(-0.2, 1.5), verdict(-2.0, -0.5)
    ('held', 'unclear', 'did not hold')
    """
    if round(low, GAIN_DIGITS) > 0:
        return "held"
    if round(high, GAIN_DIGITS) <= 0:
        return "did not hold"
    return "unclear"


def digits_for(gain: Interval, digits: int) -> int:
    """At least these `digits`, and enough to show on which side of 0 each limit lies.

    >>> digits_for(Interval(1.0, 0.4, 2.0), 1), digits_for(Interval(-1.0, -2.0, 0.004), 1)
    (1, 3)
    """
    limits = [limit for limit in (gain.low, gain.high) if round(limit, GAIN_DIGITS) != 0]
    while any(round(limit, digits) == 0 for limit in limits):
        digits += 1
    return digits


def judge(claim: str, gains: Interval | Mapping[str, Interval], unit: str, digits: int = 1) -> tuple[str, str, str]:
    """A claim that a gain is positive, with its verdict and the evidence in words.

    A claim that needs several gains names each, and is as strong as the weakest. If the verdict is unclear, the
    evidence says how large a gain is ruled out.

    >>> judge("A beats B", Interval(0.5, -1.0, 2.0), "points")
    ('A beats B', 'unclear', '+0.5 points (-1.0 to +2.0); a gain above 2.0 is ruled out')
    """
    named = {"": gains} if isinstance(gains, Interval) else gains
    order = ["did not hold", "unclear", "held"]
    words = {name: verdict(gain.low, gain.high) for name, gain in named.items()}
    name = min(named, key=lambda name: (order.index(words[name]), named[name].value))
    value, low, high = named[name]
    digits = digits_for(named[name], digits)
    evidence = f"{value:+.{digits}f} {unit} ({low:+.{digits}f} to {high:+.{digits}f})"
    if len(named) > 1:
        evidence = f"{list(words.values()).count('held')} of {len(named)} hold. The weakest, {name}: {evidence}"
    if words[name] == "unclear" and np.isfinite(high):
        evidence += f"; a gain above {high:.{digits}f} is ruled out"
    return claim, words[name], evidence


def fold_interval(per_fold: ArrayLike, n_folds: float | None = None) -> Interval:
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


def cohort_interval(per_cohort: ArrayLike) -> Interval:
    """The mean of a figure over independent cohorts, and its limits. Nothing overlaps, so this is Student's."""
    return fold_interval(per_cohort, n_folds=np.inf)


def pooled(gains: Mapping[str, Interval], people: Mapping[str, str]) -> Interval:
    """The mean gain over cohorts, in which each group of `people` counts once.

    Cohorts of the same people may err alike, so their limits are averaged. Different groups err independently, so the
    interval narrows as they are added. It speaks of these cohorts, and not of all that there could be.

    >>> pooled({"a": Interval(1, -2, 4), "b": Interval(3, -1, 7)}, {"a": "London", "b": "Oslo"})
    Interval(value=2.0, low=-0.5, high=4.5)
    """
    table = pd.DataFrame(list(gains.values()), dtype=float)
    table["people"] = [people[name] for name in gains]
    groups = table.groupby("people").mean()
    value = float(groups.value.mean())
    below = float(np.linalg.norm(groups.value - groups.low)) / len(groups)
    above = float(np.linalg.norm(groups.high - groups.value)) / len(groups)
    return Interval(value, value - below, value + above)


def paired(
    table: pd.DataFrame,
    value: str,
    column: str,
    reference: str,
    by: Sequence[str],
    interval: Callable[[ArrayLike], Interval] = fold_interval,
) -> pd.DataFrame:
    """For each group `by` and each entry of `column`: the mean `value`, and its gap to that of `reference`.

    `table` is tidy, with a column "fold". Rows that share a fold are averaged first. The result has the gap in
    "difference", and its limits in "low" and "high". Where each "fold" is a cohort of its own, pass `cohort_interval`.
    """
    rows = []
    for key, group in table.groupby(list(by), sort=False):
        folds = group.pivot_table(value, "fold", column, sort=False, dropna=False)
        for name in group[column].unique():
            gap = interval(folds[name] - folds[reference])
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


def wilson(share: float, n: float) -> tuple[float, float]:
    """Wilson's 95% limits of a share of n. SciPy's take only whole counts, and n may be a weighted one."""
    pull = stats.norm.ppf(TAIL) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1)
