"""Two outside forecasters, GPBoost and Leaspy. Each is fitted once in a fold, and then answers all of its questions.

They are slow, and no change to our methods changes their answers. So those are kept in the user's cache, under a hash
of the tables that went in, the peer's version and the code that calls it.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from galenb import Cohort
from galenb.datasets.download import cache_folder
from galenb.history import carry, common_levels, covariates

memory = joblib.Memory(cache_folder() / "panel", verbose=0)


class Question(NamedTuple):
    """Some subjects' histories, and the years from each one's end to the visit to forecast."""

    history: Cohort
    horizon: np.ndarray


def gpboost(training: Cohort, score: str, questions: Sequence[Question]) -> list[np.ndarray]:
    """Trees on the covariates, the time, and the markers as they were at the visit before."""
    levels = common_levels(training)

    def known(cohort: Cohort) -> np.ndarray:
        return np.hstack([carry(cohort.features.to_numpy(), cohort), covariates(cohort, levels)])

    def visits(cohort: Cohort) -> pd.DataFrame:
        before = np.arange(len(cohort.time)) - 1
        before[cohort.first] = cohort.first  # a baseline has only its own markers
        table = pd.DataFrame(known(cohort)[before]).add_prefix("x").assign(wait=cohort.time - cohort.time[before])
        return table.assign(subject=cohort.owner, time=cohort.time, score=cohort.score(score))

    def targets(history: Cohort, horizon: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(known(history)[history.last]).add_prefix("x").assign(wait=horizon)
        return table.assign(subject=np.arange(len(history)), time=history.time[history.last] + horizon)

    asked = [(visits(history), targets(history, horizon)) for history, horizon in questions]
    return _ask(sys.executable, "gpboost", visits(training), asked)


def leaspy(
    training: Cohort, score: str, questions: Sequence[Question], python: str, n_markers: int
) -> list[np.ndarray]:
    """Logistic curves in age, for the score and the `n_markers` that follow it most closely. `python` has Leaspy.

    It needs every measure to rise with time from 0 to 1, so each is scaled by its range in training, and turned over
    if it falls.
    """
    closeness = training.only(training.changing).features.corrwith(training.scores[score]).abs()
    names = [score, *closeness.nlargest(n_markers).index]

    def measures(cohort: Cohort) -> pd.DataFrame:
        return pd.concat([cohort.scores, cohort.features], axis=1)[names]

    values = measures(training)
    change = values - values.groupby(training.owner).transform("mean")
    rises = change.corrwith(pd.Series(training.time)) > 0
    start = values.min().where(rises, values.max())
    span = values.max().where(rises, values.min()) - start

    def visits(cohort: Cohort) -> pd.DataFrame:
        scaled = ((measures(cohort) - start) / span).clip(0, 1).set_axis(["score", *names[1:]], axis=1)
        return scaled.assign(subject=cohort.owner, time=_ages(cohort))

    def targets(history: Cohort, horizon: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"subject": np.arange(len(history)), "time": _ages(history)[history.last] + horizon})

    asked = [(visits(history), targets(history, horizon)) for history, horizon in questions]
    return [start[score] + span[score] * answer for answer in _ask(python, "leaspy", visits(training), asked)]


def _ages(cohort: Cohort) -> np.ndarray:
    """The age at each visit or, if the cohort has no covariate of that name, the years from baseline."""
    age = cohort.covariates.filter(regex="(?i)^age$").to_numpy(float).sum(axis=1)
    return age[cohort.first][cohort.owner] + cohort.time


def _ask(python: str, peer: str, training: pd.DataFrame, asked: list[tuple]) -> list[np.ndarray]:
    """Run a peer's script in a process of its own, since Leaspy cannot share our version of NumPy."""
    script = Path(__file__).with_name(f"run_{peer}.py")
    version = _output([python, "-c", f"from importlib.metadata import version; print(version({peer!r}))"])
    tables = {"training": training.to_csv(index=False)}
    tables["asked"] = [[table.to_csv(index=False) for table in pair] for pair in asked]
    answers = _remembered([python, "-P", script], json.dumps(tables), script.read_text("utf-8"), version)
    return [np.array(answer) for answer in json.loads(answers.splitlines()[-1])]


def _output(command: list, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


@memory.cache(ignore=["command"])
def _remembered(command: list, given: str, source: str, version: str) -> str:
    """What the command prints. Its `source` and `version` only serve to tell one stored answer from another."""
    return _output(command, given)
