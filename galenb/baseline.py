"""Each subject's baseline as one row of numbers: the x_i that GALE projects, and the control that it must beat."""

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from galenb import extremes, units
from galenb.cohort import Cohort, require_cohort, require_columns, require_markers
from galenb.estimators import CohortTransformer
from galenb.history import moments
from galenb.privacy import rare_columns


class BaselineScaling(CohortTransformer):
    """What Baseline and GALE share: how features are matched by name, limited, standardised and filled."""

    def _learn_scaling(self, cohort: Cohort, standardize: bool) -> None:
        """Learn each feature's limits, mean and scale. Without `standardize`, only gaps will be changed."""
        values = cohort.features.to_numpy(float)
        baselines = _baselines(cohort, values)
        self.feature_names_in_ = np.array(cohort.features.columns, object)
        self.n_features_in_ = values.shape[1]
        self.n_subjects_ = len(cohort)
        self.sizes_ = units.sizes(baselines)

        # The mean of a feature that very few subjects have would give their values away, so nothing is learned of it.
        ignored = rare_columns(baselines)
        self.limits_ = np.where(standardize & ~ignored, extremes.limits(values), extremes.NO_LIMITS)
        low, high = self.limits_
        mean, deviation = moments(np.where(ignored, np.nan, baselines.clip(low, high)))
        varies = np.isfinite(deviation)

        self.fill_ = mean
        self.mean_ = mean * standardize
        self.scale_ = np.where(standardize & varies, deviation, 1.0)
        self.scale_[ignored] = np.inf  # so that the feature is 0 for everyone

    def _read(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the features that were learned, matched by name: (n, d) baselines, and (visits, d) visits."""
        visits = require_columns(require_cohort(cohort).features, self.feature_names_in_.tolist())
        return _baselines(cohort, visits), visits

    def _require_same_units(self, cohort: Cohort, baselines: np.ndarray) -> None:
        """Refuse a batch whose baselines, as read, are far larger or smaller than those in training."""
        units.require_same(self.sizes_, baselines, self.feature_names_in_.tolist(), cohort.about.trust)

    def _scale(self, values: np.ndarray) -> np.ndarray:
        """Limit and standardise `values` in place, to spare a copy of the cohort. Gaps stay gaps."""
        low, high = self.limits_
        values.clip(low, high, out=values)
        values -= self.mean_
        values /= self.scale_
        return values

    def _fill(self, scaled: np.ndarray) -> np.ndarray:
        """Scaled baselines, with the training mean in each gap."""
        return np.where(np.isnan(scaled), (self.fill_ - self.mean_) / self.scale_, scaled)


class Baseline(OneToOneFeatureMixin, BaselineScaling):
    """Each subject's baseline features, filled and standardised exactly as `GALE` does before it projects them.

    This is the GALE paper's "original representation". It also turns a Cohort into the matrix that any other
    scikit-learn step expects, as in ``make_pipeline(Baseline(), PCA(10))``.

    A gap at baseline takes the subject's earliest later value, or else the training mean. A feature with a few
    extreme values is held within limits, as `galenb.extremes` explains.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        What is subtracted from each feature: its mean over the training baselines.
    scale_ : ndarray of shape (n_features,)
        What each feature is then divided by: its standard deviation over the training baselines. It is 1 for a
        constant feature. It is infinite for one that fewer than five subjects have, which is then 0 for everyone.
    fill_ : ndarray of shape (n_features,)
        The value, in the feature's own units, for a subject who has it at no visit.
    limits_ : ndarray of shape (2, n_features)
        The lowest and highest value allowed. Most are infinite.
    sizes_ : ndarray of shape (2, n_features)
        The mean and deviation of log10 of each feature's magnitude, by which data in other units are noticed.
    feature_names_in_ : ndarray of shape (n_features,)
        The features, in the order of the output's columns.
    n_features_in_ : int
        The number of features in training.
    n_subjects_ : int
        The number of subjects in training.

    References
    ----------
    Lu, Elbeleidy, Baker and Wang, "Learning Multi-Modal Biomarker Representations via Globally Aligned Longitudinal
    Enrichments", AAAI 2020.

    Examples
    --------
    Subject b has no volume at baseline, and takes the one from a year later.

    >>> import pandas as pd
    >>> from galenb import Baseline, Cohort
    >>> table = pd.DataFrame({"id": ["a", "b", "b"], "years": [0, 0, 1], "volume": [7.0, None, 6.0]})
    >>> cohort = Cohort.from_frame(table, subject="id", time="years", modalities={"MRI": ["volume"]})
    >>> Baseline().fit_transform(cohort).tolist()
    [[1.0], [-1.0]]
    """

    def fit(self, cohort: Cohort, y: object = None) -> "Baseline":
        """Learn each feature's limits, mean and scale.

        Parameters
        ----------
        cohort : Cohort
            The training subjects.
        y : None
            Ignored. It is here so that a Pipeline can pass it.

        Returns
        -------
        self : Baseline
        """
        self._learn_scaling(require_markers(cohort, "Baseline"), standardize=True)
        return self

    def transform(self, cohort: Cohort) -> np.ndarray:
        """Each subject's baseline, filled and standardised.

        Parameters
        ----------
        cohort : Cohort
            Any subjects. Their features are matched to those of training by name, and must be in the same units.

        Returns
        -------
        X : ndarray of shape (n_subjects, n_features)
            Row i belongs to ``cohort.subjects[i]``.
        """
        check_is_fitted(self)
        baselines, _ = self._read(cohort)
        self._require_same_units(cohort, baselines)
        return self._fill(self._scale(baselines))


def _baselines(cohort: Cohort, visits: np.ndarray) -> np.ndarray:
    """Each subject's first row of `visits`. A gap there takes their earliest later value, if they have one."""
    baselines = visits[cohort.first]
    has_gaps = np.isnan(baselines).any(axis=0)
    if has_gaps.any():
        baselines[:, has_gaps] = cohort.earliest(visits[:, has_gaps])
    return baselines
