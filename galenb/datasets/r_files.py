"""Reading the open cohorts that come as R's data files."""

from collections.abc import Sequence
from contextlib import suppress
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd

from galenb.datasets.download import FILES, cache_folder, fetch
from galenb.files import write_text

# R's classes that are read as their bare values: a frame as a dict of columns, and a date as a number of days.
PLAIN_CLASSES = ("data.frame", "tbl_df", "AsIs", "Date")


def read_r(name: str) -> dict[str, Any]:
    """The columns of the data frame in an R file, and any vector saved beside it. A column may be a matrix."""
    import rdata

    classes: Any = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    for name_in_r in PLAIN_CLASSES:
        classes[name_in_r] = lambda values, attributes: values
    objects = rdata.read_rda(fetch(name), constructor_dict=classes, default_encoding="ascii")

    columns: dict[str, Any] = {}
    for key, saved in objects.items():
        is_frame = isinstance(saved, dict)
        columns |= saved if is_frame else {key: saved}
    return {str(key): _with_nan(column) for key, column in columns.items()}


def read_r_once(name: str, columns: Sequence[str]) -> pd.DataFrame:
    """Some columns of an R file that is slow to read. They are kept as CSV in the user's cache, for the next time."""
    fetch(name)  # The file itself is checked every time, so a kept copy never hides a missing or changed one.
    _, digest = FILES[name]
    kept = cache_folder() / f"{digest}.csv"
    with suppress(OSError, ValueError):  # There is no copy yet, or it lacks one of these columns.
        return pd.read_csv(kept, usecols=list(columns))[list(columns)]

    table = pd.DataFrame(read_r(name))[list(columns)]
    text = table.to_csv(index=False, lineterminator="\n")
    with suppress(OSError):  # A cache that cannot be written only costs time.
        write_text(kept, text)
    return pd.read_csv(StringIO(text))  # So the first load agrees with later ones to the last digit.


def _with_nan(column: Any) -> np.ndarray:
    """A plain array. Each of R's gaps in a column of numbers becomes an ordinary NaN."""
    if np.ma.isMaskedArray(column):  # Whole numbers arrive with their gaps masked.
        return np.ma.filled(column.astype(float), np.nan)
    values = np.asarray(column)
    if values.dtype.kind == "f":  # R's NA is a special NaN, on which NumPy's arithmetic warns.
        return np.where(np.isnan(values), np.nan, values)
    return values
