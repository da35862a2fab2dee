"""The Stager against the DIML paper's methods and plain classifiers, leak-free, on the same folds.

Both benchmarks return a row for each measure ("balanced accuracy", "AUC", "Brier") and method: its `value` with a
95% interval (`low`, `high`), its paired `gap` to the Stager (`gap_low`, `gap_high`), and the number of `subjects`.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from galenb import extremes
from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments import stage_methods as methods
from galenb.experiments.protocols import fold_interval
from galenb.experiments.tasks import run
from galenb.metric.features import covariate_features, staging_features

NEIGHBOUR_METHODS = ("kNN", "RCA", "LMNN", "DIML", "NCA")
METHODS = ("Stager", *NEIGHBOUR_METHODS, "shrinkage LDA", "logistic regression", "forest", "demographics", "chance")
MEASURES = ("balanced accuracy", "AUC", "Brier")
KS = (5, 11, 21)
SLACK = 0.25  # years by which a visit may miss the horizon


def staging_benchmark(cohort: Cohort, seed: int = 0) -> pd.DataFrame:
    """Name the stage at each subject's last diagnosed visit, from `staging_features` up to that visit."""
    history = cohort.until(cohort.last_where(methods.stage_ranks(cohort) >= 0))
    ranks = methods.stage_ranks(history)[history.last]
    history = history[np.isin(ranks, methods.common_stages(ranks))]
    y = np.unique(methods.stage_ranks(history)[history.last], return_inverse=True)[1]
    return _benchmark(history, staging_features(history), y, methods.severity_of(history)[history.last], seed)


def progression_benchmark(cohort: Cohort, horizon: float, seed: int = 0) -> pd.DataFrame:
    """From the baseline visit and its stage, tell who reaches a later stage within `horizon` years."""
    outcome = progression(cohort, horizon)
    known = ~np.isnan(outcome)
    y = outcome[known].astype(int)
    if np.bincount(y, minlength=2).min() < methods.FEWEST:
        raise NotApplicable(
            f"Of the {len(y)} subjects whose outcome at {horizon:g} years is known, {y.sum()} progressed. "
            f"The comparison needs at least {methods.FEWEST} who did and {methods.FEWEST} who did not."
        )
    cohort = cohort[known]
    baseline = cohort.until(cohort.first)
    X = staging_features(baseline).assign(**{"baseline stage": methods.stage_ranks(baseline)})
    severity = methods.severity_of(cohort)[cohort.last_where(cohort.time <= horizon + SLACK)]
    return _benchmark(baseline, X, y, severity, seed)


def progression(cohort: Cohort, horizon: float) -> np.ndarray:
    """For each subject, 1 if a visit within the horizon shows a later stage than baseline, 0 if none does, or NaN.

    NaN marks those with no baseline diagnosis or already in the last stage, those who left before the horizon with no
    progression seen, and those whose progression fell between visits on either side of it.
    """
    if not 0 < horizon < np.inf:
        raise ValueError(f"horizon must be a positive number of years, not {horizon!r}.")
    ranks = methods.stage_ranks(cohort)
    start = ranks[cohort.first]
    worse = ranks > start[cohort.owner]
    progressed = cohort.last_where(worse & (cohort.time <= horizon + SLACK)) >= 0
    reached = (ranks >= 0) & (cohort.time >= horizon - SLACK) & (cohort.time > 0)
    worse_by_then = cohort.earliest(np.where(reached, worse, np.nan))[0].to_numpy()
    at_risk = (start >= 0) & (start < len(cohort.about.stages) - 1)
    return np.where(at_risk & (progressed | (worse_by_then == 0)), progressed, np.nan)


def _benchmark(history: Cohort, X: pd.DataFrame, y: np.ndarray, severity: np.ndarray, seed: int) -> pd.DataFrame:
    X = X.dropna(axis=1, how="all")
    if X.empty:
        raise NotApplicable("No feature is known at the visits that staging may use.")
    covariates = X.columns.isin(covariate_features(history).columns)
    tasks = [(X.to_numpy(float), covariates, y, severity, test) for test in methods.held_out_masks(y, seed)]
    folds = run(_fold, tasks, "staging")
    rows = []
    for m, measure in enumerate(MEASURES):
        scores = pd.DataFrame([{method: values[m] for method, values in fold.items()} for fold in folds])
        for method in scores:
            value, low, high = fold_interval(scores[method].to_numpy())
            gap = fold_interval((scores[method] - scores["Stager"]).to_numpy())
            rows.append((measure, method, value, max(low, 0), min(high, 2 if measure == "Brier" else 1), *gap, len(y)))
    columns = ["measure", "method", "value", "low", "high", "gap", "gap_low", "gap_high", "subjects"]
    return pd.DataFrame(rows, columns=columns)


def fold_probabilities(
    X: np.ndarray, covariates: np.ndarray, y: np.ndarray, severity: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    """Each method's probabilities for the rows `test`, having learned from the others alone."""
    train = ~test
    Z = methods.standardised(X.clip(*extremes.limits(X[train])), train)  # the Stager limits extremes for itself
    ranked = Z[:, methods.best_first(Z[train], y[train])[: methods.MOST]]
    inputs = {"Stager": X, "demographics": Z[:, covariates]} | dict.fromkeys(NEIGHBOUR_METHODS, ranked)
    result = {}
    for name in METHODS:
        if (A := inputs.get(name, Z)).size:
            method = "shrinkage LDA" if name == "demographics" else name
            result[name] = methods.probabilities(method, A[train], y[train], severity[train], A[test], KS)
    return result


def _fold(X: np.ndarray, covariates: np.ndarray, y: np.ndarray, severity: np.ndarray, test: np.ndarray) -> dict:
    truth = np.eye(y.max() + 1)[y[test]]
    return {
        method: (
            methods.balanced_accuracy(methods.corrected(p, y[~test]), y[test]),
            roc_auc_score(truth, p.round(4)),
            np.sum((p - truth) ** 2, axis=1).mean(),
        )
        for method, p in fold_probabilities(X, covariates, y, severity, test).items()
    }
