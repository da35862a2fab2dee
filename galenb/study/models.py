"""The models of a user's cohort: fitting all that it can support."""

import warnings
from typing import Any

import numpy as np

from galenb.cohort import Cohort
from galenb.errors import NotApplicable, nearest
from galenb.experiments import jobs
from galenb.gale.estimator import GALE
from galenb.intake.cells import text
from galenb.io.conform import describe
from galenb.metric.features import covariate_features, staging_features
from galenb.metric.selection import common_stages, last_diagnosed, severity_of
from galenb.prepare import ICVAdjuster
from galenb.privacy import FEWEST_SUBJECTS
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.stager import Stager, too_rare
from galenb.trajectory.summary import Trajectory

N_FOLDS = 5
MODELS = "models.npz"

# GALE's vectors are kept well short of the numbers of features and of subjects. Both margins are our choice.
FEATURES_PER_COMPONENT = 2
SUBJECTS_PER_COMPONENT = 4


def chosen_scores(cohort: Cohort, scores: str) -> list[str]:
    """The scores that a parameter names, with commas between, or "" for all."""
    if not scores.strip():
        return list(cohort.scores)
    names = [scores] if scores in cohort.scores else [name.strip() for name in scores.split(",")]
    for name in names:
        if name not in cohort.scores:
            raise ValueError(f"The cohort has no score {name!r}.{nearest(name, cohort.scores)}")
    return names


def fit_models(cohort: Cohort, scores: list[str], cache: str = "") -> dict[str, Any]:
    """Every model that the cohort can support, fitted on all of it. "skipped" says why any other is absent."""
    if len(cohort) < 2 * N_FOLDS:
        raise NotApplicable(f"Models are fitted on {2 * N_FOLDS} subjects or more, and there are {len(cohort)}.")
    (models,) = jobs.run(_fit_all, [(cohort, scores)], cache=cache)
    return models | {"training": describe(cohort)}


def _fit_all(cohort: Cohort, scores: list[str]) -> dict[str, Any]:
    models = fit_predictors(cohort, scores)
    adjusted = models["adjuster"].transform(cohort)
    room = min(cohort.features.shape[1] // FEATURES_PER_COMPONENT, len(cohort) // SUBJECTS_PER_COMPONENT)
    length = max(1, min(GALE().n_components, room))
    return models | {"GALE": GALE(length).fit(adjusted), "Trajectory": Trajectory().fit(adjusted)}


def fit_predictors(cohort: Cohort, scores: list[str]) -> dict[str, Any]:
    """The adjustment for head size, a Forecaster of each score, and a Stager."""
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
