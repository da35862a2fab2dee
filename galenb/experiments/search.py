"""The GALE paper's search over r and the three γ's, scored by ridge regression."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.experiments import regressors, tasks
from galenb.experiments.enrichment import Prediction, adjusted, represent, rmse
from galenb.experiments.protocols import LEAK_FREE, PAPER, PROTOCOLS
from galenb.gale.estimator import GALE
from galenb.gale.path import path

PAPER_RANKS = tuple(range(40, 201, 20))
PAPER_GAMMAS = tuple(10.0**power for power in range(-5, 6))
SETTING = ["r", "γ1", "γ2", "γ3"]


def search(task: Prediction, ranks: Sequence[int], gammas: Sequence[float]) -> pd.DataFrame:
    """Relative RMSE over all scores, for every setting, protocol and fold.

    "inner" is the leave-one-out error within the training fold, and "test" is the error on the test fold. The unit of
    work, of storage and of retry is a chain: every (γ1, γ2), in a fixed order, for one r, one γ3 and one training set.
    """
    tests, Y, gammas = np.array(task.tests()), task.Y.to_numpy(), tuple(sorted(map(float, gammas)))
    splits = [(PAPER, np.arange(len(tests)))] + [(LEAK_FREE, np.array([fold])) for fold in range(len(tests))]
    chains = list(product(splits, sorted({task.rank(r) for r in ranks}, reverse=True), gammas))
    work = [(task.seen[p], task.learners(p)[f[0]], tests[f], Y, r, gammas, g3) for (p, f), r, g3 in chains]
    rows = [
        (protocol, fold, r, g1, g2, g3, *errors)
        for ((protocol, folds), r, g3), chain in zip(chains, tasks.run(_chain, work, "search"), strict=True)
        for (g1, g2), by_fold in zip(product(gammas, gammas), chain, strict=True)
        for fold, errors in zip(folds, by_fold, strict=True)
    ]
    return pd.DataFrame(rows, columns=["protocol", "fold", *SETTING, "inner", "test"])


def _chain(
    cohort: Cohort, learners: np.ndarray, tests: np.ndarray, Y: np.ndarray, r: int, gammas: tuple, gamma3: float
) -> list[list[tuple[float, float]]]:
    cohort, scored, errors = adjusted(cohort, learners), {}, []
    for vectors in path(GALE(r), cohort[learners], cohort, [(*pair, gamma3) for pair in product(gammas, gammas)]):
        if id(vectors) not in scored:  # the path gives the same array again for a setting with the same answer
            scored[id(vectors)] = [_score(vectors, Y, test) for test in tests]
        errors.append(scored[id(vectors)])
    return errors


def _score(vectors: np.ndarray, Y: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """The inner and the test error, as percentages of each score's spread in the training fold."""
    X = regressors.rescaled(vectors, ~test)
    Y = (Y - np.nanmean(Y[~test], axis=0)) / (np.nanstd(Y[~test], axis=0) + 1e-12)
    inner, guess = np.empty(Y.shape[1]), np.empty_like(Y[test])
    patterns, pattern = np.unique(~np.isnan(Y.T) & ~test, axis=0, return_inverse=True)
    for k, known in enumerate(patterns):  # scores with the same gaps share one decomposition
        model = regressors.ridge(X[known], Y[known][:, pattern == k])
        inner[pattern == k], guess[:, pattern == k] = -model.best_score_, model.predict(X[test]).reshape(test.sum(), -1)
    return 100 * np.sqrt(inner).mean(), 100 * rmse(pd.DataFrame(Y[test]), guess).mean()


def choices(task: Prediction, found: pd.DataFrame, r: int = 60) -> pd.DataFrame:
    """Each fold's test error with the setting that its protocol picks, refitted cold, and with GALE's defaults.

    The paper's protocol picks one setting by its test error. The leak-free one picks in each fold by the inner error.
    """
    default = (task.rank(r), *(GALE().get_params()[f"gamma{k}"] for k in (1, 2, 3)))
    flattering = found[found.protocol == PAPER].groupby(SETTING).test.mean().idxmin()
    honest = found[found.protocol == LEAK_FREE].set_index(SETTING).groupby("fold").inner.idxmin()
    tests, rows = task.tests(), []
    for protocol, fold in product(PROTOCOLS, range(len(tests))):
        picked = flattering if protocol == PAPER else honest[fold]
        for name, method, setting in (
            ("searched", "GALE", picked),
            ("defaults", "GALE", default),
            ("", "PCA", default),
        ):
            rows.append(
                (protocol, fold, f"{method} {name}".strip(), method, int(setting[0]), tuple(map(float, setting[1:])))
            )
    fits = tasks.run(represent, [(task.seen[p], task.learners(p)[f], *how) for p, f, _, *how in rows], "refits")
    errors = [_score(vectors, task.Y.to_numpy(), tests[row[1]])[1] for row, vectors in zip(rows, fits, strict=True)]
    return pd.DataFrame([row[:3] for row in rows], columns=["protocol", "fold", "method"]).assign(
        **{"relative RMSE": errors}
    )
