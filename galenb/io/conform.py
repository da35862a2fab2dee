"""Whether another study has what models were fitted on, in the same units, and from a like population."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from galenb import units
from galenb.cohort import Cohort
from galenb.errors import ShiftWarning, nearest
from galenb.intake.cells import category_key, each, fits_any, name_key, text
from galenb.io import shift
from galenb.privacy import FEWEST_SUBJECTS, common_labels

# `conform` meets a whole study once, so it can ask sooner than an estimator. It allows few subjects more.
# The margins, and the two limits for strands, were chosen by trial.
ANY_BATCH = units.Margin(factor=5, deviations=6, subjects=1)
A_STUDY = units.Margin(factor=5, deviations=1, subjects=10)
MARKERS = units.Margin(factor=1.5, deviations=3, subjects=10)  # a brain volume shows even a small change of unit
LONG_WAITS = units.Margin(factor=8, deviations=1, subjects=1)  # months that were read as years give 12
STRAND_ERRORS = 4  # standard errors by which an allele's count must differ from training's
LEAST_STRAND_GAP = 0.4  # and by this much, in alleles per subject, since populations differ too

SAME_MEAN = 1e-11  # two means of log10 |value| that are this close differ only by the order of their sums
MANY_VALUES = 10  # with fewer distinct values, as a SNP has, two cohorts may share a mean by chance
TELLING_COLUMNS = 2  # whose means must agree, since one could be a coincidence


def describe(cohort: Cohort) -> dict[str, Any]:
    """Describe a training cohort's columns and their orders of magnitude, to save beside its models.

    Parameters
    ----------
    cohort : Cohort
        The subjects that the models were fitted on.

    Returns
    -------
    training : dict
        What `conform` needs, as plain values that `save_model` can store. It holds no participant's row.

        - "modalities", "scores", "covariates" and "volumes": the names of the columns.
        - "categories": each categorical covariate's labels.
        - "sizes": each quantity's mean and deviation of log10 of its absolute value.
        - "alleles": each A/T or C/G SNP's mean count, and the standard error of that.
        - "markers": each marker's number of subjects, mean and deviation.

    Examples
    --------
    >>> import galenb
    >>> from galenb.io.conform import describe
    >>> describe(galenb.load("oasis2"))["categories"]
    {'Gender': ['F', 'M']}
    """
    categories = cohort.covariates.select_dtypes(exclude="number")
    table = _per_subject(cohort)
    sizes = pd.DataFrame(units.sizes(table.to_numpy()), columns=table.columns).dropna(axis=1)
    alleles = {}
    for name in table.columns.intersection(cohort.about.palindromic):
        counts = table[name]
        if counts.count() >= FEWEST_SUBJECTS:
            alleles[name] = (counts.mean(), counts.sem())
    return {
        "modalities": dict(cohort.modalities),
        "scores": list(cohort.scores),
        "covariates": list(cohort.covariates),
        "categories": {name: common_labels(labels, cohort.owner) for name, labels in categories.items()},
        "volumes": cohort.about.volumes,
        "sizes": {name: tuple(size) for name, size in sizes.items()},
        "alleles": alleles,
        "markers": shift.summarise(shift.first_values(cohort)),
    }


def conform(cohort: Cohort, training: dict[str, Any]) -> Cohort:
    """Give a new study the columns that its models were fitted on, and compare it with their training cohort.

    Parameters
    ----------
    cohort : Cohort
        The new study.
    training : dict
        What `describe` gave for the training cohort.

    Returns
    -------
    conformed : Cohort
        The same visits, with training's columns alone, in training's order and spelling.

    Raises
    ------
    ValueError
        If a column is absent, seems to be in other units or on the other strand, or has none of its categories. The
        one error lists the problems. A difference that is real can be named in the cohort's `trust`.

    Warns
    -----
    ShiftWarning
        If the markers that are not in the cohort's `trust` lie further from training's than chance explains.

    Examples
    --------
    >>> from dataclasses import replace
    >>> import galenb
    >>> from galenb.io.conform import conform, describe
    >>> cohort = galenb.load("oasis2")
    >>> training, new = describe(cohort[:100]), cohort[100:]
    >>> new = replace(new, scores=new.scores.rename(columns={"MMSE": "mmse"}))
    >>> list(conform(new, training).scores)
    ['MMSE']
    """
    cohort = match(cohort, training)
    reference = training.get("markers", {})  # a file of format 1 has none
    shifts = shift.compare(shift.first_values(cohort), reference, cohort.modalities, cohort.about.trust)
    if any(one.shifted for one in shifts):
        advice = "If the difference is real, name the markers in `trust`."
        warnings.warn(f"{shift.in_words(shifts)} {advice}", ShiftWarning, stacklevel=2)
    return cohort


def match(cohort: Cohort, training: dict[str, Any]) -> Cohort:
    """The cohort with training's columns. It is refused if any is absent, in other units or on the other strand."""
    features = [name for names in training["modalities"].values() for name in names]
    wanted = {"features": features, "scores": training["scores"], "covariates": training["covariates"]}
    problems, tables = [], {}
    for part, names in wanted.items():
        tables[part], lacking = _as_named(getattr(cohort, part), names, part)
        problems += lacking

    trusted = units.trusted(cohort.about)
    for name, usual in training["categories"].items():
        labels = tables["covariates"][name]
        known = {category_key(label): label for label in usual}
        keys = each(labels, category_key).dropna()
        none_known = bool(known) and len(keys) > 0 and not keys.isin(list(known)).any()
        if none_known and not fits_any(trusted, name):
            problems.append(f"{name!r} has none of the categories {usual[:10]} that it had in training.")
        respelt = keys.map(known).fillna(each(labels, text))  # a label that training lacked keeps its own spelling
        tables["covariates"][name] = respelt.reindex(labels.index).astype(object)
    about = replace(cohort.about, volumes=training["volumes"])
    cohort = replace(cohort, **tables, modalities=training["modalities"], about=about)

    if units.ICV in training["sizes"] and training["volumes"] and np.isnan(cohort.icv).all():
        problems.append("It has no `icv`, which the volumes were adjusted for.")
    table = _per_subject(cohort)
    problems += _other_units(table, training["sizes"], features, trusted)
    problems += _other_strands(table, training["alleles"], trusted)
    if problems:
        units.refuse("The saved models do not fit this study:", problems)
    return cohort


def same_subjects(cohort: Cohort, training: dict[str, Any]) -> bool:
    """Whether a matched cohort's subjects are those of training, told by means that agree to the last digits.

    Neither ids nor the order of rows enter a mean. Some columns may differ, as when the scans were processed again.
    """
    table = _per_subject(cohort)
    here = pd.Series(units.sizes(table.to_numpy())[0], table.columns)
    trained = pd.Series({name: mean for name, (mean, spread) in training["sizes"].items() if spread > SAME_MEAN})
    agrees = (here.reindex(trained.index) - trained).abs() < SAME_MEAN
    telling = table.nunique().reindex(trained.index) >= MANY_VALUES
    return bool((agrees & telling).sum() >= TELLING_COLUMNS or (len(agrees) >= TELLING_COLUMNS and agrees.all()))


def _as_named(table: pd.DataFrame, names: list[str], part: str) -> tuple[pd.DataFrame, list[str]]:
    """The columns with these names, however the table spells them; and the problem, if it lacks some."""
    spelling = {name_key(name): name for name in table}
    found = {name: name if name in table else spelling.get(name_key(name)) for name in names}
    absent = [name for name in names if found[name] is None]
    problems = []
    if absent:
        hint = nearest(absent[0], set(table).difference(found.values()))
        problems.append(f"It lacks {len(absent)} of the {part}: {absent[:20]}.{hint}")
    columns = [found[name] or name for name in names]  # an absent one is all gaps, so that the other checks can run
    return table.reindex(columns=columns).set_axis(names, axis=1), problems


def _per_subject(cohort: Cohort) -> pd.DataFrame:
    """Each subject's first known value of every quantity, and their time between visits."""
    table = pd.concat([cohort.features, cohort.scores, cohort.covariates.select_dtypes("number")], axis=1)
    table = table.loc[:, ~table.columns.duplicated()].astype(float)
    others = {units.ICV: cohort.earliest(cohort.icv)[0], units.TIME: cohort.usual_wait()}
    return pd.concat([cohort.earliest(table), pd.DataFrame(others)], axis=1)


def _other_units(table: pd.DataFrame, sizes: dict[str, tuple], features: list[str], trusted: tuple) -> list[str]:
    """A sentence for each column whose size is beyond one of the margins from its size in training."""
    found: dict[str, str] = {}
    quantities = table.columns.drop(units.TIME)
    waits = [units.TIME] if table[units.TIME].max() > 1 else []  # a patient may well have come back within weeks
    checks = (ANY_BATCH, quantities), (A_STUDY, table.columns), (MARKERS, [*features, units.ICV]), (LONG_WAITS, waits)
    for margin, columns in checks:
        names = [name for name in columns if name in sizes]
        trained = np.reshape([sizes[name] for name in names], (-1, 2)).T
        if names:
            found |= units.mismatches(trained, table[names].to_numpy(), names, trusted, margin)
    return list(found.values())


def _other_strands(table: pd.DataFrame, alleles: dict[str, tuple], trusted: tuple) -> list[str]:
    """Called on the other strand, an A/T or C/G SNP keeps its name, and a count c becomes 2 - c."""
    problems = []
    for name, (before, error) in alleles.items():
        counts = table[name].dropna()
        if counts.empty or fits_any(trusted, name):
            continue
        gap = abs(counts.mean() - before)
        mirrored = abs(2 - counts.mean() - before)  # the gap that would be left on the other strand
        variance = before * (1 - before / 2)  # of one subject's count, which is binomial with two draws
        by_chance = STRAND_ERRORS * np.sqrt(error**2 + variance / len(counts))
        if gap > max(by_chance, LEAST_STRAND_GAP, 2 * mirrored) and len(counts) >= FEWEST_SUBJECTS:
            problems.append(
                f"{name!r} has the frequency {counts.mean() / 2:.2f}, and had {before / 2:.2f} in training, as if it "
                "were called on the other strand. Turn it with plink --flip."
            )
    return problems
