"""What progression is, and when each subject's came. Everything that fits or judges a risk starts from here.

A subject has progressed at the first later visit whose diagnosis is the goal, or a stage beyond it. The onset itself
is never seen. It lies between that visit and the diagnosed visit before it.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.errors import NotApplicable, nearest
from galenb.intake.stages import places

FEWEST_EVENTS = 10  # the customary least for estimating even one effect on a hazard
LONG_WAIT = 0.9  # the quantile of the waits between diagnoses by which a subject's next visit was due


class Spells(NamedTuple):
    """What followed each of some visits. A spell starts at such a visit, and every time is in years from it."""

    well: np.ndarray  # the last diagnosis short of the goal, before any that reached it
    found: np.ndarray  # the first diagnosis that reached the goal, or infinity
    died: np.ndarray  # a death that ended the follow-up before the goal was seen, or infinity


def goals(place: np.ndarray, stages: Sequence[Any], to: Any) -> np.ndarray:
    """For each `place` among the stages, the place that counts as progression from it."""
    if len(stages) < 2:
        raise NotApplicable("Progression needs diagnoses in two stages or more, and their order (`stages`).")
    if to is None:
        return place + 1
    goal = places([to], stages)[0] if pd.api.types.is_scalar(to) else np.nan
    if np.isnan(goal):
        raise ValueError(f"to must be None or one of the stages {list(stages)}, not {to!r}.{nearest(to, stages)}")
    if goal == 0:
        raise ValueError(f"{to!r} is the healthiest stage, so no one can progress to it.")
    return np.full(len(place), goal)


def can_progress(place: np.ndarray, stages: Sequence[Any], to: Any) -> np.ndarray:
    """Whether each `place` among the stages is known, and has a goal ahead of it."""
    goal = goals(place, stages, to)
    return (place < goal) & (goal < len(stages))


def at_risk(cohort: Cohort, to: Any) -> np.ndarray:
    """For each visit, whether it has a diagnosis from which the subject can progress."""
    stages = cohort.about.stages
    return can_progress(places(cohort.diagnosis, stages), stages, to)


def spells(cohort: Cohort, to: Any, origin: np.ndarray) -> Spells:
    """Follow the subjects on from the visits `origin`, all of which are `at_risk`."""
    place = places(cohort.diagnosis, cohort.about.stages)
    goal = goals(place[origin], cohort.about.stages, to)
    diagnosed = ~np.isnan(place)
    times = pd.Series(cohort.time)

    # At each visit: when the subject's previous diagnosis was, and when their last one will be.
    diagnoses = times.where(diagnosed).groupby(cohort.owner)
    previous = diagnoses.ffill().groupby(cohort.owner).shift()
    well = diagnoses.transform("max").to_numpy()[origin]

    found = np.full(len(origin), np.inf)
    for stage in np.unique(goal):
        reached = pd.DataFrame({"found": times, "well": previous})
        reached.loc[~(place >= stage)] = np.nan
        upcoming = reached.groupby(cohort.owner).bfill().iloc[origin]  # the next visit that reaches this stage
        progressed = (goal == stage) & upcoming["found"].notna().to_numpy()
        found[progressed] = upcoming["found"][progressed]
        well[progressed] = upcoming["well"][progressed]

    # Someone who died long after their last diagnosis had left the study first. What befell them between is unknown,
    # so they are censored like anyone else who left.
    waits = (times - previous)[diagnosed].dropna()
    due = well + waits.quantile(LONG_WAIT)
    death = cohort.death[origin]
    died = np.where(np.isinf(found) & (death <= due), death, np.inf)

    start = cohort.time[origin]
    return Spells(well - start, found - start, died - start)


def require_horizon(horizon: Any) -> None:
    """A horizon over which risks are judged must be one positive number."""
    if not isinstance(horizon, Real) or not 0 < float(horizon) < np.inf:
        raise ValueError(f"horizon must be a positive number of years, not {horizon!r}.")
