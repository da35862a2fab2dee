"""What the GALE paper does to its data before fitting: the inclusion rule and the adjustment for head size."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from galenb import extremes, units
from galenb.cohort import Cohort, require_cohort, require_columns
from galenb.errors import NotApplicable
from galenb.privacy import rare_columns

FEWEST_CONTROLS = 3


def include(cohort: Cohort, min_follow_ups: int | None = None) -> tuple[Cohort, pd.DataFrame]:
    """The subjects with a baseline scan, a baseline score, and enough follow-up scans.

    The paper asks for three, from months 6, 12, 24 and 36. Zero turns the rule off, and None takes the cohort's own
    setting. Also returns how many subjects remain after each step.
    """
    least = cohort.about.min_follow_ups if min_follow_ups is None else min_follow_ups
    steps = {"in the cohort": np.ones(len(cohort), bool)}
    if least:
        imaging = [name for name in cohort.modalities if name not in cohort.about.static] or list(cohort.modalities)
        scanned = cohort.only(imaging).features.notna().any(axis=1).to_numpy()
        steps["with a baseline scan"] = scanned[cohort.first]
        steps["and a baseline score"] = cohort.scores.notna().any(axis=1).to_numpy()[cohort.first]
        steps[f"and {least} or more follow-up scans"] = np.bincount(cohort.owner, scanned) > least
    remain = np.logical_and.accumulate(list(steps.values()))
    counts = pd.DataFrame({"step": list(steps), "subjects": remain.sum(axis=1)})
    if not remain[-1].any():
        raise NotApplicable(f"No subject meets the inclusion rule with min_follow_ups={least}.")
    return (cohort if remain[-1].all() else cohort[remain[-1]]), counts


class ICVAdjuster(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Remove from each declared volume the part that baseline intracranial volume explains in healthy controls.

    Controls are the training subjects in the first stage at baseline; with fewer than three, everyone serves.
    A subject with no ICV is left as measured. Cohort in, Cohort out.
    """

    def fit(self, cohort: Cohort, y: object = None) -> "ICVAdjuster":
        icv = _baseline_icv(require_cohort(cohort))
        known = ~np.isnan(icv) & ~rare_columns(icv[:, None])
        controls = known & np.isin(cohort.diagnosis[cohort.first], np.array(cohort.about.stages[:1], dtype=object))
        rows = controls if controls.sum() >= FEWEST_CONTROLS else known
        self.volumes_ = [name for name in cohort.about.volumes if name in cohort.features and rows.any()]
        self.n_subjects_, self.sizes_ = len(cohort), units.sizes(self._sized(cohort))
        baselines = require_columns(cohort.features, self.volumes_)[cohort.first]
        baselines = baselines.clip(*extremes.limits(baselines))
        baselines[:, rare_columns(baselines)] = np.nan
        volumes = pd.DataFrame(baselines[rows])
        heads = volumes * 0 + icv[rows, None]  # ICV, with each volume's own gaps
        heads -= heads.mean()
        self.slopes_ = ((heads * volumes).sum() / (heads**2).sum()).fillna(0).to_numpy(float)
        self.mean_icv_ = float(icv[rows].mean()) if rows.any() else 0.0
        return self

    def transform(self, cohort: Cohort) -> Cohort:
        check_is_fitted(self)
        if not self.volumes_:
            return cohort
        sized = self._sized(require_cohort(cohort))
        units.require_same(self.sizes_, sized, [units.ICV, *self.volumes_], cohort.about.trust)
        excess = np.nan_to_num(_baseline_icv(cohort) - self.mean_icv_)[cohort.owner]
        adjusted = require_columns(cohort.features, self.volumes_) - np.outer(excess, self.slopes_)
        values = np.array(cohort.features, order="C")
        values[:, cohort.features.columns.get_indexer(self.volumes_)] = adjusted
        return replace(cohort, features=pd.DataFrame(values, columns=cohort.features.columns, copy=False))

    def _sized(self, cohort: Cohort) -> np.ndarray:
        """Each subject's ICV and volumes, by which to tell their units."""
        return np.column_stack(
            [_baseline_icv(cohort), cohort.earliest(require_columns(cohort.features, self.volumes_))]
        )


def _baseline_icv(cohort: Cohort) -> np.ndarray:
    return cohort.earliest(cohort.icv).to_numpy(float)[:, 0]
