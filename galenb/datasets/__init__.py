"""Cohorts by name: the simulator and the open studies."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from galenb.cohort import Cohort
from galenb.datasets import public, single_visit
from galenb.datasets.descriptions import catalogue as catalogue
from galenb.datasets.download import Unavailable
from galenb.datasets.simulate import simulate
from galenb.errors import nearest

LOADERS: dict[str, Callable[..., Cohort]] = {
    "simulated": simulate,
    "oasis2": public.oasis2,
    "oasis2-hippocampus": public.oasis2_hippocampus,
    "dti": public.dti,
    "paquid": public.paquid,
    "cdisc": public.cdisc,
    "oasis1": single_visit.oasis1,
    "wu-adrc": single_visit.wu_adrc,
    "csf": single_visit.csf,
    "csf-proteome": single_visit.csf_proteome,
}


def load(name: str, **options: Any) -> Cohort:
    """Load the simulated cohort, or an open one, by name.

    "simulated" and "oasis2" need no network. The others are downloaded once and kept in the user's cache. To work
    offline, put their files in a folder and set the environment variable GALENB_DATA to it.

    Parameters
    ----------
    name : str
        "simulated", or one of the open cohorts, which `galenb.datasets.catalogue()` describes.

        - With follow-ups: "oasis2", "oasis2-hippocampus", "dti", "paquid" and "cdisc". The last is sample data that
          was altered for release, and its first load takes about half a minute.
        - With one visit a subject, so for staging but not forecasts: "oasis1", "wu-adrc", "csf" and "csf-proteome".
    **options
        For "simulated": `n_subjects` (int, default=456), `n_snps` (int, default=1224) and `seed` (int, default=0).

    Returns
    -------
    cohort : Cohort
        Its `about.credit` says whom to credit.

    Raises
    ------
    ValueError
        If there is no cohort of that name, or its file cannot be had.

    Examples
    --------
    >>> import galenb
    >>> len(galenb.load("oasis2"))
    150
    >>> list(galenb.load("simulated", n_subjects=12, n_snps=24).modalities)
    ['VBM', 'FS', 'SNP']
    """
    if name not in LOADERS:
        raise ValueError(f"There is no cohort named {name!r}; choose from {list(LOADERS)}.{nearest(name, LOADERS)}")
    return LOADERS[name](**options)


def load_available(names: Iterable[str]) -> tuple[dict[str, Cohort], dict[str, str]]:
    """The named cohorts that can be had, and why each of the others cannot.

    Under CI=true with GALENB_DATA set, a missing cohort is an error: a check must not pass by skipping its data.
    """
    cohorts, lacking = {}, {}
    for name in names:
        try:
            cohorts[name] = load(name)
        except Unavailable as reason:
            if os.environ.get("CI") == "true" and os.environ.get("GALENB_DATA"):
                raise
            lacking[name] = str(reason)
    return cohorts, lacking
