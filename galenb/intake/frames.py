"""Reading the DataFrame that `Cohort.from_frame` is given, as `galenb.io.table` reads a table of a study."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from galenb.about import About
from galenb.errors import nearest
from galenb.intake import checks
from galenb.intake.arguments import plain
from galenb.intake.cells import each
from galenb.intake.columns import DATE, DEATH, DIAGNOSIS, ICV, KEY, SITE, SUBJECT, TIME, Reader
from galenb.intake.deaths import Record, times_of_death
from galenb.intake.events import clock_of
from galenb.intake.log import Log
from galenb.intake.onset import stages_at_visits
from galenb.intake.patterns import Chooser, among_features
from galenb.intake.stages import Stages, read_diagnoses
from galenb.intake.timing import read_years
from galenb.intake.visits import Roles


class Single(NamedTuple):
    """The roles that one column fills."""

    subject: str
    time: str
    diagnosis: str | None
    icv: str | None
    site: str | None
    death: str | None
    onset: str | None


def read(
    table: pd.DataFrame, single: Single, roles: Roles, about: About, stages: Stages, exact_ids: bool, reader: Reader
) -> tuple[pd.DataFrame, Roles, About]:
    """The checked visits, ready for `arrange`; and `roles` and `about` with their patterns turned into columns."""
    log = reader.log
    table = table.rename(columns=plain)
    if not table.index.is_unique or isinstance(table.index, pd.MultiIndex):
        table = table.reset_index(drop=True)  # so that a message can point at one row
    roles = _choose_columns(table, single, roles, reader)
    # A model never reads the site or the death, so `about` need not remember that they were trusted.
    read_by_models = {role: getattr(single, role) for role in ("subject", "time", "diagnosis", "icv")}
    about = replace(
        about,
        volumes=among_features(about.volumes, roles.features, "volumes", log),
        structures={
            name: among_features(parts, roles.features, "structures", log) for name, parts in about.structures.items()
        },
        ranges=checks.score_ranges(roles.scores, about.ranges, log),
        trust=reader.trusted([*roles.features, *roles.scores, *roles.covariates], read_by_models),
    )
    log.settle()

    table = _rows_with_a_visit(table, single, reader)
    head = pd.DataFrame({SUBJECT: table[single.subject]})
    for name in (single.subject, single.time):
        reader.require_filled(table[name].mask(each(table[name], str).str.strip() == ""))
    keys = reader.subject_keys(table[single.subject], exact_ids)
    with log.catching():
        head[TIME], dated = read_years(reader, table[single.time], keys, single.time)
    if single.site is not None:
        head[SITE] = reader.labels(table[single.site])

    categories = [name for name in roles.covariates if name == single.site or _is_category(table[name], reader)]
    measures = [*roles.features, *roles.scores, *roles.shapes]
    quantities = [name for name in roles.covariates if name not in categories]
    icv = [] if single.icv is None else [single.icv]
    values = reader.numbers(table[list(dict.fromkeys([*measures, *quantities, *icv]))])
    checks.check_values(values, reader, roles.scores, {*about.volumes, *icv}, about.ranges)
    if icv:
        head[ICV] = values[single.icv]
    if single.diagnosis is not None:
        column = table[single.diagnosis]
        head[DIAGNOSIS] = read_diagnoses(reader.labels(column), stages, reader)
        if not len(stages) and getattr(column.dtype, "ordered", False):
            levels = column.cat.categories.to_series(name=column.name)
            stages = replace(reader, log=Log("")).labels(levels).dropna().tolist()  # its gaps are counted already
    words = pd.DataFrame({name: reader.labels(table[name]) for name in categories}, table.index)
    log.settle()

    clock = clock_of(reader, table[single.time], single.time, dated)
    with log.catching():
        if single.death is not None:
            visits = pd.DataFrame({KEY: keys, TIME: head[TIME], DATE: np.nan})
            head[DEATH] = times_of_death([Record(table[single.death], keys, reader, clock)], visits, dated)
        if single.onset is not None:
            head[DIAGNOSIS] = stages_at_visits(head, table[single.onset], list(stages), reader, clock)
    log.settle()
    return pd.concat([head, values, words], axis=1), roles, replace(about, stages=tuple(stages))


def _choose_columns(table: pd.DataFrame, single: Single, roles: Roles, reader: Reader) -> Roles:
    log = reader.log
    for argument, name in single._asdict().items():
        if pd.api.types.is_list_like(name) or (name is None and argument in ("subject", "time")):
            raise ValueError(f"`{argument}` must name one column, not {name!r}.")
    alone = {argument: [name] for argument, name in single._asdict().items() if name is not None}
    chooser = Chooser(table.columns, [name for (name,) in alone.values()], log)
    covariates, shapes = chooser.expand(roles.covariates), chooser.expand(roles.shapes)
    scores = chooser.expand(roles.scores)
    modalities = {name: chooser.expand(patterns) for name, patterns in roles.modalities.items()}
    roles = Roles(modalities, scores, covariates, shapes)

    repeated = set(table.columns[table.columns.duplicated()])
    named = alone | {"modalities": roles.features, "scores": scores, "covariates": covariates, "shapes": shapes}
    for argument, names in named.items():
        for name in names:
            if name not in table:
                log.problem(f"`{argument}`: the table has no column {name!r}.{nearest(name, table)}")
            elif name in repeated:
                log.problem(f"The table has more than one column named {name!r}.")
    reader.check_names(table.columns, [*covariates, *alone.get("site", [])])
    log.settle()
    return replace(roles, modalities=chooser.without_empty(modalities, table))


def _rows_with_a_visit(table: pd.DataFrame, single: Single, reader: Reader) -> pd.DataFrame:
    if table[single.subject].isna().any():
        table = table[table.notna().any(axis=1)]
    coded = reader.coded_times(table[single.time])
    if coded.any():
        reader.log.count("rows dropped: a time that is listed in `missing`", coded.sum())
        table = table[~coded]
    if table.empty:
        raise ValueError("The table has no visits.")
    return table


def _is_category(column: pd.Series, reader: Reader) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) or reader.is_category(column, text_is_meant=True)
