"""The plain steps that staging methods are built from: standardising, ranking features, and a vote."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

from galenb import extremes

MOST_FEATURES = 32  # a learned metric has the square of this many entries, and few subjects to learn them from
DIGITS = 12  # figures that agree this far are tied, so that round-off breaks no tie
TIE_BREAK = 1e-6  # the nearest neighbour's extra weight in a vote; each next one has half as much


def standardise() -> Pipeline:
    """A step that fills each gap with the median, and gives each column a mean of 0 and a deviation of 1."""
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())


def correlations(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson's r between each column and the label; 0 for a constant column."""
    spread = Z.std(axis=0) * y.std()
    covariance = (y - y.mean()) @ Z / len(y)
    return covariance / np.where(spread.round(DIGITS) > 0, spread, np.inf)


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
        self.order_ = np.argsort(-np.abs(self.r_).round(DIGITS), kind="stable")
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return validate_data(self, X, reset=False)[:, self.order_[: self.n]]


class Vote(ClassifierMixin, BaseEstimator):
    """A vote among the k nearest training rows, in which a tie goes to the nearer.

    Given several `k`, it takes the one with the best balanced accuracy when each training row is left out in turn.
    """

    def __init__(self, k: int | tuple[int, ...] = 5) -> None:
        self.k = k

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Vote":
        X, y = validate_data(self, X, y)
        self.classes_, self.labels_ = np.unique(y, return_inverse=True)
        choices = np.atleast_1d(self.k)
        self.search_ = NearestNeighbors(n_neighbors=min(choices.max(), len(y) - 1), algorithm="kd_tree").fit(X)
        self.k_ = choices[0]
        if len(choices) > 1:
            others = self.search_.kneighbors(return_distance=False)
            calls = [corrected(self._shares(others[:, :k]), self.labels_) for k in choices]
            accuracies = [balanced_accuracy_score(self.labels_, called) for called in calls]
            self.k_ = choices[np.round(accuracies, DIGITS).argmax()]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        neighbours = self.search_.kneighbors(validate_data(self, X, reset=False), return_distance=False)
        return self._shares(neighbours[:, : self.k_])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _shares(self, neighbours: np.ndarray) -> np.ndarray:
        weights = 1 + TIE_BREAK / 2.0 ** np.arange(neighbours.shape[1])
        votes = np.eye(len(self.classes_))[self.labels_[neighbours]]  # (rows, k, classes)
        return weights @ votes / weights.sum()
