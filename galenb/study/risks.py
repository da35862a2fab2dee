"""Who in a user's cohort will convert: each subject's risk, and how well such risks held."""

from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.experiments import survival
from galenb.experiments.intervals import bootstrap_interval, wilson
from galenb.intake.stages import places
from galenb.privacy import FEWEST_SUBJECTS
from galenb.trajectory import onset
from galenb.trajectory.progression import Progression

ROUND_HORIZONS = (0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)  # in years
KNOWN_SHARE = 0.5  # of the outcomes, at a default horizon. Each then stands for two subjects at most, on average.
N_DRAWS = 400  # of the bootstrap. They put a limit within about 4% of its interval's width.
MOST_GROUPS = 5  # of risk, in the calibration table
SUBJECTS_PER_GROUP = 20  # whose outcome is known: with fewer, a group's interval would span most risks


def default_horizon(cohort: Cohort, to: Any = None) -> float:
    """The longest round number of years for which half of the subjects at risk are followed, or have an outcome.

    Parameters
    ----------
    cohort : Cohort
        The subjects' whole histories.
    to : label or None, default=None
        As for `Progression`.

    Returns
    -------
    horizon : float
        In years.

    Raises
    ------
    NotApplicable
        If the cohort has no ordered stages, or is not followed for even three months.

    Examples
    --------
    >>> import galenb
    >>> from galenb.study.risks import default_horizon
    >>> default_horizon(galenb.load("oasis2"))
    3.0
    """
    for horizon in reversed(ROUND_HORIZONS):
        fates = survival.outcomes(cohort, to, horizon)["fate"]
        stayed, censored = (fates == "stayed").sum(), (fates == "censored").sum()
        known = (fates != "").sum() - censored
        if stayed >= FEWEST_SUBJECTS and known >= KNOWN_SHARE * (known + censored):
            return horizon
    raise NotApplicable("Too few of the subjects who could progress have a later diagnosis, so no risk can be checked.")


def risks(model: Progression, cohort: Cohort, horizon: float) -> pd.DataFrame:
    """The risks of the subjects who can progress. These are participants' rows, so keep them private.

    Parameters
    ----------
    model : Progression
        A fitted model.
    cohort : Cohort
        The subjects' whole histories.
    horizon : float
        The years within which progression counts.

    Returns
    -------
    table : DataFrame of shape (n_rows, 5)
        A "subject" has up to two rows. That "from" "baseline" reads the first visit alone, so that `judged` can check
        it, and needs a diagnosis there. That from the "last visit" reads the whole history, and is left out for the
        dead. "years" is the time of that visit, and "risk" is that of progressing within "horizon" years of it.

    Examples
    --------
    >>> import galenb
    >>> from galenb.study.risks import risks
    >>> cohort = galenb.load("oasis2")
    >>> model = galenb.Progression().fit(cohort[:120])
    >>> list(risks(model, cohort[120:], horizon=2.0))
    ['subject', 'from', 'years', 'horizon', 'risk']
    """
    onset.require_horizon(horizon)
    diagnosed = ~np.isnan(places(require_cohort(cohort).diagnosis[cohort.first], model.stages_))
    alive = np.isnan(cohort.death[cohort.last])
    starts = {"baseline": (cohort.until(cohort.first), diagnosed), "last visit": (cohort, alive)}
    tables = []
    for start, (history, wanted) in starts.items():
        table = pd.DataFrame({"subject": history.subjects, "from": start, "years": history.time[history.last]})
        table["horizon"] = float(horizon)
        table["risk"] = model.predict_risk(history, horizon)
        tables.append(table[wanted & model.at_risk(history)])
    return pd.concat(tables, ignore_index=True)


def judged(table: pd.DataFrame, cohort: Cohort, to: Any, horizon: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Check risks against what befell the subjects, allowing for censoring, unseen onsets and deaths.

    Parameters
    ----------
    table : DataFrame
        Rows of `risks`, for any of the cohort's subjects, from models that did not learn from them. Only those from
        baseline are read.
    cohort : Cohort
        The subjects' whole histories.
    to, horizon
        Those for which the risks were made.

    Returns
    -------
    measures : DataFrame
        Each "measure" with its "value" and 95% limits, "low" and "high". Its `attrs` count the "subjects", and the
        "events", "deaths" and "censored" within the horizon.
    calibration : DataFrame
        For each "group", from the lowest risks up: its "subjects", their mean "predicted" risk, and the "observed"
        risk with its 95% limits, "low" and "high".

    Raises
    ------
    NotApplicable
        If fewer than 10 subjects progressed within the horizon, or fewer than 5 were seen not to.

    Examples
    --------
    >>> import galenb
    >>> from galenb.study.risks import judged, risks
    >>> cohort = galenb.load("simulated", n_subjects=300, n_snps=4)
    >>> model = galenb.Progression().fit(cohort[:150])
    >>> measures, groups = judged(risks(model, cohort[150:], 3.0), cohort, None, 3.0)
    >>> bool(measures.loc["AUC", "low"] > 0.5)
    True
    """
    onset.require_horizon(horizon)
    risk = _baseline_risks(table, cohort, horizon)
    given = ~np.isnan(risk)
    if not given.any():
        raise NotApplicable("No subject was at risk at baseline, so 0 progressed, and no risk can be checked.")
    rows = survival.outcomes(cohort[given], to, horizon, risk[given]).assign(risk=risk[given])
    survival.require_enough(rows, horizon)
    rows = rows[rows["at risk"]]

    measures = _with_intervals(rows)
    measures.attrs["subjects"] = len(rows)
    for name, fate in {"events": "progressed", "deaths": "died", "censored": "censored"}.items():
        measures.attrs[name] = int((rows["fate"] == fate).sum())
    return measures, _calibration(rows)


def _baseline_risks(table: pd.DataFrame, cohort: Cohort, horizon: float) -> np.ndarray:
    """Each of the cohort's subjects' risk from baseline, or NaN where the table has none."""
    rows = table[table["from"] == "baseline"]
    if not np.allclose(rows["horizon"], horizon):
        raise ValueError(f"The risks were made for another horizon than {horizon:g} years.")
    if not rows["risk"].between(0, 1).all():
        raise ValueError("Every risk must be a number from 0 to 1.")
    if rows["subject"].duplicated().any():
        raise ValueError("A subject has two risks from baseline. Judge one model's at a time.")
    if not rows["subject"].isin(cohort.subjects).all():
        raise ValueError("Some risks belong to subjects who are not in this cohort.")
    return rows.set_index("subject")["risk"].reindex(cohort.subjects).to_numpy(float)


def _with_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """The measures, with limits from Rubin's Bayesian bootstrap.

    It gives the subjects random weights in place of drawing them, so that no draw is left without events.
    """
    risk, event, weight = rows[["risk", "event", "weight"]].to_numpy().T
    rng = np.random.default_rng(0)
    draws = [_measures(risk, event, weight, np.ones(len(rows)))]
    draws += [_measures(risk, event, weight, rng.exponential(size=len(rows))) for _ in range(N_DRAWS)]
    intervals = {name: bootstrap_interval(values) for name, values in pd.DataFrame(draws).items()}
    return pd.DataFrame(list(intervals.values()), index=pd.Index(list(intervals), name="measure"))


def _measures(risk: np.ndarray, event: np.ndarray, weight: np.ndarray, drawn: np.ndarray) -> dict[str, float]:
    """The measures in one draw of the bootstrap, in which each subject counts `drawn` times."""
    weight = weight * drawn
    observed = np.average(event, weights=weight)
    return {
        "AUC": survival.auc(risk, event, weight),
        "Brier score": survival.brier(risk, event, weight),
        "Brier score of one risk for all": observed * (1 - observed),
        "mean predicted risk": np.average(risk, weights=drawn),
        "observed risk": observed,
    }


def _calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """Predicted and observed risk, in groups that each hold about as many subjects whose outcome is known."""
    known = rows.loc[rows["weight"] > 0, "risk"].to_numpy()
    for n_groups in range(np.clip(len(known) // SUBJECTS_PER_GROUP, 1, MOST_GROUPS), 0, -1):
        edges = np.quantile(known, np.arange(1, n_groups) / n_groups)
        if np.bincount(np.searchsorted(edges, known), minlength=n_groups).min() >= FEWEST_SUBJECTS:
            break  # only tied risks can leave a group smaller than that

    groups = []
    for _, group in rows.groupby(np.searchsorted(edges, rows["risk"])):
        weight = group["weight"]
        observed = survival.observed_risk(group)
        n = weight.sum() ** 2 / (weight**2).sum()  # the number of equal weights that would be as informative
        groups.append((len(group), group["risk"].mean(), observed, *wilson(observed, n)))
    index = pd.RangeIndex(1, len(groups) + 1, name="group")
    return pd.DataFrame(groups, index=index, columns=["subjects", "predicted", "observed", "low", "high"])
