"""A user's cohort as its models see it: vectors, forecasts, stages and risks, with a row for each subject."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, with_units_trusted
from galenb.files import write_csv
from galenb.intake.cells import each, text
from galenb.intake.stages import places
from galenb.metric.features import staging_features
from galenb.study.models import Fit
from galenb.study.risks import risks
from galenb.study.validation import PROBABILITY
from galenb.trajectory.forecaster import USUAL_COVERAGE

FILES = ("forecasts", "stages", "risks", "vectors_gale", "vectors_trajectory")
N_HORIZONS = 30  # at which a course is drawn

Tables = dict[str, pd.DataFrame]


def vectors(models: dict[str, Any], cohort: Cohort) -> Tables:
    """Each enrichment's vector for every subject. Neither reads a score, and all rows share one basis."""
    adjusted = models["adjuster"].transform(cohort)
    tables = {}
    for name in sorted(models.keys() & {"GALE", "Trajectory"}):
        table = pd.DataFrame(models[name].transform(adjusted), columns=models[name].get_feature_names_out())
        tables[f"vectors_{name.lower()}"] = pd.concat([pd.Series(cohort.subjects, name="subject"), table], axis=1)
    return tables


def predictions(models: dict[str, Any], cohort: Cohort, horizon: float, risk_horizon: float = 1.0) -> Tables:
    """Forecasts of each last score and of the next; the latest stage; and the risk of a later one."""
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
        tables["stages"] = staged(models["stager"], cohort)
    if "progression" in models:
        tables["risks"] = risks(models["progression"], adjusted, risk_horizon)
    return tables


def staged(stager: Any, cohort: Cohort) -> pd.DataFrame:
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
    chances = chances.reindex(columns=stager.stages, fill_value=0.0).add_prefix(PROBABILITY)
    table = pd.DataFrame({"subject": cohort.subjects, "years": cohort.time[rows], "observed": observed})
    return table.assign(predicted=stager.predict(X)).join(chances)


def _forecast(model: Any, target: str, history: Cohort, observed: Any, horizon: np.ndarray) -> pd.DataFrame:
    low, high = model.predict_interval(history, horizon, USUAL_COVERAGE).T
    predicted = model.predict(history, horizon)
    # A last score that was low by luck is followed by a rise, which is no recovery. So a change is counted from the
    # model's estimate of where the subject stands now, and not from that score.
    level = model.predict(history, 0.0)
    return pd.DataFrame(
        {
            "subject": history.subjects,
            "score": model.score,
            "target": target,
            "years": history.time[history.last] + horizon,
            "horizon": horizon,
            "last score": history.scores[model.score].groupby(history.owner).last(),
            "observed": observed,
            "predicted": predicted,
            "low": low,
            "high": high,
            "level now": level,
            "change": predicted - level,
            "change low": low - level,
            "change high": high - level,
        }
    )


def course(forecaster: Any, history: Cohort, years: float) -> pd.DataFrame:
    """One subject's "history" of a score by "years", and its "forecast" for this many years, with two intervals."""
    if not 0 < years < np.inf:
        raise ValueError(f"years must be a positive number, not {years!r}.")
    ahead = np.linspace(0, years, N_HORIZONS)
    copies = history[np.zeros(N_HORIZONS, int)]  # one for each horizon
    line = pd.DataFrame({"years": history.time[-1] + ahead, "forecast": forecaster.predict(copies, ahead)})
    for percent in (90, 50):
        line[[f"low {percent}", f"high {percent}"]] = forecaster.predict_interval(copies, ahead, percent / 100)
    seen = pd.DataFrame({"years": history.time, "history": history.score(forecaster.score)})
    return pd.concat([line, seen.dropna()], ignore_index=True)


def out_of_fold(fits: list[Fit], cohort: Cohort, horizon: float, risk_horizon: float = 1.0) -> Tables:
    """`predictions`, each subject's from the one of the `fits` that never saw them."""
    cohort = with_units_trusted(cohort)
    results = [predictions(models, cohort[test], horizon, risk_horizon) for models, test in fits]
    fold = np.argmax([test for _, test in fits], axis=0) + 1
    names = dict.fromkeys(name for result in results for name in result)  # a fold may lack a table
    tables = {}
    for name in names:
        table = pd.concat([result[name] for result in results if name in result], ignore_index=True)
        position = pd.Index(cohort.subjects).get_indexer(table["subject"])
        table.insert(1, "fold", fold[position])
        tables[name] = table.iloc[np.argsort(position, kind="stable")]
    return tables


def lacking_in_folds(models: dict[str, Any], fits: list[Fit]) -> list[str]:
    """What the `models` of everyone predict and one of the `fits` does not, in words, once for each such fit."""

    def learned(some: dict[str, Any]) -> list[str]:
        others = [words for name, words in {"stager": "the stage", "progression": "a risk"}.items() if name in some]
        return [*(f"a forecast of {score}" for score in some["forecasters"]), *others]

    return [what for fit in fits for what in learned(models) if what not in learned(fit.models)]


def write(tables: Tables, folder: Path) -> pd.DataFrame:
    """Write the tables as CSV in place of an earlier run's, and list them."""
    for name in set(FILES) - tables.keys():
        (folder / f"{name}.csv").unlink(missing_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    sizes = [(f"{name}.csv", table["subject"].nunique(), *table.shape) for name, table in tables.items()]
    return pd.DataFrame(sizes, columns=["file", "subjects", "rows", "columns"])
