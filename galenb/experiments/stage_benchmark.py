"""The Stager against the DIML paper's methods, plain classifiers and your own, leak-free, on the same folds."""

from collections.abc import Mapping
from contextlib import suppress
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
from galenb.experiments import jobs, survival
from galenb.experiments.classifiers import LimitExtremes, Strongest, TunedVote, standardise
from galenb.experiments.folds import held_out, picks_columns, require_estimators
from galenb.experiments.intervals import fold_interval
from galenb.experiments.staging import Tested, cross_validated, stage_folds
from galenb.metric.diml import DIML
from galenb.metric.features import covariate_features, staging_features
from galenb.metric.lmnn import LMNN
from galenb.metric.rca import RCA
from galenb.metric.selection import SMALLEST_STAGE, common_stages, last_diagnosed, severity_of, stage_ranks
from galenb.trajectory.progression import Progression
from galenb.trajectory.stager import Stager

HIGHEST = {"balanced accuracy": 1, "AUC": 1, "Brier": 2}  # that each measure can be
AUC_DIGITS = 4  # a vote's tie-break is no ranking, so it is rounded away
METRIC_TOL = 1e-4  # a metric's tolerance: a vote cannot tell a closer minimum from this one
PROGRESSION_FOLDS = 5  # half as many as for staging, since events are few and every fold needs some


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
    X = _varying(staging_features(history))
    classifiers = _classifiers(history, X, methods or {})

    work = [(method, X, y, severity, stage_folds(y, seed)) for method in classifiers.values()]
    results = zip(classifiers, jobs.run(cross_validated, work, "staging", cache), strict=True)
    rows = [{"method": name, "fold": k} | _measures(fold) for name, folds in results for k, fold in enumerate(folds)]
    return pd.DataFrame(rows).assign(subjects=len(y))


def progression_benchmark(
    cohort: Cohort, horizon: float, seed: int = 0, *, methods: Mapping[str, Any] | None = None, cache: str = ""
) -> pd.DataFrame:
    """From the baseline visit and its stage, tell who reaches a later stage within `horizon` years.

    `Progression` runs beside the classifiers, on the same five folds. All are judged by `survival.outcomes`, whose
    weights allow for those who left. A classifier learns from the training subjects whose outcome is known, and
    `Progression` from them all. It has no rows if some training fold has too few events for it.

    Parameters
    ----------
    cohort, seed, methods, cache
        As for `staging_benchmark`.
    horizon : float
        Years from baseline.

    Returns
    -------
    DataFrame
        As from `staging_benchmark`. `subjects` counts those at risk, the censored among them.

    Examples
    --------
    >>> import galenb
    >>> table = progression_benchmark(galenb.load("oasis2"), horizon=2)
    >>> table.method[:3].tolist()
    ['Stager', 'kNN', 'RCA']
    """
    outcomes = survival.outcomes(cohort, None, horizon)
    survival.require_enough(outcomes, horizon, fewest=SMALLEST_STAGE)
    cohort = cohort[outcomes["at risk"].to_numpy()]
    outcomes = outcomes[outcomes["at risk"]]
    tests = held_out(len(cohort), PROGRESSION_FOLDS, seed, strata=outcomes["fate"].to_numpy())

    baseline = cohort.until(cohort.first)
    X = _varying(staging_features(baseline).assign(**{"baseline stage": stage_ranks(baseline)}))
    severity = severity_of(cohort)[cohort.last_where(cohort.time <= horizon)]
    require_estimators(methods or {}, taken=["Progression"])
    classifiers = _classifiers(baseline, X, methods or {})
    trainings = [survival.outcomes(cohort[~test], None, horizon) for test in tests]

    work = [(method, X, severity, tests, trainings) for method in classifiers.values()]
    risks = dict(zip(classifiers, jobs.run(_classified_risks, work, "progression", cache), strict=True))
    with suppress(NotApplicable):
        models = [Progression().fit(cohort[~test]) for test in tests]
        risks["Progression"] = [
            model.predict_risk(baseline[test], horizon) for model, test in zip(models, tests, strict=True)
        ]

    rows = []
    for name, folds in risks.items():
        for k, risk in enumerate(folds):
            measures = _risk_measures(risk, outcomes[tests[k]], survival.observed_risk(trainings[k]))
            rows.append({"method": name, "fold": k} | measures)
    return summarised(pd.DataFrame(rows).assign(subjects=len(cohort)))


def _classified_risks(
    method: Any, X: pd.DataFrame, severity: np.ndarray, tests: np.ndarray, trainings: list[pd.DataFrame]
) -> list[np.ndarray]:
    """A classifier's risks for each test fold, given the `survival.outcomes` of each training fold."""
    risks = []
    for test, training in zip(tests, trainings, strict=True):
        known = (training["fate"] != "censored").to_numpy()
        y = (training["fate"] == "progressed").to_numpy(int)[known]
        train = np.flatnonzero(~test)[known]

        # The classifier gets the known training subjects and then the test fold, whose labels it never reads.
        rows = np.concatenate([train, np.flatnonzero(test)])
        labels = np.pad(y, (0, test.sum()))
        tested = np.arange(len(rows)) >= len(train)
        (fold,) = cross_validated(method, X.iloc[rows], labels, severity[rows], tested[None])

        # Events are commoner among known outcomes than among all, so the classes are brought to their true sizes.
        usual = survival.observed_risk(training)
        chances = fold.probabilities.clip(0, 1) * [(1 - usual) / (1 - y.mean()), usual / y.mean()]
        risks.append(chances[:, 1] / chances.sum(axis=1))
    return risks


def _risk_measures(risk: np.ndarray, outcomes: pd.DataFrame, usual: float) -> dict[str, float]:
    """The measures of one fold's risks. A subject is called a progressor if their risk is above the `usual` one."""
    event, weight = outcomes["event"].to_numpy(), outcomes["weight"].to_numpy()
    return {
        "balanced accuracy": survival.auc(risk > usual, event, weight),  # which is what the AUC of a yes or no is
        "AUC": survival.auc(risk.round(AUC_DIGITS), event, weight),
        "Brier": 2 * survival.brier(risk, event, weight),  # summed over both outcomes, as for the stages
    }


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


def _varying(X: pd.DataFrame) -> pd.DataFrame:
    """The features that were measured, of which at least one must vary."""
    X = X.dropna(axis=1, how="all")
    if not (X.nunique() > 1).any():
        raise NotApplicable("No feature varies at the visits that staging may use.")
    return X


def _classifiers(history: Cohort, X: pd.DataFrame, own: Mapping[str, Any]) -> dict[str, Any]:
    """The built-in classifiers for these features, and then the caller's own."""
    methods = built_in(X.columns.intersection(covariate_features(history).columns).tolist())
    require_estimators(own, taken=methods)
    return methods | {name: _prepared(method) for name, method in own.items()}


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
