"""Joining tables by subject and visit: on equal times, on a visit's label, or on the nearest date."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from galenb.intake.cells import each, label_key
from galenb.intake.columns import DATE, ICV, KEY, SUBJECT, TIME
from galenb.intake.odd import SLIP_APART
from galenb.intake.times import PER_YEAR
from galenb.io.grids import check_size
from galenb.io.masks import FILES
from galenb.io.sheet import HEAD, VISIT
from galenb.io.table import Part

NEAR_DAYS = 30  # two tables' times this close are probably one visit, and the study file must say
MARKERS_APART = 100  # times by which two tables' medians may differ, in a measure that is no volume
UNCODED_DAYS = 90  # how far from a known visit an ADNI row with a code such as v06 may lie


def place(parts: list[Part]) -> tuple[pd.DataFrame, bool, list[np.ndarray]]:
    """Every visit; whether their times are dates; and for each table, its row at each visit, or -1."""
    timed = sorted((part for part in parts if not part.once), key=lambda part: (not part.spec.time, _has_masks(part)))
    visits = (timed or parts)[0].rows[HEAD][:0]
    if not timed:
        visits = (
            pd.concat([part.rows[HEAD] for part in parts]).drop_duplicates(KEY, ignore_index=True).fillna({TIME: 0})
        )
    dated, visit_of_row = bool(timed) and timed[0].dated, {}
    in_order = [*timed, *(part for part in parts if part.once)]
    for k, part in enumerate(in_order):
        with part.log.catching():
            _check_ids(part, in_order[:k])
            if not part.once:
                visits, visit_of_row[id(part)] = _place(part, visits, dated)
    parts[0].log.settle()
    check_size(len(visits), len({name for part in parts for name in part.rows} - set(HEAD)))

    places = []
    for part in parts:
        if part.once:
            known = part.rows[KEY].isin(visits[KEY])
            part.log.count("rows dropped: a subject with no visit in the other tables", (~known).sum())
            part.log.count("subjects who are not in this table", visits[KEY].nunique() - known.sum())
            rows = pd.Index(part.rows[KEY]).get_indexer(visits[KEY])
        else:
            rows = np.full(len(visits), -1)
            placed = np.flatnonzero(visit_of_row[id(part)] >= 0)
            rows[visit_of_row[id(part)][placed]] = placed
        places.append(rows)
    return visits.assign(**{SUBJECT: visits.groupby(KEY)[SUBJECT].transform("first")}), dated, places


def combine(
    visits: pd.DataFrame, parts: list[Part], places: list[np.ndarray], volumes: Collection[str]
) -> pd.DataFrame:
    """The visits with every table's measures."""
    for part, rows in zip(parts, places, strict=True):
        values = part.rows.drop(columns=HEAD).reset_index(drop=True).reindex(rows).set_axis(visits.index)
        _check_magnitudes(visits, values, [ICV, *volumes], part)
        visits = _add(visits, values, part)
    return visits


def _has_masks(part: Part) -> bool:
    return FILES[0] in part.rows


def _check_ids(part: Part, earlier: list[Part]) -> None:
    """A table must share ids with the earlier ones, unless it is a further batch of subjects with the same measures."""
    if not earlier:
        return
    others = pd.concat([other.rows[[KEY, SUBJECT]] for other in earlier])
    ours, theirs = (rows[[KEY, SUBJECT]].drop_duplicates(KEY).set_index(KEY)[SUBJECT] for rows in (part.rows, others))
    shared = ours.index.intersection(theirs.index)
    if len(theirs) and len(ours) and shared.empty and not any(_same_measures(part, other) for other in earlier):
        raise ValueError(
            f"It has no ids in common with the other tables: its own are like {ours.iloc[0]!r}, and theirs like "
            f"{theirs.iloc[0]!r}. Spell them alike, or cut the id out of a longer text with `ids`."
        )
    part.log.count("ids matched to another spelling, as 007 to 7", (ours[shared] != theirs[shared]).sum())


def _same_measures(one: Part, other: Part) -> bool:
    """Whether each table has most of the other's measures. Two versions of one tool differ in a few."""
    ours, theirs = (set(part.rows.columns) - set(HEAD) for part in (one, other))
    return one.once == other.once and 2 * len(ours & theirs) > max(len(ours), len(theirs))


def _place(part: Part, visits: pd.DataFrame, dated: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """The visits with any that this table adds, and each of its rows' position among them, or -1."""
    rows, window = part.rows[HEAD].reset_index(drop=True), part.spec.window_days
    comparable = bool(part.spec.time) and part.dated == dated
    if window and len(visits):
        on = DATE if rows[DATE].notna().any() and visits[DATE].notna().any() else TIME
        if on == TIME and not comparable:
            raise ValueError("To join by nearest date, this table and an earlier one each need dates: name `date`.")
        place, why = _nearest(rows, visits, on, window), f"no free visit within {window:g} days"
    elif not comparable:
        if visits.empty:
            raise ValueError("Its visits have labels but no times. Name a `time`, or add a table with both.")
        if rows[VISIT].isna().all() or visits[VISIT].isna().all():
            raise ValueError(
                "Its visits cannot be matched with the other tables'. Give all tables dates, or all elapsed times; or "
                "name a `visit` label in both; or name `date` in the one without dates, and set window_days here."
            )
        place, why = _equal(rows, visits, VISIT), "no visit with that label"
    else:
        place, why = _equal(rows, visits, TIME), "no such visit, or none that its code or date identifies"
        new = (place < 0) & rows[TIME].notna().to_numpy()
        free = visits.drop(index=place[place >= 0])
        if window is None and len(near := np.flatnonzero(_nearest(rows[new], free, TIME, NEAR_DAYS) >= 0)):
            raise ValueError(
                f"{len(near)} rows, such as row {part.rows.index[new][near[0]]}, lie within {NEAR_DAYS} days of an "
                "earlier table's visit. Set window_days to join them to it, or window_days = 0 to keep them apart."
            )
        if (uncoded := rows[TIME].isna().to_numpy()).any():
            if visits[DATE].isna().all() or rows[DATE].isna().all():
                raise ValueError(
                    f"The visit code at row {part.rows.index[uncoded][0]} names no month, as y1 and v06 do not "
                    f'({uncoded.sum()} rows in all). Set time = "EXAMDATE", list ADNIMERGE first, or `drop` them.'
                )
            place[uncoded] = _nearest(rows[uncoded], free, DATE, UNCODED_DAYS)
            part.log.count("rows placed by their date, as their code names no month", (place[uncoded] >= 0).sum())
        if not _has_masks(part):
            part.log.count("rows that add a visit", new.sum() if len(visits) else 0)
            place[new] = len(visits) + np.arange(new.sum())
            visits = pd.concat([visits, rows[new]], ignore_index=True)
    if (place < 0).all():
        raise ValueError(f"None of its rows joins a visit of the other tables: {why}.")
    part.log.count(f"rows dropped: {why}", (place < 0).sum())
    known = rows[place >= 0].set_axis(place[place >= 0]).reindex(visits.index)
    return visits.assign(**{c: visits[c].where(visits[c].notna(), known[c]) for c in (DATE, VISIT)}), place


def _equal(rows: pd.DataFrame, visits: pd.DataFrame, on: str) -> np.ndarray:
    def keys(frame: pd.DataFrame) -> zip:
        return zip(frame[KEY], frame[on].round(6) if on == TIME else frame[on], strict=True)

    known = visits[visits[on].notna()]
    positions = dict(zip(keys(known), known.index, strict=True))
    if len(positions) < len(known):
        raise ValueError("An earlier table gives two of a subject's visits the same `visit` label.")
    return np.array([positions.get(key, -1) for key in keys(rows)], int)


def _nearest(rows: pd.DataFrame, visits: pd.DataFrame, on: str, days: float) -> np.ndarray:
    """Each row's visit within the window. The closest pairs are made first, and a visit takes one row."""
    left = pd.DataFrame({KEY: rows[KEY].astype(object).to_numpy(), "at": rows[on].to_numpy(), "row": range(len(rows))})
    pairs = left.merge(visits[[KEY, on]].astype({KEY: object}).reset_index(names="visit"), on=KEY)
    pairs["gap"] = ((pairs["at"] - pairs[on]).abs() * PER_YEAR["days"]).round(6)
    place, taken = np.full(len(rows), -1), set()
    for row, visit in pairs[pairs["gap"] <= days].sort_values(["gap", "at", on])[["row", "visit"]].to_numpy():
        if place[row] < 0 and visit not in taken:
            place[row] = visit
            taken.add(visit)
    return place


def _check_magnitudes(table: pd.DataFrame, values: pd.DataFrame, sizes: list[str], part: Part) -> None:
    """Litres are never merged with cubic millimetres, even where no visit has both."""
    shared = values.select_dtypes("number").columns.intersection(table.select_dtypes("number").columns)
    ratios = values[shared].abs().median() / table[shared].abs().median()
    limits = np.where(shared.isin(sizes), SLIP_APART, MARKERS_APART)
    for name, ratio in ratios[np.maximum(ratios, 1 / ratios).between(limits, np.inf, "neither")].items():
        column = part.spec.icv if name == ICV else name
        if part.reader.trusts(column):
            continue
        factor = 10.0 ** -round(np.log10(ratio))
        part.log.problem(
            f"Column {column!r} is about {ratio:.2g} times the size of an earlier table's {name.strip(' ()')}, so the "
            f"two cannot be merged. Put it in the same units, as with {part.log.setting('scale', {column: factor})}. "
            + part.reader.if_real(column)
        )


def _add(table: pd.DataFrame, values: pd.DataFrame, part: Part) -> pd.DataFrame:
    """A measure that is in two tables is one measure: each fills the other's gaps."""
    shared, differences = values.columns.intersection(table.columns), {}
    for name in shared:
        old, new = table[name], values[name]
        if old.dtype == new.dtype == float:
            same = np.isclose(old, new, rtol=1e-4, atol=0)
        else:
            old, same = old.astype(object), each(old, label_key) == each(new, label_key)
        if count := (old.notna() & new.notna() & ~same).sum():
            differences[name.strip(" ()")] = count
        table[name] = old.where(old.notna(), new)
    if part.lenient:
        part.log.count("values that differ from an earlier table's, which is kept", sum(differences.values()))
    elif differences:
        part.log.problem(f"{list(differences)[:10]} differ from the same columns of an earlier table. Use `rename`.")
    return pd.concat([table, values.drop(columns=shared)], axis=1)
