"""Choosing one row for each visit of a table that repeats some."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from galenb.intake.columns import DATE, KEY, TIME
from galenb.io.sheet import HEAD, VISIT, Sheet


@dataclass
class Repeats:
    """Both go by the row that was kept. They matter only if the study keeps that visit too."""

    fillers: dict[Any, list[Any]] = field(default_factory=dict)  # the lesser rows that filled its gaps
    clashes: dict[Any, str] = field(default_factory=dict)  # what to say of an equally good row that differs


def one_per_visit(rows: pd.DataFrame, merit: pd.Series, sheet: Sheet) -> tuple[pd.DataFrame, Repeats]:
    """Of a visit's rows, the one with the lowest `merit`."""
    unplaced = rows[TIME].isna()
    by = [rows[KEY], rows[TIME], rows[VISIT].where(unplaced), rows[DATE].where(unplaced)]
    slot = rows.groupby(by, dropna=False).ngroup()
    again = slot.duplicated(keep=False) & rows[KEY].notna()
    if sheet.spec.time:
        again &= rows[[TIME, DATE]].notna().any(axis=1)
    if not again.any():
        return rows, Repeats()

    order = pd.DataFrame({"slot": slot, "merit": merit, "date": rows[DATE]})[again]
    order["blank"] = rows[again].drop(columns=HEAD).isna().all(axis=1)
    order = order.sort_values(["slot", "blank", "merit", "date"])
    copies = rows.loc[order.index].drop(columns=HEAD).assign(**{KEY: order["slot"]}).duplicated()
    copies |= order["blank"] & order["slot"].duplicated()
    sheet.log.count("rows dropped: an exact or empty copy of another", copies.sum())
    order = order[~copies]

    lesser = order["slot"].duplicated()
    kept = order.index.to_series().groupby(order["slot"]).transform("first")
    best, repeats = rows.loc[order.index[~lesser]], Repeats()
    what = "visit" if sheet.spec.time or sheet.spec.visit else "subject, and no `time` is named"
    for row, tied in kept[order.duplicated(["slot", "merit"], keep=False)].groupby(kept):
        repeats.clashes[row] = (
            f"Rows {tied.index[:2].tolist()} differ, but are duplicates of one {what}. Keep one: delete the other, or "
            "leave it out with `drop`."
        )
    if sheet.fills:
        best = rows.loc[order.index].groupby(order["slot"]).first().set_axis(best.index)
        repeats.fillers = {row: others.index.tolist() for row, others in kept[lesser].groupby(kept)}
    what = "screening rows merged into the baseline" if sheet.fills else "rows dropped: a lesser repeat of a scan"
    sheet.log.count(what, (lesser & ~order.duplicated(["slot", "merit"])).sum())
    return pd.concat([rows[~again], best]), repeats
