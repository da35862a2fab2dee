"""Judging risks against a follow-up in which some subjects leave, some die, and no onset is seen exactly.

Leaving out those who left would flatter or wrong a model, since an early event is easier to see than a long life
without one. So each subject who leaves hands their weight on to those like them who are still followed. That is
inverse probability of censoring weighting (Graf et al. 1999).
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import roc_auc_score

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.history import common_levels, covariates, moments
from galenb.intake.stages import places
from galenb.privacy import FEWEST_SUBJECTS
from galenb.trajectory import hazard, onset
from galenb.trajectory.inputs import FARTHEST

MOST_STRATA = 5  # of the chance of leaving. Five remove about nine tenths of the bias (Cochran 1968).
SMALLEST_STRATUM = 50  # subjects: our choice, so that a stratum's weights are not mostly noise
LEAVING_PENALTY = 10.0  # a ridge on the rate of leaving: a priori, one deviation of an input changes it by a third


def outcomes(cohort: Cohort, to: Any, horizon: float, risk: np.ndarray | None = None) -> pd.DataFrame:
    """What befell each subject within `horizon` years of baseline, as far as it is known.

    Parameters
    ----------
    cohort : Cohort
        The subjects' whole histories.
    to : stage or None
        As for `Progression`.
    horizon : float
        Years from baseline.
    risk : ndarray of shape (n_subjects,), optional
        Risks from baseline. The weights allow for leaving that depends on the baseline's covariates, scores and stage,
        and on these. Leave them out to judge several models by the same weights.

    Returns
    -------
    DataFrame
        Row i belongs to `cohort.subjects[i]`.

        - "at risk": whether the baseline has a diagnosis from which the subject can progress.
        - "event": 1 for an onset within the horizon, and 0 for none. It is the chance of one, where the onset's
          interval spans the horizon, or where the subject died and may have progressed unseen.
        - "weight": the subjects for whom this one stands. It is 0 for one who was censored or is not at risk.
        - "fate": "progressed" (more likely than not within the horizon), "died", "censored" or "stayed", or "" if
          not at risk.
    """
    onset.require_horizon(horizon)
    at_risk = onset.at_risk(require_cohort(cohort), to)[cohort.first]
    table = pd.DataFrame({"at risk": at_risk, "event": 0.0, "weight": 0.0, "fate": ""})
    if not at_risk.any():
        return table
    spells = onset.spells(cohort, to, cohort.first[at_risk])
    share = _share_within(spells, horizon)
    end = np.minimum(spells.found, spells.died)
    censored = np.isinf(end) & (spells.well < horizon)
    fates = {"censored": censored, "died": spells.died <= horizon, "progressed": (share >= 0.5) & (end < spells.died)}
    fate = np.select(list(fates.values()), list(fates), "stayed")

    # Each subject is split in two. One part has the event, halfway through the time in which it could have come.
    # The rest is followed until it leaves, dies or reaches the horizon.
    end = np.where(censored, spells.well, np.minimum(end, horizon))
    times = np.column_stack([(np.minimum(spells.well, end) + end) / 2, end])
    parts = np.column_stack([share, 1 - share])

    traits = _traits(cohort, risk)[at_risk]
    stratum = _strata(traits, censored, end, stayed=fate == "stayed")
    for number in np.unique(stratum):
        members = stratum == number
        parts[members] = _handed_on(parts[members], times[members], censored[members])

    weight = parts.sum(axis=1)
    table.loc[at_risk, "event"] = np.divide(parts[:, 0], weight, out=np.zeros(len(weight)), where=weight > 0)
    table.loc[at_risk, "weight"] = weight
    table.loc[at_risk, "fate"] = fate
    return table


def require_enough(table: pd.DataFrame, horizon: float, fewest: int = onset.FEWEST_EVENTS) -> None:
    """Risks can be judged only on `outcomes` in which enough subjects progressed, and enough were seen not to."""
    progressed, stayed = (table["fate"] == "progressed").sum(), (table["fate"] == "stayed").sum()
    if progressed < fewest or stayed < FEWEST_SUBJECTS:
        raise NotApplicable(
            f"Of the {table['at risk'].sum()} subjects at risk at baseline, {progressed} progressed within {horizon:g} "
            f"years, and {stayed} were followed that long and did not. Judging risks needs at least {fewest} who did "
            f"and {FEWEST_SUBJECTS} who did not."
        )


def observed_risk(table: pd.DataFrame) -> float:
    """The share of the subjects in some `outcomes` who progressed, allowing for those who left."""
    return float(np.average(table["event"], weights=table["weight"]))


def squared_errors(risk: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Each risk's squared error. An event that is only a chance counts both ways, by that chance."""
    return event * (1 - risk) ** 2 + (1 - event) * risk**2


def brier(risk: np.ndarray, event: np.ndarray, weight: np.ndarray) -> float:
    """The weighted mean of the risks' squared errors."""
    return float(np.average(squared_errors(risk, event), weights=weight))


def auc(risk: np.ndarray, event: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a subject who progressed had a higher risk than one who did not, be they alive or dead."""
    truth = np.repeat([1, 0], len(risk))
    both_ways = np.concatenate([weight * event, weight * (1 - event)])
    return float(roc_auc_score(truth, np.tile(risk, 2), sample_weight=both_ways))


def _share_within(spells: onset.Spells, horizon: float) -> np.ndarray:
    """Each subject's chance of having had an onset by the horizon, given what was seen of them."""
    progressed, died = np.isfinite(spells.found), np.isfinite(spells.died)
    unseen = (np.minimum(spells.died, horizon) - spells.well).clip(0)  # years after the last diagnosis that was well
    share = np.zeros(len(unseen))

    # An onset is as likely at one time in its interval as at another.
    share[progressed] = (unseen / (spells.found - spells.well))[progressed].clip(max=1)

    # Between their last diagnosis and their death, the dead are taken to have progressed at everyone's mean rate.
    if progressed.any():
        rate = progressed.sum() / hazard.exposures(spells.well, spells.found).sum()
        share[died] = -np.expm1(-rate * unseen[died])
    return share


def _traits(cohort: Cohort, risk: np.ndarray | None) -> np.ndarray:
    """(subjects, traits): what is known at baseline that may tell who will leave."""
    stage = places(cohort.diagnosis, cohort.about.stages)
    traits = np.column_stack([covariates(cohort, common_levels(cohort)), cohort.scores, stage])[cohort.first]
    return traits if risk is None else np.column_stack([traits, risk])


def _strata(traits: np.ndarray, censored: np.ndarray, years: np.ndarray, stayed: np.ndarray) -> np.ndarray:
    """Sort the subjects into groups of equal size, by how apt those with their traits are to leave.

    The groups are as many as leave some subjects in each who `stayed` to the horizon, to take the others' weight.
    """
    n = len(traits)
    most = min(MOST_STRATA, n // SMALLEST_STRATUM)
    if most > 1 and censored.any() and stayed.any():
        mean, scale = moments(traits)
        Z = np.nan_to_num((traits - mean) / scale).clip(-FARTHEST, FARTHEST)
        exposure = years + years.mean() / 2  # someone who left did so a while after they were last seen
        model = PoissonRegressor(alpha=LEAVING_PENALTY / exposure.sum(), solver="newton-cholesky")
        rate = model.fit(Z, censored / exposure, sample_weight=exposure).predict(Z)
        for n_strata in range(most, 1, -1):
            edges = np.quantile(rate, np.arange(1, n_strata) / n_strata)
            stratum = np.searchsorted(edges, rate)
            if pd.Series(stayed).groupby(stratum).sum().min() >= FEWEST_SUBJECTS:
                return stratum
    return np.zeros(n, int)


def _handed_on(parts: np.ndarray, times: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """Divide each part by the Kaplan-Meier chance of not having left before its time. Those who left get nothing."""
    leaving_times, n_leaving = np.unique(times[censored, 1], return_counts=True)
    kept = parts * ~censored[:, None]

    # Those who could have left at a time are those who did, and every part that is followed beyond it.
    order = np.argsort(times, axis=None)
    ended = np.append(0, np.cumsum(parts.ravel()[order]))
    beyond = ended[-1] - ended[np.searchsorted(times.ravel()[order], leaving_times, side="right")]
    remaining = np.append(1, np.cumprod(beyond / (beyond + n_leaving)))
    chance = remaining[np.searchsorted(leaving_times, times)]
    return np.divide(kept, chance, out=np.zeros_like(kept), where=kept > 0)
