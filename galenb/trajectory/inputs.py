"""A cohort's scores and diagnoses as numbers, one row per visit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_columns
from galenb.history import common
from galenb.intake.stages import places


def stages(cohort: Cohort) -> list[Any]:
    """The diagnoses in clinical order; none where the order is unknown, or too few subjects have a diagnosis."""
    enough_diagnosed = bool(common(pd.DataFrame(cohort.diagnosis), cohort))
    return list(cohort.about.stages) if enough_diagnosed else []


def assessments(cohort: Cohort, scores: list[str], order: list[Any]) -> np.ndarray:
    """These scores at each visit and, where there is an `order`, the diagnosis's place in it."""
    values = require_columns(cohort.scores, scores)
    if not order:
        return values
    place = places(cohort.diagnosis, order)
    stray = cohort.diagnosis[pd.notna(cohort.diagnosis) & np.isnan(place)]
    if len(stray):
        warnings.warn(f"The model knows the stages {order}, so it reads {stray[0]!r} as unknown.", stacklevel=2)
    return np.column_stack([values, place])
