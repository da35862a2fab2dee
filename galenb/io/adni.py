"""What ADNI's tables take for granted: visit codes, missing-value codes, names that changed, and repeated scans."""

import re
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from galenb.io.cells import among, each, label_key, name_key, number
from galenb.io.sheet import DATE, ICV, KEY, TIME, Sheet
from galenb.times import month_of, to_years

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
# UCSF numbers each right-hand structure 59 after the left-hand one.
_DEEP = {"Hippocampus": 29, "Amygdala": 12, "Lateral-Ventricle": 37, "Inf-Lat-Vent": 30, "Cerebral-White-Matter": 20}
_DEEP |= {"Cerebral-Cortex": 19, "Thalamus": 61, "Caudate": 16, "Putamen": 53, "Pallidum": 42, "Accumbens-area": 11}
_CORTEX = {"entorhinal": 24, "fusiform": 26, "middletemporal": 40}
UCSF = {f"{side}-{name}": f"ST{n + k}SV" for name, n in _DEEP.items() for side, k in (("Left", 0), ("Right", 59))}
UCSF |= {f"{side}_{name}_volume": f"ST{n + k}CV" for name, n in _CORTEX.items() for side, k in (("lh", 0), ("rh", 59))}
MERGED = ("Ventricles", "Hippocampus", "Entorhinal", "Fusiform", "MidTemp", "WholeBrain")
VOLUME = "|".join([r"st\d+[sc]v", *map(name_key, [*MERGED, *UCSF])])
NOT_MRI = (
    r"mmse|mmscore|adas.*|tot(score|al1[13]|almod)|avtot\w|avdel\w+|cat\w+sc|tra[ab]scor|ravlt_immediate|cdrsb|faq|moca"
    r"|ldeltotal|digitscor|age|pteducat|apoe4|apgen[12]|abeta|p?tau|fdg|av45|pib|fbb"
)
NEVER_NEGATIVE = rf"({NOT_MRI}|{VOLUME}|st\d+\w\w|icv|etiv)(_bl)?"
BOOKKEEPING = (
    r"r?id|ptid|site(id)?|viscode2?|phase|(col|orig)prot|.*date2?|update_stamp|.*version|fsver|loni[su]id|image(uid|type)"
    r"|fldstreng|field_strength|status|.*qc|.*_bl|m|month|etiv|icv|st10cv"
)
BASELINE = ["bl", "m0", "m00", "scmri", "sc"]  # the earlier in this list is trusted first
STAGES = {"NC": "cn nl nc smc", "MCI": "mci emci lmci", "AD": "ad dementia"}
STAGE = {label: stage for stage, labels in STAGES.items() for label in labels.split()}
CODED = dict.fromkeys(["diagnosis", "dxcurren"], ("1", "2", "3")) | {"dxchange": ("179", "248", "356")}


def stage_of(label: object) -> object:
    """NC, MCI or AD for any of ADNI's labels. "NL to MCI" is the stage reached."""
    return STAGE.get(label_key(label).split(" to ")[-1], label)


class ADNI(Sheet):
    recipes: ClassVar = {
        **SCORES,
        **{name: [[code]] for name, code in UCSF.items()},
        "ADAS13": [["TOTAL13"], ["TOTALMOD"]],
        "ICV": [["ST10CV"], ["ETIV"]],
    }
    lenient = True

    def prepare(self) -> dict[str, Any]:
        self.processed = bool(self.find("OVERALLQC", "RUNDATE"))  # a table of scans, and not of clinic visits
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

    def volumes(self, features: list[str]) -> list[str]:
        vbm = self.processed and not self.find("ST29SV", "ST10CV")
        return [name for name in features if vbm or re.fullmatch(VOLUME, name_key(name))]

    def parse(self, cells: pd.Series) -> pd.Series:
        limits = each(cells, lambda cell: number(cell[1:], self.decimal) if str(cell)[0] in "<>" else None)
        self.log.count("censored values, such as >1700, read as their limit", limits.count())
        return super().parse(cells.where(limits.isna(), limits))

    def clear(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.spec.missing is not None and not self.spec.missing:
            return table
        coded = table.loc[:, np.fmin.reduce(table.to_numpy(), initial=0) < 0].isin([-1, -4])
        coded = coded.loc[:, coded.any()]
        sure = [name for name in coded if self.processed or re.fullmatch(NEVER_NEGATIVE, name_key(name))]
        for name in coded.columns.difference(sure):
            if self.spec.missing is None and not (table[name][~coded[name]] < 0).any():
                self.log.problem(
                    f"Column {name!r} has -1 or -4 at row {coded[name].idxmax()}, and no other negative value. Set "
                    "missing = [-1, -4] if these are ADNI's codes for a gap, or missing = [] if they are values."
                )
        return self.blank(table, coded[sure], "ADNI's -1 and -4")

    def labels(self, name: str) -> pd.Series:
        cells = super().labels(name)
        return cells.mask(among(cells, [-1, -4]))

    def diagnoses(self, name: str) -> pd.Series:
        if name_key(name) == "dx" and not self.find(name) and self.find(*CODED):
            phases = [self.diagnoses(column) for column in CODED if self.find(column)]
            return pd.concat(phases, axis=1).bfill(axis=1).iloc[:, 0]
        cells = self.labels(name)
        if name_key(name) in CODED:
            stages = {code: stage for stage, codes in zip(STAGES, CODED[name_key(name)], strict=True) for code in codes}
            return each(cells, lambda code: stages.get(label_key(code), code))
        return cells.where(self.codes().isin(BASELINE)) if name_key(name) == "dx_bl" else cells

    def years(self, name: str) -> tuple[np.ndarray, bool]:
        if name_key(name) in ("examdate", "visdate"):
            return to_years(self.column(name).mask(among(self.column(name), [-1, -4])), "days", self.spec.date_order)
        if name_key(name) not in ("viscode", "viscode2") or self.is_numeric(name):
            return super().years(name)
        return each(self.codes(), lambda code: 0 if code in BASELINE else month_of(code)).to_numpy(float) / 12, False

    def rank(self, rows: pd.DataFrame, features: list[str]) -> tuple[pd.DataFrame, pd.Series]:
        if not self.spec.mixed_scanners:
            rows = self._one_scanner(rows, [name for name in features if not re.fullmatch(NOT_MRI, name_key(name))])
        merit = [each(self.codes(), lambda code: BASELINE.index(code) if code in BASELINE else 0)]
        if self.processed:
            quality = each(self.column("OVERALLQC"), lambda qc: {"pass": 0, "partial": 1}.get(label_key(qc), 2))
            run = to_years(self.column("RUNDATE"), "days", self.spec.date_order)[0]
            merit = [quality, pd.Series(-run, quality.index), -self.parse(self.column("IMAGEUID")), *merit]
        merits = pd.concat(merit, axis=1, ignore_index=True).astype(float).fillna(np.inf).loc[rows.index]
        return rows, merits.groupby(list(merits)).ngroup()

    def _one_scanner(self, rows: pd.DataFrame, imaging: list[str]) -> pd.DataFrame:
        """Keep each subject's scans of one field strength and FreeSurfer version: the commonest, then the earliest."""
        if not self.find("FLDSTRENG", "FIELD_STRENGTH", "FSVERSION", "FSVER"):
            return rows
        field = each(self.column("FLDSTRENG", "FIELD_STRENGTH"), lambda tesla: label_key(tesla).split("t")[0].strip())
        scans = rows[[KEY, TIME, DATE]].assign(field=field, version=each(self.column("FSVERSION", "FSVER"), label_key))
        scans = scans[rows[imaging].notna().any(axis=1)].dropna(subset=["field", "version"], how="all")
        kinds = scans.fillna({"field": "", "version": ""}).groupby([KEY, "field", "version"])
        scans = scans.assign(kind=kinds.ngroup(), n=-kinds[TIME].transform("nunique"))
        best = scans.sort_values(["n", TIME, "kind"]).groupby(KEY)["kind"].transform("first")
        other = scans.index[scans["kind"] != best.loc[scans.index]]
        self.log.count("scans set aside: another field strength or FreeSurfer version than the subject's", len(other))
        if self.processed:
            return rows.drop(index=other)
        rows.loc[other, [*imaging, *rows.columns.intersection([ICV])]] = np.nan
        return rows
