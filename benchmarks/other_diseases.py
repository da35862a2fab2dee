"""Five open cohorts from outside dementia, which give a comparison of methods more power. docs/panel.md credits them.

No outcome and no end-of-study column is an input.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import rdata

from galenb import Cohort
from galenb.datasets import download

JOINERML = "cran/joineRML/04a2e44cd4c8e207bac3fd66c05533b3446b5a24/data"
download.FILES |= {
    "epileptic.qol.rda": (JOINERML, "3591c07b06e4c6a7655888e45f9cb0db1826612da76d953868ca614bc0067c71"),
    "renal.rda": (JOINERML, "8dc817c5e9c99a1f28eee7d4a54c676d2cd69801968047dcdda29feb3a1180dd"),
    "dme.rda": (
        "cran/eyedata/2feb6ede7a0753418967fc4a3ef264906b5c287f/data",
        "0616ac18c816a233ba2bc819a97e446c159e81901a4ffe1c5d1fa164c4d045d7",
    ),
    "spirometry.RData": (
        "cran/boostmtree/b402ee8976f8846c45ec996fdb435cf7bb311e88/data",
        "f05b2f9b832cc01a4a82dc289c2490d51b25f06882801782081555e95b2b1586",
    ),
    "RMS_dat.RData": (
        "cran/nlpsem/d7f1ff5d99d7ad56f0ba4abfba350bfd48329de3/data",
        "8df0f80fee8eb71cefc04e093283478f00a1e7cb24cd41b18bccae82222d4a04",
    ),
}

DAY = 1 / 365.25
SETTLED = 90 * DAY  # a kidney graft's markers swing widely in its first weeks
HALF_A_YEAR = 0.5


def epilepsy() -> Cohort:
    """A trial of two drugs for epilepsy. The score is a questionnaire on adverse events."""
    table = _read("epileptic.qol.rda")
    days = table.groupby(["id", "trt", "time"], observed=True)[["aep", "anxiety", "depress"]].mean()
    return Cohort.from_frame(
        days.reset_index(),
        subject="id",
        time="time",
        time_unit="days",
        modalities={"mood": ["anxiety", "depress"]},
        scores=["aep"],
        covariates=["trt"],
    )


def kidney_visits() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each year's first measurements of a kidney graft, from day 90; and the patients, with how each graft ended."""
    tables = _read("renal.rda")
    markers = {"gfr": "gfr", "haem": "haematocrit", "prot": "proteinuria"}
    yearly = []
    for name, column in markers.items():
        table = tables[name].query("@SETTLED <= years < fuyears - @DAY").sort_values("years")
        year = (table["years"] - SETTLED).astype(int).rename("year")
        yearly.append(table.groupby(["id", year])[["years", column]].first())
    visits = pd.concat([table.drop(columns="years") for table in yearly], axis=1)
    visits["years"] = pd.concat([table["years"] for table in yearly], axis=1).max(axis=1)  # when all three were in
    return visits.reset_index(), tables["surv"].set_index("id")


def kidney_cohort(visits: pd.DataFrame, people: pd.DataFrame, **outcome: Any) -> Cohort:
    """A cohort from the two tables of `kidney_visits`. The score is the kidney's rate of filtration."""
    return Cohort.from_frame(
        visits.join(people[["age", "weight", "gender"]], on="id"),
        subject="id",
        time="years",
        modalities={"laboratory": ["haematocrit", "proteinuria"]},
        scores=["gfr"],
        covariates=["age", "weight", "gender"],
        **outcome,
    )


def kidneys() -> Cohort:
    """Kidney grafts, followed for up to 19 years."""
    return kidney_cohort(*kidney_visits())


def eyes() -> Cohort:
    """Diabetic macular oedema. The score is visual acuity, and the marker is whether an injection was given."""
    table = _read("dme.rda").dropna(subset="va")
    table = table.assign(id=table["patID"], years=table["time"] * DAY, inj=table["inj"].astype(float))
    return Cohort.from_frame(
        _half_yearly(table, ["va", "inj"]),
        subject="id",
        time="years",
        modalities={"treatment": ["inj"]},
        scores=["va"],
        ranges={"va": (0, 100)},
        covariates=["sex", "ageStrat", "ethnicity"],
    )


def lungs() -> Cohort:
    """Lung transplants. The score is the breath blown out in a second, and the markers were all taken at surgery."""
    parts = _read("spirometry.RData")
    table = parts["features"].assign(id=parts["id"], years=parts["time"], FEV1=parts["y"])
    covariates = ["AGE", "FEMALE"]
    return Cohort.from_frame(
        _half_yearly(table, ["FEV1"]),
        subject="id",
        time="years",
        modalities={"surgery": parts["features"].columns.drop(covariates).tolist()},
        static=["surgery"],
        scores=["FEV1"],
        covariates=covariates,
    )


def reading() -> Cohort:
    """Children's reading from kindergarten on, which grows along a curve. The markers are their other tests."""
    names = {"R": "reading", "M": "mathematics", "S": "science", "T": "months"}
    table = pd.wide_to_long(_read("RMS_dat.RData"), list(names), i="ID", j="wave").rename(columns=names)
    return Cohort.from_frame(
        table.assign(age=table["months"] / 12).reset_index(),
        subject="ID",
        time="age",
        modalities={"tests": ["mathematics", "science"]},
        scores=["reading"],
        covariates=["age", "SEX", "INCOME", "EDU"],
    )


def _read(name: str) -> Any:
    """The one object in an R file: a table, or a dict of tables and vectors."""
    with warnings.catch_warnings(action="ignore"):  # that it reads R's tibbles as plain tables
        (saved,) = rdata.read_rda(download.fetch(name), default_encoding="utf-8").values()
    return saved


def _half_yearly(table: pd.DataFrame, measures: list[str]) -> pd.DataFrame:
    """Each subject's first visit in each half year. The rows of one day are averaged first."""
    table = table.sort_values(["id", "years"])
    table[measures] = table.groupby(["id", "years"])[measures].transform("mean")
    half_year = np.floor(table["years"] / HALF_A_YEAR)
    return table.groupby(["id", half_year]).head(1)
