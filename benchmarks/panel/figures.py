"""From the panel's forecasts and folds to the rows of its tables. A gain is positive where galenb's method is ahead."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from benchmarks.panel.cohorts import TO_FORECAST, TO_STAGE, Entry
from galenb.experiments.forecasting import N_FOLDS
from galenb.experiments.intervals import cohort_interval
from galenb.trajectory.forecaster import USUAL_COVERAGE

Rows = list[dict[str, object]]
SETTING = ["cohort", "inputs", "horizon", "method"]
THIRDS = ["lowest third", "middle third", "highest third"]
TAIL = (1 - USUAL_COVERAGE) / 2


def interval_score(observed: pd.Series, lower: pd.Series, upper: pd.Series) -> pd.Series:
    """Gneiting and Raftery's score (2007): the width, plus a charge for each miss, by its size. Lower is better."""
    missed_by = (lower - observed).clip(lower=0) + (observed - upper).clip(lower=0)
    return upper - lower + missed_by / TAIL


def with_one_width(rows: pd.DataFrame) -> pd.DataFrame:
    """Give one control's forecasts intervals, from its errors in the other folds of the same repeat."""
    errors = rows["observed"] - rows["forecast"]
    repeat = rows["fold"] // N_FOLDS
    limits = {"lower": TAIL, "upper": 1 - TAIL}
    for limit, share in limits.items():
        offsets = {k: errors[(rows["fold"] != k) & (repeat == k // N_FOLDS)].quantile(share) for k in set(rows["fold"])}
        values = rows["forecast"] + rows["fold"].map(offsets)
        rows = rows.assign(**{limit: values.clip(rows["lowest"], rows["highest"])})
    return rows


def measured(forecasts: pd.DataFrame) -> pd.DataFrame:
    """For each `SETTING`: the RMSE, the interval score, and the share of scores that the intervals hold."""
    results = {}
    for key, rows in forecasts.groupby(SETTING, sort=False):
        if rows["lower"].isna().all():
            rows = with_one_width(rows)
        covered = rows["observed"].between(rows["lower"], rows["upper"])
        third = pd.qcut(rows["forecast"].rank(method="first"), len(THIRDS), labels=THIRDS)
        results[key] = {
            "RMSE": np.sqrt(np.mean((rows["forecast"] - rows["observed"]) ** 2)),
            "interval score": interval_score(rows["observed"], rows["lower"], rows["upper"]).mean(),
            "covered": covered.mean(),
        } | covered.groupby(third).mean().to_dict()
    return pd.DataFrame(results.values(), pd.MultiIndex.from_tuples(results, names=SETTING))


def forecast_summary(measures: pd.DataFrame) -> Rows:
    """A row for each set of inputs and each part of the panel."""
    rows: Rows = []
    for inputs in measures.index.unique("inputs"):
        of_inputs = measures.xs(inputs, level="inputs")
        for part, people in _parts(TO_FORECAST):
            rmse, score = (_log_ratios(of_inputs[name]).loc[people.index] for name in ("RMSE", "interval score"))
            over_best = rmse.min(axis=1)
            coverage = of_inputs.xs("Forecaster", level="method").groupby("cohort").mean()
            held = 100 * coverage.groupby(people).mean().mean()
            row = {"inputs": inputs, "cohorts": part, "RMSE: closest control": _closest(rmse, people)}
            row["each cohort's best"] = _in_percent(over_best, people)
            row["worst cohort"] = f"{_percent(over_best.min()):+.1f}"
            row["interval score: closest control"] = _closest(score, people)
            row["covered (by thirds)"] = "{:.1f} ({:.1f}, {:.1f}, {:.1f})".format(*held[["covered", *THIRDS]])
            rows.append(row)
    return rows


def forecast_controls(measures: pd.DataFrame) -> Rows:
    """A row for each control: the gain in RMSE over it, on the whole panel."""
    people = dict(_parts(TO_FORECAST))["all"]
    columns = {}
    for inputs in measures.index.unique("inputs"):
        ratios = _log_ratios(measures["RMSE"].xs(inputs, level="inputs"))
        columns[inputs] = pd.Series({control: _in_percent(ratios[control], people) for control in ratios})
    return pd.concat(columns, axis=1).fillna("").reset_index(names="control").to_dict("records")


def forecast_cohorts(measures: pd.DataFrame) -> Rows:
    """A row for each cohort and set of inputs: our RMSE at each horizon, and the gain over its best control."""
    rows: Rows = []
    for (cohort, inputs), part in measures.groupby(["cohort", "inputs"], sort=False):
        best = _log_ratios(part["RMSE"]).iloc[0].idxmin()
        row = {"cohort": _marked(cohort, TO_FORECAST), "inputs": inputs, "best control": best}
        for horizon, rmse in part["RMSE"].droplevel(["cohort", "inputs"]).unstack().iterrows():
            row[horizon] = f"{rmse['Forecaster']:.2f} ({100 * (1 - rmse['Forecaster'] / rmse[best]):+.1f}%)"
        row["covered"] = f"{100 * part['covered'].xs('Forecaster', level='method').mean():.1f}"
        rows.append(row)
    return rows


def stage_summary(folds: pd.DataFrame) -> Rows:
    """A row for each part of the panel. Gains are in points of balanced accuracy, and in percent of the Brier score."""
    accuracy, brier = (folds.pivot_table(name, "cohort", "method") for name in ("balanced accuracy", "Brier"))
    points = -100 * accuracy.drop(columns="Stager").sub(accuracy["Stager"], axis=0).dropna(axis=1)
    ratios = np.log(brier.drop(columns="Stager").div(brier["Stager"], axis=0)).dropna(axis=1)

    def in_points(gains: pd.Series, people: pd.Series) -> str:
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*cohort_interval(gains.groupby(people).mean()))

    rows: Rows = []
    for part, people in _parts(TO_STAGE):
        closest = points.groupby(people).mean().mean().idxmin()
        row = {"cohorts": part, "accuracy: closest control": f"{in_points(points[closest], people)}, {closest}"}
        row["each cohort's best"] = in_points(points.min(axis=1), people)
        row["Brier: closest control"] = _closest(ratios, people)
        rows.append(row)
    return rows


def stage_cohorts(folds: pd.DataFrame) -> Rows:
    """A row for each cohort: the Stager beside the control with the best balanced accuracy."""
    rows: Rows = []
    for cohort, part in folds.groupby("cohort", sort=False):
        means = part.groupby("method")[["balanced accuracy", "Brier"]].mean()
        best = means["balanced accuracy"].drop("Stager").idxmax()
        accuracy, brier = means.loc[["Stager", best]].to_numpy().T
        row = {"cohort": _marked(cohort, TO_STAGE), "best control": best}
        row["accuracy: Stager, control"] = "{:.1f}, {:.1f}".format(*100 * accuracy)
        row["Brier: Stager, control"] = "{:.3f}, {:.3f}".format(*brier)
        rows.append(row)
    return rows


def _parts(entries: Mapping[str, Entry]) -> Iterator[tuple[str, pd.Series]]:
    """The name of each part of the panel, and for each of its cohorts, their group of people."""
    people = pd.Series({name: entry.people for name, entry in entries.items()})
    set_aside = np.array([entry.set_aside for entry in entries.values()])
    yield from {"used in design": people[~set_aside], "set aside": people[set_aside], "all": people}.items()


def _marked(cohort: str, entries: Mapping[str, Entry]) -> str:
    return f"{cohort} (set aside)" if entries[cohort].set_aside else cohort


def _log_ratios(losses: pd.Series) -> pd.DataFrame:
    """(cohorts, controls): the logarithm of each control's loss over the Forecaster's, averaged over the horizons."""
    logs = np.log(losses).groupby(["cohort", "method"], sort=False).mean().unstack(sort=False)
    return logs.drop(columns="Forecaster").sub(logs["Forecaster"], axis=0)


def _closest(log_ratios: pd.DataFrame, people: pd.Series) -> str:
    """The gain over the one control that comes closest on these cohorts, and its name."""
    control = log_ratios.groupby(people).mean().mean().idxmin()
    return f"{_in_percent(log_ratios[control], people)}, {control}"


def _in_percent(log_ratios: pd.Series, people: pd.Series) -> str:
    """The geometric mean's gain, with Student's 95% interval across the groups of people."""
    interval = cohort_interval(log_ratios.groupby(people).mean())
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*map(_percent, interval))


def _percent(log_ratio: float) -> float:
    return -100 * np.expm1(-log_ratio)
