"""Time Forecaster.fit at 500 subjects × 150 features × 5 visits, and at ten times the subjects. Data are simulated."""

import timeit

import numpy as np
import pandas as pd

import galenb

FEATURES, VISITS = 150, 5


def measure() -> list[dict]:
    """A row for each size: what, ours_s, peer_s (None: there is no peer) and note. Times are the best of two."""
    small, large = _seconds(500), _seconds(5000)
    rows = [(500, small, ""), (5000, large, f"{large / small:.1f} times as long as for 500")]
    return [
        {"what": f"Forecaster.fit, {n:,} × {FEATURES} × {VISITS} visits", "ours_s": s, "peer_s": None, "note": note}
        for n, s, note in rows
    ]


def _seconds(n: int) -> float:
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(n), VISITS)
    years = rng.uniform(0.5, 1.5, (n, VISITS)).cumsum(axis=1).ravel()
    course = rng.normal(size=n)[owner] + rng.normal(0.2, 0.1, n)[owner] * years
    markers = np.outer(course, rng.normal(0, 0.3, FEATURES)) + rng.normal(size=(n, FEATURES))[owner]
    table = pd.DataFrame(markers + rng.normal(0, 0.3, markers.shape)).add_prefix("x")
    modalities = {"A": list(table)[:90], "B": list(table)[90:]}
    score = (25 - 2 * course + rng.normal(size=len(owner))).round().clip(0, 30)
    cohort = galenb.Cohort.from_frame(
        table.assign(id=owner, t=years, MMSE=score), subject="id", time="t", modalities=modalities, scores=["MMSE"]
    )
    return min(timeit.repeat(lambda: galenb.Forecaster("MMSE").fit(cohort), number=1, repeat=2))


if __name__ == "__main__":
    print(*measure(), sep="\n")
