"""Cohorts by name: the simulator and the open studies."""

from collections.abc import Callable
from typing import Any

from galenb.cohort import Cohort
from galenb.datasets import public
from galenb.datasets.simulate import simulate
from galenb.errors import nearest

LOADERS: dict[str, Callable[..., Cohort]] = {"simulated": simulate, "oasis2": public.oasis2}


def load(name: str, **options: Any) -> Cohort:
    """A cohort by name. "simulated" takes the options `n_subjects`, `n_snps` and `seed`."""
    if name not in LOADERS:
        raise ValueError(f"There is no cohort named {name!r}; choose from {list(LOADERS)}.{nearest(name, LOADERS)}")
    return LOADERS[name](**options)
