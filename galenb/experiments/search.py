"""A search over GALE's r and its three γ's, scored by ridge regression."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from galenb.experiments import jobs
from galenb.experiments.tuning import ridge_fit
from galenb.experiments.vectors import Prediction, adjusted, represent, rmse
from galenb.gale.estimator import GALE
from galenb.gale.path import path
from galenb.history import moments
from galenb.home import DATA

PAPER_RANKS = tuple(range(40, 201, 20))
PAPER_GAMMAS = tuple(10.0**power for power in range(-5, 6))
SETTING = ["r", "γ1", "γ2", "γ3"]
RECORD = DATA / "search"


def search(
    task: Prediction, model: GALE, ranks: Sequence[int], gammas: Sequence[float], cache: str = ""
) -> pd.DataFrame:
    """The `ridge_errors` of `model`, "inner" and "test", for each fold and each setting of r and the γ's.

    The unit of work, of storage and of retry is a path: every setting of the γ's, for one r and one training set.
    """
    settings = list(product(sorted(map(float, gammas)), repeat=3))
    ranks = sorted({task.rank(r) for r in ranks}, reverse=True)  # the slowest first, so that no core is left waiting
    paths = []
    for r, (learners, folds) in product(ranks, task.training_sets()):
        paths.append((task, clone(model).set_params(n_components=r), learners, folds, settings))
    return pd.concat(jobs.run(_errors_along_path, paths, "search", cache), ignore_index=True)


def _errors_along_path(
    task: Prediction, model: GALE, learners: np.ndarray, folds: list[int], settings: list
) -> pd.DataFrame:
    cohort = adjusted(task.cohort, learners)
    rows, errors = [], {}
    for setting, vectors in zip(settings, path(model, cohort[learners], cohort, settings), strict=True):
        for fold in folds:
            answer = id(vectors), fold  # the path gives the same array again for a setting with the same answer
            if answer not in errors:
                errors[answer] = ridge_errors(vectors, task.Y.to_numpy(), task.tests[fold])
            rows.append((fold, model.n_components, *setting, *errors[answer]))
    return pd.DataFrame(rows, columns=["fold", *SETTING, "inner", "test"])


def rival_errors(task: Prediction, rivals: Mapping[str, Any], cache: str = "") -> pd.DataFrame:
    """The "test" error of `ridge_errors` for other representations, with a column for each and a row for each fold."""
    Y = task.Y.to_numpy()
    fits = list(product(rivals, task.training_sets()))
    work = [(rivals[name], task, learners) for name, (learners, _) in fits]
    errors = pd.DataFrame(np.nan, pd.RangeIndex(len(task.tests), name="fold"), list(rivals))
    for (name, (_, folds)), found in zip(fits, jobs.run(represent, work, "rivals", cache), strict=True):
        errors.loc[folds, name] = [ridge_errors(found.vectors, Y, task.tests[fold])[1] for fold in folds]
    return errors


def best_errors(found: pd.DataFrame) -> pd.DataFrame:
    """From the table of `search`, each fold's test error for two ways to choose a setting.

    "Nested" lets each fold choose by its own training subjects. "In hindsight" takes the one setting that did best on
    the test folds, which flatters it.
    """
    nested = found.loc[found.groupby("fold").inner.idxmin()].set_index("fold").test
    by_fold = found.pivot_table("test", SETTING, "fold")
    in_hindsight = by_fold.loc[by_fold.mean(axis=1).idxmin()]
    return pd.DataFrame({"search, nested": nested, "search, in hindsight": in_hindsight})


def recorded() -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """The tables of `search` and of `rival_errors` for each simulated study of `python -m benchmarks.whole_search`."""
    found = pd.read_csv(RECORD / "settings.csv.xz", index_col="study")
    rivals = pd.read_csv(RECORD / "rivals.csv", index_col=["study", "fold"])
    return {name: (found.loc[name].reset_index(drop=True), rivals.xs(name)) for name in found.index.unique()}


def ridge_errors(vectors: np.ndarray, Y: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """Ridge's leave-one-out RMSE within the training fold, and its RMSE on the `test` rows.

    Both are means over the scores, as percentages of each score's spread in the training fold.
    """
    inner, slopes, intercepts = ridge_fit(vectors[~test], Y[~test])
    guess = vectors[test] @ slopes + intercepts
    _, spread = moments(Y[~test])
    return inner, 100 * (rmse(pd.DataFrame(Y[test]), guess) / spread).mean()
