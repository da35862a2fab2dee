"""The plain steps that staging methods are built from: standardising, ranking features, and a vote."""

from itertools import product
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import has_fit_parameter, validate_data

from galenb import extremes
from galenb.experiments.folds import deal

MOST_FEATURES = 16  # as in the DIML paper. A metric on more has too many entries to learn from a few hundred subjects.
EXACT_DIGITS = 12  # figures that agree this far are tied, so that round-off breaks no tie
TIE_BREAK = 1e-6  # the nearest neighbour's extra weight in a vote; each next one has half as much


def standardise() -> Pipeline:
    """A step that fills each gap with the median, and gives each column a mean of 0 and a deviation of 1."""
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())


def strongest(n: int = MOST_FEATURES) -> Pipeline:
    """A step that standardises the features, and keeps the `n` that correlate most with the stage."""
    return make_pipeline(standardise(), Strongest(n))


def correlations(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson's r between each column and the label; 0 for a constant column."""
    spread = Z.std(axis=0) * y.std()
    covariance = (y - y.mean()) @ Z / len(y)
    return covariance / np.where(spread.round(EXACT_DIGITS) > 0, spread, np.inf)


def corrected(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class to name once each probability is divided by that class's share of the training `labels`.

    A plain classifier favours the largest class. This correction aims at balanced accuracy instead.
    """
    return (probabilities / np.bincount(labels)).argmax(axis=1)


class LimitExtremes(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Bring a column's few extreme values in, as galenb's own estimators do for themselves."""

    def fit(self, X: np.ndarray, y: object = None) -> "LimitExtremes":
        self.limits_ = extremes.limits(validate_data(self, X, ensure_all_finite="allow-nan"))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return validate_data(self, X, ensure_all_finite="allow-nan", reset=False).clip(*self.limits_)


class Strongest(TransformerMixin, BaseEstimator):
    """Keep the `n` standardised features that correlate most with the label, the strongest first.

    Labels are the stages' positions, from 0 for the healthiest. `r_` has every feature's correlation, and `order_`
    every feature's column, from the strongest down.
    """

    def __init__(self, n: int = MOST_FEATURES) -> None:
        self.n = n

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Strongest":
        self.r_ = correlations(*validate_data(self, X, y))
        self.order_ = np.argsort(-np.abs(self.r_).round(EXACT_DIGITS), kind="stable")
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return validate_data(self, X, reset=False)[:, self.order_[: self.n]]


class Vote(ClassifierMixin, BaseEstimator):
    """A vote among the `k` nearest training rows, in which a tie goes to the nearer."""

    def __init__(self, k: int = 5) -> None:
        self.k = k

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Vote":
        self.X_, y = validate_data(self, X, y)
        self.classes_, self.labels_ = np.unique(y, return_inverse=True)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        neighbours = _nearest(self.X_, validate_data(self, X, reset=False), self.k)
        return _shares(self.labels_[neighbours], len(self.classes_))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class TunedVote(ClassifierMixin, BaseEstimator):
    """A `Vote` under the distance that `metric` learns, or under the plain one. Three inner folds choose its sizes.

    They choose among `k` for the vote and, if the metric has them, among `n_neighbors` for it. The criterion is the
    Brier score of the votes, with every class weighing the same. It is steadier than accuracy among few subjects.
    """

    def __init__(
        self, metric: Any = None, n_neighbors: tuple[int, ...] = (5, 15, 45), k: tuple[int, ...] = (5, 15, 45)
    ) -> None:
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.k = k

    def fit(self, X: np.ndarray, y: np.ndarray, severity: np.ndarray | None = None) -> "TunedVote":
        X, y = validate_data(self, X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        metric = FunctionTransformer() if self.metric is None else self.metric
        metrics = [metric]
        if "n_neighbors" in metric.get_params():
            metrics = [clone(metric).set_params(n_neighbors=n) for n in self.n_neighbors]

        def fitted(metric: Any, rows: np.ndarray) -> Any:
            if severity is not None and has_fit_parameter(metric, "severity"):
                return clone(metric).fit(X[rows], labels[rows], severity=severity[rows])
            return clone(metric).fit(X[rows], labels[rows])

        # Dealing out the rows class by class gives every inner fold its share of each, and of its known severities.
        unknown = np.zeros(len(y)) if severity is None else np.isnan(severity)
        checks = deal(np.lexsort([unknown, labels]))
        losses = np.zeros((len(metrics), len(self.k)))
        for (i, candidate), check in product(enumerate(metrics), checks):
            Z = np.asarray(fitted(candidate, ~check).transform(X))
            voters = labels[~check][_nearest(Z[~check], Z[check], max(self.k))]
            losses[i] += [_balanced_brier(voters[:, :k], labels[check], np.bincount(labels)) for k in self.k]

        best_metric, best_k = np.unravel_index(losses.round(EXACT_DIGITS).argmin(), losses.shape)
        self.metric_ = fitted(metrics[best_metric], np.ones(len(y), bool))
        self.vote_ = Vote(self.k[best_k]).fit(self.metric_.transform(X), y)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.vote_.predict_proba(self.metric_.transform(validate_data(self, X, reset=False)))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _nearest(train: np.ndarray, new: np.ndarray, k: int) -> np.ndarray:
    """(new rows, k): each one's nearest training rows, the nearest first. At least one training row is left out."""
    k = max(1, min(k, len(train) - 1))
    _, neighbours = KDTree(train).query(new, np.arange(1, k + 1))
    return neighbours


def _shares(voters: np.ndarray, n_classes: int) -> np.ndarray:
    """(rows, classes): each class's share of a vote, from the (rows, k) labels of the voters."""
    weights = 1 + TIE_BREAK / 2.0 ** np.arange(voters.shape[1])
    return weights @ np.eye(n_classes)[voters] / weights.sum()


def _balanced_brier(voters: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> float:
    """The squared error of the votes' probabilities, as if classes of these `sizes` were equally large."""
    evidence = _shares(voters, len(sizes)) / sizes
    probabilities = evidence / evidence.sum(axis=1, keepdims=True)
    misses = np.sum((probabilities - np.eye(len(sizes))[labels]) ** 2, axis=1)
    return float(np.sum(misses / sizes[labels]))
