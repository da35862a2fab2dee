"""The open cohorts in which everyone was seen once. They serve staging, but not forecasts.

No column that defines a cohort's label becomes a feature or a covariate.
"""

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.datasets.download import fetch
from galenb.datasets.public import CDR_CAUTION, OASIS_TERMS, cdr_stage
from galenb.datasets.r_files import read_r

OASIS1_YOUNGEST = 60  # years. No one younger has dementia, so with them age alone would tell much of the stage.
WHOLE_BRAIN = ["BrainSegVol", "BrainMaskVol"]  # what FreeSurfer labelled, and what it kept on removing the skull

PROTEOME_LABEL = "_primary biochemical AD classification"
SEEN_IN = 0.9  # the share of subjects in whom a protein must have been detected: our choice, to keep gaps few


def oasis1() -> Cohort:
    """The older adults of OASIS-1, with FreeSurfer's volumes, staged by CDR."""
    volumes = _oasis1_volumes()
    people = pd.read_csv(fetch("oasis_cross-sectional.csv"))
    older = people[people["Age"] >= OASIS1_YOUNGEST]
    table = older.join(volumes, on="ID", how="inner", validate="one_to_one")
    table["stage"] = cdr_stage(table["CDR"])
    table = table.rename(columns={"M/F": "Gender", "Educ": "education level"})  # from 1 to 5, not years
    return Cohort.from_frame(
        table.assign(years=0),
        subject="ID",
        time="years",
        modalities={"FreeSurfer": list(volumes)},
        scores=["MMSE"],
        diagnosis="stage",
        covariates=["Age", "Gender", "education level"],
        icv="eTIV",
        volumes=list(volumes),
        name="OASIS-1",
        credit=f"OASIS-1: Marcus et al. (2007). {OASIS_TERMS} The volumes come from the Carpentries lesson "
        "SDC-BIDS-sMRI (CC BY 4.0), and the rest from the repository stnava/RMI, which states no licence. "
        f"{CDR_CAUTION}",
    )


def _oasis1_volumes() -> pd.DataFrame:
    """The volumes from each person's first scan, under FreeSurfer's own names, indexed by that scan's id.

    The file also has columns such as Age and CDR. They were pasted against the wrong rows, so they are never used.
    """
    table = pd.read_csv(fetch("OASIS_FS_ASEG.csv"))
    first_scans = table[table["ASEG"].str.contains("_MR1_", na=False)]
    structures = [column for column in table if column.endswith(" VOLUME")]
    volumes = first_scans[structures + WHOLE_BRAIN]
    volumes = volumes.set_axis(first_scans["Subject"] + "_MR1")
    volumes = volumes.rename(columns=lambda column: column.removesuffix(" VOLUME"))
    varies = volumes.nunique() > 1  # One column is empty, and two are all zeros.
    return volumes.loc[:, varies]


def wu_adrc() -> Cohort:
    """Ten cognitive tests of 75-year-olds at Washington University, staged by CDR.

    The score, FACTOR1, is a composite of those tests. So it can serve as a severity, but predicting it proves nothing.
    """
    table = pd.DataFrame(read_r("AL.rda"))
    tests = [column for column in table if column.startswith("z")]  # Those that start with k are composites too.
    table = table.dropna(subset=tests, how="all")
    table["stage"] = table["group"].map({"D-": "CDR 0", "D0": "CDR 0.5", "D+": "CDR 1"})
    return Cohort.from_frame(
        table.assign(row=table.index + 1, years=0),
        subject="row",
        time="years",
        modalities={"cognition": tests},
        scores=["FACTOR1"],
        diagnosis="stage",
        stages=("CDR 0", "CDR 0.5", "CDR 1"),
        name="WU ADRC",
        credit="Washington University's Alzheimer's Disease Research Center: Xiong et al. (2006). "
        f"From the R package DiagTest3Grp, Luo and Xiong (2012), GPL 2 or later. {CDR_CAUTION}",
    )


def csf() -> Cohort:
    """Proteins in cerebrospinal fluid, in controls and impaired people. There is no score.

    The label is clinical, so tau and amyloid are fair markers here.
    """
    table = pd.DataFrame(read_r("AlzheimerDisease.RData"))
    proteins = list(table.columns.drop(["diagnosis", "age", "male", "Genotype"]))
    table["APOE4"] = table["Genotype"].str.count("E4")  # A genotype is two alleles, as in E3E4.
    table["stage"] = table["diagnosis"].str.lower()
    table = table.rename(columns={"age": "transformed age"})  # It runs from 0.98 to 0.99, so it is not in years.
    return Cohort.from_frame(
        table.assign(row=table.index + 1, years=0),
        subject="row",
        time="years",
        modalities={"CSF": proteins},
        diagnosis="stage",
        stages=("control", "impaired"),
        covariates=["transformed age", "male", "APOE4"],
        name="WU CSF (modified values)",
        credit="Washington University: Craig-Schapiro et al. (2011). From the R package AppliedPredictiveModeling, "
        "GPL 2, whose values are a modified version of the paper's.",
    )


def csf_proteome() -> Cohort:
    """Hundreds of proteins in cerebrospinal fluid, in people with and without the biochemical signs of Alzheimer's.

    Assays of tau and amyloid define the label, so they are left out. So is the site, since one has only controls.
    """
    table = pd.read_excel(fetch("OmicLearn_Alzheimer.xlsx"), engine="calamine")
    table = table.dropna(subset=[PROTEOME_LABEL])

    is_clinical = table.columns.str.startswith("_")  # the assays, the site, the diagnoses and the like
    intensities = table.loc[:, ~is_clinical]
    is_common = intensities.notna().mean() >= SEEN_IN
    proteins = np.log2(intensities.loc[:, is_common])

    names = {PROTEOME_LABEL: "stage", "_MMSE score": "MMSE", "_age at CSF collection": "age", "_gender": "sex"}
    people = table[list(names)].rename(columns=names)
    return Cohort.from_frame(
        people.assign(row=people.index + 1, years=0).join(proteins),
        subject="row",
        time="years",
        modalities={"proteome": list(proteins)},
        scores=["MMSE"],
        diagnosis="stage",
        stages=("biochemical control", "biochemical AD"),
        covariates=["age", "sex"],
        name="CSF proteome",
        credit="Bader et al. (2020). From the repository MannLabs/OmicLearn, Apache 2.0. "
        "The stages are biochemical, not clinical.",
    )
