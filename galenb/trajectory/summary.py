"""Trajectory: where each marker stands at a subject's latest visit, how fast it is moving, and how sure that is."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from galenb import extremes, units
from galenb.cohort import Cohort, require_cohort, require_columns
from galenb.history import carry, moments
from galenb.privacy import rare_columns
from galenb.trajectory import kalman


class Trajectory(TransformerMixin, BaseEstimator):
    """A time-aware enrichment: a Cohort in, one vector of fixed length per subject out. It reads markers only.

    A modality of at most `n_components` features is followed feature by feature. A wider one is first cut to its
    leading principal components and the direction in which the training subjects change. A Kalman filter then gives
    each such channel's level and yearly slope at the latest visit, drawn towards the cohort's as far as the subject's
    visits are few, close together or noisy. Each modality adds the uncertainty of its levels, and the last column is
    the years followed. A static modality has levels alone.
    """

    def __init__(self, n_components: int = 8) -> None:
        self.n_components = n_components

    def fit(self, cohort: Cohort, y: object = None) -> "Trajectory":
        require_cohort(cohort)
        if not isinstance(self.n_components, Integral) or self.n_components < 1:
            raise ValueError(f"n_components must be a whole number of at least 1, not {self.n_components!r}.")
        self.modalities_: list[dict[str, Any]] = [self._learn(cohort, name) for name in cohort.modalities]
        self.sizes_: np.ndarray = units.sizes(self._sized(cohort))
        self.n_subjects_ = len(cohort)
        return self

    @property
    def _columns(self) -> list[str]:
        return [name for learned in self.modalities_ for name in learned["columns"]]

    def _sized(self, cohort: Cohort) -> np.ndarray:
        """Each subject's time between visits, and their markers, by which to tell the units."""
        return np.column_stack([cohort.usual_wait(), cohort.earliest(require_columns(cohort.features, self._columns))])

    def _learn(self, cohort: Cohort, name: str) -> dict[str, Any]:
        columns, static = list(cohort.modalities[name]), name in cohort.about.static
        values = require_columns(cohort.features, columns)
        values[:, rare_columns(cohort.earliest(values).to_numpy())] = np.nan
        limits = extremes.limits(values)
        mean, scale = moments((values[cohort.last] if static else values).clip(*limits))
        learned: dict[str, Any] = {"name": name, "columns": columns, "channels": columns}
        learned |= {"limits": limits, "mean": mean, "scale": scale}
        learned["wide"] = len(columns) > self.n_components
        if learned["wide"]:
            Z = standardised(cohort, learned)
            sample = np.nan_to_num(Z[cohort.last] if static else Z)
            axes = randomized_svd(sample, self.n_components, random_state=0)[2]
            learned["channels"] = [f"{name} PC{k + 1}" for k in range(len(axes))]
            if not static and (course := _course(Z, cohort)).any():
                axes = np.vstack([axes, course])
                learned["channels"].append(f"{name} course")
            learned["axes"] = axes.T / moments(sample @ axes.T)[1]
        if not static:
            learned["dynamics"] = kalman.estimate(_channels(cohort, learned), cohort.time)
        return learned

    def at_visits(self, cohort: Cohort) -> dict[tuple[str, str], np.ndarray]:
        """What was known at each visit, from it and earlier ones: (modality, kind) -> (visits, channels)."""
        check_is_fitted(self)
        sized = self._sized(require_cohort(cohort))
        units.require_same(self.sizes_, sized, [units.TIME, *self._columns], cohort.about.trust)
        parts = {}
        for learned in self.modalities_:
            name, values = learned["name"], _channels(cohort, learned)
            if "dynamics" in learned:
                states = kalman.follow(values, cohort.time, learned["dynamics"])
                parts[name, "level"], parts[name, "slope"] = states.level, states.slope
                parts[name, "uncertainty"] = np.sqrt(states.variance.mean(axis=1, keepdims=True))
            else:
                parts[name, "level"] = np.nan_to_num(carry(values, cohort))
        return parts

    def transform(self, cohort: Cohort) -> np.ndarray:
        return np.column_stack([*self.at_visits(cohort).values(), cohort.time])[cohort.last]

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        names = []
        for learned in self.modalities_:
            names += [f"{channel} level" for channel in learned["channels"]]
            if "dynamics" in learned:
                names += [f"{channel} slope" for channel in learned["channels"]] + [f"{learned['name']} uncertainty"]
        return np.array([*names, "years followed"], dtype=object)


def standardised(cohort: Cohort, learned: dict[str, Any]) -> np.ndarray:
    """A modality in standard units. In a wide one, a visit's partial gaps are carried forward, or else the mean."""
    values = require_columns(cohort.features, learned["columns"]).clip(*learned["limits"])
    Z = (values - learned["mean"]) / learned["scale"]
    if not learned["wide"]:
        return Z
    return np.where(np.isnan(Z).all(axis=1, keepdims=True), np.nan, np.nan_to_num(carry(Z, cohort)))


def _channels(cohort: Cohort, learned: dict[str, Any]) -> np.ndarray:
    Z = standardised(cohort, learned)
    return Z @ learned["axes"] if learned["wide"] else Z


def _course(Z: np.ndarray, cohort: Cohort) -> np.ndarray:
    """The direction in which the features move with time, within subjects."""
    seen = ~np.isnan(Z[:, 0])
    time = pd.Series(cohort.time[seen])
    return (time - time.groupby(cohort.owner[seen]).transform("mean")).to_numpy() @ Z[seen]
