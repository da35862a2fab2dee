"""The staging methods as the experiments run them, on arrays. Labels are ranks: 0 is the healthiest stage."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors, NeighborhoodComponentsAnalysis
from sklearn.preprocessing import StandardScaler

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments.protocols import assign_folds
from galenb.metric.diml import DIML
from galenb.metric.lmnn import LMNN
from galenb.metric.rca import RCA
from galenb.trajectory.stager import Stager

FEWEST = 5  # a stage with fewer subjects is left out
MOST = 32  # the neighbour methods see at most this many features, the highest ranked


def stage_ranks(cohort: Cohort) -> np.ndarray:
    """Each visit's position in the cohort's stages, or -1 with no diagnosis."""
    if not cohort.about.stages:
        raise NotApplicable("Staging needs diagnoses and their order, from healthy to worst (`stages`).")
    return pd.Index(cohort.about.stages, dtype=object).get_indexer(pd.Index(cohort.diagnosis, dtype=object))


def severity_of(cohort: Cohort) -> np.ndarray:
    """MMSE at each visit; failing that the first score, or NaN."""
    names = [name for name in cohort.scores if "mmse" in name.lower()] or list(cohort.scores)
    return cohort.score(names[0]) if names else np.full(len(cohort.owner), np.nan)


def common_stages(ranks: np.ndarray) -> np.ndarray:
    """The ranks that enough subjects have."""
    common = np.flatnonzero(np.bincount(ranks[ranks >= 0]) >= FEWEST)
    if len(common) < 2:
        raise NotApplicable(f"The comparison needs two groups of at least {FEWEST} subjects each.")
    return common


def held_out_masks(y: np.ndarray, seed: int) -> np.ndarray:
    """(folds, n): ten test folds, or fewer so that each holds every class."""
    n_folds = min(10, np.bincount(y).min())
    return assign_folds(len(y), n_folds, seed, y) == np.arange(n_folds)[:, None]


def standardised(X: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """X with gaps filled by the median, at mean 0 and deviation 1, all as learned from the rows `seen`."""
    filled = SimpleImputer(strategy="median", keep_empty_features=True).fit(X[seen]).transform(X)
    return StandardScaler().fit(filled[seen]).transform(filled)


def correlations(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson's r between each column and the label; 0 for a constant column."""
    spread = Z.std(axis=0) * y.std()
    return (y - y.mean()) @ Z / len(y) / np.where(spread > 1e-12, spread, np.inf)


def best_first(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.argsort(-abs(correlations(Z, y)).round(12), kind="stable")


def balanced_accuracy(called: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean(np.bincount(y, called == y) / np.bincount(y)))


def corrected(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The correction for class sizes that every method gets: divide by each class's share of the training labels."""
    return (probabilities / np.bincount(y)).argmax(axis=1)


def probabilities(
    method: str, train: np.ndarray, y: np.ndarray, severity: np.ndarray, test: np.ndarray, ks: tuple = (5,), **diml: Any
) -> np.ndarray:
    """Fit one method and give each test row's class probabilities. A vote chooses its k among `ks`."""
    if method == "chance" or not np.nan_to_num(np.fmax.reduce(train) - np.fmin.reduce(train)).any():
        return np.tile(np.bincount(y) / len(y), (len(test), 1))
    if method == "Stager":
        return Stager(trust="*").fit(train, y, severity).predict_proba(test)  # folds of one table share its units
    classifiers = {
        "shrinkage LDA": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
        "logistic regression": GridSearchCV(
            LogisticRegression(max_iter=1000), {"C": [0.01, 0.1, 1]}, scoring="neg_log_loss", cv=3
        ),
        "forest": RandomForestClassifier(100, min_samples_leaf=3, random_state=0),
    }
    if method in classifiers:
        return classifiers[method].fit(train, y).predict_proba(test)
    if method != "kNN":
        learner = _learn_metric(method, train, y, severity, diml)
        train, test = learner.transform(train), learner.transform(test)
    return _vote(train, y, test, ks)


def principal_components(Z: np.ndarray, seen: np.ndarray, n: int | None) -> np.ndarray:
    """The first `n` components, or with None those that hold 90% of the variance."""
    return PCA(min(n, *Z[seen].shape) if n else 0.9, svd_solver="full").fit(Z[seen]).transform(Z)


def _learn_metric(method: str, X: np.ndarray, y: np.ndarray, severity: np.ndarray, diml: dict) -> Any:
    try:
        if method == "DIML":
            values = pd.Series(severity).groupby(y).nunique()
            return DIML(**diml).fit(X, y, severity if values.min() > 0 and values.max() > 1 else None)
        nca = NeighborhoodComponentsAnalysis(max_iter=30, random_state=0)
        return {"RCA": RCA(), "LMNN": LMNN(), "NCA": nca}[method].fit(X, y)
    except ValueError as error:
        raise NotApplicable(f"{method} cannot be fitted to these features. {error}") from error


def _vote(train: np.ndarray, y: np.ndarray, test: np.ndarray, ks: tuple[int, ...]) -> np.ndarray:
    """Each class's share of the k nearest, for the k with the best leave-one-out balanced accuracy in training."""
    search = NearestNeighbors(n_neighbors=min(max(ks), len(y) - 1), algorithm="kd_tree").fit(train)

    def shares(neighbours: np.ndarray, k: int) -> np.ndarray:
        weights = 1 + 1e-6 / 2.0 ** np.arange(neighbours[:, :k].shape[1])  # a tie goes to the nearer
        return weights @ np.eye(y.max() + 1)[y[neighbours[:, :k]]] / weights.sum()

    k = ks[0]
    if len(ks) > 1:
        own = search.kneighbors(return_distance=False)
        k = max(ks, key=lambda k: round(balanced_accuracy(corrected(shares(own, k), y), y), 12))
    return shares(search.kneighbors(test, return_distance=False), k)
