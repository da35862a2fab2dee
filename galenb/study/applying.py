"""Opening an earlier study's models for a new cohort, and saying how the two cohorts compare."""

from fractions import Fraction
from math import lcm
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.home import locate
from galenb.intake.log import Log
from galenb.io import is_study, read_cohort, shift
from galenb.io.conform import match, same_subjects
from galenb.io.models import load_model
from galenb.privacy import FEWEST_SUBJECTS
from galenb.study.models import MODELS, N_FOLDS, SUBJECTS_PER_COMPONENT

MOST_TO_TYPE = 10  # names in a line that we ask the user to add
CAUTION_FOR_GAPS = 0.5  # half the subjects widen a standard error by 40%, which still shows a shift of one deviation


class Applied(NamedTuple):
    """Saved models, and a cohort that is ready for them."""

    models: dict[str, Any]
    cohort: Cohort  # with the columns and the alleles that the models were fitted on
    comparison: str  # how it compares with the training cohort, in a sentence or two of plain text
    is_training: bool  # whether its subjects are the training subjects, so that no result is a validation


def model_file(folder: str) -> Path:
    """The models in an earlier run's private folder. The file itself may be named too."""
    path = locate(folder)
    if path.is_dir():
        path /= MODELS
    if not path.is_file():
        raise ValueError(f"{folder} holds no {MODELS}. Name the earlier study's folder under private/studies.")
    return path


def open_models(folder: str, source: str, cohort: Cohort, shift_is_real: bool = False) -> Applied:
    """Open an earlier run's models, make this cohort ready for them, and compare it with their training cohort.

    `source` is the study file or the name that the cohort came from. A shift in the markers raises a ValueError,
    unless the cohort's `trust` covers them or `shift_is_real` is set.
    """
    if not isinstance(shift_is_real, bool):  # the text "no" would count as true
        raise ValueError(f"`shift_is_real` must be True or False, not {shift_is_real!r}.")
    path = model_file(folder)
    models = load_model(path)
    if not isinstance(models, dict) or "training" not in models:
        raise ValueError(f"{path.name} was not saved by this notebook.")
    training = models["training"]
    features = [name for names in training["modalities"].values() for name in names]
    if is_study(source) and not set(features) <= set(cohort.features):
        cohort = read_cohort(locate(source), alleles=features)
    cohort = match(cohort, training)

    if "markers" not in training and {"GALE", "adjuster"} <= models.keys():
        values, reference, caveat = _from_estimators(models, cohort)
    else:
        values, reference, caveat = shift.first_values(cohort), training.get("markers", {}), ""
    shifts = shift.compare(values, reference, cohort.modalities)
    shifted = any(one.shifted for one in shifts)
    if shifted and not shift_is_real:
        untrusted = shift.compare(values, reference, cohort.modalities, cohort.about.trust)
        if to_trust := {one.modality: _to_trust(one, values, reference, cohort) for one in untrusted if one.shifted}:
            raise ValueError(_refusal(f"{shift.in_words(untrusted)} {caveat}".strip(), to_trust, source))

    overlap = _overlap(cohort, training)
    if overlap:
        comparison = f"{overlap} {shift.in_words(shifts)}" if shifted else overlap
    elif shifted:
        comparison = f"{shift.in_words(shifts)} You said that the difference is real, and nothing corrects for it."
    else:
        comparison = f"{shift.in_words(shifts)} {caveat if shifts else ''}"
    return Applied(models, cohort, comparison.strip(), is_training=bool(overlap))


def _overlap(cohort: Cohort, training: dict[str, Any]) -> str:
    """A sentence if the training subjects are this cohort, or one of its sites. Otherwise nothing."""
    if same_subjects(cohort, training):
        return "These are the subjects that the models were fitted on, so no result here is a validation."
    sites = pd.Series(cohort.sites)
    for site, count in sites.value_counts().items():
        if count >= FEWEST_SUBJECTS and same_subjects(cohort[(sites == site).to_numpy()], training):
            return f"The models were fitted on the {count} subjects of site {site}, so no result here is a validation."
    return ""


def _to_trust(found: shift.Shift, values: pd.DataFrame, reference: shift.Moments, cohort: Cohort) -> list[str]:
    """What to put in `trust` for one shifted modality: a few names if they are enough, and otherwise "*"."""
    rest = shift.compare(values, reference, cohort.modalities, [*cohort.about.trust, *found.alone])
    still_shifted = any(one.shifted for one in rest if one.modality == found.modality)
    names = found.gaps.index.tolist() if still_shifted else found.alone
    return names if len(names) <= MOST_TO_TYPE else ["*"]


def _refusal(finding: str, to_trust: dict[str, list[str]], source: str) -> str:
    """The message that stops a run: what was found, and each way on."""
    lines = [
        finding,
        "The models would read that as a difference in health. If a scanner, an assay or a pipeline caused it, "
        "harmonise the markers first, as docs/saved-models.md shows.",
    ]
    parameter = "run again with `-p shift_is_real True`, or set shift_is_real = True in the notebook."
    if not is_study(source):
        return "\n".join([*lines, f"If the difference is real, {parameter}"])
    lines.append(f"If the difference is real, say so in {Path(source).name}:")
    for modality, names in to_trust.items():
        setting = Log(source).setting("trust", names)
        lines.append(f"- under each [[tables]] that gives these markers of {modality}, add  {setting}")
    return "\n".join([*lines, f"`trust` also turns off the checks of those columns' values. To keep them, {parameter}"])


def _from_estimators(models: dict[str, Any], cohort: Cohort) -> tuple[pd.DataFrame, shift.Moments, str]:
    """For a file of format 1: this cohort's values, the moments to compare them with, and a caveat.

    Its description has no moments. But its GALE holds each marker's mean and deviation at baseline, after the
    adjustment for head size, so this cohort is adjusted likewise.
    """
    gale = models["GALE"]
    values = shift.first_values(models["adjuster"].transform(cohort.until(cohort.first)))
    n_subjects = _fewest_trained_on(models)

    # The file counts the gaps, but not by marker. Unless they are few, a marker is taken to have been less common
    # in training than it is here.
    counts = np.maximum(n_subjects - gale.n_gaps_, n_subjects * values.notna().mean() * CAUTION_FOR_GAPS)
    reference = {}
    for name, mean, deviation in zip(gale.feature_names_in_, gale.fill_, gale.scale_, strict=True):
        common = name in models["training"]["sizes"] and counts[name] >= FEWEST_SUBJECTS
        if common and deviation != 1:  # GALE gave that scale to a marker that did not vary
            reference[name] = (int(counts[name]), mean, deviation)
    caveat = "These older models do not record how many subjects had each marker, so the comparison is rough."
    return values, reference, caveat


def _fewest_trained_on(models: dict[str, Any]) -> int:
    """The fewest subjects that the models can have been fitted on. Too few can hide a shift, but never invent one."""
    bounds = [2 * N_FOLDS, SUBJECTS_PER_COMPONENT * models["GALE"].n_components]
    if "stager" in models:  # each prior is a count over the number of subjects
        shares = [Fraction(prior).limit_denominator() for prior in models["stager"].priors_]
        bounds.append(lcm(*(share.denominator for share in shares)))
    return max(bounds)
