"""Progression against a Cox model, both from the baseline visit, and write the tables in docs/progression.md.

Run it with `python -m benchmarks.progression`. Every risk is for a subject whom the model did not learn from.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.hazard_regression import PHReg

import galenb
from benchmarks.other_diseases import DAY, SETTLED, kidney_cohort, kidney_visits
from benchmarks.pages import write
from galenb.experiments import survival
from galenb.experiments.folds import held_out
from galenb.experiments.intervals import bootstrap, bootstrap_interval
from galenb.study.risks import judged
from galenb.trajectory import hazard, onset

PAGE = "progression.md"
HORIZONS = (5.0, 10.0)
N_FOLDS = 5
N_REPEATS = 3  # of the folds, so that one lucky split decides nothing
PENALTIES = (0.0, 3.0, 10.0, 30.0, 100.0)  # of the Cox model's ridge, chosen inside each training fold


class Task(NamedTuple):
    """A cohort as Progression gets it, and the same with each onset as exactly as it is known."""

    visits: galenb.Cohort
    exact: galenb.Cohort


def paquid() -> Task:
    """Dementia in PAQUID. An onset is known only between two visits."""
    cohort = galenb.load("paquid")
    cohort = cohort[onset.at_risk(cohort, None)[cohort.first]]
    return Task(cohort, cohort)


def renal() -> Task:
    """Failure of a kidney graft, with each year's first measurements from day 90.

    The day of a failure is known. The Cox model and the judging get that day. Progression learns of it at the next
    yearly visit, as it would of a diagnosis.
    """
    visits, people = kidney_visits()
    visits["graft"] = "working"

    ends = people.loc[visits["id"].unique()].reset_index()
    ends["graft"] = np.where(ends["failure"] == 1, "failed", "working")
    failed = ends[ends["failure"] == 1]
    noticed = np.where(ends["failure"] == 1, np.ceil(ends["fuyears"] - SETTLED) + SETTLED, ends["fuyears"])
    eve = failed.assign(years=failed["fuyears"] - DAY, graft="working")

    def cohort(*parts: pd.DataFrame) -> galenb.Cohort:
        table = pd.concat([visits, *(part[["id", "years", "graft"]] for part in parts)])
        return kidney_cohort(table, people, diagnosis="graft", stages=["working", "failed"])

    return Task(cohort(ends.assign(years=noticed)), cohort(eve, ends.assign(years=ends["fuyears"])))


def cox_risks(cohort: galenb.Cohort, test: np.ndarray) -> np.ndarray:
    """(horizons, tested subjects): the risks from a ridge Cox model, with each onset in the middle of its interval."""
    table = pd.concat([cohort.features, cohort.scores, pd.get_dummies(cohort.covariates, drop_first=True)], axis=1)
    X = table.to_numpy(float)[cohort.first]
    X = make_pipeline(SimpleImputer(), StandardScaler()).fit(X[~test]).transform(X)
    spells = onset.spells(cohort, None, cohort.first)
    time, event = hazard.exposures(spells.well, spells.found), np.isfinite(spells.found)

    def model(rows: np.ndarray) -> PHReg:
        return PHReg(time[rows], X[rows], event[rows])

    # The penalty is chosen by the cross-validated partial likelihood of Verweij and van Houwelingen.
    train = np.flatnonzero(~test)
    whole = model(train)
    likelihood = np.zeros(len(PENALTIES))
    for inner in held_out(len(train), N_FOLDS, strata=event[train]):
        part = model(train[~inner])
        for k, penalty in enumerate(PENALTIES):
            beta = _ridge(part, penalty)
            likelihood[k] += whole.loglike(beta) - part.loglike(beta)
    beta = _ridge(whole, PENALTIES[likelihood.argmax()])

    times, before, _ = whole.baseline_cumulative_hazard(beta)[0]  # the hazard gathered just before each event
    gathered = before[np.searchsorted(times, HORIZONS, side="right")]
    return -np.expm1(-np.outer(gathered, np.exp(X[test] @ beta)))


def _ridge(model: PHReg, penalty: float) -> np.ndarray:
    """Penalised coefficients. `PHReg.fit_regularized` moves one at a time, which is far slower."""
    return minimize(
        lambda beta: penalty * beta @ beta / 2 - model.loglike(beta),
        np.zeros(model.exog.shape[1]),
        jac=lambda beta: penalty * beta - model.score(beta),
        method="L-BFGS-B",
    ).x


def our_risks(cohort: galenb.Cohort, test: np.ndarray) -> np.ndarray:
    """(horizons, tested subjects): Progression's risks from the baseline visit."""
    model = galenb.Progression().fit(cohort[~test])
    baseline = cohort.until(cohort.first)[test]
    return np.array([model.predict_risk(baseline, horizon) for horizon in HORIZONS])


def out_of_fold(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Our risks and the Cox model's, each of shape (repeats, horizons, subjects)."""
    n = len(task.visits)
    ours, cox = np.empty((2, N_REPEATS, len(HORIZONS), n))
    for seed in range(N_REPEATS):
        for test in held_out(n, N_FOLDS, seed):
            ours[seed][:, test] = our_risks(task.visits, test)
            cox[seed][:, test] = cox_risks(task.exact, test)
    return ours, cox


def contest(cohort: galenb.Cohort, horizon: float, ours: np.ndarray, cox: np.ndarray) -> dict[str, object]:
    """One row of the table, from risks of shape (repeats, subjects). Both are judged by the same weights."""
    outcomes = survival.outcomes(cohort, None, horizon)
    event, weight = outcomes["event"].to_numpy(), outcomes["weight"].to_numpy()
    observed = survival.observed_risk(outcomes)
    row: dict[str, object] = {"years": f"{horizon:g}", "events": (outcomes["fate"] == "progressed").sum()}
    for name, repeats in {"ours": ours, "Cox": cox}.items():
        row[f"Brier, {name}"] = f"{np.mean([survival.brier(risk, event, weight) for risk in repeats]):.4f}"
    gaps = weight * ((ours - event) ** 2 - (cox - event) ** 2).mean(axis=0)
    row["ours − Cox (95%)"] = "{:+.4f} ({:+.4f} to {:+.4f})".format(*bootstrap_interval(bootstrap(gaps)))
    row["Brier, one risk for all"] = f"{observed * (1 - observed):.4f}"
    for name, repeats in {"ours": ours, "Cox": cox}.items():
        row[f"AUC, {name}"] = f"{np.mean([survival.auc(risk, event, weight) for risk in repeats]):.3f}"
    row["mean risk: ours, Cox, observed"] = f"{ours.mean():.1%}, {cox.mean():.1%}, {observed:.1%}"
    return row


def calibration(cohort: galenb.Cohort, horizon: float, risk: np.ndarray) -> list[dict[str, object]]:
    """The rows of the calibration table."""
    table = pd.DataFrame({"subject": cohort.subjects, "from": "baseline", "horizon": horizon, "risk": risk})
    _, groups = judged(table, cohort, None, horizon)
    return [
        {
            "subjects": group.subjects,
            "predicted": f"{group.predicted:.1%}",
            "observed (95%)": f"{group.observed:.1%} ({group.low:.1%} to {group.high:.1%})",
        }
        for group in groups.itertuples()
    ]


def main() -> None:
    """Run both cohorts, and write the two tables."""
    contests = []
    for name, task in {"PAQUID": paquid(), "kidney grafts": renal()}.items():
        ours, cox = out_of_fold(task)
        for k, horizon in enumerate(HORIZONS):
            contests.append({"cohort": name} | contest(task.exact, horizon, ours[:, k], cox[:, k]))
        if name == "PAQUID":
            write(PAGE, "calibration", calibration(task.exact, HORIZONS[-1], ours[0, -1]))
    write(PAGE, "contests", contests)


if __name__ == "__main__":
    main()
