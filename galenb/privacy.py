"""The one threshold below which a figure says too much about the people behind it."""

import numpy as np
import pandas as pd

FEWEST_SUBJECTS = 5


def rare_columns(per_subject: np.ndarray) -> np.ndarray:
    """Which columns of a (subjects, columns) array so few subjects have that a model must learn nothing from them.

    In a fit on fewer than five subjects that would be every column. Such a fit keeps them all, and cannot be saved.
    """
    known = np.count_nonzero(~np.isnan(per_subject), axis=0)
    return (known < FEWEST_SUBJECTS) & (len(per_subject) >= FEWEST_SUBJECTS)


def common_labels(labels: pd.Series, owner: np.ndarray) -> list[str]:
    """The categories in a column of visits that enough subjects have to be named in a model."""
    subjects = pd.Series(owner, labels.index).groupby(labels.dropna().astype(str)).nunique()
    return subjects.index[subjects >= FEWEST_SUBJECTS].tolist()
