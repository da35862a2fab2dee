"""The DIML paper's claims, judged on a cohort. Each function returns the columns claim, verdict and evidence."""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from galenb.experiments import staging
from galenb.experiments.protocols import FAILED, HELD, LEAK_FREE, PROTOCOLS, UNCLEAR, fold_interval, verdict
from galenb.shapes import SHAPES

COLUMNS = ["claim", "verdict", "evidence"]
RIVALS = ["kNN", "RCA", "LMNN"]


def ranking_claims(data: staging.Selection, published: pd.DataFrame) -> pd.DataFrame:
    """Table I's pattern, by bootstrap over subjects. A claim about features that the cohort lacks is left out."""
    rows, samples = [], {task: staging.resampled_strength(data, stages) for task, stages in data.pairs.items()}

    def judge(claim: str, what: str, values: np.ndarray | pd.Series) -> None:
        middle, low, high = np.percentile(values, [50, 2.5, 97.5])
        rows.append((claim, verdict(low, high), f"{what}: {middle:.2f} ({low:.2f} to {high:.2f})"))

    for task, r in samples.items():
        leader = r.mean().idxmax()
        if r.shape[1] > 1:
            lead = r[leader] - r.drop(columns=leader).max(axis=1)
            judge(f"{task}: one feature clearly ranks first", f"lead of {leader} in |r|", lead)
        for names, sign, claim in (
            (["Hippocampus", "Entorhinal"], 1, "hippocampal and entorhinal volume rank first"),
            (list(SHAPES), -1, "the five shape features rank last"),
        ):
            if set(names) < set(r):
                margin = (sign * r[names]).min(axis=1) - (sign * r.drop(columns=names)).max(axis=1)
                judge(f"{task}: {claim}", "margin in |r|", margin)
        theirs = published.set_index("feature").iloc[:, -2 if task == next(iter(samples)) else -1]
        if len(shared := theirs.index.intersection(r.columns)) >= 5:
            agreement = np.array([spearmanr(row, -theirs[shared]).statistic for row in r[shared].to_numpy()])
            judge(f"{task}: the order resembles the published one", "Spearman's ρ", agreement)
    return pd.DataFrame(rows, columns=COLUMNS)


def accuracy_claims(counts: pd.DataFrame) -> pd.DataFrame:
    """Whether DIML beats all three rivals and chance, and whether the Stager beats DIML under the same correction.

    Balanced accuracy is averaged over the feature sets within each fold, so that no set is picked after the fact.
    """
    rows = []
    own, fair = (
        staging.accuracies(counts, rule).pivot_table("accuracy", ["task", "protocol", "fold"], "method")
        for rule in ("count", "corrected")
    )
    for task in counts["task"].unique():
        for protocol in PROTOCOLS:
            folds = own.loc[task, protocol]
            gains = {f"against {rival}": folds["DIML"] - folds[rival] for rival in RIVALS}
            rows.append((f"{task}, {protocol}: DIML beats kNN, RCA and LMNN", *_all_positive(gains)))
        folds = own.loc[task, LEAK_FREE]
        gains = {"against chance": folds["DIML"] - folds["chance"]}
        rows.append((f"{task}, {LEAK_FREE}: DIML beats chance", *_all_positive(gains)))
        folds = fair.loc[task, LEAK_FREE]
        gains = {"both corrected for class sizes": folds["Stager"] - folds["DIML"]}
        rows.append((f"{task}, {LEAK_FREE}: the Stager beats DIML (our claim)", *_all_positive(gains)))
    return pd.DataFrame(rows, columns=COLUMNS)


def cobweb_claims(counts: pd.DataFrame) -> pd.DataFrame:
    """Whether DIML's polygon lies inside the other three, and inside the chance polygon, on every spoke."""
    errors = staging.ratios(counts).query("true != called")
    rows = []
    for protocol in PROTOCOLS:
        spokes = errors[errors["protocol"] == protocol].pivot(index=["true", "called", "fold"], columns="method")[
            "share"
        ]
        for rivals, claim in ((RIVALS, "the other three"), (["chance"], "the chance polygon")):
            gains = {
                f"{true} → {called} against {rival}": folds[rival] - folds["DIML"]
                for (true, called), folds in spokes.groupby(["true", "called"])
                for rival in rivals
            }
            gains = {name: gain for name, gain in gains.items() if gain.any()} or gains  # touching is allowed
            rows.append((f"{protocol}: DIML's polygon lies inside {claim}", *_all_positive(gains)))
    return pd.DataFrame(rows, columns=COLUMNS)


def _all_positive(gains: dict[str, pd.Series]) -> tuple[str, str]:
    """The verdict on the claim that every one of these per-fold gains is positive, and the weakest as evidence."""
    intervals = {name: fold_interval(gain.to_numpy()) for name, gain in gains.items()}
    verdicts = {name: verdict(low, high) for name, (_, low, high) in intervals.items()}
    name = min(gains, key=lambda name: ([FAILED, UNCLEAR, HELD].index(verdicts[name]), intervals[name][0]))
    where = f"least gain, {name}" if len(gains) > 1 else f"gain, {name}"
    return verdicts[name], "{}: {:.1f} points ({:.1f} to {:.1f})".format(where, *intervals[name])
