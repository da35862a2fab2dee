"""What the GALE paper does to its data before fitting: the inclusion rule and the adjustment for head size."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from galenb import extremes, history, units
from galenb.cohort import Cohort, require_cohort, require_columns, require_markers
from galenb.errors import NotApplicable
from galenb.privacy import rare_columns

FEWEST_CONTROLS = 3  # a line passes exactly through any two points, so a regression needs a third


def include(cohort: Cohort, min_follow_ups: int | None = None) -> tuple[Cohort, pd.DataFrame]:
    """Keep the subjects with a baseline scan, a baseline score, and enough follow-up scans.

    This is the GALE paper's inclusion rule. The paper asks for three follow-ups, from months 6, 12, 24 and 36.
    A visit counts as a scan if it has any feature that is not static.

    Parameters
    ----------
    cohort : Cohort
        The subjects to choose from.
    min_follow_ups : int or None, default=None
        The scans that a subject needs after baseline. 0 turns the whole rule off, and None takes the cohort's own
        setting, `cohort.about.min_follow_ups`.

    Returns
    -------
    included : Cohort
        The subjects who meet the rule.
    counts : DataFrame of shape (n_steps, 2)
        Each `step` of the rule, and the number of `subjects` who remain after it.

    Raises
    ------
    NotApplicable
        If the cohort has no markers, or no subject meets the rule.

    Examples
    --------
    >>> import galenb
    >>> included, counts = galenb.include(galenb.load("oasis2"), min_follow_ups=3)
    >>> counts
                                step  subjects
    0                  in the cohort       150
    1           with a baseline scan       150
    2           and a baseline score       150
    3  and 3 or more follow-up scans        13
    """
    require_markers(cohort, "The GALE paper's selection of subjects")
    least = cohort.about.min_follow_ups if min_follow_ups is None else min_follow_ups
    steps = {"in the cohort": np.ones(len(cohort), bool)}
    if least:
        imaging = cohort.changing or list(cohort.modalities)
        scanned = cohort.only(imaging).features.notna().any(axis=1).to_numpy()
        scored = cohort.scores.notna().any(axis=1).to_numpy()
        n_scans = np.bincount(cohort.owner, scanned)  # the baseline's among them
        steps["with a baseline scan"] = scanned[cohort.first]
        steps["and a baseline score"] = scored[cohort.first]
        steps[f"and {least} or more follow-up scans"] = n_scans > least

    remain = np.logical_and.accumulate(list(steps.values()))  # (steps, subjects)
    counts = pd.DataFrame({"step": list(steps), "subjects": remain.sum(axis=1)})
    included = remain[-1]
    if not included.any():
        raise NotApplicable(f"No subject meets the inclusion rule with min_follow_ups={least}.")
    if included.all():
        return cohort, counts
    return cohort[included], counts


# `auto_wrap_output_keys=None` stops scikit-learn from turning the output, which is a Cohort, into a DataFrame.
class ICVAdjuster(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Remove from each declared volume the part that head size explains. Cohort in, Cohort out.

    A larger head holds a larger hippocampus, whatever its owner's health. So each volume in `cohort.about.volumes` is
    regressed on the baseline intracranial volume (ICV), and moved along that line to what it would be in a head of
    the average size.

    The line is fitted to healthy controls, so that the disease has no part in it. They are the training subjects in
    the first stage at baseline; with fewer than three, everyone serves. A subject with no ICV is left as measured.

    Attributes
    ----------
    volumes_ : list of str
        The features that are adjusted. It is empty if the cohort declares no volumes or has no ICV.
    slopes_ : ndarray of shape (n_volumes,)
        The change in each volume for one unit of ICV.
    mean_icv_ : float
        The controls' mean ICV.
    feature_names_in_ : ndarray of shape (n_features,)
        All the features of the training cohort.
    sizes_ : ndarray of shape (2, 1 + n_volumes)
        The order of magnitude of the ICV and of each volume, by which data in other units are refused.
    n_subjects_ : int
        The number of training subjects.

    Examples
    --------
    In these three subjects, head size explains all of the difference.

    >>> import pandas as pd
    >>> from galenb import Cohort, ICVAdjuster
    >>> table = pd.DataFrame({"id": [1, 2, 3], "years": 0, "hip": [6.5, 7.0, 7.5], "head": [1400, 1500, 1600]})
    >>> cohort = Cohort.from_frame(
    ...     table, subject="id", time="years", modalities={"MRI": ["hip"]}, icv="head", volumes=["hip"]
    ... )
    >>> ICVAdjuster().fit_transform(cohort).features["hip"].round(2).tolist()
    [7.0, 7.0, 7.0]
    """

    def fit(self, cohort: Cohort, y: object = None) -> "ICVAdjuster":
        """Regress each declared volume on ICV, among the controls at baseline.

        Parameters
        ----------
        cohort : Cohort
            The training subjects.
        y : None
            Ignored. It is here so that a Pipeline can pass its target.

        Returns
        -------
        self : ICVAdjuster
            The fitted transformer.
        """
        icv = _baseline_icv(require_cohort(cohort))
        controls = _controls(cohort, icv)
        self.feature_names_in_ = np.array(cohort.features.columns, dtype=object)
        self.n_subjects_ = len(cohort)
        self.volumes_: list[str] = []
        self.slopes_ = np.empty(0)
        self.mean_icv_ = 0.0
        if controls.any():
            self.volumes_ = [name for name in cohort.about.volumes if name in cohort.features]
            baselines = require_columns(cohort.features, self.volumes_)[cohort.first]
            lowest, highest = extremes.limits(baselines)
            baselines = baselines.clip(lowest, highest)
            baselines[:, rare_columns(baselines)] = np.nan

            one_group = np.zeros(controls.sum(), int)
            slopes = history.slopes(pd.DataFrame(baselines[controls]), icv[controls], one_group)
            self.slopes_ = slopes.fillna(0).to_numpy(float)[0]  # a volume with no slope is left as measured
            self.mean_icv_ = float(icv[controls].mean())
        self.sizes_ = units.sizes(self._sized(cohort))
        return self

    def transform(self, cohort: Cohort) -> Cohort:
        """Adjust the volumes at every visit, by the subject's baseline ICV.

        Parameters
        ----------
        cohort : Cohort
            Subjects with the volumes of training, in the same units.

        Returns
        -------
        adjusted : Cohort
            The same visits. Only the columns `volumes_` of `features` differ.
        """
        check_is_fitted(self)
        if not self.volumes_:
            return cohort
        sized = self._sized(require_cohort(cohort))
        units.require_same(self.sizes_, sized, [units.ICV, *self.volumes_], cohort.about.trust)
        excess = np.nan_to_num(_baseline_icv(cohort) - self.mean_icv_)
        explained = np.outer(excess[cohort.owner], self.slopes_)

        columns = cohort.features.columns
        values = np.array(cohort.features, order="C")
        values[:, columns.get_indexer(self.volumes_)] = require_columns(cohort.features, self.volumes_) - explained
        return replace(cohort, features=pd.DataFrame(values, columns=columns, copy=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray | None:
        """Name the features of the adjusted cohort, which are those that came in.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names that come in. None takes those seen in `fit`.

        Returns
        -------
        names : ndarray of shape (n_features,)
            The same names. A model from a file that does not hold them passes None on to the Pipeline's next step.
        """
        check_is_fitted(self)
        if input_features is not None:
            return np.array(input_features, dtype=object)
        return getattr(self, "feature_names_in_", None)

    def set_output(self, *, transform: str | None = None) -> "ICVAdjuster":
        """Accept a Pipeline's choice of output, and go on returning a Cohort, which the next step needs.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            Ignored.

        Returns
        -------
        self : ICVAdjuster
            The transformer, unchanged.
        """
        return self

    def _sized(self, cohort: Cohort) -> np.ndarray:
        """Each subject's ICV and volumes, by which to tell their units."""
        volumes = require_columns(cohort.features, self.volumes_)
        return np.column_stack([_baseline_icv(cohort), cohort.earliest(volumes)])


def _baseline_icv(cohort: Cohort) -> np.ndarray:
    return cohort.earliest(cohort.icv).to_numpy(float)[:, 0]


def _controls(cohort: Cohort, icv: np.ndarray) -> np.ndarray:
    """Which subjects to fit the line to: the healthy ones with an ICV or, if those are too few, all with an ICV."""
    known = ~np.isnan(icv) & ~rare_columns(icv[:, None])
    first_stage = np.array(cohort.about.stages[:1], dtype=object)
    healthy = known & np.isin(cohort.diagnosis[cohort.first], first_stage)
    return healthy if healthy.sum() >= FEWEST_CONTROLS else known
