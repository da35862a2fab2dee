"""From a Cohort to one row of named features a subject. Nothing here learns from other subjects, and gaps stay NaN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from galenb import history
from galenb.clinical import is_mmse
from galenb.cohort import Cohort, require_cohort, require_columns, require_markers
from galenb.errors import NotApplicable
from galenb.shapes import SHAPES

# The DIML paper's six structures, each with the name that it gives to the structure's rate of atrophy.
ATROPHY = {
    "Ventricle": "Vent-atrophy",
    "Hippocampus": "Hipp-atrophy",
    "Entorhinal": "Ento-atrophy",
    "Fusiform": "Fusi-atrophy",
    "MidTemp": "MidTemp-atrophy",
    "WholeBrain": "WholeBrain-atrophy",
}
ADNIMERGE = {"Ventricle": "Ventricles"}  # its other five names are the paper's
PAPERS_FEATURES = 16  # five volumes, six rates of atrophy and five shapes
PAPERS_FOLLOW_UP = 1  # years from baseline to the paper's second scan
FEWEST_STRUCTURES = 4  # to build the paper's features: our choice, as more than half of the six
WIDE = 200  # a static modality with more features is left out: our choice, to keep a few genotypes but no SNP panel


@dataclass(frozen=True)
class Features:
    """The DIML paper's features. Tables have a row for each subject selected, indexed by position in the cohort."""

    baseline: pd.DataFrame  # known at baseline
    change: pd.DataFrame  # known only at the follow-up
    follow_up: np.ndarray  # that visit's row in the cohort
    note: str  # which features these are, in words


def diml_features(cohort: Cohort) -> Features:
    """Build the DIML paper's 16 features, or as near as the cohort allows.

    They come from the baseline and the follow-up nearest to one year: five volumes over ICV, six structures' rates of
    atrophy, and five measures of how the hippocampus changed its shape.

    Where at least half of the followed subjects have masks, those subjects are selected, as in the paper. Otherwise all
    followed subjects are, without the shape features. With fewer than four of the six structures, the features are the
    baseline value and the yearly change of everything that changes. With no follow-ups, they are the baseline values.

    Parameters
    ----------
    cohort : Cohort
        The subjects. Their scores and diagnoses are never read.

    Returns
    -------
    features : Features
        Its tables are indexed by position in the cohort, and gaps stay NaN.

        - `baseline`, a DataFrame of shape (n_selected, n_baseline_features): what is known at baseline.
        - `change`, a DataFrame of shape (n_selected, n_change_features): what is known only at the follow-up.
        - `follow_up`, an ndarray of shape (n_selected,): that visit's row in the cohort.
        - `note`, a str: which of the cases above applied.

    Examples
    --------
    >>> import galenb
    >>> from galenb.metric.features import diml_features
    >>> features = diml_features(galenb.load("simulated", n_subjects=12, n_snps=1))
    >>> list(features.baseline)
    ['Ventricle', 'Hippocampus', 'Entorhinal', 'Fusiform', 'MidTemp']
    >>> features.note
    "The features are 16 of the paper's 16."
    """
    structures = _structures(require_markers(cohort, "The DIML paper's staging"))
    if structures.shape[1] >= FEWEST_STRUCTURES:
        return _papers_features(cohort, structures)
    return _stand_in_features(cohort)


def staging_features(cohort: Cohort, like: Sequence[str] | None = None) -> pd.DataFrame:
    """Describe every subject as of their last visit: each marker's latest value and yearly change, and the covariates.

    The yearly change is the slope of a least-squares line through the subject's visits. Declared volumes are divided by
    ICV. A static modality of more than 200 features is left out, unless there is nothing else. Scores and diagnoses
    are never read, and neither is a column with MMSE in its name.

    Parameters
    ----------
    cohort : Cohort
        The subjects, with any gaps and any number of visits.
    like : sequence of str or None, default=None
        The columns to build. To stage a new cohort, pass the fitted model's `feature_names_in_`.

    Returns
    -------
    features : DataFrame of shape (n_subjects, n_features)
        Row i belongs to `cohort.subjects[i]`. Gaps stay NaN, as does the change of a marker that was measured once.

    Examples
    --------
    >>> import pandas as pd
    >>> from galenb import Cohort
    >>> from galenb.metric.features import staging_features
    >>> table = pd.DataFrame({"id": [1, 1, 2], "years": [0, 2, 0], "hip": [7.0, 6.5, 6.0], "sex": ["F", "F", "M"]})
    >>> cohort = Cohort.from_frame(table, subject="id", time="years", modalities={"MRI": ["hip"]}, covariates=["sex"])
    >>> staging_features(cohort)
       hip  hip per year  sex=F  sex=M
    0  6.5         -0.25    1.0    0.0
    1  6.0           NaN    0.0    1.0
    """
    require_cohort(cohort)
    if like is None:
        markers = _markers(cohort)
        changing = markers[_changing(cohort, markers)]
    else:
        # Training has chosen the columns already. So build every one that it could have chosen, and pick them below.
        markers = changing = cohort.features

    icv = cohort.earliest(cohort.icv)[0]
    latest = _over_icv(markers.groupby(cohort.owner).last(), cohort.about.volumes, icv)
    slopes = history.slopes(changing, cohort.time, cohort.owner).add_suffix(" per year")
    table = pd.concat([latest, slopes, covariate_features(cohort, like)], axis=1)
    if like is None:
        if table.columns.empty:
            raise NotApplicable("Staging needs markers or covariates, and this cohort has none to stage from.")
        return table
    return pd.DataFrame(require_columns(table, list(like)), columns=list(like))


def covariate_features(cohort: Cohort, like: Sequence[str] | None = None) -> pd.DataFrame:
    """Give each subject's latest known covariates as numbers. A category becomes a column "name=level" for each level.

    Parameters
    ----------
    cohort : Cohort
        The subjects. A covariate with MMSE in its name is left out.
    like : sequence of str or None, default=None
        The columns that a model was fitted on. They say which covariates are numbers, and which levels the others have.

    Returns
    -------
    covariates : DataFrame of shape (n_subjects, n_columns)
        In the order of the cohort's covariates. Row i belongs to `cohort.subjects[i]`, and gaps stay NaN.

    Examples
    --------
    >>> import galenb
    >>> from galenb.metric.features import covariate_features
    >>> list(covariate_features(galenb.load("oasis2")))
    ['Age', 'Gender=F', 'Gender=M', 'EDUC', 'SES']
    """
    levels = {name: _levels(cohort, name, like) for name in cohort.covariates if not is_mmse(name)}
    columns = []  # in the cohort's order, where `history.covariates` puts all the numbers first
    for name, categories in levels.items():
        if categories is None:
            columns.append(name)
        else:
            columns += [f"{name}={category}" for category in categories]
    at_visits = history.covariates(cohort, levels)
    latest = at_visits.to_numpy()[np.ix_(cohort.last, at_visits.columns.get_indexer(columns))]
    return pd.DataFrame(latest, columns=[str(name) for name in columns])


def _levels(cohort: Cohort, name: str, like: Sequence[str] | None) -> list[str] | None:
    """A covariate's categories, or None if it is a number: as `like` shows them, or else as the cohort has them."""
    values = cohort.covariates[name]
    if like is None:
        if pd.api.types.is_numeric_dtype(values):
            return None
    else:
        if name in list(like):
            return None
        prefix = f"{name}="
        trained = [column.removeprefix(prefix) for column in like if column.startswith(prefix)]
        if trained:
            return trained
    rows = cohort.last_where(values.notna().to_numpy())
    latest = values.iloc[rows[rows >= 0]]
    return sorted(set(latest.astype(str)))


# The two kinds of `diml_features`, and the visits that both compare.


def _papers_features(cohort: Cohort, structures: pd.DataFrame) -> Features:
    """Volumes, rates of atrophy and, where enough subjects have masks, shapes."""
    follow_ups = _follow_ups(cohort, structures)
    shapes = cohort.shapes.reindex(columns=SHAPES)
    with_masks = follow_ups & shapes.notna().any(axis=1).to_numpy()
    n_followed = len(set(cohort.owner[follow_ups]))
    n_with_masks = len(set(cohort.owner[with_masks]))
    use_shapes = n_with_masks > 0 and n_with_masks >= n_followed / 2
    before, rate, rows = _baseline_and_rate(cohort, structures, with_masks if use_shapes else follow_ups)

    percent_lost = -100 * rate / before[rate.columns].where(before > 0)
    change = percent_lost.rename(columns=ATROPHY)
    if use_shapes:
        change = change.join(shapes.iloc[rows].set_axis(before.index))

    icv = _icv_at_baseline(cohort, before.index)
    volumes = before.drop(columns="WholeBrain", errors="ignore")  # the paper uses only its rate of atrophy
    baseline = _over_icv(volumes, list(volumes), icv).set_axis(volumes.columns, axis=1)

    note = f"The features are {baseline.shape[1] + change.shape[1]} of the paper's {PAPERS_FEATURES}."
    if not use_shapes:
        note += " Fewer than half of the subjects have hippocampal masks, so the shapes are left out."
    if icv.isna().all():
        note += " There is no intracranial volume, so the volumes are as measured."
    return Features(baseline, change, rows, note)


def _stand_in_features(cohort: Cohort) -> Features:
    """For a cohort without the paper's structures: the baseline value and yearly change of the markers that it has."""
    markers = _markers(cohort)
    changing = _changing(cohort, markers)
    if changing:
        markers = markers[changing]
    follow_ups = _follow_ups(cohort, markers)
    before, rate, rows = _baseline_and_rate(cohort, markers, follow_ups)
    baseline = _over_icv(before, cohort.about.volumes, _icv_at_baseline(cohort, before.index))

    what = "the baseline values"
    if follow_ups.any():
        what = "the baseline value and yearly change of each changing feature"
    note = f"The cohort lacks the paper's brain structures, so the features are {what}."
    return Features(baseline, rate.add_suffix(" per year"), rows, note)


def _follow_ups(cohort: Cohort, values: pd.DataFrame) -> np.ndarray:
    """Which visits can be compared with their baseline: the later ones, where both visits have some of the `values`."""
    scanned = values.notna().any(axis=1).to_numpy()
    scanned_at_baseline = scanned[cohort.first]
    return scanned & scanned_at_baseline[cohort.owner] & (cohort.time > 0)


def _baseline_and_rate(
    cohort: Cohort, values: pd.DataFrame, follow_ups: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """For each subject with one of the `follow_ups`: their baseline values, their yearly change, and that visit's row.

    Of several follow-ups, the one nearest to the paper's year is taken. If no one has any, every subject with a scanned
    baseline is selected, that visit's row is given, and the table of changes has no columns.
    """
    if not follow_ups.any():
        who = np.flatnonzero(values.iloc[cohort.first].notna().any(axis=1))
        rows = cohort.first[who]
        before = values.iloc[rows].set_axis(who)
        return before, before.iloc[:, :0], rows

    candidates = np.flatnonzero(follow_ups)
    distance = pd.Series(abs(cohort.time[candidates] - PAPERS_FOLLOW_UP), index=candidates)
    nearest = distance.groupby(cohort.owner[candidates]).idxmin()
    who, rows = nearest.index, nearest.to_numpy(int)
    before = values.iloc[cohort.first[who]].set_axis(who)
    after = values.iloc[rows].set_axis(who)
    return before, (after - before).div(cohort.time[rows], axis=0), rows


def _icv_at_baseline(cohort: Cohort, who: pd.Index) -> pd.Series:
    return pd.Series(cohort.icv[cohort.first[who]], index=who)


# Choosing and scaling columns.


def _structures(cohort: Cohort) -> pd.DataFrame:
    """The volume, at each visit, of each of the paper's structures that the cohort has.

    A structure is the sum of the columns that were declared for it. Failing that, it is the feature with the paper's
    name for it, or with ADNIMERGE's.
    """
    volumes = {}
    for name in ATROPHY:
        declared = cohort.about.structures.get(name)
        for columns in (declared, [name], [ADNIMERGE.get(name)]):
            if columns and all(column in cohort.features for column in columns):
                volumes[name] = cohort.features[list(columns)].sum(axis=1, skipna=False)
                break
    return pd.DataFrame(volumes)


def _markers(cohort: Cohort) -> pd.DataFrame:
    """The features to stage from. MMSE helps to define the diagnosis, so it is none, even where a cohort lists it."""
    kept = []
    for name, columns in cohort.modalities.items():
        is_panel = name in cohort.about.static and len(columns) > WIDE
        if not is_panel:
            kept.append(name)
    if not kept:
        kept = list(cohort.modalities)
    features = cohort.only(kept).features
    return features[[column for column in features if not is_mmse(column)]]


def _changing(cohort: Cohort, markers: pd.DataFrame) -> list[str]:
    """The columns of `markers` that are in no static modality."""
    return [column for name in cohort.changing for column in cohort.modalities[name] if column in markers]


def _over_icv(table: pd.DataFrame, volumes: Sequence[str], icv: pd.Series) -> pd.DataFrame:
    """A table of subjects, with its `volumes` divided by ICV and renamed. If no one has an ICV, they are left alone."""
    divided = table.columns.isin(volumes) & icv.notna().any()
    head_size = icv.where(icv > 0).to_numpy(float)
    divisors = np.where(divided, head_size[:, None], 1)
    names = [f"{name} / ICV" if is_divided else name for name, is_divided in zip(table, divided, strict=True)]
    return pd.DataFrame(table.to_numpy(float) / divisors, index=table.index, columns=names)
