"""Cases that are small enough to draw, or to check a derivation on in a moment. They are evidence of nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_markers

# Each subject's baseline, then their follow-ups. The baselines have a mean of zero.
VISITS = {
    "A": [(-2.7, -1.3), (-2.65, -1.8), (-2.75, -0.8), (-2.6, -2.3)],
    "B": [(-1.1, -1.9), (-0.6, -2.0), (0.4, -2.2)],
    "C": [(1.0, 2.6), (0.6, 2.9), (1.4, 2.3), (0.2, 3.2), (1.8, 2.0)],
    "D": [(2.8, 0.6), (3.1, 0.0)],
}
MMSE_BY_STAGE = {"NC": (29.0, 1.0), "MCI": (26.5, 1.2), "AD": (22.0, 1.6)}  # the mean and the deviation
LOSS_PER_STAGE = 0.55  # of the hippocampus, where head sizes have a deviation of 1
OWN_ANATOMY = 0.17


def four_subjects() -> Cohort:
    """Four made-up subjects with one to four follow-ups, and two features: one of VBM and one of FreeSurfer."""
    rows = [(name, years, *visit) for name, visits in VISITS.items() for years, visit in enumerate(visits)]
    table = pd.DataFrame(rows, columns=["subject", "years", "grey matter", "thickness"])
    modalities = {"VBM": ["grey matter"], "FS": ["thickness"]}
    return Cohort.from_frame(
        table, subject="subject", time="years", modalities=modalities, name="Simulated example", simulated=True
    )


def three_stages(per_stage: int = 30, seed: int = 0) -> pd.DataFrame:
    """Made-up subjects with a "stage" and an "MMSE". Their "hippocampus" follows their "head size", and the stage."""
    rng = np.random.default_rng(seed)
    tables = []
    for position, (stage, (mean, deviation)) in enumerate(MMSE_BY_STAGE.items()):
        head = rng.normal(size=per_stage)
        hippocampus = head - LOSS_PER_STAGE * (position - 1) + OWN_ANATOMY * rng.normal(size=per_stage)
        mmse = rng.normal(mean, deviation, per_stage).round().clip(0, 30)
        tables.append(pd.DataFrame({"stage": stage, "MMSE": mmse, "head size": head, "hippocampus": hippocampus}))
    return pd.concat(tables, ignore_index=True)


def miniature(cohort: Cohort, n_subjects: int = 40, width: int = 15) -> Cohort:
    """At most this many subjects, and in each modality at most `width` features, evenly spaced."""
    require_markers(cohort, "A miniature of the cohort")
    kept = {
        name: tuple(columns[j] for j in np.unique(np.linspace(0, len(columns) - 1, width).astype(int)))
        for name, columns in cohort.modalities.items()
    }
    return replace(cohort, modalities=kept).only(list(kept)).sample(n_subjects)
