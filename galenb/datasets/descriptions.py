"""What each open cohort is, in a few words. Nothing here needs a download."""

import pandas as pd

COLUMNS = ["people", "condition", "markers"]
DESCRIPTIONS = {
    "oasis1": ("OASIS", "dementia", "FreeSurfer volumes from MRI"),
    "oasis2": ("OASIS", "dementia", "whole-brain volume and head size from MRI"),
    "oasis2-hippocampus": ("OASIS", "dementia", "whole-brain volume, head size and hippocampal volumes from MRI"),
    "dti": ("DTI", "multiple sclerosis", "diffusion MRI along two tracts"),
    "paquid": ("PAQUID", "dementia", "cognitive tests and scales of dependency and mood, with no imaging"),
    "wu-adrc": ("WU ADRC", "dementia", "cognitive tests, with no imaging"),
    "csf": ("WU CSF", "dementia", "a panel of proteins in cerebrospinal fluid"),
    "csf-proteome": ("CSF proteome", "biochemical Alzheimer's disease", "the proteome of cerebrospinal fluid"),
    "cdisc": (
        "CDISC",
        "Alzheimer's disease",
        "cognitive tests and scales of behaviour and disability, with no imaging",
    ),
}


def catalogue() -> pd.DataFrame:
    """Describe the open cohorts, without loading any.

    Returns
    -------
    cohorts : DataFrame of shape (n_cohorts, 3)
        Indexed by the name that `load` takes.

        - `people`: a key shared by cohorts that may hold the same people. Results on those are not independent.
        - `condition`: the disease that was studied.
        - `markers`: what was measured.

    Examples
    --------
    >>> from galenb.datasets import catalogue
    >>> cohorts = catalogue()
    >>> cohorts.loc["dti", "condition"]
    'multiple sclerosis'
    >>> list(cohorts.index[cohorts["people"] == "OASIS"])
    ['oasis1', 'oasis2', 'oasis2-hippocampus']
    """
    return pd.DataFrame.from_dict(DESCRIPTIONS, orient="index", columns=COLUMNS).rename_axis("name")
