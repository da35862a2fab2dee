"""A user's cohort as its models see it: vectors, forecasts and stages for each subject, and aggregates of those."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments import jobs
from galenb.experiments.folds import held_out
from galenb.files import write_csv
from galenb.intake.cells import each, text
from galenb.intake.stages import places
from galenb.metric.features import staging_features
from galenb.privacy import FEWEST_SUBJECTS
from galenb.study.models import N_FOLDS, fit_predictors
from galenb.trajectory.forecaster import USUAL_COVERAGE

ROUND_OFF = 1e-9  # by which a score at its floor or ceiling may miss an interval that ends there


def vectors(models: dict[str, Any], cohort: Cohort) -> dict[str, pd.DataFrame]:
    """Each enrichment's vector for every subject. Neither reads a score, and all rows share one basis."""
    adjusted = models["adjuster"].transform(cohort)
    tables = {}
    for name in ("GALE", "Trajectory"):
        table = pd.DataFrame(models[name].transform(adjusted), columns=models[name].get_feature_names_out())
        tables[f"vectors_{name.lower()}"] = pd.concat([pd.Series(cohort.subjects, name="subject"), table], axis=1)
    return tables


def predictions(models: dict[str, Any], cohort: Cohort, horizon: float) -> dict[str, pd.DataFrame]:
    """Forecasts of each last score and of the next, and the stage at the last diagnosed visit, or else the last."""
    adjusted = models["adjuster"].transform(cohort)
    forecasts = []
    for score, model in models["forecasters"].items():
        last_scored = cohort.last_where(~np.isnan(cohort.score(score)))
        if (last_scored > cohort.first).any():
            forecasts.append(_forecast(model, "last scored visit", *adjusted.hold_out(score)))
        forecasts.append(_forecast(model, "future", adjusted, np.nan, np.full(len(cohort), float(horizon))))

    tables = {}
    if forecasts:
        tables["forecasts"] = pd.concat(forecasts, ignore_index=True)
    if "stager" in models:
        tables["stages"] = _stages(models["stager"], cohort)
    return tables


def _stages(stager: Any, cohort: Cohort) -> pd.DataFrame:
    """Each subject's observed and predicted stage, and the probability of every stage."""
    rows = cohort.last_where(pd.notna(cohort.diagnosis))
    rows = np.where(rows < 0, cohort.last, rows)
    X = staging_features(cohort.until(rows), like=stager.feature_names_in_)

    # A diagnosis is spelt as it was in training, so that CN here matches NC there. One that is new stays as it is.
    labels = pd.Series(cohort.diagnosis[rows], dtype=object)
    as_trained = each(pd.Series(places(labels, stager.stages)), lambda place: stager.stages[int(place)])
    observed = as_trained.where(as_trained.notna(), each(labels, text))

    if cohort.about.trust:  # a marker's latest value and its yearly change are columns named after it
        stager = copy(stager).set_params(trust=[f"{name}*" for name in cohort.about.trust])
    chances = pd.DataFrame(stager.predict_proba(X), columns=stager.classes_)
    chances = chances.reindex(columns=stager.stages, fill_value=0.0).add_prefix("probability of ")
    table = pd.DataFrame({"subject": cohort.subjects, "years": cohort.time[rows], "observed": observed})
    return table.assign(predicted=stager.predict(X)).join(chances)


def _forecast(model: Any, target: str, history: Cohort, observed: Any, horizon: np.ndarray) -> pd.DataFrame:
    low, high = model.predict_interval(history, horizon, USUAL_COVERAGE).T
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


def out_of_fold(cohort: Cohort, scores: list[str], horizon: float, cache: str = "") -> dict[str, pd.DataFrame]:
    """`predictions`, each subject's from models that were fitted on the other folds alone."""
    latest = pd.Series(cohort.diagnosis).groupby(cohort.owner).last().fillna("")
    tests = held_out(len(cohort), N_FOLDS, strata=latest.to_numpy())
    results = jobs.run(_fold, [(cohort, test, scores, horizon) for test in tests], "folds", cache)
    fold = tests.argmax(axis=0) + 1
    names = dict.fromkeys(name for result in results for name in result)  # a fold may lack a table
    tables = {}
    for name in names:
        table = pd.concat([result[name] for result in results if name in result], ignore_index=True)
        position = pd.Index(cohort.subjects).get_indexer(table["subject"])
        table.insert(1, "fold", fold[position])
        tables[name] = table.iloc[np.argsort(position, kind="stable")]
    return tables


def _fold(cohort: Cohort, out: np.ndarray, scores: list[str], horizon: float) -> dict[str, pd.DataFrame]:
    return predictions(fit_predictors(cohort[~out], scores), cohort[out], horizon)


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
            inside = part["observed"].between(part["low"] - ROUND_OFF, part["high"] + ROUND_OFF)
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
    cells = counts.loc[known].stack()
    observed, predicted = zip(*cells.index, strict=True)
    return recall_score(observed, predicted, labels=known, average="macro", sample_weight=cells)
