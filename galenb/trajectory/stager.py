"""Ordered stages with calibrated probabilities, from a table of features."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, check_random_state

from galenb import extremes, units
from galenb.history import moments
from galenb.intake.stages import places, usual_order
from galenb.metric.base import checked_severity, new_rows, training_rows
from galenb.metric.selection import SMALLEST_STAGE
from galenb.privacy import rare_columns
from galenb.trajectory.inputs import side_by_side
from galenb.trajectory.steps import steps

# The settings from here to IMAGINARY_SUBJECTS were chosen by trial. None is tuned to a user's cohort.
CLIP = 3.0  # standard deviations at which a feature is capped
WINSORISING_ROUNDS = 3  # of pulling wild values in to that cap, before the final mean and deviation
WAVES = 100  # random directions, each of which gives a cosine and a sine
FREQUENCY = 0.8  # of a typical wave, in radians for each standard deviation: low, so that the fit bends gently
SEVERITY_WEIGHT = 0.5  # in a subject's place, beside a weight of 1 for their stage
PENALTIES = np.logspace(-2.5, 2.5, 21)  # the ridge penalties to try, as multiples of a row's mean squared length
CALIBRATION_C = 3  # scikit-learn's C, the inverse of the penalty, in the logistic models
BLENDING_STEPS = 100
IMAGINARY_SUBJECTS = 2  # added to each regression's share, so that none drops out of the blend by luck

CALIBRATION_TOL = 1e-6  # tight enough that the probabilities do not depend on where the solver stopped
NULL_DIRECTION = 1e-10  # an eigenvalue below this share of the largest is round-off


class Stager(ClassifierMixin, BaseEstimator):
    """Classify subjects into ordered stages, with calibrated probabilities. It needs no tuning, scaling or imputing.

    Stages have an order, and a regression on each subject's place along it can learn from few subjects. But a stage may
    also have a mark of its own, which only a regression for each stage can find. Each is fitted in three ways: on
    the features as they are; on waves across several features at once, which are random Fourier features (Rahimi and
    Recht, 2007); and on soft steps in each feature, which let its effect set in or level off. That makes six ridge
    regressions.

    A regression's output is no probability, and it looks better on its training rows than it is. So a logistic model
    turns it into probabilities, and learns to do so from predictions that left each row out. The six sets of
    probabilities are then averaged, with more weight for those that explain the labels better.

    Parameters
    ----------
    stages : sequence or None, default=None
        The labels from healthy to worst. None takes the usual order of numbers and of names such as NC, MCI and AD, or
        else that of the sorted labels.
    random_state : int or None, default=0
        The seed of the Fourier features.
    trust : sequence of str, default=()
        Columns that need no check of their units. A batch in which any other column is absurdly far from its size in
        training is refused.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted as scikit-learn sorts them. That need not be the clinical order.
    priors_ : ndarray of shape (n_classes,)
        Each class's share of the training rows.
    learned_ : ndarray of bool of shape (n_classes,)
        Which classes `predict` can name. It is False for one that was too rare to learn.
    centre_ : ndarray of shape (n_features,)
        Each feature's mean, once wild values are pulled in.
    scale_ : ndarray of shape (n_features,)
        Its standard deviation, or infinity if it never varies.
    frequencies_ : ndarray of shape (n_features, 100)
        The random directions of the Fourier features.
    coef_ : ndarray of shape (4 * n_features + 200, 6, n_classes)
        For each model, the weights of the standardised features, the waves and the steps in each class's logit.
    intercept_ : ndarray of shape (6, n_classes)
        The constants in those logits.
    weights_ : ndarray of shape (6,)
        The models' shares: for the features, the waves and the steps in turn, on the place and then on each stage.
    sizes_ : ndarray of shape (2, n_features)
        Each feature's order of magnitude, by which other units are refused.
    n_features_in_ : int
        The number of columns in training.
    n_subjects_ : int
        The number of rows in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if X was a DataFrame. A new table's columns are matched to them.

    Examples
    --------
    >>> import galenb
    >>> from galenb.metric.features import staging_features
    >>> cohort = galenb.load("oasis2")
    >>> X, y = staging_features(cohort), cohort.diagnosis[cohort.last]
    >>> stager = galenb.Stager(stages=cohort.about.stages).fit(X[:120], y[:120])
    >>> stager.classes_.tolist()
    ['CDR 0', 'CDR 0.5', 'CDR 1+']
    >>> stager.predict_proba(X[120:]).shape
    (30, 3)
    """

    def __init__(
        self, stages: Sequence[Any] | None = None, random_state: int | None = 0, trust: Sequence[str] = ()
    ) -> None:
        self.stages = stages
        self.random_state = random_state
        self.trust = trust

    def fit(self, X: Any, y: Any, severity: Any = None) -> "Stager":
        """Fit the six regressions, calibrate each, and blend them.

        Parameters
        ----------
        X : array-like of shape (n_subjects, n_features)
            One row for each subject, in any units, with NaN at gaps.
        y : array-like of shape (n_subjects,)
            Each subject's stage, with no gaps.
        severity : array-like of shape (n_subjects,) or None, default=None
            A score such as MMSE, with NaN where it is unknown. It may rise or fall with the disease. It refines each
            training subject's place within their stage, and is not needed to predict.

        Returns
        -------
        self : Stager
            The fitted classifier.
        """
        rows, labels = training_rows(self, X, y, ensure_all_finite="allow-nan")
        if len(self.classes_) < 2:
            raise ValueError(f"Staging needs more than one class, and y holds only {self.classes_.tolist()}.")
        if severity is not None:
            severity = checked_severity(severity, X, y)
        place = self._place(labels, severity)
        counts = np.bincount(labels)
        self.learned_ = self._common_enough(counts)
        self.priors_ = counts / len(labels)
        members = np.eye(len(self.classes_))[labels] - self.priors_  # a centred indicator for each stage

        rows = np.where(rare_columns(rows), np.nan, rows)
        self.centre_, self.scale_ = _winsorised_moments(rows)
        self.sizes_ = np.where(np.isfinite(self.scale_), units.sizes(rows), np.nan)  # a constant column is never read
        self.frequencies_ = self._draw_frequencies(self._standard(rows), members)
        self._fit_models(self._bases(rows), labels, targets=[place, members])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each stage's probability, calibrated to the training cohort's mix of stages, `priors_`.

        Parameters
        ----------
        X : array-like of shape (n_subjects, n_features)
            Rows in the units of training, with NaN at gaps. A DataFrame's columns are matched by name.

        Returns
        -------
        probabilities : ndarray of shape (n_subjects, n_classes)
            The columns follow `classes_`, and each row sums to 1.
        """
        X = new_rows(self, X, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"column {j}" for j in range(X.shape[1])])
        trusted = [self.trust] if isinstance(self.trust, str) else self.trust
        units.require_same(self.sizes_, X, names, trusted)
        logits = np.tensordot(np.hstack(self._bases(X)), self.coef_, 1) + self.intercept_  # (subjects, models, classes)
        return self.weights_ @ softmax(logits, axis=2)

    def predict(self, X: Any) -> np.ndarray:
        """Name each subject's stage, so as to maximise the expected balanced accuracy.

        The likeliest stage would seldom be a rare one. So each probability is divided by the stage's share in training,
        and the stage that gains most from the evidence is named. One that was too rare to learn is never named.

        Parameters
        ----------
        X : array-like of shape (n_subjects, n_features)
            As for `predict_proba`.

        Returns
        -------
        stages : ndarray of shape (n_subjects,)
            Labels from `classes_`.
        """
        evidence = self.predict_proba(X) / self.priors_
        return self.classes_[(evidence * self.learned_).argmax(axis=1)]

    def _common_enough(self, counts: np.ndarray) -> np.ndarray:
        """Which stages `predict` may name. Dividing by a tiny prior would turn noise into calls.

        A stage is left out only beside one that is large enough and at least twice its size, so a tiny fit keeps all.
        """
        largest = counts.max()
        outnumbered = (largest >= SMALLEST_STAGE) & (largest >= 2 * counts)
        rare = (counts < SMALLEST_STAGE) & outnumbered
        if rare.any():
            warnings.warn(too_rare(self.classes_[rare].tolist()), stacklevel=3)
        return ~rare

    def _ranks(self) -> np.ndarray:
        """The position of each of `classes_` in the clinical order."""
        classes = self.classes_.tolist()
        stages = self.stages
        if stages is None:
            stages = usual_order(classes) or classes
        stages = list(stages)
        if len(set(stages)) < len(stages):
            raise ValueError(f"stages lists a stage twice: {stages}.")
        ranks = places(classes, stages)
        stray = self.classes_[np.isnan(ranks)].tolist()
        if stray:
            raise ValueError(f"The labels {stray[:10]} are not among the stages {stages}.")
        if np.ptp(ranks) == 0:
            raise ValueError(f"The labels {classes} are all one stage, and staging needs more than one class.")
        return ranks

    def _place(self, labels: np.ndarray, severity: np.ndarray | None) -> np.ndarray:
        """(subjects, 1): how far along the disease each training subject is, centred."""
        ranks = self._ranks()[labels]
        place = (ranks - ranks.mean()) / ranks.std()
        if severity is not None:
            known = ~np.isnan(severity)
            place[known] = _refined(place[known], severity[known])
        return (place - place.mean())[:, None]

    def _standard(self, X: np.ndarray) -> np.ndarray:
        """X in standard deviations, capped, with each gap at the mean."""
        return np.nan_to_num((X - self.centre_) / self.scale_).clip(-CLIP, CLIP)

    def _bases(self, X: np.ndarray) -> list[np.ndarray]:
        """The standardised features, their waves and their steps. A sum of waves can draw any smooth surface."""
        Z = self._standard(X)
        phases = Z @ self.frequencies_
        return [Z, np.hstack([np.cos(phases), np.sin(phases)]), steps(Z)]

    def _draw_frequencies(self, Z: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(features, WAVES): random directions that lean towards the features in which the stages differ.

        If all features counted alike, a few telling ones would be lost among many that are noise.
        """
        n_subjects, n_features = Z.shape
        covariance = Z.T @ members / n_subjects
        explained = covariance**2 @ (1 / self.priors_)  # the share of each feature's variance between stages, η²
        # A useless feature explains about (classes - 1) / n, and the luckiest of many explains more.
        by_luck = (len(self.classes_) - 1 + np.log(n_features)) / n_subjects
        relevance = (explained - by_luck).clip(0) + 1 / n_subjects  # every feature keeps a little

        directions = check_random_state(self.random_state).normal(size=(n_features, WAVES))
        deviations = FREQUENCY * np.sqrt(relevance / relevance.sum())
        return directions * deviations[:, None]

    def _fit_models(self, bases: list[np.ndarray], labels: np.ndarray, targets: list[np.ndarray]) -> None:
        """Regress each target on each basis. Sets `coef_`, `intercept_` and `weights_`."""
        columns, basis_of_column = side_by_side(bases)
        mean = columns.mean(axis=0)
        coefs, intercepts, likelihoods = [], [], []
        for number, basis in enumerate(bases):
            its_own = basis_of_column == number
            for ridge, held_out in _ridges(basis - mean[its_own], targets):
                to_logits, intercept, likelihood = _calibrate(ridge, held_out, labels)
                coef = np.zeros((len(mean), len(self.classes_)))  # the other bases have no part in this model
                coef[its_own] = to_logits
                coefs.append(coef)
                intercepts.append(intercept)
                likelihoods.append(likelihood)
        self.coef_ = np.stack(coefs, axis=1)
        self.intercept_ = np.array(intercepts) - np.tensordot(mean, self.coef_, 1)  # so new rows need no centring
        self.weights_ = _blend(np.column_stack(likelihoods))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def too_rare(stages: list[Any]) -> str:
    """What to tell the user of stages that `predict` will not name."""
    return (
        f"The stage(s) {stages} have fewer than {SMALLEST_STAGE} training subjects: too rare to learn, so they are "
        "never predicted. To use those subjects, merge them into a neighbouring stage with `stages`."
    )


def _refined(place: np.ndarray, severity: np.ndarray) -> np.ndarray:
    """A weighted mean of each subject's place and their severity, once that is on the same scale and runs the same way.

    Two subjects of one stage may be nearly well and nearly in the next stage. A score tells them apart.
    """
    if len(place) == 0 or np.ptp(severity) == 0 or np.ptp(place) == 0:
        return place
    z = (severity - severity.mean()) / severity.std()
    direction = np.sign(z @ place)  # -1 for a score such as MMSE, which falls as the stage rises
    as_place = direction * z * place.std() + place.mean()
    return (place + SEVERITY_WEIGHT * as_place) / (1 + SEVERITY_WEIGHT)


def _winsorised_moments(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation once wild values are pulled in. A constant or empty column's deviation is ∞.

    A wild value inflates the very deviation by which it is judged, so pulling it in takes a few rounds. The wildest
    would take many, and are limited first.
    """
    X = X.clip(*extremes.limits(X))
    centre, scale = moments(X)
    for _ in range(WINSORISING_ROUNDS):
        X = X.clip(centre - CLIP * scale, centre + CLIP * scale)
        centre, scale = moments(X)
    return centre, scale


def _ridges(B: np.ndarray, targets: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each centred target: ridge coefficients on the centred B, and each row's prediction when it is left out.

    Along each principal direction of B, ridge regression is least squares times a factor between 0 and 1 that depends
    on the penalty. So one decomposition serves every penalty and every target, and leaving a row out needs no new fit.
    The penalty is the one with the highest marginal likelihood.
    """
    n = len(B)
    U, squares = _principal_directions(B)
    penalties = squares.sum() / n * PENALTIES[:, None]
    factors = squares / (squares + penalties)  # (penalties, directions)
    complexity = -np.log1p(-factors).sum(axis=1)  # grows as a smaller penalty lets the fit follow anything
    for T in targets:
        along = U.T @ T  # (directions, columns of T)
        unexplained = np.sum(T**2, axis=0) - factors @ along**2
        misfit = (n - 1) * np.log(unexplained).mean(axis=1)
        factor = factors[np.argmin(misfit + complexity)]  # their sum is -2 log(marginal likelihood), but for a constant
        coefficients = B.T @ (U * (factor / squares) @ along)

        # A row's residual, had it been left out, is its residual now over the share of its fit that is not its own.
        residual = T - U * factor @ along
        not_own = 1 - 1 / n - U**2 @ factor
        held_out = T - residual / not_own[:, None]
        # That prediction includes the other rows' mean, -T / (n - 1), which would betray the row's label. Take it off.
        yield coefficients, held_out + T / (n - 1)


def _principal_directions(B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """B's left singular vectors and squared singular values. The smaller of BBᵀ and BᵀB gives them fastest."""
    wide = B.shape[1] > len(B)
    gram = B @ B.T if wide else B.T @ B
    squares, axes = np.linalg.eigh(gram)
    kept = squares > NULL_DIRECTION * squares[-1]
    squares, axes = squares[kept], axes[:, kept]
    if wide:
        return axes, squares
    return B @ axes / np.sqrt(squares), squares


def _calibrate(ridge: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit a logistic model to one regression's held-out predictions.

    Both are linear, so together they are one map from the regression's inputs to each class's logit. Returns that map's
    coefficients and intercept, and the probability that each row's held-out prediction gives to its true label.
    """
    n = len(labels)
    spread = np.sqrt(held_out.var(axis=0).sum() + 1 / n)  # 1 / n stops a useless regression from being magnified
    scaled = held_out / spread
    logistic = LogisticRegression(C=CALIBRATION_C, solver="newton-cholesky", tol=CALIBRATION_TOL).fit(scaled, labels)
    likelihood = logistic.predict_proba(scaled)[np.arange(n), labels]

    slopes, intercept = logistic.coef_.T, logistic.intercept_
    if len(logistic.classes_) == 2:  # scikit-learn then gives only the second class's logit. The first one's is 0.
        slopes = np.insert(slopes, 0, 0, axis=1)
        intercept = np.insert(intercept, 0, 0)
    return ridge @ slopes / spread, intercept, likelihood


def _blend(likelihoods: np.ndarray) -> np.ndarray:
    """The models' weights that best explain the held-out labels, from each (subject, model)'s likelihood.

    This is the EM algorithm. Share each subject among the models, by how well each explains their label. Then weigh
    each model by the subjects that it got, and repeat.
    """
    weights = np.ones(likelihoods.shape[1])
    for _ in range(BLENDING_STEPS):
        blended = likelihoods @ weights
        subjects = weights * (likelihoods.T @ (1 / blended)) + IMAGINARY_SUBJECTS
        weights = subjects / subjects.sum()
    return weights
