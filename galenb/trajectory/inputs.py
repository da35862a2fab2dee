"""A cohort's covariates, scores and diagnoses as numbers, one row per visit, with nothing taken from a later visit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_columns

RAREST = 5  # subjects that a category needs for a column of its own


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, ignoring gaps. A column that never varies has an infinite deviation."""
    count = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    mean = np.nansum(values, axis=0) / count
    scale = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / count)
    return mean, np.where(scale > 1e-10 * np.abs(mean), scale, np.inf)


def carry(values: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Each gap filled with the subject's latest earlier value, where there is one."""
    return pd.DataFrame(values).groupby(cohort.owner).ffill().to_numpy(float) if np.isnan(values).any() else values


def categories(cohort: Cohort) -> dict[str, list[str] | None]:
    """For each covariate, its common categories, or None if it is a number."""
    found: dict[str, list[str] | None] = dict.fromkeys(cohort.covariates)
    for name, column in cohort.covariates.select_dtypes(exclude=["number", "bool"]).items():
        subjects = pd.Series(cohort.owner).groupby(column.dropna().astype(str)).nunique()
        found[name] = subjects.index[subjects >= RAREST].tolist()
    return found


def covariates(cohort: Cohort, known: dict[str, list[str] | None]) -> np.ndarray:
    """The latest known covariates at each visit, with a column for each of the `categories`."""
    table = cohort.covariates.astype(object)
    words = {name: levels for name, levels in known.items() if levels is not None and name in table}
    numbers = table.where(table.notna(), np.nan).assign(**dict.fromkeys(words, 0.0))
    parts = [require_columns(numbers, list(known))[:, [name not in words for name in known]]]
    for name, levels in words.items():
        matches = table[name].astype(str).to_numpy(object)[:, None] == np.array(levels, dtype=object)
        parts.append(np.where(table[[name]].isna(), np.nan, matches))
    return carry(np.hstack(parts), cohort)


def stages(cohort: Cohort) -> list[Any]:
    """The diagnoses in clinical order; none where the order is unknown."""
    return pd.Series(cohort.about.stages, dtype=object).infer_objects().tolist()


def assessments(cohort: Cohort, scores: list[str], order: list[Any]) -> np.ndarray:
    """These scores at each visit and, where there is an `order`, the diagnosis's place in it."""
    values = require_columns(cohort.scores, scores)
    if not order:
        return values
    labels = pd.Series(cohort.diagnosis, dtype=object)
    place = labels.map({stage: float(k) for k, stage in enumerate(order)})
    if len(stray := labels[labels.notna() & place.isna()]):
        warnings.warn(f"The model knows the stages {order}, so it reads {stray.iloc[0]!r} as unknown.", stacklevel=2)
    return np.column_stack([values, place.to_numpy(float)])
