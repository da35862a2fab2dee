"""A cohort's covariates, scores and diagnoses as numbers, one row per visit, with nothing taken from a later visit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_columns, require_names
from galenb.intake.cells import indicators
from galenb.intake.stages import places
from galenb.privacy import common_labels, rare_columns


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, ignoring gaps. A column that never varies has an infinite deviation."""
    count = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    mean = np.nansum(values, axis=0) / count
    scale = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / count)
    return mean, np.where(scale > 1e-10 * np.abs(mean), scale, np.inf)


def carry(values: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Each gap filled with the subject's latest earlier value, where there is one."""
    return pd.DataFrame(values).groupby(cohort.owner).ffill().to_numpy(float) if np.isnan(values).any() else values


def common(table: pd.DataFrame, cohort: Cohort) -> list[str]:
    """The columns of a table of visits that enough subjects have for a model to learn from."""
    has = table.notna().groupby(cohort.owner).any().to_numpy(bool)
    return table.columns[~rare_columns(np.where(has, 0, np.nan))].tolist()


def categories(cohort: Cohort) -> dict[str, list[str] | None]:
    """For each common covariate, its common categories, or None if it is a number."""
    found: dict[str, list[str] | None] = dict.fromkeys(common(cohort.covariates, cohort))
    for name, column in cohort.covariates[list(found)].select_dtypes(exclude=["number", "bool"]).items():
        found[name] = common_labels(column, cohort.owner)
    return found


def quantities(known: dict[str, list[str] | None]) -> list[str]:
    """Of the `categories`, the covariates that are numbers."""
    return [name for name, levels in known.items() if levels is None]


def covariates(cohort: Cohort, known: dict[str, list[str] | None]) -> np.ndarray:
    """The latest known covariates at each visit: the numbers, then a column for each of the `categories`."""
    require_names(cohort.covariates, list(known))
    parts = [require_columns(cohort.covariates, quantities(known))]
    for name, levels in known.items():
        if levels is not None:
            parts.append(indicators(cohort.covariates[name], levels))
    return carry(np.hstack(parts), cohort)


def stages(cohort: Cohort) -> list[Any]:
    """The diagnoses in clinical order; none where the order is unknown, or too few subjects have a diagnosis."""
    return list(cohort.about.stages) if common(pd.DataFrame(cohort.diagnosis), cohort) else []


def assessments(cohort: Cohort, scores: list[str], order: list[Any]) -> np.ndarray:
    """These scores at each visit and, where there is an `order`, the diagnosis's place in it."""
    values = require_columns(cohort.scores, scores)
    if not order:
        return values
    place = places(cohort.diagnosis, order)
    if len(stray := cohort.diagnosis[pd.notna(cohort.diagnosis) & np.isnan(place)]):
        warnings.warn(f"The model knows the stages {order}, so it reads {stray[0]!r} as unknown.", stacklevel=2)
    return np.column_stack([values, place])
