"""Time Forecaster.fit on simulated data: at its usual size, and at ten times the subjects, features or visits."""

import numpy as np
import pandas as pd

import galenb
from benchmarks.timing import Row, best

USUAL = (500, 150, 5)  # subjects, features and visits
LARGER = ((5000, 150, 5), (500, 1500, 5), (500, 150, 50), (300, 150, 100))


def measure() -> list[Row]:
    rows: list[Row] = []
    for size in (USUAL, *LARGER):
        seconds = _seconds(simulated(*size))
        note = f"{seconds / rows[0].ours:.1f} times as long" if rows else ""
        rows.append(Row("Forecaster.fit, {:,} × {:,} × {} visits".format(*size), seconds, None, note))
    return rows


def simulated(n: int, n_features: int, n_visits: int) -> galenb.Cohort:
    """Subjects who decline along one course, followed for about five years."""
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(n), n_visits)
    years = rng.uniform(0.5, 1.5, (n, n_visits)).cumsum(axis=1).ravel() * USUAL[2] / n_visits
    course = rng.normal(size=n)[owner] + rng.normal(0.2, 0.1, n)[owner] * years
    markers = np.outer(course, rng.normal(0, 0.3, n_features)) + rng.normal(size=(n, n_features))[owner]
    table = pd.DataFrame(markers + rng.normal(0, 0.3, markers.shape)).add_prefix("x")
    modalities = {"A": list(table)[:90], "B": list(table)[90:]}
    score = (25 - 2 * course + rng.normal(size=len(owner))).round().clip(0, 30)
    return galenb.Cohort.from_frame(
        table.assign(id=owner, t=years, MMSE=score), subject="id", time="t", modalities=modalities, scores=["MMSE"]
    )


def _seconds(cohort: galenb.Cohort) -> float:
    return best(lambda: galenb.Forecaster("MMSE").fit(cohort), 2)
