"""Ordered stages with calibrated probabilities, from a table of features."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, check_random_state

from galenb import units
from galenb.intake.stages import places, usual_order
from galenb.metric.base import checked_severity, new_rows, training_rows
from galenb.privacy import rare_columns

CLIP = 3.0  # standard deviations
WAVES = 100
FEWEST_IN_STAGE = 5  # training subjects, for a stage to be named


class Stager(ClassifierMixin, BaseEstimator):
    """A blend of four ridge regressions, each turned into probabilities on its own leave-one-out predictions.

    Two predict a subject's place along `stages`, the clinical order, and two predict each stage apart. One of each
    is linear, and one works on random Fourier features (Rahimi and Recht, 2007), which can bend. Without `stages`
    the order is the usual one of numbers and of names such as NC, MCI and AD, or else that of the sorted labels.

    X may have any scale and may hold NaN. New rows must have the same scale: a batch in which a column is absurdly far
    from training is refused, unless `trust` names that column.

    `predict_proba` is calibrated to the training cohort's mix of stages, `priors_`. `predict` divides by those
    priors first, which maximises the expected balanced accuracy, so it need not name the likeliest stage. It
    never names a stage that was too rare to learn; `learned_` says which of `classes_` it can name.
    """

    def __init__(
        self, stages: Sequence[Any] | None = None, random_state: int | None = 0, trust: Sequence[str] = ()
    ) -> None:
        self.stages = stages
        self.random_state = random_state
        self.trust = trust

    def fit(self, X: Any, y: Any, severity: Any = None) -> "Stager":
        """`severity`, a score such as MMSE with NaN where unknown, refines each training subject's place."""
        given = X, y
        X, labels = training_rows(self, X, y, ensure_all_finite="allow-nan")
        if len(self.classes_) < 2:
            raise ValueError(f"Staging needs more than one class, and y holds only {self.classes_.tolist()}.")
        place = self._place(labels, None if severity is None else checked_severity(severity, *given))
        X, (n, d) = np.where(rare_columns(X), np.nan, X), X.shape
        self.learned_ = self._common_enough(np.bincount(labels))
        self.priors_ = np.bincount(labels) / n
        members = np.eye(len(self.classes_))[labels] - self.priors_
        self.centre_, self.scale_ = _winsorised_moments(X)
        self.sizes_ = np.where(np.isfinite(self.scale_), units.sizes(X), np.nan)  # a constant column is never read
        relevance = (self._standard(X).T @ members / n) ** 2 @ (1 / self.priors_)  # each feature's η²
        relevance = (relevance - (len(self.classes_) - 1 + np.log(d)) / n).clip(0) + 1 / n  # less what luck gives
        self.frequencies_ = check_random_state(self.random_state).normal(size=(d, WAVES))
        self.frequencies_ *= 0.8 * np.sqrt(relevance / relevance.sum())[:, None]

        basis = self._basis(X)
        mean = basis.mean(axis=0)
        self.coef_ = np.zeros((basis.shape[1], 4, len(self.classes_)))
        intercepts: list[np.ndarray] = []
        likelihoods = []
        for part in (slice(d), slice(d, None)):
            for coef, held_out in _ridges(basis[:, part] - mean[part], [place, members]):
                spread = np.sqrt(held_out.var(axis=0).sum() + 1 / n)
                link = LogisticRegression(C=3, solver="newton-cholesky", tol=1e-6).fit(held_out / spread, labels)
                first = (len(self.classes_) - len(link.coef_), 0)  # with two classes, the first one's logit is 0
                self.coef_[part, len(intercepts)] = coef @ np.pad(link.coef_.T, ((0, 0), first)) / spread
                intercepts.append(np.pad(link.intercept_, first))
                likelihoods.append(link.predict_proba(held_out / spread)[np.arange(n), labels])
        self.intercept_ = np.array(intercepts) - np.tensordot(mean, self.coef_, 1)
        self.weights_ = _blend(np.column_stack(likelihoods))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), in the sorted order of `classes_`."""
        X = new_rows(self, X, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"column {j}" for j in range(X.shape[1])])
        units.require_same(self.sizes_, X, names, [self.trust] if isinstance(self.trust, str) else self.trust)
        basis = self._basis(X)
        return self.weights_ @ softmax(np.tensordot(basis, self.coef_, 1) + self.intercept_, axis=2)

    def predict(self, X: Any) -> np.ndarray:
        evidence = self.predict_proba(X) / self.priors_
        return self.classes_[(evidence * self.learned_).argmax(axis=1)]

    def _common_enough(self, counts: np.ndarray) -> np.ndarray:
        """Dividing by a tiny prior turns noise into calls. In a tiny fit no stage is much rarer than another."""
        rare = (counts < FEWEST_IN_STAGE) & (counts.max() >= np.maximum(FEWEST_IN_STAGE, 2 * counts))
        if rare.any():
            warnings.warn(too_rare(self.classes_[rare].tolist()), stacklevel=3)
        return ~rare

    def _place(self, labels: np.ndarray, score: np.ndarray | None) -> np.ndarray:
        """(n, 1): the stage's rank, plus half as much of the severity `score`, whichever way that runs."""
        classes = self.classes_.tolist()
        stages = list(usual_order(classes) or classes) if self.stages is None else list(self.stages)
        if len(set(stages)) < len(stages):
            raise ValueError(f"stages lists a stage twice: {stages}.")
        ranks = places(classes, stages)
        if stray := self.classes_[np.isnan(ranks)].tolist():
            raise ValueError(f"The labels {stray[:10]} are not among the stages {stages}.")
        if np.ptp(ranks) == 0:
            raise ValueError(f"The labels {classes} are all one stage, and staging needs more than one class.")
        place = ranks[labels]
        place = (place - place.mean()) / place.std()
        if score is not None:
            known = ~np.isnan(score)
            if known.any() and np.ptp(score[known]) > 0 and np.ptp(place[known]) > 0:
                score, rank = (score[known] - score[known].mean()) / score[known].std(), place[known]
                place[known] = (rank + 0.5 * (np.sign(score @ rank) * score * rank.std() + rank.mean())) / 1.5
        return (place - place.mean())[:, None]

    def _standard(self, X: np.ndarray) -> np.ndarray:
        return np.nan_to_num((X - self.centre_) / self.scale_).clip(-CLIP, CLIP)

    def _basis(self, X: np.ndarray) -> np.ndarray:
        Z = self._standard(X)
        phases = Z @ self.frequencies_
        return np.hstack([Z, np.cos(phases), np.sin(phases)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def too_rare(stages: list[Any]) -> str:
    """What to tell the user of stages that `predict` will not name."""
    return (
        f"The stage(s) {stages} have fewer than {FEWEST_IN_STAGE} training subjects: too rare to learn, so they are "
        "never predicted. To use those subjects, merge them into a neighbouring stage with `stages`."
    )


def _winsorised_moments(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation once wild values are pulled in. A constant or empty column's scale is ∞."""
    known = ~np.isnan(X)
    counts, X = known.sum(axis=0).clip(1), np.nan_to_num(X)
    for _ in range(4):
        centre = X.sum(axis=0, where=known) / counts
        scale = np.sqrt(((X - centre) ** 2).sum(axis=0, where=known) / counts)
        X = X.clip(centre - CLIP * scale, centre + CLIP * scale)
    return centre, np.where(scale > 1e-12 * abs(centre), scale, np.inf)


def _ridges(B: np.ndarray, targets: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each centred target: ridge coefficients on the centred B, and what they add to the mean, leaving one out.

    The penalty is the one with the highest marginal likelihood.
    """
    n, wide = len(B), B.shape[1] > len(B)
    squares, axes = np.linalg.eigh(B @ B.T if wide else B.T @ B)
    kept = squares > 1e-10 * squares[-1]
    squares, axes = squares[kept], axes[:, kept]
    U = axes if wide else B @ axes / np.sqrt(squares)
    penalties = squares.sum() / n * np.logspace(-2.5, 2.5, 21)[:, None]
    shrink = squares / (squares + penalties)
    for T in targets:
        P = U.T @ T
        unexplained = np.sum(T**2, axis=0) - shrink @ P**2
        best = shrink[np.argmin((n - 1) * np.log(unexplained).mean(axis=1) - np.log1p(-shrink).sum(axis=1))]
        held_out = T - (T - U * best @ P) / (1 - 1 / n - U**2 @ best)[:, None]
        yield B.T @ (U * (best / squares) @ P), held_out + T / (n - 1)  # the others' mean would betray a row's label


def _blend(likelihoods: np.ndarray) -> np.ndarray:
    """The mixture weights that best explain the held-out labels, by EM, with two imaginary subjects for each model."""
    weights = np.ones(likelihoods.shape[1])
    for _ in range(100):
        weights = weights * (likelihoods.T @ (1 / (likelihoods @ weights))) + 2
        weights /= weights.sum()
    return weights
