"""What FreeSurfer's, CAT12's and BIDS's tables take for granted, and how each is known by its columns."""

import re
from typing import Any

import pandas as pd

from galenb.io.adni import ADNI
from galenb.io.cells import each, name_key, text
from galenb.io.sheet import ICV, SUBJECT, VISIT, Sheet
from galenb.io.study import Log, Table
from galenb.times import CODE, month_of

RENAMED = {"Thalamus-Proper": "Thalamus", "CorticalWhiteMatterVol": "CerebralWhiteMatterVol"}
HEAD_SIZES = ("EstimatedTotalIntraCranialVol", "eTIV", "IntraCranialVol")


def open_sheet(frame: pd.DataFrame, spec: Table, log: Log) -> Sheet:
    names = [name_key(name) for name in frame]
    has = set(names).intersection
    if has({"rid", "ptid"}) and has({"viscode", "viscode2", "apgen1", "genotype"}):
        seen = "adni"
    elif re.fullmatch(r"measure:\w+|[lr]h_(aparc|ba_exvivo)\w+", names[0]):
        seen = "freesurfer"
    elif has({"names"}) and name_key(spec.subject or "names") == "names":
        seen = "cat12"
    else:
        seen = "bids" if has({"participant_id"}) else "plain"
    presets = {"plain": Sheet, "adni": ADNI, "freesurfer": FreeSurfer, "cat12": CAT12, "bids": BIDS}
    return presets[spec.preset or seen](frame, spec, log)


class Scans(Sheet):
    """A table with a row for each scan, whose name holds the subject and perhaps the visit."""

    def split(self, name: str) -> dict[str, Any]:
        if self.spec.ids or self.spec.time or self.spec.visit:
            return {"subject": name}
        if not (name := self.require(self.spec.subject or name) or ""):
            raise ValueError("Name the column of scans with `subject`.")
        pairs = each(self.column(name), lambda scan: dict(zip((SUBJECT, VISIT), _scan(text(scan)), strict=True)))
        self.hold(self.frame.assign(**{part: pairs.str.get(part) for part in (SUBJECT, VISIT)}).drop(columns=name))
        self.spec = self.spec.model_copy(update={"subject": SUBJECT})
        return {"visit": VISIT} if self.frame[VISIT].notna().any() else {}


def _scan(name: str) -> tuple[str, str | None]:
    """The subject and visit in sub-01_ses-M006_T1w, in s01_m06, or in FreeSurfer's timepoint.long.base."""
    point, _, base = re.split(r"[/\\]", name.rstrip("/"))[-1].partition(".long.")
    if bids := re.search(r"(sub-[^\W_]+)(?:_(ses-[^\W_]+))?", point):
        return bids[1], bids[2]
    if coded := re.fullmatch(rf"(.+?)[_-]({CODE})", point, re.IGNORECASE):
        return coded[1], coded[2]
    base = re.sub(r"[_-](base|template)$", "", base)
    return (base, point.removeprefix(base).strip("_-.")) if base else (point, None)


class FreeSurfer(Scans):
    """The output of asegstats2table and aparcstats2table."""

    def find(self, *names: str) -> str | None:
        return super().find(*map(_current, names))

    def prepare(self) -> dict[str, Any]:
        self.hold(self.frame.rename(columns=_current))
        self.measure = self.frame.columns[0]
        return self.split(self.measure) | {"modality": "FS", ICV: self.find(*HEAD_SIZES)}

    def features(self, names: list[str]) -> list[str]:
        return [
            name for name in names if name not in HEAD_SIZES and not re.search("SurfaceHoles|to.eTIV|MaskVol", name)
        ]

    def volumes(self, features: list[str]) -> list[str]:
        return features if name_key(self.measure).endswith("volume") else []

    def clear(self, table: pd.DataFrame) -> pd.DataFrame:
        sized = [name for name in table if not re.search("hypointensities|Holes|5th|vessel", name)]
        return self.blank(table, table[sized] == 0, "0.0, which FreeSurfer writes for an absent structure")


def _current(name: str) -> str:
    for old, new in RENAMED.items():
        name = name.replace(old, new)
    return name


class CAT12(Scans):
    """A region table of any atlas."""

    def prepare(self) -> dict[str, Any]:
        return self.split("names") | {"modality": "VBM"}


class BIDS(Sheet):
    def prepare(self) -> dict[str, Any]:
        if not (session := self.find("session_id")):
            return {"subject": "participant_id"}
        self.drop(self.column(session).isna(), "a participant with no sessions")
        coded = each(self.column(session), month_of).notna().all()
        date = self.find("acq_time")
        return {"subject": "participant_id", "visit": session, "time": session if coded else date}
