"""The checks on values, which every table gets, and on a whole cohort. Each refusal names its way through."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from galenb import extremes
from galenb.clinical import ERRATIC, known_range
from galenb.errors import nearest
from galenb.intake import odd
from galenb.intake.columns import Reader
from galenb.intake.log import Log

Ranges = Mapping[str, tuple[float, float]]

WIDE = 50  # among more columns than this, some skewed one is bound to end in a single 98 by chance
COPIED_VISITS = 3
LONG_FOLLOW_UP = 3  # years in which some diagnoses would change
MANY_FOLLOWED = 20  # subjects followed for that long
UNCHANGING = "subjects followed for years, while nobody's diagnosis changes"
HINDSIGHT = (
    "Nobody's diagnosis changes, though {count} subjects were followed for {years} years or more. If the column says "
    'who "ever" fell ill, it tells the future, and forecasts that read it will look better than they are. Give the '
    "diagnosis as it was known at each visit, or name the column that says when they fell ill as `onset`. If it is a "
    "group fixed at enrolment, name the column in `trust`."
)


def score_ranges(scores: Sequence[str], declared: Mapping[str, Sequence[float]], log: Log) -> dict[str, tuple]:
    """Each score's limits, where they are declared or well known."""
    ranges = {name: (float(known[0]), float(known[1])) for name in scores if (known := known_range(name))}
    for name, limits in declared.items():
        ends = pd.to_numeric(np.ravel(np.array(limits, dtype=object)), errors="coerce")
        if name not in scores:
            log.problem(f"`ranges` names {name!r}, which is not a score.{nearest(name, scores)}")
        elif len(ends) != 2 or not ends[0] < ends[1]:
            log.problem(f"`ranges` needs a lowest and a highest value for {name!r}, not {limits!r}.")
        else:
            ranges[name] = (float(ends[0]), float(ends[1]))
    return ranges


def check_values(
    values: pd.DataFrame,
    reader: Reader,
    scores: Collection[str],
    volumes: Collection[str],
    ranges: Ranges,
    as_typed: pd.DataFrame | None = None,
) -> None:
    """Stop at a score outside its range, a code for a gap, or a slip in a score or a volume.

    `as_typed` holds the cells behind any columns that were summed or scaled, since that would disguise a code.
    """
    before = len(reader.log.problems)
    if as_typed is not None:
        _question_codes(as_typed, reader, scores)
    if len(reader.log.problems) > before:
        return
    ranges = {name: limits for name, limits in ranges.items() if name in values}
    for name, limits in ranges.items():
        _check_range(values[name], limits, reader)
    bounded = [name for name, limits in ranges.items() if np.isfinite(limits).all()]
    questioned = {*bounded, *_question_codes(values, reader, scores, exempt=bounded)}
    volumes = {name for name in volumes if not ERRATIC.search(str(name))}
    for name in values.columns.intersection([*scores, *volumes]).difference(list(questioned), sort=False):
        column = as_typed[name] if as_typed is not None and name in as_typed else values[name]
        slips = column[odd.slips(column.to_numpy(), is_volume=name in volumes)]
        if len(slips) and not reader.trusts(name):
            advice = f"{reader.if_gap(slips)} {reader.if_real(name, name in scores)}"
            reader.log.problem(
                f"{reader.quote(slips)}, far from its other values, whose median is {column.median():.4g}. "
                f"Correct it if it is a slip, or in other units. {advice}"
            )


def _check_range(scores: pd.Series, limits: tuple[float, float], reader: Reader) -> None:
    low, high = limits
    outside = scores[(scores < low) | (scores > high)]
    if len(outside):
        wider = [float(min(low, np.floor(scores.min()))), float(max(high, np.ceil(scores.max())))]
        setting = reader.log.setting("ranges", {scores.name: [int(end) if end % 1 == 0 else end for end in wider]})
        where = " above the first table" if reader.log.in_study_file else ""
        reader.log.problem(
            f"{reader.quote(outside)}, outside its range of {low:g} to {high:g}. {reader.if_gap(outside)} "
            f"If the score has other limits, give them{where}, as in {setting.replace('Infinity', 'inf')}."
        )


def _question_codes(
    values: pd.DataFrame, reader: Reader, scores: Collection[str], exempt: Collection[str] = ()
) -> list[str]:
    """Ask about each column that seems to hold a code for a gap, and return their names."""
    array = values.to_numpy(float)
    lowest, highest = np.fmin.reduce(array, initial=np.nan), np.fmax.reduce(array, initial=np.nan)
    questioned = []
    for name in values.columns[np.isin(lowest, odd.ANY_CODE) | np.isin(highest, odd.ANY_CODE)]:
        coded = values[name][odd.gap_codes(values[name].to_numpy())]
        unmistakable = (coded < 0) | coded.isin(odd.as_stored(odd.NINES))
        by_chance = values.shape[1] > WIDE and len(coded) == 1 and not unmistakable.any()
        if len(coded) and not (by_chance or name in exempt or reader.trusts(name)):
            advice = f"{reader.if_gap(coded)} {reader.if_real(name, name in scores)}"
            reader.log.problem(f"{reader.quote(coded)}, unlike its other values. {advice}")
            questioned.append(name)
    return questioned


def count_extremes(features: pd.DataFrame, log: Log) -> None:
    counts = pd.Series(extremes.find(features.to_numpy())[0], features.columns)
    log.count_by_column("extreme values of {}: kept, with their pull on other subjects limited", counts)


def copied_subjects(markers: Sequence[np.ndarray], scores: np.ndarray, owner: np.ndarray) -> list[tuple[int, ...]]:
    """Groups of subjects who share three different visits in a row, each of which nobody else has.

    Whole numbers often agree by chance, but then others have such visits too. `markers` holds the modalities that
    change, with a row for each visit. They are also compared without the scores, which a copy may lack.
    """
    scans = [hash(tuple(block[row].tobytes() for block in markers)) for row in range(len(owner))]
    visits = [hash((scan, row.tobytes())) for scan, row in zip(scans, scores, strict=True)]
    scanned = np.zeros(len(owner), bool)
    for block in markers:
        scanned |= ~np.isnan(block).all(axis=1)
    measured = scanned | ~np.isnan(scores).all(axis=1)
    groups = _sharing(np.array(visits)[measured].tolist(), owner[measured].tolist())
    groups += _sharing(np.array(scans)[scanned].tolist(), owner[scanned].tolist())
    return list(dict.fromkeys(groups))


def _sharing(visits: list[int], owners: list[int]) -> list[tuple[int, ...]]:
    if len(set(visits)) == len(visits):  # the usual case, and a quick one
        return []
    holders = defaultdict(set)
    for visit, subject in zip(visits, owners, strict=True):
        holders[visit].add(subject)
    runs = defaultdict(set)
    for start in range(len(visits) - COPIED_VISITS + 1):
        run, subjects = visits[start : start + COPIED_VISITS], owners[start : start + COPIED_VISITS]
        if subjects[0] == subjects[-1] and len(set(run)) == COPIED_VISITS:
            runs[tuple(run)].add(subjects[0])
    groups = [group for run, group in runs.items() if len(group) > 1 and all(holders[v] == group for v in run)]
    return [tuple(sorted(group)) for group in groups]


def note_hindsight(diagnosis: np.ndarray, owner: np.ndarray, years: np.ndarray, log: Log) -> None:
    """Say so if a diagnosis looks as if it was copied back from the end. Groups fixed at enrolment look the same."""
    visits = pd.DataFrame({"diagnosis": diagnosis, "years": years, "owner": owner}).dropna()
    by_subject = visits.groupby("owner")
    followed = int((by_subject["years"].max() - by_subject["years"].min() >= LONG_FOLLOW_UP).sum())
    changes = (by_subject["diagnosis"].nunique() > 1).any()
    if followed >= MANY_FOLLOWED and visits["diagnosis"].nunique() > 1 and not changes:
        log.count(UNCHANGING, followed)
        warnings.warn(HINDSIGHT.format(count=followed, years=LONG_FOLLOW_UP), stacklevel=4)
