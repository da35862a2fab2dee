"""Reading a column that times an event, such as a death, in the same terms as the visits."""

import re
from typing import NamedTuple

import pandas as pd

from galenb.intake import odd
from galenb.intake.cells import each, label_key, number, tidy
from galenb.intake.columns import Reader
from galenb.intake.times import kind_of, stated_unit, to_years
from galenb.intake.timing import PLAIN_TIME

AGE = r"(?<![a-z])age|(death|dth|died|visit|nacc)age"  # in a column's name: age_at_death and DTHAGE, but not stage


class Clock(NamedTuple):
    """How a table's column of times counts."""

    name: str = ""
    unit: str | None = None  # of its numbers, if that is known
    date_order: str | None = None
    dated: bool = False  # whether it holds dates


def clock_of(reader: Reader, times: pd.Series, name: object, dated: bool) -> Clock:
    """The clock of a column of times that has been read. `name` may state its unit."""
    unit = reader.time_unit or stated_unit(name)
    if unit is None and label_key(name) in PLAIN_TIME:
        holds_numbers = each(times, lambda cell: number(cell, reader.decimal)).notna().any()
        unit = "years" if holds_numbers else None
    return Clock(str(name), unit, reader.date_order, dated)


def filled_cells(reader: Reader, cells: pd.Series) -> pd.Series:
    """The cells that record an event, with numbers as floats.

    As for the visits' times, a code for a gap must be listed for this very column: 99 may be a code, and an age.
    """
    if pd.api.types.is_timedelta64_dtype(cells):
        return cells.dropna()
    if pd.api.types.is_datetime64_any_dtype(cells):
        cells = cells.dt.strftime("%Y-%m-%d")
    cells = each(cells, tidy)
    cells = each(cells, lambda cell: cell if (value := number(cell, reader.decimal)) is None else value)
    coded = reader.coded_times(cells) & cells.notna()
    reader.log.count(f"values of {cells.name} read as missing: a code listed in `missing`", coded.sum())
    return cells[~coded].dropna()


def event_years(reader: Reader, cells: pd.Series, clock: Clock) -> tuple[pd.Series, bool]:
    """The `filled_cells` in years, and whether they are dates. A number has the clock's unit, if it states none."""
    if not pd.api.types.is_timedelta64_dtype(cells):
        _question_cells(reader, cells)
    kind = kind_of(str(cells.iloc[0]).lower())
    if clock.dated and kind != "date":
        raise ValueError(f"{reader.quote(cells[:1])}, but the visits are timed by dates. Give a date here too.")
    if kind == "number" and _is_age(cells.name) and not _is_age(clock.name) and not reader.trusts(cells.name):
        raise ValueError(
            f"Column {cells.name!r} seems to hold ages, and the visits' times do not. Count both from the same start. "
            f"If they already do, set {reader.log.setting('trust', [cells.name])}."
        )
    unit = stated_unit(cells.name) or reader.time_unit or clock.unit
    years, dated = to_years(cells, unit, reader.date_order or clock.date_order)
    return pd.Series(years, cells.index), dated


def _question_cells(reader: Reader, cells: pd.Series) -> None:
    """Stop at a cell that is no time, such as "alive", or that looks like a code for a gap, such as 999."""
    kinds = each(cells, lambda cell: kind_of(str(cell).lower()))
    if len(words := cells[kinds.isna()].drop_duplicates()):
        raise ValueError(
            f"{reader.quote(words)}: not a number, a date or a visit code. {reader.if_gap(words.astype(str))}"
        )
    numbers = cells[kinds == "number"].astype(float)
    coded = numbers[odd.gap_codes(numbers.to_numpy(), is_time=True)]
    if len(coded) and not reader.trusts(cells.name):
        advice = f"{reader.if_gap(coded)} {reader.if_real(cells.name)}"
        raise ValueError(f"{reader.quote(coded)}, unlike its other times. {advice}")


def _is_age(name: object) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))  # as in DeathAge
    return bool(re.search(AGE, spaced.lower()))
