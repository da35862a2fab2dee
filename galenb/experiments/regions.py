"""GALE's Figure 2: which regions carry W0's weight, how stably, and whether they are the planted ones."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments import tasks
from galenb.experiments.enrichment import FEWEST, adjusted
from galenb.experiments.protocols import LEAK_FREE, PAPER, assign_folds, fold_interval
from galenb.gale.estimator import GALE
from galenb.gale.objective import leading_axes, row_norms


def region_weights(cohort: Cohort, r: int = 60, gammas: Sequence[float] = (), n_splits: int = 5) -> pd.DataFrame:
    """Each changing feature's weight: on everyone, which is the paper's protocol, and on each half of several splits.

    GALE's weight is the length of the feature's row of W0, which does not change when W0's columns are rotated. "By
    variance" is the spread of the feature as W0 rebuilds it. The controls are PCA's row length, and the size of the
    mean change from baseline to the latest visit, in baseline deviations.
    """
    if len(cohort) < FEWEST:
        raise NotApplicable(f"Weights need at least {FEWEST} subjects, and there are {len(cohort)}.")
    r = max(1, min(r, cohort.features.shape[1] - 1, len(cohort) // 2 - 1))
    samples = {(PAPER, 0, 0): np.ones(len(cohort), bool)}
    for split, half in product(range(n_splits), range(2)):
        samples[LEAK_FREE, split, half] = assign_folds(len(cohort), 2, split) == half
    found = tasks.run(_weights, [(cohort, rows, r, tuple(gammas)) for rows in samples.values()], "weights")
    table = pd.concat(dict(zip(samples, found, strict=True)), names=["protocol", "split", "half", "row"]).reset_index()
    changing = [name for name in cohort.modalities if name not in cohort.about.static] or list(cohort.modalities)
    table = table[table.modality.isin(changing)].drop(columns="row")
    table = table.melt(["protocol", "split", "half", "modality", "feature"], var_name="method", value_name="weight")
    return table.assign(planted=table.feature.isin(cohort.about.planted), r=r)


def _weights(cohort: Cohort, rows: np.ndarray, r: int, gammas: tuple) -> pd.DataFrame:
    cohort = adjusted(cohort, rows)[rows]
    model = GALE(r, *gammas).fit(cohort)
    X = np.array([subject.x for subject in model.subjects(cohort)])
    change = cohort.features.groupby(cohort.owner).last() - cohort.earliest(cohort.features)
    table = pd.DataFrame([(name, c) for name, columns in cohort.modalities.items() for c in columns])
    table = table.set_axis(["modality", "feature"], axis=1)
    W0 = model.components_.T
    table["GALE"], table["GALE, by variance"] = row_norms(W0), (X @ W0 @ W0.T).std(axis=0)
    table["PCA"] = row_norms(leading_axes(X, r))
    table["mean change"] = change.mean().abs().fillna(0).to_numpy() / model.scale_
    return table


def ranking(weights: pd.DataFrame, method: str = "GALE", top: int = 10) -> pd.DataFrame:
    """Features by their weight on everyone, with the share of half-samples in which each is in its modality's top."""
    own = weights[weights.method == method]
    own = own.assign(rank=own.groupby(["protocol", "split", "half", "modality"]).weight.rank(ascending=False))
    halves = own[own.protocol == LEAK_FREE]
    stays = (halves["rank"] <= top).groupby(halves.feature).mean()
    whole = own[own.protocol == PAPER].sort_values("rank", kind="stable")
    return whole[["modality", "feature", "weight", "rank", "planted"]].assign(stays=whole.feature.map(stays))


def reliability(weights: pd.DataFrame) -> pd.DataFrame:
    """By modality and method: the rank correlation between disjoint halves, and the AUC for planted regions.

    The AUC is the chance that a planted region outweighs one that is not. Intervals allow for overlapping splits.
    """
    rows = []
    for (modality, method), own in weights.groupby(["modality", "method"], sort=False):
        wide = own.pivot(index=["feature", "planted"], columns=["protocol", "split", "half"], values="weight")
        planted, halves = wide.index.get_level_values("planted"), wide[LEAK_FREE]
        splits = [halves[split] for split in halves.columns.unique("split")]
        if len(wide) >= 3 and (halves.nunique() > 1).all():
            agreement = np.array([spearmanr(pair[0], pair[1]).statistic for pair in splits])
            rows.append((modality, method, "stability", np.nan, *np.clip(fold_interval(agreement, 2), -1, 1)))
        if planted.nunique() == 2:
            auc = np.array([roc_auc_score(planted, halves[sample]) for sample in halves])
            on_everyone = roc_auc_score(planted, wide[PAPER, 0, 0])
            rows.append((modality, method, "planted AUC", on_everyone, *np.clip(fold_interval(auc, 2), 0, 1)))
    return pd.DataFrame(rows, columns=["modality", "method", "measure", "everyone", "halves", "low", "high"])
