"""Taking classifiers of stages through folds. A label is a stage's position, from 0 for the healthiest."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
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


def halves(y: np.ndarray) -> np.ndarray:
    """(1, n): one split into halves. It suits a simulated cohort of twice the size, in place of ten folds."""
    return held_out(len(y), 2, strata=y)[:1]


class Trial(NamedTuple):
    """One classifier on one task."""

    task: Selection
    method: Any
    tests: np.ndarray  # (folds, n): who is held out


class Tested(NamedTuple):
    """What a method said of one fold's held-out subjects. Each array is (subjects, stages)."""

    truth: np.ndarray  # 1 at the true stage
    probabilities: np.ndarray
    called: np.ndarray  # 1 at the stage that was named


def cross_validated(
    method: Any, X: pd.DataFrame, y: np.ndarray, severity: np.ndarray, tests: np.ndarray, plain: bool = False
) -> list[Tested]:
    """Fit a classifier on each training fold, and test it on the rest.

    Every step whose `fit` takes a `severity` gets it, if each training fold has two known ones in every stage, and
    they vary. Calls are corrected for the stages' sizes, unless `plain` asks for the method's own rule.
    """
    by_stage = [pd.Series(severity[~test]).groupby(y[~test]) for test in tests]
    informative = all(values.count().min() > 1 and values.nunique().max() > 1 for values in by_stage)
    takers = _severity_parameters(method) if informative else []

    one_hot = np.eye(y.max() + 1)
    folds = []
    for test in tests:
        model = clone(method)
        model.fit(X[~test], y[~test], **dict.fromkeys(takers, severity[~test]))
        has_probabilities = hasattr(model, "predict_proba")
        probabilities = model.predict_proba(X[test]) if has_probabilities else one_hot[model.predict(X[test])]
        called = one_hot[model.predict(X[test]) if plain else corrected(probabilities, y[~test])]
        undecided = np.ptp(probabilities, axis=1) == 0  # such a call is a throw of a die, so count its expectation
        called[undecided] = 1 / len(one_hot)
        folds.append(Tested(one_hot[y[test]], probabilities, called))
    return folds


def _severity_parameters(method: Any) -> list[str]:
    """The names, such as "diml__severity", by which a method's `fit` passes a severity on to its steps."""
    if isinstance(method, Pipeline):
        return [f"{name}__{inner}" for name, step in method.steps for inner in _severity_parameters(step)]
    if isinstance(method, GridSearchCV | RandomizedSearchCV):
        return _severity_parameters(method.estimator)
    return ["severity"] if has_fit_parameter(method, "severity") else []


def confusions(
    trials: Mapping[tuple, Trial], names: Sequence[str], plain: bool = False, cache: str = ""
) -> pd.DataFrame:
    """For each trial and "fold": the "count" of subjects in each "true" stage who were "called" each stage.

    A trial's key goes into the columns `names`. "share" is the count in percent of the true stage, so the mean of the
    shares that are right is the balanced accuracy. Every method's calls are corrected for the stages' sizes, unless
    `plain` asks for its own rule.
    """
    require_estimators({" ".join(map(str, key)): trial.method for key, trial in trials.items()})
    work = [(method, task.X, task.y, task.severity, tests, plain) for task, method, tests in trials.values()]
    rows = []
    for key, folds in zip(trials, jobs.run(cross_validated, work, "staging", cache), strict=True):
        for fold, tested in enumerate(folds):
            counts = tested.truth.T @ tested.called
            shares = 100 * counts / counts.sum(axis=1, keepdims=True)
            for (i, true), (j, called) in product(enumerate(trials[key].task.stages), repeat=2):
                rows.append((*key, fold, true, called, counts[i, j], shares[i, j]))
    return pd.DataFrame(rows, columns=[*names, "fold", "true", "called", "count", "share"])
