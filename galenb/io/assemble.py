"""From a study file to a Cohort: read each table, join them, apply the study's selection and fill in `About`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.datasets import anatomy
from galenb.errors import nearest
from galenb.io import adni
from galenb.io.cells import matching, name_key, one_spelling
from galenb.io.join import join
from galenb.io.masks import FILES, compare_masks
from galenb.io.sheet import DIAGNOSIS, ICV, KEY, SUBJECT, TIME
from galenb.io.study import Log, Study, read_study
from galenb.io.table import Part, read_part
from galenb.shapes import SHAPES
from galenb.times import month_of

RANGES = {
    name_key(spelling): anatomy.SCORES[name][2]
    for name, ways in adni.SCORES.items()
    for spelling in [name, *(way[0] for way in ways if len(way) == 1)]
} | {"adas13": (0, 85), "moca": (0, 30), "cdrsb": (0, 18), "faq": (0, 30)}
USUAL_CODES = (-1, -4, -9, -99, -999, -9999, 88, 99, 888, 999, 9999)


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
    modalities: dict[str, list[str]] = {}
    for name, columns in (item for part in parts for item in part.modalities.items() if item[1]):
        modalities[name] = list(dict.fromkeys([*modalities.get(name, []), *columns]))
    features = [column for columns in modalities.values() for column in columns]
    scores = list(dict.fromkeys(name for part in parts for name in part.scores))
    covariates = list(dict.fromkeys(name for part in parts for name in part.spec.covariates))
    if not features and not log.problems:
        log.problem("No table gives features. Name some under [tables.modalities], or set `modality`.")
    for name in study.ranges.keys() - set(scores):
        log.problem(f"`ranges` names {name!r}, which is not a score.{nearest(name, scores)}")
    for code in study.visits:
        if np.isnan(month_of(code)):
            log.problem(f"`visits` takes codes such as bl and m06, not {code!r}.")
    volumes = [name for part in parts for name in part.volumes]
    if study.volumes is not None:
        volumes = _among(study.volumes, features, "volumes", log)
    structures = _structures(study, features, log)
    ranges = _ranges(parts) | study.ranges
    log.settle()

    with log.catching():
        table = _select(*join(parts), parts, study, log.of("joined"))
    log.settle()
    for name in [DIAGNOSIS] * (DIAGNOSIS in table and not study.stages) + covariates:
        if not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = one_spelling(table[name])
    for part in [part for part in parts if FILES[0] in part.rows][:1]:
        table = pd.concat([table, compare_masks(table, part.spec.labels, part.log)], axis=1)
    log.of("joined").count("subjects", table[KEY].nunique())
    log.of("joined").count("visits", len(table))
    changing = {name for part in parts if not part.once for name in part.modalities}
    sources = list(dict.fromkeys(source for source, _, _ in log.intake))
    with log.catching():
        cohort = Cohort.from_frame(
            table,
            subject=SUBJECT,
            time=TIME,
            modalities=modalities,
            scores=scores,
            diagnosis=DIAGNOSIS if DIAGNOSIS in table else None,
            covariates=covariates,
            icv=ICV if ICV in table else None,
            shapes=SHAPES if FILES[0] in table else (),
            name=study.name or path.stem,
            simulated=study.simulated,
            credit=study.credit,
            stages=tuple(study.stages),
            static=[name for name in modalities if name not in changing],
            volumes=list(dict.fromkeys(volumes)),
            ranges={name: ranges[name] for name in scores if name in ranges},
            structures=structures,
            min_follow_ups=study.min_follow_ups,
            intake=tuple(sorted(log.intake, key=lambda line: (line[0] == "joined", sources.index(line[0])))),
        )
    log.settle()
    return cohort


def _select(table: pd.DataFrame, dated: bool, parts: list[Part], study: Study, log: Log) -> pd.DataFrame:
    for part in parts:
        if part.spec.required and (absent := ~table[KEY].isin(part.rows[KEY])).any():
            log.count(f"subjects dropped: not in {part.log.source}", table[KEY][absent].nunique())
            table = table[~absent]
    if study.visits:
        if dated:
            raise ValueError("`visits` selects by visit code, and this study's times are dates.")
        listed = (table[TIME] * 12).round(3).isin([month_of(code) for code in study.visits])
        log.count("visits dropped: not among `visits`", (~listed).sum())
        log.count("subjects dropped: no visit among `visits`", table[KEY].nunique() - table[KEY][listed].nunique())
        table = table[listed]
    return table


def _among(patterns: list[str], features: list[str], key: str, log: Log) -> list[str]:
    found = {pattern: matching(pattern, features) for pattern in patterns}
    for pattern in (pattern for pattern in found if not found[pattern]):
        log.problem(f"`{key}` names {pattern!r}, which is no feature.{nearest(pattern, features)}")
    return [name for names in found.values() for name in names]


def _structures(study: Study, features: list[str], log: Log) -> dict[str, tuple[str, ...]]:
    """DIML's six structures: as the study file gives them, or by FreeSurfer's, UCSF's or ADNIMERGE's names."""
    spelling, structures = {name_key(name): name for name in features}, {}
    for (name, usual), merged in zip(anatomy.STRUCTURES.items(), adni.MERGED, strict=True):
        ways = [usual, [adni.UCSF.get(column, column) for column in usual], [merged]]
        ways += [["BrainSegVolNotVent"]] if name == "WholeBrain" else []
        if found := [way for way in ways if all(name_key(column) in spelling for column in way)]:
            structures[name] = tuple(spelling[name_key(column)] for column in found[0])
    for name, patterns in study.structures.items():
        if name not in anatomy.STRUCTURES:
            log.problem(f"`structures` has {name!r}; the structures are {list(anatomy.STRUCTURES)}.")
        structures[name] = tuple(_among(patterns, features, "structures", log))
    return structures


def _ranges(parts: list[Part]) -> dict[str, tuple[float, float]]:
    """The limits of scores with well-known names, where the values bear them out."""
    ranges, unlike = {}, set()
    for part, name in [(one, name) for one in parts for name in one.scores]:
        if name in part.rows and name_key(name) in RANGES:
            ranges[name] = low, high = RANGES[name_key(name)]
            outside = part.rows[name][(part.rows[name] < low) | (part.rows[name] > high)]
            if len(outside) and outside.isin(USUAL_CODES).all():
                part.log.problem(
                    f"{name!r} runs from {low} to {high}, but is {outside.iloc[0]:g} at row {outside.index[0]}. If "
                    f"that marks a gap, set missing = [{outside.iloc[0]:g}]."
                )
            elif len(outside):
                part.log.count(f"values of {name} outside {low} to {high}: kept, with no limits assumed", len(outside))
                unlike.add(name)
    return {name: limits for name, limits in ranges.items() if name not in unlike}
