"""A paper's usual first table: who is in the cohort, by their stage at baseline."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.privacy import FEWEST_SUBJECTS

MOST_ROWS = 12  # of scores, of markers, and of one covariate's categories, so that the table fits a page


def table_one(cohort: Cohort) -> pd.DataFrame:
    """For each stage and for everyone: "mean (deviation)" of each number, and "n (percent)" of each category.

    The last column counts the subjects who lack that measure. A stage in which fewer than five subjects have the
    measure is left blank, and so is one more stage, if the overall figure would otherwise give it away. A category of
    fewer than five in all is not named. A number that is only ever 0 or 1 counts as a category.
    """
    diagnosis = pd.Series(cohort.diagnosis[cohort.first])
    sizes = diagnosis.value_counts()
    known_stages = cohort.about.stages or sorted(sizes.index[sizes >= FEWEST_SUBJECTS], key=str)
    groups = {str(stage): diagnosis == stage for stage in known_stages if stage in sizes.index}

    everyone = [*(members.sum() for members in groups.values()), len(cohort)]
    no_diagnosis = diagnosis.isna().sum() if groups else 0
    rows = [["subjects", *map(str, everyone), no_diagnosis]]
    for name, values in _measures(cohort):
        missing = values.isna().sum()
        if pd.api.types.is_float_dtype(values) and set(values.dropna()) == {0, 1}:
            values = values.map({0: "0", 1: "1"})
        if pd.api.types.is_float_dtype(values):
            rows.append([name, *_by_group(values, groups, _mean_and_deviation), missing])
            continue
        for category, is_in in _categories(values).items():
            rows.append([f"{name}: {category}", *_by_group(is_in, groups, _count_and_percent), missing])
    return pd.DataFrame(rows, columns=["measure", *groups, "all", "missing"]).set_index("measure")


def _measures(cohort: Cohort) -> list[tuple[str, pd.Series]]:
    """Each row's name, and its value for every subject. Scores and markers are those of the baseline visit."""
    follow_up = pd.DataFrame({"visits": cohort.n_visits, "years followed": cohort.time[cohort.last]}, dtype=float)
    tables = [follow_up, cohort.earliest(cohort.covariates)]
    if pd.notna(cohort.sites).any():
        tables.append(pd.DataFrame({"site": cohort.sites}))
    if cohort.about.deaths:
        tables.append(pd.DataFrame({"died": pd.notna(cohort.death[cohort.first])}).replace({True: "yes", False: "no"}))
    tables.append(cohort.scores.iloc[cohort.first, :MOST_ROWS])
    if cohort.features.shape[1] <= MOST_ROWS:
        tables.append(cohort.features.iloc[cohort.first])
    return [(str(name), values.reset_index(drop=True)) for table in tables for name, values in table.items()]


def _categories(labels: pd.Series) -> dict[str, pd.Series]:
    """For each common category, and for the rest together: 1 where a subject is in it, 0 where not, NaN if unknown."""
    sizes = labels.value_counts().sort_index(key=lambda names: names.astype(str))
    common = sizes[sizes >= FEWEST_SUBJECTS].nlargest(MOST_ROWS).index
    members = {str(category): labels == category for category in common}
    if len(common) < len(sizes):
        members["any other"] = ~labels.isin(common)
    return {category: is_in.astype(float).where(labels.notna()) for category, is_in in members.items()}


def _by_group(values: pd.Series, groups: dict[str, pd.Series], describe: Callable[[pd.Series], str]) -> list[str]:
    """A row's cells: one for each group, and one for everyone."""
    parts = [values[members].dropna() for members in groups.values()]
    sizes = np.array([len(part) for part in parts], int)
    shown = sizes >= FEWEST_SUBJECTS
    if shown.any() and 0 < values.count() - sizes[shown].sum() < FEWEST_SUBJECTS:
        shown[np.where(shown, sizes, np.inf).argmin()] = False  # or the overall figure would give those few away
    cells = [describe(part) if is_shown else "" for part, is_shown in zip(parts, shown, strict=True)]
    return [*cells, describe(values.dropna()) if values.count() >= FEWEST_SUBJECTS else ""]


def _mean_and_deviation(values: pd.Series) -> str:
    digits = next((digits for digits in (1, 2, 3) if values.std() >= 10 ** (1 - digits)), 4)  # two digits of spread
    digits = digits if values.std() > 0 else 1
    return f"{values.mean():.{digits}f} ({values.std():.{digits}f})"


def _count_and_percent(is_in: pd.Series) -> str:
    return f"{is_in.sum():.0f} ({is_in.mean():.0%})"
