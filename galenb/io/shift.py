"""Whether two groups of subjects differ in their markers by more than chance, and by enough to matter.

A marker's *gap* is the difference between the groups' means, in standard deviations. Among a thousand markers and
twenty subjects, some gaps are large by chance, so no marker is judged as if it stood alone. Each modality is asked two
questions: whether its gaps are too large together, as a new scanner makes them, and whether one is too large even for
the largest of so many, as a new assay makes it. Modalities are kept apart, so that a thousand SNPs that agree cannot
drown ten volumes that do not.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from galenb.cohort import Cohort, require_cohort, require_row_order
from galenb.history import ROUND_OFF, moments
from galenb.intake.cells import fits_any, is_pattern, name_key
from galenb.privacy import FEWEST_SUBJECTS

FALSE_ALARMS = 0.001  # the chance of an alarm between two samples of one population. It is low, as one stops a run.
QUESTIONS = 2  # that each modality is asked. All the questions share that chance equally.

# Among thousands of subjects any gap is beyond chance, so a shift must also be this large, in deviations.
LEAST_DISTANCE = 0.3  # for a modality as a whole: a little over Cohen's "small" effect
LEAST_GAP = 0.5  # for one marker: his "medium" effect

ENOUGH_FOR_CORRELATIONS = 500  # subjects, who give a correlation to within 0.05
MOST_NAMED = 3  # markers in a sentence

Moments = Mapping[str, tuple[int, float, float]]  # for each marker: its number of subjects, mean and deviation


class Shift(NamedTuple):
    """How one modality's markers lie in a group of subjects, against a reference group."""

    modality: str
    gaps: pd.Series  # for each marker that could be compared, the largest first
    distance: float  # their root mean square, less what sampling adds to it
    shifted: bool
    alone: list[str]  # the markers that are shifted even when they are judged one by one


def first_values(cohort: Cohort) -> pd.DataFrame:
    """Each subject's first known value of every marker, so that a long follow-up does not look like a shift."""
    return cohort.earliest(cohort.features)


def summarise(values: pd.DataFrame) -> Moments:
    """The moments of each column that enough subjects have, from a row for each subject."""
    common = values.loc[:, values.count() >= FEWEST_SUBJECTS]
    found = zip(common.count().tolist(), common.mean().tolist(), common.std().tolist(), strict=True)
    return dict(zip(common.columns, found, strict=True))


def compare(
    values: pd.DataFrame, reference: Moments, modalities: Mapping[str, Sequence[str]], trust: Sequence[str] = ()
) -> list[Shift]:
    """A Shift for each modality that can be compared, the worst first. Markers in `trust` are left out."""
    own = summarise(values)
    # A study file's "*" arrives here as thousands of plain names, which a set looks up at once.
    plain, patterns = set(map(name_key, trust)), list(filter(is_pattern, trust))
    trusted = {name for name in own if name_key(name) in plain or fits_any(patterns, name)}

    shifts = []
    for modality, markers in modalities.items():
        names = [name for name in markers if name in own and name in reference and name not in trusted]
        if not names:
            continue
        table = _gaps(_as_table(own, names), _as_table(reference, names))
        if len(table):
            level = FALSE_ALARMS / (QUESTIONS * len(modalities))
            shifts.append(_judge(modality, table, values[table.index].to_numpy(float), level))
    return sorted(shifts, key=lambda shift: (shift.shifted, shift.distance), reverse=True)


def _as_table(summary: Moments, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame([summary[name] for name in names], index=names, columns=["n", "mean", "deviation"])


def _gaps(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """For each marker that varies: its gap, the standard error of that, and the p-value of a cautious t-test."""
    squares = (new["n"] - 1) * new["deviation"] ** 2 + (old["n"] - 1) * old["deviation"] ** 2
    pooled = np.sqrt(squares / (new["n"] + old["n"] - 2))
    pooled = pooled.where(pooled > ROUND_OFF * old["mean"].abs())
    gap = (new["mean"] - old["mean"]) / pooled

    # Student's test is too bold if a small group holds an extreme value, and Welch's if a small group happens to lack
    # a rare allele. So the larger error and the larger p-value count.
    student = np.sqrt(1 / new["n"] + 1 / old["n"])
    welch = np.sqrt(new["deviation"] ** 2 / new["n"] + old["deviation"] ** 2 / old["n"]) / pooled
    error = np.maximum(student, welch)

    both = [group[column].to_numpy() for group in (new, old) for column in ("mean", "deviation", "n")]
    with np.errstate(divide="ignore", invalid="ignore"):  # a marker that never varies gets no gap, and is dropped
        p = np.maximum(*(stats.ttest_ind_from_stats(*both, equal_var=equal).pvalue for equal in (True, False)))
    return pd.DataFrame({"gap": gap, "error": error, "p": p}).dropna()


def _judge(modality: str, table: pd.DataFrame, values: np.ndarray, level: float) -> Shift:
    """Ask a modality both questions, each with the chance `level` of a false alarm."""
    distance = np.sqrt(max(0.0, np.mean(table["gap"] ** 2 - table["error"] ** 2)))

    # By chance alone, each marker's squared z-score is 1 on average. Their mean strays from 1 the further, the more
    # the markers move together. For a given correlation it strays furthest if they all follow one common factor, and
    # then it follows a chi-squared law with one degree of freedom. We allow for that worst case.
    mean_square = stats.chi2.isf(table["p"], df=1).mean()
    by_chance = 1 + _correlation(values) * (stats.chi2.isf(level, df=1) - 1)
    together = mean_square > by_chance and distance > LEAST_DISTANCE

    beyond_chance = table["p"] < level / len(table)  # Bonferroni's rule
    alone = table.index[beyond_chance & (table["gap"].abs() > LEAST_GAP)].tolist()
    gaps = table["gap"].sort_values(key=np.abs, ascending=False)
    return Shift(modality, gaps, float(distance), bool(together or alone), alone)


def _correlation(values: np.ndarray) -> float:
    """The root mean square of the columns' correlation matrix. Few subjects overstate it, which errs on the safe side.

    That matrix may be thousands of columns wide. The matrix of products between rows has the same sum of squares.
    """
    values = values[~np.isnan(values).all(axis=1)]
    values = values[:: 1 + len(values) // ENOUGH_FOR_CORRELATIONS]
    mean, deviation = moments(values)
    standard = np.nan_to_num((values - mean) / deviation)
    varies = np.isfinite(deviation)
    if not varies.any():
        return 1.0

    # A missing value counts as the mean, which weakens a correlation by the share that is missing. That is undone.
    known = np.mean(~np.isnan(values[:, varies]))
    unit = standard[:, varies] / np.linalg.norm(standard[:, varies], axis=0)
    return min(1.0, float(np.linalg.norm(unit @ unit.T) / varies.sum() / known))


def in_words(shifts: list[Shift]) -> str:
    """One sentence on how a cohort lies against its models' training cohort: how far, and in which markers."""
    if not shifts:
        return (
            "No comparison with the training cohort could be made: "
            f"that needs a marker that {FEWEST_SUBJECTS} subjects have here, and whose spread the saved models record."
        )
    moved = [shift for shift in shifts if shift.shifted]
    if not moved:
        n_markers = sum(len(shift.gaps) for shift in shifts)
        worst = shifts[0]
        why = "which so few subjects cannot tell from chance" if worst.distance > LEAST_DISTANCE else "which is little"
        return (
            f"No shift from the training cohort was found in the {n_markers:,} marker(s) compared: the furthest "
            f"modality, {worst.modality}, lies {worst.distance:.2f} deviations away, {why}."
        )
    distances = " and ".join(f"{shift.modality} by {shift.distance:.2f}" for shift in moved)
    gaps = pd.concat([shift.gaps for shift in moved]).sort_values(key=np.abs, ascending=False)
    largest = gaps[gaps.abs() > LEAST_DISTANCE].head(MOST_NAMED)
    furthest = ", ".join(f"{name} ({gap:+.1f})" for name, gap in largest.items())
    return (
        f"The markers are shifted from the training cohort's, beyond chance: {distances} deviations on average, "
        f"and most of all {furthest}."
    )


def site_shifts(cohort: Cohort, sites: Sequence[object] | np.ndarray) -> pd.DataFrame:
    """Compare each site's markers with those of all the other sites, by the test that `conform` uses.

    Parameters
    ----------
    cohort : Cohort
        The subjects of every site.
    sites : array-like of shape (n_subjects,)
        Each subject's site. One whose site is None takes no part.

    Returns
    -------
    shifts : DataFrame of shape (n_sites, 4)
        A row for each site of five subjects or more, indexed by "site".

        - "subjects": their number.
        - "modality": the one that lies furthest from the other sites', among the shifted ones if there are any.
        - "deviations": how far its markers lie on average, less what sampling adds. NaN if none could be compared.
        - "shifted": whether the difference is beyond chance, and large enough to count.

    Raises
    ------
    ValueError
        If there is not one site for each subject.

    Examples
    --------
    >>> import galenb
    >>> from galenb.io.shift import site_shifts
    >>> site_shifts(galenb.load("oasis2"), ["A", "B"] * 75)["shifted"].to_dict()
    {'A': False, 'B': False}
    """
    require_cohort(cohort)
    given = np.asarray(sites, dtype=object)
    if given.shape != cohort.shape:
        raise ValueError(f"`sites` needs a site for each of {len(cohort)} subjects, and has shape {given.shape}.")
    require_row_order(sites, pd.Index(cohort.subjects), "sites")
    codes, labels = pd.factorize(given, sort=True)  # an unknown site has the code -1
    values = first_values(cohort)

    rows = []
    for code, site in enumerate(labels):
        here = codes == code
        if here.sum() < FEWEST_SUBJECTS:
            continue
        elsewhere = ~here & (codes >= 0)
        shifts = compare(values[here], summarise(values[elsewhere]), cohort.modalities)
        found = (shifts[0].modality, shifts[0].distance, shifts[0].shifted) if shifts else (None, np.nan, False)
        rows.append((site, here.sum(), *found))
    table = pd.DataFrame(rows, columns=["site", "subjects", "modality", "deviations", "shifted"])
    return table.astype({"subjects": int, "deviations": float, "shifted": bool}).set_index("site")
