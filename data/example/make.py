"""Write the made-up study: galenb's simulator, in the layouts of ADNI's downloads and with their quirks.

    python data/example/make.py [FOLDER]

No row belongs to a person. The ids, from 90001, and the site, 999, are invented.
"""

import sys
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from bed_reader import to_bed

import galenb
from galenb.datasets import anatomy
from galenb.datasets.simulate import hippocampal_masks
from galenb.io.adni import SCORES, UCSF

HERE = Path(__file__).parent
N_SUBJECTS, N_SNPS, FIRST_RID = 80, 48, 90001
HEADING = """# A made-up study, written by make.py. But for these first lines, it is ../adni.toml.
name = "Made-up study"
simulated = true
credit = "Simulated by galenb, in ADNI's layouts. No person's data is in it."
"""


def write(folder: Path) -> galenb.Cohort:
    """Write the files, and return the cohort that they were made from."""
    rng = np.random.default_rng(0)
    cohort = galenb.load("simulated", n_subjects=N_SUBJECTS, n_snps=N_SNPS)
    features, scores = cohort.features, cohort.scores.astype(int)
    rid, month = FIRST_RID + cohort.owner, (cohort.time * 12).round().astype(int)
    day = rng.integers(0, 700, N_SUBJECTS)[cohort.owner] + 30.4 * month + rng.integers(-9, 10, len(rid))
    dates = (pd.Timestamp("2005-10-01") + pd.to_timedelta(day.round(), unit="D")).strftime("%Y-%m-%d")
    codes = np.array([f"m{m:02d}" if m else "bl" for m in month])
    head = pd.DataFrame({"RID": rid, "VISCODE": codes, "EXAMDATE": dates})
    (folder / "masks").mkdir(parents=True, exist_ok=True)

    def save(name: str, *blocks: pd.DataFrame) -> None:
        table = pd.concat(blocks).sort_values(["RID", "EXAMDATE"], kind="stable")
        table.to_csv(folder / f"{name}_made_up.csv", index=False, lineterminator="\n")

    labels = pd.Series(cohort.diagnosis).replace({"NC": "CN", "AD": "Dementia"})
    merge = head.assign(PTID=[f"999_S_{r}" for r in rid], ORIGPROT="ADNI1", AGE=cohort.covariates["AGE"])
    merge = merge.assign(
        PTGENDER=cohort.covariates["SEX"].map({"M": "Male", "F": "Female"}),
        PTEDUCAT=cohort.covariates["EDUCATION"].astype(int),
        DX=labels,
        MMSE=scores["MMSE"],
        ADAS11=scores["ADAS"],
        FLDSTRENG="1.5 Tesla MRI",
        WholeBrain=features["WholeBrain"].round().astype(int),
        MMSE_bl=scores["MMSE"].to_numpy()[cohort.first][cohort.owner],
    )
    later_phase = merge[:2].assign(RID=99001, PTID="999_S_99001", ORIGPROT="ADNI2")
    save("ADNIMERGE", merge, later_phase, merge[month == 12][:6].assign(VISCODE="m18"))

    battery = head.assign(VISCODE2=codes)
    for trial in range(5):
        battery[f"AVTOT{trial + 1}"] = (scores["RAVLT_TOTAL"] + trial) // 5
    for name in ("FLU_ANIM", "FLU_VEG", "RAVLT_30", "RAVLT_REC", "TRAILA", "TRAILB"):
        battery[SCORES[name][0][0]] = scores[name]
    battery.loc[[7, 33, 58], "AVTOT3"], battery.loc[[12, 91], "TRABSCOR"] = -1, -4
    save("NEUROBAT", battery, battery[:1].assign(RID=99002, VISCODE="f", VISCODE2="f"))

    scans = head.assign(VISCODE=np.where(month, codes, "sc"), IMAGEUID=np.arange(len(rid)) + 1, RUNDATE="2010-06-01")
    vbm = features[list(anatomy.VBM)].round(3).assign(Vermis_3=0.4, Cerebelum_3_L=0.4)
    save("UASPMVBM", pd.concat([scans, vbm], axis=1))
    volumes = features[list(UCSF)].rename(columns=UCSF).assign(ST10CV=cohort.icv).round().astype(int)
    ucsf = pd.concat([scans.assign(FLDSTRENG=1.5, OVERALLQC="Pass"), volumes], axis=1).assign(ST8SV=np.nan)
    worse = ucsf.assign(IMAGEUID=ucsf["IMAGEUID"] + 1000, ST29SV=ucsf["ST29SV"] // 2)
    quirks = [
        worse[:4].assign(FLDSTRENG=3),
        worse[10:13].assign(OVERALLQC="Partial"),
        worse[20:22].assign(OVERALLQC="Fail"),
    ]
    save("UCSFFSX", ucsf, *quirks)

    snps = list(cohort.modalities["SNP"])
    people = [f"999_S_{FIRST_RID + i}" for i in range(N_SUBJECTS)]
    properties = {"iid": people, "sid": snps, "allele_1": ["A"] * N_SNPS, "allele_2": ["G"] * N_SNPS}
    to_bed(folder / "genotypes.bed", features[snps].to_numpy()[cohort.first], properties)
    (folder / "snps.txt").write_text("\n".join(snps[:-8]) + "\n")

    hippocampi = features[list(anatomy.STRUCTURES["Hippocampus"])].to_numpy()
    for follow_up in np.flatnonzero(cohort.shapes.notna().all(axis=1)):
        for row in (cohort.first[cohort.owner[follow_up]], follow_up):
            left, right = hippocampal_masks(rng, hippocampi[row])
            image = nibabel.Nifti1Image(np.concatenate([17 * left, 53 * right]).astype(np.uint8), np.eye(4))
            image.to_filename(folder / "masks" / f"{rid[row]}_{codes[row]}.nii.gz")

    ready = (HERE.parent / "adni.toml").read_text(encoding="utf-8")
    (folder / "study.toml").write_text(HEADING + ready[ready.index("stages = ") :], encoding="utf-8")
    return cohort


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else HERE)
