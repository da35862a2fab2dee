"""Trajectory: where each marker stands at a subject's latest visit, how fast it is moving, and how sure that is."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from galenb import extremes, units
from galenb.cohort import Cohort, require_cohort, require_columns, require_markers
from galenb.estimators import CohortTransformer, require_count
from galenb.history import carry, moments
from galenb.privacy import rare_columns
from galenb.trajectory import kalman


class Trajectory(CohortTransformer):
    """Summarise each subject's history of markers as one vector of fixed length, using the visits' times.

    A line through a subject's own visits would give each marker a level and a slope, but a poor one where the visits
    are few, close together or noisy. A Kalman filter draws such a line towards the cohort's, as far as the subject's
    own visits leave it in doubt. The vector holds the level and the yearly slope at the latest visit.

    What the filter follows is called a *channel*. In a modality of a few features, each feature is a channel. In a
    wide one, the channels are its leading principal components, and the direction in which the training subjects
    change. Each modality adds the uncertainty of its levels, and the last column is the years followed. A static
    modality has levels alone. Scores, diagnoses and covariates are never read.

    Parameters
    ----------
    n_components : int, default=8
        A modality with more features than this is wide, and is cut to this many principal components.

    Attributes
    ----------
    modalities_ : list of dict
        What was learned of each modality:

        - "name", "columns" and "channels": its name, and those of its features and channels.
        - "limits" (2, n_columns), "mean" and "scale" (n_columns,): how its features are standardised.
        - "wide": whether it is wide. If so, "axes" (n_columns, n_channels) turns features into channels.
        - "dynamics" (7, n_channels): the filter's parameters. A static modality has none.
    sizes_ : ndarray of shape (2, 1 + n_features)
        The order of magnitude of the time between visits and of each feature, by which other units are refused.
    n_subjects_ : int
        The number of training subjects.

    See Also
    --------
    GALE : The paper's summary of a history, which this can stand in for.
    Forecaster : Forecasts a score from these levels and slopes.

    Examples
    --------
    >>> import galenb
    >>> cohort = galenb.load("oasis2")
    >>> vectors = galenb.Trajectory().set_output(transform="pandas").fit_transform(cohort)
    >>> vectors.shape, vectors.index.name
    ((150, 8), 'subject')
    >>> bool(vectors["nWBV slope"].mean() < 0)  # brains shrink with age
    True
    """

    def __init__(self, n_components: int = 8) -> None:
        self.n_components = n_components

    def fit(self, cohort: Cohort, y: object = None) -> "Trajectory":
        """Learn each modality's channels, and how they move from visit to visit.

        Parameters
        ----------
        cohort : Cohort
            The training subjects, with any gaps and any number of visits.
        y : None
            Ignored. It is here so that a Pipeline can pass its target.

        Returns
        -------
        self : Trajectory
            The fitted transformer.

        Raises
        ------
        NotApplicable
            If the cohort has no markers.
        """
        return self.fit_as_part(require_markers(cohort, "Trajectory"))

    def fit_as_part(self, cohort: Cohort) -> "Trajectory":
        """Fit as one part of a model that has other inputs too, and so can do without markers.

        Parameters
        ----------
        cohort : Cohort
            The training subjects. If they have no markers, `at_visits` will give no blocks.

        Returns
        -------
        self : Trajectory
            The fitted transformer.
        """
        require_cohort(cohort)
        require_count("n_components", self.n_components)
        self.modalities_: list[dict[str, Any]] = [self._learn(cohort, name) for name in cohort.modalities]
        self.sizes_: np.ndarray = units.sizes(self._sized(cohort))
        self.n_subjects_ = len(cohort)
        return self

    def transform(self, cohort: Cohort) -> np.ndarray:
        """Give each subject's vector, as of their latest visit.

        Parameters
        ----------
        cohort : Cohort
            Subjects with the features of training, which are matched by name.

        Returns
        -------
        vectors : ndarray of shape (n_subjects, n_features_out)
            Row i belongs to `cohort.subjects[i]`, and there are no gaps. After `set_output(transform="pandas")` it is
            a DataFrame, indexed by subject.
        """
        blocks = list(self.at_visits(cohort).values())
        every_visit = np.column_stack([*blocks, cohort.time])
        return every_visit[cohort.last]

    def at_visits(self, cohort: Cohort) -> dict[tuple[str, str], np.ndarray]:
        """Give what was known at every visit, from that visit and the subject's earlier ones.

        Parameters
        ----------
        cohort : Cohort
            Subjects with the features of training, which are matched by name.

        Returns
        -------
        blocks : dict of (str, str) to ndarray
            The keys are (modality, kind). The kinds "level" and "slope" have the shape (n_visits, n_channels), and
            "uncertainty" has (n_visits, 1). A static modality has "level" alone.
        """
        check_is_fitted(self)
        sized = self._sized(require_cohort(cohort))
        units.require_same(self.sizes_, sized, [units.TIME, *self._columns], cohort.about.trust)
        blocks = {}
        for learned in self.modalities_:
            name = learned["name"]
            values = _channels(cohort, learned)
            if "dynamics" in learned:
                states = kalman.follow(values, cohort.time, learned["dynamics"])
                blocks[name, "level"] = states.level
                blocks[name, "slope"] = states.slope
                blocks[name, "uncertainty"] = np.sqrt(states.variance.mean(axis=1, keepdims=True))
            else:
                blocks[name, "level"] = np.nan_to_num(carry(values, cohort))
        return blocks

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            Ignored. It is here so that a Pipeline can pass the names from its previous step.

        Returns
        -------
        names : ndarray of shape (n_features_out,)
            Names such as "nWBV level", "nWBV slope", "MRI uncertainty" and "years followed".
        """
        check_is_fitted(self)
        names = []
        for learned in self.modalities_:
            names += [f"{channel} level" for channel in learned["channels"]]
            if "dynamics" in learned:
                names += [f"{channel} slope" for channel in learned["channels"]]
                names.append(f"{learned['name']} uncertainty")
        names.append("years followed")
        return np.array(names, dtype=object)

    @property
    def _columns(self) -> list[str]:
        return [name for learned in self.modalities_ for name in learned["columns"]]

    def _sized(self, cohort: Cohort) -> np.ndarray:
        """Each subject's time between visits, and their markers, by which to tell the units."""
        markers = require_columns(cohort.features, self._columns)
        return np.column_stack([cohort.usual_wait(), cohort.earliest(markers)])

    def _learn(self, cohort: Cohort, name: str) -> dict[str, Any]:
        """One modality's entry in `modalities_`."""
        columns = list(cohort.modalities[name])
        static = name in cohort.about.static
        # A static modality repeats itself at every visit, so one visit stands for each subject.
        visits = cohort.last if static else slice(None)

        values = require_columns(cohort.features, columns)
        too_rare = rare_columns(cohort.earliest(values).to_numpy())
        values[:, too_rare] = np.nan
        limits = extremes.limits(values)
        mean, scale = moments(values[visits].clip(limits[0], limits[1]))
        learned: dict[str, Any] = {
            "name": name,
            "columns": columns,
            "channels": columns,
            "limits": limits,
            "mean": mean,
            "scale": scale,
            "wide": len(columns) > self.n_components,
        }

        if learned["wide"]:
            Z = standardised(cohort, learned)
            sample = np.nan_to_num(Z[visits])
            _, _, axes = randomized_svd(sample, self.n_components, random_state=0)
            learned["channels"] = [f"{name} PC{k + 1}" for k in range(len(axes))]
            if not static:
                # Principal components show how subjects differ from each other. They can miss how each one changes.
                course = _course(Z, cohort)
                if course.any():
                    axes = np.vstack([axes, course])
                    learned["channels"].append(f"{name} course")
            _, deviation = moments(sample @ axes.T)
            learned["axes"] = axes.T / deviation  # the filter expects channels with a deviation of 1

        if not static:
            learned["dynamics"] = kalman.estimate(_channels(cohort, learned), cohort.time)
        return learned


def standardised(cohort: Cohort, learned: dict[str, Any]) -> np.ndarray:
    """(visits, columns): a modality in the training subjects' standard deviations.

    A wide modality's channels mix all of its features, so one gap would spoil them all. There, a gap takes the
    subject's latest earlier value, or else the mean. A visit with none of the modality's features stays a gap.
    """
    lowest, highest = learned["limits"]
    values = require_columns(cohort.features, learned["columns"]).clip(lowest, highest)
    Z = (values - learned["mean"]) / learned["scale"]
    if not learned["wide"]:
        return Z
    unmeasured = np.isnan(Z).all(axis=1, keepdims=True)
    filled = np.nan_to_num(carry(Z, cohort))
    return np.where(unmeasured, np.nan, filled)


def _channels(cohort: Cohort, learned: dict[str, Any]) -> np.ndarray:
    """(visits, channels): what the filter follows in one modality."""
    Z = standardised(cohort, learned)
    return Z @ learned["axes"] if learned["wide"] else Z


def _course(Z: np.ndarray, cohort: Cohort) -> np.ndarray:
    """The direction in which the features move with time, within subjects. It is all 0 if no one has a follow-up.

    Each visit is weighted by how late it comes among its subject's visits. A subject's weights sum to 0, so whatever
    stays the same in them cancels out.
    """
    measured = ~np.isnan(Z[:, 0])
    time = pd.Series(cohort.time[measured])
    lateness = time - time.groupby(cohort.owner[measured]).transform("mean")
    return lateness.to_numpy() @ Z[measured]
