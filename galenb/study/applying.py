"""Opening an earlier study's models for a new cohort, and saying how the two cohorts compare."""

from pathlib import Path
from typing import Any, NamedTuple

from galenb.cohort import Cohort
from galenb.home import locate
from galenb.io import is_study, read_cohort, shift
from galenb.io.conform import match, same_subjects
from galenb.io.models import load_model
from galenb.study.models import MODELS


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
    """An earlier run's models, and this cohort made ready for them."""
    path = model_file(folder)
    models = load_model(path)
    if not isinstance(models, dict) or "training" not in models:
        raise ValueError(f"{path.name} was not saved by this notebook.")
    features = [name for names in models["training"]["modalities"].values() for name in names]
    if is_study(source) and not set(features) <= set(cohort.features):
        cohort = read_cohort(locate(source), alleles=features)
    cohort = match(cohort, models["training"])
    shifts = shift.compare(shift.first_values(cohort), models["training"].get("markers", {}), cohort.modalities)
    return Applied(models, cohort, shift.in_words(shifts), same_subjects(cohort, models["training"]))
