"""Turning a column of numbers, dates or visit codes into years."""

import re
import unicodedata
from collections import defaultdict
from datetime import date

import numpy as np
import pandas as pd

PER_YEAR = {"years": 1.0, "months": 12.0, "days": 365.25}
LIFETIME = 150  # years; times that span more are in another unit
CODE = r"(?:ses-)?(?:bl|baseline|(?:m|months?)[ _-]?(\d+))"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
CLOCK = r"[t ]\d{1,2}:\d\d.*$"
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


def to_years(times: pd.Series, unit: str = "years", date_order: str | None = None) -> tuple[np.ndarray, bool]:
    """Each entry in years from a common origin (NaN for a gap), and whether the entries are dates.

    `date_order` is "dmy", "mdy" or "ymd", and is needed only where the dates themselves leave it open.
    """
    if unit not in PER_YEAR:
        raise ValueError(f"time_unit must be one of {list(PER_YEAR)}, not {unit!r}.")
    if pd.api.types.is_timedelta64_dtype(times):
        return (times / pd.Timedelta(days=PER_YEAR["days"])).to_numpy(float), False
    if pd.api.types.is_datetime64_any_dtype(times):
        days = (times.dt.tz_localize(None) - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        return days.to_numpy(float) / PER_YEAR["days"], True
    which, distinct = pd.factorize(times)
    texts = [unicodedata.normalize("NFKC", str(value)).strip().lower() for value in distinct]
    if not texts:
        return np.full(len(times), np.nan), False
    kinds = [_kind(text) for text in texts]

    def entry(i: int) -> str:
        return f"{str(distinct[i])!r} at row {times.index[np.argmax(which == i)]}"

    if None in kinds:
        raise ValueError(
            f"Column {times.name!r} has {entry(kinds.index(None))}, which is not a finite number, a date or a visit "
            "code that gives its month (bl, m06, ses-M012). Use a column of dates or of elapsed time."
        )
    if other := [i for i, kind in enumerate(kinds) if kind != kinds[0]]:
        raise ValueError(
            f"Column {times.name!r} mixes a {kinds[0]}, {entry(0)}, with a {kinds[other[0]]}, {entry(other[0])}."
        )
    if kinds[0] == "date":
        try:
            years = _days(texts, date_order) / PER_YEAR["days"]
        except _BadDate as bad:
            raise ValueError(f"Column {times.name!r} has {entry(bad.args[0])}: {bad.args[1]}") from None
    elif kinds[0] == "number":
        years = np.array(texts, float) / PER_YEAR[unit]
        if np.ptp(years) > LIFETIME or years.max() > 3000:
            raise ValueError(
                f"Column {times.name!r} has {entry(int(np.abs(years).argmax()))}, too large for a time in {unit}. "
                'Set time_unit; dates that a spreadsheet shows as serial numbers are in "days".'
            )
    else:
        years = np.array([month_of(text) for text in texts]) / 12
    return np.append(years, np.nan)[which], kinds[0] == "date"


def month_of(code: object) -> float:
    """The month that a visit code names, or NaN. Codes such as y1 and v06 number the visits, and name none."""
    match = re.fullmatch(CODE, str(code).strip().lower())
    return float(match[1] or 0) if match else np.nan


def _kind(text: str) -> str | None:
    if re.fullmatch(CODE, text):
        return "visit code"
    if len(_fields(text)) == 3 and all(f.isdigit() or _month(f) for f in _fields(text)):
        return "date"
    return "number" if re.fullmatch(NUMBER, text) else None


def _fields(text: str) -> list[str]:
    if packed := re.fullmatch(r"(?:ses-)?((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0)?", text):
        return list(packed.groups())
    return re.findall(r"\d+|[^\W\d_]+", re.sub(rf"{CLOCK}|(?<=\d)(st|nd|rd|th)\b|[年月日]", " ", text))


def _month(word: str) -> int:
    return next((i for i, name in enumerate(MONTHS, 1) if len(word) > 2 and name.startswith(word)), 0)


class _BadDate(Exception):
    """Holds the position of a date, and what is wrong with it."""


def _day(fields: list[str], order: str) -> float:
    """Days since 1970 with the fields read in this order, or NaN where that gives no date."""
    y, m, d = (fields[order.index(part)] for part in "ymd")
    try:
        year = int(y) + {2: 1900 if int(y) > 68 else 2000, 4: 0}[len(y)]
        return (date(year, _month(m) or int(m), int(d)) - date(1970, 1, 1)).days
    except (ValueError, KeyError, OverflowError):
        return np.nan


def _days(texts: list[str], date_order: str | None) -> np.ndarray:
    """Dates of one spelling share one order of fields, and exactly one order must fit them all."""
    fields, spellings = [_fields(text) for text in texts], defaultdict(list)
    for i, (text, parts) in enumerate(zip(texts, fields, strict=True)):
        if len(parts[0]) == 4 and parts[0].isdigit():
            spellings["ymd"].append(i)
        elif not "".join(parts).isdigit():
            spellings["dmy" if parts[0].isdigit() else "mdy"].append(i)
        else:
            spellings[re.sub(r"\d", "", text)[0]].append(i)
    days, open_ones = np.empty(len(texts)), []
    for spelling, rows in spellings.items():
        orders = [spelling] if len(spelling) == 3 else [date_order] if date_order else ["dmy", "mdy", "ymd"]
        readings = np.array([[_day(fields[i], order) for i in rows] for order in orders])
        failures = np.isnan(readings).sum(axis=1)
        best = readings[failures.argmin()]
        if failures.min():
            raise _BadDate(rows[np.isnan(best).argmax()], "not a date, or not in the order of the other dates.")
        if (differ := (readings[failures == 0] != best).any(axis=0)).any():
            raise _BadDate(
                rows[differ.argmax()],
                'the day and month could be swapped. Write dates as 2024-01-31, or set date_order = "dmy" or "mdy" '
                "in the study file.",
            )
        days[rows] = best
        open_ones += rows if len(spelling) < 3 else []
    # A spreadsheet set to the other order converts just those dates that it can, swapped, and leaves the rest as text.
    converted = [i for i in spellings.get("ymd", []) if fields[i][1] != fields[i][2]]
    left_as_text = open_ones and all(max(map(int, fields[i][:2])) > 12 for i in open_ones)
    if converted and left_as_text and all(_day(fields[i], "ydm") > -np.inf for i in converted):
        raise _BadDate(converted[0], "among dates in another spelling, its day and month could be swapped. Use one.")
    return days
