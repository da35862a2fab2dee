"""The panel's cohorts, and which of them were set aside while the Forecaster and the Stager were designed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import galenb
from benchmarks import other_diseases
from galenb import Cohort

MOST_SUBJECTS = 600  # a larger cohort is sampled down, so that the panel ends within the hour


class Entry(NamedTuple):
    """One cohort of the panel."""

    loader: Callable[[], Cohort]
    people: str  # cohorts that may hold the same people share this key, and count as one in a mean
    score: str = ""  # to forecast
    set_aside: bool = False

    def load(self) -> Cohort:
        return self.loader().sample(MOST_SUBJECTS)


def _named(name: str) -> Callable[[], Cohort]:
    return partial(galenb.load, name)


# Those set aside are the three that had had no part in any earlier design.
TO_FORECAST = {
    "OASIS-2": Entry(_named("oasis2"), "OASIS", "MMSE"),
    "OASIS-2 with hippocampi": Entry(_named("oasis2-hippocampus"), "OASIS", "MMSE"),
    "DTI": Entry(_named("dti"), "DTI", "PASAT"),
    "PAQUID": Entry(_named("paquid"), "PAQUID", "MMSE"),
    "CDISC": Entry(_named("cdisc"), "CDISC", "ADAS11"),
    "kidney grafts": Entry(other_diseases.kidneys, "kidneys", "gfr"),
    "children's reading": Entry(other_diseases.reading, "children", "reading"),
    "epilepsy": Entry(other_diseases.epilepsy, "epilepsy", "aep", set_aside=True),
    "eyes": Entry(other_diseases.eyes, "eyes", "va", set_aside=True),
    "lung transplants": Entry(other_diseases.lungs, "lungs", "FEV1", set_aside=True),
}

# Those set aside were drawn by lot from the four that are not OASIS.
TO_STAGE = {
    "OASIS-1": Entry(_named("oasis1"), "OASIS"),
    "OASIS-2": Entry(_named("oasis2"), "OASIS"),
    "OASIS-2 with hippocampi": Entry(_named("oasis2-hippocampus"), "OASIS"),
    "PAQUID": Entry(_named("paquid"), "PAQUID"),
    "WU ADRC": Entry(_named("wu-adrc"), "WU ADRC"),
    "WU CSF": Entry(_named("csf"), "WU CSF", set_aside=True),
    "CSF proteome": Entry(_named("csf-proteome"), "CSF proteome", set_aside=True),
}
