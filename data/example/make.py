"""Write the made-up study: galenb's simulator, under the headers of ADNI's tables and with their quirks.

    python data/example/make.py [FOLDER]

No row belongs to a person. The ids, from 999_S_90001, are invented. So are ADNIMERGE's four sites, which differ only
by chance, and the table of deaths, which is in no layout of ADNI's. A column that the simulator has no counterpart for
is left empty.
"""

import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from bed_reader import to_bed

import galenb
from galenb.clinical import STRUCTURES
from galenb.datasets import anatomy, regions
from galenb.datasets.simulate import hippocampal_masks
from galenb.io.adni import SCORES, UCSF
from galenb.io.adni_scans import RATED

HERE = Path(__file__).parent
HEADERS = {name: text.split() for name, text in tomllib.loads((HERE / "headers.toml").read_text("utf-8")).items()}
N_SUBJECTS, N_SNPS, FIRST_RID, SITE = 80, 48, 90001, 999
HEADING = """# A made-up study, written by make.py. But for these first lines and the last table, it is ../adni.toml.
name = "Made-up study"
simulated = true
credit = "Simulated by galenb, in ADNI's layouts. No person's data is in it."
"""
ENDING = """
# Deaths. These are dates, and the visits' EXAMDATE places them among the visit codes.
[[tables]]
path = "DEATHS_made_up.csv"
subject = "RID"
death = "DEATH_DATE"
"""

ADAS_LIMITS = (11, 18)  # about the typical score in MCI, and in AD
SITES = {901: 0.35, 902: 0.25, 903: 0.2, 904: 0.2}  # each site's share of the subjects

# Deaths. They are several times as common as in life, so that these few subjects show them as a competing risk.
DEATH_RATE = 0.15  # a year, for a healthy subject of the usual age
USUAL_AGE = 75
DOUBLING_YEARS = 8  # of age, in which the rate doubles, as it roughly does in adults
STAGE_FACTORS = {"NC": 1, "MCI": 2, "AD": 4}  # on the rate
YEARS_WATCHED = 1  # after a subject's last visit. It is the wait for the next one, at which a death would be noticed.

# The simulator's FreeSurfer measures, under UCSF's codes.
CODES = UCSF | {"Brain-Stem": "ST1SV"}
for region in regions.CORTEX:
    for side, number in zip(("lh", "rh"), regions.ucsf_numbers(region), strict=True):
        if f"{side}_{region}_thickness" in anatomy.FREESURFER:
            CODES[f"{side}_{region}_thickness"] = f"ST{number}TA"


def write(folder: Path) -> galenb.Cohort:
    """Write the files, and return the cohort that they were made from."""
    rng = np.random.default_rng(0)
    cohort = _diagnosed_by_tests_too(galenb.load("simulated", n_subjects=N_SUBJECTS, n_snps=N_SNPS))
    head = _visits(cohort, rng)
    own_rng = np.random.default_rng(1)  # Sites and deaths have their own stream, so they change no other value.
    head["SITE"] = own_rng.choice(list(SITES), N_SUBJECTS, p=list(SITES.values()))[cohort.owner]
    (folder / "masks").mkdir(parents=True, exist_ok=True)
    for name, make in {"ADNIMERGE": _merge, "NEUROBAT": _battery, "UASPMVBM": _vbm, "UCSFFSX": _freesurfer}.items():
        table = pd.concat(make(cohort, head)).sort_values(["RID", "EXAMDATE"], kind="stable")
        table = table.copy().assign(ID=np.arange(len(table)) + 1).reindex(columns=HEADERS[name])
        table.to_csv(folder / f"{name}_made_up.csv", index=False, lineterminator="\n", float_format="%.10g")
    _deaths(cohort, head, own_rng).to_csv(folder / "DEATHS_made_up.csv", index=False, lineterminator="\n")
    _write_genotypes(cohort, folder)
    _write_masks(cohort, head, folder, rng)
    ready = (HERE.parent / "adni.toml").read_text(encoding="utf-8")
    (folder / "study.toml").write_text(HEADING + ready[ready.index("stages = ") :] + ENDING, encoding="utf-8")
    return cohort


def _diagnosed_by_tests_too(cohort: galenb.Cohort) -> galenb.Cohort:
    """Let a poor ADAS at a follow-up advance the diagnosis for good, as it would in a clinic.

    Among so few subjects, the simulator's own course gives too few conversions to show a model of risk.
    """
    stages = np.array(cohort.about.stages, dtype=object)
    by_test = np.digitize(cohort.score("ADAS"), ADAS_LIMITS) * (cohort.time > 0)
    worst = pd.Series(np.maximum(pd.Index(stages).get_indexer(cohort.diagnosis), by_test))
    return replace(cohort, diagnosis=stages[worst.groupby(cohort.owner).cummax()])


def _visits(cohort: galenb.Cohort, rng: np.random.Generator) -> pd.DataFrame:
    """Whose each visit is and when, under every name that one of the tables uses."""
    rid, month = FIRST_RID + cohort.owner, (cohort.time * 12).round().astype(int)
    day = rng.integers(0, 700, N_SUBJECTS)[cohort.owner] + 30.4 * month + rng.integers(-9, 10, len(rid))
    dates = (pd.Timestamp("2005-10-01") + pd.to_timedelta(day.round(), unit="D")).strftime("%Y-%m-%d")
    codes = [f"m{m:02d}" if m else "bl" for m in month]
    head = pd.DataFrame({"RID": rid, "PTID": [f"{SITE}_S_{r}" for r in rid], "SITEID": SITE})
    head = head.assign(VISCODE=codes, VISCODE2=codes, M=month, Month=month, EXAMDATE=dates, VISDATE=dates)
    return head.assign(ORIGPROT="ADNI1", COLPROT="ADNI1", USERDATE=dates, IMAGEUID=np.arange(len(rid)) + 1)


def _scans(head: pd.DataFrame) -> pd.DataFrame:
    """ADNI-1 took its first 1.5 T scan at screening."""
    return head.assign(VISCODE=head["VISCODE"].replace("bl", "sc"), FLDSTRENG=1.5)


def _merge(cohort: galenb.Cohort, head: pd.DataFrame) -> list[pd.DataFrame]:
    baseline = cohort.first[cohort.owner]
    merge = head.assign(
        AGE=cohort.covariates["AGE"],
        PTGENDER=cohort.covariates["SEX"].map({"M": "Male", "F": "Female"}),
        PTEDUCAT=cohort.covariates["EDUCATION"],
        DX=pd.Series(cohort.diagnosis).replace({"NC": "CN", "AD": "Dementia"}),
        DX_bl=pd.Series(cohort.diagnosis[baseline]).replace({"NC": "CN", "MCI": "LMCI"}),
        MMSE=cohort.scores["MMSE"],
        MMSE_bl=cohort.score("MMSE")[baseline],
        ADAS11=cohort.scores["ADAS"],
        FLDSTRENG="1.5 Tesla MRI",
        FSVERSION="Cross-Sectional FreeSurfer (FreeSurfer Version 4.3)",
        WholeBrain=cohort.features["WholeBrain"].round(),
        ICV=cohort.icv.round(),
    )
    later_phase = merge[:2].assign(RID=99001, PTID=f"{SITE}_S_99001", ORIGPROT="ADNI2", COLPROT="ADNI2")
    later_phase = later_phase.assign(FLDSTRENG="3 Tesla MRI", FSVERSION="Cross-Sectional FreeSurfer (5.1)")
    month_18 = merge[merge["M"] == 12][:6].assign(VISCODE="m18", M=18, Month=18)
    return [merge, later_phase, month_18]


def _battery(cohort: galenb.Cohort, head: pd.DataFrame) -> list[pd.DataFrame]:
    battery = head.copy()
    for trial in range(5):
        battery[f"AVTOT{trial + 1}"] = (cohort.scores["RAVLT_TOTAL"] + trial) // 5
    for name in ("FLU_ANIM", "FLU_VEG", "RAVLT_30", "RAVLT_REC", "TRAILA", "TRAILB"):
        battery[SCORES[name][0][0]] = cohort.scores[name]
    battery.loc[[7, 33, 58], "AVTOT3"] = -1
    battery.loc[[12, 91], "TRABSCOR"] = -4
    screening = head[head["M"] == 0].assign(VISCODE="sc", VISCODE2="sc", AVTOT1=-4, TRAASCOR=-4)
    failed = battery[:1].assign(RID=99002, PTID=f"{SITE}_S_99002", VISCODE="f", VISCODE2="f")
    # Where one phase handed over to the next, two different rows can have one VISCODE2.
    handover = battery[:2].assign(RID=99001, PTID=f"{SITE}_S_99001", VISCODE=["v41", "init"], VISCODE2="m48")
    return [battery, screening, failed, handover.assign(ORIGPROT="ADNI2", COLPROT=["ADNI2", "ADNI3"])]


def _vbm(cohort: galenb.Cohort, head: pd.DataFrame) -> list[pd.DataFrame]:
    """The baseline comes alone (RECNO 1), and again beside month 6 (2) and month 12 (3). There is no later visit."""
    grey = cohort.features[list(regions.VBM.values())].set_axis(list(regions.VBM), axis=1)
    cerebellum = {name: 0.4 for name in HEADERS["UASPMVBM"] if name.startswith(("CEREB", "VERMIS"))}
    litres = (1.25e-6 * cohort.icv).round(5)
    scans = pd.concat([_scans(head), grey.round(3)], axis=1).assign(ETIV=litres, **cerebellum)
    blocks = [scans[scans["M"] == 0].assign(RECNO=1)]
    for record, month in ((2, 6), (3, 12)):
        later = scans[scans["M"] == month]
        baselines = blocks[0][blocks[0]["RID"].isin(later["RID"])].copy()
        baselines[list(grey)] = (baselines[list(grey)] * (1 + record / 100)).round(3)
        blocks += [baselines.assign(RECNO=record), later.assign(RECNO=record)]
    at_3_tesla = pd.concat([block[block["RID"] < FIRST_RID + 4] for block in blocks])
    at_3_tesla[list(grey)] = (at_3_tesla[list(grey)] * 1.1).round(3)
    at_3_tesla = at_3_tesla.assign(FLDSTRENG=3, RECNO=at_3_tesla["RECNO"] + 3, IMAGEUID=at_3_tesla["IMAGEUID"] + 2000)
    return [*blocks, at_3_tesla.replace({"VISCODE": {"sc": "bl"}})]


def _freesurfer(cohort: galenb.Cohort, head: pd.DataFrame) -> list[pd.DataFrame]:
    sizes = cohort.features[list(CODES)].rename(columns=CODES).assign(ST10CV=cohort.icv)
    sizes = sizes.round({code: 3 if code.endswith("TA") else 0 for code in sizes})
    ratings = dict.fromkeys(["OVERALLQC", *RATED], "Pass")
    scans = pd.concat([_scans(head), sizes], axis=1)
    scans = scans.assign(VERSION="2009-04-01", RUNDATE="2010-06-01", STATUS="complete", **ratings)

    # A failed region keeps its wrong value in the table.
    for rows, rating, codes in (([16, 41, 77], "TEMPQC", ["ST26CV", "ST99CV"]), ([52, 120], "VENTQC", ["ST37SV"])):
        scans.loc[rows, ["OVERALLQC", rating]] = "Partial", "Fail"
        scans.loc[rows, codes] //= 5
    worse = scans.assign(IMAGEUID=scans["IMAGEUID"] + 1000, ST29SV=scans["ST29SV"] // 2)
    earlier_run = worse[:4].assign(RUNDATE="2009-05-01")
    return [scans, earlier_run, worse[10:13].assign(OVERALLQC="Partial"), worse[20:22].assign(OVERALLQC="Fail")]


def _deaths(cohort: galenb.Cohort, head: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each subject who died soon after their last visit. The older and the sicker do so more often."""
    age = cohort.covariates["AGE"].to_numpy()[cohort.first] + cohort.time[cohort.last]
    by_stage = np.array([STAGE_FACTORS[stage] for stage in cohort.diagnosis[cohort.last]])
    rate = DEATH_RATE * 2 ** ((age - USUAL_AGE) / DOUBLING_YEARS) * by_stage
    years_left = rng.exponential(1 / rate)

    died = years_left < YEARS_WATCHED
    last_visits = head.iloc[cohort.last[died]]
    dates = pd.to_datetime(last_visits["EXAMDATE"]) + pd.to_timedelta(np.ceil(365.25 * years_left[died]), unit="D")
    return pd.DataFrame({"RID": last_visits["RID"], "DEATH_DATE": dates.dt.strftime("%Y-%m-%d")})


def _write_genotypes(cohort: galenb.Cohort, folder: Path) -> None:
    snps = list(cohort.modalities["SNP"])
    people = [f"{SITE}_S_{FIRST_RID + i}" for i in range(N_SUBJECTS)]
    properties = {"iid": people, "sid": snps, "allele_1": ["A"] * N_SNPS, "allele_2": ["G"] * N_SNPS}
    to_bed(folder / "genotypes.bed", cohort.features[snps].to_numpy()[cohort.first], properties)
    (folder / "snps.txt").write_text("\n".join(snps[:-8]) + "\n")


def _write_masks(cohort: galenb.Cohort, head: pd.DataFrame, folder: Path, rng: np.random.Generator) -> None:
    hippocampi = cohort.features[list(STRUCTURES["Hippocampus"])].to_numpy()
    for follow_up in np.flatnonzero(cohort.shapes.notna().all(axis=1)):
        for row in (cohort.first[cohort.owner[follow_up]], follow_up):
            left, right = hippocampal_masks(rng, hippocampi[row])
            image = nibabel.Nifti1Image(np.concatenate([17 * left, 53 * right]).astype(np.uint8), np.eye(4))
            image.to_filename(folder / "masks" / f"{head['RID'][row]}_{head['VISCODE'][row]}.nii.gz")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else HERE)
