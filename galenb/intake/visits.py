"""The last step of reading: from a table of checked visits to the fields of a Cohort."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from galenb.about import About
from galenb.errors import nearest
from galenb.intake import checks
from galenb.intake.cells import category_key, label_key, natural, one_spelling
from galenb.intake.columns import DEATH, DIAGNOSIS, ICV, SITE, SUBJECT, TIME
from galenb.intake.log import Log
from galenb.intake.stages import settle_diagnoses

MOST_COPIES = 100  # that one message lists


@dataclass(frozen=True)
class Roles:
    """The roles that lists of columns fill."""

    modalities: Mapping[str, Sequence[str]]
    scores: Sequence[str] = ()
    covariates: Sequence[str] = ()
    shapes: Sequence[str] = ()

    @property
    def features(self) -> list[str]:
        return [column for columns in self.modalities.values() for column in columns]


def arrange(visits: pd.DataFrame, roles: Roles, about: About, log: Log) -> dict[str, Any]:
    """Sort the visits, and take them apart. They have SUBJECT, TIME in years, and perhaps the other roles."""
    _check_roles(visits, roles, about, log)
    subjects = pd.Index(sorted(visits[SUBJECT].unique(), key=natural))
    owner, years = subjects.get_indexer(visits[SUBJECT]), visits[TIME].to_numpy(float)
    order = np.lexsort((years, owner))
    owner, years = owner[order], years[order]
    baseline = years[np.searchsorted(owner, owner)]
    years = years - baseline
    if len(again := np.flatnonzero((np.diff(owner) == 0) & (np.diff(years) == 0))):
        rows = visits.index[order[again[0] : again[0] + 2]].tolist()
        log.problem(
            f"Repeated visit: rows {rows} have the same subject and time ({len(again)} duplicate(s) in all). "
            "Keep one row per visit."
        )

    def numbers(columns: Sequence[str]) -> np.ndarray:
        values = np.empty((len(visits), len(columns)))
        values[np.argsort(order)] = visits.reindex(columns=list(columns)).to_numpy(float)
        return values

    values, scores = numbers(roles.features), numbers(roles.scores)
    changing = _hold_static(values, owner, roles, about.static, log)
    features = pd.DataFrame(values, columns=roles.features, copy=False)
    covariates = visits[list(roles.covariates)].take(order).reset_index(drop=True)
    for name in covariates.select_dtypes(exclude="number"):
        covariates[name] = one_spelling(covariates[name], category_key)
    labels = visits[DIAGNOSIS].take(order) if DIAGNOSIS in visits else pd.Series([None] * len(visits))
    diagnosis, stages = settle_diagnoses(labels, about.stages)
    sites = visits[SITE].take(order) if SITE in visits else pd.Series([None] * len(visits))
    last_visit = years[np.searchsorted(owner, owner, side="right") - 1]
    death = np.maximum(numbers([DEATH])[:, 0] - baseline, last_visit)  # round-off must not put it before a visit

    if "subject" not in about.trust:
        _refuse_copies(checks.copied_subjects(changing, scores, owner), subjects, log)
    log.settle()
    if "diagnosis" not in about.trust:
        checks.note_hindsight(diagnosis, owner, years, log)
    checks.count_extremes(features, log)
    return {
        "subjects": subjects.to_numpy(),
        "owner": owner,
        "time": years,
        "diagnosis": diagnosis,
        "icv": numbers([ICV])[:, 0],
        "site": one_spelling(sites, label_key).to_numpy(),
        "death": death,
        "features": features,
        "scores": pd.DataFrame(scores, columns=list(roles.scores)),
        "covariates": covariates,
        "shapes": pd.DataFrame(numbers(roles.shapes), columns=list(roles.shapes)),
        "modalities": {name: tuple(columns) for name, columns in roles.modalities.items()},
        "about": replace(about, stages=stages, intake=log.lines()),
    }


def _check_roles(visits: pd.DataFrame, roles: Roles, about: About, log: Log) -> None:
    if not roles.modalities and not roles.scores:
        log.problem("Give `modalities` at least one modality, or name some `scores`.")
    if not all(roles.modalities.values()):
        log.problem("Give `modalities` at least one column in each modality.")
    if twice := [name for name, count in Counter([*roles.features, *roles.scores]).items() if count > 1]:
        log.problem(f"Columns {twice[:10]} are named more than once among the modalities and scores.")
    if both := visits.columns[visits.columns.duplicated()].tolist():
        log.problem(f"Columns {both[:10]} cannot be both categories and measures.")
    for name in about.static:
        if name not in roles.modalities:
            log.problem(f"`static` names {name!r}, which is no modality.{nearest(name, roles.modalities)}")
    log.settle()


def _hold_static(
    values: np.ndarray, owner: np.ndarray, roles: Roles, static: Sequence[str], log: Log
) -> list[np.ndarray]:
    """Copy each static modality to all of a subject's visits, in place. Returns the other modalities' columns."""
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    edges = np.cumsum([len(columns) for columns in roles.modalities.values()])
    changing = []
    for (name, columns), end in zip(roles.modalities.items(), edges, strict=True):
        block = values[:, end - len(columns) : end]
        if name not in static:
            changing.append(block)
            continue
        highest = np.fmax.reduceat(block, first)[owner]
        if (varies := (block < highest).any(axis=0)).any():
            log.problem(f"`static` names {name!r}, but its column {columns[varies.argmax()]!r} changes in a subject.")
        block[:] = highest
    return changing


def _refuse_copies(groups: list[tuple[int, ...]], subjects: pd.Index, log: Log) -> None:
    if groups:
        examples = "; ".join(
            " and ".join(map(repr, subjects[list(group[:3])].tolist())) for group in groups[:MOST_COPIES]
        )
        log.problem(
            f"At least {len(groups)} subject(s) seem to be copied under a second id, with identical rows at "
            f"{checks.COPIED_VISITS} or more visits: {examples}. A model would be tested on people that it was trained "
            f"on. Keep one of each{', with `drop`' if log.in_study_file else ''}. If they really are different people, "
            "name the column of ids in `trust`."
        )
