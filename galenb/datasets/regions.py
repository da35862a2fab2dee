"""What the short names that ADNI's tables and CAT12 give to brain regions stand for.

UCSF's and the VBM table's are from ADNI's data dictionary, and CAT12's from the atlas tables that it ships.
"""

import re

from galenb.datasets.anatomy import AAL

# UCSF numbers FreeSurfer's structures. These are the left-hand ones; all but the insula have their twin 59 later.
RIGHT_OFFSET = 59
DEEP = {
    "Hippocampus": 29,
    "Amygdala": 12,
    "Lateral-Ventricle": 37,
    "Inf-Lat-Vent": 30,
    "Cerebral-White-Matter": 20,
    "Cerebral-Cortex": 19,
    "Thalamus": 61,
    "Caudate": 16,
    "Putamen": 53,
    "Pallidum": 42,
    "Accumbens-area": 11,
}
CORTEX = {
    "bankssts": 13,
    "caudalanteriorcingulate": 14,
    "caudalmiddlefrontal": 15,
    "cuneus": 23,
    "entorhinal": 24,
    "frontalpole": 25,
    "fusiform": 26,
    "inferiorparietal": 31,
    "inferiortemporal": 32,
    "isthmuscingulate": 34,
    "lateraloccipital": 35,
    "lateralorbitofrontal": 36,
    "lingual": 38,
    "medialorbitofrontal": 39,
    "middletemporal": 40,
    "paracentral": 43,
    "parahippocampal": 44,
    "parsopercularis": 45,
    "parsorbitalis": 46,
    "parstriangularis": 47,
    "pericalcarine": 48,
    "postcentral": 49,
    "posteriorcingulate": 50,
    "precentral": 51,
    "precuneus": 52,
    "rostralanteriorcingulate": 54,
    "rostralmiddlefrontal": 55,
    "superiorfrontal": 56,
    "superiorparietal": 57,
    "superiortemporal": 58,
    "supramarginal": 59,
    "temporalpole": 60,
    "transversetemporal": 62,
    "insula": 129,
}


def ucsf_numbers(structure: str) -> tuple[int, int]:
    """A structure's left and right number in codes such as ST29SV."""
    left = (DEEP | CORTEX)[structure]
    return left, left + (1 if structure == "insula" else RIGHT_OFFSET)


# The 45 stems of UASPMVBM's columns, each followed there by L or R. They are in the order of the AAL atlas.
VBM_STEMS = """PRECENT FRONTSUP FRONTSORB FRONTMID FRTMIDORB FRONTINOP FRONTINTR FRONTINOB ROLANDOP SUPMOTOR OLFACT
FRONTSMED FRTMEDORB RECTUS INSULA CINGANT CINGMID CINGPOST HIPP PARAHIPP AMYGD CALCARINE CUNEUS LINGUAL OCCSUP OCCMID
OCCINF FUSIFORM POSTCENT PARIETSUP PARIETINF SUPRAMARG ANGULAR PRECUNEUS PARCENTLB CAUDATE PUTAMEN PALLIDUM THALAMUS
HESCHL TEMPSUP TEMPPLSUP TEMPMID TEMPPLMID TEMPINF""".split()  # noqa: SIM905
VBM = {f"{stem}{side}": f"{region}_{side}" for stem, region in zip(VBM_STEMS, AAL, strict=True) for side in "LR"}

# CAT12's stems, after l or r and less any G or Gy for gyrus, for the regions that AAL has too.
CAT12 = {
    "Hip": "Hippocampus",
    "Amy": "Amygdala",
    "ParHip": "ParaHippocampal",
    "Cau": "Caudate",
    "Put": "Putamen",
    "Pal": "Pallidum",
    "Tha": "Thalamus",
    "ThaPro": "Thalamus",
    "Ins": "Insula",
    "Fus": "Fusiform",
    "Lin": "Lingual",
    "Cun": "Cuneus",
    "PCu": "Precuneus",
    "Cal+Cbr": "Calcarine",
    "Ang": "Angular",
    "SupMar": "SupraMarginal",
    "SupParLo": "Parietal_Sup",
    "Prc": "Precentral",
    "PoC": "Postcentral",
    "Cbr+Mot": "Supp_Motor_Area",
    "Rec": "Rectus",
    "AntCin": "Cingulum_Ant",
    "MidCin": "Cingulum_Mid",
    "PosCin": "Cingulum_Post",
    "SupFro": "Frontal_Sup",
    "SupMedFro": "Frontal_Sup_Medial",
    "MidFro": "Frontal_Mid",
    "InfFroOrb": "Frontal_Inf_Orb",
    "InfFroAng": "Frontal_Inf_Tri",
    "SupTem": "Temporal_Sup",
    "MidTem": "Temporal_Mid",
    "InfTem": "Temporal_Inf",
    "TemTra": "Heschl",
    "SupOcc": "Occipital_Sup",
    "MidOcc": "Occipital_Mid",
    "InfOcc": "Occipital_Inf",
    # Its AAL3 atlas has acronyms.
    "HIP": "Hippocampus",
    "AMYG": "Amygdala",
    "PHG": "ParaHippocampal",
    "FFG": "Fusiform",
    "MTG": "Temporal_Mid",
    "THA": "Thalamus",
    "CAU": "Caudate",
    "PUT": "Putamen",
    "PAL": "Pallidum",
}

_BY_NUMBER = {1: "Brain-Stem"} | {
    number: f"{side} {structure}"
    for structure in DEEP | CORTEX
    for side, number in zip(("left", "right"), ucsf_numbers(structure), strict=True)
}


def spelt_out(name: str) -> str:
    """The side and region that a short name stands for. Any other name comes back as it is."""
    if coded := re.fullmatch(r"ST(\d+)(SV|CV|SA|TA|TS)", name.upper()):
        return _BY_NUMBER.get(int(coded[1]), name)
    side, stem = name[:1], name[1:]
    if side in ("l", "r") and (region := CAT12.get(stem) or CAT12.get(re.sub(r"Gy?$", "", stem))):
        return f"{region}_{side}"
    return VBM.get(name.upper(), name)
