"""Times of death: reading them on the same clock as the visits, and checking that they fit those visits."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from galenb.intake.cells import among
from galenb.intake.columns import DATE, KEY, TIME, Reader
from galenb.intake.events import Clock, event_years, filled_cells

FLAG_WORDS = ("yes", "no", "y", "n", "true", "false", "t", "f", "dead", "died", "deceased", "alive", "living")
SAME_TIME = 1e-5  # years, or five minutes: times that differ by less differ by round-off alone
LONGEST_SURVIVAL = 50  # years after a last visit. An elderly subject's age, mistaken for a wait, is more than this.
MANY_SUBJECTS = 20  # among so many, it is worth a word if nobody is alive
NOBODY_ALIVE = (
    "Every subject has a time of death. If the column gives the end of follow-up for the living too, as in a table "
    "for survival analysis, leave their cells blank. If all really have died, name the column in `trust`."
)


class Record(NamedTuple):
    """One table's column of deaths, as it was typed."""

    cells: pd.Series
    subjects: pd.Series  # whose each row is
    reader: Reader
    clock: Clock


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
            cells = filled_cells(record.reader, record.cells[record.subjects.isin(last_visits.index)])
            if cells.empty:
                continue
            _refuse_flags(record, cells, len(last_visits))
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


def _refuse_flags(record: Record, cells: pd.Series, n_subjects: int) -> None:
    """A flag says who died, and not when. Read as a time, 1 would be a death after one year, and 0 one at baseline."""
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


def _on_the_visits_scale(record: Record, cells: pd.Series, visits: pd.DataFrame, dated: bool) -> pd.Series:
    """Each death in years, from the same origin as the TIME of `visits`, which are in order of time."""
    reader = record.reader
    years, are_dates = event_years(reader, cells, record.clock._replace(dated=dated))
    if are_dates == dated:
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
