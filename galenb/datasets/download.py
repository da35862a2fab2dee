"""The open cohorts' files: each has a pinned address and hash, and none is part of the project."""

import os
import warnings
from pathlib import Path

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
}
TIMEOUT = 5  # seconds of silence from the server


class Unavailable(ValueError):
    """An open cohort's file is not on this computer, and could not be downloaded."""


def fetch(name: str) -> Path:
    """A checked copy of a file: from the folder GALENB_DATA, which is only read, or else downloaded once and cached."""
    with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for progress bars that we do not use
        import pooch

    folder, digest = FILES[name]
    address = f"{HOST}/{folder}/{name}"
    if (own := os.environ.get("GALENB_DATA")) and (copy := Path(own, name).expanduser()).exists():
        if pooch.file_hash(str(copy)) != digest:
            raise ValueError(f"{copy} is not the file at {address}: its SHA-256 differs. Replace or remove it.")
        return copy
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
        return Path(pooch.retrieve(address, digest, name, pooch.os_cache("galenb"), downloader=downloader))
    except (OSError, ValueError) as error:
        cause = "the file received has another SHA-256" if type(error) is ValueError else type(error).__name__
        raise Unavailable(
            f"Could not download {name} ({cause}). Get it from {address}, put it in a folder, and set GALENB_DATA "
            "to that folder."
        ) from error
