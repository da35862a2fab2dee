"""A search over GALE's r and its three γ's, scored by ridge regression."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone

from galenb.experiments import jobs
from galenb.experiments.tuning import ridge_fit
from galenb.experiments.vectors import Prediction, adjusted, rmse
from galenb.gale.estimator import GALE
from galenb.gale.path import path
from galenb.history import moments

PAPER_RANKS = tuple(range(40, 201, 20))
PAPER_GAMMAS = tuple(10.0**power for power in range(-5, 6))
SETTING = ["r", "γ1", "γ2", "γ3"]


def search(
    task: Prediction, model: GALE, ranks: Sequence[int], gammas: Sequence[float], cache: str = ""
) -> pd.DataFrame:
    """The `ridge_errors` of `model`, "inner" and "test", for each fold and each setting of r and the γ's.

    The unit of work, of storage and of retry is a chain: every (γ1, γ2), in a fixed order, for one r, one γ3 and one
    training set.
    """
    gammas = sorted(map(float, gammas))
    ranks = sorted({task.rank(r) for r in ranks}, reverse=True)  # the slowest first, so that no core is left waiting
    chains = []
    for (learners, folds), r, gamma3 in product(task.training_sets(), ranks, gammas):
        settings = [(gamma1, gamma2, gamma3) for gamma1, gamma2 in product(gammas, gammas)]
        chains.append((task, clone(model).set_params(n_components=r), learners, folds, settings))
    return pd.concat(jobs.run(_chain, chains, "search", cache), ignore_index=True)


def _chain(task: Prediction, model: GALE, learners: np.ndarray, folds: list[int], settings: list) -> pd.DataFrame:
    cohort = adjusted(task.cohort, learners)
    rows, errors = [], {}
    for setting, vectors in zip(settings, path(model, cohort[learners], cohort, settings), strict=True):
        for fold in folds:
            answer = id(vectors), fold  # the path gives the same array again for a setting with the same answer
            if answer not in errors:
                errors[answer] = ridge_errors(vectors, task.Y.to_numpy(), task.tests[fold])
            rows.append((fold, model.n_components, *setting, *errors[answer]))
    return pd.DataFrame(rows, columns=["fold", *SETTING, "inner", "test"])


def ridge_errors(vectors: np.ndarray, Y: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """Ridge's leave-one-out RMSE within the training fold, and its RMSE on the `test` rows.

    Both are means over the scores, as percentages of each score's spread in the training fold.
    """
    inner, slopes, intercepts = ridge_fit(vectors[~test], Y[~test])
    guess = vectors[test] @ slopes + intercepts
    _, spread = moments(Y[~test])
    return inner, 100 * (rmse(pd.DataFrame(Y[test]), guess) / spread).mean()
