"""Checking a table of visits and taking it apart into the fields of a Cohort."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.times import to_years

STRIP = 32  # columns searched at a time for a change within a subject
STAGE_ORDER = ["nc", "cn", "nl", "hc", "control", "normal", "smc", "emci", "mci", "lmci", "ad", "dementia"]


def unpack(
    table: pd.DataFrame,
    subject: str,
    time: str,
    time_unit: str,
    modalities: Mapping[str, Sequence[str]],
    scores: Sequence[str],
    diagnosis: str | None,
    covariates: Sequence[str],
    icv: str | None,
    shapes: Sequence[str],
    about: dict[str, Any],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a Cohort and of its About. The arguments are those of `Cohort.from_frame`."""
    groups = {name: _names(columns) for name, columns in modalities.items()}
    features = [column for columns in groups.values() for column in columns]
    scores, covariates, volumes = _names(scores), _names(covariates), _names(about.get("volumes", ()))
    if not groups or not all(groups.values()):
        raise ValueError("Give at least one modality, and at least one column in each.")
    if twice := [name for name, count in Counter([*features, *scores]).items() if count > 1]:
        raise ValueError(f"Columns {twice[:10]} are named more than once among the modalities and scores.")
    if stray := [name for name in volumes if name not in features]:
        raise ValueError(f"Volumes {stray[:10]} are in no modality.{nearest(stray[0], features)}")
    _check_columns(table, [subject, time, *features, *scores, *covariates, *shapes, *filter(None, [diagnosis, icv])])

    if table[subject].isna().any():
        table = table[table.notna().any(axis=1)]
    subjects, owner, years, order = _arrange(table[subject], table[time], time_unit)
    labels = table[diagnosis].take(order) if diagnosis else pd.Series([None] * len(table))
    values = _numbers(table, features, order)
    static = _hold_static(values, owner, groups, about.get("static", ()))
    fields = {
        "subjects": subjects,
        "owner": owner,
        "time": years,
        "diagnosis": np.where(labels.notna(), labels.astype(object), np.array(None)),
        "icv": _numbers(table, [icv], order)[:, 0] if icv else np.full(len(table), np.nan),
        "features": pd.DataFrame(values, columns=features, copy=False),
        "scores": pd.DataFrame(_numbers(table, scores, order), columns=list(scores)),
        "covariates": table[list(covariates)].take(order).reset_index(drop=True),
        "shapes": pd.DataFrame(_numbers(table, shapes, order), columns=list(shapes)),
        "modalities": groups,
    }
    _numbers(table, list(fields["covariates"].select_dtypes("number")), order)
    return fields, about | {"stages": _stages(labels, about.get("stages", ())), "static": static, "volumes": volumes}


def _names(columns: Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _check_columns(table: pd.DataFrame, names: list[str]) -> None:
    if absent := [name for name in names if name not in table]:
        raise ValueError(" ".join(f"The table has no column {name!r}.{nearest(name, table)}" for name in absent[:10]))
    if twice := sorted(set(table.columns[table.columns.duplicated()]) & set(names)):
        raise ValueError(f"The table has more than one column named {twice[:10]}.")
    if not table[names[0]].notna().any() and not table.notna().any(axis=None):
        raise ValueError("The table has no visits.")


def natural(name: object) -> tuple[list[Any], str]:
    """A sort key under which 9 precedes 10, whether ids come as numbers or as text."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(name)))], str(name)


def _arrange(ids: pd.Series, times: pd.Series, unit: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The sorted subjects; each visit's owner and years since baseline; and the rows' order."""
    for column in (ids, times):
        if column.isna().any():
            raise ValueError(f"Column {column.name!r} is missing a value at row {column.index[column.isna()][0]}.")
    subjects = pd.Index(sorted(ids.unique(), key=natural))
    if twice := [name for name, count in Counter(str(name).strip() for name in subjects).items() if count > 1]:
        raise ValueError(f"Column {ids.name!r} spells the id {twice[0]!r} in two ways, which would split a subject.")
    owner, years = subjects.get_indexer(ids), to_years(times, unit)[0]
    order = np.lexsort((years, owner))
    owner, years = owner[order], years[order]
    if len(again := np.flatnonzero((np.diff(owner) == 0) & (np.diff(years) == 0))):
        rows = ids.index[order[again[0] : again[0] + 2]].tolist()
        raise ValueError(
            f"Repeated visit: rows {rows} have the same {ids.name!r} and {times.name!r} ({len(again)} duplicate(s) "
            "in all). Keep one row per visit."
        )
    return subjects.to_numpy(), owner, years - years[np.searchsorted(owner, owner)], order


def _numbers(table: pd.DataFrame, columns: Sequence[str], order: np.ndarray) -> np.ndarray:
    """These columns as floats, with the rows in this order."""
    part = table[list(columns)]
    for name in part.select_dtypes(exclude=["number", "bool"]):
        parsed = pd.to_numeric(part[name].astype(object), errors="coerce")
        if len(words := part[name][parsed.isna() & part[name].notna()]):
            raise ValueError(f"Column {name!r} has text, {words.iloc[0]!r}, at row {words.index[0]}: not a number.")
        part = part.assign(**{name: parsed})
    given, values = part.astype(float).to_numpy(), np.empty(part.shape)
    if np.isinf(given).any():
        row, column = np.argwhere(np.isinf(given))[0]
        raise ValueError(f"Column {columns[column]!r} has an infinite value at row {table.index[row]}.")
    values[np.argsort(order)] = given
    return values


def _hold_static(
    values: np.ndarray, owner: np.ndarray, groups: Mapping[str, Sequence[str]], declared: Sequence[str]
) -> tuple[str, ...]:
    """Find the modalities that never change within a subject, and copy them to the subject's other visits.

    Genotypes and declared ones reach every visit. Any other reaches later visits only: a scan taken once, in the
    third year, was not known at baseline.
    """
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    static = []
    edges = np.cumsum([len(columns) for columns in groups.values()])
    for name, block in zip(groups, np.split(values, edges[:-1], axis=1), strict=True):
        strips = np.split(block, range(STRIP, block.shape[1], STRIP), axis=1)
        if any((strip < np.fmax.reduceat(strip, starts)[owner]).any() for strip in strips):
            if name in declared:
                raise ValueError(f"Modality {name!r} is declared as measured once, but it changes within a subject.")
            continue
        once = np.fmax.reduceat(block, starts)
        if name in declared or np.isin(once[~np.isnan(once)], (0, 1, 2)).all():
            static.append(name)
            block[:] = once[owner]
        elif len(starts) < len(owner):
            static.append(name)
            block[:] = pd.DataFrame(block).groupby(owner).ffill()
    return tuple(static)


def _stages(labels: pd.Series, given: Sequence[Any]) -> tuple[Any, ...]:
    """The clinical order: as given, or that of an ordered category, of numbers, or of the usual names."""
    seen = labels.dropna().unique().tolist()
    if given:
        if stray := [label for label in seen if label not in given]:
            raise ValueError(f"Diagnoses {stray[:10]} are not among the stages {list(given)}.")
        return tuple(given)
    if getattr(labels.dtype, "ordered", False):
        return tuple(labels.cat.categories)
    if pd.api.types.is_numeric_dtype(labels):
        return tuple(sorted(seen))
    if all(str(label).lower() in STAGE_ORDER for label in seen):
        return tuple(sorted(seen, key=lambda label: STAGE_ORDER.index(label.lower())))
    return ()
