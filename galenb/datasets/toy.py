"""A cohort cut down until every step of a derivation can be checked in a moment."""

from dataclasses import replace

import numpy as np

from galenb.cohort import Cohort


def miniature(cohort: Cohort, n_subjects: int = 40, width: int = 15) -> Cohort:
    """At most this many subjects, and in each modality at most `width` features, evenly spaced."""
    kept = {
        name: tuple(columns[j] for j in np.unique(np.linspace(0, len(columns) - 1, width).astype(int)))
        for name, columns in cohort.modalities.items()
    }
    return replace(cohort, modalities=kept).only(list(kept)).sample(n_subjects)
