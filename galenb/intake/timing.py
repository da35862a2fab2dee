"""Reading a table's column of times: which unit it is in, and whether any of its cells is a code for a gap."""

import numpy as np
import pandas as pd

from galenb.intake import odd
from galenb.intake.cells import among, each, label_key, number
from galenb.intake.columns import Reader
from galenb.intake.times import PER_YEAR, kind_of, stated_unit, to_years, years_of

PLAIN_TIME = ("time", "t")  # names that mean years, as in `Cohort.to_frame`, unless the values raise a doubt
QUARTER = 3  # visits are planned at multiples of this many months
LONG_WAIT, LONG_STUDY, LONGEST_STUDY = 5.5, 10, 50  # years
LONGEST_WAIT = 20  # years between two dates; beyond it, one is probably a placeholder such as 1900-01-01


def read_years(reader: Reader, cells: pd.Series, subjects: pd.Series, name: object) -> tuple[np.ndarray, bool]:
    """A column of times in years, and whether they are dates. `name` may state their unit."""
    if pd.api.types.is_timedelta64_dtype(cells):
        return to_years(cells)
    if pd.api.types.is_datetime64_any_dtype(cells):
        cells = cells.dt.strftime("%Y-%m-%d")
    unit = reader.time_unit or stated_unit(name)
    cells = each(cells, lambda cell: cell if (value := number(cell, reader.decimal)) is None else value)
    numbers = each(cells, lambda cell: cell if kind_of(str(cell)) == "number" else None).astype(float)
    _question_codes(reader, numbers.mask(among(cells, reader.times)), subjects)
    if reader.times:
        return _mapped_years(reader, cells, unit, stated_unit(name)), False
    if unit is None and label_key(name) in PLAIN_TIME and _could_be_years(numbers, subjects):
        unit = "years"
    years, dated = to_years(cells, unit, reader.date_order)
    if dated:
        _question_dates(reader, cells, pd.Series(years, cells.index), subjects)
    return years, dated


def _mapped_years(reader: Reader, cells: pd.Series, unit: str | None, stated: str | None) -> np.ndarray:
    """Each label's time by `times`, or else by what it states. So does a number, if the column `stated` a unit."""

    def in_years(time: object, unit: str | None) -> float:
        value = number(time, ".")
        if value is None:
            return years_of(time)
        if value == 0:
            return 0.0  # in any unit
        return value / PER_YEAR[unit] if unit else np.nan

    given = {label_key(label): in_years(time, unit) for label, time in reader.times.items()}
    if np.isnan(list(given.values())).any():
        raise ValueError(f"`times` takes visit codes, or numbers if you set time_unit to one of {list(PER_YEAR)}.")
    years = each(cells, lambda label: given.get(label_key(label), in_years(label, stated and unit))).astype(float)
    if len(unknown := cells[years.isna() & cells.notna()].drop_duplicates()):
        raise ValueError(f"{reader.quote(unknown)}, to which `times` gives no time.")
    return years.to_numpy()


def _question_codes(reader: Reader, times: pd.Series, subjects: pd.Series) -> None:
    """A time of -9 would become the baseline. But a value that most subjects have is a planned visit."""
    holders = subjects.groupby(times).transform("nunique")
    planned = holders > max(1, subjects.nunique() / 2)
    coded = times[odd.gap_codes(times.to_numpy(), is_time=True) & ~planned]
    if len(coded) and not reader.trusts(times.name):
        raise ValueError(
            f"{reader.quote(coded)}, unlike its other times. {reader.if_gap(coded)} {reader.if_real(times.name)}"
        )


def _question_dates(reader: Reader, dates: pd.Series, years: pd.Series, subjects: pd.Series) -> None:
    """A placeholder for an unknown date would become the baseline, or a visit far in the future."""
    in_order = years.sort_values()
    long_wait = (in_order.groupby(subjects).diff() > LONGEST_WAIT).groupby(subjects).transform("any")
    distance = (years - years.median()).abs()[long_wait.reindex(years.index).eq(True)]
    if len(distance) and not reader.trusts(dates.name):
        odd_dates = dates[distance.groupby(subjects).idxmax()]
        raise ValueError(
            f"{reader.quote(odd_dates)}, over {LONGEST_WAIT} years from the subject's other visits. "
            f"{reader.if_gap(odd_dates)} {reader.if_real(dates.name)}"
        )


def _could_be_years(times: pd.Series, subjects: pd.Series) -> bool:
    """Whether numbers in a column that is just called "time" give no cause to think them months or visit numbers."""
    visits = pd.DataFrame({"subject": subjects, "time": times}).dropna().drop_duplicates().sort_values("time")
    by_subject = visits.groupby("subject")["time"]
    waits, longest = by_subject.diff().dropna(), (by_subject.max() - by_subject.min()).max()
    if waits.empty:
        return True
    in_whole_steps, is_series = (waits % 1 == 0).all(), by_subject.size().max() > 2
    quarterly = (waits % QUARTER == 0).all() and longest > QUARTER
    a_year_of_months = in_whole_steps and is_series and waits.median() > 1 and longest >= PER_YEAR["months"]
    too_long = longest > LONGEST_STUDY or (waits.median() > LONG_WAIT and longest > LONG_STUDY)
    like_visit_numbers = in_whole_steps and (by_subject.min() == 1).all()
    return not (quarterly or a_year_of_months or too_long or like_visit_numbers)
