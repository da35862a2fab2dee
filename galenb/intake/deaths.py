"""Times of death: reading them on the same clock as the visits, and checking that they fit those visits."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from galenb.intake import odd
from galenb.intake.cells import among, each, label_key, number, tidy
from galenb.intake.columns import DATE, KEY, TIME, Reader
from galenb.intake.times import kind_of, stated_unit, to_years
from galenb.intake.timing import PLAIN_TIME

FLAG_WORDS = ("yes", "no", "y", "n", "true", "false", "t", "f", "dead", "died", "deceased", "alive", "living")
AGE = r"(?<![a-z])age|(death|dth|died|visit|nacc)age"  # in a column's name: age_at_death and DTHAGE, but not stage
SAME_TIME = 1e-5  # years, or five minutes: times that differ by less differ by round-off alone
LONGEST_SURVIVAL = 50  # years after a last visit. An elderly subject's age, mistaken for a wait, is more than this.
MANY_SUBJECTS = 20  # among so many, it is worth a word if nobody is alive
NOBODY_ALIVE = (
    "Every subject has a time of death. If the column gives the end of follow-up for the living too, as in a table "
    "for survival analysis, leave their cells blank. If all really have died, name the column in `trust`."
)


class Clock(NamedTuple):
    """How a table's column of times counts. A time of death is read in the same terms."""

    name: str = ""
    unit: str | None = None  # of its numbers, if that is known
    date_order: str | None = None


class Record(NamedTuple):
    """One table's column of deaths, as it was typed."""

    cells: pd.Series
    subjects: pd.Series  # whose each row is
    reader: Reader
    clock: Clock


def clock_of(reader: Reader, times: pd.Series, name: object) -> Clock:
    """The clock of a column of times that has been read. `name` may state its unit."""
    unit = reader.time_unit or stated_unit(name)
    if unit is None and label_key(name) in PLAIN_TIME:
        holds_numbers = each(times, lambda cell: number(cell, reader.decimal)).notna().any()
        unit = "years" if holds_numbers else None
    return Clock(str(name), unit, reader.date_order)


def times_of_death(records: Sequence[Record], visits: pd.DataFrame, dated: bool) -> pd.Series:
    """At each visit, its subject's time of death, on the scale of the visits' TIME. It is NaN for the living.

    `visits` has the columns KEY, TIME and DATE, and its index names each visit's row. `dated` says whether TIME holds
    dates. The deaths of subjects who have no visit are not read.
    """
    in_order = visits.sort_values(TIME, kind="stable")
    last_visits = in_order.rename_axis("row").reset_index().groupby(KEY).last()
    found = [pd.DataFrame({KEY: [], "years": [], "row": []})]
    for record in records:
        with record.reader.log.catching():
            cells = _filled_cells(record, last_visits.index)
            if cells.empty:
                continue
            subjects = record.subjects[cells.index]
            years = _on_the_visits_scale(record, cells, in_order, dated)
            _check_against_visits(record, cells, years, last_visits.loc[subjects].set_axis(cells.index))
            found.append(pd.DataFrame({KEY: subjects, "years": years, "row": _row_names(record, cells)}))
            _refuse_second_deaths(pd.concat(found, ignore_index=True))
    by_subject = pd.concat(found).groupby(KEY)["years"].first()

    trusted = any(record.reader.trusts(record.cells.name) for record in records)
    if len(by_subject) == len(last_visits) >= MANY_SUBJECTS and not trusted:
        records[0].reader.log.count("subjects with a time of death, which is all of them", len(by_subject))
        warnings.warn(NOBODY_ALIVE, stacklevel=4)
    return visits[KEY].map(by_subject).astype(float)


def _filled_cells(record: Record, subjects: pd.Index) -> pd.Series:
    """The cells that record a death of one of these subjects, with numbers as floats."""
    reader, cells = record.reader, record.cells[record.subjects.isin(subjects)]
    if pd.api.types.is_timedelta64_dtype(cells):
        return cells.dropna()
    if pd.api.types.is_datetime64_any_dtype(cells):
        cells = cells.dt.strftime("%Y-%m-%d")
    cells = each(cells, tidy)
    cells = each(cells, lambda cell: cell if (value := number(cell, reader.decimal)) is None else value)
    coded = reader.coded_times(cells) & cells.notna()
    reader.log.count(f"values of {cells.name} read as missing: a code listed in `missing`", coded.sum())
    cells = cells[~coded].dropna()
    _refuse_flags(record, cells, len(subjects))
    _question_cells(reader, cells)
    return cells


def _refuse_flags(record: Record, cells: pd.Series, n_subjects: int) -> None:
    """A flag says who died, and not when. Read as a time, 1 would be a death after one year, and 0 one at baseline."""
    if cells.empty:
        return
    nobody_is_blank = record.subjects[cells.index].nunique() == n_subjects
    flag_numbers = (0, 1, 2) if nobody_is_blank else (0, 1)  # some studies write 1 and 2 for no and yes
    in_numbers = among(cells, flag_numbers).all() and not record.reader.trusts(cells.name)
    if in_numbers or among(cells, FLAG_WORDS).all():
        way_through = f" If these really are times, set {record.reader.log.setting('trust', [cells.name])}."
        raise ValueError(
            f"{record.reader.quote(cells.drop_duplicates())}: a flag, which says who died but not when. `death` takes "
            "the time of death, in the terms of the visits' times, and a blank for the living."
            + (way_through if in_numbers else "")
        )


def _question_cells(reader: Reader, cells: pd.Series) -> None:
    """Stop at a cell that is no time, such as "alive", or that looks like a code for a gap, such as 999."""
    kinds = each(cells, lambda cell: kind_of(str(cell).lower()))
    if len(words := cells[kinds.isna()].drop_duplicates()):
        raise ValueError(f"{reader.quote(words)}: not a time of death. {reader.if_gap(words)}")
    numbers = cells[kinds == "number"].astype(float)
    coded = numbers[odd.gap_codes(numbers.to_numpy(), is_time=True)]
    if len(coded) and not reader.trusts(cells.name):
        advice = f"{reader.if_gap(coded)} {reader.if_real(cells.name)}"
        raise ValueError(f"{reader.quote(coded)}, unlike its other times of death. {advice}")


def _on_the_visits_scale(record: Record, cells: pd.Series, visits: pd.DataFrame, dated: bool) -> pd.Series:
    """Each death in years, from the same origin as the TIME of `visits`, which are in order of time."""
    reader, clock = record.reader, record.clock
    unit = stated_unit(cells.name) or reader.time_unit or clock.unit
    are_dates = kind_of(str(cells.iloc[0]).lower()) == "date"
    if dated and not are_dates:
        raise ValueError(f"{reader.quote(cells[:1])}, but the visits are timed by dates. Give the date of death.")
    if not are_dates and _is_age(cells.name) and not _is_age(clock.name) and not reader.trusts(cells.name):
        raise ValueError(
            f"Column {cells.name!r} seems to hold ages, and the visits' times do not. Count deaths from the same "
            f"start as the visits. If they already are, set {reader.log.setting('trust', [cells.name])}."
        )
    years = pd.Series(to_years(cells, unit, reader.date_order or clock.date_order)[0], cells.index)
    if dated or not are_dates:
        return years

    # The visits are timed by codes or numbers. A subject's latest visit that also has a date ties the two scales.
    offsets = (visits[TIME] - visits[DATE]).groupby(visits[KEY]).last()
    years += record.subjects[cells.index].map(offsets)
    if years.isna().any():
        also = ", or name the visits' dates with `date`" if reader.log.in_study_file else ""
        raise ValueError(
            f"{reader.quote(cells[years.isna()])}: a date, but none of that subject's visits has one. Give deaths in "
            f"the terms of the visits' times{also}."
        )
    return years


def _is_age(name: object) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))  # as in DeathAge
    return bool(re.search(AGE, spaced.lower()))


def _check_against_visits(record: Record, cells: pd.Series, years: pd.Series, last_visits: pd.DataFrame) -> None:
    """A death comes no earlier than the subject's last visit, and within a lifetime of it. All go by the same rows."""
    reader = record.reader
    survival = years - last_visits[TIME]
    if len(early := cells[survival < -SAME_TIME]):
        visit = last_visits["row"][early.index[0]]
        raise ValueError(
            f"{reader.quote(early)}: a death before a visit. The first of these subjects has a later visit at row "
            f"{visit}. A death is timed as the visits are, and is blank for the living. {reader.if_gap(early[:1])}"
        )
    late = cells[survival > LONGEST_SURVIVAL]
    if len(late) and not reader.trusts(cells.name):
        raise ValueError(
            f"{reader.quote(late)}: a death over {LONGEST_SURVIVAL} years after the subject's last visit. Give it in "
            f"the terms of the visits' times. {reader.if_gap(late[:1])} {reader.if_real(cells.name)}"
        )


def _row_names(record: Record, cells: pd.Series) -> list[str]:
    """Each cell's row, with its file if it has one."""
    log = record.reader.log
    return [f"{row} of {log.source}" if log.in_study_file else str(row) for row in cells.index]


def _refuse_second_deaths(deaths: pd.DataFrame) -> None:
    """All the rows that give a subject's death must agree."""
    first = deaths.groupby(KEY)[["years", "row"]].transform("first")
    differs = np.abs(deaths["years"] - first["years"]) > SAME_TIME
    if differs.any():
        k = differs.idxmax()
        raise ValueError(
            f"Row {first['row'][k]} and row {deaths['row'][k]} give one subject two different times of death "
            f"({deaths[KEY][differs].nunique()} such subject(s) in all). Keep the right one."
        )
