"""What ADNI's tables take for granted: visit codes, missing-value codes, and names that changed."""

import re
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from galenb.datasets.regions import DEEP, ucsf_numbers
from galenb.intake.cells import among, each, label_key, name_key
from galenb.intake.columns import ICV
from galenb.intake.times import month_of, to_years
from galenb.intake.timing import read_years
from galenb.io import adni_scans
from galenb.io.sheet import Sheet

SCORES = {
    "MMSE": [["MMSCORE"]],
    "FLU_ANIM": [["CATANIMSC"]],
    "FLU_VEG": [["CATVEGESC"]],
    "RAVLT_TOTAL": [[f"AVTOT{trial}" for trial in range(1, 6)], ["RAVLT_immediate"]],
    "RAVLT_30": [["AVDEL30MIN"]],
    "RAVLT_REC": [["AVDELTOT"]],
    "ADAS": [["ADAS11"], ["TOTSCORE"], ["TOTAL11"]],
    "TRAILA": [["TRAASCOR"]],
    "TRAILB": [["TRABSCOR"]],
}
UCSF = {  # the volumes that take FreeSurfer's names
    f"{side}-{name}": f"ST{number}SV"
    for name in DEEP
    for side, number in zip(("Left", "Right"), ucsf_numbers(name), strict=True)
} | {
    f"{side}_{name}_volume": f"ST{number}CV"
    for name in ("entorhinal", "fusiform", "middletemporal")
    for side, number in zip(("lh", "rh"), ucsf_numbers(name), strict=True)
}
MERGED = ("Ventricles", "Hippocampus", "Entorhinal", "Fusiform", "MidTemp", "WholeBrain")
VOLUME = "|".join([r"st\d+[sc]v", *map(name_key, [*MERGED, *UCSF])])
NOT_MRI = (
    r"mmse|mmscore|adas.*|tot(score|al1[13]|almod)|avtot\w|avdel\w+|cat\w+sc|tra[ab]scor|ravlt_immediate|cdrsb|faq|moca"
    r"|ldeltotal|digitscor|age|pteducat|apoe4|apgen[12]|abeta|p?tau|fdg|av45|pib|fbb"
)
NEVER_NEGATIVE = rf"({NOT_MRI}|{VOLUME}|st\d+\w\w|icv|etiv)(_bl)?"
BOOKKEEPING = (
    r"r?id|ptid|site(id)?|viscode2?|phase|(col|orig)prot|.*date2?|update_stamp|.*version|fsver|loni[su]id|image(uid|type)"
    r"|fldstreng|field_strength|status|.*qc|.*_bl|m|month|etiv|icv|st10cv|recno|basetp\d|source"
    r"|dd_crf_version_label|language_code|has_qc_error"
)
GAP_CODES = [-1, -4]  # confirmed missing, and not collected
BASELINE = ["bl", "m0", "m00", "scmri", "sc"]  # the earlier in this list is trusted first
STAGES = {"NC": "cn nl nc smc", "MCI": "mci emci lmci", "AD": "ad dementia"}
STAGE = {label: stage for stage, labels in STAGES.items() for label in labels.split()}
CODED = dict.fromkeys(["diagnosis", "dxcurren"], ("1", "2", "3")) | {"dxchange": ("179", "248", "356")}


def _with_gaps(cells: pd.Series) -> pd.Series:
    """A column of labels or dates, in which ADNI's codes can only be gaps."""
    return cells.mask(among(cells, GAP_CODES))


class ADNI(Sheet):
    recipes: ClassVar = {
        **SCORES,
        **{name: [[code]] for name, code in UCSF.items()},
        "ADAS13": [["TOTAL13"], ["TOTALMOD"]],
        "ICV": [["ST10CV"]],  # the VBM table's ETIV is another estimate, in litres
    }
    lenient = True

    def prepare(self) -> dict[str, Any]:
        # A table of scans, and not of clinic visits. The VBM table has no quality ratings.
        self.processed = bool(self.find("OVERALLQC", "RUNDATE") or (self.find("RECNO") and self.find("FLDSTRENG")))
        self.reader.censored_by_format = ["*"]
        self.fills = not self.processed
        self.drop(among(self.codes(), ["f", "nv", "uns1"]), "failed screening, no visit or unscheduled (f, nv, uns1)")
        self.drop(among(self.column("OVERALLQC"), ["Fail"]), "failed quality control")
        if once := self.find("APGEN1", "GENOTYPE") and not self.find("APOE4"):
            pairs = self.column("GENOTYPE").fillna(
                self.column("APGEN1").map(str) + "/" + self.column("APGEN2").map(str)
            )
            alleles = pairs.astype(str).str.extract(r"^[eEε]?([234])(?:\.0)?/[eEε]?([234])(?:\.0)?$")
            self.log.count("values read as missing: no APOE genotype", alleles[0].isna().sum())
            self.hold(self.frame.assign(APOE4=(alleles == "4").sum(axis=1).where(alleles[0].notna())))
        for name in (name for names in self.spec.modalities.values() for name in names):
            if name_key(name).endswith("_bl") and not self.spec.wide:
                self.log.problem(f"{name!r} repeats the baseline value at every visit, so it cannot be a feature.")
        keys: dict[str, Any] = {"subject": self.find("RID", "PTID")}
        if once:
            return keys | {"modalities": {"APOE": ["APOE4"]}}
        keys |= {"time": self.find("VISCODE2", "VISCODE"), "date": self.find("EXAMDATE", "VISDATE")}
        keys |= {
            "scores": [name for name in SCORES if self.recipe(name)],
            "covariates": [name for name in ("AGE", "PTGENDER", "PTEDUCAT") if self.find(name)],
            "diagnosis": "DX" if self.find("DX", *CODED) else None,
            ICV: "ICV" if self.recipe("ICV") else None,
        }
        if self.processed:
            return keys | {"modality": "FS" if self.find("ST29SV", "ST10CV") else "VBM"}
        return keys | {"modalities": {"MRI": found} if (found := list(filter(self.find, MERGED))) else {}}

    def codes(self) -> pd.Series:
        return each(self.column("VISCODE2", "VISCODE"), label_key)

    def features(self, names: list[str]) -> list[str]:
        if coded := [name for name in names if re.fullmatch(r"st\d+(sv|cv|ta)", name_key(name))]:
            known = {code: name for name, code in UCSF.items()}
            return [known.get(name.upper(), name) for name in coded if name.upper() != "ST10CV"]
        return [name for name in names if not re.fullmatch(BOOKKEEPING, name_key(name))]

    def copies_of_baseline(self) -> list[str]:
        return [name for name in self.frame if name_key(name).endswith("_bl")]

    def volumes(self, features: list[str]) -> list[str]:
        vbm = self.processed and not self.find("ST29SV", "ST10CV")
        return [name for name in features if vbm or re.fullmatch(VOLUME, name_key(name))]

    def clear(self, table: pd.DataFrame) -> pd.DataFrame:
        return adni_scans.without_failed_regions(self._without_gap_codes(table), self)

    def _without_gap_codes(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.spec.missing == []:
            return table
        coded = table.loc[:, np.fmin.reduce(table.to_numpy(), initial=0) < 0].isin(GAP_CODES)
        coded = coded.loc[:, coded.any()]
        sure = [name for name in coded if self.processed or re.fullmatch(NEVER_NEGATIVE, name_key(name))]
        for name in coded.columns.difference(sure):
            cells, signed = table[name][coded[name]], (table[name][~coded[name]] < 0).any()
            if not (signed or self.reader.codes(name) or self.reader.trusts(name)):
                self.log.problem(
                    f"{self.reader.quote(cells)}, and no other negative value. ADNI writes -1 and -4 for a gap. "
                    f"{self.reader.if_gap(cells)} {self.reader.if_real(name)}"
                )
        return self.reader.blank(table, coded[sure], "ADNI's -1 and -4")

    def labels(self, name: str) -> pd.Series:
        return _with_gaps(super().labels(name))

    def diagnoses(self, name: str) -> pd.Series:
        if name_key(name) == "dx" and not self.find(name) and self.find(*CODED):
            phases = [self.diagnoses(column) for column in CODED if self.find(column)]
            return pd.concat(phases, axis=1).bfill(axis=1).iloc[:, 0].rename(name)
        cells = self.labels(name)
        if name_key(name) in CODED:
            stages = {code: stage for stage, codes in zip(STAGES, CODED[name_key(name)], strict=True) for code in codes}
            return each(cells, lambda code: stages.get(label_key(code), code))
        return cells.where(self.codes().isin(BASELINE)) if name_key(name) == "dx_bl" else cells

    def stage(self, label: object) -> object:
        """NC, MCI or AD for any of ADNI's labels. "NL to MCI" is the stage reached."""
        return STAGE.get(label_key(label).split(" to ")[-1], label)

    def time_label(self, name: str) -> str:
        return "months" if name_key(name) == "m" else super().time_label(name)

    def years(self, name: str, subjects: pd.Series) -> tuple[np.ndarray, bool]:
        if name_key(name) in ("examdate", "visdate"):
            return read_years(self.reader, _with_gaps(self.column(name)), subjects, "days")
        is_code = name_key(name) in ("viscode", "viscode2") and not self.codes().dropna().str.isdigit().all()
        if self.spec.times or not is_code:
            return super().years(name, subjects)
        return each(self.codes(), lambda code: 0 if code in BASELINE else month_of(code)).to_numpy(float) / 12, False

    def dates(self, name: str) -> np.ndarray:
        return to_years(_with_gaps(self.column(name)), "days", self.spec.date_order)[0]

    def rank(self, rows: pd.DataFrame, features: list[str]) -> tuple[pd.DataFrame, pd.Series]:
        if not self.spec.mixed_scanners:
            imaging = [name for name in features if not re.fullmatch(NOT_MRI, name_key(name))]
            other = adni_scans.other_scanners(rows, imaging, self)
            if self.processed:
                rows = rows.drop(index=other)
            elif len(other):
                rows.loc[other, [*imaging, *rows.columns.intersection([ICV])]] = np.nan
        merit = adni_scans.merits(self) if self.processed else []
        merit.append(each(self.codes(), lambda code: BASELINE.index(code) if code in BASELINE else 0))
        merits = pd.concat(merit, axis=1, ignore_index=True).astype(float).fillna(np.inf).loc[rows.index]
        return rows, merits.groupby(list(merits)).ngroup()
