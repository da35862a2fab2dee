"""Each knob of a simulated world does what it says, and the figures that place a cohort can tell the worlds apart."""

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.datasets.worlds import staging_world, visits_world
from galenb.study import likeness


@pytest.mark.parametrize(
    ("knobs", "foreseen", "drift"),
    [({"nuisance": 2}, (85, 100), (0, 2)), ({"noise": 2}, (-2, 2), (0, 2)), ({"decline": 1}, (85, 100), (35, 60))],
)
def test_each_kind_of_change_is_told_from_the_others(knobs, foreseen, drift):
    found = likeness.changes(visits_world(**knobs))
    assert foreseen[0] < found["foreseen"] < foreseen[1] and drift[0] < found["drift"] < drift[1]


def test_the_kind_of_change_worked_by_hand():
    """Baselines are ±1 in both features. Everyone's follow-ups are 1 and 3 further along the first."""
    rows = [(i, t, (-1) ** i + step, (-1) ** (i // 2)) for i in range(8) for t, step in enumerate([0, 1, 3])]
    table = pd.DataFrame(rows, columns=["id", "years", "a", "b"])
    cohort = galenb.Cohort.from_frame(table, subject="id", time="years", modalities={"M": ["a", "b"]}, trust=["*"])
    assert likeness.changes(cohort).tolist() == pytest.approx([100, 0, 100 * 2**2 / 2, 100, 100])
    assert likeness.changes(cohort.until(cohort.first + 1)).isna().tolist() == [False, False, True, True, True]


def test_missed_visits_spare_the_first_and_the_last():
    world = visits_world(missing=0.6)
    assert (world.time[world.last] == 5).all() and world.n_visits.mean() == pytest.approx(2 + 4 * 0.4, abs=0.15)


@pytest.mark.parametrize("heritability", [0, 0.4, 0.8])
def test_the_snps_carry_their_share_of_the_signal(heritability):
    world = visits_world(n_snps=24, heritability=heritability, n_subjects=600)
    burden = world.only(["SNP"]).features.iloc[:, :12].sum(axis=1)
    assert burden.corr(world.scores.score) ** 2 == pytest.approx(heritability / (1 + 0.3**2), abs=0.07)


def test_the_staging_worlds_are_even_or_uneven():
    even, uneven = (staging_world(642, 8, even=even) for even in (True, False))
    assert likeness.signal(even)["unevenness"] < 10 < 90 < likeness.signal(uneven)["unevenness"]
    assert np.bincount(even.y).tolist() == [322, 208, 112]
    assert pd.Series(even.severity).groupby(even.y).mean().is_monotonic_decreasing
