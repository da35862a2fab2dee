"""The methods that the Forecaster is compared with. All learn and tune inside the training fold."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from galenb.cohort import Cohort
from galenb.experiments.mixed_model import MixedModel
from galenb.experiments.summaries import PAST, Context, Scaled, summary
from galenb.experiments.tuning import GAMMAS, gale_grid
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.summary import Trajectory

PENALTIES = np.logspace(-2, 5, 15)
MARKER_WEIGHTS = (1, 0.3, 0.1, 0.01)  # beside past scores and covariates, which hundreds of markers would drown
MSE_DIGITS = 9  # mean squared errors that agree this far are tied, and the earlier choice stands

RANKS = (4, 16)
FULL_RANKS = (2, 4, 8, 16, 32, 60)
FULL_GAMMAS = tuple(product((0.001, 0.1, 10.0), (0.01, 1.0), (0.001, 0.1, 10.0)))

L2C = ("last", "last age", "rate", "max", "max age", "min", "min age")  # "longitudinal to cross-sectional"
N_TREES = 50
FULL_N_TREES = 300
LEAF_SIZES = (2, 6)
MOST_PER_SPLIT = 100  # columns that a tree tries at one split


def controls(score: str, use_scores: bool = True, full: bool = False, highest_rank: int = 60) -> dict[str, Any]:
    """Make the built-in methods of `compare`.

    Parameters
    ----------
    score : str
        The score to forecast.
    use_scores : bool, default=True
        Whether past scores are inputs. Without them, the methods that need them are left out.
    full : bool, default=False
        Whether to tune GALE and PCA over a wider grid, and to grow more trees.
    highest_rank : int, default=60
        No projection is longer than this.

    Returns
    -------
    methods : dict of str to estimator
        Unfitted, under the names that `compare` takes in `against`.

    Examples
    --------
    >>> controls("MMSE", full=True)["L2C trees"]
    Trees(n_trees=300)
    >>> "carry-forward" in controls("MMSE", use_scores=False)
    False
    """
    ranks = {min(r, highest_rank) for r in (FULL_RANKS if full else RANKS)}
    if highest_rank <= min(RANKS):  # leave a choice of two, even among very few inputs
        ranks.add((highest_rank + 1) // 2)
    grid = gale_grid(sorted(ranks), (*GAMMAS, *FULL_GAMMAS) if full else GAMMAS)
    gales = [Shared(gale) for gale in grid.values()]
    # Unlike `pca_grid`'s Baseline, this summary does not limit extremes again, nor drop a column that few have.
    pcas = [make_pipeline(summary("first"), PCA(r, svd_solver="full")) for r in sorted(ranks)]
    methods = {
        "mean": DummyRegressor(),
        "demographics": TunedRidge(),
        "carry-forward": CarryForward(score),
        "baseline visit": TunedRidge([summary("first")]),
        "PCA": TunedRidge(pcas),
        "GALE": TunedRidge(gales),
        "GALE + baseline scores": TunedRidge(gales, beside=summary("first", past_only=True)),
        "last visit": TunedRidge([summary("last")]),
        "mean and slope": TunedRidge([summary("mean", "slope")]),
        "mixed model": MixedModel(score),
        "L2C trees": Trees(FULL_N_TREES if full else N_TREES),
        "Trajectory": TunedRidge([Scaled(Trajectory().set_output(transform="pandas"))]),
        "Forecaster": Forecaster(score, use_scores),
    }
    if not use_scores:
        del methods["carry-forward"], methods["GALE + baseline scores"]
    return methods


class CarryForward(RegressorMixin, BaseEstimator):
    """The latest known value of the score called `name`, or else the mean of the training targets."""

    def __init__(self, name: str = "MMSE") -> None:
        self.name = name

    def fit(self, history: Cohort, y: np.ndarray) -> "CarryForward":
        self.mean_ = y.mean()
        return self

    def predict(self, history: Cohort) -> np.ndarray:
        return history.scores[self.name].groupby(history.owner).last().fillna(self.mean_).to_numpy()


class TunedRidge(RegressorMixin, BaseEstimator):
    """Ridge regression on the `Context`, the columns of `beside`, and those of the best of the `candidates`.

    These are transformers of Cohorts. Leave-one-out error picks the candidate, the penalty, and the weight of the
    candidate's markers against all other columns. `BestOf` cannot do this, since it judges each candidate alone.
    """

    def __init__(self, candidates: Sequence[Any] = (), beside: Any = None) -> None:
        self.candidates = candidates
        self.beside = beside

    def fit(self, history: Cohort, y: np.ndarray) -> "TunedRidge":
        always = [Scaled(Context())]
        if self.beside is not None:
            always.insert(0, clone(self.beside))
        fixed = np.hstack([step.fit_transform(history) for step in always])

        options: list[tuple] = []  # each one's steps, the weights of their columns, and its fitted ridge
        if not self.candidates:
            options.append((always, 1, RidgeCV(PENALTIES).fit(fixed, y)))
        for candidate in clone(list(self.candidates), safe=False):
            table = pd.DataFrame(candidate.fit_transform(history, y))
            X = np.hstack([table, fixed])
            is_marker = np.concatenate([_are_markers(table, history), np.zeros(fixed.shape[1], bool)])
            for weight in MARKER_WEIGHTS:
                weights = np.where(is_marker, weight, 1)
                options.append(([candidate, *always], weights, RidgeCV(PENALTIES).fit(X * weights, y)))

        errors = [round(-ridge.best_score_, MSE_DIGITS) for _, _, ridge in options]
        self.steps_, self.weights_, self.ridge_ = options[np.argmin(errors)]
        return self

    def predict(self, history: Cohort) -> np.ndarray:
        return self.ridge_.predict(np.hstack([step.transform(history) for step in self.steps_]) * self.weights_)


class Trees(RegressorMixin, BaseEstimator):
    """Extra trees on the L2C summaries. Out-of-bag error picks the size of a leaf, and whether markers help."""

    def __init__(self, n_trees: int = N_TREES) -> None:
        self.n_trees = n_trees

    def fit(self, history: Cohort, y: np.ndarray) -> "Trees":
        self.summary_, self.context_ = summary(*L2C), Scaled(Context())
        table = self.summary_.fit_transform(history)
        X = np.hstack([table, self.context_.fit_transform(history)])
        markers = np.flatnonzero(_are_markers(table, history))
        others = np.setdiff1d(np.arange(X.shape[1]), markers)
        column_sets = [np.concatenate([markers, others])]
        if PAST in history.modalities:
            column_sets.append(others)

        options = []
        for columns, leaf_size in product(column_sets, LEAF_SIZES):
            forest = ExtraTreesRegressor(
                self.n_trees,
                min_samples_leaf=leaf_size,
                max_features=min(MOST_PER_SPLIT, (len(columns) + 1) // 2),
                bootstrap=True,
                oob_score=True,
                random_state=0,
            )
            options.append((columns, forest.fit(X[:, columns], y)))
        self.columns_, self.forest_ = max(options, key=lambda option: option[1].oob_score_)
        return self

    def predict(self, history: Cohort) -> np.ndarray:
        X = np.hstack([self.summary_.transform(history), self.context_.transform(history)])
        return self.forest_.predict(X[:, self.columns_])


def _are_markers(table: pd.DataFrame, history: Cohort) -> np.ndarray:
    """Which columns of a summary are not made from past scores alone."""
    return np.array([not (PAST in history.modalities and str(name).startswith("past ")) for name in table], bool)


class Shared:
    """A slow `transformer` that several controls use in one fold. All get this one object, so it is fitted once."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self.history: Cohort | None = None

    def __sklearn_clone__(self) -> "Shared":
        return self

    def fit_transform(self, history: Cohort, y: object = None) -> np.ndarray:
        if history is not self.history:
            self.history, self.vectors = history, self.transformer.fit_transform(history)
        return self.vectors

    def transform(self, history: Cohort) -> np.ndarray:
        return self.transformer.transform(history)
