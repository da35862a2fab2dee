"""Plain summaries of a history, as transformers. They read the Cohorts that `compare` hands to a regressor."""

from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.estimators import CohortTransformer, in_subject_order
from galenb.history import common_levels, covariates, moments, slopes

PAST = "past scores"  # the modality that holds a history's scores and stage, in columns such as "past MMSE"
HORIZON = "horizon"  # the covariate that holds the years from a history's end to its target


class Standardised(CohortTransformer):
    """A subclass's `table` of a Cohort, in the training subjects' standard units, with gaps at their mean."""

    def fit(self, cohort: Cohort, y: object = None) -> "Standardised":
        self.fit_transform(cohort, y)
        return self

    def fit_transform(self, cohort: Cohort, y: object = None) -> pd.DataFrame:
        table = self.table(cohort, y, learn=True)
        self.mean_, self.scale_ = moments(table.to_numpy(float))
        return self._scaled(table)

    def transform(self, cohort: Cohort) -> pd.DataFrame:
        return self._scaled(self.table(cohort, None, learn=False))

    def table(self, cohort: Cohort, y: object, learn: bool) -> pd.DataFrame:
        raise NotImplementedError

    def _scaled(self, table: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(np.nan_to_num((table.to_numpy(float) - self.mean_) / self.scale_), columns=table.columns)


class Summary(Standardised):
    """One or several `kinds` of summary of every input. A static marker has only the first kind.

    A kind is "first", "last", "max", "min" or "mean"; "slope", by least squares; "rate", between the latest two values;
    or one such as "max age", the years from that value to the target. With `past_only`, markers are left out.
    """

    def __init__(self, kinds: str | tuple[str, ...] = "last", past_only: bool = False) -> None:
        self.kinds = kinds
        self.past_only = past_only

    def table(self, cohort: Cohort, y: object, learn: bool) -> pd.DataFrame:
        first, *others = np.atleast_1d(self.kinds)
        cohort = cohort.only([PAST]) if self.past_only else cohort
        changing = cohort.only([name for name in cohort.modalities if name not in cohort.about.static])
        parts = [summarise(changing, kind).add_suffix(f" {kind}") for kind in others]
        return pd.concat([summarise(cohort, first), *parts], axis=1)


def summarise(cohort: Cohort, kind: str) -> pd.DataFrame:
    """(subjects, features): one of the kinds of `Summary`."""
    values, owner = cohort.features, cohort.owner
    if kind == "slope":
        return slopes(values, cohort.time, owner)
    if kind != "rate" and not kind.endswith(" age"):
        return values.groupby(owner).agg(kind)

    target_time = cohort.time[cohort.last][owner] + cohort.covariates[HORIZON].to_numpy()
    ages = values * 0 + (target_time - cohort.time)[:, None]  # with each feature's own gaps
    if kind == "rate":
        earlier = values.groupby(owner).ffill().groupby(owner).shift()
        earlier_ages = ages.groupby(owner).ffill().groupby(owner).shift()
        return ((values - earlier) / (earlier_ages - ages)).groupby(owner).last()
    is_that_value = values == values.groupby(owner).transform(kind.removesuffix(" age"))
    return ages.where(is_that_value).groupby(owner).last()


class Context(Standardised):
    """What every learned method gets beside the markers: the covariates, the years followed and the horizon."""

    def table(self, cohort: Cohort, y: object, learn: bool) -> pd.DataFrame:
        if learn:
            self.levels_ = common_levels(cohort)
            del self.levels_[HORIZON]
        table = covariates(cohort, self.levels_)
        table["years followed"] = cohort.time
        table[HORIZON] = cohort.covariates[HORIZON]
        return table.iloc[cohort.last]


class Scaled(Standardised):
    """The vectors of any `transformer` of Cohorts."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def table(self, cohort: Cohort, y: object, learn: bool) -> pd.DataFrame:
        rows = self.transformer.fit_transform(cohort, y) if learn else self.transformer.transform(cohort)
        return pd.DataFrame(in_subject_order(rows, cohort))
