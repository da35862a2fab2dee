"""Turning a column of numbers, dates or visit codes into years."""

import numpy as np
import pandas as pd

PER_YEAR = {"years": 1.0, "months": 12.0, "days": 365.25}


def to_years(times: pd.Series, unit: str = "years") -> np.ndarray:
    """Each entry in years from a common origin."""
    if unit not in PER_YEAR:
        raise ValueError(f"time_unit must be one of {list(PER_YEAR)}, not {unit!r}.")
    if pd.api.types.is_numeric_dtype(times):
        if np.isinf(times).any():
            raise ValueError(f"Column {times.name!r} has an infinite time.")
        return times.to_numpy(float) / PER_YEAR[unit]
    months = times.astype(str).str.strip().str.lower().replace("bl", "m0").str.extract(r"^m(\d+)$")[0]
    if months.notna().all():
        return months.to_numpy(float) / 12
    days = (pd.to_datetime(times, format="ISO8601") - pd.Timestamp("2000-01-01")) / pd.Timedelta(days=1)
    return days.to_numpy(float) / PER_YEAR["days"]
