"""What is in a cohort, in aggregates: who, which visits, which gaps, and what head size explains."""

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments.folds import held_out
from galenb.intake import checks, deaths
from galenb.prepare import ICVAdjuster
from galenb.privacy import FEWEST_SUBJECTS

MOST_PATTERNS = 12
STEPS = (0.1, 0.25, 0.5, 1, 2, 5, 20)  # years between the ticks to which visits are rounded


def intake(cohort: Cohort) -> pd.DataFrame:
    """What reading did to the cohort's rows, and what it noticed."""
    return pd.DataFrame(cohort.about.intake, columns=["source", "what", "count"])


def cautions(cohort: Cohort) -> list[str]:
    """What reading warned of, for a page to say. A report shows no warnings."""
    found = [count for _, what, count in cohort.about.intake if what == checks.UNCHANGING]
    hindsight = [checks.HINDSIGHT.format(count=count, years=checks.LONG_FOLLOW_UP) for count in found]
    return hindsight + [deaths.NOBODY_ALIVE for _, what, _ in cohort.about.intake if what == deaths.ALL_DIED]


def attendance(cohort: Cohort) -> pd.DataFrame:
    """The share of subjects with each changing modality, and with a score, in equal spans of time since baseline."""
    blocks = {name: cohort.only([name]).features for name in cohort.changing}
    if cohort.modalities and not blocks:
        blocks = {"features": cohort.features}
    spans = _spans(cohort)
    rows = []
    for name, block in (blocks | ({"any score": cohort.scores} if cohort.scores.shape[1] else {})).items():
        seen = pd.Series(cohort.owner).where(block.notna().any(axis=1)).groupby(spans).nunique()
        rows += [(name, years, 100 * count / len(cohort)) for years, count in seen.items()]
    return pd.DataFrame(rows, columns=["measure", "years", "percent"])


def patterns(cohort: Cohort) -> pd.DataFrame:
    """The commonest patterns of visits: whether there is one in each span of time, and how many "subjects" had it.

    A pattern that few subjects share could point to one of them, so it is left out.
    """
    attended = pd.crosstab(cohort.owner, _spans(cohort)) > 0
    counts = attended.rename(columns="{:g}".format).value_counts().sort_index(ascending=False)
    common = counts[counts >= FEWEST_SUBJECTS].sort_values(ascending=False, kind="stable").head(MOST_PATTERNS)
    if common.empty:
        raise NotApplicable(f"No pattern of visits is shared by {FEWEST_SUBJECTS} subjects.")
    table = common.rename("subjects").reset_index()
    return table.loc[:, table.any()]


def _spans(cohort: Cohort) -> np.ndarray:
    """Each visit's time, rounded to one of about ten ticks. Only a baseline is at 0."""
    step = next((step for step in STEPS if cohort.time.max() <= 10 * step), STEPS[-1])
    return np.where(cohort.time > 0, np.maximum(np.round(cohort.time / step), 1), 0) * step


def gaps(cohort: Cohort) -> pd.DataFrame:
    """For each modality and the scores: visits that lack it wholly, and single gaps at the other visits."""
    blocks = {name: cohort.only([name]).features for name in cohort.modalities}
    rows = []
    for name, block in (blocks | ({"scores": cohort.scores} if cohort.scores.shape[1] else {})).items():
        missing = block.isna().to_numpy()
        absent = missing.all(axis=1)
        rows.append(
            {
                "block": name,
                "measured": "once" if name in cohort.about.static else "at visits",
                "columns": block.shape[1],
                "constant or empty": int((~(block.max() > block.min())).sum()),
                "visits without": int(absent.sum()),
                "other gaps": int(missing[~absent].sum()),
                "baseline gaps": int(missing[cohort.first].sum()),
            }
        )
    return pd.DataFrame(rows)


def head_size(cohort: Cohort, n_folds: int = 5) -> pd.DataFrame:
    """Each volume's correlation with ICV at baseline: as measured, and as adjusted by the other folds' controls."""
    icv, volumes = cohort.earliest(cohort.icv)[0], list(cohort.about.volumes)
    if not volumes or icv.nunique() < FEWEST_SUBJECTS:
        raise NotApplicable("The adjustment needs an ICV and columns declared as volumes, so nothing is adjusted.")
    measured = cohort.features[volumes].iloc[cohort.first].reset_index(drop=True)
    adjusted = measured.copy()
    for test in held_out(len(cohort), n_folds):
        unseen = ICVAdjuster().fit(cohort[~test]).transform(cohort[test])
        adjusted.loc[test] = unseen.features[volumes].to_numpy()[unseen.first]
    varying = (
        (measured.nunique() > 1) & (measured.count() >= FEWEST_SUBJECTS) & (adjusted.std() > 1e-9 * measured.std())
    )
    if not varying.any():
        raise NotApplicable("No declared volume varies between subjects.")
    table = pd.DataFrame({"as measured": measured.loc[:, varying].corrwith(icv)})
    table["adjusted"] = adjusted.loc[:, varying].corrwith(icv)
    modality = {column: name for name, columns in cohort.modalities.items() for column in columns}
    return table.assign(modality=table.index.map(modality)).rename_axis("volume")
