"""The ways in which numbers, dates and visit codes spell a time, and what each is in years."""

import re
import unicodedata
from collections import defaultdict
from datetime import date

import numpy as np
import pandas as pd

from galenb.intake import cells

PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": 365.25 / 7, "days": 365.25}
DATE_ORDERS = ("dmy", "mdy", "ymd")
LIFETIME = 120  # years; times that span more are in another unit
LATEST_YEAR = 3000
UNIT_WORDS = {  # how a column's name may state its unit
    "years": r"year|\byrs?\b",
    "months": r"month|\b(mos?|mths?)\b",
    "weeks": r"week|\bwks?\b",
    "days": r"(?<!birth)(?<!\bto)day",
}
CODE = r"(?:ses-)?(?:bl|baseline|(?:m|months?)[ _-]?(\d+))"
REDCAP_ARM = r"_arm_\d+$| \(arm \d+:.*\)$"
EVENT = r"(?:(?P<unit>{0})s?[ _-]?(?P<count>\d+)|(?P<first>\d+)[ _-]?(?P<then>{0})s?)".format("year|month|week|day")
EVENT_ENDING = r"[ _](visit|follow[ _-]?up)$"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
CLOCK = r"(?:(?<=\d)[t:]| )\d{1,2}:\d\d.*$"
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WAYS_OUT = "Give each such label a time with `times`, or, if it marks a gap, list it for this column in `missing`."


def stated_unit(name: object) -> str | None:
    """The unit that a column's name states, as in months_since_baseline. An age with no other unit is in years."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[\W\d_]+", " ", str(name)).lower()
    words = re.split(r"\b(?:since|from|after|at)\b", spaced, maxsplit=1)[0]
    for part in (words, spaced):  # in years_since_day_0 the unit comes first, and in age_at_visit_months last
        if units := [unit for unit, spelling in UNIT_WORDS.items() if re.search(spelling, part)]:
            return units[0] if len(units) == 1 else None
    abbreviated = re.search(r"\b[mwd]\b", spaced)  # age_m is in months, or is it the mother's?
    return "years" if "age" in spaced.split() and not abbreviated else None


def to_years(times: pd.Series, unit: str | None = None, date_order: str | None = None) -> tuple[np.ndarray, bool]:
    """Each entry in years from a common origin (NaN for a gap), and whether the entries are dates.

    `unit` is needed for numbers alone, and `date_order` only where the dates themselves leave it open.
    """
    if pd.api.types.is_timedelta64_dtype(times):
        return (times / pd.Timedelta(days=PER_YEAR["days"])).to_numpy(float), False
    which, distinct = pd.factorize(times)
    texts = [unicodedata.normalize("NFKC", str(value)).strip().lower() for value in distinct]
    if not texts:
        return np.full(len(times), np.nan), False
    kinds = [kind_of(text) for text in texts]

    def entry(i: int) -> str:
        return f"{cells.text(distinct[i])!r} at row {times.index[np.argmax(which == i)]}"

    column = f"Column {str(times.name).strip()!r}"
    if None in kinds:
        raise ValueError(
            f"{column} has {entry(kinds.index(None))}, which is not a finite number, a date or a visit code that "
            f"gives its time (bl, m06, week_12). {WAYS_OUT}"
        )
    if other := [i for i, kind in enumerate(kinds) if kind != kinds[0]]:
        raise ValueError(
            f"{column} mixes a {kinds[0]}, {entry(0)}, with a {kinds[other[0]]}, {entry(other[0])}. {WAYS_OUT}"
        )
    if kinds[0] == "date":
        try:
            years = _days(texts, date_order) / PER_YEAR["days"]
        except _BadDate as bad:
            raise ValueError(f"{column} has {entry(bad.args[0])}: {bad.args[1]}") from None
    elif kinds[0] == "number":
        if unit is None:
            raise ValueError(
                f"{column} has numbers, such as {entry(len(texts) - 1)}, and its name gives no unit. Set time_unit "
                f"to one of {list(PER_YEAR)}. If they only count the visits, give each its time with `times`."
            )
        years = np.array(texts, float) / PER_YEAR[unit]
        if np.ptp(years) > LIFETIME or years.max() > LATEST_YEAR:
            raise ValueError(
                f"{column} has {entry(int(np.abs(years).argmax()))}, too large for a time in {unit}. "
                'Set time_unit; dates that a spreadsheet shows as serial numbers are in "days".'
            )
    else:
        years = np.array([years_of(text) for text in texts])
    return np.append(years, np.nan)[which], kinds[0] == "date"


def month_of(code: object) -> float:
    """The month that a short code such as m06 names, or NaN. Codes such as y1 and v06 only number the visits."""
    match = re.fullmatch(CODE, str(code).strip().lower())
    return float(match[1] or 0) if match else np.nan


def years_of(label: object) -> float:
    """The time that a visit's label states, or NaN: m06, week_26, or REDCap's 6_month_follow_up_arm_1."""
    event = re.sub(REDCAP_ARM, "", str(label).strip().lower())
    event = re.sub(EVENT_ENDING, "", event)
    if match := re.fullmatch(EVENT, event):
        return float(match["count"] or match["first"]) / PER_YEAR[f"{match['unit'] or match['then']}s"]
    return month_of(event) / 12


def kind_of(text: str) -> str | None:
    """What a cell, in lower case, holds: a "visit code", a "date", a "number", or None of them."""
    if not np.isnan(years_of(text)):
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
        orders = [spelling] if len(spelling) == 3 else [date_order] if date_order else DATE_ORDERS
        readings = np.array([[_day(fields[i], order) for i in rows] for order in orders])
        failures = np.isnan(readings).sum(axis=1)
        best = readings[failures.argmin()]
        if failures.min():
            raise _BadDate(rows[np.isnan(best).argmax()], "not a date, or not in the order of the other dates.")
        if (differ := (readings[failures == 0] != best).any(axis=0)).any():
            raise _BadDate(
                rows[differ.argmax()],
                'the day and month could be swapped. Write dates as 2024-01-31, or set date_order = "dmy" or "mdy".',
            )
        days[rows] = best
        open_ones += rows if len(spelling) < 3 else []
    # A spreadsheet set to the other order converts just those dates that it can, swapped, and leaves the rest as text.
    converted = [i for i in spellings.get("ymd", []) if fields[i][1] != fields[i][2]]
    left_as_text = open_ones and all(max(map(int, fields[i][:2])) > 12 for i in open_ones)
    if converted and left_as_text and all(_day(fields[i], "ydm") > -np.inf for i in converted):
        raise _BadDate(converted[0], "among dates in another spelling, its day and month could be swapped. Use one.")
    return days
