"""Trajectory: where each marker stands at a subject's latest visit, how fast it is moving, and how sure that is."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from galenb.cohort import Cohort, require_cohort, require_columns
from galenb.trajectory import kalman


class Trajectory(TransformerMixin, BaseEstimator):
    """A time-aware enrichment: a Cohort in, one vector of fixed length per subject out. It reads markers only.

    A modality of at most `n_components` features is followed feature by feature. A wider one is first cut to its
    leading principal components and the direction in which the training subjects change. A Kalman filter then gives
    each such channel's level and yearly slope at the latest visit, drawn towards the cohort's as far as the subject's
    visits are few, close together or noisy. Each modality adds the uncertainty of its levels, and the last column is
    the years followed. A modality that was measured once has levels alone.
    """

    def __init__(self, n_components: int = 8) -> None:
        self.n_components = n_components

    def fit(self, cohort: Cohort, y: object = None) -> "Trajectory":
        require_cohort(cohort)
        if not isinstance(self.n_components, Integral) or self.n_components < 1:
            raise ValueError(f"n_components must be a whole number of at least 1, not {self.n_components!r}.")
        self.modalities_ = [self._learn(cohort, name) for name in cohort.modalities]
        return self

    def _learn(self, cohort: Cohort, name: str) -> dict[str, Any]:
        columns, static = list(cohort.modalities[name]), name in cohort.about.static
        values = require_columns(cohort.features, columns)
        mean, scale = moments(values[cohort.last] if static else values)
        learned = {"name": name, "columns": columns, "channels": columns, "mean": mean, "scale": scale}
        if len(columns) > self.n_components:
            Z = fill((values - mean) / scale, cohort)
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

    def at_visits(self, cohort: Cohort) -> np.ndarray:
        """The vector that each visit would give if it were the subject's latest: (visits, outputs)."""
        check_is_fitted(self)
        parts = []
        for learned in self.modalities_:
            values = _channels(require_cohort(cohort), learned)
            if "dynamics" in learned:
                states = kalman.follow(values, cohort.time, learned["dynamics"])
                parts += [states.level, states.slope, np.sqrt(states.variance.mean(axis=1))]
            else:
                parts.append(np.nan_to_num(carry(values, cohort)))
        return np.column_stack([*parts, cohort.time])

    def transform(self, cohort: Cohort) -> np.ndarray:
        return self.at_visits(cohort)[cohort.last]

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        names = []
        for learned in self.modalities_:
            names += [f"{channel} level" for channel in learned["channels"]]
            if "dynamics" in learned:
                names += [f"{channel} slope" for channel in learned["channels"]] + [f"{learned['name']} uncertainty"]
        return np.array([*names, "years followed"], dtype=object)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, ignoring gaps. A column that tells nothing has an infinite deviation."""
    count = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    mean = np.nansum(values, axis=0) / count
    scale = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / count)
    return mean, np.where(scale > 1e-10 * np.abs(mean), scale, np.inf)


def carry(values: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Each gap filled with the subject's latest earlier value, where there is one."""
    return pd.DataFrame(values).groupby(cohort.owner).ffill().to_numpy(float) if np.isnan(values).any() else values


def fill(Z: np.ndarray, cohort: Cohort) -> np.ndarray:
    """A standardised modality with its gaps carried forward, or else 0. A visit that lacks all of it stays a gap."""
    return np.where(np.isnan(Z).all(axis=1, keepdims=True), np.nan, np.nan_to_num(carry(Z, cohort)))


def _channels(cohort: Cohort, learned: dict[str, Any]) -> np.ndarray:
    Z = (require_columns(cohort.features, learned["columns"]) - learned["mean"]) / learned["scale"]
    return fill(Z, cohort) @ learned["axes"] if "axes" in learned else Z


def _course(Z: np.ndarray, cohort: Cohort) -> np.ndarray:
    """The direction in which the features move with time, within subjects."""
    seen = ~np.isnan(Z[:, 0])
    time = pd.Series(cohort.time[seen])
    return (time - time.groupby(cohort.owner[seen]).transform("mean")).to_numpy() @ Z[seen]
