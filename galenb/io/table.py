"""The one table reader: from a [[tables]] entry to rows of subject, time and measures, one for each visit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.io import masks, plink
from galenb.io.adni import ADNI, stage_of
from galenb.io.cells import among, each, id_key, label_key, matching, name_key, template, text
from galenb.io.grids import read_grid
from galenb.io.presets import open_sheet
from galenb.io.sheet import DATE, DIAGNOSIS, HEAD, ICV, KEY, ROLES, SUBJECT, TIME, VISIT, Sheet
from galenb.io.study import Log, Study, Table
from galenb.times import month_of


@dataclass
class Part:
    """One table, read. `rows` has the columns of HEAD, then the measures."""

    spec: Table
    log: Log
    lenient: bool
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    dated: bool = False  # whether its times are dates
    modalities: dict[str, list[str]] = field(default_factory=dict)
    scores: list[str] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)

    @property
    def once(self) -> bool:
        return not (self.spec.time or self.spec.visit)


def read_part(spec: Table, study: Study, folder: Path, alleles: Sequence[str], log: Log) -> Part:
    sheet = _open(spec, folder, alleles, log)
    log.count("rows read", len(sheet.frame))
    for rule, columns in (("keep", spec.keep), ("drop", spec.drop)):
        for name, values in columns.items():
            if sheet.require(name):
                sheet.drop(among(sheet.column(name), values) == (rule == "drop"), f"the `{rule}` rule on {name}")
    if sheet.frame.empty:
        raise ValueError("No row is left after `keep` and `drop`. Check how the file spells their values.")
    if spec.wide:
        sheet.unfold(spec.wide)
    _complete(sheet)
    spec = sheet.spec
    part = Part(spec, log, sheet.lenient)
    values = _measures(sheet, part, study)
    with log.catching():
        head, part.dated = _head(sheet, study)
        features = [name for names in part.modalities.values() for name in names if name in values]
        part.volumes = sheet.volumes(features)
        part.rows = _one_per_visit(*sheet.rank(pd.concat([head, values], axis=1), features), sheet)
    return part


def _open(spec: Table, folder: Path, alleles: Sequence[str], log: Log) -> Sheet:
    if spec.path.lower().endswith((".nii", ".nii.gz")):
        log.source = "masks"
        return masks.Masks(masks.list_masks(folder, spec), spec, log)
    path = folder / Path(spec.path).expanduser()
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
    if path.suffix.lower() in (".bed", ".raw"):
        return plink.Genotypes(plink.read_genotypes(path, spec, folder, alleles, log), spec, log)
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
        spec = spec.model_copy(update={role: columns[role] for role in pieces})
    if spec.visit and not spec.time and each(sheet.column(spec.visit), month_of).notna().all():
        spec.time = spec.visit
    sheet.spec = spec


def _measures(sheet: Sheet, part: Part, study: Study) -> pd.DataFrame:
    spec = sheet.spec
    single = [spec.subject, spec.time, spec.date, spec.visit, spec.diagnosis, spec.icv]
    taken = {name_key(name) for name in [*filter(None, single), *spec.covariates, *HEAD, "", *spec.keep, *spec.drop]}
    taken |= {name_key(name) for pattern in spec.exclude for name in matching(pattern, sheet.frame)}
    guessed: set[str] = set()  # columns that only a pattern asks for

    def expand(patterns: list[str]) -> list[str]:
        names = []
        for pattern in map(str.strip, patterns):
            found = [pattern]
            if {"*", "?"} & set(pattern) and not sheet.find(pattern):
                found = [name for name in matching(pattern, sheet.frame) if name_key(name) not in taken]
                found = [name for name in found if not (isinstance(sheet, ADNI) and name_key(name).endswith("_bl"))]
                guessed.update(found)
                if not found:
                    sheet.log.problem(f"No column fits {pattern!r}.{nearest(pattern, sheet.frame)}")
            names += found
            taken.update(map(name_key, found))
        return list(dict.fromkeys(names))

    part.scores = expand(spec.scores)
    part.modalities = {name: expand(patterns) for name, patterns in spec.modalities.items()}
    if spec.modality:
        rest = matching("*", sheet.features([name for name in sheet.frame if name_key(name) not in taken]))
        part.modalities.setdefault(spec.modality, []).extend(rest)
        guessed.update(rest)
    counted = [name for name in spec.covariates if sheet.is_numeric(name)]
    features = [name for names in part.modalities.values() for name in names]
    values = sheet.numbers([*features, *part.scores, *counted, *filter(None, [spec.icv])])
    empty = guessed.intersection(values.columns[np.isnan(np.fmin.reduce(values.to_numpy(), initial=np.nan))])
    sheet.log.count("empty columns left out", len(empty))
    part.modalities = {name: [c for c in columns if c not in empty] for name, columns in part.modalities.items()}
    others = {name: sheet.labels(name) for name in spec.covariates if name not in counted}
    if spec.icv in values:
        others[ICV] = values[spec.icv]
    if spec.diagnosis:
        others[DIAGNOSIS] = _staged(sheet.diagnoses(spec.diagnosis), sheet, study)
    for name, (low, high) in study.ranges.items():
        if name in values and (outside := (values[name] < low) | (values[name] > high)).any():
            sheet.log.problem(f"{name!r} is outside its range, {low:g} to {high:g}, at row {outside.idxmax()}.")
    unused = {spec.icv, *empty} - {*counted, *part.scores, *(c for cs in part.modalities.values() for c in cs)}
    kept = values.drop(columns=[name for name in unused if name in values])
    extra = [sheet.frame[masks.FILES]] if isinstance(sheet, masks.Masks) else []
    return pd.concat([kept, pd.DataFrame(others, values.index), *extra], axis=1)


def _staged(labels: pd.Series, sheet: Sheet, study: Study) -> pd.Series:
    usual = stage_of if isinstance(sheet, ADNI) else lambda label: label
    if not study.stages:
        return each(labels, usual).infer_objects()
    groups = study.stages if isinstance(study.stages, dict) else {stage: [] for stage in study.stages}
    listed = [(label, stage) for stage, names in groups.items() for label in [stage, *names]]
    stages = {label_key(usual(label)): stage for label, stage in listed} | {label_key(k): v for k, v in listed}
    staged = each(labels, lambda label: stages.get(label_key(label), stages.get(label_key(usual(label)))))
    for row, label in labels[staged.isna() & labels.notna()].drop_duplicates()[:5].items():
        hint = nearest(label, [name for name, _ in listed])
        sheet.log.problem(f"The diagnosis {text(label)!r} at row {row} is not among the `stages`.{hint}")
    return staged


def _head(sheet: Sheet, study: Study) -> tuple[pd.DataFrame, bool]:
    """Whose each row is, and when."""
    spec, head = sheet.spec, pd.DataFrame(np.nan, sheet.frame.index, HEAD)
    for name in filter(None, [spec.subject, spec.time or spec.visit, spec.visit, spec.date]):
        needed = name == spec.subject or (name == (spec.time or spec.visit) and not sheet.lenient)
        if sheet.require(name) and needed and (gaps := sheet.column(name).isna()).any():
            sheet.log.problem(f"Column {name.strip()!r} has no value at row {gaps.idxmax()} ({gaps.sum()} in all).")
    head[SUBJECT] = each(sheet.column(spec.subject or ""), text)
    head[KEY] = head[SUBJECT] if study.exact_ids else each(head[SUBJECT], id_key)
    spellings = head[[SUBJECT, KEY]].drop_duplicates()
    if len(alike := spellings[spellings[KEY].duplicated(keep=False)].sort_values(KEY, kind="stable")[SUBJECT][:2]):
        sheet.log.problem(
            f"The ids {alike.tolist()} at rows {alike.index.tolist()} could be one subject or two. Spell them alike, "
            "or set exact_ids = true if they are two."
        )
    dated = False
    head[VISIT] = each(sheet.column(*filter(None, [spec.visit])), id_key)
    if spec.time:
        head[TIME], dated = sheet.years(spec.time)
    if dated:
        head[DATE] = head[TIME]
    elif spec.date:
        try:
            head[DATE] = sheet.years(spec.date)[0]
        except ValueError:  # a preset's column of dates matters only to the rows that are placed by it
            if spec.window_days or head[TIME].isna().any() or not sheet.lenient:
                raise
    return head, dated


def _one_per_visit(rows: pd.DataFrame, merit: pd.Series, sheet: Sheet) -> pd.DataFrame:
    unplaced = rows[TIME].isna()
    by = [rows[KEY], rows[TIME], rows[VISIT].where(unplaced), rows[DATE].where(unplaced)]
    slot = rows.groupby(by, dropna=False).ngroup()
    again = slot.duplicated(keep=False) & rows[KEY].notna()
    if sheet.spec.time:
        again &= rows[[TIME, DATE]].notna().any(axis=1)
    if not again.any():
        return rows
    order = pd.DataFrame({"slot": slot, "merit": merit, "date": rows[DATE]})[again]
    order["blank"] = rows[again].drop(columns=HEAD).isna().all(axis=1)
    order = order.sort_values(["slot", "blank", "merit", "date"])
    copies = rows.loc[order.index].drop(columns=HEAD).assign(**{KEY: order["slot"]}).duplicated()
    copies |= order["blank"] & order["slot"].duplicated()
    sheet.log.count("rows dropped: an exact or empty copy of another", copies.sum())
    order = order[~copies]
    if len(clash := order.index[order.duplicated(["slot", "merit"], keep=False)]):
        what = "visit" if sheet.spec.time or sheet.spec.visit else "subject, and no `time` is named"
        sheet.log.problem(f"Rows {clash[:2].tolist()} differ, but are duplicates of one {what}. Keep one of each.")
    lesser = order["slot"].duplicated()
    best = rows.loc[order.index[~lesser]]
    if sheet.fills:
        best = rows.loc[order.index].groupby(order["slot"]).first().set_axis(best.index)
    what = "screening rows merged into the baseline" if sheet.fills else "rows dropped: a lesser repeat of a scan"
    sheet.log.count(what, lesser.sum())
    return pd.concat([rows[~again], best])
