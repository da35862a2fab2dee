"""Taking classifiers of stages through folds. A label is a stage's position, from 0 for the healthiest."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from galenb.experiments import jobs
from galenb.experiments.classifiers import corrected
from galenb.experiments.folds import held_out, require_estimators
from galenb.metric.selection import Selection

N_FOLDS = 10  # as in the DIML paper


def stage_folds(y: np.ndarray, seed: int = 0) -> np.ndarray:
    """(folds, n): ten test folds, or fewer so that each holds every stage."""
    return held_out(len(y), min(N_FOLDS, np.bincount(y).min()), seed, strata=y)


class Tested(NamedTuple):
    """What a method said of one fold's held-out subjects. Each array is (subjects, stages)."""

    truth: np.ndarray  # 1 at the true stage
    probabilities: np.ndarray
    called: np.ndarray  # 1 at the stage that the method's own rule names
    corrected: np.ndarray  # the same after the correction for the stages' sizes


def cross_validated(method: Any, X: pd.DataFrame, y: np.ndarray, severity: np.ndarray, seed: int = 0) -> list[Tested]:
    """Fit a classifier on each training fold, and test it on the rest.

    Every step whose `fit` takes a `severity` gets it, if each training fold has a known one in every stage.
    """
    splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in stage_folds(y, seed)]
    values_by_stage = [pd.Series(severity[train]).groupby(y[train]).nunique() for train, _ in splits]
    informative = all(counts.min() > 0 and counts.max() > 1 for counts in values_by_stage)
    params = dict.fromkeys(_severity_parameters(method), severity) if informative else {}
    fits = cross_validate(
        method, X, y, cv=splits, params=params, scoring=lambda *_: 0, return_estimator=True, error_score="raise"
    )

    one_hot = np.eye(y.max() + 1)
    folds = []
    for model, (train, test) in zip(fits["estimator"], splits, strict=True):
        called = one_hot[model.predict(X.iloc[test])]
        probabilities = model.predict_proba(X.iloc[test]) if hasattr(model, "predict_proba") else called
        fair = one_hot[corrected(probabilities, y[train])]
        undecided = np.ptp(probabilities, axis=1) == 0  # such a call is a throw of a die, so count its expectation
        called[undecided] = fair[undecided] = 1 / len(one_hot)
        folds.append(Tested(one_hot[y[test]], probabilities, called, fair))
    return folds


def _severity_parameters(method: Any) -> list[str]:
    """The names, such as "diml__severity", by which a method's `fit` passes a severity on to its steps."""
    if isinstance(method, Pipeline):
        return [f"{name}__{inner}" for name, step in method.steps for inner in _severity_parameters(step)]
    if isinstance(method, GridSearchCV | RandomizedSearchCV):
        return _severity_parameters(method.estimator)
    return ["severity"] if has_fit_parameter(method, "severity") else []


def confusions(task: Selection, methods: Mapping[str, Any], seed: int = 0, cache: str = "") -> pd.DataFrame:
    """For each method and fold, how many subjects of each "true" stage were "called" each stage.

    "count" is by the method's own rule, and "share" is that in percent of the true stage. "corrected" is the share
    after the correction for the stages' sizes. The mean of the shares that are right is the balanced accuracy.
    """
    require_estimators(methods)
    work = [(method, task.X, task.y, task.severity, seed) for method in methods.values()]
    rows = []
    for name, folds in zip(methods, jobs.run(cross_validated, work, "staging", cache), strict=True):
        for fold, tested in enumerate(folds):
            counts = tested.truth.T @ tested.called
            fair_counts = tested.truth.T @ tested.corrected
            each = 100 / tested.truth.sum(axis=0)  # one subject, in percent of their stage
            for (i, true), (j, called) in product(enumerate(task.stages), repeat=2):
                rows.append(
                    (name, fold, true, called, counts[i, j], each[i] * counts[i, j], each[i] * fair_counts[i, j])
                )
    return pd.DataFrame(rows, columns=["method", "fold", "true", "called", "count", "share", "corrected"])
