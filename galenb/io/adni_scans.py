"""Which of ADNI's scans, and which regions of a scan, can be used."""

import re

import pandas as pd

from galenb.datasets.regions import ucsf_numbers
from galenb.intake.cells import among, each, label_key, name_key
from galenb.intake.columns import KEY, TIME
from galenb.io.sheet import Sheet


def _both_sides(structures: str) -> set[int]:
    return {number for structure in structures.split() for number in ucsf_numbers(structure)}


HIPPOCAMPI = _both_sides("Hippocampus")

# The regions that each rating covers, by UCSF's numbers, as ADNI's dictionary lists them. We add one thing: its list
# for the rating of the hippocampus has only the neighbours.
RATED = {
    "TEMPQC": _both_sides("temporalpole fusiform superiortemporal inferiortemporal middletemporal"),
    "FRONTQC": _both_sides(
        "frontalpole precentral superiorfrontal caudalmiddlefrontal rostralmiddlefrontal medialorbitofrontal"
    ),
    "PARQC": _both_sides("postcentral superiorparietal supramarginal paracentral inferiorparietal"),
    "INSULAQC": _both_sides("insula"),
    "OCCQC": _both_sides("lingual lateraloccipital pericalcarine cuneus"),
    "BGQC": _both_sides("Putamen Caudate Pallidum"),
    "CWMQC": _both_sides("Cerebral-White-Matter") | {28, 87, 150, 151, 152},  # and later versions' white matter
    "VENTQC": _both_sides("Lateral-Ventricle Inf-Lat-Vent") | {8, 9, 127, 21, 80},  # the midline's, and the plexus
    "LHIPQC": set(range(131, 139)),  # the subfields
    "RHIPQC": set(range(139, 147)),
    "HIPPOQC": _both_sides("fusiform entorhinal parahippocampal Amygdala") | HIPPOCAMPI,
}
QUALITY = ["pass", "partial", "hippocampus only"]  # of a whole scan, from the best; an unrated scan comes last


def without_failed_regions(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """Gaps for the regions that failed their own rating, and for all but the hippocampi under "Hippocampus Only"."""
    matches = {name: re.fullmatch(r"st(\d+)[a-z]{2}", name_key(name)) for name in table}
    numbers = {name: int(match[1]) for name, match in matches.items() if match}
    rules = [(rating, "Fail", covered) for rating, covered in RATED.items()]
    rules.append(("OVERALLQC", "Hippocampus Only", set(numbers.values()) - HIPPOCAMPI))
    for rating, verdict, covered in rules:
        if not sheet.find(rating):
            continue
        rows = among(sheet.column(rating), [verdict])
        columns = [name for name in numbers if numbers[name] in covered]
        sheet.log.count(f"values read as missing: {rating} is {verdict}", table.loc[rows, columns].count().sum())
        if rows.any():
            table[columns] = table[columns].mask(rows, axis=0)
    return table


def merits(sheet: Sheet) -> list[pd.Series]:
    """What decides between a visit's scans, in order. Lower is better.

    The VBM table has a baseline up to three times: processed alone (RECNO 1, or 4 at 3 T), and together with month 6
    and with month 12. The first is the one that owes nothing to a later scan.
    """
    rating = each(sheet.column("OVERALLQC"), label_key)
    quality = each(rating, lambda rated: QUALITY.index(rated) if rated in QUALITY else None)
    run = pd.Series(sheet.dates("RUNDATE"), quality.index)
    record, image = (sheet.reader.parse(sheet.column(name)) for name in ("RECNO", "IMAGEUID"))
    return [quality, record, -run, -image]


def other_scanners(rows: pd.DataFrame, imaging: list[str], sheet: Sheet) -> pd.Index:
    """The scans of another field strength or FreeSurfer version than their subject's commonest, then earliest."""
    if not sheet.find("FLDSTRENG", "FIELD_STRENGTH", "FSVERSION", "FSVER"):
        return rows.index[:0]
    field = each(sheet.column("FLDSTRENG", "FIELD_STRENGTH"), lambda tesla: label_key(tesla).split("t")[0].strip())
    version = each(sheet.column("FSVERSION", "FSVER"), _version)
    scans = rows[[KEY, TIME]].assign(field=field, version=version)
    scans = scans[rows[imaging].notna().any(axis=1)].dropna(subset=["field", "version"], how="all")
    kinds = scans.fillna({"field": "", "version": ""}).groupby([KEY, "field", "version"])
    scans = scans.assign(kind=kinds.ngroup(), n=-kinds[TIME].transform("nunique"))
    best = scans.sort_values(["n", TIME, "kind"]).groupby(KEY)["kind"].transform("first")
    other = scans.index[scans["kind"] != best.loc[scans.index]]
    sheet.log.count("scans set aside: another field strength or FreeSurfer version than the subject's", len(other))
    return other


def _version(label: object) -> str:
    """ADNI's dictionary says that the results of all versions 7.x are compatible."""
    return re.sub(r"(?<![\d.])7(\.\d+)+", "7", label_key(label))
