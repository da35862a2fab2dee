"""The one table reader: from a [[tables]] entry to rows of subject, time and measures, one for each visit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.intake.cells import among, each, id_key, matching, name_key, template, text
from galenb.intake.columns import DATE, DIAGNOSIS, ICV, KEY, SITE, SUBJECT, TIME, Reader
from galenb.intake.deaths import Record
from galenb.intake.events import Clock, clock_of
from galenb.intake.log import Log
from galenb.intake.onset import stages_at_visits
from galenb.intake.patterns import Chooser
from galenb.intake.stages import read_diagnoses
from galenb.intake.times import month_of
from galenb.io import masks, plink
from galenb.io.grids import read_grid
from galenb.io.presets import open_sheet
from galenb.io.repeats import Repeats, one_per_visit
from galenb.io.sheet import HEAD, ROLES, VISIT, Sheet
from galenb.io.study import Study, Table


@dataclass
class Part:
    """One table, read. `rows` has a row for each visit, with the columns of HEAD and then the measures."""

    spec: Table
    reader: Reader
    lenient: bool
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    dated: bool = False  # whether its times are dates
    modalities: dict[str, tuple[str, ...]] = field(default_factory=dict)
    scores: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    volumes: list[str] = field(default_factory=list)
    palindromic: list[str] = field(default_factory=list)
    trust: tuple[str, ...] = ()  # as in About
    clock: Clock = field(default_factory=Clock)
    deaths: Record | None = None  # They are read after the join, since the visits' times say what they mean.

    # Values are checked once it is known which rows the study keeps. These have the file's own rows.
    numbers: pd.DataFrame = field(default_factory=pd.DataFrame)
    as_typed: pd.DataFrame = field(default_factory=pd.DataFrame)  # the columns that were summed or scaled
    repeats: Repeats = field(default_factory=Repeats)

    @property
    def log(self) -> Log:
        return self.reader.log

    @property
    def once(self) -> bool:
        return not (self.spec.time or self.spec.visit)

    @property
    def features(self) -> list[str]:
        return [name for names in self.modalities.values() for name in names]


def read_part(spec: Table, study: Study, folder: Path, alleles: Sequence[str], log: Log) -> Part:
    sheet = _open(spec, folder, alleles, log)
    log.count("rows read", len(sheet.frame))
    for rule, columns in (("keep", spec.keep), ("drop", spec.drop)):
        for name, values in columns.items():
            if sheet.require(name):
                sheet.drop(among(sheet.column(name), values) == (rule == "drop"), f"the `{rule}` rule on {name}")
    if sheet.frame.empty:
        raise ValueError("No row is left after `keep` and `drop`. Check how the file spells their values.")
    columns_of_file = list(sheet.frame)
    if spec.wide:
        sheet.unfold(spec.wide)
    _complete(sheet)
    spec = sheet.spec
    if spec.time:
        sheet.drop(sheet.reader.coded_times(sheet.column(spec.time)), "a time that is listed in `missing`")
    part = Part(spec, sheet.reader, sheet.lenient, palindromic=sheet.palindromic)
    values = _measures(sheet, part, study)
    known = [*columns_of_file, *sheet.frame, *part.numbers, *filter(None, [spec.diagnosis])]
    sheet.reader.check_names(known, [*part.covariates, *filter(None, [spec.site])])
    single = {role: getattr(spec, role) for role in ("subject", "time", "diagnosis", "icv")}
    in_file = {role: sheet.cut_from.get(name, name) for role, name in single.items()}
    part.trust = sheet.reader.trusted([*part.features, *part.scores, *part.covariates], in_file)
    with log.catching():
        head, part.dated = _head(sheet, study)
        if spec.time:
            part.clock = clock_of(sheet.reader, sheet.column(spec.time), sheet.time_label(spec.time), part.dated)
        if spec.death and sheet.require(spec.death):
            part.deaths = Record(sheet.column(spec.death), head[KEY], sheet.reader, part.clock)
        rows = pd.concat([head, values], axis=1)
        if spec.onset and sheet.require(spec.onset):
            if not spec.time:
                raise ValueError("`onset` belongs in a table that has a `time`, beside its `diagnosis`.")
            onsets = sheet.column(spec.onset)
            rows[DIAGNOSIS] = stages_at_visits(rows, onsets, list(study.stages), sheet.reader, part.clock)
        features = [name for name in part.features if name in values]
        part.volumes = sheet.volumes(features)
        rows, merit = sheet.rank(rows, features)
        part.rows, part.repeats = one_per_visit(rows, merit, sheet)
    return part


def _open(spec: Table, folder: Path, alleles: Sequence[str], log: Log) -> Sheet:
    if spec.path.lower().endswith(masks.SUFFIXES):
        log.source = "masks"
        return masks.Masks(masks.list_masks(folder, spec), spec, log)
    path = folder / Path(spec.path).expanduser()
    plink.refuse_other_formats(path)
    if "*" in path.name:
        if len(found := sorted(path.parent.glob(path.name))) != 1:
            raise ValueError(f"One file must fit this name, and {len(found)} do: {[file.name for file in found]}.")
        path = found[0]
        log.source = path.name
    if any(source == log.source for source, _, _ in log.intake):
        log.source = f"{path.name} (again)"
    if not path.exists():
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise ValueError(f"There is no file {spec.path!r}.{nearest(path.name, beside)}")
    if path.suffix.lower() in plink.SUFFIXES:
        return plink.read_genotypes(path, spec, folder, alleles, log)
    return open_sheet(read_grid(path, spec), spec, log)


def _complete(sheet: Sheet) -> None:
    """Add the preset's keys. Its choice of measures holds only where the study file names none."""
    usual, said = sheet.prepare(), sheet.spec.model_dump(exclude_defaults=True).keys()
    icv = usual.pop(ICV, None)
    if ROLES & said:
        usual = {name: value for name, value in usual.items() if name not in ROLES}
    spec = sheet.spec.model_copy(update={name: value for name, value in usual.items() if name not in said})
    if not spec.icv and (spec.modality or not ROLES & said):
        spec.icv = icv
    if not spec.subject:
        raise ValueError(f'Name the column of ids, as in subject = "{sheet.frame.columns[0]}".')
    if spec.ids and (name := sheet.require(spec.subject)):
        pattern = template(spec.ids, subject=".+", time=".+?", visit=".+?")
        pieces = each(sheet.frame[name], text).str.extract(pattern)
        if pieces["subject"].isna().any():
            raise ValueError(f"The id at row {pieces['subject'].isna().idxmax()} does not fit ids = {spec.ids!r}.")
        columns = {"subject": SUBJECT, "time": TIME, "visit": VISIT}
        sheet.hold(sheet.frame.drop(columns=name).assign(**{columns[role]: pieces[role] for role in pieces}))
        sheet.cut_from |= {columns[role]: name for role in pieces}
        sheet.time_name = spec.ids.format_map(dict.fromkeys(columns, " "))
        spec = spec.model_copy(update={role: columns[role] for role in pieces})
    if spec.visit and not spec.time and each(sheet.column(spec.visit), month_of).notna().all():
        spec.time = spec.visit
    sheet.spec = spec


def _measures(sheet: Sheet, part: Part, study: Study) -> pd.DataFrame:
    """The table's features, scores, covariates, ICV, diagnosis and site. This fills in which is which in `part`."""
    spec, reader = sheet.spec, sheet.reader
    single = [spec.subject, spec.time, spec.date, spec.visit, spec.site]
    single += [spec.diagnosis, spec.onset, spec.death, spec.icv]
    excluded = [name for pattern in spec.exclude for name in matching(pattern, sheet.frame)]
    unwanted = [*HEAD, "", *spec.keep, *spec.drop, *excluded, *sheet.copies_of_baseline()]
    chooser = Chooser(sheet.frame, [*filter(None, single), *unwanted], sheet.log)
    part.covariates = chooser.expand(map(str.strip, spec.covariates))
    part.scores = chooser.expand(map(str.strip, spec.scores))
    part.modalities = {name: chooser.expand(map(str.strip, names)) for name, names in spec.modalities.items()}
    if spec.modality:
        rest = matching("*", sheet.features(chooser.free()))
        part.modalities[spec.modality] = (*part.modalities.get(spec.modality, ()), *rest)
        chooser.by_pattern.update(rest)

    categories = [name for name in part.covariates if sheet.find(name) and _is_category(sheet, name)]
    quantities = [name for name in part.covariates if name not in categories]
    part.numbers, part.as_typed = sheet.numbers([*part.features, *part.scores, *quantities, *filter(None, [spec.icv])])
    part.modalities = chooser.without_empty(part.modalities, part.numbers)
    others = {name: sheet.labels(name) for name in categories}
    if spec.icv in part.numbers:
        others[ICV] = part.numbers[spec.icv]
    if spec.diagnosis:
        others[DIAGNOSIS] = read_diagnoses(sheet.diagnoses(spec.diagnosis), study.stages, reader, sheet.stage)
    if spec.site:
        others[SITE] = sheet.labels(spec.site)
    unused = part.numbers.columns.difference([*part.features, *part.scores, *quantities])
    files = [sheet.frame[masks.FILES]] if isinstance(sheet, masks.Masks) else []
    return pd.concat([part.numbers.drop(columns=unused), pd.DataFrame(others, sheet.frame.index), *files], axis=1)


def _is_category(sheet: Sheet, name: str) -> bool:
    """Whether a covariate is a category. The site always is, though it may be written as a number."""
    is_site = sheet.spec.site is not None and name_key(name) == name_key(sheet.spec.site)
    return is_site or sheet.reader.is_category(sheet.column(name))


def _head(sheet: Sheet, study: Study) -> tuple[pd.DataFrame, bool]:
    """Whose each row is, and when."""
    spec, head = sheet.spec, pd.DataFrame(np.nan, sheet.frame.index, HEAD)
    for name in filter(None, [spec.subject, spec.time or spec.visit, spec.visit, spec.date]):
        needed = name == spec.subject or (name == (spec.time or spec.visit) and not sheet.lenient)
        if sheet.require(name) and needed:
            sheet.reader.require_filled(sheet.column(name))
    head[SUBJECT] = each(sheet.column(spec.subject or ""), text)
    head[KEY] = sheet.reader.subject_keys(head[SUBJECT], study.exact_ids)
    dated = False
    head[VISIT] = each(sheet.column(*filter(None, [spec.visit])), id_key)
    if spec.time:
        head[TIME], dated = sheet.years(spec.time, head[KEY])
    if dated:
        head[DATE] = head[TIME]
    elif spec.date:
        try:
            head[DATE] = sheet.dates(spec.date)
        except ValueError:  # a preset's column of dates matters only to the rows that are placed by it
            if spec.window_days or head[TIME].isna().any() or not sheet.lenient:
                raise
    return head, dated
