"""From a study file to a Cohort: read each table, join them, apply the study's selection and check what is left."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from galenb.about import About
from galenb.clinical import STRUCTURES
from galenb.cohort import Cohort
from galenb.intake import checks
from galenb.intake.cells import name_key
from galenb.intake.columns import DEATH, KEY, TIME
from galenb.intake.deaths import times_of_death
from galenb.intake.events import Clock
from galenb.intake.log import WHOLE, Log
from galenb.intake.patterns import among_features
from galenb.intake.times import years_of
from galenb.intake.visits import Roles, arrange
from galenb.io import adni, join
from galenb.io.masks import FILES, compare_masks
from galenb.io.study import Study, read_study
from galenb.io.table import Part, read_part
from galenb.shapes import SHAPES


def assemble(path: Path, alleles: Sequence[str]) -> Cohort:
    log = Log(path.name)
    study, specs = read_study(path, log)
    parts = []
    for spec in specs:
        own = log.of(Path(spec.path).name or spec.path)
        with own.catching():
            parts.append(read_part(spec, study, path.parent, alleles, own))
    if len(parts) < max(len(study.tables), 1):
        log.settle()
    roles = _roles(parts, log)
    about = _about(study, study.name or path.stem, parts, roles, log)
    log.settle()

    whole = log.of(WHOLE)
    with log.catching():
        visits, dated, places = join.place(parts)
        visits = _select(visits, dated, parts, study, whole)
        places = [rows[visits.index] for rows in places]
        for part, rows in zip(parts, places, strict=True):
            _check_kept_rows(part, part.rows.index[np.unique(rows[rows >= 0])], about)
        table = join.combine(visits, parts, places, about.volumes)
        if about.deaths:
            table[DEATH] = _deaths(visits, dated, parts, places)
    log.settle()
    for part in [part for part in parts if FILES[0] in part.rows][:1]:
        table = pd.concat([table, compare_masks(table, part.spec.labels, part.log)], axis=1)
    whole.count("subjects", table[KEY].nunique())
    whole.count("visits", len(table))
    return Cohort(**arrange(table, roles, about, whole))


def _roles(parts: list[Part], log: Log) -> Roles:
    """Every table's columns in each role. A column that is in two tables is one measure."""
    modalities: dict[str, list[str]] = {}
    for name, columns in (item for part in parts for item in part.modalities.items() if item[1]):
        modalities[name] = list(dict.fromkeys([*modalities.get(name, []), *columns]))
    scores = list(dict.fromkeys(name for part in parts for name in part.scores))
    if not modalities and not scores and not log.problems:
        log.problem("No table gives features or scores. Name some under [tables.modalities], `modality` or `scores`.")
    return Roles(
        modalities,
        scores=scores,
        covariates=list(dict.fromkeys(name for part in parts for name in part.covariates)),
        shapes=SHAPES if any(FILES[0] in part.rows for part in parts) else (),
    )


def _about(study: Study, name: str, parts: list[Part], roles: Roles, log: Log) -> About:
    for code in study.visits:
        if np.isnan(years_of(code)):
            log.problem(f"`visits` takes codes such as bl and m06, not {code!r}.")
    timed = {name for part in parts if not part.once for name in part.modalities}
    timeless = [name for name in roles.modalities if name not in timed]
    volumes = [name for part in parts for name in part.volumes] if study.volumes is None else study.volumes
    return About(
        name=name,
        simulated=study.simulated,
        credit=study.credit,
        stages=tuple(study.stages),
        static=tuple(dict.fromkeys([*timeless, *study.static])),
        volumes=among_features(volumes, roles.features, "volumes", log),
        ranges=checks.score_ranges(roles.scores, study.ranges, log),
        structures=_structures(study, roles.features, log),
        trust=tuple(dict.fromkeys(name for part in parts for name in part.trust)),
        palindromic=tuple(name for part in parts for name in part.palindromic),
        min_follow_ups=study.min_follow_ups,
        deaths=any(part.deaths is not None for part in parts),
    )


def _structures(study: Study, features: list[str], log: Log) -> dict[str, tuple[str, ...]]:
    """DIML's six structures: as the study file gives them, or by FreeSurfer's, UCSF's or ADNIMERGE's names."""
    spelling, structures = {name_key(name): name for name in features}, {}
    for (name, usual), merged in zip(STRUCTURES.items(), adni.MERGED, strict=True):
        ways = [usual, [adni.UCSF.get(column, column) for column in usual], [merged]]
        ways += [["BrainSegVolNotVent"]] if name == "WholeBrain" else []
        if found := [way for way in ways if all(name_key(column) in spelling for column in way)]:
            structures[name] = tuple(spelling[name_key(column)] for column in found[0])
    for name, patterns in study.structures.items():
        if name not in STRUCTURES:
            log.problem(f"`structures` has {name!r}; the structures are {list(STRUCTURES)}.")
        structures[name] = among_features(patterns, features, "structures", log)
    return structures


def _select(visits: pd.DataFrame, dated: bool, parts: list[Part], study: Study, log: Log) -> pd.DataFrame:
    """The visits that `required` and `visits` leave in the study."""
    for part in parts:
        if part.spec.required and (absent := ~visits[KEY].isin(part.rows[KEY])).any():
            log.count(f"subjects dropped: not in {part.log.source}", visits[KEY][absent].nunique())
            visits = visits[~absent]
    if study.visits:
        if dated:
            raise ValueError("`visits` selects by visit code, and this study's times are dates.")
        listed = visits[TIME].round(4).isin(np.round([years_of(code) for code in study.visits], 4))
        log.count("visits dropped: not among `visits`", (~listed).sum())
        log.count("subjects dropped: no visit among `visits`", visits[KEY].nunique() - visits[KEY][listed].nunique())
        visits = visits[listed]
    if visits.empty:
        raise ValueError("No visit is left after `required` and `visits`.")
    return visits


def _deaths(visits: pd.DataFrame, dated: bool, parts: list[Part], places: list[np.ndarray]) -> np.ndarray:
    """The time of death at each visit. It belongs to the subject, so it counts even from a row that joins no visit."""
    # A table with no times of its own counts as the study's first table with times does.
    study_clock = next((part.clock for part in parts if part.spec.time), Clock())
    records = []
    for part in parts:
        if part.deaths is not None:
            records.append(part.deaths if part.spec.time else part.deaths._replace(clock=study_clock))

    # So that a message can point to a visit, each is named after its row in the first table that has it.
    names = np.full(len(visits), None)
    for part, rows in sorted(zip(parts, places, strict=True), key=lambda pair: pair[0].once):
        unnamed = pd.isna(names) & (rows >= 0)
        names[unnamed] = [f"{row} of {part.log.source}" for row in part.rows.index[rows[unnamed]]]
    return times_of_death(records, visits.set_axis(pd.Index(names)), dated).to_numpy()


def _check_kept_rows(part: Part, kept: pd.Index, about: About) -> None:
    """Check the values of the rows that reach the cohort. What the study leaves out cannot stop it."""
    for row in kept.intersection(list(part.repeats.clashes)):
        part.log.problem(part.repeats.clashes[row])
    fillers = [other for row in kept.intersection(list(part.repeats.fillers)) for other in part.repeats.fillers[row]]
    used = part.numbers.index.isin([*kept, *fillers])
    numbers, as_typed = (table if used.all() else table[used] for table in (part.numbers, part.as_typed))
    volumes = {*about.volumes, *filter(None, [part.spec.icv])}
    checks.check_values(numbers, part.reader, part.scores, volumes, about.ranges, as_typed)
