"""The panel's forecasts: every method's, for every held-out subject, and the figures that sum them up."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.panel import folds, peers
from galenb import Cohort, Forecaster
from galenb.experiments import jobs
from galenb.experiments.forecast_controls import controls
from galenb.experiments.forecasting import INPUTS, WITH_SCORES, Fold, forecast
from galenb.trajectory.forecaster import UNLIMITED

PLAIN = ("mean", "demographics", "carry-forward", "baseline visit", "last visit", "mean and slope", "mixed model")
PLAIN += ("PCA", "L2C trees")
SCORE_ALONE = "Leaspy, score alone"
LEASPY = {"Leaspy": 3, SCORE_ALONE: 0}  # the markers beside the score; it is meant for a handful of measures


def held_out_forecasts(cohort: Cohort, score: str, leaspy_python: str = "") -> pd.DataFrame:
    """A row for each "inputs", "horizon", "method", "fold" and subject. These are participants' rows."""
    cohort = folds.with_targets(cohort, score)
    work = [(cohort, score, test, leaspy_python) for test in folds.tests(cohort)]
    tables = jobs.run(_one_fold, work, "forecasts")
    return pd.concat([table.assign(fold=k) for k, table in enumerate(tables)], ignore_index=True)


def _one_fold(cohort: Cohort, score: str, test: np.ndarray, leaspy_python: str) -> pd.DataFrame:
    settings = folds.settings(cohort, score, test)
    answers = _plain(settings, score) | _ours(settings, score) | _peers(settings, score, leaspy_python)
    lowest, highest = cohort.about.ranges.get(score, UNLIMITED)
    _, observed, _ = cohort.hold_out(score)
    facts = {"subject": np.flatnonzero(test), "observed": observed[test], "lowest": lowest, "highest": highest}

    tables = []
    for (inputs, horizon, method), answer in answers.items():
        values = np.column_stack([answer]).clip(lowest, highest)
        columns = dict(zip(["forecast", "lower", "upper"], values.T, strict=False))
        tables.append(pd.DataFrame({"inputs": inputs, "horizon": horizon, "method": method} | facts | columns))
    return pd.concat(tables)


def _plain(settings: dict[tuple[str, str], Fold], score: str) -> dict[tuple, np.ndarray]:
    answers = {}
    for (inputs, horizon), fold in settings.items():
        highest_rank = max(1, fold.train.features.shape[1] - 1)
        methods = controls(score, inputs == WITH_SCORES, highest_rank=highest_rank)
        answers |= {(inputs, horizon, name): forecast(methods[name], fold) for name in methods if name in PLAIN}
    return answers


def _ours(settings: dict[tuple[str, str], Fold], score: str) -> dict[tuple, np.ndarray]:
    training = next(iter(settings.values())).training
    models = {inputs: Forecaster(score, use_scores=inputs == WITH_SCORES).fit(training) for inputs in INPUTS}
    answers = {}
    for (inputs, horizon), fold in settings.items():
        model = models[inputs]
        parts = [model.predict(fold.history, fold.horizon), model.predict_interval(fold.history, fold.horizon)]
        answers[inputs, horizon, "Forecaster"] = np.column_stack(parts)
    return answers


def _peers(settings: dict[tuple[str, str], Fold], score: str, leaspy_python: str) -> dict[tuple, np.ndarray]:
    training = next(iter(settings.values())).training
    questions = [peers.Question(fold.history, fold.horizon) for fold in settings.values()]
    results = {"GPBoost": peers.gpboost(training, score, questions)}
    for name, n_markers in LEASPY.items() if leaspy_python else ():
        results[name] = peers.leaspy(training, score, questions, leaspy_python, n_markers)
    answers = {(*key, name): results[name][k] for (k, key), name in product(enumerate(settings), results)}
    # From markers, a model of the score alone is told nothing, so it does not take part.
    return {key: answer for key, answer in answers.items() if key[0] == WITH_SCORES or key[2] != SCORE_ALONE}
