"""From a user's cohort to vectors, forecasts and stages: a row for each subject, and aggregates of those rows."""

import warnings
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import galenb
from galenb.cohort import Cohort
from galenb.errors import NotApplicable, nearest
from galenb.experiments import tasks
from galenb.experiments.protocols import assign_folds
from galenb.experiments.stage_methods import common_stages, severity_of, stage_ranks
from galenb.files import write_csv
from galenb.intake.cells import each, text
from galenb.intake.stages import places
from galenb.io import is_study
from galenb.io.conform import conform, describe
from galenb.metric.features import covariate_features, staging_features
from galenb.privacy import FEWEST_SUBJECTS
from galenb.trajectory.stager import too_rare

N_FOLDS, COVERAGE = 5, 0.9
MODELS = "models.npz"


def chosen_scores(cohort: Cohort, scores: str) -> list[str]:
    """The scores that a parameter names, with commas between, or "" for all."""
    if not scores.strip():
        return list(cohort.scores)
    names = [scores] if scores in cohort.scores else [name.strip() for name in scores.split(",")]
    if absent := [name for name in names if name not in cohort.scores]:
        raise ValueError(f"The cohort has no score {absent[0]!r}.{nearest(absent[0], cohort.scores)}")
    return names


def fit_models(cohort: Cohort, scores: list[str]) -> dict[str, Any]:
    """Every model that the cohort can support, fitted on all of it. "skipped" says why any other is absent."""
    if len(cohort) < 2 * N_FOLDS:
        raise NotApplicable(f"Models are fitted on {2 * N_FOLDS} subjects or more, and there are {len(cohort)}.")
    return tasks.run(_fit_all, [(cohort, tuple(scores))])[0] | {"training": describe(cohort)}


def _fit_all(cohort: Cohort, scores: tuple[str, ...]) -> dict[str, Any]:
    models = _fit_predictors(cohort, scores)
    adjusted = models["adjuster"].transform(cohort)
    length = max(1, min(galenb.GALE().n_components, cohort.features.shape[1] // 2, len(cohort) // 4))
    return models | {"GALE": galenb.GALE(length).fit(adjusted), "Trajectory": galenb.Trajectory().fit(adjusted)}


def _fit_predictors(cohort: Cohort, scores: tuple[str, ...]) -> dict[str, Any]:
    models: dict[str, Any] = {"adjuster": galenb.ICVAdjuster().fit(cohort), "forecasters": {}, "skipped": []}
    adjusted = models["adjuster"].transform(cohort)
    for score in scores:
        try:
            models["forecasters"][score] = galenb.Forecaster(score).fit(adjusted)
        except NotApplicable as reason:
            models["skipped"].append(str(reason))
    try:
        ranks = stage_ranks(cohort)
        rows = cohort.last_where(ranks >= 0)
        common_stages(ranks[rows[rows >= 0]])
        diagnosed, rows = cohort.until(rows), rows[rows >= 0]
        X = staging_features(diagnosed).drop(columns=_rare_categories(diagnosed))
        stages = [text(stage) for stage in cohort.about.stages]
        with warnings.catch_warnings():  # of a rare stage, the page itself tells
            warnings.filterwarnings("ignore", "The stage")
            stager = galenb.Stager(stages).fit(X, np.array(stages)[ranks[rows]], severity_of(cohort)[rows])
        if not stager.learned_.all():
            models["skipped"].append(too_rare(stager.classes_[~stager.learned_].tolist()))
        models["stager"] = stager
    except NotApplicable as reason:
        models["skipped"].append(str(reason))
    return models


def _rare_categories(cohort: Cohort) -> list[str]:
    """Columns such as "site=Oslo" that few subjects belong to. A saved model must not name them."""
    table = covariate_features(cohort).drop(columns=cohort.covariates.columns, errors="ignore")
    return table.columns[table.sum() < FEWEST_SUBJECTS].tolist()


def open_models(folder: str, source: str, cohort: Cohort) -> tuple[dict[str, Any], Cohort]:
    """An earlier run's models, and this cohort with the columns and the alleles that they were fitted on."""
    path = Path(folder).expanduser()
    if not path.is_absolute() and Path.cwd().name == "notebooks" and not path.exists():
        path = Path.cwd().parent / path
    if not (path := path if path.is_file() else path / MODELS).is_file():
        raise ValueError(f"{folder} holds no {MODELS}. Name the earlier study's folder under private/studies.")
    models = galenb.load_model(path)
    if not isinstance(models, dict) or "training" not in models:
        raise ValueError(f"{path.name} was not saved by this notebook.")
    features = [name for names in models["training"]["modalities"].values() for name in names]
    if is_study(source) and not set(features) <= set(cohort.features):
        cohort = galenb.read_cohort(source, alleles=features)
    return models, conform(cohort, models["training"])


def vectors(models: dict[str, Any], cohort: Cohort) -> dict[str, pd.DataFrame]:
    """Each enrichment's vector for every subject. Neither reads a score, and all rows share one basis."""
    adjusted, tables = models["adjuster"].transform(cohort), {}
    for name in ("GALE", "Trajectory"):
        table = pd.DataFrame(models[name].transform(adjusted), columns=models[name].get_feature_names_out())
        tables[f"vectors_{name.lower()}"] = pd.concat([pd.Series(cohort.subjects, name="subject"), table], axis=1)
    return tables


def predictions(models: dict[str, Any], cohort: Cohort, horizon: float) -> dict[str, pd.DataFrame]:
    """Forecasts of each last score and of the next, and the stage at the last diagnosed visit, or else the last."""
    adjusted, forecasts, tables = models["adjuster"].transform(cohort), [], {}
    for score, model in models["forecasters"].items():
        if (cohort.last_where(~np.isnan(cohort.score(score))) > cohort.first).any():
            forecasts.append(_forecast(model, "last scored visit", *adjusted.hold_out(score)))
        forecasts.append(_forecast(model, "future", adjusted, np.nan, np.full(len(cohort), float(horizon))))
    if forecasts:
        tables["forecasts"] = pd.concat(forecasts, ignore_index=True)
    if stager := models.get("stager"):
        rows = cohort.last_where(pd.notna(cohort.diagnosis))
        rows = np.where(rows < 0, cohort.last, rows)
        X = staging_features(cohort.until(rows), like=stager.feature_names_in_)
        labels, stages = pd.Series(cohort.diagnosis[rows], dtype=object), stager.stages
        as_trained = each(pd.Series(places(labels, stages)), lambda place: stages[int(place)])
        observed = as_trained.where(as_trained.notna(), each(labels, text))
        if cohort.about.trust:  # a marker's latest value and its yearly change are columns named after it
            stager = copy(stager).set_params(trust=[f"{name}*" for name in cohort.about.trust])
        head = {"subject": cohort.subjects, "years": cohort.time[rows], "observed": observed}
        chances = pd.DataFrame(stager.predict_proba(X), columns=stager.classes_)
        chances = chances.reindex(columns=stager.stages, fill_value=0.0).add_prefix("probability of ")
        tables["stages"] = pd.DataFrame(head | {"predicted": stager.predict(X)}).join(chances)
    return tables


def _forecast(model: Any, target: str, history: Cohort, observed: Any, horizon: np.ndarray) -> pd.DataFrame:
    low, high = model.predict_interval(history, horizon, COVERAGE).T
    return pd.DataFrame(
        {
            "subject": history.subjects,
            "score": model.score,
            "target": target,
            "years": history.time[history.last] + horizon,
            "horizon": horizon,
            "last score": history.scores[model.score].groupby(history.owner).last(),
            "observed": observed,
            "predicted": model.predict(history, horizon),
            "low": low,
            "high": high,
        }
    )


def out_of_fold(cohort: Cohort, scores: list[str], horizon: float) -> dict[str, pd.DataFrame]:
    """`predictions`, each subject's from models that were fitted on the other folds alone."""
    latest = pd.Series(cohort.diagnosis).groupby(cohort.owner).last().fillna("")
    fold = assign_folds(len(cohort), N_FOLDS, strata=latest.to_numpy())
    folds = [(cohort, fold == k, tuple(scores), float(horizon)) for k in range(N_FOLDS)]
    results, tables = tasks.run(_fold, folds, "folds"), {}
    position = pd.Index(cohort.subjects)
    for name in dict.fromkeys(name for result in results for name in result):
        table = pd.concat([result[name] for result in results if name in result], ignore_index=True)
        table.insert(1, "fold", fold[position.get_indexer(table["subject"])] + 1)
        tables[name] = table.iloc[np.argsort(position.get_indexer(table["subject"]), kind="stable")]
    return tables


def _fold(cohort: Cohort, out: np.ndarray, scores: tuple[str, ...], horizon: float) -> dict[str, pd.DataFrame]:
    return predictions(_fit_predictors(cohort[~out], scores), cohort[out], horizon)


def write(tables: dict[str, pd.DataFrame], folder: Path) -> pd.DataFrame:
    """Write the tables as CSV in place of an earlier run's, and list them."""
    for name in {"forecasts", "stages"} - tables.keys():
        (folder / f"{name}.csv").unlink(missing_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    sizes = [(f"{name}.csv", table["subject"].nunique(), *table.shape) for name, table in tables.items()]
    return pd.DataFrame(sizes, columns=["file", "subjects", "rows", "columns"])


def forecast_errors(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each score: the error at the last scored visit, beside that of carrying the previous score forward."""
    known = tables.get("forecasts", pd.DataFrame(columns=["score", "observed", "last score"]))
    rows = {}
    for score, part in known.dropna(subset=["observed", "last score"]).groupby("score", sort=False):
        if len(part) >= FEWEST_SUBJECTS:
            errors = part[["predicted", "last score"]].sub(part["observed"], axis=0)
            inside = part["observed"].between(part["low"] - 1e-9, part["high"] + 1e-9)
            rows[score] = (len(part), part["horizon"].mean(), *np.sqrt((errors**2).mean()), inside.mean())
    if not rows:
        raise NotApplicable(
            f"No forecast can be checked: that needs {FEWEST_SUBJECTS} subjects with a score at two visits."
        )
    columns = ["subjects", "mean horizon", "RMSE", "RMSE, last score", "coverage"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("score")


def stage_counts(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Subjects by observed stage, in rows, and predicted stage."""
    if "stages" not in tables:
        raise NotApplicable("No stages were predicted.")
    table = tables["stages"]
    stages = [name.removeprefix("probability of ") for name in table if name.startswith("probability of ")]
    counts = pd.crosstab(table["observed"].fillna("unknown"), table["predicted"])
    rows = [name for name in dict.fromkeys([*stages, *counts.index]) if name in counts.index]
    return counts.reindex(index=rows, columns=stages, fill_value=0).rename_axis(index="observed", columns=None)


def balanced_accuracy(counts: pd.DataFrame) -> float:
    """The mean over observed stages of the share named rightly."""
    known = counts.index.intersection(counts.columns)
    if len(known) < 2:
        raise NotApplicable("Fewer than two of the models' stages were observed, so there is no accuracy to give.")
    return float(np.mean([counts.loc[stage, stage] / counts.loc[stage].sum() for stage in known]))
