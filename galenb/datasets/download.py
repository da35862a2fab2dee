"""The open cohorts' files: each has a pinned address and hash, and none is part of the project."""

import os
import warnings
from pathlib import Path
from typing import Any

HOST = "https://raw.githubusercontent.com"
FILES = {  # name: (repository, commit and folder; SHA-256)
    "oasis_longitudinal_hippocampus.csv": (
        "stnava/RMI/553c409f11c20d9004f769e6e80a313f11da60ad/tomfletcher",
        "1e062d01f8e8c2818859684c1c40a627aa8e9b7a0c1877801f58e9399c97ee29",
    ),
    "DTI.RData": (
        "refunders/refund/839bb350497abbade51836da6587609242ea3920/data",
        "eebc9c1d5f24d9dd392ebd41a6735552eea42f620f370426c7a0495c0af80ea3",
    ),
    "DTI2.RData": (
        "refunders/refund/839bb350497abbade51836da6587609242ea3920/data",
        "87c7c52ac88f472863a5a68813228243962aad9694715499c2dcf99185ac37b5",
    ),
    "paquid.rda": (
        "CecileProust-Lima/lcmm/c7fa7c227d8be5a180f3ad9a2d66284609ce9e5d/data",
        "7f9e11d1831507c0de8b340138f4afed9211acefe8da61f7bec2dc0d643fef33",
    ),
    "OASIS_FS_ASEG.csv": (
        "carpentries-incubator/SDC-BIDS-sMRI/2f38bbd4c0a0a47fda3b4f5770d431df1ac8d835/_extras/5_OtherFiles",
        "2434af35c72f4959c94ee2b514d1e97e718019af63c3a2352b4fc61d8ddb9ff8",
    ),
    "oasis_cross-sectional.csv": (
        "stnava/RMI/553c409f11c20d9004f769e6e80a313f11da60ad/tomfletcher",
        "2091ee6b8edc0fe2b6d507794cc0e90f0a0b318da497f58a1d357f54a8a9720d",
    ),
    "AL.rda": (
        "cran/DiagTest3Grp/25099a0b5d0da160778aa6412021a2e2f1e01720/data",
        "65be681af776bf2da864f6dda8f2921e2ba1653869eb3eed5e5a6a193c91f21d",
    ),
    "AlzheimerDisease.RData": (
        "cran/AppliedPredictiveModeling/1ff4e344a8dcb42ca6ecbb3d5cd788c1d820ff00/data",
        "68e6f4be673c298183461ef7988530c4d05149dfd3fdbce7abf6bf0d0594bb3b",
    ),
    "OmicLearn_Alzheimer.xlsx": (
        "MannLabs/OmicLearn/31c9b92230290c08fa935ad38aee8ce95b0fc803/omiclearn/data",
        "4b627a0d98dc456ac23e3d6ffe3109b8f980a571c1a635edc65babe7b3abecf0",
    ),
    "sdtm_qs.rda": (
        "cran/safetyData/2c4aee5f6000db414d22175b168f27ad285fc258/data",
        "821d2aab11d9f63836988c2890d11340466f9d8cd5585064e16b2f2958ef68ff",
    ),
    "adam_adsl.rda": (
        "cran/safetyData/2c4aee5f6000db414d22175b168f27ad285fc258/data",
        "dbf3bb497cb989fe29ee98f6d1f86f18ff506e7a8dbf7aa5c3f441a4debdeeb7",
    ),
}
REMOTE_NAMES = {"OmicLearn_Alzheimer.xlsx": "Alzheimer.xlsx"}  # where the source's own name says too little
TIMEOUT = 5  # seconds of silence from the server


class Unavailable(ValueError):
    """An open cohort's file is not on this computer, and could not be downloaded."""


def fetch(name: str) -> Path:
    """A checked copy of a file: from the folder GALENB_DATA, which is only read, or else downloaded once and cached."""
    pooch = _pooch()
    folder, digest = FILES[name]
    address = f"{HOST}/{folder}/{REMOTE_NAMES.get(name, name)}"
    if (own := os.environ.get("GALENB_DATA")) and (copy := Path(own, name).expanduser()).exists():
        if pooch.file_hash(str(copy)) != digest:
            raise ValueError(f"{copy} is not the file at {address}: its SHA-256 differs. Replace or remove it.")
        return copy
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
        return Path(pooch.retrieve(address, digest, name, cache_folder(), downloader=downloader))
    except (OSError, ValueError) as error:
        cause = "the file received has another SHA-256" if type(error) is ValueError else type(error).__name__
        raise Unavailable(
            f"Could not download {name} ({cause}). Get it from {address}, put it in a folder as {name}, and set "
            "GALENB_DATA to that folder."
        ) from error


def cache_folder() -> Path:
    """Where this user's downloads are kept."""
    return Path(_pooch().os_cache("galenb"))


def _pooch() -> Any:
    with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for progress bars that we do not use
        import pooch

    return pooch
