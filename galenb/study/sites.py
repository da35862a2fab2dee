"""Whether models hold at a site that they never saw."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from galenb.clinical import main_score
from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments.folds import deal
from galenb.privacy import FEWEST_SUBJECTS
from galenb.study.models import FEWEST_TO_FIT
from galenb.study.results import Tables
from galenb.study.risks import judged
from galenb.study.validation import checked_forecasts, forecast_errors, stage_measures

MOST_FITS = 6  # with more sites than this, several are left out at a time, so that the work does not grow with them


def site_folds(cohort: Cohort) -> np.ndarray:
    """(folds, subjects): who is tested in each fit. No site is on both sides; subjects with no site always train."""
    sizes = pd.Series(cohort.sites).value_counts()
    if len(sizes) < 2:
        raise NotApplicable("Leaving a site out needs two sites or more, which a study file names with `site`.")
    groups = deal(np.arange(len(sizes)), min(len(sizes), MOST_FITS))
    tests = np.array([pd.Series(cohort.sites).isin(sizes.index[group]) for group in groups])
    tests = tests[sizes.sum() - tests.sum(axis=1) >= FEWEST_TO_FIT]
    if not len(tests):
        raise NotApplicable(f"With any site left out, fewer than {FEWEST_TO_FIT} subjects remain to learn from.")
    return tests


def overall(cohort: Cohort, ways: dict[str, Tables], to: Any, risk_horizon: float | None) -> pd.DataFrame:
    """The main measures under each of the `ways` of holding subjects out, which names tables of predictions.

    All ways are judged on the same subjects: those whom every one of them has. A measure that cannot be had is absent.
    """
    rows = []
    for way, tables in ways.items():
        shared = {name: _in_every_way(name, table, ways) for name, table in tables.items()}
        with suppress(NotApplicable):
            errors = forecast_errors(shared)
            score = main_score(errors.index)
            rows.append((f"RMSE of {score}", way, *errors.loc[score, ["RMSE", "low", "high"]]))
        with suppress(NotApplicable):
            rows.append(("balanced accuracy", way, *stage_measures(shared).loc["balanced accuracy"]))
        if "risks" in shared and risk_horizon:
            with suppress(NotApplicable):
                measures, _ = judged(shared["risks"], cohort, to, risk_horizon)
                rows.append(("AUC of the risk", way, *measures.loc["AUC"]))
    table = pd.DataFrame(rows, columns=["measure", "tested", "value", "low", "high"])
    return table.sort_values("measure", kind="stable").set_index(["measure", "tested"])


def _in_every_way(name: str, table: pd.DataFrame, ways: dict[str, Tables]) -> pd.DataFrame:
    """The rows of the table `name` that every way has, by subject and, for forecasts, by score."""
    keys = table.columns.intersection(["subject", "score"]).tolist()
    for tables in ways.values():
        table = table.merge(tables.get(name, table[:0])[keys].drop_duplicates())
    return table


def by_site(cohort: Cohort, ways: dict[str, Tables], score: str | None) -> pd.DataFrame:
    """Each site's errors under each of the `ways`, as for `overall`.

    The forecast is that of `score`. A figure of fewer than five subjects is left out.
    """
    site_of = pd.Series(cohort.sites, cohort.subjects).dropna().astype(str)
    columns = {}
    for way, tables in ways.items():
        forecasts = checked_forecasts(tables)
        if (forecasts["score"] == score).any():
            own = forecasts[forecasts["score"] == score].set_index("subject")
            misses = own["predicted"] - own["observed"]
            columns[f"RMSE of {score}", way] = _site_means(misses**2, site_of) ** 0.5
            columns[f"bias of {score}", way] = _site_means(misses, site_of)
        if "stages" in tables:
            own = tables["stages"].dropna(subset="observed").set_index("subject")
            columns["staged rightly", way] = _site_means(own["predicted"] == own["observed"], site_of)
    if all(column.empty for column in columns.values()):
        raise NotApplicable("No prediction can be checked at any site.")
    return pd.DataFrame(columns).sort_index(axis=1, level=0, sort_remaining=False).rename_axis("site")


def _site_means(values: pd.Series, site_of: pd.Series) -> pd.Series:
    by_site = values.astype(float).groupby(site_of)
    return by_site.mean()[by_site.count() >= FEWEST_SUBJECTS]
