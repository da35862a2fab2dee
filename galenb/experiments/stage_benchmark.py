"""The Stager against the DIML paper's methods, plain classifiers and your own, leak-free, on the same folds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline, make_pipeline

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.experiments import jobs
from galenb.experiments.classifiers import LimitExtremes, Strongest, TunedVote, standardise
from galenb.experiments.folds import picks_columns, require_estimators
from galenb.experiments.intervals import fold_interval
from galenb.experiments.staging import Tested, cross_validated, stage_folds
from galenb.metric.diml import DIML
from galenb.metric.features import covariate_features, staging_features
from galenb.metric.lmnn import LMNN
from galenb.metric.rca import RCA
from galenb.metric.selection import SMALLEST_STAGE, common_stages, last_diagnosed, severity_of, stage_ranks
from galenb.trajectory.stager import Stager

HIGHEST = {"balanced accuracy": 1, "AUC": 1, "Brier": 2}  # that each measure can be
AUC_DIGITS = 4  # a vote's tie-break is no ranking, so it is rounded away
METRIC_TOL = 1e-4  # a metric's tolerance: a vote cannot tell a closer minimum from this one
SLACK = 0.25  # years by which a visit may miss the horizon


def staging_benchmark(
    cohort: Cohort, seed: int = 0, *, methods: Mapping[str, Any] | None = None, cache: str = ""
) -> pd.DataFrame:
    """Name the stage at each subject's last diagnosed visit, from `staging_features` up to that visit.

    Parameters
    ----------
    cohort : Cohort
    seed : int, default=0
        Chooses the folds.
    methods : dict of name to classifier, optional
        Your own, to run beside the built-in ones. Each gets the features with their extremes limited, their gaps
        filled and their scale standardised, all inside the fold. A step whose `fit` takes a `severity` gets it.
    cache : str, default=""
        A folder in which finished fits are kept, so that a killed run can carry on. By default none are kept.

    Returns
    -------
    DataFrame
        A row for each `measure` ("balanced accuracy", "AUC", "Brier") and `method`: its `value` with a 95% interval
        (`low`, `high`), its paired `gap` to the Stager (`gap_low`, `gap_high`), and the number of `subjects`.

    Examples
    --------
    >>> import galenb
    >>> from sklearn.naive_bayes import GaussianNB
    >>> table = staging_benchmark(galenb.load("oasis2")[:40], methods={"mine": GaussianNB()})
    >>> table[table.method == "mine"].measure.tolist()
    ['balanced accuracy', 'AUC', 'Brier']
    """
    return summarised(staging_folds(cohort, seed, methods=methods, cache=cache))


def staging_folds(
    cohort: Cohort, seed: int = 0, *, methods: Mapping[str, Any] | None = None, cache: str = ""
) -> pd.DataFrame:
    """What `staging_benchmark` summarises: a row for each "method" and "fold", with a column for each measure."""
    history, ranks = last_diagnosed(require_cohort(cohort))
    common = common_stages(ranks)
    kept = np.isin(ranks, common)
    history = history[kept]
    y = np.searchsorted(common, ranks[kept])
    severity = severity_of(history)[history.last]
    return _benchmark(history, staging_features(history), y, severity, methods or {}, seed, cache)


def progression_benchmark(
    cohort: Cohort, horizon: float, seed: int = 0, *, methods: Mapping[str, Any] | None = None, cache: str = ""
) -> pd.DataFrame:
    """From the baseline visit and its stage, tell who reaches a later stage within `horizon` years.

    Parameters
    ----------
    cohort, seed, methods, cache
        As for `staging_benchmark`.
    horizon : float
        Years from baseline, give or take three months.

    Returns
    -------
    DataFrame
        As from `staging_benchmark`.

    Examples
    --------
    >>> import galenb
    >>> table = progression_benchmark(galenb.load("oasis2"), horizon=2)
    >>> table.method[:3].tolist()
    ['Stager', 'kNN', 'RCA']
    """
    outcome = progression(require_cohort(cohort), horizon)
    known = ~np.isnan(outcome)
    y = outcome[known].astype(int)
    if np.bincount(y, minlength=2).min() < SMALLEST_STAGE:
        raise NotApplicable(
            f"Of the {len(y)} subjects whose outcome at {horizon:g} years is known, {y.sum()} progressed. "
            f"The comparison needs at least {SMALLEST_STAGE} who did and {SMALLEST_STAGE} who did not."
        )
    cohort = cohort[known]
    baseline = cohort.until(cohort.first)
    X = staging_features(baseline)
    X["baseline stage"] = stage_ranks(baseline)
    severity = severity_of(cohort)[cohort.last_where(cohort.time <= horizon + SLACK)]
    return summarised(_benchmark(baseline, X, y, severity, methods or {}, seed, cache))


def progression(cohort: Cohort, horizon: float) -> np.ndarray:
    """For each subject, 1 if a visit within the horizon shows a later stage than baseline, 0 if none does, or NaN.

    NaN marks those with no baseline diagnosis or already in the last stage, those who left before the horizon with no
    progression seen, and those whose progression fell between visits on either side of it.
    """
    if not 0 < horizon < np.inf:
        raise ValueError(f"horizon must be a positive number of years, not {horizon!r}.")
    ranks = stage_ranks(cohort)
    start = ranks[cohort.first]
    worse = ranks > start[cohort.owner]
    progressed = cohort.last_where(worse & (cohort.time <= horizon + SLACK)) >= 0
    reached = (ranks >= 0) & (cohort.time >= horizon - SLACK) & (cohort.time > 0)
    worse_by_then = cohort.earliest(np.where(reached, worse, np.nan))[0].to_numpy()
    at_risk = (start >= 0) & (start < len(cohort.about.stages) - 1)
    return np.where(at_risk & (progressed | (worse_by_then == 0)), progressed, np.nan)


def built_in(covariates: list[str]) -> dict[str, Any]:
    """The benchmark's own methods, for a table of features in which these columns are covariates."""
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    logistic = GridSearchCV(
        LogisticRegression(max_iter=1000), {"C": [0.01, 0.1, 1]}, scoring="neg_log_loss", cv=3, error_score="raise"
    )
    methods = {
        "Stager": Stager(trust="*"),  # it prepares the features itself, and the folds of one table share their units
        "kNN": _prepared(Strongest(), TunedVote()),
        "RCA": _prepared(Strongest(), TunedVote(RCA())),
        "LMNN": _prepared(Strongest(), TunedVote(LMNN(tol=METRIC_TOL), n_neighbors=(3, 7, 15))),
        "DIML": _prepared(Strongest(), TunedVote(DIML(tol=METRIC_TOL))),
        "NCA": _prepared(Strongest(), TunedVote(NeighborhoodComponentsAnalysis(max_iter=30, random_state=0))),
        "Stager on the strongest": _prepared(Strongest(), Stager(trust="*")),  # the features that the votes get
        "shrinkage LDA": _prepared(lda),
        "logistic regression": _prepared(logistic),
        "forest": _prepared(RandomForestClassifier(100, min_samples_leaf=3, random_state=0)),
        "demographics": make_pipeline(make_column_transformer(("passthrough", covariates)), _prepared(lda)),
        "chance": DummyClassifier(),
    }
    if not covariates:
        del methods["demographics"]
    return methods


def _prepared(*steps: Any) -> Pipeline:
    preparation = make_pipeline(LimitExtremes(), standardise())
    if picks_columns(steps[0]):
        preparation.set_output(transform="pandas")
    return make_pipeline(preparation, *steps)


def _benchmark(
    history: Cohort, X: pd.DataFrame, y: np.ndarray, severity: np.ndarray, own: Mapping, seed: int, cache: str
) -> pd.DataFrame:
    X = X.dropna(axis=1, how="all")
    if not (X.nunique() > 1).any():
        raise NotApplicable("No feature varies at the visits that staging may use.")
    methods = built_in(X.columns.intersection(covariate_features(history).columns).tolist())
    require_estimators(own, taken=methods)
    methods |= {name: _prepared(method) for name, method in own.items()}

    work = [(method, X, y, severity, stage_folds(y, seed)) for method in methods.values()]
    results = zip(methods, jobs.run(cross_validated, work, "staging", cache), strict=True)
    rows = [{"method": name, "fold": k} | _measures(fold) for name, folds in results for k, fold in enumerate(folds)]
    return pd.DataFrame(rows).assign(subjects=len(y))


def summarised(folds: pd.DataFrame) -> pd.DataFrame:
    """From `staging_folds`: each method's mean of each measure, and its gap to the Stager's, with their intervals."""
    rows = []
    for measure, highest in HIGHEST.items():
        figures = folds.pivot(index="fold", columns="method", values=measure)
        for name in folds.method.unique():
            value = np.clip(fold_interval(figures[name]), 0, highest)
            gap = fold_interval(figures[name] - figures["Stager"])
            rows.append((measure, name, *value, *gap, folds.subjects.iloc[0]))
    columns = ["measure", "method", "value", "low", "high", "gap", "gap_low", "gap_high", "subjects"]
    return pd.DataFrame(rows, columns=columns)


def _measures(fold: Tested) -> dict[str, float]:
    y = fold.truth.argmax(axis=1)
    return {
        "balanced accuracy": balanced_accuracy_score(y, fold.called.argmax(axis=1)),
        "AUC": roc_auc_score(fold.truth, fold.probabilities.round(AUC_DIGITS)),
        "Brier": brier_score_loss(y, fold.probabilities.clip(0, 1), scale_by_half=False),
    }
