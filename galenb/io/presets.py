"""What FreeSurfer's, CAT12's and BIDS's tables take for granted, and how each is known by its columns."""

import re
from typing import Any

import numpy as np
import pandas as pd

from galenb.clinical import ERRATIC
from galenb.intake.cells import each, name_key, text
from galenb.intake.columns import ICV, SUBJECT
from galenb.intake.log import Log
from galenb.intake.times import CODE, month_of
from galenb.io.adni import ADNI
from galenb.io.sheet import VISIT, Sheet
from galenb.io.study import Table

RENAMED = {  # between FreeSurfer's versions
    "Thalamus-Proper": "Thalamus",
    "CorticalWhiteMatterVol": "CerebralWhiteMatterVol",
    "^IntraCranialVol": "EstimatedTotalIntraCranialVol",
}
HEAD_SIZES = ("EstimatedTotalIntraCranialVol", "eTIV", "SegmentedTotalIntracranialVol", "sTIV")
NOT_THE_BRAIN = r"SurfaceHoles|to.[es]TIV|MaskVol"
STRUCTURE = r"(Left|Right)-\S+|[lr]h_\S+_(volume|thickness|area)|Brain-Stem|EstimatedTotalIntraCranialVol|eTIV"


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
        self.cut_from[SUBJECT] = name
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

    def straighten(self, frame: pd.DataFrame) -> pd.DataFrame:
        self.measure = frame.columns[0]
        if each(frame.iloc[:, 0], lambda cell: bool(re.fullmatch(STRUCTURE, str(cell)))).mean() > 0.5:
            frame = _transposed(frame)
        self._refuse_row_numbers(frame.iloc[:, 0])
        return self._merge_renamed(frame)

    def _refuse_row_numbers(self, scans: pd.Series) -> None:
        numbers = pd.to_numeric(scans, errors="coerce")
        counted = each(scans, text).eq("0").any() and (numbers < 2 * len(scans)).all()  # --skip leaves holes
        if counted and not self.reader.trusts(self.measure):
            raise ValueError(
                f"{self.reader.quote(scans[:3])}: row numbers, which asegstats2table --inputs writes in place of ids. "
                "Joined by them, subjects would get each other's brains. Write the table with --subjects, or put the "
                f"ids in that column. If they really are the ids, set {self.log.setting('trust', [self.measure])}."
            )

    def _merge_renamed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A table of scans from two versions has both names of a structure, and 0.0 under the one that a scan lacks."""
        for old in [name for name in frame if _current(name) != name and _current(name) in frame]:
            sizes = self.reader.numbers(frame[[old, _current(old)]]).replace(0, np.nan)
            if (differ := sizes.nunique(axis=1) > 1).any():
                self.log.problem(f"{list(sizes)} name one structure, but differ at row {differ.idxmax()}.")
            frame = frame.drop(columns=old).assign(**{_current(old): sizes.max(axis=1)})
            self.log.count(f"values of {old} merged into {_current(old)}", sizes[old].count())
        return frame.rename(columns=_current)

    def prepare(self) -> dict[str, Any]:
        return self.split(self.frame.columns[0]) | {"modality": "FS", ICV: self.find(*HEAD_SIZES)}

    def features(self, names: list[str]) -> list[str]:
        head_sizes = set(map(name_key, HEAD_SIZES))
        return [name for name in names if name_key(name) not in head_sizes and not re.search(NOT_THE_BRAIN, name)]

    def volumes(self, features: list[str]) -> list[str]:
        return features if name_key(self.measure).endswith("volume") else []

    def clear(self, table: pd.DataFrame) -> pd.DataFrame:
        sized = [name for name in table if not ERRATIC.search(name)]
        return self.reader.blank(table, table[sized] == 0, "0.0, which FreeSurfer writes for an absent structure")


def _current(name: str) -> str:
    for old, new in RENAMED.items():
        name = re.sub(old, new, name)
    return name


def _transposed(frame: pd.DataFrame) -> pd.DataFrame:
    """What --transpose wrote, with a row for each scan again."""
    turned = frame.set_index(frame.columns[0]).T.rename_axis(index=frame.columns[0], columns=None).reset_index()
    return turned.set_axis([f"{column} (transposed, so a column)" for column in range(2, len(turned) + 2)])


class CAT12(Scans):
    """A region table of any atlas."""

    def prepare(self) -> dict[str, Any]:
        return self.split("names") | {"modality": "VBM"}


class BIDS(Sheet):
    def prepare(self) -> dict[str, Any]:
        self.reader.censored_by_format = ["age"]  # BIDS writes 89+ for the oldest
        if not (session := self.find("session_id")):
            return {"subject": "participant_id"}
        self.drop(self.column(session).isna(), "a participant with no sessions")
        coded = each(self.column(session), month_of).notna().all()
        date = self.find("acq_time")
        return {"subject": "participant_id", "visit": session, "time": session if coded else date}
