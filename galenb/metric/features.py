"""From a Cohort to one row of named features a subject. Nothing here learns from other subjects, and gaps stay NaN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_cohort, require_columns
from galenb.intake.cells import indicators
from galenb.shapes import SHAPES

ATROPHY = {
    "Ventricle": "Vent-atrophy",
    "Hippocampus": "Hipp-atrophy",
    "Entorhinal": "Ento-atrophy",
    "Fusiform": "Fusi-atrophy",
    "MidTemp": "MidTemp-atrophy",
    "WholeBrain": "WholeBrain-atrophy",
}
ADNIMERGE = {"Ventricle": "Ventricles"}  # its other five names are the paper's
WIDE = 200  # a static modality with more features, such as a SNP panel, is left out


@dataclass(frozen=True)
class Features:
    """The DIML paper's features. Tables have a row for each subject selected, indexed by position in the cohort."""

    baseline: pd.DataFrame  # known at baseline
    change: pd.DataFrame  # known only at the follow-up
    follow_up: np.ndarray  # that visit's row in the cohort
    note: str  # which features these are, in words


def diml_features(cohort: Cohort) -> Features:
    """The paper's 16 features, or as near as the cohort allows, from baseline and the follow-up nearest one year.

    Where at least half of the followed subjects have masks, those subjects are selected, as in the paper; otherwise
    all followed subjects are, without the shape features. With fewer than four of the six structures, the features
    are the baseline value and the yearly change of everything that changes.
    """
    values = _structures(require_cohort(cohort))
    named = values.shape[1] >= 4
    if not named:
        markers = _markers(cohort)
        values = markers[_changing(cohort, markers) or list(markers)]
    scanned = values.notna().any(axis=1).to_numpy()
    later = scanned & scanned[cohort.first][cohort.owner] & (cohort.time > 0)
    masked = later & cohort.shapes.reindex(columns=SHAPES).notna().any(axis=1).to_numpy()
    shaped = named and masked.any() and 2 * len(set(cohort.owner[masked])) >= len(set(cohort.owner[later]))
    candidates = np.flatnonzero(masked if shaped else later if later.any() else scanned & (cohort.time == 0))
    rows = pd.Series(abs(cohort.time[candidates] - 1), candidates).groupby(cohort.owner[candidates]).idxmin()
    who, rows = rows.index, rows.to_numpy(int)

    before, after = (values.iloc[visits].set_axis(who) for visits in (cohort.first[who], rows))
    rate = (after - before).div(cohort.time[rows], axis=0).iloc[:, : None if later.any() else 0]
    icv = pd.Series(cohort.icv[cohort.first[who]], who)
    if not named:
        what = "the baseline value and yearly change of each changing feature" if later.any() else "the baseline values"
        note = f"The cohort lacks the paper's brain structures, so the features are {what}."
        return Features(_over_icv(before, cohort.about.volumes, icv), rate.add_suffix(" per year"), rows, note)
    change = (-100 * rate / before[rate.columns].where(before > 0)).rename(columns=ATROPHY)
    if shaped:
        change = change.join(cohort.shapes.reindex(columns=SHAPES).iloc[rows].set_axis(who))
    volumes = before.drop(columns="WholeBrain", errors="ignore")
    baseline = _over_icv(volumes, list(volumes), icv).set_axis(volumes.columns, axis=1)
    note = f"The features are {baseline.shape[1] + change.shape[1]} of the paper's 16."
    note += "" if shaped else " Fewer than half of the subjects have hippocampal masks, so the shapes are left out."
    note += "" if icv.notna().any() else " There is no intracranial volume, so the volumes are as measured."
    return Features(baseline, change, rows, note)


def staging_features(cohort: Cohort, like: Sequence[str] | None = None) -> pd.DataFrame:
    """Every subject as of their last visit: each marker's latest value and yearly change, and the covariates.

    Row i belongs to `cohort.subjects[i]`. Scores and diagnoses are never read. Declared volumes are divided by ICV.
    To stage a new cohort, pass the fitted model's `feature_names_in_` as `like`.
    """
    markers = _markers(require_cohort(cohort)) if like is None else require_cohort(cohort).features
    series = markers[_changing(cohort, markers)] if like is None else markers
    years = series * 0 + cohort.time[:, None]  # time, with each marker's own gaps
    years -= years.groupby(cohort.owner).transform("mean")
    spread = (years**2).groupby(cohort.owner).sum()
    series = series - series.groupby(cohort.owner).transform("first")  # so that no change is exactly 0
    slopes = (years * series).groupby(cohort.owner).sum() / spread.where(spread > 1e-12)
    icv = pd.Series(cohort.icv).groupby(cohort.owner).first()
    latest = _over_icv(markers.groupby(cohort.owner).last(), cohort.about.volumes, icv)
    table = pd.concat([latest, slopes.add_suffix(" per year"), covariate_features(cohort, like)], axis=1)
    return table if like is None else pd.DataFrame(require_columns(table, list(like)), columns=list(like))


def covariate_features(cohort: Cohort, like: Sequence[str] | None = None) -> pd.DataFrame:
    """Each subject's latest known covariates as numbers. A category becomes a column "name=level" for each level."""
    columns = {}
    for name, values in _without_mmse(cohort.covariates).groupby(cohort.owner).last().items():
        prefix = f"{name}="
        levels = [] if like is None else [c.removeprefix(prefix) for c in like if c.startswith(prefix)]
        is_number = pd.api.types.is_numeric_dtype(values) if like is None else name in list(like)
        if is_number:
            columns[str(name)] = values.astype(float)
            continue
        levels = levels or sorted(set(values.dropna().astype(str)))
        columns |= dict(zip([prefix + level for level in levels], indicators(values, levels).T, strict=True))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(cohort)))


def _structures(cohort: Cohort) -> pd.DataFrame:
    """The volume, at each visit, of each of the paper's structures that the cohort has."""
    volumes = {}
    for name in ATROPHY:
        for columns in (cohort.about.structures.get(name), [name], [ADNIMERGE.get(name)]):
            if columns and all(column in cohort.features for column in columns):
                volumes[name] = cohort.features[list(columns)].sum(axis=1, skipna=False)
                break
    return pd.DataFrame(volumes)


def _markers(cohort: Cohort) -> pd.DataFrame:
    kept = [m for m, columns in cohort.modalities.items() if m not in cohort.about.static or len(columns) <= WIDE]
    return _without_mmse(cohort.only(kept or list(cohort.modalities)).features)


def _changing(cohort: Cohort, markers: pd.DataFrame) -> list[str]:
    modalities = [columns for name, columns in cohort.modalities.items() if name not in cohort.about.static]
    return [column for columns in modalities for column in columns if column in markers]


def _without_mmse(table: pd.DataFrame) -> pd.DataFrame:
    """MMSE helps to define the diagnosis, so it is no feature even where a cohort lists it as one."""
    return table[[column for column in table if "mmse" not in str(column).lower()]]


def _over_icv(table: pd.DataFrame, volumes: Sequence[str], icv: pd.Series) -> pd.DataFrame:
    chosen = table.columns.isin(volumes) & icv.notna().any()
    values = table.to_numpy(float) / np.where(chosen, icv.where(icv > 0).to_numpy(float)[:, None], 1)
    return pd.DataFrame(values, table.index, [f"{c} / ICV" if v else c for c, v in zip(table, chosen, strict=True)])
