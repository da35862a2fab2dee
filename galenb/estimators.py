"""What galenb's estimators share: checks of their parameters, and the habits of a transformer of Cohorts."""

from collections.abc import Callable, Collection
from functools import wraps
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from galenb.cohort import Cohort


def require_count(name: str, value: Any, least: int = 1) -> None:
    """A parameter such as `max_iter` must be a whole number, from `least` up."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_weight(name: str, value: Any) -> None:
    """A parameter such as `tol` or a γ must be a finite number from 0."""
    if not isinstance(value, Real) or not 0 <= float(value) < float("inf"):
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """A parameter such as `solver` must be one of a few values."""
    if not any(value is choice or (pd.api.types.is_scalar(value) and value == choice) for choice in choices):
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}.")


def in_subject_order(rows: Any, cohort: Cohort) -> Any:
    """A transformer's output in the cohort's order, if it is a table that is indexed by the subjects' ids."""
    if not isinstance(rows, pd.DataFrame) or isinstance(rows.index, pd.RangeIndex):
        return rows
    if not rows.index.is_unique or set(rows.index) != set(cohort.subjects):
        return rows
    labels = rows.index.tolist()
    if labels == list(range(len(cohort))) and labels != cohort.subjects.tolist() and rows.index.name != "subject":
        raise ValueError(
            "A transformer's rows are labelled 0, 1, 2 and so on, which could be the subjects' positions or their "
            'ids. Return an array if they are positions, or name the index "subject" if they are ids.'
        )
    return rows.loc[cohort.subjects]


def subject_matrix(rows: Any, cohort: Cohort) -> np.ndarray:
    """A transformer's output as an array of floats, in which row i belongs to `cohort.subjects[i]`."""
    matrix = rows.toarray() if issparse(rows) else np.asarray(in_subject_order(rows, cohort), float)
    if matrix.ndim != 2 or len(matrix) != len(cohort):
        raise ValueError(f"A representation must give a row for each subject, not the shape {matrix.shape}.")
    return matrix


class NumberedOutputs:
    """For a transformer that gives a column for each row of its `components_`."""

    components_: np.ndarray

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            If given, it must match the columns seen in `fit`.

        Returns
        -------
        names : ndarray of shape (n_components,)
            The class's name and a number, such as "gale0" and "gale1".
        """
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # for its checks of the fit and the names
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{k}" for k in range(len(self.components_))], object)


class CohortTransformer(TransformerMixin, BaseEstimator):
    """A transformer from a Cohort to one row for each subject.

    After `set_output(transform="pandas")`, scikit-learn turns the rows into a DataFrame. It takes the index from the
    input, if that is a DataFrame too. A Cohort is not, so this class adds the index: the subjects' ids.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("transform", "fit_transform"):
            if name in vars(cls):
                setattr(cls, name, _indexed_by_subject(vars(cls)[name]))


def _indexed_by_subject(method: Callable) -> Callable:
    @wraps(method)
    def indexed(self: CohortTransformer, cohort: Cohort, *args: Any, **kwargs: Any) -> Any:
        rows = method(self, cohort, *args, **kwargs)
        if isinstance(rows, pd.DataFrame):
            rows = in_subject_order(rows, cohort).set_axis(pd.Index(cohort.subjects, name="subject"))
        return rows

    return indexed
