"""The panel's forecasts: who is held out, and how far ahead they are forecast."""

from dataclasses import replace

import numpy as np

from galenb import Cohort
from galenb.experiments.folds import held_out
from galenb.experiments.forecasting import INPUTS, N_FOLDS, WITH_SCORES, Fold, make_fold

N_REPEATS = 2  # of the folds, so that one lucky split decides nothing
LAGS = {"one visit ahead": 1, "three visits ahead": 3}  # or from baseline, if that is nearer to the target


def tests(cohort: Cohort) -> np.ndarray:
    """(folds, n): who is held out in each fold of each repeat."""
    return np.vstack([held_out(len(cohort), N_FOLDS, seed) for seed in range(N_REPEATS)])


def with_targets(cohort: Cohort, score: str) -> Cohort:
    """The subjects who have a visit before a scored one."""
    return cohort[cohort.last_where(~np.isnan(cohort.score(score))) > cohort.first]


def settings(cohort: Cohort, score: str, test: np.ndarray) -> dict[tuple[str, str], Fold]:
    """One fold, for each set of inputs and each horizon. A forecaster always learns from whole histories."""
    folds = {}
    training = make_fold(cohort, score, WITH_SCORES, test).training  # it is the same for either set of inputs
    for inputs in INPUTS:
        for horizon, lag in LAGS.items():
            fold = make_fold(_skipping(cohort, score, lag), score, inputs, test)
            folds[inputs, horizon] = replace(fold, training=training)
    return folds


def _skipping(cohort: Cohort, score: str, lag: int) -> Cohort:
    """The cohort without the `lag - 1` visits before each subject's last scored one. A baseline is always kept."""
    target = cohort.last_where(~np.isnan(cohort.score(score)))
    end = np.maximum(target - lag, cohort.first)
    row = np.arange(len(cohort.owner))
    kept = np.flatnonzero((row <= end[cohort.owner]) | (row >= target[cohort.owner]))
    return cohort._take(kept, cohort.owner[kept], cohort.subjects)
