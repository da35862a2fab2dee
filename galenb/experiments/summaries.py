"""Plain summaries of a history, as transformers. They read the Cohorts that `compare` hands to a regressor."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from galenb.cohort import Cohort
from galenb.estimators import CohortTransformer, in_subject_order
from galenb.history import common_levels, covariates, moments, slopes

PAST = "past scores"  # the modality that holds a history's scores and stage, in columns such as "past MMSE"
HORIZON = "horizon"  # the covariate that holds the years from a history's end to its target


class Scaled(CohortTransformer):
    """The columns of any `transformer` of Cohorts, in the training subjects' standard units, with gaps at the mean."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, cohort: Cohort, y: object = None) -> "Scaled":
        self.fit_transform(cohort, y)
        return self

    def fit_transform(self, cohort: Cohort, y: object = None) -> pd.DataFrame:
        table = pd.DataFrame(in_subject_order(self.transformer.fit_transform(cohort, y), cohort))
        self.mean_, self.scale_ = moments(table.to_numpy(float))
        return self._scaled(table)

    def transform(self, cohort: Cohort) -> pd.DataFrame:
        return self._scaled(pd.DataFrame(in_subject_order(self.transformer.transform(cohort), cohort)))

    def _scaled(self, table: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(np.nan_to_num((table.to_numpy(float) - self.mean_) / self.scale_), columns=table.columns)


class Context(CohortTransformer):
    """What every learned method gets beside the markers: the covariates, the years followed and the horizon."""

    def fit(self, cohort: Cohort, y: object = None) -> "Context":
        self.levels_ = common_levels(cohort)
        del self.levels_[HORIZON]
        return self

    def transform(self, cohort: Cohort) -> pd.DataFrame:
        table = covariates(cohort, self.levels_)
        table["years followed"] = cohort.time
        table[HORIZON] = cohort.covariates[HORIZON]
        return table.iloc[cohort.last].reset_index(drop=True)


def summary(first: str, *others: str, past_only: bool = False) -> Scaled:
    """A step that gives these kinds of summary of every input, scaled. A static marker has only the `first` kind.

    The kinds are those of `summarise`. With `past_only`, markers are left out.
    """
    return Scaled(FunctionTransformer(partial(_side_by_side, first, others, past_only)))


def _side_by_side(first: str, others: tuple[str, ...], past_only: bool, cohort: Cohort) -> pd.DataFrame:
    cohort = cohort.only([PAST]) if past_only else cohort
    changing = cohort.only(cohort.changing)
    parts = [summarise(changing, kind).add_suffix(f" {kind}") for kind in others]
    return pd.concat([summarise(cohort, first), *parts], axis=1).reset_index(drop=True)


def summarise(cohort: Cohort, kind: str) -> pd.DataFrame:
    """(subjects, features): one kind of summary of each feature's history.

    A kind is "first", "last", "max", "min" or "mean"; "slope", by least squares; "rate", between the latest two values;
    or one such as "max age", the years from that value to the target.
    """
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
