"""Cohorts by name: the simulator and the open studies."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from galenb.cohort import Cohort
from galenb.datasets import public
from galenb.datasets.download import Unavailable
from galenb.datasets.simulate import simulate
from galenb.errors import nearest

LOADERS: dict[str, Callable[..., Cohort]] = {
    "simulated": simulate,
    "oasis2": public.oasis2,
    "oasis2-hippocampus": public.oasis2_hippocampus,
    "dti": public.dti,
    "paquid": public.paquid,
}


def load(name: str, **options: Any) -> Cohort:
    """A cohort by name. "simulated" takes the options `n_subjects`, `n_snps` and `seed`."""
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
