"""How good the forecasts and the stages were, with 95% intervals. Subjects' rows go in, and aggregates come out."""

import numpy as np
import pandas as pd

from galenb.errors import NotApplicable
from galenb.experiments.intervals import Interval, bootstrap, bootstrap_interval, wilson
from galenb.privacy import FEWEST_SUBJECTS

ROUND_OFF = 1e-9  # by which a score at its floor or ceiling may miss an interval that ends there
PROBABILITY = "probability of "  # with a stage's name after it, a column of the table of stages
MOST_GROUPS = 5  # of subjects with alike probabilities, in a check of calibration
GROUP_SIZE = 20  # the subjects that such a group should have, for its share to mean something


def checked_forecasts(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The forecasts whose outcome is known, and which had an earlier score that could be carried forward instead."""
    known = tables.get("forecasts", pd.DataFrame(columns=["score", "observed", "last score"]))
    return known.dropna(subset=["observed", "last score"])


def forecast_errors(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each score: the error at the last scored visit, beside that of carrying the previous score forward.

    "gain" is the difference between the two, and "bias" is the mean of predicted less observed.
    """
    rows = {}
    for score, part in checked_forecasts(tables).groupby("score", sort=False):
        if len(part) < FEWEST_SUBJECTS:
            continue
        misses = part[["predicted", "last score"]].sub(part["observed"], axis=0).to_numpy()
        ours, carried = np.sqrt(bootstrap(misses**2)).T
        inside = part["observed"].between(part["low"] - ROUND_OFF, part["high"] + ROUND_OFF)
        gain = bootstrap_interval(carried - ours)
        rows[score] = (len(part), *bootstrap_interval(ours), *gain, misses[:, 0].mean(), inside.mean())
    if not rows:
        raise NotApplicable(
            f"No forecast can be checked: that needs {FEWEST_SUBJECTS} subjects with a score at two visits."
        )
    columns = ["subjects", "RMSE", "low", "high", "gain", "gain low", "gain high", "bias", "coverage"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("score")


def expected_changes(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each score: the quartiles of the subjects' expected change from their last visit on."""
    forecasts = tables.get("forecasts", pd.DataFrame(columns=["score", "target", "change"]))
    by_score = forecasts[forecasts["target"] == "future"].groupby("score", sort=False)["change"]
    if not by_score.ngroups or by_score.size().min() < GROUP_SIZE:  # a quartile of fewer is nearly one subject's value
        raise NotApplicable(f"A summary of the expected changes needs forecasts for {GROUP_SIZE} subjects.")
    quartiles = {"lowest quarter, below": 0.25, "median": 0.5, "highest quarter, above": 0.75}
    return pd.DataFrame({name: by_score.quantile(share) for name, share in quartiles.items()})


def stage_counts(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Subjects by observed stage, in rows, and predicted stage."""
    if "stages" not in tables:
        raise NotApplicable("No stages were predicted.")
    table = tables["stages"]
    stages = _stages(table)
    counts = pd.crosstab(table["observed"].fillna("unknown"), table["predicted"])
    rows = [name for name in dict.fromkeys([*stages, *counts.index]) if name in counts.index]
    return counts.reindex(index=rows, columns=stages, fill_value=0).rename_axis(index="observed", columns=None)


def stage_measures(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Balanced accuracy, and each stage's AUC against the others, among the subjects of the stages that are common."""
    table = _checked_stages(tables)
    stages = [stage for stage in _stages(table) if (table["observed"] == stage).any()]
    right = (table["predicted"] == table["observed"]).astype(float)
    rows = {"balanced accuracy": _balanced_mean(right, table["observed"])}
    for stage in stages[1:] if len(stages) == 2 else stages:  # of two stages, both have the same AUC
        rows[f"AUC for {stage}"] = _auc(table[PROBABILITY + stage], table["observed"] == stage)
    measures = pd.DataFrame(rows.values(), pd.Index(rows, name="measure")).clip(0, 1)
    measures.attrs["stages"] = len(stages)
    return measures


def stage_calibration(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For groups of subjects with alike probabilities of a "stage": their mean, and the share who were in it."""
    table = _checked_stages(tables)
    n_groups = np.clip(len(table) // GROUP_SIZE, 2, MOST_GROUPS)
    rows = []
    for stage in _stages(table):
        ranks = table[PROBABILITY + stage].rank(method="first")
        for _, group in table.groupby(pd.qcut(ranks, n_groups), observed=True):
            share = (group["observed"] == stage).mean()
            low, high = wilson(share, len(group))
            rows.append((stage, len(group), group[PROBABILITY + stage].mean(), share, low, high))
    return pd.DataFrame(rows, columns=["stage", "subjects", "predicted", "observed", "low", "high"])


def _stages(table: pd.DataFrame) -> list[str]:
    return [name.removeprefix(PROBABILITY) for name in table if name.startswith(PROBABILITY)]


def _checked_stages(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The subjects whose observed stage the models know, and enough subjects share."""
    sizes = stage_counts(tables).sum(axis=1)
    table = tables["stages"]
    common = sizes.index[sizes >= FEWEST_SUBJECTS].intersection(_stages(table))
    if len(common) < 2:
        raise NotApplicable(f"An accuracy needs two of the models' stages with {FEWEST_SUBJECTS} subjects each.")
    return table[table["observed"].isin(common)]


def _balanced_mean(values: pd.Series, groups: pd.Series, spread: float = 1.0) -> Interval:
    """The mean of the groups' own means, with the limits from resampling the subjects.

    A subject moves it by their distance from their group's mean, and the more, the smaller that group is.
    """
    by_group = values.groupby(groups)
    weights = len(values) / (by_group.ngroups * by_group.transform("size"))
    influence = spread * weights * (values - by_group.transform("mean"))
    return bootstrap_interval(by_group.mean().mean() + bootstrap(influence.to_numpy()))


def _auc(probabilities: pd.Series, is_case: pd.Series) -> Interval:
    """The chance that a case has a higher probability than a non-case, by DeLong's shares (1988).

    Each subject's share is that of the other group whom they are rightly ordered against. In either group, the mean
    share is the AUC. So it is their balanced mean too, but each subject counts in full, and not by half.
    """
    others_below = probabilities.rank() - probabilities.groupby(is_case).rank()
    shares = (others_below / (~is_case).sum()).where(is_case, 1 - others_below / is_case.sum())
    return _balanced_mean(shares, is_case, spread=2.0)
