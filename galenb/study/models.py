"""The models of a user's cohort: fitting all that it can support."""

import operator
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.errors import NotApplicable, nearest
from galenb.experiments import jobs
from galenb.experiments.folds import held_out
from galenb.gale.estimator import GALE
from galenb.intake.cells import text
from galenb.io.conform import describe
from galenb.metric.features import covariate_features, staging_features
from galenb.metric.selection import common_stages, last_diagnosed, severity_of
from galenb.prepare import ICVAdjuster
from galenb.privacy import FEWEST_SUBJECTS
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.progression import Progression
from galenb.trajectory.stager import Stager, too_rare
from galenb.trajectory.summary import Trajectory

N_FOLDS = 5
FEWEST_TO_FIT = 2 * N_FOLDS  # subjects
MODELS = "models.npz"

# GALE's vectors are kept well short of the numbers of features and of subjects. Both margins are our choice.
FEATURES_PER_COMPONENT = 2
SUBJECTS_PER_COMPONENT = 4


class Fit(NamedTuple):
    """Some models, and the subjects whom they never saw."""

    models: dict[str, Any]
    test: np.ndarray


def chosen_scores(cohort: Cohort, scores: str) -> list[str]:
    """The scores that a parameter names, with commas between, or "" for all."""
    if not scores.strip():
        return list(cohort.scores)
    names = [scores] if scores in cohort.scores else [name.strip() for name in scores.split(",")]
    for name in names:
        if name not in cohort.scores:
            raise ValueError(f"The cohort has no score {name!r}.{nearest(name, cohort.scores)}")
    return names


def fit_models(cohort: Cohort, scores: list[str], to: Any = None, cache: str = "") -> dict[str, Any]:
    """Every model that the cohort can support, fitted on all of it. "skipped" says why any other is absent."""
    if len(cohort) < FEWEST_TO_FIT:
        raise NotApplicable(f"Models are fitted on {FEWEST_TO_FIT} subjects or more, and there are {len(cohort)}.")
    work = [(fit_predictors, cohort, scores, to), (_fit_enrichments, cohort)]
    predictors, enrichments = jobs.run(operator.call, work, "models on everyone", cache)
    return predictors | enrichments | {"training": describe(cohort)}


def subject_folds(cohort: Cohort) -> np.ndarray:
    """(folds, subjects): who is tested in each of five folds, which share each latest stage out evenly."""
    latest = pd.Series(cohort.diagnosis).groupby(cohort.owner).last().fillna("")
    return held_out(len(cohort), N_FOLDS, strata=latest.to_numpy())


def fit_without(tests: np.ndarray, cohort: Cohort, scores: list[str], to: Any = None, cache: str = "") -> list[Fit]:
    """For each row of `tests`, the predictors that everyone else teaches."""
    work = [(cohort[~test], scores, to) for test in tests]
    fitted = jobs.run(fit_predictors, work, "models without each fold", cache)
    return [Fit(models, test) for models, test in zip(fitted, tests, strict=True)]


def _fit_enrichments(cohort: Cohort) -> dict[str, Any]:
    if cohort.features.empty:
        return {}
    adjusted = ICVAdjuster().fit_transform(cohort)
    room = min(cohort.features.shape[1] // FEATURES_PER_COMPONENT, len(cohort) // SUBJECTS_PER_COMPONENT)
    length = max(1, min(GALE().n_components, room))
    return {"GALE": GALE(length).fit(adjusted), "Trajectory": Trajectory().fit(adjusted)}


def fit_predictors(cohort: Cohort, scores: list[str], to: Any = None) -> dict[str, Any]:
    """Fit the adjustment for head size, a Forecaster of each score, a Stager and a Progression.

    Parameters
    ----------
    cohort : Cohort
        The training subjects, with their markers as measured.
    scores : list of str
        The scores to forecast.
    to : label or None, default=None
        As for `Progression`.

    Returns
    -------
    models : dict
        The "adjuster", the "forecasters" by score, and the "stager" and "progression" where the cohort allows them.
        "skipped" lists the reason for each model that could not be fitted.

    Examples
    --------
    >>> import galenb
    >>> from galenb.study.models import fit_predictors
    >>> sorted(fit_predictors(galenb.load("oasis2"), ["MMSE"]))
    ['adjuster', 'forecasters', 'progression', 'skipped', 'stager']
    """
    models: dict[str, Any] = {"adjuster": ICVAdjuster().fit(cohort), "forecasters": {}, "skipped": []}
    adjusted = models["adjuster"].transform(cohort)
    for score in scores:
        try:
            models["forecasters"][score] = Forecaster(score).fit(adjusted)
        except NotApplicable as reason:
            models["skipped"].append(str(reason))
    try:
        models["stager"] = stager = _fit_stager(cohort)
        if not stager.learned_.all():
            models["skipped"].append(too_rare(stager.classes_[~stager.learned_].tolist()))
    except NotApplicable as reason:
        models["skipped"].append(str(reason))
    try:
        models["progression"] = Progression(to).fit(adjusted)
    except NotApplicable as reason:
        models["skipped"].append(str(reason))
    return models


def _fit_stager(cohort: Cohort) -> Stager:
    """A Stager, fitted on each subject's last diagnosed visit."""
    diagnosed, ranks = last_diagnosed(cohort)
    common_stages(ranks)  # it raises NotApplicable unless two stages are large enough
    X = staging_features(diagnosed).drop(columns=_rare_categories(diagnosed))
    stages = [text(stage) for stage in cohort.about.stages]
    with warnings.catch_warnings():  # of a rare stage, the page itself tells
        warnings.filterwarnings("ignore", "The stage")
        return Stager(stages).fit(X, np.array(stages)[ranks], severity_of(diagnosed)[diagnosed.last])


def _rare_categories(cohort: Cohort) -> list[str]:
    """Columns such as "site=Oslo" that few subjects belong to. A saved model must not name them.

    The Stager sees each subject's latest category alone, so only that counts. The Forecaster sees every visit, and its
    `history.common_levels` also counts those who have since moved.
    """
    table = covariate_features(cohort).drop(columns=cohort.covariates.columns, errors="ignore")
    return table.columns[table.sum() < FEWEST_SUBJECTS].tolist()
