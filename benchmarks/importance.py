"""Whether permutation importance finds what was planted, and not noise. It writes the tables in docs/importance.md.

Run it with `python -m benchmarks.importance`. All the cohorts are simulated.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import galenb
from benchmarks.pages import write
from galenb.study.importance import by_marker, importance
from galenb.study.models import fit_without, subject_folds

PAGE = "importance.md"
SEEDS = range(1, 6)
RISK_HORIZON = 2.0
N_NOISE = 30  # markers
GAPS = 0.15  # the share of their values that are missing


def cross_validated(cohort: galenb.Cohort) -> pd.DataFrame:
    return importance(fit_without(subject_folds(cohort), cohort, ["MMSE"]), cohort, RISK_HORIZON)


def planted(seed: int) -> list[dict]:
    """For each task: how the planted regions rank."""
    cohort = galenb.load("simulated", n_subjects=500, n_snps=4, seed=seed)
    table = cross_validated(cohort)
    rows = []
    for task, part in table.groupby("task", sort=False):
        regions = by_marker(table, task).drop(list(cohort.modalities["SNP"]))
        groups = part.query("level == 'marker'")["members"].str.split(", ")
        has_planted = groups.map(lambda members: bool(set(members) & set(cohort.about.planted)))
        auc = roc_auc_score(regions.index.isin(cohort.about.planted), regions)
        rows.append({"task": task, "first": has_planted.iloc[0], "five": has_planted.head(5).sum(), "auc": auc})
    return rows


def noise(n_subjects: int, seed: int) -> pd.DataFrame:
    """The importance of markers that have nothing to do with anything, beside the simulator's FreeSurfer measures."""
    cohort = galenb.load("simulated", n_subjects=n_subjects, n_snps=4, seed=seed).only(["FS"])
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_subjects, N_NOISE))[cohort.owner] + rng.normal(0, 0.3, (len(cohort.time), N_NOISE))
    useless = pd.DataFrame(values).add_prefix("noise").mask(rng.random(values.shape) < GAPS)
    modalities = {**cohort.modalities, "useless": tuple(useless)}
    table = cross_validated(replace(cohort, features=cohort.features.join(useless), modalities=modalities))
    return table[table["name"].str.startswith("noise")]


def main() -> None:
    results = pd.DataFrame([row for seed in SEEDS for row in planted(seed)])
    rows: list[dict[str, object]] = [
        {
            "task": task,
            "seeds whose first group has a planted region": f"{part['first'].sum()} of {len(part)}",
            "such groups in the first five": f"{part.five.mean():.1f}",
            "AUC for telling planted regions from the rest": "{:.2f} ({:.2f} to {:.2f})".format(
                *part.auc.agg(["mean", "min", "max"])
            ),
        }
        for task, part in results.groupby("task", sort=False)
    ]
    write(PAGE, "planted", rows)

    rows = []
    for n_subjects in (80, 200):
        table = pd.concat([noise(n_subjects, seed) for seed in SEEDS])
        above, below = (table["low"] > 0).mean(), (table["high"] < 0).mean()
        shares = {"hold 0": 1 - above - below, "lie above": above, "lie below": below}
        rows.append({"subjects": n_subjects, "intervals": len(table)} | {k: f"{v:.1%}" for k, v in shares.items()})
    write(PAGE, "noise", rows)


if __name__ == "__main__":
    main()
