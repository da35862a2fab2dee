"""Summaries of subjects' histories, in which any value may be a gap: moments, slopes, and covariates as numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_columns, require_names
from galenb.intake.cells import indicators
from galenb.privacy import common_labels, rare_columns

ROUND_OFF = 1e-10  # a deviation below this share of the mean is no real variation
NO_TIME = 1e-12  # a sum of squares, usually in years: an x with less spread than this gives no slope

Levels = Mapping[str, Sequence[str] | None]  # for each covariate: its categories, or None if it is a number


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, ignoring gaps.

    A column that never varies gets an infinite deviation, so that it is 0 for everyone once it is standardised.
    """
    count = np.count_nonzero(~np.isnan(values), axis=0).clip(1)
    mean = np.nansum(values, axis=0) / count
    deviation = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / count)
    varies = deviation > ROUND_OFF * np.abs(mean)
    return mean, np.where(varies, deviation, np.inf)


def carry(values: np.ndarray, cohort: Cohort) -> np.ndarray:
    """A (visits, columns) array with each gap filled by the subject's latest earlier value, where there is one."""
    if not np.isnan(values).any():
        return values
    return pd.DataFrame(values).groupby(cohort.owner).ffill().to_numpy(float)


def slopes(values: pd.DataFrame, x: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    """For each group of rows, the least-squares slope of each column on `x`; NaN where `x` does not vary.

    With a cohort's `time` and `owner`, that is each subject's change per year.
    """
    known_x = values * 0 + x[:, None]  # x, with each column's own gaps
    centred_x = known_x - known_x.groupby(groups).transform("mean")
    change = values - values.groupby(groups).transform("first")  # so that no change gives exactly 0
    spread = (centred_x**2).groupby(groups).sum()
    return (centred_x * change).groupby(groups).sum() / spread.where(spread > NO_TIME)


def common(table: pd.DataFrame, cohort: Cohort) -> list[str]:
    """The columns of a table of visits that enough subjects have for a model to learn from."""
    has = table.notna().groupby(cohort.owner).any().to_numpy(bool)
    return table.columns[~rare_columns(np.where(has, 0, np.nan))].tolist()


def common_levels(cohort: Cohort) -> dict[str, list[str] | None]:
    """The covariates, and the categories within them, that enough subjects have to be named in a model."""
    levels: dict[str, list[str] | None] = dict.fromkeys(common(cohort.covariates, cohort))
    categories = cohort.covariates[list(levels)].select_dtypes(exclude=["number", "bool"])
    for name, labels in categories.items():
        levels[name] = common_labels(labels, cohort.owner)
    return levels


def quantities(levels: Levels) -> list[str]:
    """The covariates that are numbers."""
    return [name for name, categories in levels.items() if categories is None]


def covariates(cohort: Cohort, levels: Levels) -> pd.DataFrame:
    """The latest known covariates at each visit: the numbers, then a column "name=level" for each category."""
    require_names(cohort.covariates, list(levels))
    names = quantities(levels)
    parts = [require_columns(cohort.covariates, names)]
    for name, categories in levels.items():
        if categories is not None:
            parts.append(indicators(cohort.covariates[name], categories))
            names += [f"{name}={category}" for category in categories]
    return pd.DataFrame(carry(np.hstack(parts), cohort), columns=names)
