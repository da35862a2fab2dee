"""What the field agrees on: the limits of its scores, the order of its stages, and the names of brain structures."""

import re
from collections.abc import Iterable

# A score's lowest and highest value, then its other usual names. The limits are those of ADNI's data dictionary.
_SCORES = {
    "MMSE": ((0, 30), "MMSCORE NACCMMSE"),
    "MoCA": ((0, 30), ""),
    "FAQ": ((0, 30), ""),
    "CDRSB": ((0, 18), "CDRSUM CDRSOB"),
    "ADAS": ((0, 70), "ADAS11 ADASCog11 TOTSCORE TOTAL11"),
    "ADAS13": ((0, 85), "ADASCog13 TOTAL13 TOTALMOD"),
    "FLU_ANIM": ((0, 77), "CATANIMSC"),
    "FLU_VEG": ((0, 77), "CATVEGESC"),
    "RAVLT_TOTAL": ((0, 75), "RAVLT_immediate"),
    "RAVLT_30": ((0, 15), "AVDEL30MIN"),
    "RAVLT_REC": ((0, 15), "AVDELTOT"),
    "TRAILA": ((1, 150), "TRAASCOR"),
    "TRAILB": ((1, 300), "TRABSCOR"),
}
SCORE_RANGES = {name: limits for name, (limits, _) in _SCORES.items()}

# From healthy to worst. The names in one entry mean the same stage.
STAGES = (
    ("nc", "cn", "nl", "hc", "control", "normal"),
    ("smc",),
    ("emci",),
    ("mci",),
    ("lmci",),
    ("ad", "dementia"),
)

# The structures of the DIML paper, as sums of FreeSurfer's volumes.
STRUCTURES = {
    "Ventricle": ("Left-Lateral-Ventricle", "Right-Lateral-Ventricle", "Left-Inf-Lat-Vent", "Right-Inf-Lat-Vent"),
    "Hippocampus": ("Left-Hippocampus", "Right-Hippocampus"),
    "Entorhinal": ("lh_entorhinal_volume", "rh_entorhinal_volume"),
    "Fusiform": ("lh_fusiform_volume", "rh_fusiform_volume"),
    "MidTemp": ("lh_middletemporal_volume", "rh_middletemporal_volume"),
    "WholeBrain": ("WholeBrain",),
}

# FreeSurfer's lesions and specks, by name and by UCSF's code. Any size is real for them, and so is 0.
ERRATIC = re.compile(r"hypointensities|holes|5th|vessel|^st(8|41|66|67|68|100|125|126|128)sv$", re.IGNORECASE)


def _letters(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


_RANGES = {
    _letters(spelling): limits for name, (limits, others) in _SCORES.items() for spelling in [name, *others.split()]
}


def known_range(score: object) -> tuple[float, float] | None:
    """The limits of a well-known score, under a name such as MMSE, mmse or MMSE_total."""
    name = _letters(score)
    return _RANGES.get(name) or _RANGES.get(re.sub(r"(total|tot)?(score)?$", "", name))


def usual_name(stage: object) -> str | None:
    """The name that the papers use for a well-known stage, such as "NC" for CN or "AD" for Dementia."""
    return next((names[0].upper() for names in STAGES if str(stage).lower() in names), None)


def is_mmse(column: object) -> bool:
    """Whether a column holds the MMSE, or something made from it."""
    return "mmse" in str(column).lower()


def main_score(scores: Iterable[str]) -> str | None:
    """Of a cohort's scores, the one that stands for severity: the MMSE, or else the first. None if there is none."""
    names = list(scores)
    preferred = [name for name in names if name == "MMSE"] + [name for name in names if is_mmse(name)]
    return next(iter(preferred + names), None)
