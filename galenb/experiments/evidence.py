"""Pooling the forecast and staging benchmarks over cohorts, and holding them against the project's targets."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments.forecast_methods import METHODS
from galenb.experiments.forecasting import bootstrap, hits, interval, resampled
from galenb.experiments.protocols import FAILED, HELD, UNCLEAR, verdict

Tables = Mapping[str, pd.DataFrame]  # one benchmark's results, by cohort
OURS = ("Trajectory", "Forecaster", "Stager")
BEST, POOLED = "best control", "all"
COLUMNS = ["inputs", "rival", "cohort", "method", "gain", "low", "high"]


def gather(cohorts: Iterable[Cohort], experiment: Callable[[Cohort], pd.DataFrame]) -> tuple[dict, list[str]]:
    """An experiment's result on each cohort that allows it, and a sentence about each that does not."""
    tables, skipped = {}, []
    for cohort in cohorts:
        try:
            tables[cohort.about.label] = experiment(cohort)
        except NotApplicable as reason:
            skipped.append(f"{cohort.about.label}: {reason}")
    return tables, skipped


def main_score(cohort: Cohort) -> str:
    """MMSE, or else the cohort's first score."""
    if not len(cohort.scores.columns):
        raise NotApplicable("The cohort has no score to forecast.")
    return "MMSE" if "MMSE" in cohort.scores else cohort.scores.columns[0]


def forecast_gains(tables: Tables, of: str = "Forecaster") -> pd.DataFrame:
    """How far one method's RMSE is below each rival's, in percent: per cohort, and by the geometric mean.

    The best control is the built-in method, other than ours, with the lowest RMSE. Picking it afterwards favours it.
    """
    rows = []
    for given in dict.fromkeys(given for table in tables.values() for given in table.inputs.unique()):
        rmse = {name: resampled(table[table.inputs == given]) for name, table in tables.items()}
        rivals = [name for name in METHODS if name not in OURS and all(name in draws for draws in rmse.values())]
        for rival in [*rivals, BEST]:
            ratios = {}
            for name, draws in rmse.items():
                method = draws.loc[0, rivals].idxmin() if rival == BEST else rival
                ratios[name, method] = np.log((draws[of] + 1e-12) / (draws[method] + 1e-12))
            ratios[POOLED, ""] = np.mean(list(ratios.values()), axis=0)
            rows += [(given, rival, *key, *interval(-100 * np.expm1(ratio))) for key, ratio in ratios.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def staging_gains(tables: Tables) -> pd.DataFrame:
    """How far the Stager's balanced accuracy is above each rival's, in points: per cohort, and on average.

    The average's limits are the average limits, which allows for cohorts that share their subjects.
    """
    gaps = {
        name: -100 * table[table.measure == "balanced accuracy"].set_index("method")[["gap", "gap_high", "gap_low"]]
        for name, table in tables.items()
    }
    rivals = [name for name in next(iter(gaps.values()), pd.DataFrame()).index if name not in OURS]
    rows = []
    for rival in [name for name in rivals if all(name in gap.index for gap in gaps.values())] + [BEST] * bool(rivals):
        each = []
        for name, gap in gaps.items():
            method = gap.gap.drop("Stager").idxmin() if rival == BEST else rival
            each.append(gap.loc[method])
            rows.append(("staging", rival, name, method, *each[-1]))
        rows.append(("staging", rival, POOLED, "", *np.mean(each, axis=0)))
    return pd.DataFrame(rows, columns=COLUMNS)


def targets(gains: pd.DataFrame, forecasts: Tables) -> pd.DataFrame:
    """Each target's measured figure with its 95% interval, whether that figure meets it, and the interval's verdict."""
    rows = []

    def judge(given: str, target: str, figures: Iterable[float], least: float, most: float = np.inf) -> None:
        value, low, high = figures
        held = HELD if least <= low and high <= most else FAILED if high < least or low > most else UNCLEAR
        rows.append((given, target, value, low, high, "met" if least <= value <= most else "missed", held))

    for given, part in gains.groupby("inputs", sort=False):
        part = part.set_index(["rival", "cohort"]).sort_index()[["gain", "low", "high"]]
        pooled, worst = part.xs(POOLED, level="cohort"), part.loc[BEST].drop(POOLED).min()
        if given == "staging":
            judge(given, "accuracy 5 points above DIML", pooled.loc["DIML"], least=5)
            judge(given, "nowhere 1 point below the best control", worst, least=-1)
            continue
        for target, figures, least in [
            ("RMSE 25% below tuned GALE", pooled.loc["GALE"], 25),
            ("RMSE 10% below the best control", pooled.loc[BEST], 10),
            ("nowhere 2% above the best control", worst, -2),
        ]:
            judge(given, target, figures, least=least)
        covered = [hits(table[table.inputs == given]).sort_values("row").covered for table in forecasts.values()]
        share = np.average([bootstrap(one.to_numpy()) for one in covered], axis=0, weights=list(map(len, covered)))
        judge(given, "90% intervals cover 86% to 94%", interval(100 * share), least=86, most=94)
    return pd.DataFrame(rows, columns=["inputs", "target", "measured", "low", "high", "result", "verdict"])


def claims(gains: pd.DataFrame, forecasts: Tables, where: str) -> pd.DataFrame:
    """Who is ahead of whom, and then `targets`, in the form that a report's verdicts take."""

    def figures(value: float, low: float, high: float) -> str:
        return f"{value:.1f} ({low:.1f} to {high:.1f})"

    rows = []
    contests = [("GALE", forecast_gains(forecasts, of="GALE"), ["PCA"]), ("", gains, ["GALE", "DIML", BEST])]
    for method, table, rivals in contests:
        for row in table[(table.cohort == POOLED) & table.rival.isin(rivals)].itertuples():
            rival = f"the {BEST}" if row.rival == BEST else row.rival
            claim, unit = f"{method or 'Forecaster'} beats {rival}, from {row.inputs}", "Percent less RMSE"
            if row.inputs == "staging":
                claim, unit = f"Stager beats {rival}", "Points of balanced accuracy gained"
            rows.append((claim, verdict(row.low, row.high), f"{unit}: {figures(row.gain, row.low, row.high)}"))
    for row in targets(gains, forecasts).itertuples():
        who = "Stager" if row.inputs == "staging" else f"Forecaster from {row.inputs}"
        evidence = f"{row.result}: {figures(row.measured, row.low, row.high)}"
        rows.append((f"Our target for {who}: {row.target}", row.verdict, evidence))
    return pd.DataFrame(rows, columns=["claim", "verdict", "evidence"]).assign(cohort=where)
